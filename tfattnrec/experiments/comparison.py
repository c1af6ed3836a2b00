"""What a comparison found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from tfattnrec import runs
from tfattnrec.errors import InputError, suggest
from tfattnrec.estimator import Estimator
from tfattnrec.merit import merit

RESULTS = "comparison.json"
COSTS = ("training_seconds", "latency_ms", "parameters", "megabytes")


@dataclass(frozen=True)
class Comparison:
    folder: Path
    results: dict[str, Any] = field(repr=False)
    """The content of `comparison.json`, with every metric and difference and their intervals."""

    @property
    def winner(self) -> str:
        """The best on the validation part. It may be a twin or a baseline."""
        return self.results["winner"]

    @property
    def verdicts(self) -> dict[str, str]:
        """For each model with attention: `helps`, `hurts` or `no measurable difference`."""
        return {
            each["name"]: each["verdict"] for each in self.results["entries"] if each["verdict"]
        }

    @property
    def report(self) -> Path:
        return self.folder / runs.REPORT

    @property
    def table(self) -> pd.DataFrame:
        """A row for each contender: its test metrics, its gain over its twin, and its costs."""
        metric, rows = self.results["metric"], {}
        for entry in self.results["entries"]:
            gain = (entry["against_twin"] or {}).get(metric, {})
            rows[entry["name"]] = {
                "kind": entry["kind"],
                f"validation_{metric}": entry["validation"],
                **{name: each["value"] for name, each in entry["test"].items()},
                "gain": gain.get("value"),
                "gain_low": gain.get("low"),
                "gain_high": gain.get("high"),
                **{key: entry[key] for key in ("verdict", *COSTS)},
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def best_model(self) -> str:
        """The winner, unless that is a baseline, and then the best of the others."""
        trained = (each for each in self.results["entries"] if each["run"])
        return max(trained, key=lambda x: merit(self.results["metric"], x["validation"]))["name"]

    def run_folder(self, name: str | None = None) -> Path:
        """Of a model's first seed. By default, that of the best model."""
        places = {each["name"]: each["run"] for each in self.results["entries"] if each["run"]}
        if (name := name or self.best_model) not in places:
            raise InputError(f"{name!r} is no trained model. {suggest(name, places)}")
        return self.folder / places[name]

    def estimator(self, name: str | None = None) -> Estimator:
        """The model in that run folder."""
        return Estimator.load(self.run_folder(name))

    def __str__(self) -> str:
        conclusions = filter(None, (entry["conclusion"] for entry in self.results["entries"]))
        return "\n".join([f"The best on the validation part is {self.winner}.", *conclusions])
