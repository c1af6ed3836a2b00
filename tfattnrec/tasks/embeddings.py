"""A schema's features as vectors, for the models of every task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tfattnrec.backend import keras, tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.log import missing_values
from tfattnrec.layers import IdDropout, RegularizedEmbedding
from tfattnrec.layers.embedding import within
from tfattnrec.schema import CATALOGUE_SCOPES, FIRST_ID, PADDING, UNKNOWN, Feature, Schema, Scope

Fields = dict[str, tf.Tensor]
"""One vector for each feature, by the feature's key."""

_NEW_ITEMS: ContextVar[Fields] = ContextVar("new_items")


@contextmanager
def with_new_items(features: Fields) -> Iterator[None]:
    """In this block the catalogue of items goes on with more rows, which have these features.

    They are encoded, one row for each item. A model may look items up anywhere, in tables of its
    own too, so they are not passed as an argument that it would have to hand on.
    """
    token = _NEW_ITEMS.set(features)
    try:
        yield
    finally:
        _NEW_ITEMS.reset(token)


def new_items() -> Fields:
    """What `with_new_items` was given. Outside it, and so in training, there is nothing."""
    return _NEW_ITEMS.get({})


class Embeddings(keras.layers.Layer):
    """Embeds encoded features, and looks up the fixed features of users and items."""

    def __init__(
        self,
        schema: Schema,
        features: Sequence[Feature],
        width: int,
        id_dropout: float,
        regularization: float,
        spread: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.features, self.id_dropout = schema, tuple(features), id_dropout
        self.tables = {
            key: RegularizedEmbedding(
                np.pad(np.array(table.counts, np.int64), (FIRST_ID, 0)),
                table.width or width,
                regularization,
                UNKNOWN,
                spread=spread,
                name=key,
            )
            for key, table in schema.tables.items()
            if any(feature.table == key for feature in features)
        }
        self.projections = {
            feature.key: keras.layers.Dense(
                feature.width or width,
                kernel_initializer=keras.initializers.VarianceScaling(0.01),
                name=feature.key,
            )
            for feature in features
            if not feature.is_text
        }
        self.drop_ids = IdDropout(id_dropout, UNKNOWN)
        self._catalogues = EncodedCatalogues(
            schema, [f for scope in CATALOGUE_SCOPES for f in self.of(scope)]
        )

    def call(self, inputs: Fields, scope: Scope, training: bool | None = None) -> Fields:
        """The vectors of one scope's features, which `inputs` holds in encoded form."""
        return {f.key: self._embed(f, inputs[f.key], training) for f in self.of(scope)}

    def look_up(self, rows: tf.Tensor, scope: Scope, training: bool | None = None) -> Fields:
        """The vectors of the users or items at the given catalogue rows."""
        return self(
            {f.key: self.encoded(f, rows) for f in self.of(scope)}, scope, training=training
        )

    def encoded(self, feature: Feature, rows: tf.Tensor) -> tf.Tensor:
        """A fixed feature at catalogue rows, before it is embedded."""
        return self._catalogues.gather(feature, rows)

    def has(self, feature: Feature, rows: tf.Tensor) -> tf.Tensor:
        """Whether the ids at these catalogue rows have a value of it that training knows."""
        values = self.encoded(feature, rows)
        known = values > UNKNOWN if feature.is_text else ~tf.math.is_nan(values)
        return tf.reduce_any(known, list(range(rows.shape.rank, values.shape.rank)))

    def joined(self, rows: tf.Tensor, scope: Scope, training: bool | None = None) -> tf.Tensor:
        """The same, side by side."""
        return tf.concat(list(self.look_up(rows, scope, training).values()), axis=-1)

    def knows(self, rows: tf.Tensor, scope: Scope) -> tf.Tensor:
        """Whether the ids at these catalogue rows have features, or vectors of their own."""
        ids, *features = self.of(scope)
        if features:
            return within(rows, self._catalogues.size(ids), UNKNOWN) > UNKNOWN
        return self.has(ids, rows)

    def of_ids(self, key: str, rows: tf.Tensor) -> tf.Tensor:
        """A vector for each of some rows of one table."""
        return self.tables[key](self.drop_ids(rows))

    def of(self, scope: Scope) -> list[Feature]:
        return [feature for feature in self.features if feature.scope == scope]

    def _embed(self, feature: Feature, encoded: tf.Tensor, training: bool | None) -> tf.Tensor:
        if feature.kind == "categorical":
            return self.of_ids(str(feature.table), encoded)
        if feature.is_text:
            return self._mean_of_values(feature, encoded, training)
        if feature.parts:
            encoded = _mean_of_components(encoded)
        encoded = tf.ensure_shape(encoded, [*encoded.shape[:-1], feature.size])
        missing = tf.math.is_nan(encoded) | self._dropped(encoded, training)
        absent = tf.cast(tf.reduce_all(missing, axis=-1, keepdims=True), encoded.dtype)
        numbers = tf.where(missing, tf.zeros_like(encoded), encoded)
        return self.projections[feature.key](tf.concat([numbers, absent], axis=-1))

    def _mean_of_values(self, feature: Feature, ids: tf.Tensor, training: bool | None) -> tf.Tensor:
        """A cell without values is a zero vector."""
        present = tf.not_equal(ids, PADDING) & ~self._dropped(ids, training)
        vectors = self.of_ids(str(feature.table), ids)
        weights = tf.cast(present, vectors.dtype)[..., None]
        return tf.reduce_sum(vectors * weights, -2) / tf.maximum(tf.reduce_sum(weights, -2), 1)

    def _dropped(self, cells: tf.Tensor, training: bool | None) -> tf.Tensor:
        """Whole cells to hide, since a request may leave any feature out."""
        if not training:
            return tf.constant(False)
        return tf.random.uniform(tf.shape(cells)[:-1])[..., None] < self.id_dropout


def _mean_of_components(encoded: tf.Tensor) -> tf.Tensor:
    """An item without components gets NaN, as a missing vector has."""
    present = tf.cast(~tf.math.is_nan(encoded), encoded.dtype)
    return tf.reduce_sum(tf.math.multiply_no_nan(encoded, present), -2) / tf.reduce_sum(present, -2)


class EncodedCatalogues:
    """Constants, not weights: they follow from the schema, which may gain items after training."""

    def __init__(self, schema: Schema, features: Sequence[Feature]) -> None:
        self._columns = {}
        with tf.init_scope():
            encoder = Encoder(schema, features, ids=False)
            for feature in features:
                raw = schema.catalogue(feature.scope).values(feature)
                raw = np.concatenate([missing_values(feature, FIRST_ID), raw])
                self._columns[feature.key] = tf.constant(encoder.array(feature, raw))

    def size(self, feature: Feature) -> tf.Tensor | int:
        """The number of rows, with those of new items."""
        size, new = self._columns[feature.key].shape[0], self._new(feature)
        return size if new is None else size + tf.shape(new)[0]

    def gather(self, feature: Feature, rows: tf.Tensor) -> tf.Tensor:
        column, new = self._columns[feature.key], self._new(feature)
        size = column.shape[0]
        values = tf.gather(column, within(rows, size, UNKNOWN))
        if new is None:
            return values
        # Joining the two tables instead would copy the whole catalogue for each request.
        at = tf.where(rows >= size)
        new = tf.gather(new, tf.gather_nd(rows, at) - size)
        if feature.kind == "multi":
            values, new = _at_least(values, tf.shape(new)[-1]), _at_least(new, column.shape[-1])
        return tf.tensor_scatter_nd_update(values, at, new)

    @staticmethod
    def _new(feature: Feature) -> tf.Tensor | None:
        return new_items().get(feature.key) if feature.scope == "item" else None


def _at_least(cells: tf.Tensor, width: tf.Tensor | int) -> tf.Tensor:
    """Multi-valued cells, padded to this many values."""
    lacking = tf.maximum(width - tf.shape(cells)[-1], 0)
    paddings = [[0, 0]] * (cells.shape.rank - 1) + [[0, lacking]]
    return tf.pad(cells, paddings, constant_values=PADDING)
