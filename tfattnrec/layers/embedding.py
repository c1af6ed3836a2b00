"""Embedding tables for long-tailed ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers import replicas
from tfattnrec.layers.base import Layer
from tfattnrec.layers.steps import take


@serializable
class RegularizedEmbedding(Layer):
    """An embedding table with the mini-batch-aware L2 penalty of Zhou et al. (2018).

        loss += strength / 2 * sum over the distinct ids j in the batch of |row_j|^2 / count_j

    Over an epoch that comes close to a plain L2 penalty on the table, yet a step touches only the
    rows in its batch.

    Args:
        counts: For each row, how often its id occurs in training. A count of 0 means no penalty.
        width: The length of a row.
        strength: The weight of the penalty.
        unknown_row: The row for an index outside the table, on CPU and GPU alike.
        dense_gradient: For a table that every batch reads whole. Optimisers are then faster.
        spread: The standard deviation of the starting values.
        frozen_rows: Those that get no gradient.
    """

    def __init__(
        self,
        counts: Sequence[int] | np.ndarray,
        width: int,
        strength: float = 0.0,
        unknown_row: int = 1,
        dense_gradient: bool = False,
        spread: float = 0.01,
        frozen_rows: Sequence[int] | np.ndarray = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.counts = np.asarray(counts)  # Keras would inspect every element of a list.
        self.width, self.strength, self.unknown_row = width, strength, unknown_row
        self.dense_gradient, self.spread = dense_gradient, spread
        self.frozen_rows = np.asarray(frozen_rows, int)

    def build(self, input_shape: tf.TensorShape) -> None:
        self.embeddings = self.add_weight(
            "embeddings",
            [len(self.counts), self.width],
            initializer=keras.initializers.RandomNormal(stddev=self.spread),
            experimental_autocast=False,
        )
        self._inverse_counts = tf.math.reciprocal_no_nan(tf.constant(self.counts, self.dtype))

    def call(self, ids: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        ids = within(tf.cast(ids, tf.int32), len(self.counts), self.unknown_row)
        distinct, inverse = tf.unique(tf.reshape(ids, [-1]))
        if self.dense_gradient:
            rows = take(tf.convert_to_tensor(self.embeddings), distinct)
        else:
            rows = tf.gather(self.embeddings, distinct)
        if len(self.frozen_rows):
            is_frozen = np.bincount(self.frozen_rows, minlength=len(self.counts)) > 0
            rows = tf.where(tf.gather(is_frozen, distinct)[:, None], tf.stop_gradient(rows), rows)
        if training and self.strength:
            norms = tf.reduce_sum(tf.square(rows), axis=-1)
            penalties = norms * tf.gather(self._inverse_counts, distinct)
            # Keras averages the replicas' penalties, and an id is to count once in that mean.
            shares = tf.cast(replicas.count() * replicas.share_of_ids(distinct), self.dtype)
            self.add_loss(self.strength / 2 * tf.reduce_sum(penalties * shares))
        vectors = take(tf.cast(rows, self.compute_dtype), tf.reshape(inverse, tf.shape(ids)))
        return tf.ensure_shape(vectors, [*ids.shape, self.width])

    def get_config(self) -> dict[str, Any]:
        arrays = {"counts": self.counts.tolist(), "frozen_rows": self.frozen_rows.tolist()}
        return super().get_config() | arrays


@serializable
class IdDropout(Layer):
    """In training, replaces ids by the unknown id at random, so that its row is learned too.

    Args:
        rate: The share of ids to replace. Id 0, the padding, is never replaced.
        unknown_row: The id to put in their place.
    """

    def __init__(self, rate: float, unknown_row: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.unknown_row = rate, unknown_row

    def call(self, ids: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training or not self.rate:
            return ids
        dropped = (tf.random.uniform(tf.shape(ids)) < self.rate) & tf.not_equal(ids, 0)
        return tf.where(dropped, tf.cast(self.unknown_row, ids.dtype), ids)


def within(rows: tf.Tensor, count: int, fallback: int) -> tf.Tensor:
    """Out of range, `tf.gather` fails on a CPU but gives zeros on a GPU."""
    return tf.where((rows >= 0) & (rows < count), rows, fallback)
