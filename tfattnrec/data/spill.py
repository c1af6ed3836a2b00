"""Frames that wait on disk, and joining them into blocks that fit in memory."""

import pickle
import tempfile
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

BLOCK_EVENTS = 1_000_000
"""About this many events are in memory at once, and are shuffled together."""

MEMORY_BYTES = 2**24


class Spill:
    """Frames under numbers. Past `MEMORY_BYTES` they move to a temporary file.

    The file has no name, so no one else can change it, and it goes however the process ends.
    """

    def __init__(self) -> None:
        self.rows: Counter[int] = Counter()
        """Of all the frames under each number."""
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[int, list[int]] = defaultdict(list)
        self._lock = threading.Lock()  # tf.data reads from threads of its own.

    def add(self, number: int, frame: pd.DataFrame) -> None:
        try:
            with self._lock:
                self._offsets[number].append(self._file.seek(0, 2))
                pickle.dump(frame, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot write to {tempfile.gettempdir()}, where a large log is kept while it is "
                f"in use: {error.strerror}. Make room there, or set TMPDIR to another folder."
            ) from None
        self.rows[number] += len(frame)

    def read(self, number: int) -> Iterator[pd.DataFrame]:
        for offset in self._offsets[number]:
            with self._lock:
                self._file.seek(offset)
                frame = pickle.load(self._file)
            yield frame


def in_blocks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Neighbours joined until they have `BLOCK_EVENTS` rows."""
    pending, size = [], 0
    for frame in frames:
        pending.append(frame)
        size += len(frame)
        if size >= BLOCK_EVENTS:
            block, pending, size = joined(pending), [], 0
            yield block
    if pending:
        yield joined(pending)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames of events as one. `pd.concat` would turn their categories back into text."""
    columns = {}
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            columns[name] = _union([frame[name].array for frame in frames])
        else:
            columns[name] = np.concatenate([frame[name].to_numpy() for frame in frames])
    return pd.DataFrame(columns, copy=False)


def _union(parts: Sequence[pd.Categorical]) -> pd.Categorical:
    places, distinct = pd.factorize(np.concatenate([part.categories for part in parts]))
    starts = np.cumsum([0, *(len(part.categories) for part in parts[:-1])])
    codes = [places[start:][part.codes] for start, part in zip(starts, parts, strict=True)]
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(distinct, object))
