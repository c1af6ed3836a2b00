"""Spans: a log that arrives a day at a time, and the rolling window over it."""

import glob
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.data.files import is_hidden
from tfattnrec.data.tables import Source
from tfattnrec.errors import InputError
from tfattnrec.folders import local_path
from tfattnrec.schema import Columns

MIN_EXPECTED = 10
"""A span that lacks a class is broken if this many of it were due: chance gives 1 in 22,000."""

Use = Literal["history", "training", "held out"]


@dataclass(frozen=True)
class Span:
    place: int
    source: Source = field(compare=False)
    use: Use
    name: str = "the log"


def find_spans(data: Source, config: DataConfig) -> list[Span]:
    """Those that are read, oldest first. Without a `window`, all of the data is one span."""
    if config.window is None:
        return [Span(0, data, "training")]
    if config.split == LEAVE_ONE_OUT:
        raise InputError(f"A `window` holds out its newest span, so it excludes {LEAVE_ONE_OUT}.")
    if isinstance(data, pd.DataFrame):
        raise InputError("A `window` needs a folder with a file for each span, not a DataFrame.")
    path = local_path(data)
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path)))
    fixed = itertools.takewhile(lambda part: not glob.has_magic(part), path.parts[:-1])
    folder = path if path.is_dir() else Path(*fixed)
    names = {each: each.relative_to(folder) for each in found}
    shown = (each for each, name in names.items() if not any(map(is_hidden, name.parts)))
    paths = sorted(shown, key=_in_natural_order)
    held_out = config.held_out_spans
    if min(config.window, len(paths)) <= held_out:
        raise InputError(
            f"Training needs a span beside the {held_out} held out, but `window` is "
            f"{config.window} and {data} has {len(paths)}. A span is a file or a subfolder of a "
            "folder, or one match of a glob."
        )
    older = len(paths) if config.history_spans is None else config.history_spans
    uses: list[Use] = ["history"] * older
    uses += ["training"] * (config.window - held_out)
    uses += ["held out"] * held_out
    read = enumerate(zip(paths[-len(uses) :], uses[-len(paths) :], strict=True))
    return [Span(place, each, use, str(names[each])) for place, (each, use) in read]


class SpanTotals:
    """Takes the events of each span in batches."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._totals = {span: np.zeros(2) for span in spans}
        self._times: dict[Span, list[np.ndarray]] = {span: [] for span in spans}

    def add(self, span: Span, events: pd.DataFrame) -> None:
        self._totals[span] += np.array([len(events), np.count_nonzero(events["label"])])
        self._times[span].append(events["time"].to_numpy()[:: 1 + len(events) // 100].copy())

    def events(self, use: Use) -> int:
        return sum(int(totals[0]) for span, totals in self._totals.items() if span.use == use)

    def check(self, columns: Columns) -> None:
        """Refuse a span that is empty, out of order, or has lost one kind of label."""
        spans = [span for span, times in self._times.items() if times or span.use != "history"]
        paths = [span.source for span in spans]
        events, clicks = np.transpose([self._totals[span] for span in spans])
        if not events.all():
            raise InputError(f"{paths[events.argmin()]} has no rows. Write it again, or remove it.")
        times = [np.median(np.concatenate(self._times[span])) for span in spans]
        for place in np.flatnonzero(np.diff(times) <= 0) if columns.has_clock else ():
            raise InputError(
                f"Spans are ordered by name, but the events of {paths[place + 1]} are no newer "
                f"than those of {paths[place]}. Give each period one span, named like 2024-03-09."
            )
        rates = (clicks.sum() - clicks) / (events.sum() - events)
        lacking = np.select([clicks == 0, clicks == events], [rates, 1 - rates]) * events
        if columns.label and (lacking >= MIN_EXPECTED).any():
            place = lacking.argmax()
            raise InputError(
                f"{paths[place]}: column {columns.label.column!r} gives the label "
                f"{int(clicks[place] > 0)} in all {events[place]:,.0f} rows, where the other spans "
                f"have a click rate of {rates[place]:.2%}. Write it again, or remove it."
            )


def _in_natural_order(path: Path) -> list[str | int]:
    """So that day-9 comes before day-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
