"""From the estimates of all contenders to a winner, and to a verdict on each model's attention."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfattnrec.errors import InputError, suggest
from tfattnrec.experiments.intervals import Estimate, Interval, interval
from tfattnrec.merit import lower_is_better, merit
from tfattnrec.tasks.task import Metrics

HELPS, HURTS, NO_DIFFERENCE = "helps", "hurts", "no measurable difference"


@dataclass(frozen=True)
class Contender:
    """A model, a twin or a baseline."""

    name: str
    kind: str
    validation: float | None
    """The deciding metric, as a mean over the seeds."""
    test: Mapping[str, Estimate]
    twin: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What else the results say of it."""


def judged(contenders: Sequence[Contender], metric: str, confidence: float) -> dict[str, Any]:
    """The `winner` and the `entries` of `comparison.json`."""
    by_name = {each.name: each for each in contenders}
    winner = max(contenders, key=lambda each: merit(metric, each.validation))

    def against(own: Contender, other: Contender | None) -> dict[str, Interval] | None:
        if other is None or other is own:
            return None
        shared = (name for name in own.test if name in other.test)
        return {name: interval(own.test[name], confidence, other.test[name]) for name in shared}

    entries = []
    for each in contenders:
        gains = against(each, by_name.get(each.twin or ""))
        entry = {
            "name": each.name,
            "kind": each.kind,
            "twin": each.twin,
            "validation": each.validation,
            "test": {
                name: _possible(interval(x, confidence), name) for name, x in each.test.items()
            },
            "by_seed": each.test[metric].by_seed.tolist(),
            "against_twin": gains,
            "against_winner": against(each, winner),
            "verdict": verdict(gains[metric], metric) if gains else None,
        }
        entries.append(entry | {"conclusion": _conclusion(entry, metric, confidence), **each.facts})
    return {"winner": winner.name, "entries": entries}


def check_metric(metric: str, figures: Metrics) -> None:
    if figures.get(metric) is None:
        defined = [name for name, value in figures.items() if value is not None]
        raise InputError(f"This log and task give no metric {metric!r}. {suggest(metric, defined)}")


def verdict(difference: Interval, metric: str) -> str:
    worst, best = sorted(merit(metric, bound) for bound in (difference["low"], difference["high"]))
    return HELPS if worst > 0 else HURTS if best < 0 else NO_DIFFERENCE


def _possible(found: Interval, metric: str) -> Interval:
    """No metric is below 0, and only errors can be above 1."""
    low, high = found["low"], found["high"]
    top = math.inf if lower_is_better(metric) else 1.0
    return (
        found
        if low is None or high is None
        else found | {"low": max(low, 0.0), "high": min(high, top)}
    )


def _conclusion(entry: dict[str, Any], metric: str, confidence: float) -> str | None:
    if entry["kind"] != "model":
        return None
    if entry["verdict"] is None:
        return f"{entry['name']} has no twin, and so no verdict."
    does = f"makes {NO_DIFFERENCE} to" if entry["verdict"] == NO_DIFFERENCE else entry["verdict"]
    value, low, high = (entry["against_twin"][metric][key] for key in ("value", "low", "high"))
    caveat = " With one seed, that may be luck in training." if len(entry["by_seed"]) == 1 else ""
    return (
        f"Attention {does} {entry['name']}: {metric} {value:+.4f} against its twin "
        f"({100 * confidence:g}% interval {low:+.4f} to {high:+.4f}).{caveat}"
    )
