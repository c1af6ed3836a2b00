"""How many events and clicks each moment of a log has, in bounded memory."""

import numpy as np
import pandas as pd

from tfattnrec.data.tallies import Tally

MAX_MOMENTS = 2**20


class Moments:
    """Past `MAX_MOMENTS`, neighbours are counted together, in stretches of a power of two.

    The stretches are the shortest that will do, so they do not depend on the order of rows. A
    cut-off between two of them still parts no ties.
    """

    def __init__(self) -> None:
        self._tally, self._shift = Tally(2), 0

    def add(self, orders: np.ndarray, labels: np.ndarray) -> None:
        self._tally.add(orders >> self._shift, np.stack([np.ones_like(labels), labels], axis=1))
        fine, more = self._tally, 0
        while np.count_nonzero(np.diff(fine.keys >> more)) >= MAX_MOMENTS:
            more += 1
        if more:
            self._tally, self._shift = Tally(2), self._shift + more
            self._tally.add(fine.keys >> more, fine.sums)

    @property
    def length(self) -> int:
        """Of each stretch."""
        return 1 << self._shift

    def counts(self) -> pd.DataFrame:
        """The `events` and `clicks` of each stretch, under its start."""
        return pd.DataFrame(self._tally.sums, self._tally.keys << self._shift, ["events", "clicks"])
