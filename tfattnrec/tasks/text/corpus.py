"""The training reviews as constants, from which a sample's two documents are gathered."""

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.words import as_tensor, words_of
from tfattnrec.layers.embedding import within
from tfattnrec.schema import FIRST_ID, TEXT, UNKNOWN, Feature, Schema, Scope
from tfattnrec.tasks.rules import Tensors

SIDES: tuple[Scope, Scope] = ("user", "item")


class Corpus:
    """Reviews are numbered from 1, and 0 is an empty one."""

    def __init__(self, schema: Schema) -> None:
        reviews, text = schema.reviews, schema.feature(TEXT)
        assert reviews is not None
        self.per_document = reviews.per_document
        owners = {"user": (0, *reviews.users), "item": (0, *reviews.items)}
        vectors = reviews.vector_array()
        with tf.init_scope():
            self.texts, self.ratings = (
                as_tensor(("", *reviews.texts)),
                tf.constant((0.0, *reviews.ratings)),
            )
            self.vectors = tf.constant(np.pad(vectors, [(1, 0), (0, 0)])) if vectors.size else None
            self.owners = {side: tf.constant(owners[side]) for side in SIDES}
            self._read = read_reviews(self.texts, text, Encoder(schema, [text], ids=False))
            self._lists = {
                side: tf.constant(self._newest(owners[side], len(schema.catalogue(side).ids)))
                for side in SIDES
            }

    def documents(self, inputs: Tensors) -> Tensors:
        """The user's reviews and then the item's: `reviews` [B, 2R], and `read_reviews` of them.

        Neither has the user's review of this item, which all but states the rating.
        """
        lists = []
        for side, other in (SIDES, SIDES[::-1]):
            rows = within(inputs[side], self._lists[side].shape[0], UNKNOWN)
            numbers = tf.gather(self._lists[side], rows)
            is_own = tf.equal(tf.gather(self.owners[other], numbers), inputs[other][:, None])
            # The later ones close up, so that no gap shows where it was.
            order = tf.argsort(tf.cast(is_own, tf.float32), stable=True)[:, : self.per_document]
            lists.append(tf.gather(tf.where(is_own, 0, numbers), order, batch_dims=1))
        reviews = tf.ensure_shape(tf.concat(lists, axis=1), [None, 2 * self.per_document])
        return {"reviews": reviews} | {n: tf.gather(x, reviews) for n, x in self._read.items()}

    def _newest(self, owners: tuple[int, ...], ids: int) -> np.ndarray:
        """[rows, R + 1]"""
        lists, rows = np.zeros((FIRST_ID + ids, self.per_document + 1), np.int32), np.array(owners)
        places = pd.Series(rows).groupby(rows).cumcount().to_numpy()
        numbers = np.flatnonzero(places <= self.per_document)
        lists[rows[numbers], places[numbers]] = numbers
        return lists


def read_reviews(texts: tf.Tensor, text: Feature, encoder: Encoder) -> Tensors:
    """From texts [N], their `words` [N, W], and the number of each word's sentence."""
    words = words_of(texts, text.words)
    sentences = words.sentences.to_tensor(0, shape=[None, text.words])
    return {"words": encoder.rows_of(text, words), "sentences": sentences}
