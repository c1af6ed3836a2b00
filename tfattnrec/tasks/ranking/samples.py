"""The samples of the ranking task."""

from functools import cached_property

import numpy as np

from tfattnrec.data.blocks import Block
from tfattnrec.data.samples import Batch
from tfattnrec.data.timeline import ItemTimeline
from tfattnrec.tasks.candidates import CandidateSamples


class RankingSamples(CandidateSamples):
    """Beside a request, training batches carry `item_counts` as of each sample's time.

    If non-clicks are down-sampled, they also carry the share that is left, as `kept_negatives`.
    The others carry what per-user metrics need: `group` and `first_request`.
    """

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        inputs, labels = super().cut(block, targets, epoch)
        if self.training:
            periods = block.column("period", targets)
            inputs["item_counts"] = self._timeline.before(inputs["candidates"], periods)
            if (share := self.schema.keep_negatives) < 1:
                inputs["kept_negatives"] = np.full(len(targets), share, np.float32)
        else:
            inputs["group"] = block.column("group", targets)
            inputs["first_request"] = block.first_request(targets)
        return inputs, labels

    @cached_property
    def _timeline(self) -> ItemTimeline:
        return ItemTimeline(self.blocks())
