"""The Evaluator's metrics, which take the batches of `tfma_batches`. TFMA finds them by name."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfattnrec.merit import lower_is_better
from tfattnrec.metrics import AUC, MRR, NDCG, HitRate

ABOVE_CHANCE, SAMPLES = "above_chance", "example_count"


class Summed(tfma.metrics.Metric):
    """One name in the `result` of the sums `of` some outputs, which may take further arguments."""

    def __init__(self, name: str, of: str, arguments: dict[str, Any]) -> None:
        computations = tfma.metrics.merge_per_key_computations(_computations)
        super().__init__(computations, name=name, of=of, arguments=arguments)


def _computations(
    name: str, of: str, arguments: dict[str, Any], model_name: str = "", output_name: str = ""
) -> list[Any]:
    key = tfma.metrics.MetricKey(name, model_name, output_name)
    return [tfma.metrics.MetricComputation([key], None, _SUMS[of](key, **arguments))]


class _Sum(beam.CombineFn):
    """A metric that follows from sums over the samples, which workers can take apart."""

    def __init__(self, key: tfma.metrics.MetricKey) -> None:
        self._key = key

    def sums(self, labels: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def result(self, sums: np.ndarray) -> dict[str, float]:
        raise NotImplementedError

    def create_accumulator(self) -> Any:
        return 0

    def add_input(self, total: Any, batch: tfma.metrics.StandardMetricInputs) -> Any:
        outputs = batch.prediction
        if self._key.model_name:
            outputs = outputs[self._key.model_name]
        if isinstance(outputs, dict):
            (outputs,) = outputs.values()
        return total + self.sums(
            batch.label, outputs.astype(float), batch.example_weight.astype(float)
        )

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return sum(totals)

    def extract_output(self, total: Any) -> dict[Any, float]:
        with np.errstate(divide="ignore", invalid="ignore"):  # A slice may have one class only.
            return {self._key: float(self.result(total)[self._key.name])}


class _SumScores(_Sum):
    def sums(self, labels: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Samples, log loss, scores, each class's squared weights, and its bins of our `AUC`."""
        scores = np.clip(outputs[:, 0], 1e-7, 1 - 1e-7)
        loss = -np.log(np.where(labels, scores, 1 - scores))
        places = 0.5 + np.log(scores / (1 - scores)) / (2 * AUC.log_odds_range)
        bins = np.clip(np.nan_to_num(places) * AUC.bins, 0, AUC.bins - 1).astype(int)
        counts = np.bincount(labels * AUC.bins + bins, weights, 2 * AUC.bins)
        squares = np.bincount(labels, weights**2, 2)
        return np.append([len(labels), loss @ weights, scores @ weights, *squares], counts)

    def result(self, sums: np.ndarray) -> dict[str, float]:
        (count, loss, expected), squares, bins = sums[:3], sums[3:5], sums[5:].reshape(2, -1)
        (negatives, positives), totals = bins, bins.sum(axis=1)
        auc = np.sum(positives * (negatives.cumsum() - negatives / 2)) / totals.prod()
        sizes = totals**2 / squares  # Unequal weights make a class worth fewer samples.
        return {
            SAMPLES: count,
            "mean_label": positives.sum() / totals.sum(),
            "calibration": expected / positives.sum(),
            "log_loss": loss / totals.sum(),
            "auc": auc,
            # Mann and Whitney: by chance alone, AUC has the variance (n + 1) / (12 * pairs).
            ABOVE_CHANCE: (auc - 0.5) * np.sqrt(12 * sizes.prod() / (sizes.sum() + 1)),
        }


class _SumRanks(_Sum):
    def __init__(self, key: tfma.metrics.MetricKey, k: int) -> None:
        super().__init__(key)
        metrics = [kind(k) for kind in (HitRate, MRR, NDCG)]
        self._names = [metric.name for metric in metrics]
        self._gains = np.array([metric.gains(np.arange(1, k + 1)) for metric in metrics], float)

    def sums(self, labels: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Samples and weights, each metric's gains, and a random order's NDCG with its variance."""
        (ranks, among), ndcg = outputs.T, self._gains[-1]
        listed = ranks <= len(ndcg)
        gains = self._gains[:, ranks[listed].astype(int) - 1] @ weights[listed]
        last = np.minimum(among, len(ndcg)).astype(int) - 1
        mean, square = (np.cumsum(ndcg**power)[last] / among for power in (1, 2))
        chance = mean @ weights, (square - mean**2) @ weights**2
        return np.array([len(ranks), weights.sum(), weights @ weights, *gains, *chance])

    def result(self, sums: np.ndarray) -> dict[str, float]:
        count, total, squares, *gains, expected, variance = sums
        return {
            SAMPLES: count,
            **{name: gain / total for name, gain in zip(self._names, gains, strict=True)},
            # The variance starts above 0, or one lucky hit would do where chance expects none.
            ABOVE_CHANCE: (gains[-1] - expected) / np.sqrt(0.25 * squares / count + variance),
        }


class _SumFigures(_Sum):
    def __init__(self, key: tfma.metrics.MetricKey, figure: str) -> None:
        super().__init__(key)
        self._figure = figure

    def sums(self, labels: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Samples, weights, the model's figures, its gains on a constant, and their squares."""
        own, trivial = outputs.T
        gains = weights * (trivial - own if lower_is_better(self._figure) else own - trivial)
        return np.array([len(own), weights.sum(), own @ weights, gains.sum(), gains @ gains])

    def result(self, sums: np.ndarray) -> dict[str, float]:
        count, total, figures, gain, squares = sums
        return {
            SAMPLES: count,
            self._figure: figures / total,
            # By chance alone, each sample's gain is as likely a loss.
            ABOVE_CHANCE: gain / np.sqrt(squares) if squares else 0.0,
        }


_SUMS = {"score": _SumScores, "rank": _SumRanks, "figures": _SumFigures}
"""By the output that each reads."""
