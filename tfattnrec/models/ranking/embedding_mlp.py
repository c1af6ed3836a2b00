from typing import Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.models.ranking.history_model import HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.tasks.ranking import Request


@register("embedding-mlp")
class EmbeddingMLP(HistoryModel):
    """Pools the clicks with equal weights: the baseline that attention has to beat.

    The base model of Zhou et al., "Deep Interest Network for Click-Through Rate Prediction"
    (KDD 2018). With clicked items x and candidate e:

        interest = mean of x
        logit = MLP([interest, e, other features])

    When to use:
        As the first model on a log with histories. It is fast, and often as good as the others.
    """

    class Options(HistoryModel.Options):
        pooling: Literal["mean", "sum"] = Field("mean", description="How clicks are pooled.")

    def summarize(self, request: Request) -> tf.Tensor:
        clicks = request.clicks
        return clicks.mean() if self.options.pooling == "mean" else clicks.sum(clicks.values)
