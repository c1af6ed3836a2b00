"""What is known of a whole log, and how that places each event in its part."""

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec.data import leave_one_out
from tfattnrec.data.hashing import mix
from tfattnrec.data.leave_one_out import Cuts
from tfattnrec.data.left_out import LeftOut
from tfattnrec.data.log import ALONE, LEFT_OUT, UNASSIGNED, from_column, groups_of
from tfattnrec.data.roles import MEMBER
from tfattnrec.data.tallies import ByGroup
from tfattnrec.schema import (
    EVENT_SCOPES,
    FIRST_ID,
    LISTED,
    TARGET,
    Calendar,
    Catalogue,
    Columns,
    Feature,
    Frozen,
    Giveaway,
    Links,
    Witnesses,
)


class Survey(Frozen):
    """What one must know of the whole log before any row of it can be placed."""

    columns: Columns
    features: tuple[Feature, ...]
    users: Catalogue
    items: Catalogue
    members: Catalogue = Catalogue()
    groups: Links | None = None
    friends: Links | None = None
    sizes: tuple[int, int, int]
    """Events in the training, validation and test parts."""
    split: str
    """How they were made, in words."""
    cutoffs: tuple[int, int]
    """The `order` at which the validation part and the test part begin."""
    periods: tuple[int, ...] = Field(repr=False)
    calendar: Calendar | None = None
    session_orders: ByGroup = Field(repr=False)
    """For a log with positions, the first row of each session."""
    cuts: Cuts | None = Field(repr=False)
    """For leave-one-out, each user's held-out clicks."""
    seed: int | None
    """What a log without times is split by. With None, it is split in the order of its rows."""
    older_events: int
    """Those of the spans before the window."""
    witnesses: Witnesses = Witnesses()
    giveaways: tuple[Giveaway, ...] = ()
    left_out: LeftOut = Field(LeftOut(), repr=False)

    def describe(self) -> str:
        catalogues = {
            "groups" if self.groups else "users": self._users,
            "items": len(self.items.ids),
        }
        owners = " and ".join(f"{count:,} {name}" for name, count in catalogues.items() if count)
        training, validation, test = self.sizes
        lines = [
            f"{sum(self.sizes):,} events{owners and ' of '}{owners}, split "
            f"{self.split}: {training:,} for training, "
            f"{validation:,} for validation, {test:,} for testing."
        ]
        ids = (self.columns.user, self.columns.item, MEMBER)
        shown = (f for f in self.features if f.column not in ids and f.role not in (TARGET, LISTED))
        if features := [f"{f.column}:{f.kind}" for f in shown]:
            lines.append(f"Features: {', '.join(features)}.")
        return "\n".join([*lines, *self.notes()])

    def notes(self) -> list[str]:
        """What else a user should know of how the log was read."""
        lines, alone = [], len(self.users.ids) - self._users
        if self.older_events:
            lines.append(f"Histories reach back over {self.older_events:,} older events.")
        if self.friends:
            lines.append(_described(self.friends, self._users, "links to friends", "users"))
        if self.groups:
            lines.append(_described(self.groups, self._users, "memberships", "groups", alone))
        if own := self.left_out.kept_of_members:
            lines.append(f"Training also has {own:,} events of members by themselves.")
        for listed in (feature for feature in self.features if feature.padding):
            lines.append(f"In {listed.column!r}, the id {listed.padding} is taken for padding.")
        if self.columns.target_domain:
            lines.append(f"Only the domain {self.columns.target_domain!r} is held out.")
        if self.columns.label is None and not any(f.role == TARGET for f in self.features):
            lines.append("There are no labels, so every event counts as a click.")
        return [*lines, *self.left_out.describe()]

    @property
    def _users(self) -> int:
        return sum(not each.startswith(ALONE) for each in self.users.ids)

    def values(self, events: pd.DataFrame, feature: Feature) -> np.ndarray:
        """A feature's raw value for each of some events, be it theirs, their user's or item's."""
        if feature.scope in EVENT_SCOPES:
            return from_column(events[feature.key], feature)
        catalogue = self.users if feature.scope == "user" else self.items
        return catalogue.values(feature)[catalogue.rows(events[feature.scope]) - FIRST_ID]

    def place(self, events: pd.DataFrame) -> pd.DataFrame:
        """Give each of some `grouped` events its `part` and `period`.

        `clicks_only` says that its history is to list clicks, with the non-clicks unknown.
        """
        group = events["group"].to_numpy()
        order = orders(events, group, self.columns, self.session_orders, self.seed)
        order = order + leave_one_out.offsets(events, group, self.cuts)
        by_cutoffs = np.searchsorted(self.cutoffs, order, side="right")
        parts = np.where(events["part"] == UNASSIGNED, by_cutoffs, events["part"]).astype(np.int8)
        parts[self.left_out.holds(events)] = LEFT_OUT
        return events.assign(
            clicks_only=self.columns.label is None,
            part=parts,
            period=np.searchsorted(self.periods, order, side="right").astype(np.int16),
        )


def _described(links: Links, owners: int, kind: str, of: str, alone: int = 0) -> str:
    owned = links.arrays()[0]
    without = owners + alone - len(np.unique(owned))
    return f"There are {len(owned) - alone:,} {kind}, and {without:,} {of} have none."


def grouped(events: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """With each event's `group`, which says whose history it is in."""
    groups = groups_of(events, columns)
    # Files of sessions tend to number theirs from the start, so equal ids mean nothing.
    events["group"] = mix(groups, events["part"].to_numpy()) if columns.positional else groups
    return events


def orders(
    events: pd.DataFrame, groups: np.ndarray, columns: Columns, sessions: ByGroup, seed: int | None
) -> np.ndarray:
    """What the log is split by: the time, else the session's place in the file, else chance."""
    if columns.positional:
        return sessions.at(groups)
    if columns.time:
        return events["time"].to_numpy()
    rows = events["row"].to_numpy()
    # One row's list may hold the item of another row of its user, so those stay together.
    return rows if seed is None else mix(groups if columns.history else rows, seed) % 2**20
