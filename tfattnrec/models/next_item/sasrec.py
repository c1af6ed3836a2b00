from typing import Any, Literal

from tfattnrec.backend import keras
from tfattnrec.layers import MultiHeadAttention, PositionEncoding, SelfAttention, TransformerBlock
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates import of_heads
from tfattnrec.tasks.top_k import NextItemModel, Query, Request


@register("sasrec")
class SASRec(NextItemModel):
    """Self-attentive sequential recommendation: a causal Transformer over the clicks.

    Kang and McAuley, "Self-Attentive Sequential Recommendation" (ICDM 2018). With clicked items x
    and an item's embedding v:

        h = blocks of causal self-attention over x + a learned vector for each position
        score = h_T . v

    When to use:
        For the best lists from sessions or from long histories, if training may take longer.

    Weights:
        - `history` [B, N, T]: how the last click attends in the last block, as the heads' mean.
        - `history_heads` [B, N, H, T]: each head's.

    Departures:
        - The loss is a softmax over items, not a binary loss with one negative.
        - Positions count back from the newest click. Every click is a sample of its own, so the
          last block is computed for the newest step alone.
        - Layer normalisation follows each residual.
    """

    class Options(NextItemModel.Options):
        attention: Literal["scaled-dot", "none"] = opt.attention("scaled-dot")
        heads: int = opt.heads(2)
        blocks: int = opt.blocks(2)
        dropout: float = opt.dropout(0.2, "the clicks' embeddings and the Transformer")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options

        def block(kind: type[SelfAttention | MultiHeadAttention], **more: Any) -> TransformerBlock:
            attention = kind(options.heads, uniform=options.attention == "none", **more)
            return TransformerBlock(attention, dropout=options.dropout, rescale=True)

        self.encode_position = PositionEncoding(self.item_width, schema.history_length)
        self.drop = keras.layers.Dropout(options.dropout)
        self.blocks = [block(SelfAttention, direction="forward") for _ in range(options.blocks - 1)]
        self.last_block = block(MultiHeadAttention)

    def query(self, request: Request) -> Query:
        steps = request.clicks
        steps = steps.with_values(self.drop(steps.values + self.encode_position(steps.recency)))
        for block in self.blocks:
            steps = block(steps)
        state, heads = self.last_block(steps.last(), steps, return_weights=True)
        return Query(state * self.item_width**0.5, of_heads(heads))
