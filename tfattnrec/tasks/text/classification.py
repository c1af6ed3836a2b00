"""The base of models that give a text one class, and may learn that in another domain first."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.data.text_roles import Target
from tfattnrec.errors import InputError
from tfattnrec.schema import FIRST_ID, Protocol, Schema
from tfattnrec.tasks.recommender import Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.posts import PostModel, hits_of


class ClassificationModel(PostModel):
    """With a target domain, it learns from the others first, and is then held near that result."""

    task_name = "classification"
    target = Target("label", "categorical", text_length=200)

    class Options(PostModel.Options):
        transfer: Literal["fine-tune", "pooled", "source-only", "target-only"] = Field(
            "fine-tune", description="Which domains it learns from, if there are several."
        )
        transfer_penalty: float = Field(
            0.01,
            ge=0,
            description="On the squared distance of fine-tuned weights from their start.",
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        if self.options.transfer == "source-only" and not schema.columns.target_domain:
            raise InputError("`transfer=source-only` needs several domains, and --target-domain.")
        self.trackers.anchors = []

    def stages(self, training: Any) -> Iterator[Any]:
        transfer = self.options.transfer
        if transfer == "pooled" or not self.schema.columns.target_domain:
            yield training
            return
        if transfer != "target-only":
            yield training.source()
        if transfer == "target-only":
            yield training.target()
        elif transfer == "fine-tune" and len(target := training.target()):
            self.anchor()
            yield target

    def anchor(self) -> None:
        """From now on, training pays for moving any weight but the labels' from where it is."""
        self.build()
        free = {id(w) for table in (self.label_vectors, self.label_biases) for w in table.weights}
        held = (weight for weight in self.trainable_weights if id(weight) not in free)
        self.trackers.anchors = [(weight, tf.constant(weight.numpy())) for weight in held]
        self.train_function = None  # It was traced without them.

    def training_losses(
        self, encoded: tf.Tensor, logits: tf.Tensor, inputs: Tensors, targets: tf.Tensor
    ) -> tf.Tensor:
        strength = self.options.transfer_penalty
        for weight, start in self.trackers.anchors if strength else ():
            self.add_loss(strength * tf.reduce_sum(tf.square(tf.cast(weight, start.dtype) - start)))
        return self.sample_losses(logits, targets)

    @property
    def validation(self) -> Validation:
        return Validation("log_loss", "min", batch_size=512)

    @classmethod
    def figures(cls, protocol: Protocol, targets: tf.Tensor, outputs: tf.Tensor) -> Tensors:
        """A class that training never saw has the probability 0."""
        own = tf.reduce_sum(
            tf.one_hot(targets[:, 0] - FIRST_ID, outputs.shape[1]) * outputs, axis=1
        )
        return {
            "accuracy": hits_of(targets, outputs, 1)[:, 0],
            "log_loss": -tf.math.log(tf.maximum(own, keras.backend.epsilon())),
        }

    @classmethod
    def headline(cls, protocol: Protocol) -> str:
        return "accuracy"

    gated_by = headline
