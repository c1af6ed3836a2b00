"""The whole job in one object: DataFrames or files in, DataFrames out."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tfattnrec import devices, runs, training
from tfattnrec.backend import tf
from tfattnrec.config import PATH_KEYS, Config, DataConfig
from tfattnrec.data.predictions import PredictedRows
from tfattnrec.data.scoring import read_rows
from tfattnrec.data.tables import Source
from tfattnrec.data.writing import with_columns
from tfattnrec.errors import InputError
from tfattnrec.events import Events
from tfattnrec.export import publish
from tfattnrec.folders import PathLike
from tfattnrec.protocol import DEFAULT_K, as_id, broken_rule
from tfattnrec.schema import Schema
from tfattnrec.serving.requests import as_list, recommendations
from tfattnrec.tasks import Recommender, get_task
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.tasks.candidates.raw_inputs import requests_for
from tfattnrec.tasks.candidates.signatures import live_top_k
from tfattnrec.tasks.task import Signature

log = logging.getLogger(__name__)


class Estimator:
    """Trains, evaluates, scores with and stores one model.

    Args:
        model: A name that `tfattnrec models` lists.
        config: A `Config`, or the path of a YAML file.
        **settings: Keys of the config and options of the model, which override `config`.
            `items`, `users`, `validation` and `test` may be DataFrames.

    Attributes:
        metrics: After `fit`, the content of `metrics.json`.
    """

    def __init__(
        self, model: str | None = None, config: Config | PathLike | None = None, **settings: Any
    ) -> None:
        if not isinstance(config, Config):
            config = Config() if config is None else Config.load(config)
        self._frames = {
            key: settings.pop(key)
            for key in PATH_KEYS
            if isinstance(settings.get(key), pd.DataFrame)
        }
        self.config = config.updated(settings | ({"model": model} if model else {}))
        training.model_class(self.config)
        self._run_config = self.config
        self.metrics: dict[str, Any] = {}
        self._predictions: PredictedRows | None = None
        self._model: Recommender | None = None
        self._top_k: Signature | None = None

    @property
    def model(self) -> Recommender:
        """The trained Keras model."""
        if self._model is None:
            raise InputError("This estimator has no model yet. Call fit, or Estimator.load.")
        return self._model

    @property
    def predictions(self) -> pd.DataFrame | None:
        """After `fit`, the test rows with their `label` and `score`.

        Those of a next-item or pairwise model have their `rank` and what was `recommended`.
        """
        return self._predictions.frame if self._predictions else None

    def fit(
        self,
        data: Source | None = None,
        *,
        validation: Source | None = None,
        test: Source | None = None,
        items: Source | None = None,
        users: Source | None = None,
        warm_start: "Estimator | Recommender | PathLike | None" = None,
    ) -> "Estimator":
        """Split the log, train until the validation part stops improving, and test.

        Each argument is a DataFrame or a path, and overrides the config's. `warm_start` is a
        fitted estimator, a model or a run folder, whose weights training starts from.
        """
        given = dict(zip(PATH_KEYS, (data, validation, test, items, users), strict=True))
        sources = {key: getattr(self.config, key) for key in PATH_KEYS} | self._frames
        sources |= {key: source for key, source in given.items() if source is not None}
        model_type = training.model_class(self.config)
        devices.strategy(self.config)  # Workers join before anything else uses TensorFlow.
        start = warm_start or self.config.warm_start
        earlier = start.model if isinstance(start, Estimator) else start
        if isinstance(earlier, str | os.PathLike):
            log.info("Starting from the run in %s.", earlier)
            earlier = runs.read(earlier)[0]
        events = Events(**sources, **self.config.model_dump(include=set(DataConfig.model_fields)))
        model_type.check_columns(events.log.columns)
        log.info("%s", events.survey.describe())

        event_log, parts = events.log, events.split(model_type.task_name)
        del events  # The parts hold all that training needs.
        trained = training.train(self.config, parts, earlier)
        del parts
        paths = {k: None if isinstance(v, pd.DataFrame) else v for k, v in sources.items()}
        paths["warm_start"] = start if isinstance(start, str | os.PathLike) else None
        self._run_config = self.config.updated(paths).with_absolute_paths()
        self._model, self.metrics = trained.model, trained.metrics
        self._top_k = None
        beside, schema = get_task(model_type.task_name).beside_log_rows, trained.model.schema
        self._predictions = PredictedRows(
            trained.predictions, event_log, lambda ours, rows: beside(ours, rows, schema)
        )
        return self

    def predict(self, rows: Source, history: Source | None = None, **columns: str) -> pd.DataFrame:
        """The rows, in their order, with a `score` column.

        A row's history is its user's strictly earlier events, among `rows` and in `history`.
        A row without a label has no known outcome, so it joins no other row's history.
        `user`, `session`, `item`, `time`, `label` and `slot` name columns that differ from
        training's.
        """
        given = read_rows(rows, history, self.model.schema, columns)
        model = self._model_for(given.schema)
        # Scoring draws no negatives, whatever training did.
        samples = CandidateSamples(given.schema.model_copy(update={"negatives": 0}), given.chunks)
        scores = model.predict(samples.dataset(model.batch_size), verbose=0)[:, 0]
        return with_columns(rows if isinstance(rows, pd.DataFrame) else given.rows, score=scores)

    def recommend(
        self,
        history: Iterable[Any] = (),
        user: Any = None,
        k: int = DEFAULT_K,
        exclude_seen: bool | None = None,
        **more: Any,
    ) -> pd.DataFrame:
        """The best `k` items, best first, in the columns `item` and `score`.

        The arguments and the answer are those of `serving.Client.recommend` with plain values.
        """
        model: Any = self.model
        history = as_list("history", history)
        learned = model.schema.tables[model.schema.of("item")[0].key].values or ()
        if unknown := set(map(as_id, history)).difference(learned, model.shelf.ids):
            log.warning(
                "Training never saw %d of the history's items, such as %r.",
                len(unknown),
                min(unknown),
            )
        if self._top_k is None:
            self._top_k = live_top_k(model)
        requests = requests_for(model.schema, self.config.model)
        request = requests.top_k(k, exclude_seen, history=history, user=user, **more)
        try:
            outputs = self._top_k.function({**self._top_k.defaults, **request})
        except tf.errors.InvalidArgumentError as error:
            raise InputError(broken_rule(error.message)) from None
        return pd.DataFrame(recommendations(outputs), columns=["item", "score"])

    def evaluate(
        self, rows: Source, history: Source | None = None, **columns: str
    ) -> dict[str, float | None]:
        """The metrics on new rows, which get their histories as in `predict`.

        A model that was trained with weights needs them here too, unless `weight="none"`.
        """
        given = read_rows(rows, history, self.model.schema, columns, labels_required=True)
        task = get_task(self.model.task_name)
        samples = task.samples(given.schema, given.chunks, seed=self.config.seed)
        return task.measure(task.predict(self._model_for(given.schema), samples), given.schema)

    def save(self, folder: PathLike, overwrite: bool = False) -> Path:
        """Write a run folder, with a SavedModel in `export/`. It appears whole or not at all.

        Of several workers, only the chief writes.
        """
        if not devices.is_chief(self.config):
            return Path(folder)
        with runs.new_run_folder(folder, overwrite) as stage:
            runs.write(stage, self.model, self._run_config, self.metrics)
            if self._predictions:
                self._predictions.write(stage / runs.PREDICTIONS)
            publish(self.model, stage / runs.EXPORT)
        return Path(folder)

    @classmethod
    def load(cls, folder: PathLike) -> "Estimator":
        """Open a run folder. No code in it is run."""
        model, config, metrics = runs.read(folder)
        estimator = cls(config=config)
        estimator._model, estimator.metrics = model, metrics
        return estimator

    def _model_for(self, schema: Schema) -> Recommender:
        return self.model if schema == self.model.schema else self.model.with_schema(schema)
