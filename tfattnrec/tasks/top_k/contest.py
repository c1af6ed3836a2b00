"""What a held-out target is ranked against. Models and baselines all go through this."""

import math

from tfattnrec.backend import tf
from tfattnrec.schema import Protocol
from tfattnrec.tasks.candidates.shelf import NOWHERE, Shelf
from tfattnrec.tasks.rules import Tensors


def contest(
    scores: tf.Tensor, inputs: Tensors, shelf: Shelf, protocol: Protocol
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each target's column [B], or `NOWHERE` if no list could hold it, and the scores to beat.

    `scores` are of the whole shelf or, with `test_negatives`, of the candidates.
    """
    targets = shelf.places(inputs["candidates"][:, 0])
    if protocol.exclude_seen:
        seen = shelf.seen(inputs)
        targets = tf.where(tf.reduce_any(seen == targets[:, None], axis=1), NOWHERE, targets)
    if protocol.test_negatives:
        return tf.minimum(targets, 0), scores
    if protocol.exclude_seen:
        at = tf.where(seen != NOWHERE)
        cells = tf.stack([tf.cast(at[:, 0], tf.int32), tf.gather_nd(seen, at)], axis=1)
        scores = tf.tensor_scatter_nd_update(scores, cells, tf.fill(tf.shape(at)[:1], -math.inf))
    return targets, scores
