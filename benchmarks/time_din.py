"""Times one library's DIN in a steady state, input pipeline included. `speed.py` runs this."""

import functools
import json
import os
import sys
import time

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf

BATCH, WIDTH, HIDDEN, ATTENTION = 1024, 32, (200, 80), (80, 40)
WARM_UP_STEPS, TIMED_STEPS = 8, 30


def tfattnrec(
    ratings: str, activation: str, **options: float
) -> tuple[tf.keras.Model, tf.data.Dataset]:
    import tfattnrec as ta

    train, _, _ = ta.Events(ratings, label="rating>=4").split()
    sizes = {"embedding_dim": WIDTH, "hidden_units": HIDDEN, "attention_units": ATTENTION}
    model = ta.models.DIN(train.schema, activation=activation, **sizes, **options)
    model.compile()
    return model, train.dataset(BATCH)


def deepctr(samples: str, activation: str) -> tuple[tf.keras.Model, tf.data.Dataset]:
    from deepctr.feature_column import SparseFeat, VarLenSparseFeat
    from deepctr.models import DIN

    arrays = {name: values.astype(np.int32) for name, values in np.load(samples).items()}
    labels, items = arrays.pop("labels"), int(arrays["item"].max()) + 1
    history = SparseFeat("hist_item", items, WIDTH, embedding_name="item")
    columns = [
        SparseFeat("item", items, WIDTH),
        VarLenSparseFeat(history, arrays["hist_item"].shape[1], length_name="seq_length"),
    ]
    model = DIN(
        columns,
        ["item"],
        dnn_hidden_units=HIDDEN,
        dnn_activation=activation,
        att_hidden_size=ATTENTION,
        att_activation=activation,
        l2_reg_embedding=0,  # Its default penalty reads the whole table on every step.
    )
    model.compile("adam", "binary_crossentropy")
    return model, tf.data.Dataset.from_tensor_slices((arrays, labels)).batch(BATCH).prefetch(2)


def main(library: str, data: str, activation: str) -> None:
    sides = {
        "deepctr": deepctr,
        "tfattnrec": tfattnrec,
        # By default, training hides the history of one sample in ten, which also saves time.
        "tfattnrec-all-histories": functools.partial(tfattnrec, user_dropout=0),
    }
    model, dataset = sides[library](data, activation)
    ends: list[float] = []
    clock = tf.keras.callbacks.LambdaCallback(
        on_batch_end=lambda batch, logs: ends.append(time.monotonic())
    )
    model.fit(dataset.take(WARM_UP_STEPS + TIMED_STEPS), callbacks=[clock], verbose=0)
    seconds = ends[-1] - ends[WARM_UP_STEPS - 1]
    print(json.dumps({"examples_per_second": BATCH * TIMED_STEPS / seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
