from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.config import Settings
from tfattnrec.layers import GRUCell, Recurrent, Steps
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.top_k import NextItemModel, Query, Request


class EncoderOptions(Settings):
    attention: Literal["additive", "none"] = opt.attention("additive")
    attention_units: opt.Units = opt.attention_units(100)
    state_units: int = Field(100, gt=0, le=4096, description="The width of the GRU.")
    encoders: Literal["both", "global", "local"] = Field(
        "both", description="`global` is the last state alone, and `local` the attentive sum alone."
    )
    input_dropout: float = opt.dropout(0.25, "the clicks' embeddings")
    state_dropout: float = opt.dropout(0.5, "the session's vector")


class SessionEncoder(keras.layers.Layer):
    """From clicks to a vector in the space of the items."""

    def __init__(self, options: EncoderOptions, width: int) -> None:
        super().__init__()
        self.encoders = options.encoders
        self.drop_inputs = keras.layers.Dropout(options.input_dropout)
        self.gru = Recurrent(GRUCell(options.state_units), rescale=True)
        self.attention = (
            None if self.encoders == "global" else opt.new_attention(options, "sigmoid")
        )
        self.drop_state = keras.layers.Dropout(options.state_dropout)
        self.to_items = keras.layers.Dense(width, use_bias=False)

    def call(self, clicks: Steps) -> Query:
        states = self.gru(clicks.with_values(self.drop_inputs(clicks.values)))
        session, attention = states.last(), {}
        if self.attention:
            local, attention["history"] = self.attention(session, states, return_weights=True)
            session = local if self.encoders == "local" else tf.concat([session, local], axis=-1)
        return Query(self.to_items(self.drop_state(session)), attention)


@register("narm")
class NARM(NextItemModel):
    """Neural attentive recommendation machine: a GRU's last state, and attention over its states.

    Li et al., "Neural Attentive Session-based Recommendation" (CIKM 2017). With clicked items x
    and an item's embedding v:

        h = GRU(x)
        a = softmax(w . sigmoid(A1 h_T + A2 h_i + b))
        score = (B [h_T, sum of a_i h_i]) . v

    When to use:
        For sessions in which the order of clicks matters. With `--task ranking`, the same encoder
        gives click probabilities.

    Weights:
        - `history` [B, N, T]: the a_i, which add up to 1.

    Departures:
        - The weights pass a softmax, as in the authors' code. Unlike there, a long session keeps
          its newest clicks, not its first.
    """

    class Options(EncoderOptions, NextItemModel.Options):
        pass

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.encoder = SessionEncoder(self.options, self.item_width)

    def query(self, request: Request) -> Query:
        return self.encoder(request.clicks)


@register("narm")
class NARMRanking(HistoryModel):
    """NARM's encoder under the final network of the ranking models.

    Li et al., "Neural Attentive Session-based Recommendation" (CIKM 2017), as Yu et al.
    (IJCAI 2019) use it as a baseline for `sli-rec`. With clicked items x and candidate e:

        h = GRU(x)
        a = softmax(w . sigmoid(A1 h_T + A2 h_i + b))
        logit = MLP([B [h_T, sum of a_i h_i], e, other features])

    When to use:
        For order and attention at the cost of one pass over the history for a whole request.

    Weights:
        - `history` [B, N, T]: the a_i, which add up to 1 and are the same for all candidates.
    """

    class Options(EncoderOptions, HistoryModel.Options):
        attention_units: opt.Units = opt.attention_units(32)
        state_units: int = EncoderOptions.option("state_units", 64)
        input_dropout: float = EncoderOptions.option("input_dropout", 0.0)
        state_dropout: float = EncoderOptions.option("state_dropout", 0.0)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.encoder = SessionEncoder(self.options, self.item_width)

    def summarize(self, request: Request) -> Query:
        return self.encoder(request.clicks)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        interest, attention = context.summary
        shared = {name: weights[:, None] for name, weights in attention.items()}
        return Scores(self.logits(context, candidates, interest), shared)
