"""Our metrics as functions of how often each user is drawn, which makes a bootstrap quick.

Each function takes the rows, with `users` numbered from 0, and sorts or bins them once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfattnrec.backend import keras
from tfattnrec.metrics.auc import auc_of_each_group
from tfattnrec.metrics.probability import CALIBRATION_BINS, THRESHOLD


class Resampled(NamedTuple):
    of: Callable[[np.ndarray], np.ndarray]
    """From counts [U, R] of each user in R resamples, the metric of each, [R]."""
    users: int
    """How many it rests on. If clicks are rare, those are the few who clicked."""


def mean(users: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Resampled:
    return _ratio(np.bincount(users, values * weights), np.bincount(users, weights))


def auc(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    ties = np.unique(scores, return_inverse=True)[1]
    by_tie = [_sums(ties, users, weights * (labels == kind)) for kind in (1, 0)]

    def resampled(counts: np.ndarray) -> np.ndarray:
        positives, negatives = (sums @ counts for sums in by_tie)
        wins = np.einsum("kr,kr->r", positives, negatives.cumsum(axis=0) - negatives / 2)
        return _divided(wins, positives.sum(axis=0) * negatives.sum(axis=0))

    return Resampled(resampled, _of_rarer_class(users, labels, weights))


def group_auc(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    aucs, sizes = auc_of_each_group(labels, scores, users, weights)
    return _ratio(aucs * sizes, sizes)


def log_loss(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    losses = keras.losses.binary_crossentropy(labels[:, None], scores[:, None].astype(float))
    return Resampled(
        mean(users, losses.numpy(), weights).of, _of_rarer_class(users, labels, weights)
    )


def f1(users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Resampled:
    said = weights * (scores >= THRESHOLD)
    return _ratio(
        np.bincount(users, 2 * said * labels), np.bincount(users, said + weights * labels)
    )


def calibration_error(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    bins = np.minimum(scores.astype(float) * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    gaps, totals = _sums(bins, users, weights * (labels - scores)), np.bincount(users, weights)
    return Resampled(
        lambda counts: _divided(np.abs(gaps @ counts).sum(axis=0), totals @ counts),
        _of_rarer_class(users, labels, weights),
    )


def _of_rarer_class(users: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int:
    return min(len(np.unique(users[(labels == kind) & (weights > 0)])) for kind in (0, 1))


def _sums(bins: np.ndarray, users: np.ndarray, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values.astype(float), (bins, users)))


def _ratio(above: np.ndarray, below: np.ndarray) -> Resampled:
    return Resampled(
        lambda counts: _divided(above @ counts, below @ counts), np.count_nonzero(below)
    )


def _divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
