"""Predictions for held-out samples, and the metrics of any such predictions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec import metrics
from tfattnrec.backend import tf
from tfattnrec.data.writing import with_columns
from tfattnrec.schema import FIRST_ID, Label, Schema
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.ranking.samples import RankingSamples
from tfattnrec.tasks.task import Metrics

BATCH_SIZE = 1024

_OF_EVENTS = {"row": "i8", "group": "i8", "earlier_events": "i4", "earlier_clicks": "i4"}
_OF_EVENTS |= {"sample_weight": "f4"}
_COLUMNS = _OF_EVENTS | {"item": "i4", "label": "i1", "score": "f4", "request_score": "f4"}
"""The types are narrow, because the metrics need all of a part's predictions at once."""
_MEASURED_AT_ONCE = 2**16


def predict(model: RankingModel, samples: RankingSamples) -> pd.DataFrame:
    """One row per candidate.

    Its columns are the event's `row`, `group` and `sample_weight`; the `item`'s catalogue row and
    its `label`; the `score`, and the `request_score` against the user's first history; and the
    user's `earlier_events` and `earlier_clicks`.
    """
    dataset = samples.dataset(BATCH_SIZE, shuffle=False)

    @tf.function(input_signature=[dataset.element_spec[0]])
    def score(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.stack([model(inputs, training=False), model.at_first_request(inputs)], axis=-1)

    columns: dict[str, list[np.ndarray]] = {name: [] for name in _COLUMNS}

    def add(**batch: Any) -> None:
        for name, values in batch.items():
            columns[name].append(np.ravel(values).astype(_COLUMNS[name]))

    for inputs, labels, *_ in dataset:
        scores = score(inputs).numpy()
        add(item=inputs["candidates"], label=labels)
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
        results[metric.name] = float(metric.result())
    return {name: None if math.isnan(value) else value for name, value in results.items()}


def beside_log_rows(predictions: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    columns = schema.columns
    if schema.negatives:
        # The rest of an event's row describes its positive, not the negatives beside it.
        items = schema.items.id_array()[predictions["item"] - FIRST_ID]
        rows = rows[[name for name in (columns.user, columns.item, columns.time) if name]]
        rows = rows.assign(**{columns.item: items})
    elif columns.label == Label(column="label"):
        rows = rows.drop(columns="label")
    scores = predictions["score"].to_numpy(np.float32)
    return with_columns(rows, label=predictions["label"].to_numpy(int), score=scores)
