"""Summaries of a stream, whose memory grows with the distinct keys and not with the rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tfattnrec.schema import Frozen


class Tally:
    """Sums of whole numbers [K, width], by whole-number keys [K] that are kept sorted."""

    def __init__(self, width: int) -> None:
        self.keys, self.sums = np.zeros(0, np.int64), np.zeros((0, width), np.int64)

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        keys, sums = keys[starts], np.add.reduceat(values[order], starts, dtype=np.int64)
        places, known = find(self.keys, keys)
        self.sums[places[known]] += sums[known]
        self.keys = np.insert(self.keys, places[~known], keys[~known])
        self.sums = np.insert(self.sums, places[~known], sums[~known], axis=0)


class Fold:
    """Applies `reduce` to all frames so far, but only once they have doubled, to stay linear."""

    def __init__(self, reduce: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        self._reduce = reduce
        self._frames: list[pd.DataFrame] = []
        self._rows = 0

    def __bool__(self) -> bool:
        return bool(self._frames)

    def add(self, frame: pd.DataFrame) -> None:
        self._frames.append(frame)
        self._rows += len(frame)
        if self._rows >= 2 * len(self._frames[0]):
            self.result()

    def result(self) -> pd.DataFrame:
        self._frames = [self._reduce(pd.concat(self._frames))]
        self._rows = len(self._frames[0])
        return self._frames[0]


class ByGroup(Frozen):
    """A whole number for each of some groups. As bytes they are compact, and fit in JSON."""

    groups: bytes = b""
    values: bytes = b""

    def with_new(self, groups: np.ndarray, values: np.ndarray) -> "ByGroup":
        """A copy with the first value of each group that it lacks."""
        groups, firsts = np.unique(groups, return_index=True)
        places, known = find(_numbers(self.groups), groups)
        return ByGroup(
            groups=np.insert(_numbers(self.groups), places[~known], groups[~known]).tobytes(),
            values=np.insert(
                _numbers(self.values), places[~known], values[firsts[~known]]
            ).tobytes(),
        )

    def at(self, groups: np.ndarray, default: int = 0) -> np.ndarray:
        places, known = find(_numbers(self.groups), groups)
        values = np.full(len(groups), default, np.int64)
        values[known] = _numbers(self.values)[places[known]]
        return values


def find(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key belongs in a sorted array, and whether it is there."""
    places = np.searchsorted(ordered, keys)
    if not len(ordered):
        return places, np.zeros(len(keys), bool)
    return places, ordered.take(places, mode="clip") == keys


def _numbers(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, "<i8")
