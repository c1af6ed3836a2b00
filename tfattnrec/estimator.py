"""The whole job in one object: DataFrames or files in, DataFrames out."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec import runs, training
from tfattnrec.config import PATH_KEYS, Config, DataConfig
from tfattnrec.data.scoring import read_rows
from tfattnrec.data.tables import Source
from tfattnrec.data.writing import with_columns, write_csv
from tfattnrec.errors import InputError
from tfattnrec.events import Events
from tfattnrec.export import publish
from tfattnrec.folders import PathLike
from tfattnrec.schema import FIRST_ID, Label, Schema
from tfattnrec.tasks import Recommender, get_task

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
        predictions: After `fit`, the test rows with their `label` and `score`.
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
        self.predictions: pd.DataFrame | None = None
        self._model: Recommender | None = None

    @property
    def model(self) -> Recommender:
        """The trained Keras model."""
        if self._model is None:
            raise InputError("This estimator has no model yet. Call fit, or Estimator.load.")
        return self._model

    def fit(
        self,
        data: Source | None = None,
        *,
        validation: Source | None = None,
        test: Source | None = None,
        items: Source | None = None,
        users: Source | None = None,
    ) -> "Estimator":
        """Split the log, train until the validation part stops improving, and test.

        Each argument is a DataFrame or a path, and overrides the config's.
        """
        given = dict(zip(PATH_KEYS, (data, validation, test, items, users), strict=True))
        sources = {key: getattr(self.config, key) for key in PATH_KEYS} | self._frames
        sources |= {key: source for key, source in given.items() if source is not None}
        model_type = training.model_class(self.config)
        events = Events(**sources, **self.config.model_dump(include=set(DataConfig.model_fields)))
        model_type.check_columns(events.log.columns)
        log.info("%s", events.survey.describe())

        trained = training.train(self.config, events.split(model_type.task_name))
        paths = {k: None if isinstance(v, pd.DataFrame) else v for k, v in sources.items()}
        self._run_config = self.config.updated(paths).with_absolute_paths()
        self._model, self.metrics = trained.model, trained.metrics
        self.predictions = self._as_log_rows(trained.predictions, events)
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
        samples = get_task(model.task_name).samples(
            given.schema.model_copy(update={"negatives": 0}), given.chunks
        )
        scores = model.predict(samples.dataset(training.MAX_BATCH_SIZE), verbose=0)[:, 0]
        return with_columns(rows if isinstance(rows, pd.DataFrame) else given.rows, score=scores)

    def evaluate(
        self, rows: Source, history: Source | None = None, **columns: str
    ) -> dict[str, float | None]:
        """The metrics on new rows, which get their histories as in `predict`."""
        given = read_rows(rows, history, self.model.schema, columns, labels_required=True)
        task = get_task(self.model.task_name)
        samples = task.samples(given.schema, given.chunks, seed=self.config.seed)
        return task.measure(task.predict(self._model_for(given.schema), samples))

    def save(self, folder: PathLike, overwrite: bool = False) -> Path:
        """Write a run folder, with a SavedModel in `export/`. It appears whole or not at all."""
        with runs.new_run_folder(folder, overwrite) as stage:
            runs.write(stage, self.model, self._run_config, self.metrics)
            if self.predictions is not None:
                write_csv(self.predictions, stage / runs.PREDICTIONS)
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

    def _as_log_rows(self, predictions: pd.DataFrame, events: Events) -> pd.DataFrame:
        schema, columns = self.model.schema, events.log.columns
        rows = events.log.original_rows(predictions["row"].to_numpy())
        if schema.negatives:
            # The rest of an event's row describes its positive, not the negatives beside it.
            items = schema.items.id_array()[predictions["item"] - FIRST_ID]
            rows = rows[[name for name in (columns.user, columns.item, columns.time) if name]]
            rows = rows.assign(**{columns.item: items})
        elif columns.label == Label(column="label"):
            rows = rows.drop(columns="label")
        scores = predictions["score"].to_numpy(np.float32)
        return with_columns(rows, label=predictions["label"].to_numpy(), score=scores)
