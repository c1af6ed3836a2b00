"""What we understand of a log, before any training."""

from datetime import datetime, timezone
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.config import Config
from tfattnrec.data import cells
from tfattnrec.data.giveaways import LabelledSample, giveaway
from tfattnrec.data.hashing import mix
from tfattnrec.data.log import ALONE, PARTS, Log
from tfattnrec.data.samples import Samples
from tfattnrec.data.tables import Source
from tfattnrec.data.times import SECOND
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike
from tfattnrec.models.configured import model_class
from tfattnrec.schema import FIRST_ID, LISTED, Schema
from tfattnrec.setups import Setup

QUANTILES = {"min": 0, "median": 0.5, "90%": 0.9, "99%": 0.99, "max": 1}
_EXAMPLE_WIDTH = 40


def inspect(
    data: Source | None = None, config: Config | PathLike | None = None, **settings: Any
) -> dict[str, Any]:
    """Read and split a log as `Estimator` would with these settings, and say what is in it.

    `docs/data.md` lists the keys of the result.
    """
    setup = Setup.of(config, data=data, **settings)
    model = model_class(setup.config)
    events = setup.events([model])
    log, survey, parts = events.log, events.survey, events.split()
    schema, sample = parts[0].schema, LabelledSample()
    totals = {name: _Totals(samples, sample) for name, samples in zip(PARTS, parts, strict=True)}
    whole = sum(totals.values(), _Totals())
    notes = survey.notes()
    try:
        model.check_log(log.columns, log.features)
    except InputError as error:
        notes.append(str(error))
    columns = _columns(log)
    unused = [each["name"] for each in columns if each["role"] is None]
    return {
        "task": schema.task,
        "columns": columns,
        **whole.described(schema),
        "history_lengths": whole.history_lengths if schema.columns.has_history else None,
        "split": schema.split,
        "parts": {name: each.described(schema) for name, each in totals.items()},
        "new_in_test": totals["test"].new_shares(schema),
        "giveaways": [each.model_dump() | {"is_feature": True} for each in survey.giveaways]
        + [each.model_dump() | {"is_feature": False} for each in _giveaways(log, sample, unused)],
        "notes": notes,
    }


class _Totals:
    """Of a part's events, whether or not the task takes each as a sample."""

    def __init__(
        self, samples: Samples | None = None, sample: LabelledSample | None = None
    ) -> None:
        self.clicks, self.times = 0, []  # type: int, list[int]
        self.counts = {name: np.zeros(1, int) for name in ("user", "item", "history")}
        for block in samples.blocks() if samples is not None else ():
            is_own = block.chunks["is_target"] & ~block.chunks["user"].str.startswith(ALONE)
            events = block.chunks[is_own]
            self.clicks += int(events["label"].sum())
            self.times += events["time"].agg(["min", "max"]).dropna().tolist()
            values = {name: block.values[name][is_own] for name in ("user", "item")}
            values["history"] = block.clicks_before(np.flatnonzero(is_own))
            self._count({name: np.bincount(each) for name, each in values.items()})
            if sample is not None:
                sample.add(events[["row", "label"]], mix(events["row"].to_numpy()))

    def __add__(self, other: "_Totals") -> "_Totals":
        both = _Totals()
        both.clicks, both.times = self.clicks + other.clicks, self.times + other.times
        for each in (self, other):
            both._count(each.counts)
        return both

    def _count(self, more: dict[str, np.ndarray]) -> None:
        for name, counts in more.items():
            shorter, longer = sorted((counts, self.counts[name]), key=len)
            self.counts[name] = longer + np.pad(shorter, (0, len(longer) - len(shorter)))

    def described(self, schema: Schema) -> dict[str, Any]:
        rows, columns = int(self.counts["item"].sum()), schema.columns
        has_dates = columns.has_clock and not columns.clock.unit
        ends = [end(self.times) for end in (min, max)] if columns.has_clock else [None] * 2
        return {
            "rows": rows,
            **{
                f"{name}s": len(self._rows_of(name)) if getattr(columns, name) else None
                for name in ("user", "item")
            },
            "click_rate": self.clicks / rows if columns.label else None,
            **dict(
                zip(("first_time", "last_time"), (_shown(x, has_dates) for x in ends), strict=True)
            ),
        }

    @property
    def history_lengths(self) -> dict[str, Any]:
        """The clicks before each event, however many of them a model reads."""
        counts = self.counts["history"]
        ranks = np.array(list(QUANTILES.values())) * (counts.sum() - 1)
        lengths = np.searchsorted(counts.cumsum(), ranks, side="right").tolist()
        return dict(zip(QUANTILES, lengths, strict=True)) | {"empty": counts[0] / counts.sum()}

    def new_shares(self, schema: Schema) -> dict[str, dict[str, float]]:
        """Of the distinct ids that training has no event of, and of the rows that have one."""
        shares = {}
        for scope in (scope for scope in ("user", "item") if getattr(schema.columns, scope)):
            rows = self._rows_of(scope)
            is_new = np.take(getattr(schema, f"{scope}s").events, rows - FIRST_ID) == 0
            of_rows = np.average(is_new, weights=self.counts[scope][rows])
            shares[f"{scope}s"] = {"ids": float(is_new.mean()), "rows": float(of_rows)}
        return shares

    def _rows_of(self, scope: str) -> np.ndarray:
        return FIRST_ID + np.flatnonzero(self.counts[scope][FIRST_ID:])


def _shown(time: int | None, as_date: bool) -> str | None:
    if time is None:
        return None
    if as_date:
        return f"{datetime.fromtimestamp(time // SECOND, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    return f"{time / SECOND:,.0f} s"


def _columns(log: Log) -> list[dict[str, Any]]:
    """Those of the log, and then the features of side tables. An unused one has no role."""
    given, label, table = log.columns, log.columns.label, log.tables[0]
    roles: dict[str | None, tuple[str, str | None]] = {
        name: (_role(feature.role, feature.scope), feature.kind)
        for feature in log.features
        for name in feature.columns
    }
    roles |= {given.user: ("user", "id"), given.item: ("item", "id")}
    roles |= {given.slot: ("slot", None), given.weight: ("weight", None)}
    roles[given.time] = (
        "time",
        "position" if given.positional else "counter" if given.clock.unit else "date",
    )
    if label:
        roles[label.column] = ("label", label.operator and f"{label.operator} {label.value}")
    found, sides = {}, (tables[0] for tables in log.side_tables.values())
    for each in (table, *sides):
        for name, column in next(each.batches()).items():
            if each is table or (name in roles and name not in found):
                role, kind = roles.get(name, (None, None))
                found[name] = {
                    "name": name,
                    "role": role,
                    "type": kind,
                    "example": _example(column),
                }
    return list(found.values())


def _role(role: str | None, scope: str) -> str:
    if role:
        return "history" if role == LISTED else role
    return f"{'request' if scope == 'context' else scope} feature"


def _example(column: pd.Series) -> str:
    texts = (" ".join(str(cell).split()) for cell in column.dropna())
    text = next(filter(None, texts), "")
    return text if len(text) <= _EXAMPLE_WIDTH else f"{text[: _EXAMPLE_WIDTH - 3]}..."


def _giveaways(log: Log, sample: LabelledSample, names: list[str]) -> list[Any]:
    if (events := sample.events) is None:
        return []
    events = events.sort_values("row")
    rows = pd.concat(log.original_rows(events["row"].to_numpy()), ignore_index=True)
    with cells.cells_of(log.tables[0].name):
        found = [
            giveaway(name, rows[name], events["label"].to_numpy()) for name in names if name in rows
        ]
    return list(filter(None, found))
