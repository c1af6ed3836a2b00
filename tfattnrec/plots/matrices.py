"""Explanations as tables of numbers, cut to a size that can be read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tfattnrec.errors import InputError, suggest
from tfattnrec.plots.history import Event, Explanation, checked, history, largest, per_event
from tfattnrec.plots.style import ink_on, shades
from tfattnrec.plots.text import decimals, name_of, number

NON_CLICK = "○ "


@dataclass(frozen=True)
class Cell:
    text: str
    colour: tuple[float, ...]
    ink: str


@dataclass(frozen=True)
class Matrix:
    rows: list[str]
    columns: list[str]
    values: np.ndarray
    """[rows, columns], with NaN where there is none."""
    value: str
    """What the values are."""
    note: str = ""

    @property
    def range(self) -> tuple[float, float]:
        known = np.nan_to_num(self.values)
        return float(known.min()), float(known.max())

    @property
    def has_non_clicks(self) -> bool:
        return any(name.startswith(NON_CLICK) for name in self.rows + self.columns)

    def cells(self) -> list[list[Cell | None]]:
        colours, scale = shades(*self.range)
        places = decimals(self.range, at_least=2)
        painted = colours(scale(self.values))
        return [
            [
                None if np.isnan(value) else Cell(number(value, places), tuple(rgba), ink_on(rgba))
                for value, rgba in zip(values, row, strict=True)
            ]
            for values, row in zip(self.values, painted, strict=True)
        ]

    def transposed(self) -> "Matrix":
        return replace(self, rows=self.columns, columns=self.rows, values=self.values.T)


def candidates_by_history(explanations: Iterable[Explanation], value: str, limit: int) -> Matrix:
    given = [explanations] if isinstance(explanations, Mapping) else explanations
    candidates = [checked(each) for each in given]
    if len({tuple(event["item"] for event in each["events"]) for each in candidates}) != 1:
        raise InputError("A heat map needs one or more explanations, all of the same history.")
    _require(value, candidates[0]["events"], (int, float), "events")
    values = np.array([per_event(each, value) for each in candidates])
    shown = history(candidates[0], limit, np.abs(np.nan_to_num(values)).max(axis=0))
    names = [name_of(each) for each in candidates]
    values = values[:, [event.place for event in shown.events]]
    return Matrix(names, [_marked(event) for event in shown.events], values, value, shown.note)


def events_by_part(explanation: Explanation, value: str, limit: int) -> Matrix:
    """For a value that is a list for each event. The lists may differ in length."""
    shown = history(explanation, limit)
    _require(value, explanation["events"], (list, tuple), "events")
    lists = [explanation["events"][event.place].get(value) or [] for event in shown.events]
    width = max(1, *map(len, lists))
    values = np.array([[*each, *[None] * (width - len(each))] for each in lists], float)
    numbers = [str(place + 1) for place in range(width)]
    return Matrix(
        [_marked(event) for event in shown.events], numbers, values, "attention", shown.note
    )


def fields_by_fields(explanation: Explanation, value: str | None, limit: int) -> Matrix:
    """A pair that is given in one order only fills both of its cells."""
    pairs = checked(explanation).get("pairs") or []
    has_terms = any(pair.get("term") is not None for pair in pairs)
    value = value or ("term" if has_terms else "attention")
    _require(value, pairs, (int, float), "field pairs")
    cells = {tuple(pair["fields"]): pair.get(value) for pair in pairs}
    fields = list(dict.fromkeys(field for pair in cells for field in pair))
    values = np.array(
        [[cells.get((a, b), cells.get((b, a))) for b in fields] for a in fields], float
    )
    kept = largest(np.nansum(np.abs(values) + np.abs(values.T), axis=0), limit)
    note = f"Shown are the {len(kept)} of {len(fields)} fields that matter most."
    names = [fields[place] for place in kept]
    return Matrix(names, names, values[np.ix_(kept, kept)], value, note * (len(fields) > limit))


def _marked(event: Event) -> str:
    return event.name if event.clicked else NON_CLICK + event.name


def _require(value: str, rows: list[Explanation], kinds: tuple[type, ...], what: str) -> None:
    if not rows:
        raise InputError(f"This explanation has no {what} to plot.")
    keys = {key for row in rows for key, cell in row.items() if isinstance(cell, kinds)}
    known = sorted(keys - {"item", "label", "time", "session", "fields"})
    if value not in known:
        hint = suggest(value, known) if known else "This model gives no such weights."
        raise InputError(f"The {what} of this explanation have no {value!r} to plot. {hint}")
