"""Sequences without their padding, so that per-step networks run on real steps alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfattnrec.backend import custom_gradient, tf

_BLOCK = 32


class Steps(NamedTuple):
    """The real steps of a batch of sequences: row after row, and in each row the oldest first."""

    values: tf.Tensor
    """[R, D], or [R, N, D] if a step has a value for each candidate."""
    positions: tf.Tensor
    """[R, 2]: each step's row and column in `mask`."""
    mask: tf.Tensor
    """[B, T]"""

    @classmethod
    def pack(cls, padded: Any, mask: Any = None) -> "Steps":
        """From values [B, T, ...] and a mask [B, T]. The real steps need not be adjacent."""
        if isinstance(padded, Steps):
            return padded
        first, mask = tf.nest.flatten(padded)[0], tf.nest.flatten(mask)[0]
        mask = getattr(first, "_keras_mask", None) if mask is None else mask
        mask = tf.ones(tf.shape(first)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        positions = tf.where(mask)
        values = tf.nest.map_structure(lambda part: tf.gather_nd(part, positions), padded)
        return cls(values, positions, mask)

    def with_values(self, values: Any) -> "Steps":
        return self._replace(values=values)

    # Where steps stand.

    @property
    def rows(self) -> tf.Tensor:
        return self.positions[:, 0]

    @property
    def lengths(self) -> tf.Tensor:
        """[B]"""
        return tf.reduce_sum(tf.cast(self.mask, tf.int32), axis=1)

    @property
    def places(self) -> tf.Tensor:
        """[R]: how many steps of its row come before each step."""
        return self._indices - tf.gather(tf.cumsum(self.lengths, exclusive=True), self.rows)

    @property
    def recency(self) -> tf.Tensor:
        """[R]: how many steps of its row come after each step."""
        return tf.gather(tf.cumsum(self.lengths), self.rows) - 1 - self._indices

    @property
    def _indices(self) -> tf.Tensor:
        return tf.range(tf.shape(self.positions)[0])

    # Between rows and steps. A row without steps always gives zeros.

    def spread(self, per_row: tf.Tensor) -> tf.Tensor:
        """[B, ...] to [R, ...]: each step gets its row's value."""
        return take(per_row, self.rows)

    def sum(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...] to [B, ...]."""
        return _add_up(per_step, self.rows, tf.shape(self.mask)[0])

    def mean(self) -> tf.Tensor:
        """[B, ...]: the mean of each row's values."""
        counts = tf.cast(tf.maximum(self.lengths, 1), self.values.dtype)
        return self.sum(self.values) / with_rank(counts, self.values.shape.rank)

    def max(self) -> tf.Tensor:
        """[B, ...]: the largest of each row's values, unit by unit."""
        largest = tf.math.unsorted_segment_max(self.values, self.rows, tf.shape(self.mask)[0])
        return tf.where(with_rank(self.lengths > 0, largest.shape.rank), largest, 0)

    def last(self) -> tf.Tensor:
        """[B, ...]: the value of each row's newest step."""
        newest = self.select(tf.equal(self.recency, 0))
        return newest.sum(newest.values)

    def largest(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...]: for each step, the largest value in its row."""
        rows = tf.shape(self.mask)[0]
        return tf.gather(tf.math.unsorted_segment_max(per_step, self.rows, rows), self.rows)

    def softmax(self, scores: tf.Tensor) -> tf.Tensor:
        """Normalise [R, ...] over the steps of each row."""
        exponentials = tf.exp(scores - tf.stop_gradient(self.largest(scores)))
        return exponentials / self.spread(self.sum(exponentials))

    def log_sum_exp(self, scores: tf.Tensor) -> tf.Tensor:
        """[R, ...]: for each step, the logarithm of the sum of its row's exponentials."""
        largest = tf.stop_gradient(self.largest(scores))
        return largest + tf.math.log(self.spread(self.sum(tf.exp(scores - largest))))

    def shifted(self, per_step: tf.Tensor, by: int) -> tf.Tensor:
        """[R, ...]: the value `by` steps on. Past the end of a row, that is another row's."""
        return take(per_step, (self._indices + by) % tf.maximum(tf.size(self._indices), 1))

    # To and from the padded form.

    def pad(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...] to [B, T, ...], with zeros at the padding."""
        return scatter(self.positions, per_step, self.mask)

    def like(self, inputs: Any) -> Any:
        """These steps for a caller who gave `Steps`, and else their padded values."""
        if isinstance(inputs, Steps):
            return self
        leading = tf.nest.flatten(inputs)[0].shape[:2]
        return tf.ensure_shape(self.pad(self.values), [*leading, *self.values.shape[1:]])

    def lay_out(self, per_step: tf.Tensor) -> tf.Tensor:
        """[R, ...] to [B, ..., T], which is how attention weights are returned."""
        return tf.transpose(self.pad(per_step), [0, *range(2, per_step.shape.rank + 1), 1])

    def pick(self, laid_out: tf.Tensor) -> tf.Tensor:
        """[B, ..., T] to [R, ...]."""
        last = laid_out.shape.rank - 1
        padded = tf.transpose(laid_out, [0, last, *range(1, last)])
        cells = tf.reshape(padded, tf.concat([[tf.size(self.mask)], tf.shape(padded)[2:]], 0))
        picked = take(cells, _cell_numbers(self.positions, self.mask))
        return tf.ensure_shape(picked, [None, *padded.shape[2:]])

    # Other steps from these.

    def select(self, keep: tf.Tensor) -> "Steps":
        """The steps where `keep` [R] is true."""
        kept = tf.where(keep)[:, 0]
        positions = tf.gather(self.positions, kept)
        return Steps(take(self.values, kept), positions, _mask_of(positions, self.mask))

    def merge(self, other: "Steps") -> "Steps":
        """The steps of both, which must lie in different cells of one grid."""
        mask = self.mask | other.mask
        merged = Steps(None, tf.where(mask), mask)
        is_other = tf.cast(merged.pick(other.mask), tf.int32)
        return merged.with_values(stitch(partition(is_other, 2), [self.values, other.values]))

    def append(self, per_candidate: tf.Tensor) -> "Steps":
        """With [B, N, D] as one more step of each row, in a new last column."""
        values = with_rank(self.values, per_candidate.shape.rank, axis=1)
        shape = tf.concat([tf.shape(values)[:1], tf.shape(per_candidate)[1:]], 0)
        values = tf.ensure_shape(tf.broadcast_to(values, shape), [None, *per_candidate.shape[1:]])
        widened = Steps(values, self.positions, tf.pad(self.mask, [[0, 0], [0, 1]]))
        new = tf.pad(tf.zeros_like(self.mask), [[0, 0], [0, 1]], constant_values=True)
        return widened.merge(Steps(per_candidate, tf.where(new), new))

    def split(self, starts: tf.Tensor, compact: bool = False) -> tuple["Steps", "Steps"]:
        """Cut each row into groups, with a new one wherever `starts` [R] is true.

        A step keeps its column, unless `compact` moves each group to the start of its own row.

        Returns:
            The same steps with a row for each group, and the groups as steps of the old rows.
            A group has its steps' mean as its value, and stands in its first step's column.
        """
        starts |= tf.equal(self.places, 0)
        groups = self.select(starts)
        group = tf.cumsum(tf.cast(starts, tf.int64)) - 1
        columns, width = self.positions[:, 1], tf.shape(self.mask)[1]
        if compact:
            columns = tf.cast(self._indices, tf.int64) - tf.gather(tf.where(starts)[:, 0], group)
            width = tf.cast(tf.maximum(tf.reduce_max(columns), 0), tf.int32) + 1
        positions = tf.stack([group, columns], axis=1)
        grid = tf.zeros([tf.shape(groups.positions)[0], width], tf.bool)
        members = Steps(self.values, positions, _mask_of(positions, grid))
        return members, groups.with_values(members.mean())


def width_of(shape: tf.TensorShape | Steps) -> int:
    """For `build`, where Keras gives the shape of `Steps` as `Steps` of shapes."""
    return tf.nest.flatten(shape)[0][-1]


def with_rank(values: tf.Tensor, rank: int, axis: int = -1) -> tf.Tensor:
    """Insert axes of size 1, so that `values` broadcasts against a tensor of that rank."""
    for _ in range(rank - values.shape.rank):
        values = tf.expand_dims(values, axis)  # Indexing with None has a costly gradient.
    return values


def ages(mask: tf.Tensor) -> tf.Tensor:
    """[B, T] as floats: how many real steps lie in each column or after it.

    `tf.cumsum` takes one number at a time, so a matrix product counts within blocks of columns.
    """
    rows, columns = tf.unstack(tf.shape(mask))
    blocks = (columns + _BLOCK - 1) // _BLOCK
    cells = tf.pad(tf.cast(mask, tf.float32), [[0, 0], [0, blocks * _BLOCK - columns]])
    inside = tf.matmul(tf.reshape(cells, [-1, _BLOCK]), np.tri(_BLOCK, dtype=np.float32))
    inside = tf.reshape(inside, [rows, blocks, _BLOCK])
    after = tf.cumsum(inside[..., :1], axis=1, exclusive=True, reverse=True)
    return tf.reshape(inside + after, [rows, blocks * _BLOCK])[:, :columns]


def scatter(positions: tf.Tensor, values: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    """Values [R, ...] at their positions [R, 2] in zeros [B, T, ...], for a grid of [B, T]."""
    shape = tf.concat([tf.shape(grid), tf.shape(values)[1:]], 0)
    padded = tf.reshape(_add_up(values, _cell_numbers(positions, grid), tf.size(grid)), shape)
    return tf.ensure_shape(padded, [None, None, *values.shape[1:]])


def partition(classes: tf.Tensor, count: int) -> list[tf.Tensor]:
    """For each class below `count`, the indices at which `classes` [R] has it."""
    # Not tf.dynamic_partition: the graph optimiser takes all of its outputs to be equally long.
    return [tf.cast(tf.where(tf.equal(classes, each))[:, 0], tf.int32) for each in range(count)]


def stitch(members: list[tf.Tensor], parts: list[tf.Tensor]) -> tf.Tensor:
    """[R, ...], from the values of each class of a `partition`."""
    return tf.ensure_shape(tf.dynamic_stitch(members, parts), [None, *parts[0].shape[1:]])


def take(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """`tf.gather` for a tensor, not a table: its gradient is dense, so it is summed at once."""
    if not values.dtype.is_floating:
        return tf.gather(values, rows)

    @custom_gradient
    def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        count = tf.shape(values)[0]
        return tf.gather(values, rows), lambda up: tf.math.unsorted_segment_sum(up, rows, count)

    return gather(values)


def _cell_numbers(positions: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    """`tf.scatter_nd` and `tf.gather_nd` need none, but fail on an empty list of candidates."""
    return positions[:, 0] * tf.shape(grid, positions.dtype)[1] + positions[:, 1]


def _mask_of(positions: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    return scatter(positions, tf.ones(tf.shape(positions)[:1], tf.int32), grid) > 0


def _add_up(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own gradient makes two more passes, to handle negative rows."""

    @custom_gradient
    def add_up(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.math.unsorted_segment_sum(values, rows, count), lambda up: tf.gather(up, rows)

    return add_up(values)
