"""Scaled dot attention in several heads.

Keras' MultiHeadAttention gives the same numbers, but it works on the padding too, and it spreads
the weights of an empty sequence over that padding.
"""

import math
from typing import Any, Literal

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.attention import Attended
from tfattnrec.layers.base import SequenceLayer, check_choice
from tfattnrec.layers.mlp import run_stack
from tfattnrec.layers.scorers import DotAttention, UniformAttention
from tfattnrec.layers.steps import Steps, partition, scatter, stitch, take, width_of, with_rank

LENGTH_CLASSES = (4, 16)
"""Self-attention costs the square of a length, so short rows are padded apart from long ones."""


class Heads(SequenceLayer):
    """`[head_1, ..., head_H] Wo + b`, with `head = softmax(scale * Q K^T) V`.

    Args:
        heads: H.
        head_units: The width of a head. By default the heads share the query's width.
        activation: Applied to Q, K and V.
        scale: It defaults to 1 / sqrt(head_units).
        project_output: Whether to apply Wo, which restores the query's width.
        uniform: Weigh all keys alike, so that there is no Q and no K.
    """

    def __init__(
        self,
        heads: int = 1,
        head_units: int | None = None,
        activation: str | None = None,
        scale: float | None = None,
        project_output: bool = True,
        uniform: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.heads, self.head_units, self.activation = heads, head_units, activation
        self.scale, self.project_output, self.uniform = scale, project_output, uniform

    def build(self, input_shape: tf.TensorShape | Steps) -> None:
        width = width_of(input_shape)
        self._units = self.head_units or math.ceil(width / self.heads)

        def projection(use_bias: bool = True) -> keras.layers.Dense:
            return keras.layers.Dense(
                self.heads * self._units, self.activation, use_bias, dtype=self.dtype_policy
            )

        # Without an activation, a bias on the keys would add the same to all of a query's scores.
        self.of_query = None if self.uniform else projection()
        self.of_key = None if self.uniform else projection(use_bias=False)
        self.of_value = projection()
        self.to_output = (
            [keras.layers.Dense(width, dtype=self.dtype_policy)] if self.project_output else []
        )

    def _split(self, projection: keras.layers.Dense | None, inputs: tf.Tensor) -> tf.Tensor:
        """[..., D] to [..., H, U], or to zeros [..., H, 1] without a projection."""
        leading = tf.shape(inputs)[:-1]
        if projection is None:
            heads = tf.zeros(tf.concat([leading, [self.heads, 1]], 0), self.compute_dtype)
            return tf.ensure_shape(heads, [*inputs.shape[:-1], self.heads, 1])
        shape = [self.heads, self._units]
        heads = tf.reshape(run_stack([projection], inputs), tf.concat([leading, shape], 0))
        return tf.ensure_shape(heads, [*inputs.shape[:-1], *shape])

    def _queries(self, inputs: tf.Tensor) -> tf.Tensor:
        return self._split(self.of_query, inputs) * (self.scale or self._units**-0.5)

    def _join(self, heads: tf.Tensor) -> tf.Tensor:
        width = self.heads * self._units
        joined = tf.reshape(heads, tf.concat([tf.shape(heads)[:-2], [width]], 0))
        return run_stack(self.to_output, tf.ensure_shape(joined, [*heads.shape[:-2], width]))


@serializable
class MultiHeadAttention(Heads):
    """Queries attend to a sequence in several heads. `Heads` documents the other arguments.

    Args:
        include_query: Each query [B, N, D] also attends to itself, as one more key after the
            last. That is self-attention's output for the last step, at the cost of that step alone.

    Call arguments:
        query, keys, key_mask: As for `Attention`.
        return_weights: Also return the weights, [B, H, T] or [B, N, H, T].
    """

    def __init__(self, heads: int = 1, include_query: bool = False, **kwargs: Any) -> None:
        super().__init__(heads, **kwargs)
        self.include_query = include_query
        self.attention = (
            UniformAttention(dtype=self.dtype_policy)
            if self.uniform
            else DotAttention(dtype=self.dtype_policy)
        )

    def call(
        self,
        query: tf.Tensor,
        keys: tf.Tensor | Steps,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
    ) -> Attended:
        steps = Steps.pack(keys, key_mask)

        def projected(projection: keras.layers.Dense | None) -> Steps:
            heads = steps.with_values(self._split(projection, steps.values))
            return heads.append(self._split(projection, query)) if self.include_query else heads

        heads, weights = self.attention(
            self._queries(query), projected(self.of_key), None, True, projected(self.of_value)
        )
        outputs = self._join(heads)
        if not self.include_query:
            has_keys = tf.cast(steps.lengths > 0, outputs.dtype)
            outputs *= with_rank(has_keys, outputs.shape.rank)
        return (outputs, weights) if return_weights else outputs


@serializable
class SelfAttention(Heads):
    """Each step attends to the steps of its sequence. `Heads` documents the other arguments.

    Args:
        direction: `forward` lets a step see only itself and earlier steps, as a model needs that
            predicts each step's successor. `backward` is the reverse, and None sees all.

    Call arguments:
        inputs: [B, T, D], or `Steps`.
        mask: [B, T], true at real steps. It defaults to the Keras mask of `inputs`.
        return_weights: Also return each step's weights over all steps: [B, T, H, T], or `Steps`
            of [R, H, T].

    Returns:
        A sequence in the form of `inputs`, which is zero at padding.
    """

    def __init__(
        self, heads: int = 1, direction: Literal["forward", "backward"] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(heads, **kwargs)
        check_choice("direction", direction, None, "forward", "backward")
        self.direction = direction

    def call(
        self, inputs: tf.Tensor | Steps, mask: Any = None, return_weights: bool = False
    ) -> Attended:
        steps = Steps.pack(inputs, mask)
        x = steps.values
        parts = [self._queries(x), self._split(self.of_key, x), self._split(self.of_value, x)]

        lengths, places = steps.lengths, steps.places
        row_classes = tf.searchsorted(tf.constant(LENGTH_CLASSES), lengths)
        classes = range(len(LENGTH_CLASSES) + 1)
        members = partition(steps.spread(row_classes), len(classes))
        heads, weights = [], []
        for length_class, own in zip(classes, members, strict=True):
            in_class = tf.equal(row_classes, length_class)
            rows = tf.cumsum(tf.cast(in_class, tf.int32), exclusive=True)
            cells = tf.gather(tf.stack([steps.spread(rows), places], axis=1), own)
            real = tf.sequence_mask(tf.boolean_mask(lengths, in_class))
            queries, keys, values = (scatter(cells, take(part, own), real) for part in parts)
            sums, padded_weights = self._attend(queries, keys, values, real)
            heads.append(tf.gather_nd(sums, cells))
            if return_weights:
                weights.append(tf.gather_nd(padded_weights, cells))

        outputs = self._join(tf.ensure_shape(stitch(members, heads), parts[2].shape))
        outputs = steps.with_values(outputs).like(inputs)
        if not return_weights:
            return outputs
        return outputs, steps.with_values(_in_columns(weights, members, steps)).like(inputs)

    def _attend(
        self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, real: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """On padded heads [B, L, ..., U]. It gives their sums, and weights [B, L, ..., L]."""
        scores = tf.einsum("bq...u,bk...u->b...qk", queries, keys)
        visible = with_rank(real, scores.shape.rank, axis=1)
        if self.direction:
            order = tf.range(tf.shape(real)[1]) * (1 if self.direction == "forward" else -1)
            visible &= order <= order[:, None]
        weights = tf.nn.softmax(tf.where(visible, scores, scores.dtype.min))
        sums = tf.einsum("b...qk,bk...u->bq...u", weights, values)
        return sums, tf.einsum("b...qk->bq...k", weights)


def _in_columns(weights: list[tf.Tensor], members: list[tf.Tensor], steps: Steps) -> tf.Tensor:
    """Each length class's weights over places, as [R, ..., T] over the columns of the mask."""
    columns = tf.shape(steps.mask)[1]
    by_place = [
        tf.pad(part, [*[(0, 0)] * (part.shape.rank - 1), (0, columns + 1 - tf.shape(part)[-1])])
        for part in weights
    ]
    by_place = stitch(members, by_place)
    places = tf.cumsum(tf.cast(steps.mask, tf.int32), axis=1, exclusive=True)
    places = steps.spread(tf.where(steps.mask, places, columns))  # The extra place holds zeros.
    return tf.gather(by_place, places, axis=by_place.shape.rank - 1, batch_dims=1)
