"""One part's chunks, kept for streaming."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from tfattnrec.data.histories import run_starts
from tfattnrec.data.spill import Spill, in_blocks

PIECE_EVENTS = 50_000
"""A block is a random choice of pieces of about this size, so each epoch mixes users anew."""


class ChunkStore:
    """Takes the chunks of one bucket at a time. Those of an only bucket stay in memory."""

    def __init__(self, ids: Mapping[str, pd.Index]) -> None:
        """`ids` has all the values of some columns, which are then stored as places in it."""
        self._ids = ids
        self._only: pd.DataFrame | None = None
        self._spill, self._chunks = Spill(), 0

    def add(self, chunks: pd.DataFrame) -> None:
        if chunks.empty:
            return
        if self._only is not None:
            self._spill_pieces(self._only)
            self._only = None
        if self._spill.rows:
            self._spill_pieces(chunks)
        else:
            self._only = chunks

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[pd.DataFrame]:
        """Frames of whole chunks, in a random order if given `rng`."""
        if self._only is not None:
            return iter([self._only])
        count = len(self._spill.rows)
        pieces = rng.permutation(count) if rng else range(count)
        frames = (frame for piece in pieces for frame in self._spill.read(piece))
        return map(self._with_ids, in_blocks(frames))

    def _with_ids(self, block: pd.DataFrame) -> pd.DataFrame:
        for name, ids in self._ids.items():
            block[name] = pd.Categorical.from_codes(block[name], ids)
        return block

    def _spill_pieces(self, chunks: pd.DataFrame) -> None:
        for name, ids in self._ids.items():
            text = chunks[name].array
            chunks[name] = ids.get_indexer(text.categories).astype(np.int32)[text.codes]
        chunks["chunk"] += self._chunks
        self._chunks = chunks["chunk"].iloc[-1] + 1
        pieces = run_starts(chunks["chunk"].to_numpy()) // PIECE_EVENTS
        bounds = [0, *(np.flatnonzero(np.diff(pieces)) + 1), len(chunks)]
        for start, stop in itertools.pairwise(bounds):
            self._spill.add(len(self._spill.rows), chunks.iloc[start:stop].reset_index(drop=True))
