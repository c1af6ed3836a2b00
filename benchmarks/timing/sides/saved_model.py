"""Any library's SavedModel, from a serialised request to its scores, in a graph session."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from timing.cases import CANDIDATES, Job
from timing.sides import AfterStep, versions


def write_request(job: Job, signature: str, inputs: dict[str, np.ndarray]) -> None:
    np.savez(job.export / "inputs.npz", **inputs)
    (job.export / "signature.json").write_text(json.dumps(signature))


class Side:
    def __init__(self, job: Job) -> None:
        # A peer's environment, which only writes requests, has neither.
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        from tfattnrec.serving.servable import Servable

        (version,) = filter(Path.is_dir, job.export.glob("[0-9]*"))
        request = PredictRequest()
        request.model_spec.name = job.case.model
        request.model_spec.signature_name = json.loads((job.export / "signature.json").read_text())
        for name, values in np.load(job.export / "inputs.npz").items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
        self.request, self.parse = request.SerializeToString(), PredictRequest.FromString
        self.servable = Servable(version)

    def rank(self) -> Any:
        return self.servable.predict(self.parse(self.request))

    def run(self, steps: int, after_step: AfterStep) -> None:
        for step in range(steps):
            self.rank()
            after_step(step + 1)

    def test(self) -> dict[str, Any]:
        (scores,) = map(tf.make_ndarray, self.rank().outputs.values())
        if np.isfinite(scores).sum() != CANDIDATES:
            raise ValueError(f"Expected {CANDIDATES} finite scores, not {scores}.")
        return {"request_bytes": len(self.request), "versions": versions("tensorflow")}
