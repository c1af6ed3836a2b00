"""Keras layers that work in any model. Shapes: B batch, N candidates, T steps, H heads, D width.

R is the number of real steps in a batch, which is at most B x T and usually far less.
"""

from tfattnrec.layers.attention import Attention, AttentionPooling, Reweighting
from tfattnrec.layers.cells import (
    ContentAwareCell,
    TimeAwareLSTMCell,
    TimeAwareRNNCell,
    TimeLSTMCell,
)
from tfattnrec.layers.convolution import Convolution
from tfattnrec.layers.dice import Dice
from tfattnrec.layers.embedding import IdDropout, RegularizedEmbedding
from tfattnrec.layers.encodings import PositionEncoding, TimeBucketEncoding, TimeEncoding
from tfattnrec.layers.factorization import FactorizationMachine
from tfattnrec.layers.fusion import FusionGate
from tfattnrec.layers.gru import AGRUCell, AIGRUCell, AUGRUCell, GRUCell
from tfattnrec.layers.hierarchical import BidirectionalBlockAttention, HierarchicalAttention
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.multi_head import MultiHeadAttention, SelfAttention
from tfattnrec.layers.recurrent import Bidirectional, Recurrent
from tfattnrec.layers.scorers import (
    ActivationUnit,
    AdditiveAttention,
    BilinearAttention,
    CosineAttention,
    DotAttention,
    GraphAttention,
    ProductAttention,
    ScaledDotAttention,
    UniformAttention,
)
from tfattnrec.layers.search import HardSearch, SoftSearch
from tfattnrec.layers.steps import Steps
from tfattnrec.layers.topics import TopicMixture
from tfattnrec.layers.transformer import TransformerBlock

__all__ = [
    "MLP",
    "AGRUCell",
    "AIGRUCell",
    "AUGRUCell",
    "ActivationUnit",
    "AdditiveAttention",
    "Attention",
    "AttentionPooling",
    "Bidirectional",
    "BidirectionalBlockAttention",
    "BilinearAttention",
    "ContentAwareCell",
    "Convolution",
    "CosineAttention",
    "Dice",
    "DotAttention",
    "FactorizationMachine",
    "FusionGate",
    "GRUCell",
    "GraphAttention",
    "HardSearch",
    "HierarchicalAttention",
    "IdDropout",
    "MultiHeadAttention",
    "PositionEncoding",
    "ProductAttention",
    "Recurrent",
    "RegularizedEmbedding",
    "Reweighting",
    "ScaledDotAttention",
    "SelfAttention",
    "SoftSearch",
    "Steps",
    "TimeAwareLSTMCell",
    "TimeAwareRNNCell",
    "TimeBucketEncoding",
    "TimeEncoding",
    "TimeLSTMCell",
    "TopicMixture",
    "TransformerBlock",
    "UniformAttention",
]
