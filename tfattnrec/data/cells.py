"""Reading a column as text or ids, each distinct cell once, and saying where a bad cell is."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from tfattnrec.columns import LISTS, printed_values
from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_VALUES
from tfattnrec.values import as_id, join_texts, join_values

MAX_CELL = 1_000_000
"""In characters."""

_ROUNDED_ID = r"\d(?:[.,]\d+)?[eE]\+\d\d"
_MAY_CHANGE_AS_ID = r"^[^!-~]|[^!-~]$|\.0$"


class CellError(Exception):
    """A cell that cannot be read. Only the caller knows which table it is in."""

    def __init__(self, column: pd.Series, position: int, problem: str) -> None:
        value = column.iloc[position]
        shown = "the cell is empty" if _is_blank(value) else f"found {str(value)[:80]!r}"
        super().__init__(
            f"row {column.index[position]}, column {column.name!r}: {shown}, but {problem}."
        )


@contextmanager
def cells_of(table_name: str) -> Iterator[None]:
    """Turn a bad cell into a message that says where it is."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{table_name}, {error}") from None


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise CellError(column, int(bad.argmax()), problem)


def holds_lists(column: pd.Series) -> bool:
    if column.dtype != object or infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return any(isinstance(cell, LISTS) for cell in column)


def read_ids(column: pd.Series, several: bool = False) -> np.ndarray:
    """With `several`, a cell may be a list of them, and is given as joined text."""
    return np.asarray(code_ids(column, several), object)


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the distinct texts, and those."""
    text = code_text(column)
    return text.codes, pd.Series(text.categories, dtype=object)


def code_text(column: pd.Series) -> pd.Categorical:
    """Each cell as an id; "" where it is empty."""
    if holds_lists(column):
        refuse(
            column,
            np.array([isinstance(x, LISTS) for x in column]),
            "a single value is expected, not a list",
        )
    if isinstance(column.dtype, pd.StringDtype) and not column.hasnans:
        codes, distinct = pd.factorize(column)
        is_short = (distinct.str.len() <= MAX_CELL).all()
        if (
            is_short and not distinct.str.contains(_MAY_CHANGE_AS_ID).any()
        ):  # Saves a call for each.
            return pd.Categorical.from_codes(codes, pd.Index(distinct.to_numpy(object), object))
    return coded(column, as_id)


def code_texts(columns: Sequence[pd.Series]) -> pd.Categorical:
    """The cells of each row, such as a title and a body, as one text."""
    return pd.Categorical(list(map(join_texts, *map(code_text, columns))))


def code_ids(column: pd.Series, several: bool = False) -> pd.Categorical:
    ids = coded(column, _as_ids) if several else code_text(column)
    refuse(column, ids == "", "every row needs an id")
    if (floats := floats_in(column)) is not None:
        too_long = np.abs(floats) > 2.0 ** (np.finfo(floats.dtype).nmant + 1)
        refuse(column, too_long, "a float this large has lost digits. Read the column as text")
    if "+" in "".join(ids.categories):
        rounded = np.asarray(ids.categories.str.fullmatch(_ROUNDED_ID), bool)[ids.codes]
        refuse(column, rounded, "a spreadsheet has rounded this id. Save the column as text")
    return ids


def floats_in(column: pd.Series) -> np.ndarray | None:
    """In their own precision, and with 0 for any other cell."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype.kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=0)
    if column.dtype == object and infer_dtype(column) not in ("string", "integer", "empty"):
        return np.array([cell if isinstance(cell, float) else 0.0 for cell in column])
    return None


def as_values(cell: Any, limit: int = MAX_VALUES) -> str:
    if isinstance(cell, str) and (listed := re.fullmatch(r"\s*\[(.*)\]\s*", cell, re.DOTALL)):
        cell = printed_values(listed[1])
    return join_values(cell, limit)


def _as_ids(cell: Any) -> str:
    return as_values(cell, limit=MAX_CELL)


def coded(column: pd.Series, read: Callable[[Any], str]) -> pd.Categorical:
    codes, texts = each_distinct(column, read)
    merged, distinct = pd.factorize(np.array(texts, object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(distinct, object))


def each_distinct(column: pd.Series, read: Callable[[Any], Any]) -> tuple[np.ndarray, list[Any]]:
    """Read each distinct value once, a missing one as None. Each cell gets its result's place."""
    if holds_lists(column):
        codes = np.where(column.isna(), -1, np.arange(len(column)))
        distinct = column.where(column.notna(), None)
    else:
        try:
            codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column)
        except TypeError:
            nested = column.map(lambda cell: not isinstance(cell, Hashable)).to_numpy(bool)
            raise CellError(column, int(nested.argmax()), "a single value is expected") from None
    values = distinct.to_numpy(object) if isinstance(column.dtype, pd.StringDtype) else distinct
    results: list[Any] = []
    try:
        results.extend(map(read, map(_within_limit, values)))
    except InputError as error:
        raise CellError(column, int(np.argmax(codes == len(results))), str(error)) from None
    return codes, [*results, read(None)] if (codes < 0).any() else results


def _within_limit(cell: Any) -> Any:
    if isinstance(cell, str | bytes) and len(cell) > MAX_CELL:
        raise InputError(f"it has {len(cell):,} characters, and the limit is {MAX_CELL:,}")
    return cell


def _is_blank(value: Any) -> bool:
    return np.ndim(value) == 0 and (pd.isna(value) or str(value).strip() == "")
