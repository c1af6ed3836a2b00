"""Does attention help on this log? Models, their twins and the baselines, on the same samples."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec import runs
from tfattnrec.assessment import describe
from tfattnrec.config import Config, Settings
from tfattnrec.data.samples import Samples
from tfattnrec.data.tables import Source
from tfattnrec.errors import InputError, TrainingError
from tfattnrec.experiments.comparison import COSTS, RESULTS, Comparison
from tfattnrec.experiments.entries import Entry, entries, with_twins
from tfattnrec.experiments.folder import VERSION, Folder
from tfattnrec.experiments.intervals import estimates
from tfattnrec.experiments.trials import Trial
from tfattnrec.experiments.verdicts import Contender, check_metric, judged
from tfattnrec.folders import PathLike, write_whole
from tfattnrec.models.configured import model_class, untrained
from tfattnrec.report import comparison_report
from tfattnrec.setups import Setup
from tfattnrec.tasks import Recommender, Task, get_task
from tfattnrec.training import check_parts

log = logging.getLogger(__name__)


class _Design(Settings):
    seeds: int = Field(gt=0, le=100)
    confidence: float = Field(ge=0.5, lt=1)


def compare(
    data: Source | None = None,
    *,
    models: str | Iterable[str],
    out: PathLike,
    seeds: int = 3,
    metric: str | None = None,
    confidence: float = 0.95,
    twins: bool = True,
    config: Config | PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Train each model and its twin without attention with several seeds, and judge them.

    Args:
        data: The log, as for `Estimator.fit`.
        models: Names, which may have options, as in `["din", "din:attention=dot"]`.
        out: The folder to write. Runs that it holds already are not trained again.
        seeds: How often each model is trained.
        metric: What decides the winner and the verdicts. It defaults to the task's headline.
        confidence: The level of every interval.
        twins: Without them, only a model whose twin is among `models` gets a verdict.
        config, **settings: As for `Estimator`, and the same for all models.
    """
    design = _Design.parse({"seeds": seeds, "confidence": confidence})
    setup = Setup.of(config, data=data, **settings)
    asked = entries(models, setup.config.with_absolute_paths())
    folder = Folder(out, "comparison", setup.config)
    _, parts = setup.split([model_class(entry.config) for entry in asked])
    check_parts(parts)
    schema = parts[0].schema
    task = get_task(schema.task)
    metric = metric or task.headline(schema)
    # A model that does not suit the log, or a metric that it lacks, is refused before training.
    field = with_twins(asked, schema, add=twins)
    baselines = _baselines(task, untrained(field[0].config, schema), parts, metric)
    folder.claim(parts, results=f"runs/*/*/{runs.MARKER}")

    first = setup.config.seed_of_training
    numbers = range(first, first + design.seeds)
    trials = {
        entry.name: [
            Trial(folder.path, entry.config.updated({"training_seed": n})) for n in numbers
        ]
        for entry in field
    }
    _train(trials, parts)
    users = _count_users(parts[2])
    log.info("Resampling the %s test %s.", f"{users:,}", "users" if schema.columns.user else "rows")
    trained = [_contender(entry, trials[entry.name], parts[2], metric) for entry in field]
    results = {
        "version": VERSION,
        "task": task.name,
        "metric": metric,
        **design.model_dump(),
        "test_users": users,
        "data": describe(parts),
        **judged(trained + baselines, metric, design.confidence),
    }
    write_whole(folder.path / RESULTS, json.dumps(results, indent=2, allow_nan=False))
    comparison = Comparison(folder.path, results)
    best = runs.read(comparison.run_folder()).for_report(comparison.best_model)
    write_whole(comparison.report, comparison_report(results, best))
    return comparison


def _count_users(samples: Samples) -> int:
    groups = [np.unique(block.column("group", block.targets)) for block in samples.blocks()]
    return len(np.unique(np.concatenate(groups)))


def _train(trials: dict[str, list[Trial]], parts: Sequence[Samples]) -> None:
    """Seed after seed, so that what an interrupted comparison has finished suits fewer seeds."""
    order = [
        (name, own[n], n)
        for n in range(min(map(len, trials.values())))
        for name, own in trials.items()
    ]
    for number, (name, trial, place) in enumerate(order, start=1):
        note = " is done already" if trial.is_done else ""
        log.info(
            "[%d/%d] %s with seed %d%s", number, len(order), name, trial.config.training_seed, note
        )
        try:
            if not trial.is_done:
                trial.train(parts, timed=place == 0)
        except TrainingError as error:
            raise TrainingError(f"{name}: {error} The finished runs are kept.") from None


def _baselines(
    task: Task, model: Recommender, parts: Sequence[Samples], metric: str
) -> list[Contender]:
    """`model` only supplies the rows, whose scores the baselines replace."""
    training, *held_out = parts
    validation, test = (task.baselines(task.predict(model, p), training, p) for p in held_out)
    schema, contenders = training.schema, []
    for name, predictions in test.items():
        on_validation, on_test = (task.measure(x, schema) for x in (validation[name], predictions))
        check_metric(metric, on_validation)
        check_metric(metric, on_test)
        figures = estimates(task, schema, [(on_test, predictions)])
        if figures[metric].resampled is None or figures[metric].users < 2:
            raise InputError(
                f"A verdict needs a metric that is a mean over two or more test users with clicks. "
                f"On this log, {metric} is not."
            )
        facts = dict.fromkeys(["run", *COSTS, "faithfulness"])
        contenders.append(Contender(name, "baseline", on_validation[metric], figures, facts=facts))
    return contenders


def _contender(entry: Entry, trials: Sequence[Trial], test: Samples, metric: str) -> Contender:
    def mean(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
        means = pd.DataFrame(rows, dtype=float).mean()
        return means.astype(object).where(means.notna(), None).to_dict()

    tested = ((trial.metrics["test"], trial.predictions()) for trial in trials)
    faithful = [each for trial in trials if (each := trial.metrics["faithfulness"])]
    costs = [trial.costs() for trial in trials]
    facts = {
        "run": trials[0].place,
        **mean(costs),
        "parameters": costs[0]["parameters"],
        "faithfulness": mean(faithful) if faithful else None,
    }
    return Contender(
        entry.name,
        entry.kind,
        validation=mean([trial.metrics["validation"] for trial in trials])[metric],
        test=estimates(get_task(test.schema.task), test.schema, tested),
        twin=entry.twin,
        facts=facts,
    )
