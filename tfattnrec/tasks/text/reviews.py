"""The skeleton of models that rate from reviews: a user's document, an item's, and a head."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.data.text_roles import Target
from tfattnrec.layers import Steps
from tfattnrec.schema import TARGET, UNKNOWN, Protocol, Schema, Scope
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.recommender import Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.corpus import SIDES, Corpus
from tfattnrec.tasks.text.model import Encoded, TextModel

_BIAS_SPEED = 24.0
"""A bias gets one step for each of its few ratings, and must keep up with the words' weights."""


class Document(NamedTuple):
    """What a user wrote, or what was written of an item: R reviews of W words, newest first."""

    scope: Scope
    rows: tf.Tensor
    """[B]: its owner's, in the catalogue."""
    words: Steps
    """Embedded, with review after review in one row of R x W columns."""
    numbers: tf.Tensor
    """[B, R, W]: those of the words' sentences, within their reviews."""
    vectors: tf.Tensor | None
    """[B, R, F]: the reviews as a pretrained encoder gave them, if there was one."""

    def sentences(self) -> tuple[Steps, Steps]:
        """The words with a row for each sentence, and the sentences as steps of the document."""
        words, (_, reviews, width) = self.words, self.numbers.shape
        apart = self.numbers + width * tf.range(reviews)[:, None]
        numbers = words.pick(tf.reshape(apart, [-1, reviews * width]))
        return words.split(tf.not_equal(numbers, words.shifted(numbers, -1)), compact=True)

    def reviews(self) -> Steps:
        """Each as the mean of its words, in R columns."""
        words, (_, reviews, width) = self.words, self.numbers.shape
        mask = tf.reshape(words.mask, [-1, width])
        means = Steps(words.values, tf.where(mask), mask).mean()
        real = tf.reshape(tf.reduce_any(mask, axis=1), [-1, reviews])
        return Steps.pack(tf.reshape(means, [-1, reviews, words.values.shape[-1]]), real)


class RatingModel(TextModel):
    """A subclass writes `rate`. Its inputs are a `user` and an `item` [B], as catalogue rows.

    Ratings start from their mean and the two biases, so a subclass learns only what those miss.
    """

    task_name = "rating"
    target = Target("rating", "numeric", text_length=64)
    learning_rate = 0.001

    class Options(TextModel.Options):
        biases: bool = Field(True, description="Learn a bias for each user and each item.")
        id_penalty: float = Field(
            0.1, ge=0, description="The mini-batch-aware penalty on users' and items' own weights."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.corpus, options = Corpus(schema), self.options
        penalty = options.id_penalty * _BIAS_SPEED**2
        self.biases = (
            Embeddings(schema, self._ids, 1, 0.0, penalty, 0.0) if options.biases else None
        )

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        """[B, 1], in standard deviations of the ratings, and the named attention weights.

        Those of `words`, `sentences` or `reviews` are a pair, in the columns of each side's steps.
        """
        raise NotImplementedError

    def new_profiles(self, width: int) -> Embeddings:
        """A vector for each user and each item, as `joined(document.rows, document.scope)`."""
        options = self.options
        return Embeddings(self.schema, self._ids, width, options.id_dropout, options.id_penalty)

    @property
    def _ids(self) -> list[Any]:
        return [self.schema.of(side)[0].model_copy(update={"width": None}) for side in SIDES]

    def example_inputs(self) -> Tensors:
        return {side: tf.constant([UNKNOWN]) for side in SIDES}

    def completed(self, inputs: Tensors) -> Tensors:
        return inputs if "words" in inputs else inputs | self.corpus.documents(inputs)

    def encode(self, inputs: Tensors) -> Encoded:
        count, vectors = self.corpus.per_document, self.corpus.vectors
        parts = (inputs[name] for name in ("words", "sentences", "reviews"))
        halves = ((part[:, :count], part[:, count:]) for part in parts)
        documents = [
            Document(
                side,
                inputs[side],
                self.embedded(tf.reshape(words, [-1, words.shape[1] * words.shape[2]])),
                numbers,
                None
                if vectors is None
                else tf.cast(tf.gather(vectors, reviews), self.compute_dtype),
            )
            for side, words, numbers, reviews in zip(SIDES, *halves, strict=True)
        ]
        ratings, attention = self.rate(*documents)
        for name, like in (("words", "words"), ("sentences", "words"), ("reviews", "reviews")):
            if name in attention:
                both = tf.concat(attention[name], axis=1)
                attention[name] = tf.reshape(both, [-1, *inputs[like].shape[1:]])
        return ratings, attention

    def head(self, encoded: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        if self.biases is None:
            return encoded
        return encoded + _BIAS_SPEED * sum(self.biases.joined(inputs[s], s) for s in SIDES)

    def finish(self, logits: tf.Tensor) -> tf.Tensor:
        rating, reviews = self.schema.feature(TARGET), self.schema.reviews
        assert reviews is not None
        return tf.clip_by_value(rating.mean + rating.std * logits, *reviews.scale)

    def dense_targets(self, targets: tf.Tensor) -> tf.Tensor:
        return targets

    def sample_losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        rating = self.schema.feature(TARGET)
        return tf.square(logits - (targets - rating.mean) / rating.std)[:, 0]

    @property
    def validation(self) -> Validation:
        return Validation("rmse", "min", batch_size=256)

    @classmethod
    def figures(cls, protocol: Protocol, targets: tf.Tensor, outputs: tf.Tensor) -> Tensors:
        errors = (outputs - tf.cast(targets, outputs.dtype))[:, 0]
        return {"mse": tf.square(errors), "mae": tf.abs(errors)}

    @classmethod
    def headline(cls, protocol: Protocol) -> str:
        return "rmse"

    @classmethod
    def gated_by(cls, protocol: Protocol) -> str:
        return "mse"

    @classmethod
    def trivial(cls, schema: Schema) -> np.ndarray:
        return np.array([schema.feature(TARGET).mean], np.float32)
