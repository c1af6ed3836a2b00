"""Recurrent cells that heed attention or time, for `Recurrent` or `keras.layers.RNN`.

Each takes a tuple of inputs: the step x, and then its attention weight a [..., 1] or its times as
`TimeEncoding` gives them.
"""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.fusion import blend
from tfattnrec.layers.recurrent import Cell, States, in_parts, of_state

Inputs = tuple[tf.Tensor, ...]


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
        self.of_state = of_state(4 * units, dtype=self.dtype_policy)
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
            of_state(units, dtype=self.dtype_policy),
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
