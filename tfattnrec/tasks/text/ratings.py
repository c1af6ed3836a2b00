"""The base of all models that predict a user's rating of an item."""

from typing import Any

import numpy as np
from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.data.text_roles import Target
from tfattnrec.schema import TARGET, UNKNOWN, Feature, Protocol, Schema
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.recommender import Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.corpus import SIDES
from tfattnrec.tasks.text.model import TextModel

_BIAS_SPEED = 24.0
"""A bias gets one step for each of its few ratings, and must keep up with the other weights."""


class RatingModel(TextModel):
    """Its inputs are a `user` and an `item` [B], as catalogue rows, and in training a `time`.

    A subclass writes `encode`, which gives [B, 1] in standard deviations of the ratings. They start
    from their mean and the two biases, so it learns only what those miss.
    """

    task_name = "rating"
    target = Target("rating", "numeric", text_length=64)
    learning_rate = 0.001

    class Options(TextModel.Options):
        biases: bool = Field(True, description="Learn a bias for each user and each item.")
        id_penalty: float = Field(
            0.1, ge=0, description="The mini-batch-aware penalty on users' and items' own weights."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        penalty = self.options.id_penalty * _BIAS_SPEED**2
        self.biases = (
            Embeddings(schema, self._ids, 1, 0.0, penalty, 0.0) if self.options.biases else None
        )

    @property
    def features(self) -> list[Feature]:
        return []

    def new_profiles(self, width: int, spread: float = 0.01) -> Embeddings:
        """A vector for each user and each item, as `joined(rows, scope)`."""
        dropout, penalty = self.options.id_dropout, self.options.id_penalty
        return Embeddings(self.schema, self._ids, width, dropout, penalty, spread)

    @property
    def _ids(self) -> list[Feature]:
        return [self.schema.of(side)[0].model_copy(update={"width": None}) for side in SIDES]

    def example_inputs(self) -> Tensors:
        return {side: tf.constant([UNKNOWN]) for side in SIDES}

    def head(self, encoded: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        if self.biases is None:
            return encoded
        return encoded + _BIAS_SPEED * sum(self.biases.joined(inputs[s], s) for s in SIDES)

    def finish(self, logits: tf.Tensor) -> tf.Tensor:
        rating, scale = self.schema.feature(TARGET), self.schema.scale
        assert scale is not None
        return tf.clip_by_value(rating.mean + rating.std * logits, *scale)

    def dense_targets(self, targets: tf.Tensor) -> tf.Tensor:
        return targets

    def sample_losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        rating = self.schema.feature(TARGET)
        return tf.square(logits - (targets - rating.mean) / rating.std)[:, 0]

    @property
    def validation(self) -> Validation:
        return Validation("rmse", "min", batch_size=256)

    @classmethod
    def figures(cls, protocol: Protocol, targets: tf.Tensor, outputs: tf.Tensor) -> Tensors:
        errors = (outputs - tf.cast(targets, outputs.dtype))[:, 0]
        return {"mse": tf.square(errors), "mae": tf.abs(errors)}

    @classmethod
    def headline(cls, protocol: Protocol) -> str:
        return "rmse"

    @classmethod
    def gated_by(cls, protocol: Protocol) -> str:
        return "mse"

    @classmethod
    def trivial(cls, schema: Schema) -> np.ndarray:
        return np.array([schema.feature(TARGET).mean], np.float32)
