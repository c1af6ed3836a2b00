"""A factorisation machine over the numbers of one vector."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import Layer


@serializable
class FactorizationMachine(Layer):
    """From z [B, D] to `b + w . z + the sum over i < j of (v_i . v_j) z_i z_j`, as [B, 1].

    Args:
        factors: The length of each v.
    """

    def __init__(self, factors: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factors = factors
        self.linear = keras.layers.Dense(1, dtype=self.dtype_policy)

    def build(self, input_shape: tf.TensorShape) -> None:
        start = keras.initializers.RandomNormal(stddev=0.05)
        self.vectors = self.add_weight(
            "vectors", [input_shape[-1], self.factors], initializer=start
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        pairs = tf.square(inputs @ self.vectors) - tf.square(inputs) @ tf.square(self.vectors)
        return self.linear(inputs) + 0.5 * tf.reduce_sum(pairs, axis=-1, keepdims=True)
