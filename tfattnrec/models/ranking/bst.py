from typing import Any, Literal

from tfattnrec.backend import tf
from tfattnrec.layers import (
    MultiHeadAttention,
    SelfAttention,
    Steps,
    TimeBucketEncoding,
    TransformerBlock,
)
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.candidates import of_heads
from tfattnrec.tasks.ranking import Request


@register("bst")
class BST(TimeAwareModel):
    """Behavior Sequence Transformer: the candidate is the last token of the history.

    Chen et al., "Behavior Sequence Transformer for E-commerce Recommendation in Alibaba" (DLP-KDD
    2019). Each click, and the candidate e, is a token of its item and its age:

        E_k = [x_k, embedding(t_request - t_k)]
        F = Transformer([E_1, ..., E_T, E_candidate])
        logit = MLP([F_candidate, e, other features])

    When to use:
        When it matters both what was clicked and how long ago. With one block, only the
        candidate's token is computed, so it costs about as much as `din`. With more, the whole
        Transformer runs for each candidate.

    Without times:
        If `time` or `history_times` is absent, a click's place from the end stands for its age,
        with embeddings of its own.

    Weights:
        - `history_heads` [B, N, H, T]: the candidate's weights in the last block. What they lack
          of 1 is its weight on itself.
        - `history` [B, N, T]: their mean over the heads.

    Departures:
        - The paper does not say how ages are embedded. Here they fall in buckets that double from
          one minute.
    """

    class Options(TimeAwareModel.Options):
        attention: Literal["scaled-dot", "none"] = opt.attention("scaled-dot")
        heads: int = opt.heads(8)
        blocks: int = opt.blocks(1)
        block_dropout: float = opt.dropout(0.2, "the Transformer")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        heads, uniform = self.options.heads, self.options.attention == "none"
        dropout = self.options.block_dropout

        def block(attention: Any) -> TransformerBlock:
            return TransformerBlock(attention, None, "leaky_relu", dropout, rescale=True)

        self.encode_age = TimeBucketEncoding(self.embedding_width)
        self.blocks = [
            block(SelfAttention(heads, uniform=uniform)) for _ in range(self.options.blocks - 1)
        ]
        self.last_block = block(MultiHeadAttention(heads, include_query=True, uniform=uniform))

    def summarize(self, request: Request) -> Steps:
        clicks = request.clicks
        ages = self.encode_age(request.times.ages(clicks), clicks.recency)
        return clicks.with_values(tf.concat([clicks.values, ages], axis=-1))

    def score(self, context: Context, candidates: Candidates) -> Scores:
        history, items = context.summary, candidates.items
        token = tf.concat([items, self.encode_age(tf.zeros_like(items[..., 0]))], axis=-1)
        for block in self.blocks:
            tokens = block(history.append(token))
            history = history.with_values(tokens.select(tokens.recency > 0).values)
            token = tokens.last()
        token, weights = self.last_block(token, history, return_weights=True)
        parts = tf.split(token, [self.item_width, self.embedding_width], axis=-1)
        return Scores(self.logits(context, candidates, *parts), of_heads(weights[..., :-1]))
