"""Raw values to what a model takes. Training and the export run this same TensorFlow code."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.words import Words, words_of
from tfattnrec.protocol import MAX_VALUES
from tfattnrec.schema import FIRST_ID, PADDING, UNKNOWN, Feature, Schema
from tfattnrec.values import SEPARATOR, WHOLE_FLOAT


class Lookup(tf.Module):
    """Text to row numbers, through a vocabulary or else by hashing."""

    def __init__(self, values: Sequence[str] | None, buckets: int = 0) -> None:
        super().__init__()
        self._buckets = buckets
        self._table = None
        if values:
            rows = tf.range(FIRST_ID, FIRST_ID + len(values))
            keys = tf.constant(np.array(values, dtype=object))
            self._table = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(keys, rows), UNKNOWN
            )

    def __call__(self, text: tf.Tensor) -> tf.Tensor:
        text = tf.strings.regex_replace(text, WHOLE_FLOAT, r"\1")
        if self._table is not None:
            return self._table.lookup(text)
        if not self._buckets:
            return tf.fill(tf.shape(text), UNKNOWN)
        bucket = tf.cast(tf.strings.to_hash_bucket_fast(text, self._buckets), tf.int32)
        return tf.where(tf.equal(text, ""), UNKNOWN, FIRST_ID + bucket)


class Encoder(tf.Module):
    """Encodes ids as catalogue rows, and features as table rows or standardised numbers.

    A categorical feature keeps its shape. The other kinds gain a last axis, which holds a cell's
    values or words (then padding) or its numbers (NaN where missing).
    """

    def __init__(self, schema: Schema, features: Sequence[Feature], ids: bool = True) -> None:
        super().__init__()
        with tf.init_scope():
            if ids:
                self.users, self.items = Lookup(schema.users.ids), Lookup(schema.items.ids)
                self.members = Lookup(schema.members.ids)
            tables = {f.table: schema.tables[f.table] for f in features if f.table}
            self._lookups = {key: Lookup(t.values, len(t.counts)) for key, t in tables.items()}

    def __call__(self, feature: Feature, raw: tf.Tensor) -> tf.Tensor:
        if feature.table is None:
            numbers = raw if feature.kind == "vector" else raw[..., None]
            # asinh leaves ordinary values almost alone and tames outliers.
            scaled = tf.asinh((numbers - feature.mean) / feature.std)
            return tf.where(tf.math.is_finite(scaled), scaled, np.nan)
        lookup = self._lookups[feature.table]
        if feature.kind == "categorical":
            return lookup(raw)
        if feature.kind == "text":
            words = words_of(tf.reshape(raw, [-1]), feature.words, feature.hashtags)
            rows = self.rows_of(feature, words)
        else:
            values = tf.strings.split(tf.reshape(raw, [-1]), SEPARATOR)[:, :MAX_VALUES]
            rows = tf.where(tf.equal(values.flat_values, ""), PADDING, lookup(values.flat_values))
            rows = values.with_flat_values(rows).to_tensor(PADDING)
        rows = tf.reshape(rows, tf.concat([tf.shape(raw), tf.shape(rows)[1:]], axis=0))
        return tf.ensure_shape(rows, raw.shape.concatenate([feature.words or None]))

    def rows_of(self, feature: Feature, words: Words) -> tf.Tensor:
        """[texts, W]"""
        rows = self._lookups[feature.key](words.plain.flat_values)
        return words.plain.with_flat_values(rows).to_tensor(PADDING, shape=[None, feature.words])

    def array(self, feature: Feature, raw: np.ndarray) -> np.ndarray:
        """Encode a column in memory."""
        if not feature.is_text:
            return self(feature, tf.constant(raw)).numpy()
        codes, distinct = pd.factorize(raw)
        return self(feature, tf.constant(np.asarray(distinct, object), tf.string)).numpy()[codes]


def look_up(lookup: Lookup, ids: pd.Series) -> np.ndarray:
    """The rows of a column of ids in memory."""
    codes, distinct = pd.factorize(ids)
    return lookup(tf.constant(np.asarray(distinct, object), tf.string)).numpy()[codes]
