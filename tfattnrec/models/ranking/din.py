from typing import Any

from pydantic import Field

from tfattnrec.layers import ActivationUnit
from tfattnrec.models.ranking.history_model import (
    Activation,
    Candidates,
    Context,
    HistoryModel,
    Units,
)
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores


@register("din")
class DIN(HistoryModel):
    """Deep Interest Network: weighs each click by how it relates to the candidate.

    Zhou et al., "Deep Interest Network for Click-Through Rate Prediction" (KDD 2018). With clicked
    items x and candidate e:

        w = MLP([e, x, e - x, e * x]) / sqrt(history_length)
        interest = sum of w * x
        logit = MLP([interest, e, other features])

    The weights, returned as `history`, may be negative and do not add up to 1.

    The paper describes the attention network's input as an outer product; this is the input of
    its authors' code. The constant divisor is ours: it keeps a long sum from drowning the other
    features early in training. Like every `HistoryModel`, DIN also sees the non-clicks, the click
    rates and `interest * e`.
    """

    class Options(HistoryModel.Options):
        activation: Activation = Field("dice", description="The activation of hidden layers.")
        attention_units: Units = Field((80, 40), description="The attention network's widths.")
        softmax: bool = Field(False, description="Make the weights add up to 1.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        scale = 1.0 if options.softmax else schema.history_length**-0.5
        self.attention = ActivationUnit(
            options.attention_units, options.activation, options.softmax, scale
        )

    def score(self, context: Context, candidates: Candidates) -> Scores:
        interest, weights = self.attention(candidates.items, context.clicks, return_weights=True)
        return Scores(self.logits(context, candidates, interest), {"history": weights})
