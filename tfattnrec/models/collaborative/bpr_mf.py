from tfattnrec.models.registry import register
from tfattnrec.tasks.top_k import DotProductModel, PairwiseModel, Query, Request


@register("bpr-mf")
class BPRMF(PairwiseModel, DotProductModel):
    """Matrix factorisation, trained to put clicked items above others.

    Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback" (UAI 2009). With the
    user's embedding u and an item's embedding v:

        score = u . v

    When to use:
        As the baseline for the other collaborative models. It reads no history, so a user whom
        training never saw gets the popular items, whatever they have clicked since.
    """

    needs_history = False
    clicks_read = 0

    def query(self, request: Request) -> Query:
        return Query(self.user_vector(request), attention={})
