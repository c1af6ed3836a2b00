from typing import Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.models.group.group_model import GroupModel
from tfattnrec.models.registry import register
from tfattnrec.tasks import Scores
from tfattnrec.tasks.top_k import Request


@register("group-mf")
class GroupMF(GroupModel):
    """Matrix factorisation for each member, with their scores combined by a fixed rule.

    The classic strategies that Vinh Tran et al., "Interact and Decide: Medley of Sub-Attention
    Networks for Effective Group Recommendation" (SIGIR 2019) set `mosan` against. With a member's
    embedding u and an item's embedding v:

        score = mean, minimum or maximum of u . v, over the members

    When to use:
        As the baseline for `mosan`, or where one unhappy member should be able to veto an item.

    Departures:
        - It is trained on the groups' events through that same rule, and not only on the events
          of members by themselves.
    """

    class Options(GroupModel.Options):
        combine: Literal["mean", "least-misery", "most-pleasure"] = Field(
            "mean", description="The mean, the lowest or the highest of the members' scores."
        )

    def encode_context(self, request: Request) -> Steps:
        members, vectors = self.members(request)
        return members.with_values(vectors + members.spread(self.user_vector(request)))

    def encode_candidates(self, request: Request) -> tf.Tensor:
        return request.item_vectors

    def score(self, context: Steps, candidates: tf.Tensor) -> Scores:
        if self.options.combine == "mean":
            return Scores(tf.linalg.matvec(candidates, context.mean()), {})
        sign = -1 if self.options.combine == "least-misery" else 1
        scores = tf.linalg.matvec(context.spread(candidates), context.values)
        return Scores(sign * context.with_values(sign * scores).max(), {})
