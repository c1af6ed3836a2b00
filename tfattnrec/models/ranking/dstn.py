from typing import Annotated, Any, Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.errors import InputError
from tfattnrec.layers import AdditiveAttention, AttentionPooling, Steps, UniformAttention
from tfattnrec.layers.steps import with_rank
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.protocol import ABOVE
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request

Lists = Annotated[tuple[Literal["clicked", "unclicked", "context"], ...], opt.COMMA_SEPARATED]


@register("dstn")
class DSTN(TimeAwareModel):
    """Deep Spatio-Temporal Network: attends to clicks, non-clicks and the rest of the page.

    Ouyang et al., "Deep Spatio-Temporal Neural Networks for Click-Through Rate Prediction" (KDD
    2019). Each of three lists of items x is summed up with weights of its own, for candidate e:

        DSTN-I, attention=interactive    g = sum of exp(h . relu(W [e, x] + b) + c) * x
        DSTN-S, attention=self           g = sum of softmax(h . relu(W x + b)) * x
        DSTN-P, attention=none           g = sum of x
        logit = MLP([g_clicked, g_unclicked, g_context, e, other features])

    When to use:
        On a log of impressions, when what a user passed over, or saw just before, says as much as
        what they clicked.

    Inputs:
        With `--slot`, the context list is the items above the candidate on its page, whose outcomes
        no list holds. Serve such a model slot by slot, sending the items placed so far as `above`.
        Without slots, as in a feed, it is the impressions of the last `context_seconds`, clicked
        or not. A log without labels has no unclicked list.

    Without times:
        If `time` or `history_times` is absent, a feed's context list is empty.

    Weights:
        - `history` [B, N, T]: those of the clicked and the unclicked list, each at its events.
          Only in DSTN-S do a list's weights add up to 1.
        - `history_context` [B, N, T] in a feed, or `items_above` [B, N, K] with slots.

    Departures:
        - The sums of DSTN-I and DSTN-P are divided by sqrt(history_length), as in `din`.
        - The query is the candidate's item alone, without the user's and the request's features.
        - The exponent is capped at 5.
    """

    class Options(TimeAwareModel.Options):
        attention: Literal["interactive", "self", "none"] = opt.attention("interactive")
        attention_units: opt.Units = opt.attention_units(64)
        lists: Lists = Field(
            ("clicked", "unclicked", "context"), min_length=1, description="The lists to use."
        )
        context_seconds: float = Field(
            600, ge=0, description="Without slots, how recent the context list's items are."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        lacking = ["unclicked"] if schema.negatives else []
        self.attentions = {
            name: self._new_attention() for name in self.options.lists if name not in lacking
        }
        if not self.attentions:
            raise InputError("`lists` names only the unclicked items, but the log has no labels.")

    def summarize(self, request: Request) -> dict[str, Steps]:
        context = request.above
        if context is None:
            shown = request.clicks.merge(request.skips)
            ages = tf.cast(request.times.ages(shown), tf.float64)
            context = shown.select((ages >= 0) & (ages <= self.options.context_seconds))
        return {"clicked": request.clicks, "unclicked": request.skips, "context": context}

    def score(self, context: Context, candidates: Candidates) -> Scores:
        items, form = candidates.items, self.options.attention
        scale = 1.0 if form == "self" else self.schema.history_length**-0.5
        parts = [context.features, candidates.features]
        weights: dict[str, tf.Tensor] = {}
        for name, attention in self.attentions.items():
            query = () if form == "self" else (items,)
            pooled, of_list = attention(*query, context.summary[name], return_weights=True)
            pooled = scale * pooled
            parts += [pooled, items * with_rank(pooled, 3, axis=1)]
            key = self._name_of_weights(name)
            weights[key] = weights.get(key, 0) + scale * with_rank(of_list, 3, axis=1)
        return Scores(self.head(parts)[..., 0], weights)

    def _new_attention(self) -> Any:
        units = opt.additive_units(self.options)
        if self.options.attention == "self":
            return AttentionPooling(AdditiveAttention(units, "relu"))
        if self.options.attention == "none":
            return UniformAttention(normalize="none")
        return AdditiveAttention(units, "relu", normalize="exp")

    def _name_of_weights(self, name: str) -> str:
        if name != "context":
            return "history"
        return ABOVE if self.schema.columns.slot else "history_context"
