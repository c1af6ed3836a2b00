"""DeepCTR's DIN, DIEN and BST."""

from typing import Any

import numpy as np
import tensorflow as tf
from deepctr import models
from deepctr.feature_column import SparseFeat, VarLenSparseFeat
from tensorflow.python.autograph.core import config as autograph

from timing import cases, samples
from timing.cases import Case, Job
from timing.sides import AfterStep, saved_model, versions

INPUTS = {"item": "item", "hist_item": "history", "seq_length": "length"}

# As in tfattnrec. Else TensorFlow spends half a minute on rewriting Keras before the first step.
autograph.CONVERSION_RULES = (autograph.DoNotConvert("tf_keras"), *autograph.CONVERSION_RULES)


def build(case: Case, rows: int) -> tf.keras.Model:
    clicks = SparseFeat("hist_item", rows, cases.WIDTH, embedding_name="item")
    length = None if case.model == "din" else "seq_length"  # DIN masks by the padding id.
    columns = [
        SparseFeat("item", rows, cases.WIDTH),
        VarLenSparseFeat(clicks, cases.HISTORY, length_name=length),
    ]
    model, options = {
        "din": (
            models.DIN,
            {"att_hidden_size": cases.ATTENTION, "att_activation": case.activation},
        ),
        # Attention without hidden layers is the nearest to the others' bilinear one. Its auxiliary
        # loss runs a network of its own, which the others' does not, so it stays off.
        "dien": (models.DIEN, {"gru_type": "AUGRU", "att_hidden_units": ()}),
        "bst": (models.BST, {"att_head_num": cases.BST_HEADS}),
    }[case.model]
    return model(
        columns,
        ["item"],
        dnn_hidden_units=cases.HIDDEN,
        dnn_activation=case.activation,
        l2_reg_embedding=0,  # Its default penalty reads the whole table on every step.
        **options,
    )


class Side:
    def __init__(self, job: Job) -> None:
        if job.case.model == "dien":
            tf.compat.v1.disable_eager_execution()
            tf.compat.v1.disable_control_flow_v2()
        tf.keras.utils.set_random_seed(0)
        self.job, self.model = job, build(job.case, samples.facts(job)["table_rows"])
        self.compile()

    def compile(self) -> None:
        # The legacy Adam is the faster one for embedding tables.
        adam = tf.keras.optimizers.legacy.Adam(cases.LEARNING_RATE)
        self.model.compile(adam, "binary_crossentropy")

    def inputs(self, arrays: samples.Arrays) -> samples.Arrays:
        columns = {name: arrays[INPUTS[name]] for name in self.model.input_names}
        return {name: values.reshape(len(values), -1) for name, values in columns.items()}

    def run(self, steps: int, after_step: AfterStep) -> None:
        train, size = samples.read(self.job, "train"), self.job.case.batch
        batched = tf.nest.map_structure(
            lambda values: values.reshape(-1, size, values.shape[1]),
            (self.inputs(train), train["label"][:, None]),
        )
        batches = tf.data.Dataset.from_tensor_slices(batched).repeat().prefetch(2)
        clock = tf.keras.callbacks.LambdaCallback(
            on_batch_end=lambda step, logs: after_step(step + 1)
        )
        self.model.fit(batches, steps_per_epoch=steps, callbacks=[clock], verbose=0)

    def test(self) -> dict[str, Any]:
        test = samples.read(self.job, "test")
        scores = self.model.predict(self.inputs(test), self.job.case.batch, verbose=0)
        tensorflow = {"tensorflow": tf.__version__}
        return {
            "quality": samples.auc(test["label"], scores[:, 0]),
            "parameters": self.model.count_params(),
            "versions": tensorflow | versions("deepctr"),
        }

    def export(self) -> None:
        history, candidates = samples.request(self.job)
        repeated = np.tile(np.pad(history, (0, cases.HISTORY - len(history))), (len(candidates), 1))
        tf.saved_model.save(self.model, str(self.job.export / "1"))
        inputs = self.inputs({"item": candidates, "history": repeated})
        saved_model.write_request(self.job, "serving_default", inputs)
