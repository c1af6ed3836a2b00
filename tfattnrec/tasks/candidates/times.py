"""When a request and its history happened, and the elapsed times that models read from that."""

from typing import NamedTuple

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.protocol import ABSENT


class Times(NamedTuple):
    """All in seconds. A time that is not known is `ABSENT`, and so is whatever depends on it."""

    now: tf.Tensor
    """[B]"""
    history: tf.Tensor
    """[B, T]"""

    def hidden(self, now: tf.Tensor | bool, history: tf.Tensor) -> "Times":
        """With the request's time, and the history's, made unknown in the given rows."""
        absent = tf.constant(ABSENT, tf.int64)
        return Times(
            tf.where(now, absent, self.now), tf.where(history[:, None], absent, self.history)
        )

    def of(self, steps: Steps) -> tf.Tensor:
        """[R]"""
        return steps.pick(self.history)

    def ages(self, steps: Steps) -> tf.Tensor:
        """[R]: from each step to the request. A step after the request has the age 0."""
        return _between(self.of(steps), steps.spread(self.now))

    def since_previous(self, steps: Steps) -> tf.Tensor:
        """[R]: unknown for a row's first step."""
        times = self.of(steps)
        return _between(tf.where(steps.places > 0, steps.shifted(times, -1), ABSENT), times)

    def until_next(self, steps: Steps) -> tf.Tensor:
        """[R]: for a row's last step, the time until the request."""
        times = self.of(steps)
        following = tf.where(steps.recency > 0, steps.shifted(times, 1), steps.spread(self.now))
        return _between(times, following)

    def since_last(self, steps: Steps) -> tf.Tensor:
        """[B]: from each row's newest step to the request."""
        ages = tf.concat([tf.constant([ABSENT], tf.int64), self.ages(steps)], axis=0)
        return tf.gather(ages, tf.where(steps.lengths > 0, tf.cumsum(steps.lengths), 0))


def _between(start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    known = tf.not_equal(start, ABSENT) & tf.not_equal(end, ABSENT)
    return tf.where(known, tf.maximum(end - start, 0), ABSENT)
