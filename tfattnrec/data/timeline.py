"""How often each item had been shown and clicked by each period of the training part."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tfattnrec.data.blocks import Block
from tfattnrec.data.survey import PERIODS


class ItemTimeline:
    """Counts from strictly earlier periods, so a training sample never sees its own label.

    Leaving out only the sample itself would not do: among the samples of one item, the count
    would then be lower by one for exactly those that were clicked.
    """

    def __init__(self, blocks: Iterable[Block]) -> None:
        counts = None
        for block in blocks:
            targets = block.targets
            keys = _keys(block.values["item"][targets], block.column("period", targets))
            events = pd.DataFrame({"events": 1, "clicks": block.labels[targets]}, index=keys)
            counts = pd.concat([counts, events]).groupby(level=0).sum()
        assert counts is not None
        self._keys = counts.index.to_numpy()
        self._totals = np.vstack([[0, 0], counts.to_numpy(np.int64).cumsum(axis=0)])
        per_period = np.bincount(self._keys % PERIODS, counts["events"], minlength=PERIODS)
        self._elapsed = (per_period.cumsum() - per_period) / per_period.sum()

    def before(self, items: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """[B, N, 3]: each item's events and clicks so far, and the share of training elapsed."""
        start = np.searchsorted(self._keys, _keys(items, 0))
        stop = np.searchsorted(self._keys, _keys(items, periods[:, None]))
        elapsed = np.broadcast_to(self._elapsed[periods][:, None], items.shape)
        return np.dstack([self._totals[stop] - self._totals[start], elapsed]).astype(np.float32)


def _keys(items: np.ndarray, periods: np.ndarray | int) -> np.ndarray:
    return items.astype(np.int64) * PERIODS + periods
