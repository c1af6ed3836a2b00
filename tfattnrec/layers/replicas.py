"""Looking at the whole batch, where a distribution strategy gives each replica a share of it."""

from typing import Any

from tfattnrec.backend import tf


def count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync


def summed(values: Any) -> Any:
    """Each tensor added up over the replicas. Gradients pass through."""
    return values if count() == 1 else tf.distribute.get_replica_context().all_reduce("sum", values)


def joined(values: Any) -> Any:
    """Each tensor with the rows of all replicas."""
    if count() == 1:
        return values
    placed = tf.nest.map_structure(tf.identity, values)  # A step's inputs have no device yet.
    return tf.distribute.get_replica_context().all_gather(placed, axis=0)


def share_of_mean(per_row: tf.Tensor) -> tf.Tensor:
    """This replica's part of the mean over all rows. Replicas may have unequal numbers, or none."""
    rows = summed(tf.cast(tf.shape(per_row)[0], per_row.dtype))
    return tf.reduce_sum(per_row) / tf.maximum(rows, 1)


def share_of_ids(ids: tf.Tensor) -> tf.Tensor | float:
    """For each of this replica's distinct ids, one over the number of replicas that have it."""
    if count() == 1:
        return 1.0
    distinct, inverse = tf.unique(tf.concat([ids, joined(ids)], axis=0))
    ones = tf.ones_like(inverse, tf.float32)
    return 1 / (tf.math.unsorted_segment_sum(ones, inverse, tf.size(distinct))[: tf.size(ids)] - 1)
