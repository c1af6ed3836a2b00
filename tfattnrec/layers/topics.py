"""The topics of a text under a fitted LDA, inferred in the graph."""

from typing import Any

from tfattnrec.backend import serializable, tf
from tfattnrec.layers.base import Layer
from tfattnrec.layers.steps import Steps, width_of


@serializable
class TopicMixture(Layer):
    """What scikit-learn's `LatentDirichletAllocation.transform` gives, with its default prior.

    Args:
        iterations: Of the variational update. A fixed number keeps a row apart from its batch.

    Call arguments:
        inputs: [B, T, K] or `Steps`: each word's column of `exp_dirichlet_component_`, at any
            scale. A word with zeros has no say.
        mask: [B, T], true at real steps. It defaults to the Keras mask of `inputs`.

    Returns:
        [B, K], where each row adds up to 1.
    """

    def __init__(self, iterations: int = 20, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})  # Rare topics underflow in float16.
        self.iterations = iterations

    def build(self, input_shape: tf.TensorShape | Steps) -> None:
        self._topics = width_of(input_shape)

    def call(self, inputs: tf.Tensor | Steps, mask: Any = None) -> tf.Tensor:
        words = Steps.pack(inputs, mask)
        counts = tf.ones([tf.shape(words.mask)[0], self._topics])
        for _ in range(self.iterations):
            shares = words.values * words.spread(tf.nn.softmax(tf.math.digamma(counts)))
            shares = tf.math.divide_no_nan(shares, tf.reduce_sum(shares, axis=1, keepdims=True))
            counts = words.sum(shares) + 1 / self._topics
        return counts / tf.reduce_sum(counts, axis=1, keepdims=True)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None
