"""The block that Transformers stack."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.attention import Attended
from tfattnrec.layers.base import SequenceLayer
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.multi_head import Heads
from tfattnrec.layers.steps import Steps, width_of


@serializable
class TransformerBlock(SequenceLayer):
    """Attention and a feed-forward network, each with a residual and a layer normalisation.

        s = LN(x + dropout(attention(x)))
        output = LN(s + dropout(W2 activation(W1 s + b1) + b2))

    Args:
        attention: A `SelfAttention`, or a `MultiHeadAttention` if the block is given keys.
        hidden_units: The inner width of the network. It defaults to the input's.
        activation: Of the network.
        dropout: The rate.
        rescale: Multiply the inputs by the root of their width, and divide the output by it.
            Embeddings start far smaller than a normalised vector, and would else be drowned.

    Call arguments:
        inputs, mask: A sequence, as for `SelfAttention`. With `keys`, queries.
        keys, key_mask: As for `MultiHeadAttention`.
        return_weights: Also return the weights of `attention`.
    """

    def __init__(
        self,
        attention: Heads,
        hidden_units: int | None = None,
        activation: str = "relu",
        dropout: float = 0.0,
        rescale: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.hidden_units = attention, hidden_units
        self.activation, self.dropout, self.rescale = activation, dropout, rescale
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-6, dtype=self.dtype_policy) for _ in range(2)
        ]

    def build(self, input_shape: tf.TensorShape | Steps) -> None:
        width = width_of(input_shape)
        self.network = MLP(
            [self.hidden_units or width], width, self.activation, dtype=self.dtype_policy
        )
        self._gain = width**0.5 if self.rescale else 1.0

    def call(
        self,
        inputs: tf.Tensor | Steps,
        keys: tf.Tensor | Steps | None = None,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
        mask: Any = None,
    ) -> Attended:
        if keys is not None:
            queries = tf.multiply(inputs, self._gain)
            attended, weights = self.attention(queries, self._scaled(keys, key_mask), None, True)
            outputs = self._finish(queries, attended)
            return (outputs, weights) if return_weights else outputs
        steps = self._scaled(inputs, mask)
        result = self.attention(steps, return_weights=return_weights)
        attended = result[0] if return_weights else result
        outputs = steps.with_values(self._finish(steps.values, attended.values)).like(inputs)
        return (outputs, result[1].like(inputs)) if return_weights else outputs

    def _scaled(self, sequence: tf.Tensor | Steps, mask: Any) -> Steps:
        steps = Steps.pack(sequence, mask)
        return steps.with_values(steps.values * self._gain)

    def _finish(self, inputs: tf.Tensor, attended: tf.Tensor) -> tf.Tensor:
        mixed = self.norms[0](inputs + self.drop(attended))
        return self.norms[1](mixed + self.drop(self.network(mixed))) / self._gain
