"""DIN's local activation unit: attention over a history, with a candidate as the query."""

from collections.abc import Sequence
from typing import Any

from tfattnrec.backend import serializable, tf
from tfattnrec.layers.base import Layer
from tfattnrec.layers.mlp import layers_after_first, project, run_stack
from tfattnrec.layers.steps import Steps


@serializable
class ActivationUnit(Layer):
    """Weighs each key x for each query e, and sums the weighted keys.

        weight = MLP([e, x, e - x, e * x])

    The first layer is computed as `A e + B x + C (e * x)`, so that only its last term costs
    anything per pair, and no work is done on padding.

    Args:
        units: The widths of the hidden layers.
        activation: `dice`, `prelu` or any of Keras' activations.
        softmax: Make each query's weights add up to 1. DIN does not, so that the length of the
            sum shows how strong an interest is. Its weights may then be negative.
        scale: A fixed factor on the network's output, before any softmax.

    Call arguments:
        query: [B, D], or [B, N, D] for N candidates that share the keys.
        keys: [B, T, D], or `Steps`.
        key_mask: [B, T], true at real steps. It defaults to the Keras mask of `keys`.
        return_weights: Also return the weights, [B, T] or [B, N, T], which are 0 at padding.

    Returns:
        A tensor shaped like `query`, which is zero where there are no keys.
    """

    def __init__(
        self,
        units: Sequence[int] = (80, 40),
        activation: str = "dice",
        softmax: bool = False,
        scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.activation, self.softmax = tuple(units), activation, softmax
        self.scale = scale
        self.stack = layers_after_first([*units, 1], activation)

    def build(self, query_shape: tf.TensorShape) -> None:
        units = (*self.units, 1)[0]
        self.kernel = self.add_weight("kernel", [4 * query_shape[-1], units])
        self.bias = self.add_weight("bias", [units], initializer="zeros")

    def call(
        self,
        query: tf.Tensor,
        keys: tf.Tensor | Steps,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        steps = as_steps(keys, key_mask)
        if steps.values.shape[-1] != query.shape[-1]:
            raise ValueError(
                f"Query and keys must be equally wide, not {query.shape[-1]} and "
                f"{steps.values.shape[-1]}."
            )
        queries = query[:, None] if query.shape.rank == 2 else query
        values = tf.expand_dims(steps.values, 1)  # Indexing with None has a costly gradient.
        weights = self.scale * self._scores(queries, values, steps)  # [R, N, 1]
        if self.softmax:
            weights = steps.softmax(weights)
        pooled = steps.sum(weights * values)
        padded_weights = tf.transpose(steps.pad(weights[..., 0]), [0, 2, 1])
        if query.shape.rank == 2:
            pooled, padded_weights = pooled[:, 0], padded_weights[:, 0]
        return (pooled, padded_weights) if return_weights else pooled

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor, steps: Steps) -> tf.Tensor:
        of_query, of_key, of_difference, of_product = tf.split(self.kernel, 4)
        per_query = project(queries, of_query + of_difference) + self.bias  # [B, N, U]
        per_key = project(keys, of_key - of_difference)  # [R, 1, U]
        per_pair = project(steps.spread(queries) * keys, of_product)  # [R, N, U]
        return run_stack(self.stack, per_pair + steps.spread(per_query) + per_key)


def as_steps(keys: tf.Tensor | Steps, mask: tf.Tensor | None) -> Steps:
    if isinstance(keys, Steps):
        return keys
    return Steps.pack(keys, getattr(keys, "_keras_mask", None) if mask is None else mask)
