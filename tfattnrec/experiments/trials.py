"""One training of a comparison: a run folder that also holds what the verdicts are made from."""

import gc
import json
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tfattnrec import runs, training
from tfattnrec.config import TRAINING_KEYS, Config
from tfattnrec.data.samples import Samples
from tfattnrec.experiments.folder import digest
from tfattnrec.tasks import get_task

COSTS_FILE, SCORES_FILE = "costs.json", "scores.parquet"
WARM_UP_CALLS, TIMED_CALLS = 5, 50


@dataclass(frozen=True)
class Trial:
    root: Path
    config: Config

    @property
    def place(self) -> str:
        """Within `root`. It holds a digest, so that a run with other settings is never reused."""
        settings = self.config.model_dump(include={*TRAINING_KEYS, "options"})
        if self.config.vectors:
            settings |= self.config.model_dump(include={"vectors", "freeze_vectors"})
        return f"runs/{self.config.model}-{digest(settings)[:8]}/seed-{self.config.training_seed}"

    @property
    def folder(self) -> Path:
        return self.root / self.place

    @property
    def is_done(self) -> bool:
        return (self.folder / runs.MARKER).exists()

    def train(self, parts: Sequence[Samples], timed: bool) -> None:
        gc.collect()  # The last model's tables hang in the cycles of its graphs.
        trained = training.train(self.config, parts)
        model = trained.model
        costs = {
            "training_seconds": trained.seconds,
            "latency_ms": _latency_ms(get_task(model.task_name).typical_call(model))
            if timed
            else None,
            "parameters": model.count_params(),
            "megabytes": sum(weights.nbytes for weights in model.get_weights()) / 1e6,
        }
        if self.is_done:  # Another process was quicker.
            return
        with runs.new_run_folder(self.folder, overwrite=False) as stage:
            runs.write(stage, runs.Run(model, self.config, trained.metrics, trained.examples))
            trained.predictions.select_dtypes("number").to_parquet(stage / SCORES_FILE)
            (stage / COSTS_FILE).write_text(json.dumps(costs, indent=2) + "\n", encoding="utf-8")

    @cached_property
    def metrics(self) -> dict[str, Any]:
        with runs.reading(self.folder):
            return json.loads((self.folder / runs.METRICS).read_bytes())

    def costs(self) -> dict[str, Any]:
        with runs.reading(self.folder):
            return json.loads((self.folder / COSTS_FILE).read_bytes())

    def predictions(self) -> pd.DataFrame:
        with runs.reading(self.folder):
            return pd.read_parquet(self.folder / SCORES_FILE)


def _latency_ms(call: Callable[[], Any]) -> float:
    seconds = []
    for _ in range(WARM_UP_CALLS + TIMED_CALLS):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[WARM_UP_CALLS:])
