"""Finding a column that alone nearly gives the label away, as an outcome of the event would."""

import numpy as np
import pandas as pd

from tfattnrec.data.numbers import to_numbers
from tfattnrec.data.witnesses import LowestKeys
from tfattnrec.schema import Giveaway

EVENTS_OF_EACH_LABEL = 4096
MIN_EVENTS = 50
"""Of each label. With fewer, chance alone would raise alarms."""
SUSPECT_AUC = 0.9
SURE_ODDS, SUSPECT_SHARE = 30, 0.5
"""It is also suspect if values that raise the odds of a click this much have that share of them."""
_BINS, _FOLDS = 32, 5


class LabelledSample:
    """As many clicks as non-clicks, however rare either is."""

    def __init__(self) -> None:
        self._samples = [LowestKeys(EVENTS_OF_EACH_LABEL) for _ in range(2)]

    def add(self, events: pd.DataFrame, keys: np.ndarray) -> None:
        for label, sample in enumerate(self._samples):
            if (chosen := events["label"].to_numpy() == label).any():
                sample.add(events, keys, chosen)

    @property
    def events(self) -> pd.DataFrame | None:
        """None if either label has too few."""
        frames = [sample.events for sample in self._samples]
        return pd.concat(frames, ignore_index=True) if min(map(len, frames)) >= MIN_EVENTS else None


def giveaway(column: str, values: pd.Series, labels: np.ndarray) -> Giveaway | None:
    """Each fold is judged by the others' click rate of its value, so many values are no merit."""
    from sklearn.metrics import roc_auc_score

    if values.map(pd.api.types.is_list_like).any():
        return None
    codes, folds = _codes(values), np.arange(len(values)) % _FOLDS
    counts = np.zeros((2, codes.max() + 1, _FOLDS))
    np.add.at(counts, (labels, codes, folds), 1)
    others = counts.sum(axis=2, keepdims=True) - counts
    totals = others.sum(axis=1, keepdims=True)
    non_clicks, clicks = (others + totals / totals.sum(axis=0)) / totals
    odds = np.round((clicks / non_clicks)[codes, folds], 6)
    auc, sure = roc_auc_score(labels, odds), np.mean(odds[labels == 1] >= SURE_ODDS)
    if auc < SUSPECT_AUC and sure < SUSPECT_SHARE:
        return None
    return Giveaway(column=column, auc=round(auc, 3), sure_clicks=round(sure, 3))


def _codes(values: pd.Series) -> np.ndarray:
    numbers, unreadable = to_numbers(values)
    if unreadable.any() or len(np.unique(numbers)) <= _BINS:
        return pd.factorize(values.astype(str))[0]
    edges = np.nanquantile(numbers, np.arange(1, _BINS) / _BINS)
    return np.where(np.isnan(numbers), _BINS, np.searchsorted(edges, numbers))
