from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.layers.steps import take
from tfattnrec.models import options as opt
from tfattnrec.models.group.group_model import GroupModel
from tfattnrec.models.registry import register
from tfattnrec.protocol import MAX_MEMBERS
from tfattnrec.schema import Schema
from tfattnrec.tasks.top_k import DotProductModel, Query, Request


@register("mosan", also="agr")
class MoSAN(GroupModel, DotProductModel):
    """Medley of sub-attention networks: each member weighs the others' say in a group's choice.

    After Vinh Tran et al., "Interact and Decide: Medley of Sub-Attention Networks for Effective
    Group Recommendation" (SIGIR 2019), first published as AGR, by which name it is known here too.
    Each member has an embedding u and a context vector c, and an item has the embedding v:

        a_lm = softmax(w . relu(Wc c_l + Wu u_m + b)), over the members m other than l
        score = (sum over l and m of a_lm * u_m) . v

    When to use:
        For choices that people make together, given with `--members`. A group that training never
        saw is scored from its members' ids. A group of one is that member, and in a pair both
        count the same.

    Weights:
        - `members` [B, N, K]: each one's influence, the mean of a_lm over l. It is the same for
          all items, and adds up to 1.
        - `member_pairs` [B, N, K, K]: a_lm, unless `sub_networks` is off.

    What we chose:
        - The formulas follow descriptions of the paper, and were not checked against its code.
        - As in the paper, a larger group has a longer vector. `pooling=mean` removes that.
        - A member's features join u and c, and there is no dropout but that of ids.
    """

    class Options(GroupModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)
        sub_networks: bool = Field(
            True, description="Without them, one attention with a learned query weighs all members."
        )
        pooling: Literal["sum", "mean"] = Field("sum", description="Over the members l.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, self.contexts = self.options, None
        if options.sub_networks and options.attention != "none":
            self.contexts = self.new_embeddings(schema.of("member"))
        new = opt.new_attention if options.sub_networks else opt.new_pooling
        self.attention = new(options, "relu")

    def query(self, request: Request) -> Query:
        members, vectors = self.members(request)
        gain, attention = self.item_width**0.5, {}
        sizes = tf.cast(tf.maximum(members.lengths, 1), vectors.dtype)[:, None]
        if self.options.sub_networks:
            contexts = self.contexts.joined(members.values, "member") if self.contexts else vectors
            others = _others(members, vectors * gain)
            _, pairs = self.attention(contexts * gain, others, return_weights=True)
            influence, attention["member_pairs"] = members.sum(pairs) / sizes, members.pad(pairs)
        else:
            _, influence = self.attention(members.with_values(vectors * gain), return_weights=True)
        attention["members"] = tf.ensure_shape(influence, [None, MAX_MEMBERS])
        group = members.sum(members.pick(influence)[:, None] * vectors)
        group *= sizes if self.options.pooling == "sum" else 1
        return Query(group + self.user_vector(request), attention)


def _others(members: Steps, vectors: tf.Tensor) -> Steps:
    """A row for each member, with the others of their group. One who is alone has themselves."""
    is_own = tf.one_hot(members.positions[:, 1], MAX_MEMBERS, True, False)
    is_alone = members.spread(members.lengths == 1)[:, None]
    numbers = members.pad(tf.range(tf.shape(vectors)[0]))
    others = Steps.pack(
        members.spread(numbers), members.spread(members.mask) & (is_alone | ~is_own)
    )
    return others.with_values(take(vectors, others.values))
