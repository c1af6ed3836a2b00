"""The ways to score a key k against a query q. `Attention` documents the other arguments."""

from collections.abc import Sequence
from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.attention import Attention, check_widths
from tfattnrec.layers.mlp import layers_after_first, project, run_stack
from tfattnrec.layers.steps import Steps


@serializable
class UniformAttention(Attention):
    """The same score for every key: what a model does when its attention is off."""

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        return keys.spread(tf.ones_like(queries[..., :1]))


@serializable
class DotAttention(Attention):
    """`score = k . q`"""

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        check_widths(queries, keys)
        return tf.reduce_sum(keys.spread(queries) * keys.values, axis=-1, keepdims=True)


@serializable
class ScaledDotAttention(DotAttention):
    """`score = k . q / sqrt(D)`"""

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        return super().scores(queries * queries.shape[-1] ** -0.5, keys)


@serializable
class CosineAttention(DotAttention):
    """`score = k . q / (|k| |q|)`. Its weights differ by at most a factor of `exp(2 * scale)`."""

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        def inverse_length(vectors: tf.Tensor) -> tf.Tensor:
            squares = tf.reduce_sum(tf.square(tf.cast(vectors, tf.float32)), -1, keepdims=True)
            return tf.cast(tf.math.rsqrt(tf.maximum(squares, 1e-8)), vectors.dtype)

        return super().scores(queries * inverse_length(queries), keys) * inverse_length(keys.values)


@serializable
class BilinearAttention(DotAttention):
    """`score = k . (W q)`"""

    def build(self, query_shape: tf.TensorShape) -> None:
        super().build(query_shape)
        self.of_key = keras.layers.Dense(query_shape[-1], use_bias=False, dtype=self.dtype_policy)

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        # The matrix goes on the queries, as there are fewer of them than steps.
        matrix = self.of_key(tf.eye(keys.values.shape[-1], dtype=queries.dtype))
        return super().scores(project(queries, tf.transpose(matrix)), keys)


@serializable
class AdditiveAttention(Attention):
    """`score = w . activation(W k + U q + b)`, plus a bias unless a softmax would cancel it.

    Args:
        units: The width of the hidden layer.
        activation: Any of Keras' activations.
    """

    def __init__(self, units: int = 32, activation: str = "tanh", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.activation = units, activation
        self.of_key = keras.layers.Dense(units, use_bias=False, dtype=self.dtype_policy)
        self.of_query = keras.layers.Dense(units, dtype=self.dtype_policy)
        self.to_score = keras.layers.Dense(
            1, use_bias=self.normalize != "softmax", dtype=self.dtype_policy
        )

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        per_key = run_stack([self.of_key], keys.values)
        per_query = run_stack([self.of_query], queries)
        activate = keras.activations.get(self.activation)
        return run_stack([activate, self.to_score], per_key + keys.spread(per_query))


@serializable
class GraphAttention(Attention):
    """`score = leaky_relu(w . [q, k] + b)`, as in Velickovic et al. (2018)."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.of_key = keras.layers.Dense(1, use_bias=False, dtype=self.dtype_policy)
        self.of_query = keras.layers.Dense(1, dtype=self.dtype_policy)

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        per_query = keys.spread(run_stack([self.of_query], queries))
        return tf.nn.leaky_relu(run_stack([self.of_key], keys.values) + per_query)


@serializable
class ProductAttention(Attention):
    """`score = w . activation(W (q * k) + b)`, as in NAIS.

    Args:
        units: The width of the hidden layer.
        activation: Any of Keras' activations.
    """

    def __init__(self, units: int = 32, activation: str = "relu", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.activation = units, activation
        self.hidden = keras.layers.Dense(units, activation, dtype=self.dtype_policy)
        self.to_score = keras.layers.Dense(1, use_bias=False, dtype=self.dtype_policy)

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        check_widths(queries, keys)
        return run_stack([self.hidden, self.to_score], keys.spread(queries) * keys.values)


@serializable
class ActivationUnit(Attention):
    """DIN's scorer: `score = MLP([q, k, q - k, q * k])`, by default with no softmax.

    Without one, the length of the sum shows how strong an interest is, and weights may be negative.
    The first layer is computed as `A q + B k + C (q * k)`, so only its last term is per pair.

    Args:
        units: The widths of the hidden layers.
        activation: `dice`, `prelu` or any of Keras' activations.
    """

    def __init__(
        self, units: Sequence[int] = (80, 40), activation: str = "dice", **kwargs: Any
    ) -> None:
        super().__init__(**{"normalize": "none", **kwargs})
        self.units, self.activation = tuple(units), activation
        self.stack = layers_after_first([*units, 1], activation, dtype=self.dtype_policy)
        if self.stack:
            self.stack[-1].use_bias = self.normalize != "softmax"  # Which would cancel it.

    def build(self, query_shape: tf.TensorShape) -> None:
        super().build(query_shape)
        units = (*self.units, 1)[0]
        self.kernel = self.add_weight("kernel", [4 * query_shape[-1], units])
        self.bias = self.add_weight("bias", [units], initializer="zeros")

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        check_widths(queries, keys)
        of_query, of_key, of_difference, of_product = tf.split(self.kernel, 4)
        per_query = project(queries, of_query + of_difference) + self.bias  # [B, N, U]
        per_key = project(keys.values, of_key - of_difference)  # [R, 1, U]
        per_pair = project(keys.spread(queries) * keys.values, of_product)  # [R, N, U]
        return run_stack(self.stack, per_pair + keys.spread(per_query) + per_key)
