"""Witnesses: a few events of a log, which show whether another log's part shares any with it.

They are the events with the lowest keys. An event has one key in every log that holds it, so two
logs choose the same witnesses among the events that they share.
"""

import numpy as np
import pandas as pd

from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.log import ROWS_PER_TABLE, Log
from tfattnrec.schema import TEXT, Witnesses

WITNESSES = 8192

_OPENING_ROWS = 100


class EventKeys:
    """Takes each table's batches in order."""

    def __init__(self, log: Log) -> None:
        self._has_clock = log.columns.has_clock
        self._texts = [feature.key for feature in log.features if feature.role == TEXT]
        self._openings: dict[int, int] = {}

    def __call__(self, events: pd.DataFrame) -> np.ndarray:
        ids = [hash_text(events[name]) for name in ("user", "item", *self._texts)]
        if self._has_clock:
            return mix(*ids, events["time"].to_numpy())
        # Without a clock, different events can look alike. A table is known by how it begins.
        tables, rows = np.divmod(events["row"].to_numpy(), ROWS_PER_TABLE)
        opening = mix(*ids, events["label"].to_numpy(), rows)[:_OPENING_ROWS]
        return mix(rows, self._openings.setdefault(tables[0], np.bitwise_xor.reduce(opening)))


class LowestKeys:
    """The `size` events with the lowest keys so far, which are a fair sample of all."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.events = pd.DataFrame({"sample_key": np.zeros(0, np.int64)})
        """Sorted by their `sample_key`."""

    def add(self, events: pd.DataFrame, keys: np.ndarray, among: np.ndarray | None = None) -> None:
        """`among` marks the events that may be chosen, and saves copying them."""
        among = np.ones(len(keys), bool) if among is None else among
        candidates = np.concatenate([self.events["sample_key"], keys[among]])
        last = min(self._size, len(candidates)) - 1
        bound = np.partition(candidates, last)[last]
        among = among & (keys <= bound)
        low = events[among].assign(sample_key=keys[among])
        low = low.astype(dict.fromkeys(low.select_dtypes("category"), object))
        both = pd.concat([self.events, low] if len(self.events) else [low], ignore_index=True)
        self.events = both.sort_values("sample_key", kind="stable").head(self._size)


def by_part(events: pd.DataFrame) -> Witnesses:
    training, validation, test = (
        packed(events["sample_key"][events["part"] == n]) for n in range(3)
    )
    return Witnesses(training=training, validation=validation, test=test)


def packed(keys: np.ndarray) -> bytes:
    return np.unique(keys)[:WITNESSES].astype("<i8").tobytes()


def unpacked(*witnesses: bytes) -> np.ndarray:
    return np.frombuffer(b"".join(witnesses), "<i8")


def share_events(first: bytes, second: bytes) -> bool:
    return bool(np.isin(unpacked(first), unpacked(second)).any())
