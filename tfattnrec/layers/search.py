"""Finding the few steps of a long sequence that a query should attend to."""

import math
from typing import Any, NamedTuple

from tfattnrec.backend import serializable, tf
from tfattnrec.layers.base import Layer
from tfattnrec.layers.steps import Steps, take, with_rank


class Found(NamedTuple):
    """What a search gives. Q is the number of queries, B x N, and F that of all they found."""

    steps: Steps
    """The keys found, for any attention layer: a row for each query, in a grid [Q, K]."""
    indices: tf.Tensor
    """[F]: where each of them stands in `searched`."""
    searched: Steps

    def take(self, per_step: tf.Tensor) -> Steps:
        """[R, ...] to the found steps, with those values. No other step gets a gradient."""
        return self.steps.with_values(take(per_step, self.indices))

    def line_up(self, weights: tf.Tensor) -> tf.Tensor:
        """[Q, ..., K] to [Q, ..., T], over the columns of the searched sequence."""
        columns = tf.gather(self.searched.positions[:, 1], self.indices)
        grid = tf.zeros([tf.shape(weights)[0], tf.shape(self.searched.mask)[1]], tf.bool)
        positions = tf.stack([self.steps.rows, columns], axis=1)
        return Steps(None, positions, grid).lay_out(self.steps.pick(weights))


class Search(Layer):
    """Keeps each query's k most relevant steps, and of equally relevant ones the newest.

    A subclass writes `relevance`. The choice has no gradient.

    Args:
        k: The most steps that a query finds.

    Call arguments:
        query, keys, key_mask: As for `Attention`.

    Returns:
        `Found`, with each query's steps in their own order.
    """

    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if k < 1:
            raise ValueError(f"A search needs a k of 1 or more, not {k}.")
        self.k = k

    def relevance(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        """[B, N, T] in float32, from queries [B, N, D]. A step with -inf is never found."""
        raise NotImplementedError

    def call(
        self, query: tf.Tensor, keys: tf.Tensor | Steps, key_mask: tf.Tensor | None = None
    ) -> Found:
        steps = Steps.pack(keys, key_mask)
        lengths = steps.lengths
        longest = tf.maximum(tf.reduce_max(lengths), 1)
        # At a tie `top_k` takes the lower column, so the columns count back from the newest step.
        backwards = Steps(
            tf.stop_gradient(steps.values),
            tf.stack([steps.rows, tf.cast(steps.recency, steps.rows.dtype)], axis=1),
            tf.sequence_mask(lengths, longest),
        )
        relevance = self.relevance(tf.stop_gradient(with_rank(query, 3, axis=1)), backwards)
        relevance = tf.where(backwards.mask[:, None], relevance, -math.inf)

        k = tf.minimum(self.k, longest)
        best, recency = tf.math.top_k(relevance, k, sorted=False)
        recency = tf.math.top_k(tf.where(best > -math.inf, recency, -1), k).values  # Oldest first.
        indices = tf.cumsum(lengths)[:, None, None] - 1 - recency
        found = Steps.pack(tf.reshape(indices, [-1, k]), tf.reshape(recency >= 0, [-1, k]))
        return Found(found.with_values(take(steps.values, found.values)), found.values, steps)


@serializable
class SoftSearch(Search):
    """`relevance = k . q`"""

    def relevance(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        queries, values = tf.cast(queries, tf.float32), tf.cast(keys.values, tf.float32)

        def of_padded_keys() -> tf.Tensor:
            # A product's rounding depends on the column, which in float32 would part equal keys.
            exact = tf.cast(queries, tf.float64), keys.pad(tf.cast(values, tf.float64))
            return tf.cast(tf.matmul(*exact, transpose_b=True), tf.float32)

        def of_real_keys() -> tf.Tensor:
            return keys.lay_out(tf.reduce_sum(keys.spread(queries) * values[:, None], axis=-1))

        # One copies the keys into a grid, the other the queries to each key. Copy the fewer.
        copies = tf.size(keys.rows, tf.int64) * tf.shape(queries, tf.int64)[1]
        return tf.cond(copies < tf.size(keys.mask, tf.int64), of_real_keys, of_padded_keys)


@serializable
class HardSearch(Search):
    """Finds the newest keys that equal the query. Both hold codes, such as a category's."""

    def relevance(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        same = tf.equal(queries[:, :, None], keys.pad(keys.values)[:, None])
        return tf.where(tf.reduce_all(same, axis=-1), 0.0, -math.inf)
