"""A graph as constants, from which a batch's neighbours are taken."""

from typing import Any

import numpy as np

from tfattnrec.backend import keras, tf
from tfattnrec.data.hashing import mix
from tfattnrec.protocol import ABSENT
from tfattnrec.schema import PADDING, Links

_NEVER = np.iinfo(np.int64).max
_RANKS = 2**32
"""A link's key is its owner times this, plus the rank of its time."""


class Neighbours(keras.layers.Layer):
    """Two binary searches find a row's links, so the cost follows the batch and not the graph.

    Every method takes catalogue rows of any shape and their times in seconds, and sees only links
    that are strictly earlier. An `ABSENT` time sees all. Results have a last axis of `count`, with
    `PADDING` where there are fewer links.
    """

    def __init__(self, links: Links | None, reverse: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        assert links is not None
        owners, others, times = links.arrays()
        owners, others = (others, owners) if reverse else (owners, others)
        # By a hash, links of one time favour no ids.
        order = np.lexsort((mix(owners, others), times, owners))
        moments, ranks = np.unique(times[order], return_inverse=True)
        keys = owners[order].astype(np.int64) * _RANKS + ranks
        with tf.init_scope():  # Each ends in a spare value, for a graph without links.
            self._moments, self._keys, self._times = (
                tf.constant(np.append(each, _NEVER)) for each in (moments, keys, times[order])
            )
            self._others = tf.constant(np.append(others[order], PADDING), tf.int32)

    def call(
        self, rows: tf.Tensor, times: tf.Tensor, count: int, training: bool | None = None
    ) -> tf.Tensor:
        """Training draws among all links without replacement. Inference takes the newest."""
        start, end = self._range(rows, times)
        size, steps = end - start, tf.range(count)
        first = tf.random.uniform(tf.shape(start), 0, 2**30, tf.int32) if training else 0
        places = end - 1 - (first + steps) % tf.maximum(size, 1)
        return self._at(places, steps < size)

    def newest(self, rows: tf.Tensor, times: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The neighbours, oldest first, and the times of their links."""
        start, end = self._range(rows, times)
        places = end - count + tf.range(count)
        return self._at(places, places >= start), tf.gather(self._times, tf.maximum(places, 0))

    def has_any(self, rows: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
        start, end = self._range(rows, times)
        return (end > start)[..., 0]

    def _range(self, rows: tf.Tensor, times: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        times = tf.cast(times, tf.int64)
        rank = _search(self._moments, tf.where(times == ABSENT, _NEVER, times))
        base = tf.cast(rows, tf.int64) * _RANKS
        return _search(self._keys, base)[..., None], _search(
            self._keys, base + tf.cast(rank, tf.int64)
        )[..., None]

    def _at(self, places: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        return tf.where(real, tf.gather(self._others, tf.maximum(places, 0)), PADDING)


def _search(ordered: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    places = tf.searchsorted(ordered, tf.reshape(values, [-1]))
    return tf.ensure_shape(tf.reshape(places, tf.shape(values)), values.shape)
