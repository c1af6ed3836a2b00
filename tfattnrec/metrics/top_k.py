"""How high a list puts the one item that was chosen."""

import math
from typing import Any, ClassVar

from tfattnrec.backend import keras, serializable, tf


def target_ranks(targets: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """Ranks [B] from 1, of the columns `targets` [B] among `scores` [B, I].

    Ties and NaN count against the target, so that a constant model ranks it last. A target
    outside the columns, or with a score of NaN or minus infinity, has an infinite rank.
    """
    targets, scores = tf.cast(tf.reshape(targets, [-1]), tf.int32), tf.convert_to_tensor(scores)
    listed = (targets >= 0) & (targets < tf.shape(scores)[1])
    own = tf.gather(scores, tf.where(listed, targets, 0), batch_dims=1)
    below = tf.reduce_sum(tf.cast(scores < own[:, None], tf.int32), axis=1)
    ranks = tf.cast(tf.shape(scores)[1] - below, tf.float32)
    return tf.where(listed & (tf.cast(own, tf.float32) > -math.inf), ranks, math.inf)


class TopKMetric(keras.metrics.Mean):
    """The mean of a gain that depends on the target's rank, and is 0 beyond `k`.

    `update_state` takes the targets' columns [B] and the scores of all items [B, I].
    """

    prefix: ClassVar[str]

    def __init__(self, k: int = 10, name: str | None = None, dtype: Any = "float64") -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        super().__init__(name or f"{self.prefix}@{k}", dtype)
        self.k = k

    def gain(self, ranks: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def gains(self, ranks: tf.Tensor) -> tf.Tensor:
        """One for each rank."""
        ranks = tf.cast(ranks, self.dtype)
        return tf.where(ranks <= self.k, self.gain(ranks), 0)

    def update_state(
        self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor | None = None
    ) -> Any:
        return super().update_state(self.gains(target_ranks(y_true, y_pred)), sample_weight)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"k": self.k}


@serializable
class HitRate(TopKMetric):
    """The share of targets among the best `k`. Papers on sessions call it P@K or Recall@K."""

    prefix = "hit_rate"

    def gain(self, ranks: tf.Tensor) -> tf.Tensor:
        return tf.ones_like(ranks)


@serializable
class MRR(TopKMetric):
    """The mean of `1 / rank`."""

    prefix = "mrr"

    def gain(self, ranks: tf.Tensor) -> tf.Tensor:
        return 1 / ranks


@serializable
class NDCG(TopKMetric):
    """The mean of `1 / log2(rank + 1)`."""

    prefix = "ndcg"

    def gain(self, ranks: tf.Tensor) -> tf.Tensor:
        return math.log(2) / tf.math.log1p(ranks)
