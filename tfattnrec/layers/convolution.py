"""A convolution over real steps alone."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.base import SequenceLayer
from tfattnrec.layers.steps import Steps


@serializable
class Convolution(SequenceLayer):
    """Like `keras.layers.Conv1D` with `padding="same"`, but it does no work on padding.

    A window closes over masked steps, and sees zeros beyond the ends of its row.

    Args:
        filters: The width of the output.
        width: The steps in a window.
        activation: Any of Keras' activations.

    Call arguments:
        inputs: [B, T, D], or `Steps`. The output has the same form.
        mask: [B, T], true at real steps. It defaults to the Keras mask of `inputs`.
    """

    def __init__(
        self, filters: int, width: int = 3, activation: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.width, self.activation = filters, width, activation
        self.of_window = keras.layers.Dense(filters, activation, dtype=self.dtype_policy)

    def call(self, inputs: tf.Tensor | Steps, mask: Any = None) -> tf.Tensor | Steps:
        steps = Steps.pack(inputs, mask)

        def neighbours(offset: int) -> tf.Tensor:
            inside = (steps.recency if offset > 0 else steps.places) >= abs(offset)
            return tf.roll(steps.values, -offset, 0) * tf.cast(inside, steps.values.dtype)[:, None]

        offsets = range(-((self.width - 1) // 2), self.width // 2 + 1)
        windows = tf.concat([neighbours(n) if n else steps.values for n in offsets], axis=1)
        return steps.with_values(self.of_window(windows)).like(inputs)
