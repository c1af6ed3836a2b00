"""A graph of items, from the users that they have in common."""

import functools

import numpy as np
import pandas as pd
from scipy import sparse

from tfattnrec.data.hashing import mix
from tfattnrec.schema import ALWAYS, Links

MAX_ITEMS_OF_USER = 500
"""A user's newest. Their pairs grow with the square of this."""
_ITEMS_AT_ONCE = 1024


@functools.lru_cache(maxsize=1)  # Each copy of a model asks again.
def related_items(interactions: Links, count: int, min_users: int, min_common: int) -> Links:
    """For each item with `min_users`, the `count` such items that share the most users with it.

    A stronger link has a later time, so it is the one that `Neighbours` prefers.
    """
    events = pd.DataFrame(dict(zip(("user", "item", "time"), interactions.arrays(), strict=True)))
    events = events.assign(tie=mix(events["user"], events["item"])).sort_values(["time", "tie"])
    events = events.drop_duplicates(["user", "item"], keep="last")
    events = events[events.groupby("item")["user"].transform("size") >= min_users]
    events = events.groupby("user").tail(MAX_ITEMS_OF_USER)
    size = events[["item", "user"]].to_numpy().max(axis=0, initial=0) + 1
    users = sparse.csr_matrix((np.ones(len(events), int), (events["item"], events["user"])), size)
    items, kept = users.T.tocsr(), []
    for start in range(0, size[0], _ITEMS_AT_ONCE):
        common = (users[start : start + _ITEMS_AT_ONCE] @ items).tocoo()
        pairs = pd.DataFrame({"item": common.row + start, "other": common.col, "n": common.data})
        pairs = pairs[(pairs["n"] >= min_common) & (pairs["item"] != pairs["other"])]
        kept.append(pairs.sort_values(["n", "other"]).groupby("item").tail(count))
    pairs = pd.concat(kept)
    return Links.of(pairs["item"], pairs["other"], ALWAYS + pairs["n"])
