"""Attention on two levels: within groups of steps, and then across the groups."""

from typing import Any

from tfattnrec.backend import keras, serializable, tf
from tfattnrec.layers.attention import Attended, Attention, AttentionPooling
from tfattnrec.layers.base import Layer, SequenceLayer
from tfattnrec.layers.fusion import FusionGate
from tfattnrec.layers.multi_head import SelfAttention
from tfattnrec.layers.scorers import AdditiveAttention
from tfattnrec.layers.steps import Steps, width_of


@serializable
class HierarchicalAttention(Layer):
    """Sums up each group, such as a session or a sentence, and then the groups.

    A group without a real step is padding. Without a query, wrap this in `AttentionPooling`.

    Args:
        within: The attention inside every group.
        across: The attention over the groups' sums.

    Call arguments:
        query: [B, D] or [B, N, D].
        keys: [B, G, T, D], for G groups.
        key_mask: [B, G, T]. It defaults to the Keras mask of `keys`.
        return_weights: Also return the weights across the groups, [B, G] or [B, N, G], and
            within them, [B, G, T] or [B, N, G, T]. A step's share is the product of its two.
    """

    def __init__(self, within: Attention, across: Attention, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.within, self.across = within, across

    def call(
        self,
        query: tf.Tensor,
        keys: tf.Tensor,
        key_mask: tf.Tensor | None = None,
        return_weights: bool = False,
    ) -> Attended:
        mask = getattr(keys, "_keras_mask", None) if key_mask is None else key_mask
        mask = tf.ones(tf.shape(keys)[:3], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        groups = Steps.pack((keys, mask), tf.reduce_any(mask, axis=-1))
        sums, within = self.within(groups.spread(query), *groups.values, return_weights=True)
        outputs, across = self.across(query, groups.with_values(sums), return_weights=True)
        within = tf.linalg.matrix_transpose(groups.lay_out(within))
        return (outputs, (across, within)) if return_weights else outputs


@serializable
class BidirectionalBlockAttention(SequenceLayer):
    """Self-attention for long sequences, after Shen et al. (2018): within blocks, then across them.

    In each of the two directions, with steps x:

        h = self-attention within each block          v = attentive pooling of a block's h
        o = self-attention across the blocks' v       e = gate(o, v), the same for a block's steps
        output = gate(relu(W [x, h, e] + b), x), where the gate also sees h and e

    The two directions' outputs are concatenated. A step sees all of its own block through v, so
    neither is causal. The paper has a weight for each unit; here there is one for each head.

    Args:
        block_size: The real steps in a block. Blocks are counted from the oldest step.
        heads: Of each self-attention.

    Call arguments:
        inputs, mask: As for `SelfAttention`.
        return_weights: Also return, for `forward` and `backward`, a pair of weights as
            `SelfAttention` does: those within the blocks, and those across them, where a block
            stands at its first step.

    Returns:
        A sequence in the form of `inputs`, twice as wide.
    """

    def __init__(self, block_size: int = 8, heads: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.block_size, self.heads = block_size, heads
        self.directions = [
            _BlockAttention(heads, way, dtype=self.dtype_policy) for way in ("forward", "backward")
        ]

    def call(
        self, inputs: tf.Tensor | Steps, mask: Any = None, return_weights: bool = False
    ) -> Attended:
        steps = Steps.pack(inputs, mask)
        members, blocks = steps.split(tf.equal(steps.places % self.block_size, 0))
        halves, weights = [], {}
        for layer in self.directions:
            half, within, across = layer(members, blocks)
            halves.append(half)
            within = steps.with_values(within.values)
            weights[layer.direction] = (within.like(inputs), across.like(inputs))
        outputs = steps.with_values(tf.concat(halves, axis=-1)).like(inputs)
        return (outputs, weights) if return_weights else outputs


class _BlockAttention(Layer):
    def __init__(self, heads: int, direction: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.direction = heads, direction
        self.within, self.across = (
            SelfAttention(heads, direction, dtype=self.dtype_policy) for _ in range(2)
        )
        self.pool = AttentionPooling(
            AdditiveAttention(dtype=self.dtype_policy), dtype=self.dtype_policy
        )
        self.block_gate, self.step_gate = (
            FusionGate(per_unit=True, dtype=self.dtype_policy) for _ in range(2)
        )

    def build(self, members_shape: Steps) -> None:
        self.combine = keras.layers.Dense(width_of(members_shape), "relu", dtype=self.dtype_policy)

    def call(self, members: Steps, blocks: Steps) -> tuple[tf.Tensor, Steps, Steps]:
        local, within = self.within(members, return_weights=True)
        summaries = blocks.with_values(self.pool(local))
        distant, across = self.across(summaries, return_weights=True)
        context = [
            local.values,
            members.spread(self.block_gate([distant.values, summaries.values])),
        ]
        combined = self.combine(tf.concat([members.values, *context], axis=-1))
        return self.step_gate([combined, members.values, *context]), within, across
