"""A model trained on the synthetic log and exported, ready to be questioned."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from tfattnrec.backend import keras, tf
from tfattnrec.data.samples import Samples
from tfattnrec.events import Events
from tfattnrec.export import publish
from tfattnrec.models import get_model
from tfattnrec.serving.servable import Servable
from tfattnrec.testing.synthetic import FEATURES, synthetic_log

BATCH_SIZE = 128
EPOCHS = 4


class Subject:
    def __init__(self, name: str, folder: Path) -> None:
        self.folder = folder
        self.log = synthetic_log()
        self.train, self.validation, self.test = Events(self.log, **FEATURES).split()
        keras.utils.set_random_seed(0)
        self.model = get_model(name, "ranking")(self.train.schema)
        self.model.compile()
        self.initial_weights = [weight.numpy() for weight in self.model.trainable_weights]
        self.model.fit(self.train.dataset(BATCH_SIZE), epochs=EPOCHS, verbose=0)

    @cached_property
    def export(self) -> Path:
        return publish(self.model, self.folder / "export")

    @cached_property
    def servable(self) -> Servable:
        """The export, in a graph session."""
        return Servable(self.export)

    def call(self, signature: str, **inputs: Any) -> np.ndarray:
        return call(self.servable, signature, **inputs)

    def rank(self, history: list[str], candidates: list[str], **inputs: Any) -> np.ndarray:
        """One user's scores. `inputs` are that user's row of further inputs."""
        row = {
            "history": history or [""],
            "history_length": len(history),
            "candidates": candidates,
            "candidate_count": len(candidates),
        }
        return self.call("rank", **{name: [value] for name, value in (row | inputs).items()})[0]

    @staticmethod
    def batch(
        samples: Samples, size: int = 64, shuffle: bool = False
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        inputs, labels = next(samples.batches(size, shuffle=shuffle))
        inputs.pop("first_request", None)
        return inputs, labels


def call(servable: Servable, signature: str, **inputs: Any) -> np.ndarray:
    """The only output of one of an export's signatures."""
    types = servable.signatures[signature].inputs
    tensors = {name: tf.make_tensor_proto(inputs[name], types[name].dtype) for name in inputs}
    request = PredictRequest(model_spec={"signature_name": signature}, inputs=tensors)
    (output,) = servable.predict(request).outputs.values()
    return tf.make_ndarray(output)
