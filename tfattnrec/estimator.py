"""The whole job in one object: DataFrames or files in, DataFrames out."""

import logging
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tfattnrec import devices, runs, training
from tfattnrec.answers import Answers, answers_of
from tfattnrec.config import PATH_KEYS, Config
from tfattnrec.data.predictions import PredictedRows
from tfattnrec.data.tables import Source
from tfattnrec.errors import InputError
from tfattnrec.export import publish
from tfattnrec.folders import PathLike, local_path
from tfattnrec.models.configured import model_class
from tfattnrec.protocol import DEFAULT_K
from tfattnrec.serving.explanations import Explanation
from tfattnrec.setups import Setup
from tfattnrec.tasks import Recommender, get_task

log = logging.getLogger(__name__)


class Estimator:
    """Trains, evaluates, scores with and stores one model.

    Args:
        model: A name that `tfattnrec models` lists.
        config: A `Config`, or the path of a YAML file.
        **settings: Keys of the config and options of the model, which override `config`.
            Those that name tables, such as `items` and `friends`, may be DataFrames.

    Attributes:
        metrics: After `fit`, the content of `metrics.json`.
    """

    def __init__(
        self, model: str | None = None, config: Config | PathLike | None = None, **settings: Any
    ) -> None:
        setup = Setup.of(config, **settings, **({"model": model} if model else {}))
        self.config, self._frames = setup.config, setup.frames
        model_class(self.config)
        self._run_config = self.config
        self.metrics: dict[str, Any] = {}
        self._predictions: PredictedRows | None = None
        self._model: Recommender | None = None
        self._examples: dict[str, Any] = {}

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
        friends: Source | None = None,
        members: Source | None = None,
        member_events: Source | None = None,
        warm_start: "Estimator | Recommender | PathLike | None" = None,
        checkpoints: PathLike | None = None,
    ) -> "Estimator":
        """Split the log, train until the validation part stops improving, and test.

        Each argument is a DataFrame or a path, and overrides the config's. `warm_start` is a
        fitted estimator, a model or a run folder, whose weights training starts from. With a
        folder of `checkpoints`, a call that was stopped goes on from its last finished epoch.
        """
        sources = (data, validation, test, items, users, friends, members, member_events)
        tables = dict(zip(PATH_KEYS, sources, strict=True))
        setup = Setup(self.config, self._frames).updated(**tables)
        model_type = model_class(self.config)
        devices.strategy(self.config)  # Workers join before anything else uses TensorFlow.
        start = warm_start or self.config.warm_start
        earlier = start.model if isinstance(start, Estimator) else start
        if isinstance(earlier, str | os.PathLike):
            log.info("Starting from the run in %s.", earlier)
            earlier = runs.read(earlier).model
        event_log, parts = setup.split([model_type])
        trained = training.train(
            self.config, parts, earlier, local_path(checkpoints) if checkpoints else None
        )
        del parts
        path = start if isinstance(start, str | os.PathLike) else None
        self._run_config = setup.config.updated({"warm_start": path}).with_absolute_paths()
        self._model, self.metrics, self._examples = trained.model, trained.metrics, trained.examples
        vars(self).pop("_answers", None)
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
        training's, and keys such as `encoding` and `header` describe these files.
        A text model reads no history, and adds a post's labels as `predicted`.
        For a model of groups, a column `members` may list a row's people in place of a group's id.
        """
        return self._answers.predict(rows, history, columns)

    def recommend(
        self,
        history: Iterable[Any] = (),
        user: Any = None,
        k: int = DEFAULT_K,
        exclude_seen: bool | None = None,
        **more: Any,
    ) -> pd.DataFrame:
        """The best `k` items, best first, in the columns `item` and `score`.

        The arguments and the answer are those of `serving.Client.recommend`.
        """
        return self._answers.recommend(
            k=k, exclude_seen=exclude_seen, history=history, user=user, **more
        )

    def explain(self, history: Iterable[Any] = (), item: Any = None, **more: Any) -> Explanation:
        """Why the item gets its `score`: each of the `events` has its `attention` and `effect`.

        The arguments and the answer are those of `serving.Client.explain`, and `plots` draws it.
        """
        return self._answers.explain(history=history, item=item, **more)

    def evaluate(
        self, rows: Source, history: Source | None = None, **columns: str
    ) -> dict[str, float | None]:
        """The metrics on new rows, which get their histories as in `predict`.

        A model that was trained with weights needs them here too, unless `weight="none"`.
        """
        return self._answers.evaluate(rows, history, columns, self.config.seed)

    def save(self, folder: PathLike, overwrite: bool = False) -> Path:
        """Write a run folder, with `report.html` and an export. It appears whole or not at all.

        Of several workers, only the chief writes.
        """
        if not devices.is_chief(self.config):
            return Path(folder)
        with runs.new_run_folder(folder, overwrite) as stage:
            runs.write(stage, runs.Run(self.model, self._run_config, self.metrics, self._examples))
            if self._predictions:
                self._predictions.write(stage / runs.PREDICTIONS)
            publish(self.model, stage / runs.EXPORT)
        return Path(folder)

    @classmethod
    def load(cls, folder: PathLike) -> "Estimator":
        """Open a run folder. No code in it is run.

        A pipeline's serving folder stands for the run of the version that is served.
        """
        model, config, metrics, examples = runs.read(runs.behind(folder))
        estimator = cls(config=config)
        estimator._model, estimator.metrics, estimator._examples = model, metrics, examples
        return estimator

    @cached_property
    def _answers(self) -> Answers:
        return answers_of(self.model)
