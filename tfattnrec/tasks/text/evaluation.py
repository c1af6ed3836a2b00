"""Predictions for held-out texts and ratings, and the metrics of any such predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.writing import with_columns
from tfattnrec.metrics import resampling
from tfattnrec.schema import FIRST_ID, TARGET, TEXT, Schema
from tfattnrec.tasks.task import Metrics, binned
from tfattnrec.tasks.text.model import TextModel, summary
from tfattnrec.tasks.text.posts import PostModel
from tfattnrec.tasks.text.samples import TextSamples
from tfattnrec.values import SEPARATOR

BATCH_SIZE = 256
FIGURE = "figure_"
"""Starts the name of a column that holds each sample's own figure for a metric."""
RATINGS = {0: "0", 1: "1 to 4", 5: "5 to 9", 10: "10 or more"}
CHARACTERS = {0: "under 140", 140: "140 to 499", 500: "500 or more"}


def predict(model: TextModel, samples: TextSamples) -> pd.DataFrame:
    specs = {
        n: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for n, x in model.example_inputs().items()
    }
    # Called directly, it would warn of retracing when several models are measured in turn.
    run = tf.function(lambda inputs: model(inputs, training=False)).get_concrete_function(specs)
    return tabulated(
        type(model), samples, lambda inputs, _: run(tf.nest.map_structure(tf.constant, inputs))
    )


def tabulated(
    kind: type[TextModel], samples: TextSamples, outputs_of: Callable[[Any, slice], Any]
) -> pd.DataFrame:
    """A row for each sample, given the outputs for a batch's inputs and its place in `frame`."""
    schema, batches = samples.schema, []
    labels = np.array(schema.tables[TARGET].values if TARGET in schema.tables else (), object)
    for number, (inputs, targets, *_) in enumerate(samples.batches(BATCH_SIZE)):
        start = number * BATCH_SIZE
        outputs = tf.cast(outputs_of(inputs, slice(start, start + len(targets))), tf.float32)
        figures = kind.figures(schema.protocol, tf.constant(targets), outputs)
        columns = {FIGURE + name: each.numpy() for name, each in figures.items()}
        if issubclass(kind, PostModel):
            best = tf.math.top_k(outputs, min(kind.listed(schema.protocol), outputs.shape[1]))
            columns["predicted"] = list(map(SEPARATOR.join, labels[best.indices]))
        batches.append(pd.DataFrame(columns).assign(score=np.max(outputs, axis=1)))
    rows = samples.frame[["row", "group", "sample_weight", "user_row", "item_row"]]
    if issubclass(kind, PostModel):
        rows = rows.assign(characters=samples.frame[TEXT].str.len())
    return rows.join(pd.concat(batches, ignore_index=True))


def measure(predictions: pd.DataFrame, schema: Schema) -> Metrics:
    weights = predictions["sample_weight"].to_numpy(float)
    total = weights.sum() or np.nan
    means = {name: weights @ values / total for name, values in _figures(predictions).items()}
    return {name: None if np.isnan(x) else float(x) for name, x in summary(means).items()}


def resampled(
    users: np.ndarray, predictions: pd.DataFrame, schema: Schema
) -> dict[str, resampling.Resampled]:
    weights = predictions["sample_weight"].to_numpy(float)
    means = {n: resampling.mean(users, x, weights) for n, x in _figures(predictions).items()}

    def of(name: str) -> Callable[[np.ndarray], np.ndarray]:
        return lambda counts: summary({n: mean.of(counts) for n, mean in means.items()})[name]

    resting_on = min(mean.users for mean in means.values())
    return {
        name: resampling.Resampled(of(name), resting_on) for name in measure(predictions, schema)
    }


def slices(predictions: pd.DataFrame, schema: Schema) -> dict[str, pd.Categorical]:
    if schema.scale is None:
        return {"text_length": binned(predictions["characters"], CHARACTERS)}
    return {
        f"{side}_ratings": binned(
            np.pad(schema.catalogue(side).events, (FIRST_ID, 0))[predictions[f"{side}_row"]],
            RATINGS,
        )
        for side in ("user", "item")
    }


def beside_log_rows(predictions: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    ours = predictions.filter(["predicted", "score"])
    return with_columns(rows, **{name: column.to_numpy() for name, column in ours.items()})


def _figures(predictions: pd.DataFrame) -> dict[str, np.ndarray]:
    columns = predictions.filter(regex=f"^{FIGURE}").items()
    return {name.removeprefix(FIGURE): column.to_numpy(float) for name, column in columns}
