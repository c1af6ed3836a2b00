"""What ranking models with a history share: everything but how they sum up the clicks."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from tfattnrec.backend import tf
from tfattnrec.layers import MLP, Steps
from tfattnrec.schema import Schema
from tfattnrec.tasks.ranking import RankingModel, Request

Activation = Literal["dice", "prelu", "relu", "sigmoid"]
Units = Annotated[
    tuple[Annotated[int, Field(gt=0, le=16_384)], ...],
    BeforeValidator(lambda v: str(v).split(",") if isinstance(v, int | str) else v),
]


class Context(NamedTuple):
    clicks: Steps
    skipped: tf.Tensor
    """[B, D]: the mean of the non-clicked items."""
    features: tf.Tensor
    """[B, C]"""


class Candidates(NamedTuple):
    items: tf.Tensor
    """[B, N, D], in the same space as the history's steps."""
    features: tf.Tensor
    """[B, N, C]"""


class HistoryModel(RankingModel):
    """A subclass turns the clicks into an interest vector, and passes that to `logits`."""

    needs_history = True

    class Options(RankingModel.Options):
        # Beside a history, a user's own vector mostly learns that user's labels by heart.
        user_embedding: bool = Field(False, description="Learn a vector for each user's id.")
        hidden_units: Units = Field((200, 80), description="The widths of the final network.")
        activation: Activation = Field("relu", description="The activation of hidden layers.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout in the final network.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.head = MLP(self.options.hidden_units, 1, self.options.activation, self.options.dropout)

    def encode_context(self, request: Request) -> Context:
        skipped = request.skips.mean()
        features = tf.concat([*request.context.values(), request.activity, skipped], axis=-1)
        return Context(request.clicks, skipped, features)

    def encode_candidates(self, request: Request) -> Candidates:
        items = tf.concat(list(request.items.values()), axis=-1)
        features = tf.concat([items, *request.impressions.values(), request.prior], axis=-1)
        return Candidates(items, features)

    def logits(self, context: Context, candidates: Candidates, interest: tf.Tensor) -> tf.Tensor:
        """[B, N], from an interest per request, [B, D], or per candidate, [B, N, D].

        A network learns products poorly, so it is given the candidate's with the interest and
        with the non-clicks.
        """
        liked = interest[:, None] if interest.shape.rank == 2 else interest
        matches = [candidates.items * liked, candidates.items * context.skipped[:, None]]
        per_candidate = tf.concat([candidates.features, *matches], axis=-1)
        return self.head([context.features, interest, per_candidate])[..., 0]
