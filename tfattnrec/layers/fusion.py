"""A learned mix of two vectors."""

from collections.abc import Sequence
from typing import Any

from tfattnrec.backend import serializable, tf
from tfattnrec.layers.attention import Attended
from tfattnrec.layers.base import SequenceLayer
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.steps import with_rank


@serializable
class FusionGate(SequenceLayer):
    """The adaptive fusion of Yu et al. (2019).

        alpha = sigmoid(w . [first, second, others] + b)
        output = alpha * first + (1 - alpha) * second

    Args:
        per_unit: Give each unit an alpha of its own.

    Call arguments:
        inputs: The list `[first, second, *others]`. Parts [B, D] may stand beside parts [B, N, D].
        return_weights: Also return alpha, whose last axis has size 1 unless `per_unit`.
    """

    def __init__(self, per_unit: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.per_unit = per_unit

    def build(self, input_shape: Sequence[tf.TensorShape]) -> None:
        self.gate = MLP([], input_shape[0][-1] if self.per_unit else 1, dtype=self.dtype_policy)

    def call(self, inputs: Sequence[tf.Tensor], return_weights: bool = False) -> Attended:
        alpha = tf.sigmoid(self.gate(inputs))
        outputs = blend(alpha, *inputs[:2])
        return (outputs, alpha) if return_weights else outputs


def blend(share: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """`share * first + (1 - share) * second`. A part without an axis of candidates gains one."""
    first, second = (with_rank(part, share.shape.rank, axis=1) for part in (first, second))
    return second + share * (first - second)
