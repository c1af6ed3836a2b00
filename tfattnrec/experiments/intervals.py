"""Confidence intervals that count two kinds of luck: the test users', and that of the seeds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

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
    low: float
    high: float


class Estimate(NamedTuple):
    """One metric of one model, which was trained with S seeds."""

    by_seed: np.ndarray
    """[S]"""
    resampled: np.ndarray
    """[S, R]: the same in each resample of the users, which all models and seeds share."""
    users: int


def estimates(
    task: Task,
    schema: Schema,
    runs: Iterable[tuple[Metrics, pd.DataFrame]],
    resamples: int = RESAMPLES,
) -> dict[str, Estimate]:
    """From each seed's test metrics and predictions. A metric that is not defined is left out."""
    values, resampled = [], []
    for metrics, predictions in runs:
        groups, users = np.unique(predictions["group"], return_inverse=True)
        functions = task.resampled(users, predictions, schema)
        pieces: dict[str, list[np.ndarray]] = {name: [] for name in functions}
        for counts in _counts(len(groups), resamples, max(_CELLS_AT_ONCE // len(users), 1)):
            for name, function in functions.items():
                pieces[name].append(function(counts))
        values.append(metrics)
        resampled.append({name: np.concatenate(each) for name, each in pieces.items()})
    return {
        name: Estimate(
            by_seed.to_numpy(), _stacked(name, values, resampled, resamples), len(groups)
        )
        for name, by_seed in pd.DataFrame(values, dtype=float).dropna(axis=1).items()
    }


def interval(estimate: Estimate, confidence: float, less: Estimate | None = None) -> Interval:
    """Of the mean over seeds or, with `less`, of the paired difference of two such means.

    Resampling three seeds would understate their spread, so that part comes from Student's t. The
    bootstrap already holds the spread that seeds get from a finite test part, so it is taken out.
    """
    sides = [estimate] if less is None else [estimate, less]
    value, resampled = estimate.by_seed.mean(), estimate.resampled.mean(axis=0)
    if less is not None:
        value, resampled = value - less.by_seed.mean(), resampled - less.resampled.mean(axis=0)
    users = estimate.users
    variances = [(np.nanvar(resampled) * users / (users - 1), users - 1)]
    if seeded := [side for side in sides if len(side.by_seed) > 1]:
        freedom = sum(len(side.by_seed) - 1 for side in seeded)
        variances.append((sum(map(_variance_from_seeds, seeded)), freedom))
    half = np.sqrt(sum(v * stats.t.ppf((1 + confidence) / 2, n) ** 2 for v, n in variances))
    return {"value": float(value), "low": float(value - half), "high": float(value + half)}


def _variance_from_seeds(estimate: Estimate) -> float:
    by_seed, resampled, _ = estimate
    from_users = np.nanmean(np.var(resampled - by_seed[:, None], axis=0, ddof=1))
    return max(np.var(by_seed, ddof=1) - from_users, 0) / len(by_seed)


def _counts(users: int, resamples: int, at_once: int) -> Iterator[np.ndarray]:
    """[U, at most at_once]: how often each user is drawn. Every call gives the same draws."""
    rng = np.random.default_rng(0)
    for start in range(0, resamples, at_once):
        draws = rng.integers(users, size=(min(at_once, resamples - start), users))
        yield np.stack([np.bincount(each, minlength=users) for each in draws], 1).astype(float)


def _stacked(
    name: str, values: Sequence[Metrics], resampled: Sequence[Mapping[str, np.ndarray]], size: int
) -> np.ndarray:
    """A metric that the task does not resample varies with the seed alone."""
    pairs = zip(values, resampled, strict=True)
    return np.stack([each.get(name, np.full(size, value[name])) for value, each in pairs])
