"""What ranking models with a history share: everything but how they sum up the clicks."""

from typing import Any, NamedTuple

from tfattnrec.backend import tf
from tfattnrec.layers import MLP, Steps
from tfattnrec.models import options as opt
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import RankingModel, Request


class Context(NamedTuple):
    clicks: Steps
    skipped: tf.Tensor
    """[B, D]: the mean of the non-clicked items."""
    features: tf.Tensor
    """[B, C]"""
    summary: Any
    """What the model's `summarize` gave."""


class Candidates(NamedTuple):
    items: tf.Tensor
    """[B, N, D], in the same space as the history's steps."""
    features: tf.Tensor
    """[B, N, C]"""


class HistoryModel(RankingModel):
    """A subclass turns the clicks into an interest vector, and passes that to `logits`.

    What it can do before it knows the candidate belongs in `summarize`. If that is the whole
    interest, it needs no `score`.
    """

    needs_history = True

    class Options(RankingModel.Options):
        # Beside a history, a user's own vector mostly learns that user's labels by heart.
        user_embedding: bool = RankingModel.Options.option("user_embedding", False)
        hidden_units: opt.Units = opt.hidden_units(200, 80)
        activation: opt.Activation = opt.activation("relu")
        dropout: float = opt.dropout(0.0)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.head = MLP(self.options.hidden_units, 1, self.options.activation, self.options.dropout)

    def summarize(self, request: Request) -> Any:
        return None

    def encode_context(self, request: Request) -> Context:
        features = tf.concat([*request.context.values(), request.activity], axis=-1)
        return Context(request.clicks, request.skips.mean(), features, self.summarize(request))

    def encode_candidates(self, request: Request) -> Candidates:
        items = request.item_vectors
        features = tf.concat([items, *request.impressions.values(), request.prior], axis=-1)
        return Candidates(items, features)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        return Scores(self.logits(context, candidates, context.summary), attention={})

    def logits(
        self, context: Context, candidates: Candidates, interest: tf.Tensor, *others: tf.Tensor
    ) -> tf.Tensor:
        """[B, N], from an interest per request, [B, D], or per candidate, [B, N, D].

        A network learns products poorly, so it is given the candidate's with the interest and
        with the non-clicks. `others` are further inputs of any width.
        """
        liked = interest[:, None] if interest.shape.rank == 2 else interest
        matches = [candidates.items * liked, candidates.items * context.skipped[:, None]]
        per_request = tf.concat([context.features, context.skipped], axis=-1)
        per_candidate = tf.concat([candidates.features, *matches], axis=-1)
        return self.head([per_request, interest, per_candidate, *others])[..., 0]
