from typing import Any

from pydantic import Field

from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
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

    When to use:
        As the first attention model: when users have many interests at once, so that the mean of
        their clicks is a blur. It reads neither order nor times.

    Weights:
        - `history` [B, N, T]: w. They may be negative and do not add up to 1, unless `softmax`.

    Departures:
        - The paper describes the attention network's input as an outer product. This is the input
          of its authors' code.
        - The constant divisor is ours. It keeps a long sum from drowning the other features early
          in training.
    """

    class Options(HistoryModel.Options):
        activation: opt.Activation = opt.activation("dice")
        attention: opt.Scorer = opt.attention("mlp")
        attention_units: opt.Units = opt.attention_units(80, 40)
        softmax: bool = Field(False, description="Make the weights add up to 1.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        raw: dict[str, Any] = {"normalize": "none", "scale": schema.history_length**-0.5}
        self.attention = opt.new_attention(self.options, **({} if self.options.softmax else raw))

    def score(self, context: Context, candidates: Candidates) -> Scores:
        interest, weights = self.attention(candidates.items, context.clicks, return_weights=True)
        return Scores(self.logits(context, candidates, interest), {"history": weights})
