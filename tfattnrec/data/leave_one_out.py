"""Holding out each user's last click for testing, and the one before it for validation."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tfattnrec.config import LEAVE_ONE_OUT
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.log import UNASSIGNED, Log
from tfattnrec.errors import InputError

Cuts = dict[int, dict[int, tuple[int, int]]]
"""By part and by group: the time and the item's hash of the click that the part starts with."""

_OFFSET = 2**61
CUTOFFS = (_OFFSET // 2, _OFFSET + _OFFSET // 2)
"""Between the `offsets` of the three parts, and further from each than any time reaches."""


def find_cuts(log: Log, groups_of: Callable[[pd.DataFrame], np.ndarray]) -> Cuts:
    """A user keeps at least one click for training. Among clicks at one time, a hash decides."""
    if not log.columns.has_history:
        raise InputError(f"The split {LEAVE_ONE_OUT} needs a user and a time (--user, --time).")
    parts = [part for part in (2, 1) if part not in log.parts]
    newest = None
    for table in (number for number, part in enumerate(log.parts) if part == UNASSIGNED):
        for _, events in log.read(table):
            clicks = _keys(events, groups_of(events))[events["label"].to_numpy() == 1]
            newest = pd.concat([newest, clicks]).drop_duplicates()
            newest = newest.sort_values(["time", "item"], ascending=False)
            newest = newest.groupby("group").head(len(parts) + 1)
    if newest is None:
        return {}
    newest = newest[newest.groupby("group")["time"].transform("size") > len(parts)]
    if newest.empty:
        raise InputError(
            f"{log.tables[0].name} cannot be split {LEAVE_ONE_OUT}, because no user has "
            f"{len(parts) + 1} clicks."
        )
    ages = newest.groupby("group").cumcount()
    return {
        part: {group: (time, item) for group, time, item in newest[ages == age].to_numpy().tolist()}
        for age, part in enumerate(parts)
    }


def offsets(events: pd.DataFrame, groups: np.ndarray, cuts: Cuts | None) -> np.ndarray:
    """What to add to each event's order, so that `CUTOFFS` tell the parts apart."""
    parts = np.zeros(len(events), np.int64)
    for part, starts in sorted((cuts or {}).items()):
        keys = _keys(events, groups)
        distinct, inverse = np.unique(groups, return_inverse=True)
        never = (np.iinfo(np.int64).max, 0)
        time, item = np.array([starts.get(group, never) for group in distinct.tolist()])[inverse].T
        parts[(keys["time"] > time) | ((keys["time"] == time) & (keys["item"] >= item))] = part
    return parts * _OFFSET


def _keys(events: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    time = events["time"].to_numpy()
    # With the group in the hash, no item is always the last of its moment.
    return pd.DataFrame(
        {"group": groups, "time": time, "item": mix(hash_text(events["item"]), groups)}
    )
