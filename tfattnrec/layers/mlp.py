"""A stack of dense layers whose input may come in parts."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import Layer
from tfattnrec.layers.dice import Dice


def layers_after_first(
    units: Sequence[int], activation: str, dropout: float = 0.0, dtype: Any = None
) -> list[keras.layers.Layer]:
    """All of a network with these widths but its first linear step, which callers split up."""
    activations = {"dice": Dice, "prelu": keras.layers.PReLU}
    new_activation = activations.get(
        activation, functools.partial(keras.layers.Activation, activation)
    )
    return [
        layer
        for width in units[1:]
        for layer in (
            new_activation(dtype=dtype),
            keras.layers.Dropout(dropout, dtype=dtype),
            keras.layers.Dense(width, dtype=dtype),
        )
    ]


def project(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """[..., D] times [D, U], as one plain matrix product."""
    return run_stack([lambda flat: tf.matmul(flat, kernel)], inputs)


@serializable
class MLP(Layer):
    """Hidden layers and a linear output layer.

    The input is a tensor, or a list of tensors that stands for their concatenation. Parts of
    shape [B, D] may stand beside parts of shape [B, N, D]: they hold for all N, and pass the
    first layer only once.

    Args:
        hidden_units: The width of each hidden layer.
        output_units: The width of the output.
        activation: `dice`, `prelu` or any of Keras' activations.
        dropout: The rate after each hidden layer.
    """

    def __init__(
        self,
        hidden_units: Sequence[int],
        output_units: int = 1,
        activation: str = "relu",
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_units, self.output_units = tuple(hidden_units), output_units
        self.activation, self.dropout = activation, dropout
        self.stack = layers_after_first(
            [*hidden_units, output_units], activation, dropout, self.dtype_policy
        )

    def build(self, input_shape: Any) -> None:
        shapes = input_shape if isinstance(input_shape, list | tuple) else [input_shape]
        units = (*self.hidden_units, self.output_units)[0]
        self.kernel = self.add_weight("kernel", [sum(shape[-1] for shape in shapes), units])
        self.bias = self.add_weight("bias", [units], initializer="zeros")

    def call(self, inputs: tf.Tensor | Sequence[tf.Tensor]) -> tf.Tensor:
        parts = tf.nest.flatten(inputs)
        kernels = tf.split(self.kernel, [part.shape[-1] for part in parts])
        rank = max(part.shape.rank for part in parts)
        terms = [project(part, kernel) for part, kernel in zip(parts, kernels, strict=True)]
        shared = [term[:, None] for term in terms if term.shape.rank < rank]
        own = [term for term in terms if term.shape.rank == rank]
        return run_stack(self.stack, functools.reduce(operator.add, shared + own, self.bias))


def run_stack(layers: Sequence[Callable[[tf.Tensor], tf.Tensor]], inputs: tf.Tensor) -> tf.Tensor:
    """Apply layers to the last axis. On a matrix, TensorFlow fuses a product with its bias."""
    outputs = tf.reshape(inputs, [-1, inputs.shape[-1]])
    for layer in layers:
        outputs = layer(outputs)
    width = outputs.shape[-1]
    outputs = tf.reshape(outputs, tf.concat([tf.shape(inputs)[:-1], [width]], axis=0))
    return tf.ensure_shape(outputs, [*inputs.shape[:-1], width])
