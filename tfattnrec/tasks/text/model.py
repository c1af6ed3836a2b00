"""The base of all models that read text or predict ratings."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.config import Settings
from tfattnrec.data.text_roles import Target
from tfattnrec.layers import Steps
from tfattnrec.schema import PADDING, TEXT, Feature, Protocol, Schema
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.recommender import PerSampleLoss, Recommender
from tfattnrec.tasks.rules import Tensors

Encoded = tuple[Any, Tensors]
"""What a model makes of its inputs, and its named attention weights."""


class TextOptions(Settings):
    dropout: float = Field(0.5, ge=0, lt=1, description="Dropout on what a text is summed up as.")


class TextModel(Recommender):
    """Gives a rating [B, 1], or a probability [B, C] for each label.

    Once `completed`, the inputs of one that reads text have `words`: rows of the vocabulary, with 0
    wherever there is none. So setting one to 0 deletes it, which is all that explanations need.
    """

    target: ClassVar[Target]
    default_k: ClassVar[tuple[int, ...]] = (1, 3, 5)
    batch_size = 128

    class Options(Recommender.Options):
        regularization: float = Recommender.Options.option("regularization", 0.0)

    @property
    def features(self) -> list[Feature]:
        return [self.schema.feature(TEXT)]

    def new_embeddings(self, features: Sequence[Feature]) -> Embeddings:
        options = self.options
        return Embeddings(
            self.schema,
            features,
            options.embedding_dim,
            options.id_dropout,
            options.regularization,
            spread=0.1,
        )

    def new_table(self, key: str, width: int, spread: float = 0.0) -> Embeddings:
        """Further numbers for each word or label. As a table, they follow it into a warm start."""
        table = Embeddings(self.schema, [self.schema.feature(key)], width, 0.0, 0.0, spread)
        table.of_ids(key, tf.constant([PADDING]))  # Builds it, as only a loss may come to read it.
        return table

    def embedded(self, words: tf.Tensor) -> Steps:
        """From rows of the vocabulary [B, T], the vectors of the real words."""
        rows = Steps.pack(words, tf.not_equal(words, PADDING))
        return rows.with_values(self.embeddings.of_ids(TEXT, rows.values))

    # What a skeleton provides.

    def encode(self, inputs: Tensors) -> Encoded:
        raise NotImplementedError

    def head(self, encoded: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        """The logits."""
        raise NotImplementedError

    def finish(self, logits: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def dense_targets(self, targets: tf.Tensor) -> tf.Tensor:
        """In the shape of the outputs, as Keras' losses and metrics take them."""
        raise NotImplementedError

    def sample_losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def training_losses(
        self, encoded: tf.Tensor, logits: tf.Tensor, inputs: Tensors, targets: tf.Tensor
    ) -> tf.Tensor:
        """[B]. Unlike any output, this may look at the targets."""
        return self.sample_losses(logits, targets)

    # What a task provides.

    @classmethod
    def figures(cls, protocol: Protocol, targets: tf.Tensor, outputs: tf.Tensor) -> Tensors:
        """For each metric that is a mean, every sample's own figure [B]."""
        raise NotImplementedError

    @classmethod
    def headline(cls, protocol: Protocol) -> str:
        raise NotImplementedError

    @classmethod
    def gated_by(cls, protocol: Protocol) -> str:
        """The one of the `figures` that the pipeline decides by."""
        raise NotImplementedError

    @classmethod
    def trivial(cls, schema: Schema) -> np.ndarray:
        """The outputs [1, C] of a model that reads nothing."""
        raise NotImplementedError

    # Keras.

    def call(
        self,
        inputs: Tensors,
        training: bool | None = None,
        return_attention: bool = False,
        targets: tf.Tensor | None = None,
    ) -> Any:
        """The outputs. Beside them come the named weights, or with `targets` each sample's loss."""
        inputs = self.completed(inputs)
        encoded, attention = self.encode(inputs)
        logits = tf.cast(self.head(encoded, inputs), tf.float32)
        if targets is None:
            weights = {name: tf.cast(each, tf.float32) for name, each in attention.items()}
            return (self.finish(logits), weights) if return_attention else self.finish(logits)
        if training:
            return self.finish(logits), self.training_losses(encoded, logits, inputs, targets)
        return self.finish(logits), self.sample_losses(logits, targets)

    def default_metrics(self) -> list[keras.metrics.Metric]:
        return []  # Ours are means of `figures`, which need the targets as they come.

    def compile(self, optimizer: Any = None, loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """A loss or a metric of your own gets ratings [B, 1], or labels as 0s and 1s [B, C]."""
        super().compile(optimizer, loss, *args, **kwargs)
        outputs = tf.constant(self.trivial(self.schema))
        names = self.figures(self.schema.protocol, tf.ones([1, 1], tf.int32), outputs)
        with self.distribute_strategy.scope():
            self.trackers.means = {name: keras.metrics.Mean(name) for name in names}
        self.trackers.own_loss = PerSampleLoss(loss) if loss else None

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*super().metrics, *getattr(self.trackers, "means", {}).values()]

    def get_metrics_result(self) -> Tensors:
        return summary(super().get_metrics_result())

    def compute_loss(self, data: Any, training: bool = False) -> tf.Tensor:
        """The loss of each sample, [B]."""
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(data)
        outputs, losses = self(inputs, training=training, targets=targets)
        for name, figures in self.figures(self.schema.protocol, targets, outputs).items():
            self.trackers.means[name].update_state(figures, weights)
        self.compiled_metrics.update_state(self.dense_targets(targets), outputs, weights)
        if self.trackers.own_loss:
            losses = self.trackers.own_loss(self.dense_targets(targets), outputs)
        return losses if weights is None else losses * weights


def summary(means: Mapping[str, Any]) -> dict[str, Any]:
    """The means of `figures`, with the metrics that follow from them."""
    metrics = {}
    for name, mean in means.items():
        if name == "mse":
            metrics["rmse"] = mean**0.5
        metrics[name] = mean
        if name.startswith("recall@"):
            precision = means[name.replace("recall", "precision")]
            metrics[name.replace("recall", "f1")] = (
                2 * precision * mean / (precision + mean + 1e-12)
            )
    return metrics
