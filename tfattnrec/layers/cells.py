"""Recurrent cells that heed attention or time, for `Recurrent` or `keras.layers.RNN`.

Each takes a tuple of inputs: the step x, and then its attention weight a [..., 1] or its times as
`TimeEncoding` gives them.
"""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.fusion import blend
from tfattnrec.layers.mlp import run_stack
from tfattnrec.layers.recurrent import Cell, States, in_parts
from tfattnrec.layers.steps import with_rank

Inputs = tuple[tf.Tensor, ...]


def _of_state(units: int, dtype: Any) -> keras.layers.Dense:
    return keras.layers.Dense(units, use_bias=False, kernel_initializer="orthogonal", dtype=dtype)


class _AttentionGRUCell(Cell):
    """The GRUs of Zhou et al. (2019), which take `(x, a)`.

    u = sigmoid(Wu x + Uu h + bu)      r = sigmoid(Wr x + Ur h + br)
    c = tanh(Wc x + r * (Uc h) + bc)
    """

    has_update_gate = True

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self._parts = 2 + self.has_update_gate
        self.of_input = keras.layers.Dense(self._parts * units, dtype=self.dtype_policy)
        self.of_state = _of_state(self._parts * units, dtype=self.dtype_policy)

    def prepare(self, inputs: Inputs) -> Inputs:
        x, attention = inputs
        return run_stack([self.of_input], x), attention

    def step(self, prepared: Inputs, states: States) -> tuple[tf.Tensor, States]:
        (projected, attention), (state,) = prepared, states
        sizes = [self.units, (self._parts - 1) * self.units]
        (x, x_gates), (h, h_gates) = (
            tf.split(part, sizes, axis=1) for part in (projected, self.of_state(state))
        )
        reset, *update = tf.split(tf.sigmoid(x_gates + h_gates), self._parts - 1, axis=1)
        state = blend(self.share(attention, *update), tf.tanh(x + reset * h), state)
        return state, [state]

    def share(self, *gates: tf.Tensor) -> tf.Tensor:
        """How much of the state is replaced, from a and u."""
        raise NotImplementedError


@serializable
class AIGRUCell(_AttentionGRUCell):
    """A GRU on the input `a * x`: `h = (1 - u) * h + u * c`. It takes `(x, a)`."""

    def prepare(self, inputs: Inputs) -> Inputs:
        x, attention = inputs
        return super().prepare((attention * with_rank(x, attention.shape.rank, axis=1), attention))

    def share(self, *gates: tf.Tensor) -> tf.Tensor:
        return gates[1]


@serializable
class AGRUCell(_AttentionGRUCell):
    """A GRU whose update gate is the attention: `h = (1 - a) * h + a * c`. It takes `(x, a)`."""

    has_update_gate = False

    def share(self, *gates: tf.Tensor) -> tf.Tensor:
        return gates[0]


@serializable
class AUGRUCell(_AttentionGRUCell):
    """`h = (1 - a * u) * h + a * u * c`, so a weight of 0 keeps the state. It takes `(x, a)`."""

    def share(self, *gates: tf.Tensor) -> tf.Tensor:
        return gates[0] * gates[1]


class _TimedLSTMCell(Cell):
    """An LSTM whose output gate sees the times, and whose other gates they may scale."""

    state_count = 2

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        # The gates are f, i, o and the candidate. As in Keras, the forget gate starts open.
        start = keras.initializers.Constant([1.0] * units + [0.0] * 3 * units)
        self.of_input = keras.layers.Dense(
            4 * units, bias_initializer=start, dtype=self.dtype_policy
        )
        self.of_state = _of_state(4 * units, dtype=self.dtype_policy)
        self.of_times = keras.layers.Dense(units, use_bias=False, dtype=self.dtype_policy)

    def prepare(self, inputs: Inputs) -> Inputs:
        x, *times = inputs
        edges = [*[(0, 0)] * (x.shape.rank - 1), (2 * self.units, self.units)]
        timed = tf.pad(self.of_times(tf.concat(times, axis=-1)), edges)
        return self.of_input(x) + timed, self.time_gates(x, *times)

    def step(self, prepared: Inputs, states: States) -> tuple[tf.Tensor, States]:
        (projected, time_gates), (state, memory) = prepared, states
        sizes = [2 * self.units, self.units, self.units]
        gates, output, new = tf.split(projected + self.of_state(state), sizes, axis=1)
        forget, write = tf.split(tf.sigmoid(gates) * time_gates, 2, axis=1)
        memory = forget * memory + write * tf.tanh(new)
        state = tf.sigmoid(output) * tf.tanh(memory)
        return state, [state, memory]

    def time_gates(self, x: tf.Tensor, *times: tf.Tensor) -> tf.Tensor:
        """[..., 2 U]: the factors on the forget gate and on the input gate."""
        raise NotImplementedError


