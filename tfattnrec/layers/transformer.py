"""The block that Transformers stack."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.attention import Attended
from tfattnrec.layers.base import Layer
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.multi_head import Heads
from tfattnrec.layers.steps import Steps, width_of


@serializable
class TransformerBlock(Layer):
    """Attention and a feed-forward network, each with a residual and a layer normalisation.

        s = LN(x + dropout(attention(x)))
        output = LN(s + dropout(W2 activation(W1 s + b1) + b2))

    Args:
        attention: A `SelfAttention`, or a `MultiHeadAttention` if the block is given keys.
        hidden_units: The inner width of the network. It defaults to the input's.
        activation: Of the network.
        dropout: The rate.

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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.hidden_units = attention, hidden_units
        self.activation, self.dropout = activation, dropout
        self.drop = keras.layers.Dropout(dropout)
        self.norms = [keras.layers.LayerNormalization(epsilon=1e-6) for _ in range(2)]
        self.supports_masking = True

    def build(self, input_shape: tf.TensorShape | Steps) -> None:
        width = width_of(input_shape)
        self.network = MLP([self.hidden_units or width], width, self.activation)

    def call(
        self,
        inputs: tf.Tensor | Steps,
        keys: tf.Tensor | Steps | None = None,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
        mask: Any = None,
    ) -> Attended:
        if keys is not None:
            attended, weights = self.attention(inputs, keys, key_mask, return_weights=True)
            outputs = self._finish(inputs, attended)
            return (outputs, weights) if return_weights else outputs
        steps = Steps.pack(inputs, mask)
        result = self.attention(steps, return_weights=return_weights)
        attended = result[0] if return_weights else result
        outputs = steps.with_values(self._finish(steps.values, attended.values)).like(inputs)
        return (outputs, result[1].like(inputs)) if return_weights else outputs

    def _finish(self, inputs: tf.Tensor, attended: tf.Tensor) -> tf.Tensor:
        mixed = self.norms[0](inputs + self.drop(attended))
        return self.norms[1](mixed + self.drop(self.network(mixed)))
