"""The Dice activation of Zhou et al. (2018)."""

from collections.abc import Callable
from typing import Any

from tfattnrec.backend import custom_gradient, serializable, tf
from tfattnrec.layers import replicas
from tfattnrec.layers.base import Layer

Gradient = Callable[..., tuple[tf.Tensor, tf.Tensor]]


@serializable
class Dice(Layer):
    """A PReLU whose bend is smooth and follows the mean of its inputs.

        gate = sigmoid((x - mean) / sqrt(variance + epsilon))
        output = gate * x + (1 - gate) * alpha * x

    Training takes the mean and variance of each unit from the batch, over all replicas. Inference
    takes their moving averages, so a row's output does not depend on its neighbours. Every position
    of the input counts towards the statistics: give it real steps, not padding.

    Args:
        momentum: Of the moving averages. Their starting values are forgotten after one batch.
        epsilon: Added to the variance.
    """

    def __init__(self, momentum: float = 0.95, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon = momentum, epsilon
        self.supports_masking = True

    def build(self, input_shape: tf.TensorShape) -> None:
        def statistic(name: str, shape: list[int], initializer: str) -> tf.Variable:
            return self.add_weight(
                name,
                shape,
                initializer=initializer,
                trainable=False,
                synchronization=tf.VariableSynchronization.ON_READ,
                aggregation=tf.VariableAggregation.MEAN,
                experimental_autocast=False,
            )

        units = input_shape[-1]
        self.alpha = self.add_weight("alpha", [units], initializer="zeros")
        self.moving_mean = statistic("moving_mean", [units], "zeros")
        self.moving_variance = statistic("moving_variance", [units], "ones")
        self.batches_seen = statistic("batches_seen", [], "zeros")

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        x = tf.cast(tf.reshape(inputs, [-1, inputs.shape[-1]]), self.dtype)
        alpha = tf.cast(self.alpha, self.dtype)
        if training and self.trainable:
            on_batch = _on_own_rows if replicas.count() == 1 else _on_all_replicas
            outputs, mean, variance = on_batch(x, alpha, self.epsilon)
            self._remember(mean, variance, has_rows=replicas.summed(_row_count(x)) > 0)
        else:
            outputs = _dice(x, alpha, self.moving_mean, self.moving_variance + self.epsilon)
        outputs = tf.reshape(tf.cast(outputs, inputs.dtype), tf.shape(inputs))
        return tf.ensure_shape(outputs, inputs.shape)

    def _remember(self, mean: tf.Tensor, variance: tf.Tensor, has_rows: tf.Tensor) -> None:
        step = tf.cast(has_rows, self.dtype)
        rate = step * tf.maximum(1 - self.momentum, 1 / (self.batches_seen + 1))
        self.batches_seen.assign_add(step)
        for moving, latest in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign_add(tf.math.multiply_no_nan(latest - moving, rate))


def _dice(x: tf.Tensor, alpha: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    scale = tf.math.rsqrt(variance) / 2
    return x * _slope(tf.tanh(_scale_and_shift(x, scale, -mean * scale)), alpha)


def _slope(tilt: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """`tilt` is `2 gate - 1`, the tanh of half the gate's input. A sigmoid takes twice as long."""
    return _scale_and_shift(tilt, (1 - alpha) / 2, (1 + alpha) / 2)


def _on_all_replicas(x: tf.Tensor, alpha: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, ...]:
    count, total = replicas.summed([_row_count(x), tf.reduce_sum(x, axis=0)])
    mean = total / tf.maximum(count, 1)
    variance = replicas.summed(tf.reduce_sum(tf.square(x - mean), axis=0)) / tf.maximum(count, 1)
    return _dice(x, alpha, mean, variance + epsilon), mean, variance


def _on_own_rows(x: tf.Tensor, alpha: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, ...]:
    """Dice on [R, U], and the statistics that it used.

    Dice is bound by memory traffic. With the fused kernels of batch normalisation and a gradient
    written out, it makes about half of the passes over the batch that the plain formula does.
    """
    units = x.shape[-1]
    image = [1, -1, 1, units]

    @custom_gradient
    def dice(x: tf.Tensor, alpha: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Gradient]:
        zeros = tf.zeros_like(alpha)
        common = {"x": tf.reshape(x, image), "epsilon": epsilon, "is_training": True}
        halved, mean, variance, *reserved = tf.raw_ops.FusedBatchNormV3(
            scale=zeros + 0.5, offset=zeros, mean=[], variance=[], **common
        )
        tilt = tf.tanh(tf.reshape(halved, [-1, units]))
        slope = _slope(tilt, alpha)

        def gradient(up: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            to_slope = up * x
            through_gate = tf.raw_ops.FusedBatchNormGradV3(
                y_backprop=tf.reshape(tf.raw_ops.TanhGrad(y=tilt, dy=to_slope), image),
                scale=(1 - alpha) / 4,
                **{f"reserve_space_{n}": space for n, space in enumerate(reserved, start=1)},
                **common,
            ).x_backprop
            to_x = up * slope + tf.reshape(through_gate, [-1, units])
            return to_x, (column_sums(to_slope) - column_sums(to_slope * tilt)) / 2

        count = tf.maximum(_row_count(x), 1)
        # The kernel normalises by the batch's own variance, but reports the unbiased one.
        return (x * slope, mean, variance * (count - 1) / count), gradient

    return dice(x, alpha)


def _row_count(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(x)[0], x.dtype)


def column_sums(x: tf.Tensor) -> tf.Tensor:
    """Twice as fast as `tf.reduce_sum`."""
    return tf.raw_ops.BiasAddGrad(out_backprop=x)


def _scale_and_shift(x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x * scale, offset)
