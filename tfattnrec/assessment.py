"""All that a run says about a trained model: its metrics, and some explained examples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from tfattnrec.data.log import PARTS
from tfattnrec.data.samples import Samples
from tfattnrec.merit import merit
from tfattnrec.schema import Schema
from tfattnrec.tasks import Recommender, Task, get_task


class Assessment(NamedTuple):
    metrics: dict[str, Any]
    examples: dict[str, Any]
    predictions: pd.DataFrame
    """The task's predictions for the test part."""


def assess(model: Recommender, parts: Sequence[Samples]) -> Assessment:
    training, validation, test = parts
    schema, task = model.schema, get_task(model.task_name)
    predictions, headline = task.predict(model, test), task.headline(schema)
    baselines = task.baselines(predictions, training, test)
    of_baselines = {name: task.measure(rows, schema) for name, rows in baselines.items()}
    best = max(of_baselines, key=lambda name: merit(headline, of_baselines[name][headline]))
    study = task.study(model, test)
    metrics = {
        "headline": headline,
        "validation": task.measure(task.predict(model, validation), schema),
        "test": task.measure(predictions, schema),
        "baselines": of_baselines,
        "best_baseline": best,
        "data": describe(parts),
        **task.details(predictions, schema),
        "giveaways": [each.warning() for each in schema.giveaways],
        "slices": _slices(task, predictions, baselines[best], schema),
        "faithfulness": study.faithfulness,
    }
    return Assessment(metrics, study.examples, predictions)


def describe(parts: Sequence[Samples]) -> dict[str, Any]:
    schema = parts[0].schema
    return {
        "split": schema.split,
        "users": len(schema.users.ids),
        "items": len(schema.items.ids),
        "samples": dict(zip(PARTS, map(len, parts), strict=True)),
        "sampled_negatives": schema.negatives,
    }


def _slices(
    task: Task, predictions: pd.DataFrame, baseline: pd.DataFrame, schema: Schema
) -> dict[str, dict[str, Any]]:
    def measured(chosen: Any) -> dict[str, Any]:
        figures = task.measure(predictions[chosen], schema)
        to_beat = task.measure(baseline[chosen], schema)[task.headline(schema)]
        return {"samples": int(chosen.sum()), **figures, "baseline": to_beat}

    return {
        way: {
            name: measured(slices == name) for name in slices.remove_unused_categories().categories
        }
        for way, slices in task.slices(predictions, schema).items()
    }
