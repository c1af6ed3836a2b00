"""How often each item had been shown and clicked by each period of the training part."""

from collections.abc import Iterable

import numpy as np

from tfattnrec.data.blocks import Block
from tfattnrec.data.cutoffs import PERIODS
from tfattnrec.data.tallies import Tally
from tfattnrec.schema import TOTALS


class ItemTimeline:
    """Counts from strictly earlier periods, so a training sample never sees its own label.

    Leaving out only the sample itself would not do: among the samples of one item, the count
    would then be lower by one for exactly those that were clicked.
    """

    def __init__(self, blocks: Iterable[Block]) -> None:
        counts = Tally(len(TOTALS))
        for block in blocks:
            targets = block.targets
            keys = _keys(block.values["item"][targets], block.column("period", targets))
            outcomes = [block.column(name, targets) for name in ("label", "grade")]
            counts.add(keys, np.stack([np.ones(len(keys), np.int8), *outcomes], axis=1))
        self._keys, sums = counts.keys, counts.sums
        self._totals = np.zeros((len(sums) + 1, len(TOTALS)), np.min_scalar_type(sums.sum()))
        for column in range(len(TOTALS)):
            self._totals[1:, column] = sums[:, column].cumsum()
        per_period = np.bincount(self._keys % PERIODS, sums[:, 0], minlength=PERIODS)
        self._elapsed = (per_period.cumsum() - per_period) / per_period.sum()

    def before(self, items: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """[B, N, 4]: each item's `TOTALS` so far, and the share of training elapsed."""
        start = np.searchsorted(self._keys, _keys(items, 0))
        stop = np.searchsorted(self._keys, _keys(items, periods[:, None]))
        elapsed = np.broadcast_to(self._elapsed[periods][:, None], items.shape)
        return np.dstack([self._totals[stop] - self._totals[start], elapsed]).astype(np.float32)


def _keys(items: np.ndarray, periods: np.ndarray | int) -> np.ndarray:
    return items.astype(np.int64) * PERIODS + periods
