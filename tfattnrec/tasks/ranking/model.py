"""The base of ranking models."""

import math
from collections.abc import Callable
from typing import Any

from pydantic import Field

from tfattnrec import metrics
from tfattnrec.backend import keras, tf, tfrs
from tfattnrec.errors import InputError
from tfattnrec.layers import replicas
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates import CandidateModel
from tfattnrec.tasks.candidates.model import Search
from tfattnrec.tasks.candidates.request import Request, RequestBuilder
from tfattnrec.tasks.recommender import PerSampleLoss, Validation
from tfattnrec.tasks.rules import Tensors


class RankingModel(CandidateModel):
    """Gives click probabilities [B, N] for N candidates that share one history.

    The logits start from the base rate and the item's own click rate, so a subclass learns only
    what counting misses.
    """

    task_name = "ranking"

    class Options(CandidateModel.Options):
        label_dropout: float = Field(
            0.15,
            ge=0,
            le=1,
            description="The share of training samples whose history lists only its clicks.",
        )
        user_dropout: float = Field(
            0.1,
            ge=0,
            lt=1,
            description="The share of training samples shown as from a new user with no history.",
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.request_builder = RequestBuilder(
            schema, self.options.label_dropout, self.options.user_dropout
        )
        self.counting = keras.layers.Dense(
            1,
            kernel_initializer=keras.initializers.Ones(),
            bias_initializer=keras.initializers.Constant(
                math.log(schema.base_rate / (1 - schema.base_rate))
            ),
            dtype="float32",
        )

    @property
    def why_no_probabilities(self) -> str | None:
        if not (negatives := self.schema.negatives):
            return None
        return (
            f"The log has no non-clicks, so each click was trained against {negatives} sampled "
            "items. Scores lie between 0 and 1, but their level follows from that sampling."
        )

    def finish(self, request: Request, logits: tf.Tensor) -> tf.Tensor:
        # Keras' sigmoid remembers its logits, and Keras' cross-entropy then works on those.
        return keras.activations.sigmoid(self.offset(request) + logits)

    def offset(self, request: Request) -> tf.Tensor:
        """[B, N]: what is added to the model's own logits."""
        shift = tf.cast(request.inputs.get("logit_shift", 0.0), tf.float32)
        return self.counted(request.prior) + shift

    def counted(self, prior: tf.Tensor) -> tf.Tensor:
        """[B, N]: the part of the logits that comes from the base rate and the item's own."""
        return self.counting(prior[..., :1])[..., 0]

    def search(self, score: Callable[[Tensors], tf.Tensor], frozen: bool) -> Search:
        """Against negatives drawn by popularity a model learns all but that, so lists add it."""
        if not (self.schema.negatives and self.schema.negative_sampling == "popularity"):
            return super().search(score, frozen)
        popularity = (self.shelf.clicks / self.shelf.clicks.mean()).astype("float32")

        def as_against_uniform_negatives(inputs: Tensors) -> tf.Tensor:
            chance = score(inputs)
            return chance * popularity / (chance * popularity + (1 - chance))

        return super().search(as_against_uniform_negatives, frozen)

    @property
    def validation(self) -> Validation:
        return Validation("log_loss", "min", batch_size=1024)

    def compile(self, optimizer: Any = None, loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """The defaults are row-sparse Adam and log loss."""
        super().compile(optimizer, loss, *args, **kwargs)
        self.trackers.task = tfrs.tasks.Ranking(PerSampleLoss(loss or "binary_crossentropy"))
        self.trackers.whole_set = [metrics.GroupAUC("gauc"), metrics.GroupAUC("request_auc")]

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        if self.schema.negatives and kwargs.get("class_weight"):
            raise InputError(
                "class_weight cannot tell a positive from its sampled negatives, as they share "
                "a sample. Change `negatives` instead."
            )
        if self.schema.columns.weight and kwargs.get("class_weight"):
            raise InputError("These samples have weights. Put the class weights into that column.")
        return super().fit(*args, **kwargs)

    def default_metrics(self) -> list[keras.metrics.Metric]:
        return [metrics.AUC(), metrics.LogLoss(), metrics.F1(), metrics.CalibrationError()]

    def compute_loss(self, data: Any, training: bool = False) -> tf.Tensor:
        """The loss of each sample, [B]."""
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if "kept_negatives" in inputs:
            # Down-sampling raises the odds of a click by a known factor. It is applied for the
            # loss alone, so the model itself learns the odds of the whole log.
            inputs = inputs | {"logit_shift": -tf.math.log(inputs["kept_negatives"])[:, None]}
        probabilities, further = self(inputs, training=training, labels=labels)
        self.compiled_metrics.update_state(labels, probabilities, weights)
        if not training and "group" in inputs:
            gauc, request_auc = self.trackers.whole_set
            # A user's rows may lie with several workers. Rows that come twice change no AUC.
            rows = [labels, inputs["group"], probabilities, self.at_first_request(inputs)]
            rows += [] if weights is None else [weights]
            outcomes, groups, own, first, *weighted = replicas.joined(rows)
            gauc.update_state(outcomes, own, groups, *weighted)
            request_auc.update_state(outcomes, first, groups, *weighted)
        losses = self.trackers.task(labels, probabilities, sample_weight=weights)
        scale = 1.0 if weights is None else tf.cast(tf.reshape(weights, [-1]), tf.float32)
        return losses + scale * further

    def at_first_request(self, inputs: dict[str, Any]) -> tf.Tensor:
        """The probabilities if all of a user's rows had come in their first request."""
        return self({**inputs, **inputs["first_request"]}, training=False)
