"""The base of ranking models."""

import math
from typing import Any

from pydantic import Field

from tfattnrec import metrics
from tfattnrec.backend import keras, tf, tfrs
from tfattnrec.errors import InputError
from tfattnrec.protocol import ABOVE, ABOVE_COUNT
from tfattnrec.schema import EVENT_SCOPES, UNKNOWN, Schema
from tfattnrec.tasks.ranking.request import Request, RequestBuilder
from tfattnrec.tasks.recommender import PerSampleLoss, Recommender, Scores


class RankingModel(Recommender):
    """Gives click probabilities [B, N] for N candidates that share one history.

    A subclass writes `score`. What does not depend on the candidate belongs in `encode_context`,
    and what does not depend on the user in `encode_candidates`.

    The logits start from the base rate and the item's own click rate, so a subclass learns only
    what counting misses.
    """

    task_name = "ranking"

    class Options(Recommender.Options):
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

    def encode_context(self, request: Request) -> Any:
        """Runs once per request."""
        return request

    def encode_candidates(self, request: Request) -> Any:
        """Runs once per candidate."""
        return request

    def score(self, context: Any, candidates: Any) -> Scores:
        raise NotImplementedError

    def call(
        self, inputs: dict[str, Any], training: bool | None = None, return_attention: bool = False
    ) -> tf.Tensor | tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """Probabilities [B, N] and, if asked for, the model's named attention weights."""
        request = self.request_builder(inputs, self.embeddings, training=training)
        scores = self.score(self.encode_context(request), self.encode_candidates(request))
        counted = self.counting(request.prior[..., :1])[..., 0]
        # Keras' sigmoid remembers its logits, and Keras' cross-entropy then works on those.
        probabilities = keras.activations.sigmoid(counted + tf.cast(scores.logits, tf.float32))
        if not return_attention:
            return probabilities
        return probabilities, {
            name: _for_each_candidate(weights, tf.shape(probabilities)[1])
            for name, weights in scores.attention.items()
        }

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
        return super().fit(*args, **kwargs)

    def default_metrics(self) -> list[keras.metrics.Metric]:
        return [metrics.AUC(), metrics.LogLoss(), metrics.F1(), metrics.CalibrationError()]

    def compute_loss(self, data: Any, training: bool = False) -> tf.Tensor:
        """The loss of each sample, [B]."""
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        probabilities = self(inputs, training=training)
        self.compiled_metrics.update_state(labels, probabilities, weights)
        if not training and "group" in inputs:
            gauc, request_auc = self.trackers.whole_set
            gauc.update_state(labels, probabilities, inputs["group"])
            request_auc.update_state(labels, self.at_first_request(inputs), inputs["group"])
        return self.trackers.task(labels, probabilities, sample_weight=weights)

    def at_first_request(self, inputs: dict[str, Any]) -> tf.Tensor:
        """The probabilities if all of a user's rows had come in their first request."""
        return self({**inputs, **inputs["first_request"]}, training=False)

    def example_inputs(self) -> dict[str, tf.Tensor]:
        inputs = {
            "user": tf.constant([UNKNOWN]),
            "time": tf.constant([1], tf.int64),
            "candidates": tf.constant([[UNKNOWN]]),
            "history": tf.constant([[UNKNOWN]]),
            "history_length": tf.constant([1]),
            "history_labels": tf.constant([[1]]),
            "history_times": tf.constant([[0]], tf.int64),
        }
        if self.schema.columns.slot:
            inputs |= {ABOVE: tf.constant([[UNKNOWN]]), ABOVE_COUNT: tf.constant([1])}
        for feature in self.schema.of(*EVENT_SCOPES):
            shape = [1] if feature.scope == "context" else [1, 1]
            shape += [] if feature.kind == "categorical" else [feature.size]
            inputs[feature.key] = tf.fill(shape, UNKNOWN if feature.is_text else 0.0)
        return inputs


def _for_each_candidate(weights: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(
        weights, tf.tensor_scatter_nd_update(tf.shape(weights), [[1]], [candidates])
    )
