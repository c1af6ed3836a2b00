"""A search for a model's best options, which never sees the test part."""

import gc
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from tfattnrec import runs, training
from tfattnrec.config import LOCATION_KEYS, Config, Settings
from tfattnrec.data.samples import Samples
from tfattnrec.data.tables import Source
from tfattnrec.errors import InputError, TrainingError
from tfattnrec.experiments.folder import Folder
from tfattnrec.experiments.spaces import next_settings, settings_of, space_of
from tfattnrec.experiments.verdicts import check_metric
from tfattnrec.folders import PathLike, write_whole
from tfattnrec.merit import merit
from tfattnrec.models.configured import model_class, resolved, untrained
from tfattnrec.setups import Setup
from tfattnrec.tasks import Recommender, get_task
from tfattnrec.tasks.task import Metrics

log = logging.getLogger(__name__)

TRIALS = "trials.json"


@dataclass(frozen=True)
class Tuning:
    path: Path
    """Of the best config, which `train` and the pipeline take."""
    config: Config = field(repr=False)
    metric: str
    trials: pd.DataFrame = field(repr=False)
    """Each trial's settings and validation metric, best first. Trial 1 is the config as given."""

    @property
    def name(self) -> str:
        """The best trial, as `compare` takes a model with options."""
        best = self.trials.drop(columns=self.metric).iloc[0]
        settings = (
            f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in best.items()
        )
        return ":".join([self.config.model, *settings]).replace('"', "")

    def __str__(self) -> str:
        values = self.trials[self.metric]
        best = f"validation {self.metric} {values.iloc[0]:.4f}"
        if values.index[0] == 1:
            return f"No trial beat the settings as given, with {best}."
        given = "failed" if pd.isna(values[1]) else f"gave {values[1]:.4f}"
        return (
            f"Trial {values.index[0]} is the best, with {best}. The settings as given {given}.\n"
            "The best of many is partly luck. To see whether its gain is real, compare with "
            f"--models '{self.config.model},{self.name}'"
        )


class _Design(Settings):
    trials: int = Field(gt=0, le=10_000)


def tune(
    data: Source | None = None,
    *,
    out: PathLike,
    trials: int = 20,
    search: Mapping[str, Any] | None = None,
    metric: str | None = None,
    config: Config | PathLike | None = None,
    **settings: Any,
) -> Tuning:
    """Try settings for one model, and write the best on the validation part as a config.

    Args:
        data: The log, as for `Estimator.fit`.
        out: The folder to write. Trials that it holds already count, and are not repeated.
        trials: How many to make in all.
        search: For each setting to search, a list of values or a range such as `"1e-4..1e-2"`.
            By default, the usual options are searched, unless `config` or `settings` set them.
        metric: What decides. It defaults to the task's headline.
        config, **settings: As for `Estimator`, with `model` among them.
    """
    design = _Design.parse({"trials": trials})
    setup = Setup.of(config, data=data, **settings)
    config = setup.config.with_absolute_paths()
    model_type, space = model_class(config), space_of(config, search)
    folder = Folder(out, "search", config)
    parts = setup.split([model_type])[1][:2]
    training.check_parts(parts)
    schema = parts[0].schema
    metric = metric or get_task(schema.task).headline(schema)
    check_metric(metric, _validated(untrained(config, schema), parts[1]))
    same = resolved(config).model_dump(exclude={*LOCATION_KEYS, "pipeline", "version"})
    folder.claim(parts, TRIALS, **same, search=space, metric=metric)
    log.info("Searching %s.", "; ".join(f"{key}: {each}" for key, each in space.items()))

    with runs.reading(folder.path):
        path = folder.path / TRIALS
        done: list[dict[str, Any]] = json.loads(path.read_bytes()) if path.exists() else []
    while len(done) < design.trials:
        tried = [({key: x[key] for key in space}, merit(metric, x[metric])) for x in done]
        chosen = next_settings(space, tried, config.seed) if done else settings_of(config, space)
        if chosen is None:
            log.info("Every combination has been tried.")
            break
        named = ", ".join(f"{key}={value}" for key, value in chosen.items())
        log.info("[%d/%d] %s", len(done) + 1, design.trials, named)
        done.append(chosen | {metric: _trial(config.updated(chosen), parts).get(metric)})
        if any(trial[metric] is not None for trial in done):
            write_whole(path, json.dumps(done, indent=2))

    order = sorted(range(len(done)), key=lambda place: -merit(metric, done[place][metric]))
    if done[order[0]][metric] is None:
        raise TrainingError("No trial gave a model. Try a lower `learning_rate`.")
    best = resolved(config.updated({key: done[order[0]][key] for key in space}))
    write_whole(folder.path / runs.CONFIG, best.to_yaml())
    numbers = pd.RangeIndex(1, len(done) + 1, name="trial")
    table = pd.DataFrame(done, numbers, dtype=object).iloc[order]
    return Tuning(folder.path / runs.CONFIG, best, metric, table.astype({metric: float}))


def _trial(config: Config, parts: Sequence[Samples]) -> Metrics:
    """There are no metrics if the options do not go together, or if training diverges."""
    gc.collect()  # The last model's tables hang in the cycles of its graphs.
    try:
        return _validated(
            training.fit(config, parts[0].with_seed(config.seed), parts[1]).model, parts[1]
        )
    except (InputError, TrainingError) as error:
        log.warning("This trial failed: %s", error)
        return {}


def _validated(model: Recommender, validation: Samples) -> Metrics:
    task = get_task(model.task_name)
    return task.measure(task.predict(model, validation), model.schema)
