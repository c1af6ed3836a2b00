"""Running a recurrent cell over real steps alone."""

import functools
from collections.abc import Sequence
from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import Layer, SequenceLayer
from tfattnrec.layers.steps import Steps, take, with_rank

States = Sequence[tf.Tensor]


class Cell(Layer):
    """A Keras RNN cell in two parts, so that `Recurrent` can do the first for all steps at once.

    Args:
        units: The width of the output and of each state.
    """

    state_count = 1

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = self.output_size = units
        self.state_size = [units] * self.state_count

    def prepare(self, inputs: Any) -> Any:
        """All that does not depend on the state."""
        raise NotImplementedError

    def step(self, prepared: Any, states: States) -> tuple[tf.Tensor, States]:
        raise NotImplementedError

    def run(self, prepared: Any, sizes: tf.Tensor) -> tf.Tensor:
        """`step` in a loop, where each turn takes the next `sizes[turn]` rows of every part."""
        return _loop(self, prepared, sizes)

    def call(self, inputs: Any, states: States) -> tuple[tf.Tensor, States]:
        return self.step(self.prepare(inputs), states)


def of_state(units: int, dtype: Any) -> keras.layers.Dense:
    return keras.layers.Dense(units, use_bias=False, kernel_initializer="orthogonal", dtype=dtype)


def in_parts(cell: keras.layers.Layer) -> tuple[Any, Any]:
    """`prepare` and `step` for any cell. One of Keras' own has nothing to prepare."""
    if getattr(cell, "dropout", 0) or getattr(cell, "recurrent_dropout", 0):
        raise ValueError(
            "A cell's own dropout keeps one mask for all steps, but rows leave the loop as they "
            "end. Put a Dropout layer before it instead."
        )
    return (cell.prepare, cell.step) if isinstance(cell, Cell) else (lambda inputs: inputs, cell)


@serializable
class Recurrent(SequenceLayer):
    """Like `keras.layers.RNN` with `return_sequences=True`, but it does no work on padding.

    Rows are sorted by length, so that each turn of the loop takes only those that still go on.

    Args:
        cell: One of ours, or one of Keras' such as `LSTMCell`.
        reverse: Read from the newest step to the oldest. Outputs stay at their steps.
        rescale: Multiply the first input by the root of its width. Embeddings start so small
            that a cell's biases and its other inputs would else drown them.

    Call arguments:
        inputs: [B, T, D], or the tuple of such tensors that `cell` takes, or `Steps` of either.
            If one is [B, T, N, D], the cell runs for each of the N, which share the others.
        mask: [B, T], true at real steps. It defaults to the Keras mask of `inputs`.

    Returns:
        The cell's outputs, padded with zeros or as `Steps`, whose `last()` is the final output.
    """

    def __init__(
        self, cell: keras.layers.Layer, reverse: bool = False, rescale: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.cell, self.reverse, self.rescale = cell, reverse, rescale

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor | Steps:
        steps = Steps.pack(inputs, mask)
        turns = steps.recency if self.reverse else steps.places
        standings = tf.math.invert_permutation(tf.argsort(-steps.lengths, stable=True))
        sizes = _rounded_up(tf.math.bincount(turns, minlength=1))
        slots = tf.gather(tf.cumsum(sizes, exclusive=True), turns) + steps.spread(standings)
        # The spare slots of a turn repeat step 0, and nothing reads their outputs.
        order = tf.math.unsorted_segment_sum(tf.range(tf.size(slots)), slots, tf.reduce_sum(sizes))

        prepare, _ = in_parts(self.cell)
        first, *others = (take(part, order) for part in tf.nest.flatten(steps.values))
        first = first * first.shape[-1] ** 0.5 if self.rescale else first
        prepared = prepare(tf.nest.pack_sequence_as(steps.values, [first, *others]))
        parts = tf.nest.flatten(prepared)
        rank = max(part.shape.rank for part in parts)
        parts = [with_rank(part, rank, axis=1) for part in parts]
        leading = functools.reduce(tf.broadcast_dynamic_shape, (tf.shape(p)[:-1] for p in parts))
        prepared = tf.nest.pack_sequence_as(prepared, [_as_matrix(part, leading) for part in parts])
        run = self.cell.run if isinstance(self.cell, Cell) else functools.partial(_loop, self.cell)
        outputs = run(prepared, sizes * tf.reduce_prod(leading[1:]))
        units = self.cell.output_size
        outputs = take(tf.reshape(outputs, tf.concat([leading, [units]], 0)), slots)
        return steps.with_values(tf.ensure_shape(outputs, [*[None] * (rank - 1), units])).like(
            inputs
        )


@serializable
class Bidirectional(SequenceLayer):
    """The outputs of two cells side by side, where one reads from each end.

    Args:
        forward, backward: Cells as for `Recurrent`, whose call arguments this has too.
    """

    def __init__(
        self, forward: keras.layers.Layer, backward: keras.layers.Layer, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.forward, self.backward = forward, backward
        self.ways = [
            Recurrent(cell, reverse, dtype=self.dtype_policy)
            for cell, reverse in ((forward, False), (backward, True))
        ]

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor | Steps:
        steps = Steps.pack(inputs, mask)
        both = tf.concat([way(steps).values for way in self.ways], axis=-1)
        return steps.with_values(both).like(inputs)


def _loop(cell: keras.layers.Layer, prepared: Any, sizes: tf.Tensor) -> tf.Tensor:
    (_, step), parts = in_parts(cell), tf.nest.flatten(prepared)
    count, dtype = tf.size(sizes), cell.compute_dtype
    widths = tf.nest.flatten(cell.state_size)

    def per_turn(width: int) -> tf.TensorArray:
        return tf.TensorArray(dtype, count, element_shape=[None, width], infer_shape=False)

    queues = [per_turn(part.shape[-1]).split(part, sizes) for part in parts]

    def advance(turn: tf.Tensor, states: States, outputs: tf.TensorArray) -> tuple[Any, ...]:
        # A slice would do, but its gradient is several times slower.
        going_on = [tf.split(state, [sizes[turn], -1])[0] for state in states]
        going_on = [tf.ensure_shape(s, [None, w]) for s, w in zip(going_on, widths, strict=True)]
        own = tf.nest.pack_sequence_as(prepared, [queue.read(turn) for queue in queues])
        output, states = step(own, going_on)
        return turn + 1, tf.nest.flatten(states), outputs.write(turn, output)

    _, _, outputs = tf.while_loop(
        lambda turn, *_: turn < count,
        advance,
        (0, [tf.zeros([sizes[0], w], dtype) for w in widths], per_turn(cell.output_size)),
        shape_invariants=(
            tf.TensorShape([]),
            [tf.TensorShape([None, width]) for width in widths],
            tf.TensorShape(None),
        ),
    )
    return outputs.concat()


def _rounded_up(sizes: tf.Tensor) -> tf.Tensor:
    """By at most a sixteenth, so that shapes repeat. oneDNN compiles a kernel for each new one."""
    bits = tf.reduce_sum(tf.cast(sizes[:, None] > [2**n for n in range(5, 31)], tf.int32), axis=1)
    grain = tf.bitwise.left_shift(1, bits)
    return (sizes + grain - 1) // grain * grain


def _as_matrix(part: tf.Tensor, leading: tf.Tensor) -> tf.Tensor:
    width = part.shape[-1]
    if part.shape.rank == 2:
        return part
    return tf.reshape(tf.broadcast_to(part, tf.concat([leading, [width]], 0)), [-1, width])
