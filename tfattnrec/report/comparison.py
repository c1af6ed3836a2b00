"""What a comparison's report says, worked out from its entries."""

from dataclasses import dataclass
from typing import Any

from tfattnrec.report.glossary import Metric, tone
from tfattnrec.report.scales import Scale


@dataclass(frozen=True)
class Difference:
    """One entry less another."""

    name: str
    other: str
    value: float
    low: float | None
    high: float | None
    tone: str


@dataclass(frozen=True)
class Forest:
    rows: list[Difference]
    scale: Scale


class Standings:
    def __init__(self, comparison: dict[str, Any]) -> None:
        self.metric = Metric(comparison["metric"])
        self.entries = entries = comparison["entries"]
        self.models = [entry for entry in entries if entry["kind"] == "model"]
        self.winner = next(each for each in entries if each["name"] == comparison["winner"])
        keys = [self.metric.key, *(key for entry in entries for key in entry["test"])]
        self.metrics = [Metric(key) for key in dict.fromkeys(keys)]

    @property
    def ranked(self) -> list[dict[str, Any]]:
        """Best first, on the validation part as the winner was picked."""
        known = [entry for entry in self.entries if entry.get("validation") is not None]
        known.sort(key=lambda entry: -self.metric.sign * entry["validation"])
        return known + [entry for entry in self.entries if entry not in known]

    def with_verdict(self, verdict: str) -> list[str]:
        return [entry["name"] for entry in self.entries if entry.get("verdict") == verdict]

    def figure(self, entry: dict[str, Any], part: str, metric: Metric | None = None) -> dict:
        """An interval, whose figures are None if there is none."""
        interval = (entry.get(part) or {}).get((metric or self.metric).key)
        return interval or dict.fromkeys(["value", "low", "high"])

    def places(self, metric: Metric) -> int:
        return metric.places(self.figure(each, "test", metric)["value"] for each in self.entries)

    def tone(self, interval: dict[str, Any], metric: Metric | None = None) -> str:
        """Of a difference: level, unless its whole interval is on one side of zero."""
        low, high = interval["low"], interval["high"]
        is_clear = low is not None and high is not None and (low > 0 or high < 0)
        return tone((metric or self.metric).sign * low if is_clear else 0)

    def forest(self, part: str) -> Forest | None:
        """Of the differences "against_twin" or "against_winner"."""
        rows = []
        for entry in self.entries if part == "against_twin" else self.ranked:
            interval = self.figure(entry, part)
            other = entry["twin"] if part == "against_twin" else self.winner["name"]
            if interval["value"] is not None and other != entry["name"]:
                value, low, high = (interval[key] for key in ("value", "low", "high"))
                rows.append(Difference(entry["name"], other, value, low, high, self.tone(interval)))
        ends = [end for row in rows for end in (row.value, row.low, row.high)]
        return Forest(rows, Scale(ends, margin=0.08)) if rows else None
