"""A model trained on the synthetic log and exported, ready to be questioned."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from tfattnrec.backend import keras, tf
from tfattnrec.callbacks import AverageWeights
from tfattnrec.data.samples import Samples
from tfattnrec.data.scoring import read_rows
from tfattnrec.events import Events
from tfattnrec.export import publish
from tfattnrec.models import get_model
from tfattnrec.protocol import ABSENT
from tfattnrec.serving.servable import Servable
from tfattnrec.tasks import get_task
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.testing.checks import assert_differ, assert_same
from tfattnrec.testing.synthetic import FEATURES, needed_by, synthetic_log
from tfattnrec.testing.synthetic_text import synthetic_posts, synthetic_regions, synthetic_reviews

BATCH_SIZE = 128
EPOCHS = 4


class BaseSubject:
    def __init__(self, name: str, task: str, folder: Path) -> None:
        self.folder, self.kind = folder, get_model(name, task)
        self.log, self.settings = self.data(task)
        self.train, self.validation, self.test = self.split(self.log, **self.settings)
        keras.utils.set_random_seed(0)
        self.model: Any = self.kind(self.train.schema)
        self.model.compile()
        self.initial_weights = [weight.numpy() for weight in self.model.trainable_weights]
        # Without averaging, the last few batches would decide the level of all scores.
        self._batches = self.train.dataset(BATCH_SIZE)
        self.model.fit(self._batches, epochs=EPOCHS, verbose=0, callbacks=[AverageWeights()])

    def data(self, task: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The log, and the settings that it is read with."""
        raise NotImplementedError

    def split(self, log: pd.DataFrame, **settings: Any) -> tuple[Samples, Samples, Samples]:
        """With the side tables that the model needs."""
        return Events(log, task=self.kind.task_name, **needed_by(self.kind, log) | settings).split()

    def untrained(self) -> Any:
        model = self.model.with_schema(self.model.schema)
        for weight, initial in zip(model.trainable_weights, self.initial_weights, strict=True):
            weight.assign(initial)
        return model

    @property
    def training_step(self) -> tf.Graph:
        """As `fit` traced it, with the gradients, the optimiser and the metrics."""
        return self.model.train_function.get_concrete_function(iter(self._batches)).graph

    @cached_property
    def export(self) -> Path:
        return publish(self.model, self.folder / "export")

    @cached_property
    def servable(self) -> Servable:
        """The export, in a graph session."""
        return Servable(self.export)

    def call(self, signature: str, **inputs: Any) -> np.ndarray:
        return call(self.servable, signature, **inputs)

    def answer(self, signature: str, **inputs: Any) -> dict[str, np.ndarray]:
        return answer(self.servable, signature, **inputs)

    def one(self, signature: str, **row: Any) -> dict[str, np.ndarray]:
        outputs = self.answer(signature, **{name: [value] for name, value in row.items()})
        return {name: output[0] for name, output in outputs.items()}

    def absent_inputs(self) -> dict[str, np.ndarray]:
        """The model's example inputs, without all that a request may leave out."""
        inputs = {name: tensor.numpy() for name, tensor in self.model.example_inputs().items()}
        for name, values in inputs.items():
            if values.dtype.kind == "f":
                values[:] = np.nan
            elif name in ("history_labels", "history_times", "time"):
                values[:] = ABSENT
        return inputs

    @staticmethod
    def batch(
        samples: Samples, size: int = 64, shuffle: bool = False
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        inputs, labels = next(samples.batches(size, shuffle=shuffle))
        inputs.pop("first_request", None)
        return inputs, labels


class Subject(BaseSubject):
    """A model of candidates."""

    def data(self, task: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        log = synthetic_log()
        if task == "ranking":
            return log, dict(FEATURES)
        # The last event is to be a sample, and lists have no candidate features.
        log.loc[log.index[-1], "label"] = 1
        return log, FEATURES | {"candidate_features": [], "exclude_seen": False}

    def rank(self, history: list[str], candidates: list[str], **inputs: Any) -> np.ndarray:
        """One user's scores. `inputs` are that user's row of further inputs."""
        row = {
            "history": history or [""],
            "history_length": len(history),
            "candidates": candidates,
            "candidate_count": len(candidates),
        }
        return self.one("rank", **row | inputs)["scores"]

    def top_k(self, history: list[str], **inputs: Any) -> tuple[list[str], np.ndarray]:
        """One user's list, and its scores."""
        row = {"history": history or [""], "history_length": len(history), **inputs}
        outputs = self.one("top_k", **row)
        count = outputs["count"]
        return [item.decode() for item in outputs["items"][:count]], outputs["scores"][:count]

    def explain(self, history: list[str], item: str, **inputs: Any) -> dict[str, np.ndarray]:
        row = {"history": history or [""], "history_length": len(history), "item": item, **inputs}
        return self.one("explain", **row)

    def in_python(self, rows: pd.DataFrame, history: pd.DataFrame) -> tuple[np.ndarray, Any]:
        """Scores and attention for rows of a log, read as `Estimator.predict` reads them."""
        given = read_rows(rows, history, self.model.schema, {})
        samples = CandidateSamples(given.schema.model_copy(update={"negatives": 0}), given.chunks)
        model = self.model.with_schema(given.schema)
        scores, attention = model(self.batch(samples)[0], return_attention=True)
        return scores.numpy()[:, 0], attention

    def assert_read(self, age: int, first: Any, second: Any) -> None:
        """Scores for histories that differ in the `age`-th newest click differ if it is read."""
        (assert_differ if age <= self.model.clicks_read else assert_same)(first, second)


class TextSubject(BaseSubject):
    def data(self, task: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        if "reviews" in self.kind.needs:
            return synthetic_reviews(), {"text_length": 12, "reviews": 4}
        if task == "rating":
            log = synthetic_log()
            return log.assign(rating=2 + log.pop("label") + log["price"] // 40), {}
        posts = synthetic_posts()
        return posts, {"text_length": 12, "items": synthetic_regions(posts), "k": (1, 2)}

    def completed(self, size: int = 64) -> tuple[dict[str, np.ndarray], np.ndarray]:
        inputs, targets = self.batch(self.test, size)
        return {name: np.array(x) for name, x in self.model.completed(inputs).items()}, targets

    def figures(self) -> tuple[Any, dict[str, Any]]:
        """The model's test metrics, and each baseline's."""
        task, schema = get_task(self.model.task_name), self.model.schema
        predictions = task.predict(self.model, self.test)
        baselines = task.baselines(predictions, self.train, self.test)
        return task.measure(predictions, schema), {
            n: task.measure(x, schema) for n, x in baselines.items()
        }


def call(servable: Servable, signature: str, **inputs: Any) -> np.ndarray:
    """The only output of one of an export's signatures."""
    (output,) = answer(servable, signature, **inputs).values()
    return output


def answer(servable: Servable, signature: str, **inputs: Any) -> dict[str, np.ndarray]:
    types = servable.signatures[signature].inputs
    tensors = {name: tf.make_tensor_proto(inputs[name], types[name].dtype) for name in inputs}
    request = PredictRequest(model_spec={"signature_name": signature}, inputs=tensors)
    return {name: tf.make_ndarray(x) for name, x in servable.predict(request).outputs.items()}
