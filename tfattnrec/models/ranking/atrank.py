from typing import Any, Literal

from tfattnrec.backend import keras, tf
from tfattnrec.layers import (
    MultiHeadAttention,
    PositionEncoding,
    SelfAttention,
    Steps,
    TimeBucketEncoding,
    TransformerBlock,
)
from tfattnrec.layers.steps import partition, stitch, take
from tfattnrec.models import options as opt
from tfattnrec.models.behaviours import Behaviours, behaviour_option
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.candidates import of_heads
from tfattnrec.tasks.ranking import Request


@register("atrank")
class ATRank(TimeAwareModel):
    """ATRank: self-attention over several kinds of behaviour in one history.

    Zhou et al., "ATRank: An Attention-Based User Behavior Modeling Framework for Recommendation"
    (AAAI 2018). An event of kind g, clicked or not, has the item x. With candidate e:

        S = F_g(x + embedding(t_request - t) + embedding(clicked or not))
        C = Transformer(S)
        interest = Transformer block with the query F(e) and the keys C
        logit = MLP([interest, e, other features])

    When to use:
        When a history mixes views, carts, purchases or searches, and they mean different things.
        It needs more epochs than `din` to learn which events match a candidate.

    Inputs:
        Clicks and non-clicks are always told apart. For more kinds, make their column a history
        feature and name it as `behaviour`: `--label "action==buy" --history-feature action
        --set behaviour=action`. The eight most frequent each get an F_g, and the rest share one.
        With `--label none`, events of every kind are predicted.

    Without times:
        If `time` or `history_times` is absent, an event's place from the end stands for its age,
        with embeddings of its own.

    Weights:
        - `history_heads` [B, N, H, T]: the candidate's weights over C, which add up to 1. A row of
          C mixes all events, so they do not weigh single events.
        - `history` [B, N, T]: their mean over the heads.
        - `history_within` [B, N, T, H, T]: each event's weights in the last self-attention.

    Departures:
        - As in its authors' code, the paper's latent spaces are heads of scaled dot attention with
          a ReLU on Q, K and V, inside residuals and layer normalisations. Unlike there, the heads
          have an output projection, and K has no bias.
        - All kinds of behaviour share one catalogue of items.
        - Ages fall in buckets that double from one minute, not from one day.
        - The logit comes from the shared final network, not from a dot product.
    """

    class Options(TimeAwareModel.Options):
        attention: Literal["scaled-dot", "none"] = opt.attention("scaled-dot")
        heads: int = opt.heads(8)
        blocks: int = opt.blocks(1)
        block_dropout: float = opt.dropout(0.0, "the Transformer")
        behaviour: str | None = behaviour_option()

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, width = self.options, self.item_width

        def block(kind: type[SelfAttention | MultiHeadAttention]) -> TransformerBlock:
            attention = kind(options.heads, activation="relu", uniform=options.attention == "none")
            return TransformerBlock(
                attention, max(width // 4, 1), "relu", options.block_dropout, rescale=True
            )

        self.behaviours = Behaviours(schema, options.behaviour)
        self.of_kinds = [keras.layers.Dense(width) for _ in range(self.behaviours.count)]
        self.of_candidate = keras.layers.Dense(width)
        self.encode_age, self.encode_outcome = TimeBucketEncoding(width), PositionEncoding(width, 2)
        self.blocks = [block(SelfAttention) for _ in range(options.blocks)]
        self.read_out = block(MultiHeadAttention)

    def summarize(self, request: Request) -> tuple[Steps, tf.Tensor]:
        events = request.clicks.merge(request.skips)
        ages = self.encode_age(request.times.ages(events), events.recency)
        vectors = events.values + ages + self.encode_outcome(events.pick(request.clicks.mask))
        kinds = self.behaviours.of(events, request, self.embeddings)
        members = partition(kinds, self.behaviours.count)
        mapped = [f(take(vectors, own)) for f, own in zip(self.of_kinds, members, strict=True)]
        events = events.with_values(stitch(members, mapped))
        for block in self.blocks:
            events, weights = block(events, return_weights=True)
        return events, events.pad(weights.values)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        events, within = context.summary
        query = self.of_candidate(candidates.items)
        interest, heads = self.read_out(query, events, return_weights=True)
        attention = of_heads(heads) | {"history_within": within[:, None]}
        return Scores(self.logits(context, candidates, interest), attention)
