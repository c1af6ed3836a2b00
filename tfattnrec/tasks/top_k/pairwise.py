"""The base of collaborative models, which learn to put a click above sampled items."""

from typing import Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.top_k.model import TopKModel


class PairwiseModel(TopKModel):
    """A subclass writes `score`, or also derives from `DotProductModel` and writes `query`."""

    task_name = "pairwise"
    learning_rate = 0.01

    class Options(TopKModel.Options):
        # A score is a product of embeddings, so the ranking models' penalty would hold it at zero.
        regularization: float = TopKModel.Options.option("regularization", 0.0002)
        loss: Literal["bpr", "bce"] = Field(
            "bpr", description="`bpr` compares a click with each negative. `bce` classifies each."
        )

    def training_losses(self, inputs: Tensors) -> tf.Tensor:
        scores = self(inputs, training=True)
        clicked, others = scores[:, :1], scores[:, 1:]
        if self.options.loss == "bpr":
            return tf.reduce_mean(tf.nn.softplus(others - clicked), axis=1)
        # The odds against a click, which embeddings would else have to spend themselves on.
        odds = tf.math.log(tf.cast(tf.shape(others)[1], tf.float32))
        margins = tf.concat([odds - clicked, others - odds], axis=1)
        return tf.reduce_mean(tf.nn.softplus(margins), axis=1)
