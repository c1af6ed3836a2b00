"""Vectors for elapsed times and for positions. A negative time stands for an unknown one."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import Layer
from tfattnrec.layers.steps import take

HOUR = 3600.0


@serializable
class TimeEncoding(Layer):
    """`activation(w * log(max(elapsed, floor) / unit) + b)`, as in SLi-Rec.

    An unknown time has a learned vector in place of the first term.

    Args:
        units: The width of the output.
        unit: The time whose logarithm is 0.
        floor: Shorter times count as this long.
        activation: Any of Keras' activations.

    Call arguments:
        elapsed: Times of any shape, to which the output adds an axis.
    """

    def __init__(
        self,
        units: int,
        unit: float = HOUR,
        floor: float = 1.0,
        activation: str | None = "tanh",
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)  # A day in seconds overflows float16.
        self.units, self.unit, self.floor, self.activation = units, unit, floor, activation
        self.dense = keras.layers.Dense(units, activation, dtype=self.dtype_policy)

    def call(self, elapsed: tf.Tensor) -> tf.Tensor:
        elapsed = tf.cast(elapsed, tf.float32)
        unknown = tf.cast(elapsed < 0, tf.float32)
        logarithm = tf.math.log(tf.maximum(elapsed, self.floor) / self.unit)
        return self.dense(tf.stack([logarithm * (1 - unknown), unknown], axis=-1))


@serializable
class PositionEncoding(Layer):
    """A vector for each whole number from 0.

    Args:
        units: The width of the output.
        length: Learn this many vectors, of which the last holds for all later positions too.
            With None they are the fixed sines and cosines of Vaswani et al. (2017).

    Call arguments:
        positions: Whole numbers of any shape, to which the output adds an axis.
    """

    def __init__(self, units: int, length: int | None = None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units, self.length = units, length

    def build(self, input_shape: tf.TensorShape) -> None:
        if self.length:
            start = keras.initializers.RandomNormal(stddev=0.01)
            self.vectors = self.add_weight("vectors", [self.length, self.units], initializer=start)

    def call(self, positions: tf.Tensor) -> tf.Tensor:
        if self.length:
            rows = tf.clip_by_value(tf.cast(positions, tf.int32), 0, self.length - 1)
            return take(tf.convert_to_tensor(self.vectors), rows)
        unit = tf.range(self.units)
        rates = 10_000.0 ** -tf.cast(unit // 2 * 2 / self.units, tf.float32)
        angles = tf.cast(positions, tf.float32)[..., None] * rates
        waves = tf.where(tf.equal(unit % 2, 0), tf.sin(angles), tf.cos(angles))
        return tf.cast(waves, self.compute_dtype)


@serializable
class TimeBucketEncoding(Layer):
    """A learned vector for each of the stretches [0, 1), [1, 2), [2, 4), [4, 8) and so on.

    Args:
        units: The width of the output.
        unit: The length of the first stretch.
        buckets: How many stretches there are. The last has no end.

    Call arguments:
        elapsed: Times of any shape, to which the output adds an axis.
        recency: How many steps are newer than each. It stands in where the time is unknown, with
            vectors of its own. Without it, all unknown times share one.
    """

    def __init__(self, units: int, unit: float = 60.0, buckets: int = 24, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units, self.unit, self.buckets = units, unit, buckets
        self.table = PositionEncoding(units, 2 * buckets, dtype=self.dtype_policy)

    def call(self, elapsed: tf.Tensor, recency: tf.Tensor | int = 0) -> tf.Tensor:
        elapsed, recency = (tf.cast(value, tf.float64) for value in (elapsed, recency))
        amount = tf.where(elapsed < 0, recency, elapsed / self.unit)
        bounds = tf.constant([2.0**power for power in range(self.buckets - 1)], tf.float64)
        bucket = tf.reduce_sum(tf.cast(amount[..., None] >= bounds, tf.int32), axis=-1)
        return self.table(tf.where(elapsed < 0, self.buckets + bucket, bucket))
