"""What counting alone says about an item and about a user, as features for a model."""

import math

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.layers.embedding import within
from tfattnrec.layers.steps import ages
from tfattnrec.schema import FIRST_ID, TOTALS, UNKNOWN, Schema

ITEM_PSEUDO_CLICKS = 2.0
USER_PSEUDO_EVENTS = 2.0
LOGISTIC_STD = math.pi / math.sqrt(3)
RECENT_EVENTS = (1, 3, 10)


class ItemPrior:
    """An item's click rate and popularity.

    Embeddings need many epochs to learn what a count gives at once, and overfit on the way.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        totals = np.column_stack([getattr(schema.items, name) for name in TOTALS])
        events, _, grades = totals.T
        self._mean_events = float(events[events > 0].mean())
        self._mean_grade = float(grades.sum() / events.sum())
        counts = np.pad(totals, [(FIRST_ID, 0), (0, 0)])
        with tf.init_scope():
            self._counts = tf.constant(np.column_stack([counts, np.ones(len(counts))]), tf.float32)

    def __call__(self, items: tf.Tensor, counts: tf.Tensor | None) -> tf.Tensor:
        """[B, N, 3]. The first is the log-odds that counting adds to the base rate's.

        `counts` are those of `ItemTimeline`. Without them, the whole training part is counted.
        """
        if counts is None:
            counts = tf.gather(self._counts, within(items, self._counts.shape[0], UNKNOWN))
        events, clicks, grades, elapsed = tf.unstack(counts, 4, axis=-1)
        popularity = tf.math.log((events + 1) / (self._mean_events * elapsed + 1))
        rate = self._schema.base_rate
        pseudo_events = ITEM_PSEUDO_CLICKS / (rate * (1 - rate))
        if not self._schema.negatives:
            lift = log_odds_lift(clicks, events, rate, pseudo_events)
        else:
            lift = popularity * float(self._schema.negative_sampling == "uniform")
        if std := self._schema.grade_std:
            # Ratings tell more than the labels made from them. Each gives half of the estimate.
            excess = (grades - events * self._mean_grade) / (events + pseudo_events)
            lift = (lift + excess * (LOGISTIC_STD / std)) / 2
        return tf.stack([lift, popularity / 2, events / (events + pseudo_events)], axis=-1)


def activity(
    clicked: tf.Tensor, skipped: tf.Tensor, labels_known: tf.Tensor, schema: Schema
) -> tf.Tensor:
    """[B, A]: how much of a history there is, and the click rate over its newest events.

    No window is longer than `history_length`, because beyond it clicks and non-clicks have been
    cut apart, and their ratio says nothing.
    """

    def count(mask: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.cast(mask, tf.float32), axis=1)

    known = tf.cast(labels_known, tf.float32)[:, None]
    totals = tf.stack([count(clicked), count(skipped)], axis=1)
    windows = np.minimum([*RECENT_EVENTS, math.inf], schema.history_length).astype(np.float32)
    age = ages(clicked | skipped)
    clicks = tf.stack([count(clicked & (age <= window)) for window in windows], axis=1)
    events = tf.minimum(tf.reduce_sum(totals, axis=1, keepdims=True), windows)
    lifts = log_odds_lift(clicks, events, schema.base_rate, USER_PSEUDO_EVENTS)
    return tf.concat([lifts * known, tf.math.log1p(totals) / 4, known], axis=1)


def log_odds_lift(clicks: tf.Tensor, events: tf.Tensor, rate: float, pseudo: float) -> tf.Tensor:
    """The log-odds of a click rate smoothed by `pseudo` events at `rate`, less those of `rate`."""
    return tf.math.log1p(clicks / (pseudo * rate)) - tf.math.log1p(
        (events - clicks) / (pseudo * (1 - rate))
    )
