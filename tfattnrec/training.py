"""Training a model on samples, for the estimator and the TFX Trainer alike."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from tfattnrec import devices
from tfattnrec.assessment import assess
from tfattnrec.backend import keras, precision, tf
from tfattnrec.callbacks import AverageWeights, KeepBest
from tfattnrec.checkpoints import Course, key_of
from tfattnrec.config import TRAINING_KEYS, Config
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.log import PARTS
from tfattnrec.data.samples import Samples
from tfattnrec.errors import InputError, TrainingError
from tfattnrec.models.configured import model_class, resolved
from tfattnrec.optimizers import RowSparseAdam
from tfattnrec.schema import EVENT_SCOPES
from tfattnrec.tasks import Recommender
from tfattnrec.tasks.recommender import NOT_FINITE
from tfattnrec.tasks.warm_start import continued

log = logging.getLogger(__name__)

MIN_STEPS_PER_EPOCH = 50
_OF_MODELS = ("model", "options", "seed", "training_seed", "freeze_vectors")
_DIVERGED = f"{NOT_FINITE}. Try a lower `learning_rate`."


@dataclass(frozen=True)
class Fitted:
    model: Recommender
    course: dict[str, Any]
    """What `metrics.json` says of the training."""
    seconds: float


@dataclass(frozen=True)
class Trained:
    model: Recommender
    metrics: dict[str, Any]
    """The content of `metrics.json`."""
    examples: dict[str, Any]
    """The content of `examples.json`."""
    predictions: pd.DataFrame
    """The task's predictions for the test part."""
    seconds: float
    """Of training alone. It is no part of the metrics, which one seed is to reproduce."""


def train(
    config: Config,
    parts: Sequence[Samples],
    earlier: Recommender | None = None,
    checkpoints: Path | None = None,
) -> Trained:
    """Train on the first part, keep the epoch that is best on the second, and test on the third.

    Training starts from the weights of `earlier`, if that is given. With a folder of
    `checkpoints`, it goes on from the last epoch that the same training finished there.
    """
    for each in parts[0].schema.giveaways:
        log.warning("%s", each.warning())
    if earlier:
        grown = continued(parts[0].schema, earlier.schema)
        encoder = Encoder(grown, grown.of(*EVENT_SCOPES))
        parts = [part.with_schema(grown, encoder) for part in parts]
    check_parts(parts)
    fitted = fit(config, parts[0], parts[1], earlier, checkpoints)
    metrics, examples, predictions = assess(fitted.model, parts)
    metrics["training"] = fitted.course
    return Trained(fitted.model, metrics, examples, predictions, fitted.seconds)


def check_parts(parts: Sequence[Samples]) -> None:
    for name, samples in zip(PARTS, parts, strict=False):
        if not len(samples):
            raise InputError(f"The {name} part gives no samples: {samples.requirement}.")


def fit(
    config: Config,
    training: Samples,
    validation: Samples,
    earlier: Recommender | None = None,
    checkpoints: Path | None = None,
) -> Fitted:
    """Train until the validation part stops improving, and keep the epoch that is best on it."""
    model_type = model_class(config)
    if config.training_seed is not None:
        training = training.with_seed(config.training_seed)
    keras.utils.set_random_seed(config.seed_of_training)
    with devices.strategy(config).scope(), precision(config.precision):
        model = model_type(training.schema, **config.options)
        if earlier:
            model.warm_start(earlier)
        # What an earlier model has made of its vectors is worth more than they were.
        for column, path in config.vectors.items() if config.freeze_vectors or not earlier else ():
            model.use_vectors(column, path, config.freeze_vectors)

    # Workers would all have to find the same files, or wait for each other for ever.
    folder = None if devices.has_workers(config) else checkpoints
    key = _key(config, model, (training, validation)) if folder else ""
    start, best_epoch = time.monotonic(), 0
    epochs: list[dict[str, Any]] = []
    for stage, samples in enumerate(model.stages(training)):
        history, best = _fit_stage(
            model, config, samples, validation, (folder, key, stage) if folder else None
        )
        best_epoch = len(epochs) + best
        epochs += pd.DataFrame(history).astype(object).replace({np.nan: None}).to_dict("records")
    seconds = time.monotonic() - start
    course = {
        "samples": len(training),
        "best_epoch": best_epoch,
        "judged_by": model.validation.metric,
        "epochs": epochs,
    }
    return Fitted(model.with_schema(model.schema), course, seconds)


def _fit_stage(
    model: Recommender,
    config: Config,
    training: Samples,
    validation: Samples,
    kept_in: tuple[Path, str, int] | None,
) -> tuple[list[dict[str, float]], int]:
    """The logs of each epoch, and the one that was kept, from 1."""
    with model.distribute_strategy.scope(), precision(config.precision):
        model.compile(RowSparseAdam(config.learning_rate or model.learning_rate))
    judged, average = model.validation, AverageWeights()
    best = KeepBest(f"val_{judged.metric}", config.patience, judged.best)
    course = Course(average, best, config.epochs)
    if kept_in:
        course.keep_in(*kept_in)
    done, batch_size = len(course.epochs), _batch_size(len(training), model.batch_size)
    try:
        model.fit(
            (training.from_epoch(done) if done else training).dataset(
                config.batch_size or batch_size
            ),
            validation_data=validation.thinned(judged.samples).dataset(judged.batch_size),
            initial_epoch=done,
            epochs=done + course.epochs_left,
            callbacks=[average, best, course, _Progress(len(training), judged.metric)],
            verbose=0,
        )
    except tf.errors.InvalidArgumentError as error:
        if NOT_FINITE not in error.message:
            raise
        raise TrainingError(_DIVERGED) from None
    if best.epoch is None or not np.isfinite([each["val_loss"] for each in course.epochs]).all():
        raise TrainingError(_DIVERGED)
    log.info("Keeping epoch %d, which was best on the validation part.", best.epoch + 1)
    return course.epochs, best.epoch + 1


def _key(config: Config, model: Recommender, parts: Sequence[Samples]) -> str:
    """Files count by what was read from them, and more epochs may follow fewer."""
    model.build()
    settings = resolved(config).model_dump_json(include={*TRAINING_KEYS, *_OF_MODELS} - {"epochs"})
    texts = [settings, model.schema.model_dump_json(), *(part.digest() for part in parts)]
    return key_of(texts, model.get_weights())


def _batch_size(samples: int, largest: int) -> int:
    """A small log needs small batches, or an epoch has too few steps to learn anything."""
    fitting = 2 ** int(math.log2(max(1, samples / MIN_STEPS_PER_EPOCH)))
    return min(max(fitting, 32), largest)


class _Progress(keras.callbacks.Callback):
    """A line for each epoch and, on a terminal, a bar. Both go to standard error."""

    def __init__(self, samples: int, metric: str) -> None:
        super().__init__()
        self._samples, self._metric = samples, metric

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self._start = time.monotonic()
        self._bar = tqdm(
            desc=f"Epoch {epoch + 1}",
            total=self.params["steps"],
            leave=False,
            disable=None if log.isEnabledFor(logging.INFO) else True,
        )

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        self._bar.update()
        self._training_seconds = time.monotonic() - self._start

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._bar.close()
        speed = round(self._samples / self._training_seconds)
        log.info(
            "Epoch %d: training loss %.4f, validation %s %.4f (%.0f s, %s samples a second)",
            epoch + 1,
            logs["loss"],
            self._metric.replace("_", " "),
            logs[f"val_{self._metric}"],
            time.monotonic() - self._start,
            f"{speed:,}",
            extra={"samples_per_second": speed},
        )
