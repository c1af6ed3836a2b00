"""The arithmetic of all GRUs, over a whole batch of sequences, with its gradient written out.

    u = sigmoid(Wu x + Uu h + bu)      r = sigmoid(Wr x + Ur h + br)
    c = tanh(Wc x + r * (Uc h + bh) + bc)
    h = h + a * u * (c - h)

A cell may lack the weight a or the gate u. TensorFlow's own gradient of such a loop spends as long
on splitting tensors and keeping their shapes as on the products.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfattnrec.backend import custom_gradient, tf
from tfattnrec.layers.dice import column_sums


class Linear(NamedTuple):
    kernel: tf.Tensor
    bias: tf.Tensor

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(inputs, self.kernel), self.bias)

    def split(self, units: int) -> list["Linear"]:
        kernels, biases = (tf.split(part, part.shape[-1] // units, axis=-1) for part in self)
        return list(map(Linear, kernels, biases))

    def beside(self, other: "Linear") -> "Linear":
        """The sum of both, on their inputs side by side."""
        return Linear(tf.concat([self.kernel, other.kernel], axis=0), self.bias + other.bias)


class Weights(NamedTuple):
    """Each has the columns for c, for r and, if the cell has one, for u."""

    of_input: Linear
    of_state: Linear


class Turn(NamedTuple):
    """What a turn computed, as far as its gradient needs it."""

    state: tf.Tensor
    of_state: tf.Tensor
    new: tf.Tensor
    change: tf.Tensor
    gates: Sequence[tf.Tensor]


def stepper(weights: Weights) -> Callable[..., tuple[tf.Tensor, Turn]]:
    """One turn, from `(state, x)` or `(state, x, a)`. Each gate is one fused product."""
    units = weights.of_state.kernel.shape[0]
    (new_of_x, *gates_of_x), (new_of_h, *gates_of_h) = (part.split(units) for part in weights)
    of_both = list(map(Linear.beside, gates_of_x, gates_of_h))

    def step(state: tf.Tensor, x: tf.Tensor, *attention: tf.Tensor) -> tuple[tf.Tensor, Turn]:
        both, of_state = tf.concat([x, state], axis=1), new_of_h(state)
        reset, *update = gates = [tf.sigmoid(gate(both)) for gate in of_both]
        new = tf.tanh(new_of_x(x) + reset * of_state)
        change = new - state
        following = state + _product(change, *update, *attention)
        return following, Turn(state, of_state, new, change, gates)

    return step


def run(weights: Weights, inputs: Sequence[tf.Tensor], sizes: tf.Tensor) -> tf.Tensor:
    """All states [R, U], for `(x,)` or `(x, a)` of which each turn takes the next `sizes[turn]`."""
    ends = tf.cumsum(sizes)

    def at(turn: tf.Tensor, *parts: tf.Tensor) -> list[tf.Tensor]:
        return [part[ends[turn] - sizes[turn] : ends[turn]] for part in parts]

    def per_turn(like: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(
            like.dtype,
            tf.size(sizes),
            element_shape=[None, like.shape[-1]],
            infer_shape=False,
            clear_after_read=False,  # A persistent tape reads again.
        )

    units, columns = weights.of_state.kernel.shape
    start = tf.zeros([sizes[0], units], weights.of_state.kernel.dtype)

    def forwards(weights: Weights, inputs: Sequence[tf.Tensor]) -> tuple[tf.TensorArray, Turn]:
        step, gates = stepper(weights), [per_turn(start) for _ in range(columns // units - 1)]
        empty = per_turn(start), Turn._make([*(per_turn(start) for _ in range(4)), gates])

        def advance(turn: tf.Tensor, state: tf.Tensor, kept: Any) -> tuple[Any, ...]:
            results = step(state[: sizes[turn]], *at(turn, *inputs))
            return turn + 1, results[0], _write(kept, turn, results)

        return _loop(advance, lambda turn: turn < tf.size(sizes), 0, start, empty)[-1]

    @custom_gradient
    def states(weights: Weights, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, Any]:
        (outputs, own_turns), graph = forwards(weights, inputs), tf.compat.v1.get_default_graph()

        def gradient(up: tf.Tensor) -> list[tf.Tensor]:
            up = tf.convert_to_tensor(up)
            # A SavedModel keeps a gradient in a graph of its own, which no TensorArray can enter.
            at_home = tf.compat.v1.get_default_graph() is graph
            turns = own_turns if at_home else forwards(weights, inputs)[1]

            def retreat(turn: tf.Tensor, later: tf.Tensor, sums: Any) -> tuple[Any, ...]:
                own, *parts = at(turn, up, *inputs)
                own += tf.pad(later, [[0, sizes[turn] - tf.shape(later)[0]], [0, 0]])
                kept = tf.nest.map_structure(lambda each: each.read(turn), turns)
                to_state, to_weights, to_parts = _backwards(own, kept, weights, *parts)
                totals = tf.nest.map_structure(tf.add, sums[0], to_weights)
                return turn - 1, to_state, (totals, _write(sums[1], turn, to_parts))

            sums = tf.nest.map_structure(tf.zeros_like, weights), list(map(per_turn, inputs))
            *_, sums = _loop(retreat, lambda turn: turn >= 0, tf.size(sizes) - 1, start[:0], sums)
            return [*tf.nest.flatten(sums[0]), *(each.concat() for each in sums[1])]

        return outputs.concat(), gradient

    return states(weights, list(inputs))


def _backwards(
    up: tf.Tensor, turn: Turn, weights: Weights, x: tf.Tensor, *attention: tf.Tensor
) -> tuple[tf.Tensor, Weights, list[tf.Tensor]]:
    """One turn's gradients: of the state before it, of the weights, and of x and a."""
    reset, *update = turn.gates
    to_new, to_share = _product(up, *update, *attention), up * turn.change
    inside_new = tf.raw_ops.TanhGrad(y=turn.new, dy=to_new)
    to_gates = [inside_new * turn.of_state, *(_product(to_share, *attention) for _ in update)]
    inside = [
        tf.raw_ops.SigmoidGrad(y=y, dy=dy) for y, dy in zip(turn.gates, to_gates, strict=True)
    ]
    to_of_x, to_of_h = (tf.concat([new, *inside], 1) for new in (inside_new, inside_new * reset))
    to_weights = Weights(
        Linear(tf.matmul(x, to_of_x, transpose_a=True), column_sums(to_of_x)),
        Linear(tf.matmul(turn.state, to_of_h, transpose_a=True), column_sums(to_of_h)),
    )
    to_x = tf.matmul(to_of_x, weights.of_input.kernel, transpose_b=True)
    to_state = tf.matmul(to_of_h, weights.of_state.kernel, transpose_b=True) + (up - to_new)
    to_a = [tf.reduce_sum(_product(to_share, *update), 1, keepdims=True) for _ in attention]
    return to_state, to_weights, [to_x, *to_a]


def _loop(body: Any, goes_on: Any, turn: Any, rows: tf.Tensor, others: Any) -> Any:
    """A `tf.while_loop` in which the height of `rows` varies."""
    rows = tf.compat.v1.placeholder_with_default(rows, [None, rows.shape[1]])
    return tf.while_loop(lambda turn, *_: goes_on(turn), body, (turn, rows, others))


def _write(arrays: Any, turn: tf.Tensor, values: Any) -> Any:
    return tf.nest.map_structure(lambda array, value: array.write(turn, value), arrays, values)


def _product(*factors: tf.Tensor) -> tf.Tensor:
    return functools.reduce(operator.mul, factors)
