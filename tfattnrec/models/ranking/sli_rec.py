from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from tfattnrec.backend import keras, tf
from tfattnrec.layers import ContentAwareCell, FusionGate, Recurrent, Steps, TimeAwareLSTMCell
from tfattnrec.layers.fusion import blend
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import LogTimeModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request


class Parts(NamedTuple):
    content: Literal["states", "inputs"] | None
    """What the content weights act on."""
    pools_states: bool
    has_long_term: bool


VARIANTS = {
    "sli-rec": Parts("states", pools_states=True, has_long_term=True),
    "tc-seqrec": Parts("states", pools_states=True, has_long_term=False),
    "tc-seqrec-g": Parts("states", pools_states=False, has_long_term=False),
    "tc-seqrec-i": Parts("inputs", pools_states=False, has_long_term=False),
    "t-seqrec": Parts(None, pools_states=False, has_long_term=False),
}


@register("sli-rec")
class SLiRec(LogTimeModel):
    """SLi-Rec: short-term and long-term interests, mixed by a gate that knows the time.

    Yu et al., "Adaptive User Modeling with Long and Short-Term Preferences for Personalized
    Recommendation" (IJCAI 2019). With clicked items x and candidate e:

        a = softmax of x_k . (W e)
        h = LSTM(x), with gates for the time since the previous click and until the request,
            in which step k moves the state only by the share a_k
        short = sum of softmax(h_k . (W' e)) * h_k
        long = sum of softmax(w . tanh(W'' x_k + b)) * x_k
        alpha = sigmoid(w' . [short, long, e, log time since the last click] + b')
        logit = MLP([alpha * short + (1 - alpha) * long, e, other features])

    The paper's ablations are values of `variant`. None of them has the long-term part:

        t-seqrec       the time gates alone; short is the last state
        tc-seqrec-i    also feeds a_k * x_k as the input
        tc-seqrec-g    blends the states by a_k instead
        tc-seqrec      also pools the states, which makes it the whole short-term part

    When to use:
        When clicks come at very uneven intervals, and a recent one should count for more only
        while it is recent. Its LSTM runs once for each candidate, except in `t-seqrec`.

    Without times:
        An unknown interval, span or time since the last click has a learned vector of its own.

    Weights:
        - `history` [B, N, T]: alpha times the short-term weights, plus the rest times the
          long-term ones. They add up to 1. Where short is the last state, they are a.
        - `history_content`, `history_short`, `history_long` [B, N, T]: those of each part.
        - `long_term_share` [B, N]: 1 - alpha.

    Departures:
        - Candidates share the history's embeddings unless `separate_embeddings`, as in its authors'
          code. Unlike that code, the full model has the content-aware controller.
        - Times are in hours with a floor of a second. For the paper's days with a floor of half a
          day, set `time_unit=86400` and `time_floor=43200`.
        - The first click's interval counts as unknown.
        - There is no batch normalisation, and only embeddings have a penalty.
    """

    class Options(LogTimeModel.Options):
        attention: opt.Scorer = opt.attention("bilinear")
        attention_units: opt.Units = opt.attention_units(32)
        variant: Literal["sli-rec", "tc-seqrec", "tc-seqrec-g", "tc-seqrec-i", "t-seqrec"] = Field(
            "sli-rec", description="The whole model, or one of the paper's ablations."
        )
        alpha: float | None = Field(
            None, ge=0, le=1, description="A fixed short-term share, in place of the gate."
        )
        time_gates: bool = Field(True, description="Without them, the cell is a plain LSTM.")
        separate_embeddings: bool = Field(
            False, description="Give candidates embedding tables of their own, as the paper does."
        )

        @field_validator("alpha")
        @classmethod
        def _has_two_parts(cls, alpha: float | None, info: ValidationInfo) -> float | None:
            if alpha is not None and info.data.get("variant", "sli-rec") != "sli-rec":
                raise ValueError("only the variant sli-rec has a long-term part to mix in")
            return alpha

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, width, parts = self.options, self.item_width, self.parts
        if options.separate_embeddings:
            self.candidate_embeddings = self.new_embeddings(schema.of("item"))
        if options.time_gates:
            self.encode_interval, self.encode_span = (self.new_time_encoding(width) for _ in "ds")
        cell = TimeAwareLSTMCell(width) if options.time_gates else keras.layers.LSTMCell(width)
        self.lstm = Recurrent(
            ContentAwareCell(cell) if parts.content == "states" else cell, rescale=True
        )
        if parts.content:
            self.content_attention = opt.new_attention(options)
        if parts.pools_states:
            self.short_attention = opt.new_attention(options)
        if parts.has_long_term:
            self.long_attention = opt.new_pooling(options)
        if parts.has_long_term and options.alpha is None:
            self.encode_gap, self.fusion = self.new_time_encoding(1, None), FusionGate()

    @property
    def parts(self) -> Parts:
        return VARIANTS[self.options.variant]

    def summarize(self, request: Request) -> dict[str, Any]:
        clicks, times = request.clicks, request.times
        summary = {"gap": times.since_last(clicks)}
        if self.options.time_gates:
            intervals, spans = times.since_previous(clicks), times.ages(clicks)
            summary["times"] = (self.encode_interval(intervals), self.encode_span(spans))
        if self.parts.has_long_term:
            summary["long"] = self.long_attention(clicks, return_weights=True)
        return summary

    def encode_candidates(self, request: Request) -> Candidates:
        if self.options.separate_embeddings:
            items = self.candidate_embeddings.look_up(request.inputs["candidates"], "item")
            request = request._replace(items=items)
        return super().encode_candidates(request)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        interest, weights = self._short_term(context, candidates.items)
        details = {}
        if self.parts.has_long_term:
            long, of_long = context.summary["long"]
            if self.options.alpha is None:
                gap = self.encode_gap(context.summary["gap"])
                interest, alpha = self.fusion([interest, long, candidates.items, gap], True)
            else:
                alpha = self.options.alpha * tf.ones_like(interest[..., :1])
                interest = blend(alpha, interest, long)
            weights |= {
                "history": blend(alpha, weights["history_short"], of_long),
                "history_long": of_long[:, None],
                "long_term_share": 1 - alpha[..., 0],
            }
            details["seconds_since_click"] = context.summary["gap"][:, None]
        return Scores(self.logits(context, candidates, interest), weights, lambda: details)

    def _short_term(self, context: Context, items: tf.Tensor) -> tuple[tf.Tensor, dict[str, Any]]:
        clicks, parts = context.clicks, self.parts
        x, times, weights = clicks.values, context.summary.get("times", ()), {}
        if parts.content:
            _, content = self.content_attention(items, clicks, return_weights=True)
            shares = tf.expand_dims(clicks.pick(content), -1)  # [R, N, 1]
            weights = {"history": content, "history_content": content}
        if parts.content == "inputs":
            x = shares * tf.expand_dims(x, 1)
            times = [tf.expand_dims(time, 1) + 0 * shares for time in times]
        inputs = (x, *times) if times else x
        states: Steps = self.lstm(
            clicks.with_values((inputs, shares) if parts.content == "states" else inputs)
        )
        if not parts.pools_states:
            return states.last(), weights
        short, of_states = self.short_attention(items, states, return_weights=True)
        return short, weights | {"history": of_states, "history_short": of_states}
