"""The area under the ROC curve, over all rows and within groups."""

from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.metrics.histogram import HistogramMetric


def group_auc(
    labels: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """The exact AUC within each group, averaged with the groups' sizes as weights.

    Ties count half. Groups with one class are left out; if all are, the result is NaN.
    Without `groups` this is the plain AUC. A row of weight 2 counts as two rows.
    """
    groups = np.zeros(len(labels), np.int64) if groups is None else pd.factorize(groups)[0]
    if (groups < 0).any():
        raise ValueError(f"`groups` has no value in row {groups.argmin()}, and each row needs one.")
    aucs, sizes = auc_of_each_group(labels, scores, groups, weights)
    if not sizes.any() or np.isnan(scores).any():
        return float("nan")
    return float(np.average(aucs, weights=sizes))


def auc_of_each_group(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For groups numbered from 0: their AUCs and their sizes. With one class, both are 0."""
    positive = np.asarray(labels) > 0
    # One whole number orders the rows by group and then by score.
    keys = groups * len(groups) + np.unique(scores, return_inverse=True)[1]
    keys, tie = np.unique(keys, return_inverse=True)
    weights = np.ones(len(tie)) if weights is None else weights
    positives, negatives = (
        np.bincount(tie, weights * is_kind) for is_kind in (positive, ~positive)
    )
    owners = keys // len(groups)
    clicks, non_clicks = np.bincount(owners, positives), np.bincount(owners, negatives)
    beaten = negatives.cumsum() - negatives / 2 - (non_clicks.cumsum() - non_clicks)[owners]
    wins = np.bincount(owners, positives * beaten)
    pairs = clicks * non_clicks
    return wins / np.where(pairs > 0, pairs, np.inf), (clicks + non_clicks) * (pairs > 0)


@serializable
class AUC(HistogramMetric):
    """AUC from a fine histogram of log-odds.

    Keras' AUC has 200 equal steps of probability, so at a click rate under 1% nearly all scores
    share its first two. Steps of log-odds are equally fine at any rate.
    """

    bins = 16_384
    log_odds_range = 16.0

    def __init__(self, name: str = "auc", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def position(self, probabilities: tf.Tensor) -> tf.Tensor:
        log_odds = tf.math.log(probabilities) - tf.math.log1p(-probabilities)
        return 0.5 + log_odds / (2 * self.log_odds_range)

    def result(self) -> tf.Tensor:
        positives, negatives, _ = self.totals()
        wins = tf.reduce_sum(positives * (tf.cumsum(negatives) - negatives / 2))
        return wins / (tf.reduce_sum(positives) * tf.reduce_sum(negatives))


@serializable
class GroupAUC(keras.metrics.Metric):
    """GAUC: `group_auc` as a Keras metric. It keeps every row in memory until it is reset.

    `update_state` takes the group of each row as `groups`, for example the user.
    """

    def __init__(self, name: str = "gauc", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self._rows = _Rows()

    def update_state(
        self,
        y_true: tf.Tensor,
        y_pred: tf.Tensor,
        groups: tf.Tensor,
        sample_weight: tf.Tensor = 1.0,
    ) -> None:
        tf.numpy_function(self._rows.add, [y_true, y_pred, groups, sample_weight], [])

    def result(self) -> tf.Tensor:
        return tf.numpy_function(self._rows.auc, [], tf.float64)

    def reset_state(self) -> None:
        self._rows.batches.clear()


class _Rows:
    """Kept outside TensorFlow, where appending to a tensor would copy it on every batch."""

    def __init__(self) -> None:
        self.batches: list[tuple[np.ndarray, ...]] = []

    def add(self, labels: np.ndarray, scores: np.ndarray, *per_row: np.ndarray) -> None:
        per_score = (np.repeat(each, scores.size // max(1, each.size)) for each in per_row)
        self.batches.append((labels.flatten(), scores.flatten(), *per_score))

    def auc(self) -> np.float64:
        if not self.batches:
            return np.float64("nan")
        return np.float64(group_auc(*map(np.concatenate, zip(*self.batches, strict=True))))
