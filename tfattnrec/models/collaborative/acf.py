from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.errors import InputError
from tfattnrec.layers import AdditiveAttention, Steps, UniformAttention
from tfattnrec.layers.steps import take
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Feature, Schema
from tfattnrec.tasks.embeddings import EncodedCatalogues
from tfattnrec.tasks.top_k import DotProductModel, PairwiseModel, Query, Request


@register("acf")
class ACF(PairwiseModel, DotProductModel):
    """Attentive collaborative filtering: attention over a user's items, and over their components.

    Chen et al., "Attentive Collaborative Filtering: Multimedia Recommendation with Item- and
    Component-Level Attention" (SIGIR 2017). With the user's embedding u, an item's two embeddings
    v and p, and the features x_m of its components, such as image regions or video frames:

        x = sum of softmax(w2 . relu(W2 [u, x_m] + b2)) * x_m, for each clicked item
        alpha = softmax(w1 . relu(W1 [u, v, p, x] + b1)), over the clicked items
        score = (u + sum of alpha * p) . v

    When to use:
        For items that are pictures or videos. Without a table of components it attends over items
        alone. Content acts only through alpha, so it does nothing for an item that is new.

    Weights:
        - `history` [B, N, T]: alpha, which adds up to 1.
        - `history_components` [B, N, M, T]: for each click, the weights of its components.

    Departures:
        - The history is the newest clicks before the target, not all of the user's other items.
        - Components are first mapped to the width of an item, once for each distinct item of a
          batch. That keeps thousands of features for each of dozens of regions affordable.
    """

    class Options(PairwiseModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)
        component_attention: Literal["additive", "none"] = Field(
            "additive", description="`none` takes the mean of an item's components."
        )
        attend_by: Literal["uvpx", "uvp", "uv", "up", "ux"] = Field(
            "uvpx", description="What the attention over items sees, in the formula's letters."
        )
        value: Literal["auxiliary", "content"] = Field(
            "auxiliary", description="What is summed: p, or x as in the authors' code."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        components = next((feature for feature in schema.of("item") if feature.parts), None)
        self._value = "x" if options.value == "content" else "p"
        self._keys = self._value if options.attention == "none" else options.attend_by[1:]
        if components is None:
            if "x" in (self._value, self._keys):
                raise InputError("These options of acf need an item table of components (--items).")
            self._keys = self._keys.replace("x", "")
        used = self._keys + self._value
        self.auxiliary = self.new_embeddings(self.embeddings.of("item")) if "p" in used else None
        self.content = None
        if components and "x" in used:
            self.content = _Content(schema, components, self.item_width, options)
        self.attention = opt.new_attention(options, "relu")

    @property
    def features(self) -> list[Feature]:
        """The features of a click come with v."""
        reads_v = self.options.attention != "none" and "v" in self.options.attend_by
        return [f for f in super().features if not f.parts and (reads_v or f.scope != "history")]

    def query(self, request: Request) -> Query:
        user, clicks = self.user_vector(request), request.clicks
        rows, gain = clicks.pick(request.inputs["history"]), self.item_width**0.5
        parts, attention = {"v": clicks.values}, {}
        if self.auxiliary:
            parts["p"] = self.auxiliary.joined(rows, "item")
        if self.content:
            content, weights = self.content(clicks.spread(user) * gain, rows)
            parts["x"], attention["history_components"] = content / gain, clicks.lay_out(weights)
        keys = clicks.with_values(tf.concat([parts[name] for name in self._keys], -1) * gain)
        taste, attention["history"] = self.attention(
            user * gain, keys, return_weights=True, values=clicks.with_values(parts[self._value])
        )
        return Query(user + taste, attention)


class _Content(keras.layers.Layer):
    """For users [R, D] and catalogue rows [R]: x [R, D], and the components' weights [R, M]."""

    def __init__(self, schema: Schema, feature: Feature, width: int, options: Any) -> None:
        super().__init__()
        self._feature, self._catalogue = feature, EncodedCatalogues(schema, [feature])
        self.project = keras.layers.Dense(width, use_bias=False)
        self.attention = (
            UniformAttention()
            if options.component_attention == "none"
            else AdditiveAttention(opt.additive_units(options), "relu")
        )

    def call(self, users: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        distinct, inverse = tf.unique(rows)
        raw = self._catalogue.gather(self._feature, distinct)
        missing = tf.math.is_nan(raw)
        projected = self.project(tf.reshape(tf.where(missing, 0.0, raw), [-1, self._feature.size]))
        mask = tf.gather(~tf.reduce_all(missing, axis=-1), inverse)
        at = tf.where(mask)
        flat = tf.gather(tf.cast(inverse, tf.int64), at[:, 0]) * self._feature.parts + at[:, 1]
        return self.attention(users, Steps(take(projected, flat), at, mask), return_weights=True)
