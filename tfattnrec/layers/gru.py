"""GRU cells: the plain one, and DIEN's three, which take a step x and its weight a [..., 1]."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers import gru_loop
from tfattnrec.layers.gru_loop import Linear, Weights
from tfattnrec.layers.recurrent import Cell, States, of_state
from tfattnrec.layers.steps import with_rank


class _GRU(Cell):
    """A subclass makes and arranges the weights. `gru_loop` has the formula."""

    def add_weights(self, width: int) -> None:
        raise NotImplementedError

    def arranged(self) -> Weights:
        raise NotImplementedError

    def prepare(self, inputs: Any) -> Any:
        if not self.weights:
            with tf.init_scope(), tf.name_scope(self.name):
                self.add_weights(tf.nest.flatten(inputs)[0].shape[-1])
        return inputs

    def step(self, prepared: Any, states: States) -> tuple[tf.Tensor, States]:
        state, _ = gru_loop.stepper(self._in_compute_dtype())(*states, *tf.nest.flatten(prepared))
        return state, [state]

    def run(self, prepared: Any, sizes: tf.Tensor) -> tf.Tensor:
        return gru_loop.run(self._in_compute_dtype(), tf.nest.flatten(prepared), sizes)

    def _in_compute_dtype(self) -> Weights:
        def cast(weight: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.convert_to_tensor(weight), self.compute_dtype)

        return tf.nest.map_structure(cast, self.arranged())


@serializable
class GRUCell(_GRU):
    """Keras' `GRUCell`, with the same weights and outputs, but faster in `Recurrent`."""

    def add_weights(self, width: int) -> None:
        columns = 3 * self.units
        self.kernel = self.add_weight("kernel", [width, columns])
        self.recurrent_kernel = self.add_weight(
            "recurrent_kernel", [self.units, columns], initializer="orthogonal"
        )
        self.bias = self.add_weight("bias", [2, columns], initializer="zeros")

    def arranged(self) -> Weights:
        def reordered(columns: tf.Tensor) -> tf.Tensor:
            keep, reset, new = tf.split(columns, 3, axis=-1)
            return tf.concat([new, reset, -keep], axis=-1)  # Keras' gate is 1 - u.

        pairs = zip((self.kernel, self.recurrent_kernel), tf.unstack(self.bias), strict=True)
        return Weights(*(Linear(reordered(kernel), reordered(bias)) for kernel, bias in pairs))


class _AttentionGRU(_GRU):
    """The GRUs of Zhou et al. (2019).

    u = sigmoid(Wu x + Uu h + bu)      r = sigmoid(Wr x + Ur h + br)
    c = tanh(Wc x + r * (Uc h) + bc)
    """

    has_update_gate = True

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        columns = (2 + self.has_update_gate) * units
        self.of_input = keras.layers.Dense(columns, dtype=self.dtype_policy)
        self.of_state = of_state(columns, dtype=self.dtype_policy)

    def add_weights(self, width: int) -> None:
        for layer, rows in ((self.of_input, width), (self.of_state, self.units)):
            with tf.name_scope(layer.name):
                layer.build([None, rows])

    def arranged(self) -> Weights:
        of_input = Linear(self.of_input.kernel, self.of_input.bias)
        return Weights(of_input, Linear(self.of_state.kernel, tf.zeros(of_input.bias.shape)))


@serializable
class AIGRUCell(_AttentionGRU):
    """A GRU on the input `a * x`: `h = (1 - u) * h + u * c`. It takes `(x, a)`."""

    def prepare(self, inputs: Any) -> Any:
        x, attention = inputs
        return super().prepare(attention * with_rank(x, attention.shape.rank, axis=1))


@serializable
class AGRUCell(_AttentionGRU):
    """A GRU whose update gate is the attention: `h = (1 - a) * h + a * c`. It takes `(x, a)`."""

    has_update_gate = False


@serializable
class AUGRUCell(_AttentionGRU):
    """`h = (1 - a * u) * h + a * u * c`, so a weight of 0 keeps the state. It takes `(x, a)`."""
