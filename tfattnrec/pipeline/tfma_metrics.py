"""Metrics that TFMA lacks. It finds them here by name."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from tfattnrec.metrics import MRR, NDCG, HitRate

ABOVE_CHANCE = "above_chance"

Tally = tuple[Counter[int], Counter[int]]
"""How often a target had each rank, with 0 for a miss, and how often each number of rivals."""


class AboveChance(tfma.metrics.Metric):
    """How many standard errors AUC lies above 0.5.

    A plain threshold of 0.5 would let a model that knows nothing through half of the time.
    """

    def __init__(self, name: str = ABOVE_CHANCE) -> None:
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


class OfRanks(tfma.metrics.Metric):
    """A metric of the `target_rank` signature: `hit_rate@K`, `mrr@K`, `ndcg@K` or `above_chance`.

    The last is how many standard errors NDCG lies above that of a random order.
    """

    def __init__(self, name: str, k: int) -> None:
        super().__init__(tfma.metrics.merge_per_key_computations(_of_ranks), name=name, k=k)


def _of_ranks(name: str, k: int, model_name: str = "", output_name: str = "") -> list[Any]:
    key = tfma.metrics.MetricKey(name, model_name, output_name)
    return [tfma.metrics.MetricComputation([key], None, _TallyRanks(key, k))]


class _TallyRanks(beam.CombineFn):
    def __init__(self, key: tfma.metrics.MetricKey, k: int) -> None:
        self._key, self._k = key, k

    def create_accumulator(self) -> Tally:
        return Counter(), Counter()

    def add_input(self, tally: Tally, element: tfma.metrics.StandardMetricInputs) -> Tally:
        output = element.prediction
        if self._key.model_name:
            output = output[self._key.model_name]
        rank, among = np.ravel(output["rank"] if isinstance(output, dict) else output)
        tally[0][int(rank) if rank <= self._k else 0] += 1
        tally[1][int(among)] += 1
        return tally

    def merge_accumulators(self, tallies: Iterable[Tally]) -> Tally:
        ranks, rivals = zip(*tallies, strict=True)
        return sum(ranks, Counter()), sum(rivals, Counter())

    def extract_output(self, tally: Tally) -> dict[Any, float]:
        ranks, rivals = tally
        known = {kind(self._k).name: kind for kind in (HitRate, MRR, NDCG)}
        places = np.arange(1, self._k + 1)
        gains = known.get(self._key.name, NDCG)(self._k).gains(places).numpy()
        total = sum(ranks[place] * gain for place, gain in zip(places, gains, strict=True))
        if self._key.name != ABOVE_CHANCE:
            return {self._key: float(total / max(ranks.total(), 1))}
        # The variance starts above 0, or one lucky hit would do where chance expects none.
        expected, variance = 0.0, 0.25
        for among, count in rivals.items():
            mean, square = (np.sum(gains[:among] ** power) / among for power in (1, 2))
            expected, variance = expected + count * mean, variance + count * (square - mean**2)
        return {self._key: float((total - expected) / math.sqrt(variance))}
