from typing import Any, Literal

from tfattnrec.backend import tf
from tfattnrec.layers import MLP, Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.top_k import PairwiseModel, Request


@register("attentive-music")
class AttentiveMusic(PairwiseModel):
    """Each candidate attends over the user's plays, and a network scores the result.

    After Zhang et al., who give each past song a weight of its own. The rest is our design. With
    the user's embedding u, played items x and candidate e, each with its artist, genre and other
    item features:

        z = sum of softmax(w . relu(W [x, e] + b)) * x
        score = MLP([u, z, e, z * e])

    When to use:
        For items with telling features. If users come back to the same items, as they do with
        music, set `exclude_seen=false`.

    Weights:
        - `history` [B, N, T]: they add up to 1.
    """

    class Options(PairwiseModel.Options):
        loss: Literal["bpr", "bce"] = PairwiseModel.Options.option("loss", "bce")
        attention: opt.Scorer = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(16)
        hidden_units: opt.Units = opt.hidden_units(64, 32)
        dropout: float = opt.dropout(0.0)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.attention = opt.new_attention(self.options, "relu")
        self.head = MLP(self.options.hidden_units, 1, "relu", self.options.dropout)

    def encode_context(self, request: Request) -> tuple[tf.Tensor, Steps]:
        return self.user_vector(request), request.clicks

    def encode_candidates(self, request: Request) -> tf.Tensor:
        return request.item_vectors

    def score(self, context: tuple[tf.Tensor, Steps], candidates: tf.Tensor) -> Scores:
        user, plays = context
        taste, weights = self.attention(candidates, plays, return_weights=True)
        logits = self.head([user, taste, candidates, taste * candidates])[..., 0]
        return Scores(logits, {"history": weights})
