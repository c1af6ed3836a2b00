"""The state that all our streaming metrics share."""

from typing import Any

from tfattnrec.backend import keras, tf


class HistogramMetric(keras.metrics.Metric):
    """Sums positives, negatives and probabilities in bins of the predicted probability."""

    bins: int

    def __init__(self, name: str, **kwargs: Any) -> None:
        # Float32 stops counting at 17 million.
        super().__init__(name=name, **{**kwargs, "dtype": "float64"})
        self.sums = self.add_weight("sums", [self.bins, 3], initializer="zeros")

    def position(self, probabilities: tf.Tensor) -> tf.Tensor:
        """Where each probability lies on the histogram, from 0 to 1."""
        return probabilities

    def update_state(
        self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor | None = None
    ) -> None:
        def flat(values: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tf.cast(values, self.dtype), [-1])

        labels, probabilities = flat(y_true), flat(y_pred)
        values = tf.stack([labels, 1 - labels, probabilities], axis=1)
        if sample_weight is not None:
            weights = flat(sample_weight)
            values *= tf.repeat(weights, tf.size(labels) // tf.maximum(tf.size(weights), 1))[
                :, None
            ]
        bins = tf.clip_by_value(self.position(probabilities) * self.bins, 0, self.bins - 1)
        bins = tf.cast(tf.where(tf.math.is_nan(bins), tf.zeros_like(bins), bins), tf.int32)
        self.sums.assign_add(tf.math.unsorted_segment_sum(values, bins, self.bins))

    def totals(self) -> list[tf.Tensor]:
        """The positives, the negatives and the sum of probabilities in each bin."""
        return tf.unstack(tf.convert_to_tensor(self.sums), axis=1)

    def reset_state(self) -> None:
        self.sums.assign(tf.zeros_like(self.sums))
