"""The events of an explanation that are worth showing, for plots and reports alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfattnrec.errors import InputError
from tfattnrec.plots.text import duration, name_of

Explanation = Mapping[str, Any]

_NOISE = 1e-6
"""Scores are float32, so an effect below this share of the score is rounding."""


@dataclass(frozen=True)
class Event:
    place: int
    """In the whole history, from 0."""
    name: str
    clicked: bool
    when: str
    session: int | None
    attention: float | None
    effect: float | None


@dataclass(frozen=True)
class History:
    events: list[Event]
    """Those to show, oldest first."""
    total: int

    @property
    def has_attention(self) -> bool:
        return any(event.attention is not None for event in self.events)

    @property
    def note(self) -> str:
        if len(self.events) == self.total:
            return ""
        return f"Shown are the {len(self.events)} of {self.total:,} events that matter most."


def checked(explanation: Explanation) -> Explanation:
    if not isinstance(explanation, Mapping) or not {"item", "events"} <= explanation.keys():
        raise InputError(
            "Expected an explanation, the dict with 'item' and 'events' that `explain` gives, "
            f"but got {explanation!r:.60}."
        )
    return explanation


def history(explanation: Explanation, limit: int, weights: np.ndarray | None = None) -> History:
    """At most `limit` events: those with the largest `weights` [T], or attention or effect."""
    events = checked(explanation)["events"]
    effects = per_event(explanation, "effect")
    if weights is None:
        weights = np.maximum(_relative(column(events, "attention")), _relative(effects))
    places = largest(weights, limit)
    if len(events) > limit:  # Events of no weight would only fill up the rows.
        places = [place for place in places if weights[place]] or places
    now = explanation.get("time")
    shown = [
        Event(
            place=place,
            name=name_of(event),
            clicked=event.get("label") != 0,
            when=_when(event.get("time"), now, len(events) - place),
            session=event.get("session"),
            attention=event.get("attention"),
            effect=None if np.isnan(effects[place]) else float(effects[place]),
        )
        for place in places
        for event in [events[place]]
    ]
    return History(shown, len(events))


def per_event(explanation: Explanation, key: str) -> np.ndarray:
    values = column(explanation["events"], key)
    if key == "effect":
        values[np.abs(values) < _NOISE * abs(explanation.get("score") or 0)] = 0
    return values


def column(rows: Sequence[Mapping[str, Any]], key: str) -> np.ndarray:
    """With NaN where a row has no value."""
    return np.array([row.get(key) for row in rows], float)


def largest(weights: np.ndarray, limit: int) -> list[int]:
    """The places of the `limit` largest weights, in order. A tie goes to the later one."""
    if limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}.")
    return sorted(np.argsort(np.nan_to_num(weights), kind="stable")[-limit:].tolist())


def _relative(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(np.nan_to_num(values))
    return sizes / (sizes.max(initial=0) or 1)


def _when(time: float | None, now: float | None, steps_back: int) -> str:
    if time is not None and now is not None and time <= now:
        return f"{duration(now - time)} ago"
    return "newest" if steps_back == 1 else f"{steps_back:,} back"
