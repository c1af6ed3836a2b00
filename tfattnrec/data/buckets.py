"""Buckets: all the events of some users, few enough to be sorted and chunked in memory.

Beam gathers them in the pipeline, and `Buckets` does in one process.
"""

import math
from collections.abc import Iterator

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
    text = [name for name, dtype in events.dtypes.items() if dtype == "category"]
    for bucket, rows in events.groupby(mix(events["group"].to_numpy(), salt) % buckets):
        yield int(bucket), rows.assign(**{name: _trimmed(rows[name].array) for name in text})


def _trimmed(text: pd.Categorical) -> pd.Categorical:
    codes, used = pd.factorize(text.codes)
    return pd.Categorical.from_codes(codes, text.categories[used])


class Buckets:
    """Takes a log in batches. One that fits in a block stays in memory, as a single bucket."""

    def __init__(self) -> None:
        self._pending: list[pd.DataFrame] = []
        self._spill = Spill()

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
        # The log's length was not known when it was scattered, so a bucket may need dividing.
        for bucket, events in sorted(self._spill.rows.items()):
            if bucket_count(events) == 1:
                yield joined(list(self._spill.read(bucket)))
                continue
            smaller = Spill()
            for block in in_blocks(self._spill.read(bucket)):
                for share in scatter(block, bucket_count(events), salt=1):
                    smaller.add(*share)
            yield from (joined(list(smaller.read(each))) for each in sorted(smaller.rows))

    def _flush(self) -> None:
        if self._pending:
            events, self._pending = joined(self._pending), []
            for share in scatter(events, _FIRST_BUCKETS):
                self._spill.add(*share)