@serializable
class TimeAwareLSTMCell(_TimedLSTMCell):
    """SLi-Rec's time-aware controller (Yu et al., 2019). It takes `(x, d, s)`.

    d encodes the interval since the previous step, and s the span up to the request.

        Td = sigmoid(W [x, d] + b)      Ts = sigmoid(W [x, s] + b)
        c = f * Td * c + i * Ts * tanh(Wc x + Uc h + bc)
        h = sigmoid(Wo x + Wt [d, s] + Uo h + bo) * tanh(c)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.gates = [
            keras.layers.Dense(units, "sigmoid", bias_initializer="ones", dtype=self.dtype_policy)
            for _ in "ds"
        ]

    def time_gates(self, x: tf.Tensor, *times: tf.Tensor) -> tf.Tensor:
        pairs = zip(self.gates, times, strict=True)
        return tf.concat([gate(tf.concat([x, time], axis=-1)) for gate, time in pairs], axis=-1)


@serializable
class TimeLSTMCell(_TimedLSTMCell):
    """Time-LSTM 1 (Zhu et al., 2017). It takes `(x, d)`, with d as wide as the cell.

    d encodes the time until the next step.

        T = sigmoid(W x + d + b)
        c = f * c + i * T * tanh(Wc x + Uc h + bc)
        h = sigmoid(Wo x + Wt d + Uo h + bo) * tanh(c)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.gate = keras.layers.Dense(units, dtype=self.dtype_policy)

    def time_gates(self, x: tf.Tensor, *times: tf.Tensor) -> tf.Tensor:
        gate = tf.sigmoid(self.gate(x) + times[0])
        return tf.concat([tf.ones_like(gate), gate], axis=-1)


@serializable
class TimeAwareRNNCell(Cell):
    """CA-RNN's cell: `h = tanh(W x + U (d * h) + b)`. It takes `(x, d)`, with d as wide as h."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self.of_input, self.of_state = (
            keras.layers.Dense(units, dtype=self.dtype_policy),
            _of_state(units, dtype=self.dtype_policy),
        )

    def prepare(self, inputs: Inputs) -> Inputs:
        x, time = inputs
        return self.of_input(x), time

    def step(self, prepared: Inputs, states: States) -> tuple[tf.Tensor, States]:
        projected, time = prepared
        state = tf.tanh(projected + self.of_state(time * states[0]))
        return state, [state]


@serializable
class ContentAwareCell(Cell):
    """SLi-Rec's content-aware controller: every state moves only by the step's weight.

        state = a * cell's new state + (1 - a) * state

    It takes `(inputs of cell, a)`.

    Args:
        cell: Any cell whose output is its first state, such as an LSTM's.
    """

    def __init__(self, cell: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "units": cell.output_size})
        self.cell, self.state_size = cell, tf.nest.flatten(cell.state_size)

    def prepare(self, inputs: tuple[Any, tf.Tensor]) -> tuple[Any, tf.Tensor]:
        return in_parts(self.cell)[0](inputs[0]), inputs[1]

    def step(self, prepared: tuple[Any, tf.Tensor], states: States) -> tuple[tf.Tensor, States]:
        inner, attention = prepared
        _, moved = in_parts(self.cell)[1](inner, states)
        states = [blend(attention, new, old) for new, old in zip(moved, states, strict=True)]
        return states[0], states
