"""Transform: the statistics that the schema is fitted to, taken once per training event.

The encoding itself is not part of the Transform graph. The Trainer and the export apply the
schema with the same code as the estimator does.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import tensorflow_transform as tft

from tfattnrec.backend import tf
from tfattnrec.data.fitting import Statistics
from tfattnrec.data.records import LEAD, TARGET_COLUMNS, split_record_name
from tfattnrec.schema import EVENT_SCOPES, Feature

_IDS = ("user", "item")


def preprocessing_fn(inputs: dict[str, tf.SparseTensor]) -> dict[str, tf.Tensor]:
    for key in _IDS:
        _count(inputs[key].values, f"counts_{key}")
        _count(inputs[key].values, f"clicks_{key}", weights=inputs["label"].values)
        _count(inputs[key].values, f"grades_{key}", weights=inputs["grade"].values)

    outputs = {}
    records = tf.shape(inputs["label"])[0]
    for name, feature in inputs.items():
        if (name in TARGET_COLUMNS and name != "grade") or name.startswith(LEAD):
            continue
        key, size = split_record_name(name)
        if feature.dtype == tf.string:
            _count(feature.values, f"counts_{key}")
            continue
        values = tf.cast(tf.reshape(feature.values, [-1, size]), tf.float64)
        for moment, analyzer in (("mean", tft.mean), ("variance", tft.var)):
            fitted = tf.cast(analyzer(values, reduce_instance_dims=False), tf.float32)
            outputs[f"{moment}_{key}"] = tf.broadcast_to(fitted, [records, size])
    return outputs


def read_statistics(transform_graph: str, features: Sequence[Feature], record: bytes) -> Statistics:
    """What `preprocessing_fn` found. Moments are outputs of the graph, so it runs on a record."""
    output = tft.TFTransformOutput(transform_graph)
    features = [feature for feature in features if feature.scope in EVENT_SCOPES]
    fitted = output.transform_raw_features(tf.io.parse_example([record], output.raw_feature_spec()))
    moments = {}
    for key in ["grade", *(feature.key for feature in features if not feature.is_text)]:
        mean, variance = (fitted[f"{moment}_{key}"].numpy()[0] for moment in ("mean", "variance"))
        moments[key] = np.nan_to_num(mean), np.nan_to_num(variance)
    text = [*_IDS, *(feature.key for feature in features if feature.is_text)]
    return Statistics(
        counts={key: _read_counts(output, f"counts_{key}") for key in text},
        clicks={key: _read_counts(output, f"clicks_{key}") for key in _IDS},
        grades={key: _read_counts(output, f"grades_{key}") for key in _IDS},
        moments=moments,
    )


def _count(values: tf.Tensor, name: str, weights: tf.Tensor | None = None) -> None:
    # The text format would drop values that hold a line break.
    tft.vocabulary(
        values,
        weights=weights,
        vocab_filename=name,
        store_frequency=True,
        file_format="tfrecord_gzip",
    )


def _read_counts(output: tft.TFTransformOutput, name: str) -> pd.Series:
    entries = (entry.decode().partition(" ") for entry in output.vocabulary_by_name(name))
    return pd.Series({value: round(float(count)) for count, _, value in entries}, dtype=np.int64)
