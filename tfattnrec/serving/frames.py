"""From DataFrames with the log's own columns to the plain values that requests are made of."""

import difflib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.columns import folded, listed_ids, with_index_as_columns
from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import ABOVE, MEMBERS
from tfattnrec.serving.arguments import as_mapping, is_missing
from tfattnrec.values import as_id, from_date_numbers

Parts = dict[str, Any]
"""Arguments of `Client.rank`."""

_LISTS = {name: name for name in ("history", "history_labels", "history_times", MEMBERS)}
_LISTS |= {ABOVE: "above"}
"""The columns of `predict` that hold a list in each cell, and the arguments that they are."""
_SCOPES = ("context", "candidate", "item")


class Frames:
    """Finds its columns in any spelling, by the names that an export's manifest gives."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self._columns = manifest["columns"]
        self._inputs = manifest["signatures"]["rank"]["inputs"]

    def unpacked(self, parts: Parts) -> Parts:
        """The arguments, with each DataFrame among them replaced by what its columns say."""
        parts, found = dict(parts), []
        readers = {
            "history": self._history,
            "candidates": lambda table: self._candidates(table, parts),
            "item_features": self._item_table,
        }
        for argument, read in readers.items():
            if isinstance(parts.get(argument), pd.DataFrame):
                found.append(read(self._table(argument, parts.pop(argument))))
        if len(users := {as_id(each.get("user")) for each in found} - {""}) > 1:
            raise InputError(f"history and candidates are of two users: {sorted(users)}.")
        merged: Parts = {}
        # What the caller gave apart has the last word.
        for each in (*found, parts):
            for argument, value in each.items():
                if argument == "item_features":
                    described = merged.setdefault(argument, {})
                    for item, values in as_mapping(argument, value).items():
                        values = as_mapping(f"{argument}[{item!r}]", values)
                        described.setdefault(as_id(item), {}).update(values)
                elif argument.endswith("features"):
                    merged[argument] = {**merged.get(argument, {}), **as_mapping(argument, value)}
                elif value is not None:
                    merged[argument] = value
        return merged

    def rows(self, frame: pd.DataFrame) -> Iterator[Parts]:
        """For `predict`: each row as a request with one item."""
        table = self._table("rows", frame)
        listed = self._columns["history"]
        if "history" not in table and not (listed and listed["column"] in table):
            raise InputError(
                "rows need a column 'history', with each row's earlier items as a list, which "
                "may be empty."
            )
        for argument in ("features", "history_features", "item_features"):
            if argument in table and argument not in self._features(table, *_SCOPES):
                raise InputError(f"In rows, give each of the {argument} a column of its own.")
        items, described = self._items(table), self._item_features(table)
        single = {"user": self._role(table, "user"), "time": self._times(table)}
        single |= {argument: table.get(column) for column, argument in _LISTS.items()}
        if listed and listed["column"] in table:
            cells = table[listed["column"]]
            single["history"] = [listed_ids(x, listed["marks"], listed["padding"]) for x in cells]
        if lists := single["history_times"]:
            single["history_times"] = list(map(self._in_seconds, lists))
        features = self._features(table, "context", "candidate")
        of_events = {
            self._inputs[name]["column"]: table[name]
            for name in self._names("history")
            if name in table
        }
        for row, item in enumerate(items):
            yield {
                "item": item,
                **_cells({name: x for name, x in single.items() if x is not None}, row),
                "features": _cells(features, row),
                "history_features": _cells(of_events, row),
                "item_features": {item: described[as_id(item)]} if as_id(item) in described else {},
            }

    def _history(self, table: "_Table") -> Parts:
        if len(users := set(map(as_id, self._role(table, "user") or ())) - {""}) > 1:
            raise InputError(f"history must be one user's events, but it has {len(users)} users.")
        labels = table.get("history_labels")
        if labels is None:
            labels, rule = self._role(table, "label"), self._columns["label_rule"]
            if labels and rule:
                raise InputError(
                    f"The model's label is {rule}. Give history a column 'history_labels' with "
                    "the result as 0 or 1."
                )
        return {
            "user": min(users, default=None),
            "history": self._items(table),
            "history_labels": labels,
            "history_times": self._times(table),
            "history_features": self._features(table, "history"),
            "item_features": self._item_features(table),
        }

    def _candidates(self, table: "_Table", given: Parts) -> Parts:
        """What belongs to the whole request is taken too, unless it is `given` apart."""
        whole = {"user": self._role(table, "user"), "time": self._times(table)}
        apart = {str(name).casefold() for name in as_mapping("features", given.get("features"))}
        context = self._features(table, "context")
        return {
            **{name: _only(name, x) for name, x in whole.items() if x and given.get(name) is None},
            "candidates": self._items(table),
            "features": self._features(table, "candidate")
            | {name: _only(name, x) for name, x in context.items() if name.casefold() not in apart},
            "item_features": self._item_features(table),
        }

    def _item_table(self, table: "_Table") -> Parts:
        if not self._features(table, "item"):
            raise InputError("item_features has no column of the model's item features.")
        return {"item_features": self._item_features(table)}

    def _items(self, table: "_Table") -> list[Any]:
        if (items := self._role(table, "item")) is None:
            column = self._columns["item"]
            raise InputError(f"{table.name} has no column {column!r}. {suggest(column, table)}")
        return items

    def _times(self, table: "_Table") -> list[Any] | None:
        return self._in_seconds(self._role(table, "time"))

    def _in_seconds(self, times: Any) -> Any:
        """A log's times may be dates like 20240301, or count steps whose size shows no unit."""
        unit, style = self._columns["time_unit_seconds"], self._columns["date_numbers"]
        if not (unit or style) or not pd.api.types.is_list_like(times):
            return times

        def seconds(time: Any) -> Any:
            return (
                time * unit
                if unit
                else np.nan_to_num(from_date_numbers(time, style), nan=time).item()
            )

        return [seconds(time) if isinstance(time, numbers.Real) else time for time in times]

    def _item_features(self, table: "_Table") -> dict[str, dict[str, Any]]:
        """As in training, any row of an item may state a value."""
        features = self._features(table, "item")
        described: dict[str, dict[str, Any]] = {}
        for row, item in enumerate(self._items(table) if features else ()):
            described.setdefault(as_id(item), {}).update(_cells(features, row))
        return described

    def _role(self, table: "_Table", role: str) -> list[Any] | None:
        """The column with its name in training, or else with the role's own."""
        if (column := self._columns[role]) is None:
            return None
        is_feature = any(
            role == each["column"] for each in self._inputs.values() if "scope" in each
        )
        own, other = table.get(column), None if is_feature else table.get(role)
        if own and other:  # Dicts need not all use the same name.
            return [b if a is None else a for a, b in zip(own, other, strict=True)]
        return other if own is None else own

    def _features(self, table: "_Table", *scopes: str) -> dict[str, list[Any]]:
        inputs = (self._inputs[name] for name in self._names(*scopes))
        # Components, which have two more axes, are rows of a table of their own and no column.
        columns = (each["column"] for each in inputs if len(each["shape"]) < 4)
        return {column: table[column] for column in columns if column in table}

    def _names(self, *scopes: str) -> list[str]:
        return [name for name, each in self._inputs.items() if each.get("scope") in scopes]

    def _table(self, name: str, frame: pd.DataFrame) -> "_Table":
        known = [each["column"] for each in self._inputs.values() if each["column"]]
        known += [self._columns["history"]["column"]] if self._columns["history"] else []
        return _Table(name, frame, [*known, *_LISTS, *self._names("history")])


