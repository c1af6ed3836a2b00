"""Keras layers that work in any model. Shapes: B batch, N candidates, T steps, D width.

R is the number of real steps in a batch, which is at most B x T and usually far less.
"""

from tfattnrec.layers.activation_unit import ActivationUnit
from tfattnrec.layers.dice import Dice
from tfattnrec.layers.embedding import IdDropout, RegularizedEmbedding
from tfattnrec.layers.mlp import MLP
from tfattnrec.layers.steps import Steps

__all__ = ["MLP", "ActivationUnit", "Dice", "IdDropout", "RegularizedEmbedding", "Steps"]
