"""The rows that no part may hold, such as posts without a label or repeats of an earlier part's."""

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
    shared_with_groups: tuple[int, ...] = ()
    """The rows of members' own events whose item is held out for one of their groups."""
    members_until: int | None = None
    """The time of the first held-out event, at which members' own events end."""
    late_of_members: int = 0
    kept_of_members: int = 0

    def holds(self, events: pd.DataFrame) -> pd.Series:
        """For events that are not yet placed, of which only members' own have a part of 0."""
        listed = events["row"].isin(self.reposts + self.shared_with_groups)
        if self.members_until is None:
            return listed
        return listed | ((events["part"] == 0) & (events["time"] >= self.members_until))

    def describe(self) -> list[str]:
        reasons = {
            "have no tags": self.untagged,
            "are held out but not of the target domain": self.of_source,
            "repeat a text of an earlier part, so a test would reward memory": len(self.reposts),
            "are a member's own, but held out for their group": len(self.shared_with_groups),
            "are a member's own, but as late as the held-out events": self.late_of_members,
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
