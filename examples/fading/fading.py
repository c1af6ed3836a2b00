"""An attention model that lives outside tfattnrec. docs/extending.md walks through it."""

from typing import Literal

import tensorflow as tf

import tfattnrec as ta
from tfattnrec.models import options


class FadingAttention(ta.layers.ScaledDotAttention):
    """`score = k . q / sqrt(D) - rate * (clicks since k)`, with a learned rate."""

    def build(self, query_shape):
        super().build(query_shape)
        self.rate = self.add_weight("rate", [], initializer="zeros")

    def scores(self, queries, keys):
        ages = tf.cast(keys.recency, queries.dtype)[:, None, None]
        return super().scores(queries, keys) - self.rate * ages


@ta.models.register("fading")
class Fading(ta.models.HistoryModel):
    """Weighs each click by its match with the candidate, and by how long ago it was."""

    class Options(ta.models.HistoryModel.Options):
        attention: Literal["fading", "none"] = options.attention("fading")

    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        is_on = self.options.attention == "fading"
        self.attention = FadingAttention() if is_on else ta.layers.UniformAttention()

    def score(self, context, candidates):
        interest, weights = self.attention(candidates.items, context.clicks, return_weights=True)
        return ta.models.Scores(self.logits(context, candidates, interest), {"history": weights})
