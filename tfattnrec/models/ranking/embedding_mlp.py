from typing import Literal

from pydantic import Field

from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.tasks import Scores


@register("embedding-mlp")
class EmbeddingMLP(HistoryModel):
    """Pools the clicks with equal weights: the baseline that attention has to beat.

    The base model of Zhou et al., "Deep Interest Network for Click-Through Rate Prediction"
    (KDD 2018). With clicked items x and candidate e:

        interest = mean of x
        logit = MLP([interest, e, other features])

    Like every `HistoryModel`, it also sees the non-clicks, the click rates and `interest * e`.
    """

    class Options(HistoryModel.Options):
        pooling: Literal["mean", "sum"] = Field("mean", description="How clicks are pooled.")

    def score(self, context: Context, candidates: Candidates) -> Scores:
        clicks = context.clicks
        interest = clicks.mean() if self.options.pooling == "mean" else clicks.sum(clicks.values)
        return Scores(self.logits(context, candidates, interest), attention={})
