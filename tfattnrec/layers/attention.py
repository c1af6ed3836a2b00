"""Attention of a query over a sequence: all but the score, which subclasses supply."""

import functools
from typing import Any, Literal, TypeAlias

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import Layer, SequenceLayer, check_choice
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.steps import Steps, width_of, with_rank

Attended: TypeAlias = tf.Tensor | tuple[tf.Tensor, Any]
"""A layer's output, and its weights if they were asked for."""

MAX_EXPONENT = 5.0


class Attention(SequenceLayer):
    """Scores each key against a query, turns the scores into weights, and sums the values.

    No work is done on padding. A subclass writes `scores`.

    Args:
        normalize: `softmax` makes each query's weights add up to 1. With `none` the weights are
            the scores, and with `exp` their exponentials, capped at e^5.
        scale: A fixed factor on the scores.
        window: Local attention: only steps this near to the centre count. None is global.
        centre: `last` is the newest step. `learned` is `p = length * sigmoid(w . tanh(W query))`,
            and multiplies the weight of step i by `exp(-2 (i - p)^2 / window^2)`.
        hard: Put all the weight on one step. Inference takes the best; training samples one, with
            the gradient of the straight-through Gumbel softmax.
        smoothing: The exponent of the softmax's denominator. Below 1, the weights of a long
            sequence add up to more than those of a short one.

    Call arguments:
        query: [B, D], or [B, N, D] for N queries that share the keys.
        keys: [B, T, D], or [B, T, N, D] if each query has its own, or `Steps`.
        key_mask: [B, T], true at real steps. It defaults to the Keras mask of `keys`.
        return_weights: Also return the weights, [B, T] or [B, N, T], which are 0 at padding.
        values: What is summed, in the form of `keys`. It defaults to them.

    Returns:
        One sum for each query, which is zero where there are no keys.
    """

    def __init__(
        self,
        normalize: Literal["softmax", "none", "exp"] = "softmax",
        scale: float = 1.0,
        window: int | None = None,
        centre: Literal["last", "learned"] = "last",
        hard: bool = False,
        smoothing: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("normalize", normalize, "softmax", "none", "exp")
        check_choice("centre", centre, "last", "learned")
        if (window is not None and window < 1) or (centre == "learned" and window is None):
            raise ValueError(f"Local attention needs a window of 1 or more, not {window}.")
        if hard and normalize != "softmax":
            raise ValueError(f"Hard attention picks by the softmax, not by {normalize!r}.")
        if smoothing != 1 and (hard or normalize != "softmax"):
            raise ValueError("Smoothing applies to a soft softmax only.")
        self.normalize, self.scale, self.hard = normalize, scale, hard
        self.window, self.centre, self.smoothing = window, centre, smoothing

    def build(self, query_shape: tf.TensorShape) -> None:
        if self.centre == "learned":
            self.find_centre = MLP([query_shape[-1]], activation="tanh", dtype=self.dtype_policy)

    def scores(self, queries: tf.Tensor, keys: Steps) -> tf.Tensor:
        """[R, ..., 1], from queries [B, ..., D] and keys whose values broadcast against them."""
        raise NotImplementedError

    def call(
        self,
        query: tf.Tensor,
        keys: tf.Tensor | Steps,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
        values: tf.Tensor | Steps | None = None,
        training: bool | None = None,
    ) -> Attended:
        steps = Steps.pack(keys, key_mask)
        values = steps.values if values is None else Steps.pack(values, steps.mask).values
        steps = steps.with_values(self._beside(query, steps.values))
        scores = self.scale * self.scores(query, steps)
        if self.window is None:
            weights = self._weights(scores, steps, training)
        else:
            inside, decay = self._locality(query, steps)
            scores = tf.where(inside, scores, 0 if self.normalize == "none" else scores.dtype.min)
            weights = decay * self._weights(scores, steps, training)
        pooled = steps.sum(weights * self._beside(query, values))
        return (pooled, steps.lay_out(tf.squeeze(weights, -1))) if return_weights else pooled

    def _beside(self, query: tf.Tensor, per_step: tf.Tensor) -> tf.Tensor:
        return with_rank(tf.cast(per_step, query.dtype), query.shape.rank, axis=1)

    def _weights(self, scores: tf.Tensor, steps: Steps, training: bool | None) -> tf.Tensor:
        if self.normalize == "none":
            return scores
        if self.normalize == "exp":
            return tf.exp(tf.minimum(scores, MAX_EXPONENT))
        if self.smoothing != 1:
            return tf.exp(scores - self.smoothing * steps.log_sum_exp(scores))
        if not self.hard:
            return steps.softmax(scores)
        if training:
            uniform = tf.random.uniform(tf.shape(scores), minval=1e-20)
            scores -= tf.cast(tf.math.log(-tf.math.log(uniform)), scores.dtype)
        places = with_rank(steps.places, scores.shape.rank)
        best = steps.largest(tf.where(tf.equal(scores, steps.largest(scores)), places, -1))
        soft = steps.softmax(scores)
        return tf.cast(tf.equal(places, best), scores.dtype) + (soft - tf.stop_gradient(soft))

    def _locality(self, query: tf.Tensor, steps: Steps) -> tuple[tf.Tensor, tf.Tensor]:
        """Which steps are in the window, and the factor on their weights."""

        def beside_query(counts: tf.Tensor) -> tf.Tensor:
            return with_rank(tf.cast(counts, query.dtype), query.shape.rank)

        if self.centre == "last":
            distance, decay = beside_query(steps.recency), 1.0
        else:
            centre = beside_query(steps.lengths) * tf.sigmoid(self.find_centre(query))
            distance = tf.abs(beside_query(steps.places) - steps.spread(centre))
            decay = tf.exp(-2 * tf.square(distance / self.window))
        inside = distance <= self.window
        return inside, decay * tf.cast(inside, query.dtype)


@serializable
class AttentionPooling(Layer):
    """Sums up a sequence that has no query, by asking it a learned one.

    Args:
        attention: Any layer that takes a query and keys, such as `AdditiveAttention()`.

    Call arguments:
        keys, key_mask, return_weights: As `attention` takes them.
    """

    def __init__(self, attention: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention = attention

    def build(self, keys_shape: tf.TensorShape | Steps) -> None:
        start = keras.initializers.RandomNormal(stddev=0.1)
        self.query = self.add_weight("query", [1, width_of(keys_shape)], initializer=start)

    def call(
        self,
        keys: tf.Tensor | Steps,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
    ) -> Attended:
        rows = tf.shape(keys.mask if isinstance(keys, Steps) else keys)[0]
        return self.attention(tf.tile(self.query, [rows, 1]), keys, key_mask, return_weights)


@serializable
class Reweighting(SequenceLayer):
    """Scales each of a row's n steps by n times its weight, so uniform weights change nothing.

    Args:
        attention: Any layer that takes a query and keys.

    Call arguments:
        keys, key_mask, return_weights: As `attention` takes them. The output is like `keys`.
        query: [B, D]. A model that gives none learns one.
    """

    def __init__(self, attention: keras.layers.Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention = attention
        self.pool = AttentionPooling(attention, dtype=self.dtype_policy)

    def call(
        self,
        keys: tf.Tensor | Steps,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
        query: tf.Tensor | None = None,
    ) -> Attended:
        steps = Steps.pack(keys, key_mask)
        attend = self.pool if query is None else functools.partial(self.attention, query)
        _, weights = attend(steps, return_weights=True)
        factors = steps.pick(weights * tf.cast(steps.lengths, weights.dtype)[:, None])
        outputs = steps.with_values(steps.values * factors[:, None]).like(keys)
        return (outputs, weights) if return_weights else outputs


def check_widths(queries: tf.Tensor, keys: Steps) -> None:
    if queries.shape[-1] != keys.values.shape[-1]:
        raise ValueError(
            f"Query and keys must be equally wide, not {queries.shape[-1]} and "
            f"{keys.values.shape[-1]}. Additive and bilinear attention take any widths."
        )
