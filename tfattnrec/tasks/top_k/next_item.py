"""The base of next-item models, which are trained with a softmax over items."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field

from tfattnrec.backend import custom_gradient, tf
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates import CandidateModel
from tfattnrec.tasks.recommender import Recommender
from tfattnrec.tasks.rules import Tensors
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
        user_embedding: bool = CandidateModel.Options.option("user_embedding", False)
        loss: Literal["auto", "softmax", "sampled-softmax"] = Field(
            "auto",
            description=f"`auto` takes the sampled softmax above {MAX_FULL_SOFTMAX:,} items.",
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

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        for feature in self.embeddings.of("item"):
            if feature.table:
                self.embeddings.tables[feature.table].dense_gradient = not self._samples_items

    def scaled_query(self, vector: tf.Tensor) -> tf.Tensor:
        return self.scaled_items(vector) * (self.options.cosine_scale or 1)

    def scaled_items(self, vectors: tf.Tensor) -> tf.Tensor:
        vectors = super().scaled_items(vectors)
        return tf.math.l2_normalize(vectors, axis=-1) if self.options.cosine_scale else vectors

    def training_losses(self, inputs: Tensors) -> tf.Tensor:
        def sides(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return self(inputs | {"candidates": rows}, training=True, multiply=False)

        targets = self.shelf.places(inputs["candidates"][:, 0])
        if not self._samples_items:
            return _cross_entropy(targets, *sides(self.shelf.rows))
        drawn = tf.random.uniform([self.options.sampled_items], 0, self.shelf.size, tf.int32)
        places, columns = tf.unique(tf.concat([targets, drawn], axis=0))
        queries, items = sides(tf.gather(self.shelf.rows, places))
        correction = -self._log_chance_in_sample(places, tf.size(targets))
        return _cross_entropy(
            columns[: tf.size(targets)],
            tf.pad(queries, [[0, 0], [0, 1]], constant_values=1),
            tf.concat([items, correction[:, None]], axis=1),
        )

    @property
    def _samples_items(self) -> bool:
        if self.options.loss == "auto":
            return self.shelf.size > MAX_FULL_SOFTMAX
        return self.options.loss == "sampled-softmax"

    def _log_chance_in_sample(self, places: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """The log-q correction. Without it, popular items would be pushed down for being drawn."""
        share = np.minimum(self.shelf.clicks / self.shelf.clicks.sum(), 1 - 1e-9)
        no_target = tf.gather(np.log1p(-share).astype(np.float32), places) * tf.cast(
            batch, tf.float32
        )
        not_drawn = self.options.sampled_items * np.log1p(-1 / max(self.shelf.size, 2))
        return tf.math.log(-tf.math.expm1(no_target + not_drawn))


def _cross_entropy(columns: tf.Tensor, queries: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    """Of the logits `queries . items`, [B, I], which the gradient reads but never rewrites.

    TensorFlow's fused kernel takes five times as long on a CPU as its plain softmax.
    """

    @custom_gradient
    def losses(queries: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        shares = tf.nn.softmax(tf.matmul(queries, items, transpose_b=True))

        def gradient(up: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            weighted = up[:, None] * queries
            to_items = tf.matmul(shares, weighted, transpose_a=True)
            to_queries = up[:, None] * (tf.matmul(shares, items) - tf.gather(items, columns))
            return to_queries, tf.tensor_scatter_nd_sub(to_items, columns[:, None], weighted)

        # The floor caps only the loss that is reported. The gradient does not pass through it.
        own = tf.gather(shares, columns, batch_dims=1) + np.finfo(np.float32).tiny
        return -tf.math.log(own), gradient

    return losses(queries, items)
