"""Predictions that need no model. A model is worth serving only if it beats them."""

import numpy as np
import pandas as pd

from tfattnrec.data.samples import Samples
from tfattnrec.schema import FIRST_ID

PSEUDO_EVENTS = 5


def baselines(
    predictions: pd.DataFrame, training: Samples, test: Samples
) -> dict[str, pd.DataFrame]:
    """With labels: `item_rate`, and `counting`, which adds the user's running click rate.

    Without labels: `popularity`, the item's training events against the mean item's.
    """
    schema = training.schema
    events, clicks = (
        np.pad(counts, (FIRST_ID, 0))[predictions["item"]]
        for counts in (schema.items.events, schema.items.clicks)
    )
    base = _log_odds(0, 0, schema.base_rate)
    # Counts know no weights, and the metrics do.
    shift = 0 if schema.negatives else np.log(training.click_weight)

    def scored(own: np.ndarray, at_first: np.ndarray) -> pd.DataFrame:
        scores = {"score": _sigmoid(own + shift), "request_score": _sigmoid(at_first + shift)}
        return pd.DataFrame(dict(predictions.items()) | scores, copy=False)

    if schema.negatives:
        mean_events = sum(schema.items.events) / np.count_nonzero(schema.items.events)
        logits = base + np.log((events + 1) / (mean_events + 1))
        return {"popularity": scored(logits, logits)}

    item = _log_odds(clicks, events, schema.base_rate)
    earlier = predictions[["earlier_clicks", "earlier_events"]]
    at_first = earlier.groupby(predictions["group"]).transform("min")
    user, user_at_first = (
        _log_odds(
            counts["earlier_clicks"].to_numpy(),
            counts["earlier_events"].to_numpy(),
            schema.base_rate,
        )
        - base
        for counts in (earlier, at_first)
    )
    return {"item_rate": scored(item, item), "counting": scored(item + user, item + user_at_first)}


def _log_odds(clicks: np.ndarray | int, events: np.ndarray | int, rate: float) -> np.ndarray:
    # A rarer outcome needs more events before a count can be believed.
    pseudo = PSEUDO_EVENTS / (4 * rate * (1 - rate))
    return np.log((clicks + pseudo * rate) / (events - clicks + pseudo * (1 - rate)))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
