from typing import Any, Literal

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.top_k import NextItemModel, Query, Request


class ShortTermModel(NextItemModel):
    """What the paper's three models share: a layer on the last click."""

    class Options(NextItemModel.Options):
        dropout: float = opt.dropout(0.0, "the clicks' embeddings")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.drop = keras.layers.Dropout(self.options.dropout)
        self.of_last = keras.layers.Dense(self.item_width, "tanh")

    def clicks(self, request: Request) -> Steps:
        # Embeddings start so small that a product of three of them would have no gradient.
        return request.clicks.with_values(self.drop(request.clicks.values) * self.item_width**0.5)


@register("stmo")
class STMO(ShortTermModel):
    """Short-term memory only: the last click, and nothing before it.

    Liu et al., "STAMP: Short-Term Attention/Memory Priority Model for Session-based
    Recommendation" (KDD 2018). With the last click x_T and an item's embedding v:

        score = tanh(W x_T + b) . v

    When to use:
        To learn how much a whole session adds to its last click: compare it with `stamp`.
    """

    clicks_read = 1

    def query(self, request: Request) -> Query:
        return Query(self.of_last(self.clicks(request).last()), attention={})


@register("stmp")
class STMP(ShortTermModel):
    """Short-term memory priority: the last click, times the mean of the session.

    Liu et al., "STAMP: Short-Term Attention/Memory Priority Model for Session-based
    Recommendation" (KDD 2018). With clicked items x and an item's embedding v:

        score = (tanh(Ws mean(x) + bs) * tanh(Wt x_T + bt)) . v

    When to use:
        As the baseline that shows what the attention of `stamp` adds.
    """

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.of_session = keras.layers.Dense(self.item_width, "tanh")

    def query(self, request: Request) -> Query:
        clicks = self.clicks(request)
        last = clicks.last()
        session, attention = self.summarize(clicks, last)
        return Query(self.of_session(session) * self.of_last(last), attention)

    def summarize(self, clicks: Steps, last: tf.Tensor) -> Query:
        return Query(clicks.mean(), attention={})


@register("stamp")
class STAMP(STMP):
    """Short-term attention/memory priority: the last click, times an attentive sum of the session.

    Liu et al., "STAMP: Short-Term Attention/Memory Priority Model for Session-based
    Recommendation" (KDD 2018). With clicked items x, their mean m and an item's embedding v:

        a_i = w . sigmoid(W1 x_i + W2 x_T + W3 m + b) + b', with no softmax
        score = (tanh(Ws (m + sum of a_i x_i) + bs) * tanh(Wt x_T + bt)) . v

    When to use:
        For short anonymous sessions. It has no recurrence, so it is the fastest to serve.

    Weights:
        - `history` [B, N, T]: the a_i. They may be negative, and need not add up to 1.

    Departures:
        - The softmax takes the scores themselves. The paper passes them through a sigmoid first,
          which keeps every probability near one over the size of the catalogue.
        - The mean m is added to the attentive sum, as in the authors' code.
    """

    class Options(STMP.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(100)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.attention = opt.new_attention(self.options, "sigmoid", normalize="none")

    def summarize(self, clicks: Steps, last: tf.Tensor) -> Query:
        mean = clicks.mean()
        attended, weights = self.attention(tf.concat([last, mean], -1), clicks, return_weights=True)
        return Query(mean + attended, {"history": weights})
