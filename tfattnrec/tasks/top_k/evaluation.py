"""The ranks of held-out targets, and the metrics of any such ranks."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec import metrics
from tfattnrec.backend import tf
from tfattnrec.data.writing import with_columns
from tfattnrec.metrics import resampling
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.tasks.candidates.shelf import NOWHERE, Shelf
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.task import Metrics
from tfattnrec.tasks.top_k.model import TopKModel, list_metrics
from tfattnrec.values import SEPARATOR

log = logging.getLogger(__name__)

NOTABLE_SHARE = 0.05

_OF_EVENTS = ["row", "group", "earlier_clicks", "sample_weight"]


def predict(model: TopKModel, samples: CandidateSamples) -> pd.DataFrame:
    """One row per target, as from `rank_targets`."""
    return rank_targets(tf.function(model.contest, reduce_retracing=True), samples)


def rank_targets(
    contest: Callable[[Tensors], tuple[tf.Tensor, tf.Tensor]], samples: CandidateSamples
) -> pd.DataFrame:
    """Each target's `_OF_EVENTS`, `user`, `item` and `rank`, and the `best` places of its list.

    Only a batch of scores is in memory at once. With sampled negatives there is no list.
    """
    shelf, protocol = Shelf(samples.schema), samples.schema.protocol
    length = 0 if protocol.test_negatives else min(protocol.k[-1], shelf.size)
    ranks, lists, users, items = [], [], [], []
    for inputs, *_ in samples.dataset(shelf.rows_at_once, shuffle=False):
        targets, scores = contest(inputs)
        best = tf.math.top_k(scores, length)
        ranks.append(metrics.target_ranks(targets, scores).numpy())
        lists += list(np.where(best.values > -np.inf, best.indices, NOWHERE))
        users.append(inputs["user"].numpy())
        items.append(inputs["candidates"][:, 0].numpy())
    events = pd.concat(
        [block.chunks[_OF_EVENTS].iloc[block.targets] for block in samples.blocks()],
        ignore_index=True,
    )
    columns = {"user": users, "item": items, "rank": ranks}
    return events.assign(**{name: np.concatenate(x) for name, x in columns.items()}, best=lists)


def measure(predictions: pd.DataFrame, schema: Schema) -> Metrics:
    """Coverage is the share of the items that may be recommended that some list holds."""
    results, best = _means(predictions, schema), np.stack(predictions["best"].tolist())
    for k in schema.protocol.k:
        listed = len(np.setdiff1d(best[:, :k], NOWHERE))
        share = listed / np.count_nonzero(schema.items.events)
        results[f"coverage@{k}"] = None if schema.protocol.test_negatives else share
    return results


def resampled(
    users: np.ndarray, predictions: pd.DataFrame, schema: Schema
) -> dict[str, resampling.Resampled]:
    """Coverage is left out. It grows with the distinct users, of whom a resample has fewer."""
    ranks, weights = (predictions[name].to_numpy(float) for name in ("rank", "sample_weight"))
    return {
        metric.name: resampling.mean(users, metric.gains(ranks).numpy(), weights)
        for metric in list_metrics(schema.protocol)
    }


def details(predictions: pd.DataFrame, schema: Schema) -> dict[str, Any]:
    protocol, shelf = schema.protocol, Shelf(schema)
    sampled = f"{protocol.test_negatives} negatives, sampled by {schema.negative_sampling} draws"
    unseen = int(np.sum(shelf.places(predictions["item"].to_numpy()) == NOWHERE))
    excluded = int(np.isinf(predictions["rank"]).sum()) - unseen
    if excluded > NOTABLE_SHARE * len(predictions):
        log.warning(
            "%.0f%% of the test clicks are on items that their user had seen, and count as misses. "
            "If lists may hold such items, set exclude_seen=false.",
            100 * excluded / len(predictions),
        )
    return {
        "protocol": {
            "split": schema.split,
            "ranked_against": sampled if protocol.test_negatives else "the whole catalogue",
            "exclude_seen": protocol.exclude_seen,
            "ties": "against the target",
            "items": shelf.size,
            "test_samples": len(predictions),
            "unseen_targets": unseen,
            "excluded_targets": excluded,
        },
    }


def beside_log_rows(predictions: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The rank is empty where no list could hold the item."""
    ranks = predictions["rank"].replace(np.inf, np.nan).astype("Int64")
    added = {"rank": ranks.array}
    if not schema.protocol.test_negatives:
        ids = Shelf(schema).ids
        lists = [SEPARATOR.join(ids[best[best != NOWHERE]]) for best in predictions["best"]]
        added["recommended"] = np.array(lists, object)
    return with_columns(rows, **added)


def _means(predictions: pd.DataFrame, schema: Schema) -> Metrics:
    ranks, weights = (predictions[name].to_numpy(float) for name in ("rank", "sample_weight"))
    total = weights.sum()
    return {
        metric.name: float(np.dot(metric.gains(ranks), weights) / total) if total else None
        for metric in list_metrics(schema.protocol)
    }
