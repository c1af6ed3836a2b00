"""How often `compare` sees a difference between a model and itself. See docs/comparing.md.

One model is trained with many seeds on each of several synthetic logs. Any two sets of those seeds
differ by luck alone, so every verdict but "no measurable difference" is false.
"""

import argparse

import numpy as np
import pandas as pd

import tfattnrec as ta
from tfattnrec import training
from tfattnrec.experiments.intervals import Estimate, estimates, interval
from tfattnrec.experiments.verdicts import NO_DIFFERENCE, verdict
from tfattnrec.tasks import get_task
from tfattnrec.testing import synthetic_log

CONFIG = ta.Config().updated({"model": "din", "epochs": 4, "activation": "relu"})
SEEDS_A_SIDE, PAIRINGS = 3, 200


def trained(log: pd.DataFrame, seeds: int) -> dict[str, Estimate]:
    train, validation, test = ta.Events(log, item_features=["category"]).split()
    task, runs = get_task("ranking"), []
    for seed in range(seeds):
        model = training.fit(CONFIG.updated({"training_seed": seed}), train, validation).model
        predictions = task.predict(model, test)
        runs.append((task.measure(predictions, train.schema), predictions))
    return estimates(task, train.schema, runs)


def is_false(estimate: Estimate, metric: str, confidence: float, seeds: np.ndarray) -> bool:
    first, second = (
        Estimate(estimate.by_seed[own], estimate.resampled[own], estimate.users)
        for own in seeds.reshape(2, -1)
    )
    return verdict(interval(first, confidence, less=second), metric) != NO_DIFFERENCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=12)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(0), []
    for number in range(arguments.logs):
        found = trained(synthetic_log(users=400, seed=number), arguments.seeds)
        for _ in range(PAIRINGS):
            seeds = rng.choice(arguments.seeds, 2 * SEEDS_A_SIDE, replace=False)
            rows += [
                {"confidence": level, **{m: is_false(found[m], m, level, seeds) for m in found}}
                for level in (0.95, 0.8)
            ]
    print(pd.DataFrame(rows).groupby("confidence").mean().round(3))


if __name__ == "__main__":
    main()
