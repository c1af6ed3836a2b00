"""A config, and those of its tables that were given as DataFrames."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tfattnrec import devices
from tfattnrec.config import PATH_KEYS, Config, DataConfig
from tfattnrec.data.log import Log
from tfattnrec.data.samples import Samples
from tfattnrec.events import Events
from tfattnrec.folders import PathLike
from tfattnrec.models.configured import for_models
from tfattnrec.tasks import Recommender

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    config: Config
    frames: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config | PathLike | None, **settings: Any) -> "Setup":
        if not isinstance(config, Config):
            config = Config() if config is None else Config.load(config)
        return cls(config).updated(**settings)

    def updated(self, **settings: Any) -> "Setup":
        """A table that is None stays as it was."""
        tables = {key: settings.pop(key, None) for key in PATH_KEYS}
        frames = dict(self.frames)
        for key, table in tables.items():
            if isinstance(table, pd.DataFrame):
                frames[key], settings[key] = table, None
            elif table is not None:
                frames.pop(key, None)
                settings[key] = table
        return Setup(self.config.updated(settings), frames)

    def split(self, models: Sequence[type[Recommender]]) -> tuple[Log, tuple[Samples, ...]]:
        """The log, and its parts for some models of one task."""
        events = self.events(models)
        for model in models:
            model.check_log(events.log.columns, events.log.features)
        log.info("%s", events.survey.describe())
        return events.log, events.split()

    def events(self, models: Sequence[type[Recommender]]) -> Events:
        config = for_models(self.config, models)
        devices.strategy(config)  # Workers join before anything else uses TensorFlow.
        tables = {key: getattr(config, key) for key in PATH_KEYS} | dict(self.frames)
        settings = config.model_dump(include=set(DataConfig.model_fields))
        events = Events(**tables, task=models[0].task_name, **settings)
        for key in ("friends", "members"):
            if tables[key] is not None and not any(key in model.needs for model in models):
                log.warning("%s reads no table of %s.", models[0].label(), key)
        return events
