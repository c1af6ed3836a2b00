"""How far attention can be trusted: whether the events that it weighs most move the score most."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tfattnrec.tasks.task import Metrics

SAMPLES = 200
MIN_EVENTS, MAX_EVENTS = 3, 50
"""A sample needs this many weighed events, and the effects of at most this many are computed."""
DELETED_SHARE = 0.2
RANDOM_DELETIONS = 5
_EVENTS_AT_ONCE = 1000


def faithfulness(
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    attention: np.ndarray,
    lengths: np.ndarray,
    samples: int = SAMPLES,
) -> Metrics | None:
    """For requests of some `lengths` [B], and the `attention` [B, T] of their events or words.

    `score` takes numbers of requests [N] and what to delete from each [N, T], and gives [N].

    Only events with a weight take part. Else a model that ignores non-clicks would look faithful
    for that alone. Sizes count and signs do not, as a later layer may turn any sign round.
    """
    weights = np.abs(attention)
    rows = np.flatnonzero(np.count_nonzero(weights, axis=1) >= MIN_EVENTS)[:samples]
    if not len(rows):
        return None
    rows = rows[np.argsort(lengths[rows], kind="stable")]  # For less padding.
    rng, results = np.random.default_rng(0), []
    at_once = max(_EVENTS_AT_ONCE // weights.shape[1], 1)
    for start in range(0, len(rows), at_once):
        some = rows[start : start + at_once]
        singles, removals = zip(*(_removals(weights[row], rng) for row in some), strict=True)
        sizes = list(map(len, removals))
        scores = score(some.repeat(sizes), np.concatenate(removals))
        for row, events, own in zip(
            some, singles, np.split(scores, np.cumsum(sizes)), strict=False
        ):
            most, random, effects = np.split(np.abs(own[1:] - own[0]), [1, 1 + RANDOM_DELETIONS])
            results.append((most[0], random.mean(), _spearman(weights[row, events], effects)))
    most, random, correlations = np.transpose(results)
    correlations = correlations[~np.isnan(correlations)]
    return {
        "samples": len(rows),
        "most_attended_deleted": float(most.mean()),
        "random_deleted": float(random.mean()),
        "correlated_samples": len(correlations),
        "rank_correlation": float(correlations.mean()) if len(correlations) else None,
    }


def _removals(weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some events, and masks of: nothing, the most attended, random ones, and each of the some."""
    weighed = rng.permutation(np.flatnonzero(weights))  # So that chance breaks ties.
    count = max(1, round(DELETED_SHARE * len(weighed)))
    most = weighed[np.argsort(-weights[weighed], kind="stable")[:count]]
    random = (rng.choice(weighed, count, replace=False) for _ in range(RANDOM_DELETIONS))
    singles = weighed[:MAX_EVENTS]
    groups = [singles[:0], most, *random, *singles[:, None]]
    masks = np.zeros((len(groups), len(weights)), bool)
    for mask, events in zip(masks, groups, strict=True):
        mask[events] = True
    return singles, masks


def _spearman(weights: np.ndarray, effects: np.ndarray) -> float:
    """NaN for weights that differ by rounding alone, as uniform ones do."""
    if np.ptp(weights) <= 1e-5 * weights.max() or not np.ptp(effects):
        return np.nan
    return pd.Series(weights).corr(pd.Series(effects), method="spearman")
