"""The skeleton of models that label a post: embed, encode, pool, and a softmax over labels."""

from typing import Any

import numpy as np

from tfattnrec.backend import keras, tf
from tfattnrec.data.text_roles import Target
from tfattnrec.errors import InputError
from tfattnrec.schema import FIRST_ID, PADDING, TARGET, TEXT, UNKNOWN, Feature, Protocol, Schema
from tfattnrec.tasks.embeddings import EncodedCatalogues
from tfattnrec.tasks.recommender import Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.model import TextModel, TextOptions


class PostModel(TextModel):
    """A subclass writes `encode`, which sums up each post as a vector [B, `post_width`].

    Its inputs are `words` [B, W], `time` [B] in seconds and, if posts have pictures, `regions`
    [B, M, F] with NaN for those that one lacks. The logits start from the labels' frequencies.
    Targets are rows [B, L] of the table of labels.
    """

    learning_rate = 0.005

    class Options(TextOptions, TextModel.Options):
        pass

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        if len(schema.tables[TARGET].counts) < 2:
            raise InputError(
                f"Column {schema.feature(TARGET).column!r} needs at least two labels that each "
                "come `min_count` times in the training part."
            )
        self.drop = keras.layers.Dropout(self.options.dropout)
        self.label_vectors = self.new_table(TARGET, self.post_width, spread=self.post_width**-0.5)
        self.label_biases = self.new_table(TARGET, 1)
        self._pictures = EncodedCatalogues(schema, schema.of("item")[1:])

    @property
    def post_width(self) -> int:
        raise NotImplementedError

    @property
    def regions(self) -> Feature | None:
        return next((feature for feature in self.schema.of("item") if feature.parts), None)

    def of_labels(self, table: Any) -> tf.Tensor:
        """[C, D]: all that one of the labels' tables holds."""
        return table.of_ids(TARGET, tf.range(FIRST_ID, self.schema.tables[TARGET].rows))

    def example_inputs(self) -> Tensors:
        return {
            "words": tf.fill([1, self.schema.feature(TEXT).words], UNKNOWN),
            "item": tf.constant([UNKNOWN]),
            "time": tf.zeros([1], tf.int64),
        }

    def completed(self, inputs: Tensors) -> Tensors:
        if self.regions is None or "regions" in inputs:
            return inputs
        return inputs | {"regions": self._pictures.gather(self.regions, inputs["item"])}

    def head(self, encoded: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        vectors, biases = self.of_labels(self.label_vectors), self.of_labels(self.label_biases)
        logits = tf.matmul(self.drop(encoded), vectors, transpose_b=True) + biases[:, 0]
        return tf.cast(logits, tf.float32) + np.log(self.trivial(self.schema))

    def finish(self, logits: tf.Tensor) -> tf.Tensor:
        return keras.activations.softmax(logits)

    def dense_targets(self, targets: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(
            tf.one_hot(targets - FIRST_ID, len(self.schema.tables[TARGET].counts)), 1
        )

    def sample_losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(self.dense_targets(targets) * tf.nn.log_softmax(logits), axis=1)

    @classmethod
    def trivial(cls, schema: Schema) -> np.ndarray:
        counts = np.array([schema.tables[TARGET].counts], np.float32)
        return counts / counts.sum()

    @classmethod
    def listed(cls, protocol: Protocol) -> int:
        """How many labels a prediction names."""
        return 1


class TaggingModel(PostModel):
    """A post has any number of tags."""

    task_name = "tagging"
    target = Target("tags", "multi", text_length=100)

    @property
    def validation(self) -> Validation:
        return Validation(self.headline(self.schema.protocol), "max", batch_size=512)

    @classmethod
    def figures(cls, protocol: Protocol, targets: tf.Tensor, outputs: tf.Tensor) -> Tensors:
        """A tag that training never saw counts as missed."""
        hits = hits_of(targets, outputs, protocol.k[-1])
        tags = tf.reduce_sum(tf.cast(tf.not_equal(targets, PADDING), tf.float32), axis=1)
        figures: Tensors = {}
        for k in protocol.k:
            found = tf.reduce_sum(hits[:, :k], axis=1)
            figures |= {f"precision@{k}": found / k, f"recall@{k}": found / tf.maximum(tags, 1)}
        return figures

    @classmethod
    def headline(cls, protocol: Protocol) -> str:
        return f"f1@{protocol.k[-1]}"

    @classmethod
    def gated_by(cls, protocol: Protocol) -> str:
        return f"recall@{protocol.k[-1]}"

    @classmethod
    def listed(cls, protocol: Protocol) -> int:
        return protocol.k[-1]


def hits_of(targets: tf.Tensor, outputs: tf.Tensor, k: int) -> tf.Tensor:
    """[B, k]: 1 where one of the best labels is a true one."""
    best = FIRST_ID + tf.math.top_k(outputs, min(k, outputs.shape[1])).indices
    return tf.cast(tf.reduce_any(tf.equal(best[:, :, None], targets[:, None]), 2), tf.float32)
