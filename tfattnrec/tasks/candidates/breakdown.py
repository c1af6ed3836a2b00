"""The slices of a test part: by history length, by whether the user is new, and by popularity."""

import numpy as np
import pandas as pd

from tfattnrec.schema import FIRST_ID, Catalogue, Schema
from tfattnrec.tasks.task import binned

HISTORY_LENGTHS = {0: "0", 1: "1", 2: "2 to 4", 5: "5 to 9", 10: "10 to 49", 50: "50 or more"}
POPULARITY = ("new", "tail", "middle", "head")


def slices(predictions: pd.DataFrame, schema: Schema) -> dict[str, pd.Categorical]:
    """For each way to slice, the slice of each prediction."""
    found = {}
    if schema.columns.has_history and not schema.columns.history:
        found["history_length"] = binned(predictions["earlier_clicks"], HISTORY_LENGTHS)
    if schema.columns.user and not schema.columns.positional:
        known = _events(schema.users)[predictions["user"]] > 0
        found["user"] = pd.Categorical.from_codes(known.astype(np.int8), ["new", "known"])
    codes = _popularity(_events(schema.items))[predictions["item"]]
    return found | {"item_popularity": pd.Categorical.from_codes(codes, POPULARITY)}


def _events(catalogue: Catalogue) -> np.ndarray:
    return np.pad(catalogue.events, (FIRST_ID, 0))


def _popularity(events: np.ndarray) -> np.ndarray:
    """0 without training events. 1, 2 and 3 each hold about a third, and equals stay together."""
    counts, inverse, items = np.unique(events, return_inverse=True, return_counts=True)
    totals = counts * items
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    return np.where(counts > 0, 1 + 3 * middles, 0).astype(np.int8)[inverse]
