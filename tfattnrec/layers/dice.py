"""The Dice activation of Zhou et al. (2018)."""

from collections.abc import Callable
from typing import Any

from tfattnrec.backend import serializable, tf
from tfattnrec.layers.base import Layer

Gradient = Callable[..., tuple[tf.Tensor, tf.Tensor]]


@serializable
class Dice(Layer):
    """A PReLU whose bend is smooth and follows the mean of its inputs.

        gate = sigmoid((x - mean) / sqrt(variance + epsilon))
        output = gate * x + (1 - gate) * alpha * x

    Training takes the mean and variance of each unit from the batch. Inference takes their moving
    averages, so a row's output does not depend on its neighbours. Every position of the input
    counts towards the statistics: give it real steps, not padding.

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
            outputs, mean, variance = _dice_on_batch(x, alpha, self.epsilon)
            self._remember(mean, variance, has_rows=tf.shape(x)[0] > 0)
        else:
            scale = tf.math.rsqrt(self.moving_variance + self.epsilon)
            outputs = x * (alpha + (1 - alpha) * tf.sigmoid((x - self.moving_mean) * scale))
        outputs = tf.reshape(tf.cast(outputs, inputs.dtype), tf.shape(inputs))
        return tf.ensure_shape(outputs, inputs.shape)

    def _remember(self, mean: tf.Tensor, variance: tf.Tensor, has_rows: tf.Tensor) -> None:
        step = tf.cast(has_rows, self.dtype)
        rate = step * tf.maximum(1 - self.momentum, 1 / (self.batches_seen + 1))
        self.batches_seen.assign_add(step)
        self.moving_mean.assign_add(rate * (mean - self.moving_mean))
        self.moving_variance.assign_add(rate * (variance - self.moving_variance))


def _dice_on_batch(x: tf.Tensor, alpha: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, ...]:
    """Dice on [R, U], and the statistics that it used.

    The gradient is written out because Dice is bound by memory traffic, and this form makes far
    fewer passes over the batch than the one that TensorFlow derives.
    """

    @tf.custom_gradient
    def dice(x: tf.Tensor, alpha: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Gradient]:
        count = tf.cast(tf.maximum(tf.shape(x)[0], 1), x.dtype)
        mean = tf.reduce_sum(x, axis=0) / count
        centred = x - mean
        variance = tf.reduce_sum(tf.square(centred), axis=0) / count
        scale = tf.math.rsqrt(variance + epsilon)
        gate = tf.sigmoid(centred * scale)
        slope = gate * (1 - alpha) + alpha

        def gradient(up: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            closed = up * x * (1 - gate)
            to_gate = closed * gate
            to_mean = tf.reduce_sum(to_gate, axis=0) / count
            to_variance = tf.reduce_sum(to_gate * centred, axis=0) / count * tf.square(scale)
            through_gate = (to_gate - to_mean - centred * to_variance) * ((1 - alpha) * scale)
            return up * slope + through_gate, tf.reduce_sum(closed, axis=0)

        return (x * slope, mean, variance), gradient

    return dice(x, alpha)
