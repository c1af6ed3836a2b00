"""What the Evaluator measures and demands, and reading what it found."""

import json
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma
from tfx.components.evaluator import executor

from tfattnrec.config import Config
from tfattnrec.data.blocks import Arrays
from tfattnrec.merit import lower_is_better
from tfattnrec.pipeline import tfma_metrics
from tfattnrec.pipeline.gates import Gate, gate_of
from tfattnrec.pipeline.served import export_in
from tfattnrec.pipeline.tfma_metrics import ABOVE_CHANCE, SAMPLES
from tfattnrec.schema import TEXT
from tfattnrec.tasks.text.evaluation import CHARACTERS

MIN_STANDARD_ERRORS = 2.5
"""A model that knows nothing gets this far above chance in about one run in 160."""

_HISTORY_SLICES = {0: "0", 1: "1 to 9", 10: "10 to 49", 50: "50 or more"}
_SLICES = {
    "sample_history": "history of {}",
    "sample_user": "{} user",
    "sample_text": "{} characters",
}


class EvaluatorExecutor(executor.Executor):
    """TFX's own, for a baseline artifact that is empty while nothing is served."""

    def Do(self, input_dict: dict[str, Any], *others: Any) -> None:
        served = [model for model in input_dict["baseline_model"] if export_in(model).exists()]
        super().Do(input_dict | {"baseline_model": served}, *others)


def slice_features(sample: Arrays, known_user: bool) -> Arrays:
    def named(size: int, names: dict[int, str]) -> str:
        return names[max(start for start in names if start <= size)]

    slices = {"sample_user": "known" if known_user else "new"}
    if "history" in sample:
        slices["sample_history"] = named(len(sample["history"]), _HISTORY_SLICES)
    if TEXT in sample:
        slices["sample_text"] = named(len(sample[TEXT][0]), CHARACTERS)
    return {key: np.array([name]) for key, name in slices.items()}


def eval_config(config: Config) -> tfma.EvalConfig:
    def at_least(bound: float) -> tfma.GenericValueThreshold:
        return tfma.GenericValueThreshold(lower_bound={"value": bound})

    gate = gate_of(config)
    least, largest_drop = _limits(config, gate)
    direction, sign = ("LOWER", 1) if lower_is_better(gate.decides) else ("HIGHER", -1)
    not_worse = tfma.GenericChangeThreshold(
        direction=f"{direction}_IS_BETTER", **{gate.drop: {"value": sign * (largest_drop + 1e-9)}}
    )
    thresholds = {
        gate.decides: {"value_threshold": at_least(least), "change_threshold": not_worse},
        ABOVE_CHANCE: {"value_threshold": at_least(MIN_STANDARD_ERRORS)},
    }
    metrics = []
    for name in (SAMPLES, *gate.figures.values(), *gate.unreported, ABOVE_CHANCE):
        metric = tfma.MetricConfig(
            class_name=tfma_metrics.Summed.__name__,
            module=tfma_metrics.__name__,
            config=json.dumps({"name": name, "of": gate.output, "arguments": gate.arguments}),
        )
        if name in thresholds:
            metric.per_slice_thresholds.add(
                slicing_specs=[tfma.SlicingSpec()], threshold=thresholds[name]
            )
        metrics.append(metric)
    model = tfma.ModelSpec(
        signature_name=gate.signature, label_key="label", prediction_key=gate.output
    )
    return tfma.EvalConfig(
        model_specs=[model],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
        slicing_specs=[
            tfma.SlicingSpec(),
            *(tfma.SlicingSpec(feature_keys=[k]) for k in gate.slices),
        ],
    )


def read_slices(
    evaluation: str, config: Config, of_served: bool = False
) -> dict[str, dict[str, float | None]]:
    """The new model's figures on all test samples and on each slice, or the served one's if any."""
    slices, gate = {}, gate_of(config)
    for entry in tfma.load_metrics(evaluation):
        keys = entry.slice_key.single_slice_keys
        name = _SLICES[keys[0].column].format(keys[0].bytes_value.decode()) if keys else "all"
        values = {
            pair.key.name: pair.value.double_value.value
            for pair in entry.metric_keys_and_values
            if (pair.key.model_name == tfma.BASELINE_KEY) == of_served and not pair.key.is_diff
        }
        if not values:
            continue
        figures: dict[str, Any] = {"samples": int(values[SAMPLES])}
        figures |= {figure: values[metric] for figure, metric in gate.figures.items()}
        if figures.get("click_rate") in (0, 1):
            figures["auc"] = None
        slices[name] = figures
    return dict(sorted(slices.items()))


def read_objections(evaluation: str, config: Config) -> list[str]:
    """A sentence for each reason not to push the model."""
    gate = gate_of(config)
    overall: dict[str, Any] = read_slices(evaluation, config)["all"]
    least, largest_drop = _limits(config, gate)
    opening = f"Its test {gate.decides.upper()} of {overall[gate.decides]:.4f} is"
    result = tfma.load_validation_result(evaluation)
    objections = []
    for failure in (f for entry in result.metric_validations_per_slice for f in entry.failures):
        value = failure.metric_value.double_value.value
        if failure.metric_key.name == ABOVE_CHANCE:
            objections.append(
                f"{opening} no better than {gate.to_beat}: on {overall['samples']:,} samples that "
                f"is {value:.1f} standard errors above it, and {MIN_STANDARD_ERRORS} are needed."
            )
        elif failure.metric_key.is_diff:
            allowed = f"{largest_drop:.1%} of that" if gate.drop == "relative" else largest_drop
            objections.append(
                f"{opening} {abs(value):.4f} {'above' if value > 0 else 'below'} that of the model "
                f"being served, and pipeline.max_{gate.setting}_drop allows {allowed}."
            )
        else:
            objections.append(f"{opening} below pipeline.min_{gate.setting}, which is {least}.")
    return objections


def _limits(config: Config, gate: Gate) -> tuple[float, float]:
    settings = config.pipeline.model_dump()
    return settings.get(f"min_{gate.setting}", 0.0), settings[f"max_{gate.setting}_drop"]
