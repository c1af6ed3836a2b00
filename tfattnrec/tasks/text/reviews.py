"""The skeleton of models that rate from reviews: a user's document, an item's, and a head."""

from typing import Any, NamedTuple

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.schema import TEXT, Feature, Schema, Scope
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.corpus import SIDES, Corpus
from tfattnrec.tasks.text.model import Encoded, TextOptions
from tfattnrec.tasks.text.ratings import RatingModel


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


class ReviewModel(RatingModel):
    """A subclass writes `rate`."""

    needs = ("reviews",)

    class Options(TextOptions, RatingModel.Options):
        pass

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.corpus = Corpus(schema)

    @property
    def features(self) -> list[Feature]:
        return [self.schema.feature(TEXT)]

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        """[B, 1], in standard deviations of the ratings, and the named attention weights.

        Those of `words`, `sentences` or `reviews` are a pair, in the columns of each side's steps.
        """
        raise NotImplementedError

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
