"""Our metrics as functions of how often each user is drawn, which makes a bootstrap quick.

Each function takes the rows, with `users` numbered from 0, and sorts or bins them once. What it
returns takes counts [U, R] of each user in R resamples, and gives the metric of each, [R].
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from tfattnrec.backend import keras
from tfattnrec.metrics.auc import auc_of_each_group
from tfattnrec.metrics.probability import CALIBRATION_BINS, THRESHOLD

Resampled = Callable[[np.ndarray], np.ndarray]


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

    return resampled


def group_auc(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    aucs, sizes = auc_of_each_group(labels, scores, users, weights)
    return _ratio(aucs * sizes, sizes)


def log_loss(
    users: np.ndarray, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Resampled:
    losses = keras.losses.binary_crossentropy(labels[:, None], scores[:, None].astype(float))
    return mean(users, losses.numpy(), weights)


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
    return lambda counts: _divided(np.abs(gaps @ counts).sum(axis=0), totals @ counts)


def _sums(bins: np.ndarray, users: np.ndarray, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values.astype(float), (bins, users)))


def _ratio(above: np.ndarray, below: np.ndarray) -> Resampled:
    return lambda counts: _divided(above @ counts, below @ counts)


def _divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