class _Table(Mapping[str, list[Any]]):
    """A DataFrame's columns as lists. It may have others than the known, but no slip of the pen."""

    def __init__(self, name: str, frame: pd.DataFrame, known: Iterable[str]) -> None:
        self.name, self._frame = name, with_index_as_columns(frame)
        frame = self._frame
        self._places = {folded(str(column)): n for n, column in enumerate(frame.columns)}
        self._names = list(map(str, frame.columns))
        if len(self._places) < len(frame.columns):
            raise InputError(f"{name} has two columns of one name.")
        wanted = {folded(column): column for column in known}
        missing = [column for key, column in wanted.items() if key not in self._places]
        for column in (column for column in self._names if folded(column) not in wanted):
            if near := difflib.get_close_matches(column.casefold(), missing, cutoff=0.82):
                raise InputError(
                    f"The model does not know the column {column!r} of {name}. Call it "
                    f"{near[0]!r}, or leave it out."
                )

    def __getitem__(self, column: str) -> list[Any]:
        cells = self._frame.iloc[:, self._places[folded(column)]]
        return [None if is_missing(cell) else cell for cell in cells]

    def __contains__(self, column: object) -> bool:
        return folded(str(column)) in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._places)


def _only(name: str, cells: list[Any]) -> Any:
    if len(distinct := {str(cell): cell for cell in cells if cell is not None}) > 1:
        raise InputError(
            f"One request has one {name}, but candidates has {len(distinct)}. Give it apart, or "
            "use `predict`."
        )
    return next(iter(distinct.values()), None)


def _cells(columns: Mapping[str, list[Any]], row: int) -> dict[str, Any]:
    """Those of a row that are not missing."""
    return {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
