"""A program that takes a few steps under a strategy, and stores the weights and the logs."""

import sys

import numpy as np

import tfattnrec as ta
from tfattnrec import devices
from tfattnrec.backend import tf
from tfattnrec.testing import synthetic_log

BATCH = 115
"""Odd, and it leaves one row for the last batch, so that a replica gets none."""


def few_steps(strategy):
    train, validation, _ = ta.Events(synthetic_log(users=30), item_features="tags").split()
    assert len(train) % BATCH == 1
    with strategy.scope():
        model = ta.models.DIN(train.schema, id_dropout=0, label_dropout=0, user_dropout=0)
        # With a small epsilon, Adam would hide a gradient that is off by a factor.
        model.compile(ta.optimizers.RowSparseAdam(0.05, epsilon=0.01))
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.1, weight.shape).astype(np.float32))
    losses = []
    watch = tf.keras.callbacks.LambdaCallback(
        on_batch_end=lambda batch, logs: losses.append(logs["loss"])
    )
    logs = model.fit(
        train.dataset(BATCH), validation_data=validation.dataset(31), callbacks=[watch], verbose=0
    )
    return (
        logs.history
        | {"losses": losses}
        | {f"weight {n}": values for n, values in enumerate(model.get_weights())}
    )


if __name__ == "__main__":
    choice, path = sys.argv[1:]
    if choice == "mirrored":
        cpu = tf.config.list_physical_devices("CPU")[0]
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
    strategy = devices.strategy(ta.Config(strategy=choice))
    np.savez(path, replicas=strategy.num_replicas_in_sync, **few_steps(strategy))
