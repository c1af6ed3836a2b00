"""Sequences without their padding, so that per-step networks run on real steps alone."""

from collections.abc import Callable
from typing import NamedTuple

from tfattnrec.backend import tf


class Steps(NamedTuple):
    """The real steps of a batch of sequences, one after another."""

    values: tf.Tensor
    """[R, D]"""
    positions: tf.Tensor
    """[R, 2]: each step's row and column in `mask`."""
    mask: tf.Tensor
    """[B, T]"""

    @classmethod
    def pack(cls, padded: tf.Tensor, mask: tf.Tensor | None = None) -> "Steps":
        """From values [B, T, D] and a mask [B, T]. The real steps need not be adjacent."""
        mask = tf.ones(tf.shape(padded)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        positions = tf.where(mask)
        return cls(tf.gather_nd(padded, positions), positions, mask)

    @property
    def rows(self) -> tf.Tensor:
        return self.positions[:, 0]

    def spread(self, per_row: tf.Tensor) -> tf.Tensor:
        """[B, ...] to [R, ...]: each step gets its row's value."""
        return take(per_row, self.rows)

    def sum(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...] to [B, ...]. A row without steps gives zeros."""
        return _add_up(per_step, self.rows, tf.shape(self.mask)[0])

    def mean(self) -> tf.Tensor:
        """[B, D]. A row without steps gives zeros."""
        counts = tf.reduce_sum(tf.cast(self.mask, self.values.dtype), axis=1, keepdims=True)
        return self.sum(self.values) / tf.maximum(counts, 1)

    def softmax(self, scores: tf.Tensor) -> tf.Tensor:
        """Normalise [R, ...] over the steps of each row."""
        largest = tf.math.unsorted_segment_max(scores, self.rows, tf.shape(self.mask)[0])
        exponentials = tf.exp(scores - self.spread(tf.stop_gradient(largest)))
        return exponentials / self.spread(self.sum(exponentials))

    def pad(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...] to [B, T, ...], with zeros at the padding."""
        shape = tf.concat([tf.shape(self.mask, tf.int64), tf.shape(per_step, tf.int64)[1:]], 0)
        padded = tf.scatter_nd(self.positions, per_step, shape)
        return tf.ensure_shape(padded, [None, None, *per_step.shape[1:]])


def take(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """`tf.gather` for a tensor, not a table: its gradient is dense, so it is summed at once."""

    @tf.custom_gradient
    def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        count = tf.shape(values)[0]
        return tf.gather(values, rows), lambda up: tf.math.unsorted_segment_sum(up, rows, count)

    return gather(values)


def _add_up(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own gradient makes two more passes, to handle negative rows."""

    @tf.custom_gradient
    def add_up(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.math.unsorted_segment_sum(values, rows, count), lambda up: tf.gather(up, rows)

    return add_up(values)
