"""The base of next-item models, which are trained with a softmax over items."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.tasks.candidates.slices import Tensors
from tfattnrec.tasks.recommender import Recommender
from tfattnrec.tasks.top_k.dot_product import DotProductModel

MAX_FULL_SOFTMAX = 100_000


class NextItemModel(DotProductModel):
    """Predicts each click from the clicks before it. A subclass writes `query`."""

    task_name = "next-item"
    batch_size = 512
    popularity_weight = 0.0

    class Options(DotProductModel.Options):
        embedding_dim: int = Recommender.Options.option("embedding_dim", 100)
        id_dropout: float = Recommender.Options.option("id_dropout", 0.02)
        regularization: float = Recommender.Options.option("regularization", 0.0)
        user_embedding: bool = Recommender.Options.option("user_embedding", False)
        loss: Literal["auto", "softmax", "sampled-softmax"] = Field(
            "auto",
            description=f"`auto` samples above {MAX_FULL_SOFTMAX:,} items.",
        )
        sampled_items: int = Field(
            2048,
            gt=0,
            le=10**6,
            description="Drawn uniformly for the sampled softmax, beside the batch's own targets.",
        )
        cosine_scale: float | None = Field(
            None,
            gt=0,
            description="Score by the cosine times this. With none it is the plain dot product.",
        )

    def scaled_query(self, vector: tf.Tensor) -> tf.Tensor:
        return self.scaled_items(vector) * (self.options.cosine_scale or 1)

    def scaled_items(self, vectors: tf.Tensor) -> tf.Tensor:
        vectors = super().scaled_items(vectors)
        return tf.math.l2_normalize(vectors, axis=-1) if self.options.cosine_scale else vectors

    def training_losses(self, inputs: Tensors) -> tf.Tensor:
        targets = self.shelf.places(inputs["candidates"][:, 0])
        loss = self.options.loss
        if loss == "softmax" or (loss == "auto" and self.shelf.size <= MAX_FULL_SOFTMAX):
            logits = self(inputs | {"candidates": self.shelf.rows}, training=True)
            return _cross_entropy(targets, logits)
        drawn = tf.random.uniform([self.options.sampled_items], 0, self.shelf.size, tf.int32)
        places, columns = tf.unique(tf.concat([targets, drawn], axis=0))
        logits = self(inputs | {"candidates": tf.gather(self.shelf.rows, places)}, training=True)
        corrected = logits - self._log_chance_in_sample(places, tf.size(targets))
        return _cross_entropy(columns[: tf.size(targets)], corrected)

    def _log_chance_in_sample(self, places: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """The log-q correction. Without it, popular items would be pushed down for being drawn."""
        share = np.minimum(self.shelf.clicks / self.shelf.clicks.sum(), 1 - 1e-9)
        no_target = tf.gather(np.log1p(-share).astype(np.float32), places) * tf.cast(
            batch, tf.float32
        )
        not_drawn = self.options.sampled_items * np.log1p(-1 / max(self.shelf.size, 2))
        return tf.math.log(-tf.math.expm1(no_target + not_drawn))


def _cross_entropy(columns: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """TensorFlow's fused kernel takes five times as long on a CPU as its plain softmax."""
    targets = tf.stack([tf.range(tf.size(columns)), columns], axis=1)

    @tf.custom_gradient
    def losses(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        shares = tf.nn.softmax(logits)
        # The floor caps only the loss that is reported. The gradient does not pass through it.
        own = tf.gather_nd(shares, targets) + np.finfo(np.float32).tiny
        return -tf.math.log(own), lambda up: tf.tensor_scatter_nd_sub(
            shares * up[:, None], targets, up
        )

    return losses(logits)
