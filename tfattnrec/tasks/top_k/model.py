"""The base of models that are trained on clicks alone, and judged by their lists."""

from typing import Any, ClassVar

import numpy as np

from tfattnrec import metrics
from tfattnrec.backend import keras, tf
from tfattnrec.errors import InputError
from tfattnrec.layers.steps import ages
from tfattnrec.schema import PADDING, Feature, Protocol, Schema
from tfattnrec.tasks.candidates import CandidateModel
from tfattnrec.tasks.candidates.request import Request, RequestBuilder
from tfattnrec.tasks.candidates.shelf import NOWHERE
from tfattnrec.tasks.recommender import Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES
from tfattnrec.tasks.top_k.contest import contest

PAIRS_FOR_VALIDATION = 10**7
"""A model that is no dot product pays for each pair, so an epoch is judged on about this many."""


def list_metrics(protocol: Protocol) -> list[metrics.TopKMetric]:
    return [kind(k) for k in protocol.k for kind in (metrics.HitRate, metrics.MRR, metrics.NDCG)]


class TopKModel(CandidateModel):
    """Gives scores [B, N] that order items for one request, and are no probabilities.

    A score is the model's own plus a learned multiple of the item's log popularity. A request
    with nothing that the model knows, no user, clicks or people, is scored by popularity alone.
    """

    needs_history = True
    popularity_weight: ClassVar[float] = 1.0
    """At the start of training."""
    pairs_at_once = 4096

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.request_builder = RequestBuilder(schema, label_dropout=0, user_dropout=0)
        embedded = self.embeddings.features
        self._user_key = next((ids.key for ids in schema.of("user")[:1] if ids in embedded), None)
        if not (self._user_key or self.clicks_read or self._asks_people):
            raise InputError(
                f"{self.label()} knows only users' ids, so it needs user_embedding and users who "
                "come back, not sessions. Try a model that reads the history, such as nais."
            )
        self.counting = keras.layers.Dense(
            1,
            use_bias=False,
            kernel_initializer=keras.initializers.Constant(self.popularity_weight),
            dtype="float32",
        )
        self.of_user: keras.layers.Dense | None = None
        self.of_circumstances: keras.layers.Dense | None = None
        clicks = np.log1p(np.pad(self.shelf.clicks, (1, 0)))
        with tf.init_scope():
            self._popularity = tf.constant(clicks - clicks[1:].mean(), tf.float32)

    def training_losses(self, inputs: Tensors) -> tf.Tensor:
        """[B]"""
        raise NotImplementedError

    @property
    def features(self) -> list[Feature]:
        return [f for f in super().features if self.clicks_read or f.scope != "history"]

    # For subclasses.

    @property
    def knows_users(self) -> bool:
        return self._user_key is not None

    @property
    def _asks_people(self) -> bool:
        return self.source_kind in self.needs

    def user_vector(self, request: Request, width: int | None = None) -> tf.Tensor:
        """[B, D], of the user's id. It is zero if the model learns none."""
        width = width or self.item_width
        if self._user_key is None:
            return tf.zeros([tf.shape(request.activity)[0], width], self.compute_dtype)
        user = request.context[self._user_key]
        if user.shape[-1] == width:
            return user
        self.of_user = self.of_user or keras.layers.Dense(width, use_bias=False)
        return self.of_user(user)

    # What every score holds beside the model's own.

    def finish(self, request: Request, logits: tf.Tensor) -> tf.Tensor:
        items = request.item_vectors
        if (taste := self.circumstances(request, items.shape[-1])) is not None:
            logits += tf.cast(tf.linalg.matvec(items, taste), tf.float32)
        own, counted = self.shares(request)
        return own * logits + counted * self.popularity(request.inputs["candidates"])

    def circumstances(self, request: Request, width: int) -> tf.Tensor | None:
        """[B, width]: the user's and the request's features, as a taste in items."""
        fields = [field for key, field in request.context.items() if key != self._user_key]
        if not fields:
            return None
        self.of_circumstances = self.of_circumstances or keras.layers.Dense(width, use_bias=False)
        return self.of_circumstances(tf.concat(fields, axis=-1))

    def popularity(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._popularity, self.shelf.places(rows) - NOWHERE)

    def shares(self, request: Request) -> tuple[tf.Tensor, tf.Tensor]:
        """[B, 1] each: the factors on the model's own score, and on popularity."""
        inputs = request.inputs
        known = tf.zeros(tf.shape(inputs["user"]), tf.bool)
        if self._user_key:
            known |= self.embeddings.knows(inputs["user"], "user")
        if self.clicks_read:
            usable = self.embeddings.knows(inputs["history"], "item")
            read = request.clicks.mask & (ages(request.clicks.mask) <= self.clicks_read)
            known |= tf.reduce_any(usable & read, axis=1)
        if self._asks_people:
            known |= tf.reduce_any(inputs[SOURCES] != PADDING, axis=1)
        own = tf.cast(known, tf.float32)[:, None]
        return own, self.counting(own) + (1 - own)

    # Evaluation.

    def score_shelf(self, inputs: Tensors) -> tf.Tensor:
        """[B, I]: the score of every item that may be recommended, as `shelf.ids` lists them."""
        return self.score_in_slices(self.with_whole_shelf(inputs))

    def contest(self, inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """The targets' columns, and the scores of all that the protocol ranks them against."""
        protocol = self.schema.protocol
        scores = (self.score_in_slices if protocol.test_negatives else self.score_shelf)(inputs)
        return contest(scores, inputs, self.shelf, protocol)

    @property
    def validation(self) -> Validation:
        protocol = self.schema.protocol
        samples = max(PAIRS_FOR_VALIDATION // (protocol.test_negatives or self.shelf.size), 1000)
        return Validation(f"ndcg@{protocol.k[-1]}", "max", self.shelf.rows_at_once, samples)

    # Keras.

    def compile(self, optimizer: Any = None, loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """`metrics` are given each target's column and all scores, as `HitRate` takes them."""
        if loss is not None:
            raise InputError(f"Choose the loss as an option: {type(self).__name__}(loss=...).")
        super().compile(optimizer, loss, *args, **kwargs)

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        if kwargs.get("class_weight"):
            raise InputError("class_weight has no meaning here, as every sample is a click.")
        return super().fit(*args, **kwargs)

    def default_metrics(self) -> list[keras.metrics.Metric]:
        return list_metrics(self.schema.protocol)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Training ranks no catalogue, so it logs only the losses."""
        logs = super().train_step(data)
        return {tracker.name: logs[tracker.name] for tracker in self.trackers.losses}

    def compute_loss(self, data: Any, training: bool = False) -> tf.Tensor:
        """In evaluation, it is the cross-entropy of the targets that a list could hold."""
        inputs, _, weights = keras.utils.unpack_x_y_sample_weight(data)
        if training:
            losses = self.training_losses(inputs)
        else:
            targets, scores = self.contest(inputs)
            self.compiled_metrics.update_state(targets, scores, weights)
            own = tf.gather(scores, tf.maximum(targets, 0), batch_dims=1)
            losses = tf.where(targets == NOWHERE, 0.0, tf.reduce_logsumexp(scores, axis=1) - own)
        return (
            losses if weights is None else losses * tf.cast(tf.reshape(weights, [-1]), tf.float32)
        )
