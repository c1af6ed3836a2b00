"""Our side, by the public path: events, `compile` and `fit`, with histories cut for each batch."""

from typing import Any

import numpy as np

import tfattnrec as ta
from tfattnrec.backend import keras
from tfattnrec.schema import FIRST_ID
from timing import cases, samples
from timing.cases import Job
from timing.logs import open_log
from timing.sides import AfterStep, saved_model, versions

# By default one training sample in ten loses its history, which would save time.
RANKING = {"embedding_dim": cases.WIDTH, "hidden_units": cases.HIDDEN, "user_dropout": 0}
NEXT_ITEM = {"embedding_dim": cases.SESSION_WIDTH, "loss": "softmax"}
MODELS = {
    "din": (ta.models.DIN, {"attention_units": cases.ATTENTION}),
    "dien": (ta.models.DIEN, {"auxiliary_loss": 0}),  # As in DeepCTR, the faster peer.
    "bst": (ta.models.BST, {"heads": cases.BST_HEADS, "block_dropout": 0}),
    "narm": (
        ta.models.NARM,
        {
            "state_units": cases.SESSION_WIDTH,
            "attention_units": (cases.SESSION_WIDTH,),
            "input_dropout": cases.NARM_INPUT_DROPOUT,
            "state_dropout": cases.NARM_STATE_DROPOUT,
        },
    ),
    "sasrec": (
        ta.models.SASRec,
        {
            "heads": cases.SASREC_HEADS,
            "blocks": cases.SASREC_BLOCKS,
            "dropout": cases.SASREC_DROPOUT,
        },
    ),
}


class Side:
    def __init__(self, job: Job) -> None:
        self.job, case = job, job.case
        self.train, _, self.held_out = open_log(job).split(case.task)
        keras.utils.set_random_seed(0)
        model, options = MODELS[case.model]
        shared = RANKING | {"activation": case.activation} if case.task == "ranking" else NEXT_ITEM
        self.model = model(self.train.schema, **shared, **options)
        self.model.compile()

    def run(self, steps: int, after_step: AfterStep) -> None:
        batch = self.job.case.batch
        full_batches = self.train.dataset(batch).take(len(self.train) // batch).repeat()
        clock = keras.callbacks.LambdaCallback(on_batch_end=lambda step, logs: after_step(step + 1))
        self.model.fit(full_batches, steps_per_epoch=steps, callbacks=[clock], verbose=0)

    def test(self) -> dict[str, Any]:
        batches = self.held_out.dataset(self.job.case.batch).take(cases.TEST_BATCHES)
        if self.job.case.task == "ranking":
            labels = np.concatenate([labels for _, labels in batches])
            quality = samples.auc(labels, self.model.predict(batches, verbose=0))
        else:
            logs = self.model.evaluate(batches, return_dict=True, verbose=0)
            quality = logs[f"hit_rate@{cases.LIST_LENGTH}"]
        return {
            "quality": quality,
            "parameters": self.model.count_params(),
            "versions": versions("tfattnrec", "tensorflow"),
        }

    def export(self) -> None:
        ids = self.train.schema.items.id_array().astype(bytes)
        history, candidates = (ids[rows - FIRST_ID] for rows in samples.request(self.job))
        inputs = {
            "history": history[None],
            "history_length": np.int32([len(history)]),
            "candidates": candidates[None],
            "candidate_count": np.int32([len(candidates)]),
        }
        ta.publish(self.model, self.job.export)
        saved_model.write_request(self.job, "rank", inputs)
