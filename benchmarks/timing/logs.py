"""The logs of the cases, opened as a user would open them."""

from pathlib import Path

import numpy as np
import pandas as pd

import tfattnrec as ta
from timing.cases import HISTORY, Job

SYNTHETIC = {
    "short": {"items": 2_000, "events": 200_000, "held_out": 0.1},
    "2m-items": {"items": 2_000_000, "events": 3_000_000, "held_out": 0.005},
}
POPULAR_ITEMS, MEAN_EVENTS_OF_A_USER = 1000, 15


def open_log(job: Job) -> ta.Events:
    # With min_count=1 each item has a row of its own, as in the peers' tables.
    settings = {"history_length": HISTORY, "min_count": 1}
    data, log = Path(job.data), job.case.log
    if log == "movielens":
        return ta.Events(data / "movielens_small/ratings.csv.gz", label="rating>=4", **settings)
    if log == "yoochoose":
        train, test = (data / f"yoochoose_1_64/{part}.csv.gz" for part in ("train", "test"))
        return ta.Events(train, test=test, time="position", exclude_seen=False, **settings)
    path, held_out = job.cache / "events.parquet", SYNTHETIC[log]["held_out"]
    if not path.exists():
        planted_log(**SYNTHETIC[log]).to_parquet(path)
    return ta.Events(path, label="click", split=(1 - 2 * held_out, held_out, held_out), **settings)


def planted_log(items: int, events: int, held_out: float) -> pd.DataFrame:
    """A click is likelier if the item has appeal, and if it is of the user's kind, one of two.

    Every item occurs in the training part. The other events show popular items.
    """
    rng = np.random.default_rng(0)
    user = np.cumsum(rng.random(events) < 1 / MEAN_EVENTS_OF_A_USER)
    item = rng.integers(POPULAR_ITEMS, size=events)
    surely_training = int(events * (1 - 3 * held_out))
    item[rng.choice(surely_training, items, replace=False)] = np.arange(items)
    user_kind, item_kind = (rng.choice([-1, 1], size) for size in (user[-1] + 1, items))
    logit = rng.normal(size=items)[item] + 1.5 * user_kind[user] * item_kind[item]
    click = (rng.logistic(size=events) < logit).astype(int)
    time = 1_600_000_000 + np.arange(events)
    return pd.DataFrame({"user_id": user, "item_id": item, "timestamp": time, "click": click})
