"""A sample: one event as a candidate, beside any negatives that are drawn for it."""

from functools import cached_property

import numpy as np

from tfattnrec.data.blocks import Block
from tfattnrec.data.negatives import NegativeSampler
from tfattnrec.data.samples import Batch, Samples


def cut_candidates(
    block: Block, targets: np.ndarray, sampler: NegativeSampler | None, epoch: int = 0
) -> Batch:
    """The candidates [B, N] with their features, and their labels [B, N]."""
    items, labels = block.values["item"][targets, None], block.labels[targets, None]
    if sampler:
        negatives = block.negatives(targets, sampler, epoch)
        items, labels = np.hstack([items, negatives]), np.hstack([labels, 0 * negatives])
    inputs = {"candidates": items.astype(np.int32), **block.features("candidate", targets[:, None])}
    return inputs, labels.astype(np.float32)


class CandidateSamples(Samples):
    """A request for each event, with the event's item as the first candidate."""

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        candidates, labels = cut_candidates(block, targets, self.sampler, epoch)
        return block.request(targets) | candidates, labels

    @property
    def negatives(self) -> int:
        """How many are drawn for each sample."""
        return self.schema.negatives

    @cached_property
    def sampler(self) -> NegativeSampler | None:
        if not self.negatives:
            return None
        events = np.array(self.schema.items.events)
        return NegativeSampler(events, self.negatives, self.schema.negative_sampling, self.seed)
