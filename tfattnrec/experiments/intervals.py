"""Confidence intervals that count two kinds of luck: the test users', and that of the seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
from scipy import stats

from tfattnrec.schema import Schema
from tfattnrec.tasks import Task
from tfattnrec.tasks.task import Metrics

RESAMPLES = 1000
_CELLS_AT_ONCE = 2**23


class Interval(TypedDict):
    value: float
    low: float | None
    high: float | None


class Estimate(NamedTuple):
    """One metric of one model, which was trained with S seeds."""

    by_seed: np.ndarray
    """[S]"""
    resampled: np.ndarray | None
    """[S, R]: the same in each resample of the users, which all models and seeds share."""
    users: int
    """How many the metric rests on."""


def estimates(
    task: Task,
    schema: Schema,
    runs: Iterable[tuple[Metrics, pd.DataFrame]],
    resamples: int = RESAMPLES,
) -> dict[str, Estimate]:
    """From each seed's test metrics and predictions. A metric that is not defined is left out."""
    values, pieces, resting_on = [], defaultdict(list), {}
    for metrics, predictions in runs:
        values.append(metrics)
        groups, users = np.unique(predictions["group"], return_inverse=True)
        functions = task.resampled(users, predictions, schema)
        for counts in _counts(len(groups), resamples, max(_CELLS_AT_ONCE // len(users), 1)):
            for name, (function, resting_on[name]) in functions.items():
                pieces[name].append(function(counts))
    resampled = {name: np.concatenate(x).reshape(-1, resamples) for name, x in pieces.items()}
    return {
        name: Estimate(by_seed.to_numpy(), resampled.get(name), resting_on.get(name, len(groups)))
        for name, by_seed in pd.DataFrame(values, dtype=float).dropna(axis=1).items()
    }


def interval(estimate: Estimate, confidence: float, less: Estimate | None = None) -> Interval:
    """Of the mean over seeds or, with `less`, of the paired difference of two such means."""
    sides = [estimate] if less is None else [estimate, less]
    value = float(_difference([side.by_seed.mean() for side in sides]))
    parts = [*_from_users(sides), *_from_seeds(sides)]
    if not parts or min(side.users for side in sides) < 2:
        return {"value": value, "low": None, "high": None}
    half = math.sqrt(sum(v * stats.t.ppf((1 + confidence) / 2, n) ** 2 for v, n in parts))
    return {"value": value, "low": value - half, "high": value + half}


def _from_users(sides: Sequence[Estimate]) -> Iterator[tuple[float, float]]:
    """A variance and its degrees of freedom."""
    users = min(side.users for side in sides)
    if users > 1 and (means := [x.resampled.mean(0) for x in sides if x.resampled is not None]):
        yield np.nanvar(_difference(means)) * users / (users - 1), users - 1


def _from_seeds(sides: Sequence[Estimate]) -> Iterator[tuple[float, float]]:
    """As in Welch's test, since resampling three seeds would understate their spread."""
    if seeded := [side for side in sides if len(side.by_seed) > 1]:
        seeds = np.array([len(side.by_seed) for side in seeded])
        variances = np.array([np.var(side.by_seed, ddof=1) for side in seeded]) / seeds
        own = variances.sum() - np.sum(list(map(_from_test_part, seeded)) / seeds)
        yield (
            (own, variances.sum() ** 2 / np.sum(variances**2 / (seeds - 1))) if own > 0 else (0, 1)
        )


def _from_test_part(estimate: Estimate) -> float:
    """The variance that seeds get from a finite test part, which the bootstrap holds already."""
    by_seed, resampled, _ = estimate
    if resampled is None:
        return 0.0
    return np.nanmean(np.var(resampled - by_seed[:, None], axis=0, ddof=1))


def _difference(sides: Sequence[Any]) -> Any:
    return sides[0] - sum(sides[1:])


def _counts(users: int, resamples: int, at_once: int) -> Iterator[np.ndarray]:
    """[U, at most at_once]: how often each user is drawn. Every call gives the same draws."""
    rng = np.random.default_rng(0)
    for start in range(0, resamples, at_once):
        draws = rng.integers(users, size=(min(at_once, resamples - start), users))
        yield np.stack([np.bincount(each, minlength=users) for each in draws], 1).astype(float)
