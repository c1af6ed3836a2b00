"""Predictions for held-out samples, and the metrics of any such predictions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec import metrics
from tfattnrec.backend import tf
from tfattnrec.data.writing import with_columns
from tfattnrec.metrics import resampling
from tfattnrec.schema import FIRST_ID, Label, Schema
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.ranking.samples import RankingSamples
from tfattnrec.tasks.task import Metrics

BATCH_SIZE = 1024
CURVE_POINTS = 10

_OF_EVENTS = {"row": "i8", "group": "i8", "earlier_events": "i4", "earlier_clicks": "i4"}
_OF_EVENTS |= {"sample_weight": "f4"}
_COLUMNS = _OF_EVENTS | {"user": "i4", "item": "i4", "label": "i1"}
_COLUMNS |= {"score": "f4", "request_score": "f4"}
"""The types are narrow, because the metrics need all of a part's predictions at once."""
_MEASURED_AT_ONCE = 2**16


def predict(model: RankingModel, samples: RankingSamples) -> pd.DataFrame:
    """One row per candidate.

    Its columns are the event's `row`, `group` and `sample_weight`; the catalogue rows of the `user`
    and the `item`; the `label`; the `score`, and the `request_score` against the user's first
    history; and the user's `earlier_events` and `earlier_clicks`.
    """
    dataset = samples.dataset(BATCH_SIZE, shuffle=False)

    @tf.function
    def both(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.stack([model(inputs, training=False), model.at_first_request(inputs)], axis=-1)

    # Called directly, it would warn of retracing when several models are measured in turn.
    score = both.get_concrete_function(dataset.element_spec[0])
    columns: dict[str, list[np.ndarray]] = {name: [] for name in _COLUMNS}

    def add(**batch: Any) -> None:
        for name, values in batch.items():
            columns[name].append(np.ravel(values).astype(_COLUMNS[name]))

    for inputs, labels, *_ in dataset:
        scores = score(inputs).numpy()
        add(
            user=np.repeat(inputs["user"], labels.shape[1]), item=inputs["candidates"], label=labels
        )
        add(score=scores[..., 0], request_score=scores[..., 1])
    for block in samples.blocks():
        events = block.targets.repeat(1 + samples.negatives)
        add(**{name: block.column(name, events) for name in _OF_EVENTS})
    return pd.DataFrame({name: np.concatenate(columns.pop(name)) for name in _COLUMNS}, copy=False)


def measure(predictions: pd.DataFrame, schema: Schema) -> Metrics:
    """A metric that the rows do not define, such as GAUC without users, is None."""
    labels, scores, groups = (predictions[name].to_numpy() for name in ("label", "score", "group"))
    weights, first = (predictions[name].to_numpy() for name in ("sample_weight", "request_score"))
    results = {
        "auc": metrics.group_auc(labels, scores, None, weights),
        "gauc": metrics.group_auc(labels, scores, groups, weights),
        "request_auc": metrics.group_auc(labels, first, groups, weights),
    }
    for metric in (metrics.LogLoss(), metrics.F1(), metrics.CalibrationError()):
        for start in range(0, len(labels), _MEASURED_AT_ONCE):
            rows = slice(start, start + _MEASURED_AT_ONCE)
            metric.update_state(labels[rows, None], scores[rows, None], weights[rows])
        results[metric.name] = float(metric.result()) if weights.any() else math.nan
    return {name: None if math.isnan(value) else value for name, value in results.items()}


def resampled(
    users: np.ndarray, predictions: pd.DataFrame, schema: Schema
) -> dict[str, resampling.Resampled]:
    labels, weights = (predictions[name].to_numpy(float) for name in ("label", "sample_weight"))
    own, first = (
        (users, labels, predictions[name].to_numpy(), weights)
        for name in ("score", "request_score")
    )
    return {
        "auc": resampling.auc(*own),
        "gauc": resampling.group_auc(*own),
        "request_auc": resampling.group_auc(*first),
        "log_loss": resampling.log_loss(*own),
        "f1": resampling.f1(*own),
        "ece": resampling.calibration_error(*own),
    }


def details(predictions: pd.DataFrame, schema: Schema) -> dict[str, Any]:
    """The calibration curve. Its bins are equally full, since at a low click rate scores crowd."""
    scores, labels, weights = (
        predictions[n].to_numpy() for n in ("score", "label", "sample_weight")
    )
    edges = np.quantile(scores, np.arange(1, CURVE_POINTS) / CURVE_POINTS)
    bins = np.searchsorted(edges, scores)
    sums = (np.bincount(bins, each) for each in (weights * scores, weights * labels, weights, None))
    curve = [
        {"score": float(expected / total), "rate": float(clicks / total), "samples": int(count)}
        for expected, clicks, total, count in zip(*sums, strict=True)
        if total
    ]
    return {"calibration": curve}


def beside_log_rows(predictions: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    columns = schema.columns
    if schema.negatives:
        # The rest of an event's row describes its positive, not the negatives beside it.
        items = schema.items.id_array()[predictions["item"] - FIRST_ID]
        rows = rows[[name for name in (columns.user, columns.item, columns.time) if name]]
        rows = rows.assign(**{str(columns.item): items})
    elif columns.label == Label(column="label"):
        rows = rows.drop(columns="label")
    scores = predictions["score"].to_numpy(np.float32)
    return with_columns(rows, label=predictions["label"].to_numpy(int), score=scores)
