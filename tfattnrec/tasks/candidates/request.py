"""A batch of requests as a model sees it: embedded, clicks apart from non-clicks."""

from typing import Any, NamedTuple

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Steps
from tfattnrec.layers.steps import ages, take
from tfattnrec.protocol import ABOVE, ABOVE_COUNT, ABSENT
from tfattnrec.schema import UNKNOWN, Schema
from tfattnrec.tasks.candidates.priors import ItemPrior, activity
from tfattnrec.tasks.candidates.times import Times
from tfattnrec.tasks.embeddings import Embeddings, Fields


class Request(NamedTuple):
    context: Fields
    """[B, width] for the user's id and features, and for the request's."""
    items: Fields
    """[B, N, width] for the candidates' ids and item features."""
    impressions: Fields
    """[B, N, width] for the features that a candidate has in this request only."""
    clicks: Steps
    """The newest clicks. A step is as wide as all of `items` together."""
    skips: Steps
    """The newest non-clicks."""
    activity: tf.Tensor
    """[B, A]: the history's size and click rates."""
    prior: tf.Tensor
    """[B, N, P]: each candidate's click rate and popularity."""
    times: Times
    above: Steps | None
    """The items shown above the candidates on their page, if the log has slots."""
    inputs: Fields
    """The batch as it came, encoded but not embedded."""

    @property
    def item_vectors(self) -> tf.Tensor:
        """[B, N, D]: all of `items`, side by side."""
        return tf.concat(list(self.items.values()), axis=-1)


class RequestBuilder(keras.layers.Layer):
    def __init__(
        self, schema: Schema, label_dropout: float, user_dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.label_dropout, self.user_dropout = schema, label_dropout, user_dropout
        self.item_prior = ItemPrior(schema)
        self.history_projection: keras.layers.Dense | None = None

    def call(self, inputs: Fields, embeddings: Embeddings, training: bool | None = None) -> Request:
        if training and self.user_dropout:
            inputs = inputs | self._forget_some_users(inputs)
        clicked, skipped, labels_known = self._split_history(inputs, training)
        lists = [(tf.where(mask), mask) for mask in (clicked, skipped)]
        occurrences = [tf.gather_nd(inputs["history"], positions) for positions, _ in lists]
        occurrences.append(tf.reshape(inputs["candidates"], [-1]))

        # Each item is embedded once, however often the batch holds it.
        distinct, inverse = tf.unique(tf.concat(occurrences, axis=0))
        *of_steps, of_candidates = tf.split(inverse, [tf.size(rows) for rows in occurrences], num=3)
        of_candidates = tf.reshape(of_candidates, tf.shape(inputs["candidates"]))
        fields = embeddings.look_up(distinct, "item")
        vectors = tf.concat(list(fields.values()), axis=-1)
        clicks, skips = (
            Steps(self._with_details(take(vectors, rows), at, inputs, embeddings), at, mask)
            for rows, (at, mask) in zip(of_steps, lists, strict=True)
        )
        prior = self.item_prior(
            inputs["candidates"], inputs.get("item_counts") if training else None
        )
        return Request(
            context=embeddings.look_up(inputs["user"], "user") | embeddings(inputs, "context"),
            items={key: take(field, of_candidates) for key, field in fields.items()},
            impressions=embeddings(inputs, "candidate"),
            clicks=clicks,
            skips=skips,
            activity=tf.cast(activity(clicked, skipped, labels_known, self.schema), vectors.dtype),
            prior=tf.cast(prior, vectors.dtype),
            times=self._times(inputs),
            above=self._above(inputs, embeddings) if self.schema.columns.slot else None,
            inputs=inputs,
        )

    def _times(self, inputs: Fields) -> Times:
        times = Times(*(tf.cast(inputs[name], tf.int64) for name in ("time", "history_times")))
        absent = tf.equal(times.history[:, 0], ABSENT) | self.schema.columns.positional
        return times.hidden(now=False, history=absent)

    def _above(self, inputs: Fields, embeddings: Embeddings) -> Steps:
        items = inputs[ABOVE]
        steps = Steps.pack(items, tf.sequence_mask(inputs[ABOVE_COUNT], tf.shape(items)[1]))
        steps = steps.select(steps.recency < self.schema.history_length)
        return steps.with_values(embeddings.joined(steps.values, "item"))

    def _forget_some_users(self, inputs: Fields) -> Fields:
        """A log has one first request for each user, too few to learn what to show a stranger."""
        forgotten = tf.random.uniform(tf.shape(inputs["user"])) < self.user_dropout
        return {
            "user": tf.where(forgotten, UNKNOWN, inputs["user"]),
            "history_length": tf.where(forgotten, 0, inputs["history_length"]),
        }

    def _split_history(
        self, inputs: Fields, training: bool | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Masks of the newest clicks and non-clicks, and whether the non-clicks are known."""
        labels = inputs["history_labels"]
        real = tf.sequence_mask(inputs["history_length"], tf.shape(labels)[1])
        known = tf.not_equal(labels[:, 0], ABSENT)
        clicked = real & (tf.not_equal(labels, 0) | ~known[:, None])
        if self.schema.negatives:
            known = tf.zeros_like(known)
        elif training:
            # Many requests list only clicks, so some training samples must look like that.
            known &= tf.random.uniform(tf.shape(known)) >= self.label_dropout
        skipped = real & ~clicked & known[:, None]
        return self._newest(clicked), self._newest(skipped), known

    def _newest(self, mask: tf.Tensor) -> tf.Tensor:
        return mask & (ages(mask) <= self.schema.history_length)

    def _with_details(
        self, items: tf.Tensor, positions: tf.Tensor, inputs: Fields, embeddings: Embeddings
    ) -> tf.Tensor:
        """Add each step's history features to its item's vector, which keeps the width."""
        features = embeddings.of("history")
        if not features:
            return items
        if self.history_projection is None:
            self.history_projection = keras.layers.Dense(items.shape[-1], use_bias=False)
        encoded = {f.key: tf.gather_nd(inputs[f.key], positions) for f in features}
        details = tf.concat(list(embeddings(encoded, "history").values()), axis=-1)
        return items + self.history_projection(details)
