from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import PositionEncoding, ScaledDotAttention, Steps, UniformAttention
from tfattnrec.layers.steps import scatter
from tfattnrec.models import options as opt
from tfattnrec.models.behaviours import Behaviours, behaviour_option
from tfattnrec.models.registry import register
from tfattnrec.schema import Feature, Schema
from tfattnrec.tasks.top_k import NextItemModel, Query, Request


@register("attrec")
class AttRec(NextItemModel):
    """Self-attention over the last few clicks, beside a lasting taste, both as distances.

    Zhang et al., "Next Item Recommendation with Self-Attention" (2018). With the newest clicks E,
    the user's vector p, and an item's two embeddings q and x:

        Z = relu((E + sinusoidal positions) W)
        m = the mean of softmax(Z Z^T / sqrt(D)) E, where no click attends to itself
        score = -omega * |p - x|^2 - (1 - omega) * |m - q|^2

    With `behaviour`, after Guo and Zhu (2019), p also holds a linear map of the mean click of
    each kind. It reads only clicks, so train with `label="none"` for every kind to be one.

    When to use:
        For users who come back, and whose next item follows both their taste and their last clicks.

    Weights:
        - `history` [B, N, T]: each click's share in m. They add up to 1 over the `window`.

    Departures:
        - The loss is a softmax over items with one target, not a hinge with the next three.
        - Clicks are clipped to the unit ball where they enter Z, not in their table.
        - The diagonal is masked before the softmax, and a lone click attends to itself.
        - Terms that are the same for all items are left out of the score.
    """

    popularity_weight = 1.0

    class Options(NextItemModel.Options):
        user_embedding: bool = NextItemModel.Options.option("user_embedding", True)
        id_dropout: float = NextItemModel.Options.option("id_dropout", 0.1)
        cosine_scale: None = Field(None, description="Not for this model, which takes distances.")
        attention: Literal["scaled-dot", "none"] = opt.attention("scaled-dot")
        window: int = Field(5, gt=0, le=100, description="How many of the newest clicks make m.")
        positions: bool = Field(True, description="Add sinusoidal positions before attention.")
        omega: float = Field(0.2, ge=0, le=1, description="The weight of the lasting taste.")
        behaviour: str | None = behaviour_option()

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, width = self.options, self.item_width
        self.behaviours = Behaviours(schema, options.behaviour)
        has_taste = options.omega and (options.behaviour or self.knows_users)
        self.of_behaviours = keras.layers.Dense(width) if has_taste and options.behaviour else None
        self.tastes = self.new_embeddings(self.embeddings.of("item")) if has_taste else None
        attends = options.attention != "none"
        self.encode_position = PositionEncoding(width)
        self.to_keys = keras.layers.Dense(width, "relu", use_bias=False) if attends else tf.identity
        self.attention = ScaledDotAttention() if attends else UniformAttention()

    @property
    def features(self) -> list[Feature]:
        unused = () if self.options.omega else self.schema.of("user")[:1]
        return [feature for feature in super().features if feature not in unused]

    @property
    def clicks_read(self) -> int:
        return super().clicks_read if self.options.behaviour else self.options.window

    def query(self, request: Request) -> Query:
        """-|a - b|^2 is the dot product of [2 a, -1] and [b, |b|^2], less |a|^2."""
        recent = request.clicks.select(request.clicks.recency < self.options.window)
        intent, shares = self._intent(recent)
        sides = [intent, self._taste(request)] if self.tastes else [intent]
        doubled = [2 * weight * side for weight, side in zip(self._weights, sides, strict=True)]
        vector = tf.concat([*doubled, -tf.ones_like(intent[:, :1])], axis=-1)
        return Query(vector, {"history": recent.lay_out(shares)})

    def item_vectors(self, rows: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        tables = [self.embeddings, self.tastes] if self.tastes else [self.embeddings]
        sides = [table.joined(rows, "item", training) for table in tables]
        squares = [tf.reduce_sum(tf.square(side), axis=-1, keepdims=True) for side in sides]
        square = sum(weight * each for weight, each in zip(self._weights, squares, strict=True))
        return tf.concat([*sides, square], axis=-1)

    @property
    def _weights(self) -> list[float]:
        return [1 - self.options.omega, self.options.omega] if self.tastes else [1.0]

    def _intent(self, recent: Steps) -> tuple[tf.Tensor, tf.Tensor]:
        """m [B, D], and each step's share in it [R]. Each step asks the window of its own row."""
        window, places = self.options.window, recent.places
        real = tf.sequence_mask(recent.lengths, window)
        cells = tf.stack([recent.rows, tf.cast(places, tf.int64)], axis=1)
        # The size of the sines: less would be drowned by them, and more saturates the softmax.
        inputs = tf.clip_by_norm(recent.values, 1.0, axes=-1) * self.item_width**0.5
        if self.options.positions:
            inputs += self.encode_position(recent.recency)
        z = self.to_keys(inputs)
        is_other = (tf.range(window) != places[:, None]) | recent.spread(recent.lengths == 1)[
            :, None
        ]
        keys = recent.spread(scatter(cells, z, real))
        _, weights = self.attention(z, keys, recent.spread(real) & is_other, return_weights=True)
        shares = tf.gather_nd(recent.with_values(weights).mean(), cells)
        return recent.sum(shares[:, None] * recent.values), shares

    def _taste(self, request: Request) -> tf.Tensor:
        if self.of_behaviours is None:
            return self.user_vector(request)
        clicks = request.clicks
        kinds = self.behaviours.of(clicks, request, self.embeddings)
        means = [clicks.select(kinds == kind).mean() for kind in range(self.behaviours.count)]
        return self.of_behaviours(tf.concat(means, axis=-1)) + self.user_vector(request)
