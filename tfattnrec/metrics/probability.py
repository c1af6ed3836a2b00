"""Metrics that take a score as a probability, not only as an order."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.metrics.histogram import HistogramMetric

THRESHOLD = 0.5
CALIBRATION_BINS = 10


@serializable
class LogLoss(keras.metrics.BinaryCrossentropy):
    def __init__(self, name: str = "log_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **{**kwargs, "dtype": "float64"})


@serializable
class F1(HistogramMetric):
    """F1 of the positive class, where a probability of `threshold` or more predicts a positive."""

    bins = 2

    def __init__(self, threshold: float = THRESHOLD, name: str = "f1", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.threshold = threshold

    def position(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.cast(probabilities >= self.threshold, self.dtype)

    def result(self) -> tf.Tensor:
        positives, negatives, _ = self.totals()
        missed, found, false_alarms = positives[0], positives[1], negatives[1]
        return tf.math.divide_no_nan(2 * found, 2 * found + missed + false_alarms)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"threshold": self.threshold}


@serializable
class CalibrationError(HistogramMetric):
    """The gap between mean probability and click rate, averaged over rows in equal-width bins."""

    def __init__(self, bins: int = CALIBRATION_BINS, name: str = "ece", **kwargs: Any) -> None:
        self.bins = bins
        super().__init__(name=name, **kwargs)

    def result(self) -> tf.Tensor:
        positives, negatives, expected = self.totals()
        gaps = tf.reduce_sum(tf.abs(positives - expected))
        return tf.math.divide_no_nan(gaps, tf.reduce_sum(positives + negatives))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.bins}
