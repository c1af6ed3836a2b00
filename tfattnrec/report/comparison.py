"""What a comparison's report says, worked out from its entries."""

from dataclasses import dataclass
from typing import Any

from tfattnrec.merit import merit
from tfattnrec.plots.text import decimals
from tfattnrec.report.glossary import Metric, tone
from tfattnrec.report.run import deletion_ratio
from tfattnrec.report.scales import Scale

Entry = dict[str, Any]


@dataclass(frozen=True)
class Interval:
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def has_ends(self) -> bool:
        return self.low is not None and self.high is not None

    def tone(self, metric: Metric) -> str:
        """Of a difference: level, unless all of it is on one side of zero."""
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return tone(0)
        return tone(metric.sign * self.low)


@dataclass(frozen=True)
class Forest:
    rows: list[tuple[Entry, Interval]]
    scale: Scale
    places: int


class Standings:
    def __init__(self, comparison: dict[str, Any]) -> None:
        self.metric = Metric(comparison["metric"])
        self.entries: list[Entry] = comparison["entries"]
        self.winner = next(each for each in self.entries if each["name"] == comparison["winner"])
        keys = [self.metric.key, *(key for entry in self.entries for key in entry["test"])]
        self.metrics = [Metric(key) for key in dict.fromkeys(keys)]

    @property
    def ranked(self) -> list[Entry]:
        """Best first, on the validation part as the winner was picked."""
        return sorted(self.entries, key=lambda entry: -merit(self.metric.key, entry["validation"]))

    @property
    def weighing(self) -> list[Entry]:
        """The models whose faithfulness is known, each with its `ratio` and `rank_correlation`."""
        return [
            entry | trust | {"ratio": deletion_ratio(trust)}
            for entry in self.ranked
            if entry["kind"] == "model" and (trust := entry.get("faithfulness"))
        ]

    def with_verdict(self, verdict: str) -> list[str]:
        return [entry["name"] for entry in self.entries if entry["verdict"] == verdict]

    def interval(self, entry: Entry, part: str, metric: Metric) -> Interval:
        """`part` is "test", "against_twin" or "against_winner"."""
        figures = (entry[part] or {}).get(metric.key) or {}
        return Interval(*(figures.get(key) for key in ("value", "low", "high")))

    def places(self, metric: Metric) -> int:
        return metric.places(self.interval(each, "test", metric).value for each in self.entries)

    def forest(self, entries: list[Entry], part: str) -> Forest | None:
        rows = [(entry, self.interval(entry, part, self.metric)) for entry in entries]
        rows = [(entry, interval) for entry, interval in rows if interval.value is not None]
        ends = [end for _, each in rows for end in (each.value, each.low, each.high)]
        places = max(self.places(self.metric), decimals(ends))
        return Forest(rows, Scale(ends, margin=0.06), places) if rows else None
