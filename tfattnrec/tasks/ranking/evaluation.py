"""Predictions for held-out samples, and the metrics of any such predictions."""

import math

import numpy as np
import pandas as pd

from tfattnrec import metrics
from tfattnrec.backend import tf
from tfattnrec.data.writing import with_columns
from tfattnrec.schema import FIRST_ID, Label, Schema
from tfattnrec.tasks.candidates.samples import cut_candidates
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.ranking.samples import RankingSamples
from tfattnrec.tasks.task import Metrics

BATCH_SIZE = 1024


def predict(model: RankingModel, samples: RankingSamples) -> pd.DataFrame:
    """One row per candidate.

    Its columns are the event's `row` and `group`; the `item`'s catalogue row and its `label`;
    the `score`, and the `request_score` against the user's first history; and the user's
    `earlier_events` and `earlier_clicks`.
    """
    dataset = samples.dataset(BATCH_SIZE, shuffle=False)

    @tf.function(input_signature=[dataset.element_spec[0]])
    def score(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.stack([model(inputs, training=False), model.at_first_request(inputs)], axis=-1)

    scores = np.concatenate([score(inputs) for inputs, _ in dataset]).reshape(-1, 2)
    frames = []
    for block in samples.blocks():
        candidates, labels = cut_candidates(block, block.targets, samples.sampler)
        events = block.chunks.iloc[block.targets.repeat(labels.shape[1])]
        frames.append(
            events[["row", "group", "time", "earlier_events", "earlier_clicks"]].assign(
                item=candidates["candidates"].ravel(), label=labels.ravel().astype(int)
            )
        )
    predictions = pd.concat(frames, ignore_index=True)
    return predictions.assign(score=scores[:, 0], request_score=scores[:, 1])


def measure(predictions: pd.DataFrame, schema: Schema) -> Metrics:
    """A metric that the rows do not define, such as GAUC without users, is None."""
    labels, scores, groups = (predictions[name].to_numpy() for name in ("label", "score", "group"))
    results = {
        "auc": metrics.group_auc(labels, scores),
        "gauc": metrics.group_auc(labels, scores, groups),
        "request_auc": metrics.group_auc(labels, predictions["request_score"].to_numpy(), groups),
    }
    for metric in (metrics.LogLoss(), metrics.F1(), metrics.CalibrationError()):
        results[metric.name] = float(metric(labels[:, None], scores[:, None]))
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
    return with_columns(rows, label=predictions["label"].to_numpy(), score=scores)
