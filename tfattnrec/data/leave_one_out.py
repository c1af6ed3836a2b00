"""Holding out each user's last click for testing, and the one before it for validation."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tfattnrec.config import LEAVE_ONE_OUT
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.log import UNASSIGNED, Log
from tfattnrec.data.tallies import ByGroup, Fold
from tfattnrec.errors import InputError

Cuts = dict[int, tuple[ByGroup, ByGroup]]
"""By part: the time and the item's hash of the click that it starts with."""

_OFFSET = 2**61
CUTOFFS = (_OFFSET // 2, _OFFSET + _OFFSET // 2)
"""Between the `offsets` of the three parts, and further from each than any time reaches."""


def find_cuts(log: Log, grouped: Callable[[pd.DataFrame], pd.DataFrame]) -> Cuts:
    """A user keeps at least one click for training. Among clicks at one time, a hash decides."""
    if not log.columns.user:
        raise InputError(f"The split {LEAVE_ONE_OUT} needs a user column (--user).")
    parts = [part for part in (2, 1) if part not in log.parts]

    def newest_of(clicks: pd.DataFrame) -> pd.DataFrame:
        clicks = clicks.drop_duplicates().sort_values(["time", "item"], ascending=False)
        return clicks.groupby("group").head(len(parts) + 1)

    fold = Fold(newest_of)
    for table in (number for number, part in enumerate(log.parts) if part == UNASSIGNED):
        for _, events in log.read(table):
            groups = grouped(events)["group"].to_numpy()
            fold.add(_keys(events, groups)[events["label"].to_numpy() == 1])
    if not fold:
        return {}
    newest = fold.result()
    newest = newest[newest.groupby("group")["time"].transform("size") > len(parts)]
    if newest.empty:
        raise InputError(
            f"{log.tables[0].name} cannot be split {LEAVE_ONE_OUT}, because no user has "
            f"{len(parts) + 1} clicks."
        )
    ages = newest.groupby("group").cumcount()
    cuts = {}
    for age, part in enumerate(parts):
        groups, times, items = newest[ages == age].to_numpy().T
        cuts[part] = ByGroup().with_new(groups, times), ByGroup().with_new(groups, items)
    return cuts


def offsets(events: pd.DataFrame, groups: np.ndarray, cuts: Cuts | None) -> np.ndarray:
    """What to add to each event's order, so that `CUTOFFS` tell the parts apart."""
    parts = np.zeros(len(events), np.int64)
    for part, (times, items) in sorted((cuts or {}).items()):
        keys = _keys(events, groups)
        time, item = times.at(groups, default=np.iinfo(np.int64).max), items.at(groups)
        parts[(keys["time"] > time) | ((keys["time"] == time) & (keys["item"] >= item))] = part
    return parts * _OFFSET


def _keys(events: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    time = events["time"].to_numpy()
    # With the group in the hash, no item is always the last of its moment.
    return pd.DataFrame(
        {"group": groups, "time": time, "item": mix(hash_text(events["item"]), groups)}
    )
