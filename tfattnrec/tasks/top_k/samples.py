"""Samples for lists: each is a click, and the events before it."""

import numpy as np

from tfattnrec.data.blocks import Block
from tfattnrec.tasks.candidates import CandidateSamples


class PairwiseSamples(CandidateSamples):
    """The clicked item is the first candidate. Any others are its sampled negatives."""

    requirement = "a sample is a click"

    @classmethod
    def keeps(cls, block: Block) -> np.ndarray:
        return block.labels[block.targets] == 1

    @property
    def negatives(self) -> int:
        return self.schema.negatives if self.training else self.schema.protocol.test_negatives


class NextItemSamples(PairwiseSamples):
    """Training draws no negatives, since a softmax brings its own."""

    requirement = "a sample is a click that follows an earlier click of its user or session"

    @classmethod
    def keeps(cls, block: Block) -> np.ndarray:
        return super().keeps(block) & (block.clicks_before(block.targets) > 0)

    @property
    def negatives(self) -> int:
        return 0 if self.training else super().negatives
