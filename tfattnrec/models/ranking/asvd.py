from typing import Any, Literal

from tfattnrec.backend import tf
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request


@register("asvd")
class ASVD(HistoryModel):
    """Asymmetric SVD: a user is the items that they clicked, all weighed alike.

    Koren, "Factorization Meets the Neighborhood" (KDD 2008), in the form that Yu et al. (IJCAI
    2019) give it as a baseline for `sli-rec`. With clicked items x and candidate e:

        logit = MLP([mean of x, e, other features])

    When to use:
        To compare with SLi-Rec's table under its names. It is the same model as `embedding-mlp`.

    Departures:
        - Koren's model scores by a dot product, and weighs items by their ratings.
    """

    def summarize(self, request: Request) -> tf.Tensor:
        return request.clicks.mean()


@register("a2svd")
class A2SVD(HistoryModel):
    """Attentive ASVD: some clicks say more about a user than others, whatever the candidate.

    Yu et al., "Adaptive User Modeling with Long and Short-Term Preferences for Personalized
    Recommendation" (IJCAI 2019), where it is the long-term part of `sli-rec`.

        interest = sum of softmax(w . tanh(W x + b)) * x
        logit = MLP([interest, e, other features])

    When to use:
        When histories are diluted by items that everyone clicks. It attends once for a request, so
        it serves as cheaply as `embedding-mlp`.

    Weights:
        - `history` [B, N, T]: the same for all candidates. They add up to 1.
    """

    class Options(HistoryModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.attention = opt.new_pooling(self.options)

    def summarize(self, request: Request) -> tuple[tf.Tensor, tf.Tensor]:
        return self.attention(request.clicks, return_weights=True)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        interest, weights = context.summary
        return Scores(self.logits(context, candidates, interest), {"history": weights[:, None]})
