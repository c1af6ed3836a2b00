"""Buckets: all the events of some users, few enough to be sorted and chunked in memory.

Beam gathers them in the pipeline, and `Buckets` does in one process.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tfattnrec.data import spill
from tfattnrec.data.hashing import mix
from tfattnrec.data.spill import Spill, in_blocks, joined

BUCKET_EVENTS = 250_000

_FIRST_BUCKETS = 64


def bucket_count(events: int) -> int:
    return math.ceil(events / BUCKET_EVENTS)


def scatter(
    events: pd.DataFrame, buckets: int, salt: int = 0
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each bucket's share of some events. A hash decides, so a bucket is a fair sample of users."""
    text = _text_columns(events)
    for bucket, rows in events.groupby(mix(events["group"].to_numpy(), salt) % buckets):
        trimmed = {name: _text(rows[name].cat.codes, rows[name].cat.categories) for name in text}
        yield int(bucket), rows.assign(**trimmed) if text else rows


class Buckets:
    """Takes a log in batches. One that fits in a block stays in memory, as a single bucket."""

    def __init__(self) -> None:
        self._pending: list[pd.DataFrame] = []
        self._spill = Spill()
        # On disk a text is a number, which is many times faster to write and to read.
        self._numbers: dict[str, dict[str, int]] = defaultdict(
            lambda: defaultdict(itertools.count().__next__)
        )

    def add(self, events: pd.DataFrame) -> None:
        self._pending.append(events)
        if sum(map(len, self._pending)) > spill.BLOCK_EVENTS:
            self._flush()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        if not self._spill.rows:
            self._pending = [joined(self._pending)]
            yield self._pending[0]
            return
        self._flush()
        texts = {name: pd.Index(list(numbers), object) for name, numbers in self._numbers.items()}
        for shares in self._shares():
            events = joined(list(shares))
            yield events.assign(**{name: _text(events[name], texts[name]) for name in texts})

    def _shares(self) -> Iterator[Iterator[pd.DataFrame]]:
        """The log's length was not known when it was scattered, so a bucket may need dividing."""
        for bucket, events in sorted(self._spill.rows.items()):
            if bucket_count(events) == 1:
                yield self._spill.read(bucket)
                continue
            smaller = Spill()
            for block in in_blocks(self._spill.read(bucket)):
                for share in scatter(block, bucket_count(events), salt=1):
                    smaller.add(*share)
            yield from map(smaller.read, sorted(smaller.rows))

    def _flush(self) -> None:
        if self._pending:
            events, self._pending = joined(list(map(self._numbered, self._pending))), []
            for share in scatter(events, _FIRST_BUCKETS):
                self._spill.add(*share)

    def _numbered(self, events: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for name in _text_columns(events):
            text, number_of = events[name].array, self._numbers[name].__getitem__
            numbers = np.fromiter(map(number_of, text.categories.tolist()), np.int32)
            columns[name] = numbers[text.codes]
        return events.assign(**columns)


def _text_columns(events: pd.DataFrame) -> list[str]:
    return [name for name, dtype in events.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def _text(places: pd.Series, texts: pd.Index) -> pd.Categorical:
    """The texts at some places, with no category that does not occur."""
    codes, used = pd.factorize(places.to_numpy())
    return pd.Categorical.from_codes(codes, texts[used])
