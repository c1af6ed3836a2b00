"""Keeps the Evaluator's samples in batches. TFMA's own steps take them one by one, in Python."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pandas as pd
import tensorflow_model_analysis as tfma

from tfattnrec.backend import tf

_BY_SAMPLE = ("ExtractUnbatchedInputs", "ExtractSliceKeys")


def custom_extractors(eval_config: tfma.EvalConfig, **arguments: Any) -> list[Any]:
    """TFX calls this by name. Only the metrics of `tfma_metrics` understand what comes of it."""
    usual = tfma.default_extractors(eval_config=eval_config, **arguments)
    keys = [key for spec in eval_config.slicing_specs for key in spec.feature_keys]
    return [
        *(extractor for extractor in usual if extractor.stage_name not in _BY_SAMPLE),
        tfma.extractors.Extractor("DivideBySlice", beam.FlatMap(_by_slice, keys)),
        tfma.extractors.SliceKeyExtractor(eval_config=eval_config, materialize=False),
    ]


def _by_slice(batch: dict[str, Any], keys: list[str]) -> Iterator[dict[str, Any]]:
    """The samples that share their slices go on together, as if they were one."""
    features = batch[tfma.FEATURES_KEY]
    slices = pd.DataFrame({key: np.ravel(features[key]) for key in keys})
    for rows in slices.groupby(keys).indices.values():
        yield {
            tfma.FEATURES_KEY: {key: np.array([slices[key][rows[0]]]) for key in keys},
            tfma.LABELS_KEY: np.ravel(features["label"])[rows],
            tfma.EXAMPLE_WEIGHTS_KEY: np.ravel(features["sample_weight"])[rows],
            tfma.PREDICTIONS_KEY: tf.nest.map_structure(
                lambda outputs, rows=rows: np.reshape(outputs, (len(slices), -1))[rows],
                batch[tfma.PREDICTIONS_KEY],
            ),
        }
