"""The posts that no part may hold: those without a label, and repeats of an earlier part's."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tfattnrec.data.log import PARTS
from tfattnrec.data.words import fingerprints
from tfattnrec.errors import InputError
from tfattnrec.schema import TARGET, TEXT, Feature, Frozen

FOR_PLACING = ["group", "row", "item", "time", "part"]
"""The columns of events that `Survey.place` reads."""


class LeftOut(Frozen):
    untagged: int = 0
    of_source: int = 0
    reposts: tuple[int, ...] = ()
    """Their rows, as only the whole log tells them."""

    def describe(self) -> list[str]:
        reasons = {
            "have no tags": self.untagged,
            "are held out but not of the target domain": self.of_source,
            "repeat a text of an earlier part, so a test would reward memory": len(self.reposts),
        }
        return [f"Left out: {rows:,} rows that {why}." for why, rows in reasons.items() if rows]


class Posts:
    """Takes `grouped` events in batches, and keeps a fingerprint of each one's text."""

    def __init__(self, text: Feature) -> None:
        self._hashtags = text.hashtags
        self._batches: list[pd.DataFrame] = []

    def add(self, events: pd.DataFrame) -> None:
        texts = events[TEXT].array
        keys = fingerprints(texts.categories, self._hashtags)[texts.codes]
        self._batches.append(events[FOR_PLACING].assign(key=keys, untagged=events[TARGET] == ""))

    def sift(
        self, place: Callable[[pd.DataFrame], pd.DataFrame]
    ) -> tuple[LeftOut, tuple[int, ...]]:
        """What is left out, and the sizes of the parts without it."""
        every = place(pd.concat(self._batches, ignore_index=True))
        posts, untagged = every[every["part"] >= 0], int(every["untagged"].sum())
        first_parts = posts.groupby("key")["part"].transform("min")
        repeats = (posts["part"] > first_parts) & (posts["key"] != 0)
        sizes = np.bincount(posts.loc[~repeats, "part"], minlength=len(PARTS))
        if not sizes.all():
            raise InputError(
                f"Every text of the {PARTS[sizes.argmin()]} part is in an earlier one."
            )
        left_out = LeftOut(
            untagged=untagged,
            of_source=len(every) - len(posts) - untagged,
            reposts=tuple(posts["row"][repeats]),
        )
        return left_out, tuple(sizes.tolist())
