"""What a run's report says, worked out from its metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from tfattnrec.plots.history import column
from tfattnrec.report import charts
from tfattnrec.report.glossary import Metric
from tfattnrec.report.scales import Scale


@dataclass(frozen=True)
class Run:
    model: str
    config: str
    """As YAML."""
    metrics: dict[str, Any]
    examples: dict[str, Any]


@dataclass(frozen=True)
class Result:
    """One metric on the test part."""

    metric: Metric
    value: float | None
    validation: float | None
    baselines: dict[str, float | None]

    @property
    def places(self) -> int:
        return self.metric.places([self.value, *self.baselines.values()])

    @property
    def rival(self) -> str | None:
        """The best baseline on this metric."""
        return self.metric.best(self.baselines)

    @property
    def lead(self) -> float | None:
        """Over the rival, as far as the printed figures show one. Below 0, the model is worse."""
        theirs = None if self.rival is None else self.baselines[self.rival]
        if self.value is None or theirs is None:
            return None
        return self.metric.sign * (round(self.value, self.places) - round(theirs, self.places))


def deletion_ratio(faithfulness: dict[str, Any]) -> float | None:
    """How many times as far the most attended events move a score as random ones do."""
    most, random = faithfulness["most_attended_deleted"], faithfulness["random_deleted"]
    return most / random if most is not None and random else None


class Findings:
    """Of a run's metrics. An older run has only some of their keys."""

    def __init__(self, metrics: dict[str, Any]) -> None:
        self._metrics = metrics
        test, validation = metrics.get("test") or {}, metrics.get("validation") or {}
        self.baselines = metrics.get("baselines") or {}
        self.training = metrics.get("training") or {}
        lists = [key for key in test if key.startswith("ndcg@")]
        headline = metrics.get("headline") or (lists[-1] if lists else next(iter(test), "auc"))
        self.results = [
            Result(
                Metric(key),
                test.get(key),
                validation.get(key),
                {name: scores.get(key) for name, scores in self.baselines.items()},
            )
            for key in dict.fromkeys([headline, *test])
        ]
        self.headline = self.results[0]

    @property
    def key_results(self) -> list[Result]:
        """Up to four for the top of the page: those at the headline's cut-off, without F1."""
        cut_off = self.headline.metric.key.partition("@")[2]
        return [
            result
            for result in self.results
            if result.value is not None
            and result.metric.key.partition("@")[2] == cut_off
            and result.metric.key != "f1"
        ][:4]

    @property
    def losses(self) -> list[str]:
        """The other metrics on which a baseline is better."""
        return [result.metric.name for result in self.results[1:] if (result.lead or 0) < 0]

    @property
    def slices(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {name: rows for name, rows in (self._metrics.get("slices") or {}).items() if rows}

    @property
    def slice_scale(self) -> Scale:
        """One for all slices, so that bars can be compared between them."""
        metric = self.headline.metric
        rows = [row for rows in self.slices.values() for row in rows.values()]
        values = (row.get(key) for row in rows for key in (metric.key, "baseline"))
        return Scale(values, metric.origin)

    def curves(self) -> dict[Metric, Markup]:
        epochs = self.training.get("epochs") or []
        keys = [self.training.get("judged_by") or "log_loss", self.headline.metric.key]
        series = {key: (column(epochs, key), column(epochs, f"val_{key}")) for key in keys}
        if not any(np.isfinite(training).any() for training, _ in series.values()):
            # A list model's validation loss need not be the loss that it trains on.
            series = {"loss": (column(epochs, "loss"), np.full(len(epochs), np.nan))} | series
        kept = self.training.get("best_epoch") or len(epochs)
        return {
            Metric(key): charts.learning_curve(Metric(key).title, *pair, kept)
            for key, pair in series.items()
            if np.isfinite(pair).any()
        }

    def calibration(self) -> dict[str, Any] | None:
        """The chart, and the mean score and click rate of all samples."""
        bins = [
            each for each in self._metrics.get("calibration") or [] if None not in each.values()
        ]
        if not bins:
            return None
        sizes = column(bins, "samples")
        means = {key: np.average(column(bins, key), weights=sizes) for key in ("score", "rate")}
        return {"chart": charts.calibration(bins), "groups": len(bins), **means}
