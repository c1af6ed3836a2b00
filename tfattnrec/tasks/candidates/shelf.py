"""The items that may be recommended: those that the training part holds."""

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.layers.embedding import within
from tfattnrec.schema import FIRST_ID, UNKNOWN, Schema
from tfattnrec.tasks.candidates.slices import rows_at_once
from tfattnrec.tasks.rules import Tensors

NOWHERE = -1


class Shelf:
    """Scores of the whole catalogue have one column, or place, for each item on the shelf.

    Padding, the unknown id and items without training events have no place, so they can never be
    recommended, and as targets they are misses.
    """

    def __init__(self, schema: Schema) -> None:
        trained = np.flatnonzero(schema.items.events)
        self.size, self.rows_at_once = len(trained), rows_at_once(len(trained))
        self.ids = schema.items.id_array()[trained]
        self.clicks = np.array(schema.items.clicks)[trained]
        places = np.full(FIRST_ID + len(schema.items.ids), NOWHERE, np.int32)
        places[FIRST_ID + trained] = range(self.size)
        with tf.init_scope():
            self.rows = tf.constant(FIRST_ID + trained, tf.int32)
            self._places = tf.constant(places)

    def places(self, rows: tf.Tensor) -> tf.Tensor:
        """Of catalogue rows, or `NOWHERE`."""
        return tf.gather(self._places, within(rows, self._places.shape[0], UNKNOWN))

    def seen(self, inputs: Tensors) -> tf.Tensor:
        """[B, T]: the places of each history's items, clicked or not, and else `NOWHERE`."""
        real = tf.sequence_mask(inputs["history_length"], tf.shape(inputs["history"])[1])
        return tf.where(real, self.places(inputs["history"]), NOWHERE)
