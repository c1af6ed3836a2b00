from typing import Any, Literal

from pydantic import Field

from tfattnrec import layers
from tfattnrec.backend import tf
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.top_k import PairwiseModel, Request


@register("nais")
class NAIS(PairwiseModel):
    """Neural attentive item similarity: each candidate weighs the user's clicks for itself.

    He et al., "NAIS: Neural Attentive Item Similarity Model for Recommendation" (TKDE 2018). With
    the clicked items' embeddings q, and the candidate's embedding p from a second table:

        s = h . relu(W (q * p) + b), or with `additive` h . relu(W [q, p] + b)
        a = exp(s) / (sum of exp(s)) ^ smoothing
        score = p . sum of a * q

    With `attention=none` it is FISM, whose weights are one over n ^ smoothing.

    When to use:
        For users with varied tastes, and for users whom training never saw: it has no user table.
        It runs for each pair of a click and an item, so large catalogues make it slow.

    Weights:
        - `history` [B, N, T]: the a. They add up to 1 only if `smoothing` is 1.

    Departures:
        - The history is the newest clicks before the target, not all of the user's other items.
        - The learned multiple of popularity stands in for a bias for each item.
    """

    class Options(PairwiseModel.Options):
        embedding_dim: int = opt.embedding_dim(16)
        user_embedding: Literal[False] = Field(False, description="NAIS has no user table.")
        loss: Literal["bpr", "bce"] = PairwiseModel.Options.option("loss", "bce")
        attention: Literal["product", "additive", "none"] = opt.attention("product")
        attention_units: opt.Units = opt.attention_units(16)
        smoothing: float = Field(
            0.5, gt=0, le=1, description="Below 1, a long history weighs more than a short one."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.targets = self.new_embeddings(self.embeddings.of("item"))
        self.attention = (
            layers.UniformAttention(scale=0, smoothing=options.smoothing)
            if options.attention == "none"
            else opt.new_attention(options, "relu", smoothing=options.smoothing)
        )

    def encode_context(self, request: Request) -> layers.Steps:
        return request.clicks

    def encode_candidates(self, request: Request) -> tf.Tensor:
        return self.targets.joined(request.inputs["candidates"], "item")

    def score(self, context: layers.Steps, candidates: tf.Tensor) -> Scores:
        taste, weights = self.attention(candidates, context, return_weights=True)
        return Scores(tf.reduce_sum(taste * candidates, axis=-1), {"history": weights})
