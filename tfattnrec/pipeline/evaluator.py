"""What the Evaluator measures and demands, and reading what it found."""

import math
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma

from tfattnrec.config import PipelineConfig

MIN_STANDARD_ERRORS = 2.5
"""A model that knows nothing gets this far above an AUC of 0.5 in about one run in 160."""

_HISTORY_SLICES = {0: "0", 1: "1 to 9", 10: "10 to 49", 50: "50 or more"}
_SLICES = {"sample_history": "history of {}", "sample_user": "{} user"}
_FIGURES = {
    "samples": "example_count",
    "auc": "auc",
    "log_loss": "log_loss",
    "click_rate": "mean_label",
}


def slice_features(history_length: int, known_user: bool) -> dict[str, np.ndarray]:
    history = _HISTORY_SLICES[max(start for start in _HISTORY_SLICES if start <= history_length)]
    user = "known" if known_user else "new"
    return {"sample_history": np.array([history]), "sample_user": np.array([user])}


def eval_config(config: PipelineConfig) -> tfma.EvalConfig:
    def at_least(bound: float) -> tfma.GenericValueThreshold:
        return tfma.GenericValueThreshold(lower_bound={"value": bound})

    def overall(**thresholds: Any) -> list[dict[str, Any]]:
        return [{"slicing_specs": [tfma.SlicingSpec()], "threshold": thresholds}]

    not_worse = tfma.GenericChangeThreshold(
        direction=tfma.MetricDirection.HIGHER_IS_BETTER,
        absolute={"value": -config.max_auc_drop - 1e-9},
    )
    metrics = [
        tfma.MetricConfig(class_name="ExampleCount"),
        tfma.MetricConfig(class_name="MeanLabel"),
        tfma.MetricConfig(class_name="Calibration"),
        tfma.MetricConfig(class_name="BinaryCrossEntropy", config='{"name": "log_loss"}'),
        tfma.MetricConfig(
            class_name="AUC",
            per_slice_thresholds=overall(
                value_threshold=at_least(config.min_auc), change_threshold=not_worse
            ),
        ),
        tfma.MetricConfig(
            class_name=AboveChance.__name__,
            module=__name__,
            per_slice_thresholds=overall(value_threshold=at_least(MIN_STANDARD_ERRORS)),
        ),
    ]
    return tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(signature_name="examples", label_key="label", prediction_key="score")
        ],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
        slicing_specs=[tfma.SlicingSpec(), *(tfma.SlicingSpec(feature_keys=[k]) for k in _SLICES)],
    )


class AboveChance(tfma.metrics.Metric):
    """How many standard errors AUC lies above 0.5.

    A plain threshold of 0.5 would let a model that knows nothing through half of the time.
    """

    def __init__(self, name: str = "above_chance") -> None:
        super().__init__(tfma.metrics.merge_per_key_computations(_above_chance), name=name)


def _above_chance(
    name: str, eval_config: tfma.EvalConfig, model_name: str = "", output_name: str = ""
) -> list[Any]:
    parts = [
        metric(name=f"_{name}_{metric.__name__}").computations(
            eval_config, model_names=[model_name], output_names=[output_name]
        )
        for metric in (tfma.metrics.AUC, tfma.metrics.MeanLabel, tfma.metrics.ExampleCount)
    ]
    key = tfma.metrics.MetricKey(name, model_name, output_name)

    def result(values: dict[Any, Any]) -> dict[Any, float]:
        auc, rate, count = (values[computations[-1].keys[0]] for computations in parts)
        pairs = rate * (1 - rate) * count**2
        # Mann and Whitney: by chance alone, AUC has the variance (n + 1) / (12 * pairs).
        return {key: float((auc - 0.5) * math.sqrt(12 * pairs / (count + 1)))}

    needed = [computation for computations in parts for computation in computations]
    return [*needed, tfma.metrics.DerivedMetricComputation([key], result)]


def read_slices(evaluation: str) -> dict[str, dict[str, float | None]]:
    """The new model's figures on all test samples, and on each slice."""
    slices = {}
    for entry in tfma.load_metrics(evaluation):
        keys = entry.slice_key.single_slice_keys
        name = _SLICES[keys[0].column].format(keys[0].bytes_value.decode()) if keys else "all"
        values = {
            pair.key.name: pair.value.double_value.value
            for pair in entry.metric_keys_and_values
            if pair.key.model_name != tfma.BASELINE_KEY and not pair.key.is_diff
        }
        figures: dict[str, Any] = {figure: values[metric] for figure, metric in _FIGURES.items()}
        figures["samples"] = int(figures["samples"])
        if figures["click_rate"] in (0, 1):
            figures["auc"] = None
        slices[name] = figures
    return dict(sorted(slices.items()))


def read_objections(evaluation: str, overall: dict[str, Any], config: PipelineConfig) -> list[str]:
    """A sentence for each reason not to push the model, whose figures are `overall`."""
    opening = f"Its test AUC of {overall['auc']:.4f} is"
    result = tfma.load_validation_result(evaluation)
    objections = []
    for failure in (f for entry in result.metric_validations_per_slice for f in entry.failures):
        value = failure.metric_value.double_value.value
        if failure.metric_key.name != "auc":
            objections.append(
                f"{opening} no better than chance: on {overall['samples']:,} samples that is "
                f"{value:.1f} standard errors above 0.5, and {MIN_STANDARD_ERRORS} are needed."
            )
        elif failure.metric_key.is_diff:
            objections.append(
                f"{opening} {-value:.4f} below that of the model being served, and "
                f"pipeline.max_auc_drop is {config.max_auc_drop}."
            )
        else:
            objections.append(f"{opening} below pipeline.min_auc, which is {config.min_auc}.")
    return objections
