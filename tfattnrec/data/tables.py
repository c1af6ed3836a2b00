"""Tables from files and DataFrames, read in batches and not yet interpreted."""

import copy
import csv
import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tfattnrec.columns import folded, with_index_as_columns
from tfattnrec.config import Kind
from tfattnrec.errors import InputError, suggest
from tfattnrec.folders import PathLike

Source: TypeAlias = pd.DataFrame | PathLike

BATCH_ROWS = 250_000
PICKED_ROWS = 25_000
"""Picked rows become Python's strings, which take several times the memory of Arrow's."""

ARROW_TEXT = {pa.string(): pd.StringDtype("pyarrow")}.get


class Table:
    """Named columns, and rows whose index is the row number that messages quote."""

    name: str
    columns: list[str]
    kinds: Mapping[str, Kind] = MappingProxyType({})
    """The types of columns, in a format that states them."""
    hint = ""
    """Follows the message that a column is missing."""

    def batches(self) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def only(self, columns: Iterable[str]) -> Iterator[pd.DataFrame]:
        """Batches with at least these columns, whose text may stay in Arrow's compact form."""
        return self.batches()

    def rows(self, numbers: np.ndarray) -> Iterator[pd.DataFrame]:
        """Batches of the rows with these sorted numbers."""
        return picked(self.batches(), numbers)

    def stretches(self) -> list["Table"]:
        """The table in pieces that can be read side by side, if its format allows that."""
        return [self]

    def find(self, column: str) -> str | None:
        """The table's own spelling of a column: `User ID` and `userId` will do for `user_id`."""
        readings = (str, str.casefold, folded)
        alike = ([name for name in self.columns if read(name) == read(column)] for read in readings)
        matches = next(filter(None, alike), [])
        if len(matches) > 1:
            raise InputError(f"{self.name} has more than one column called {column!r}.")
        return matches[0] if matches else None

    def require(self, column: str) -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"{self.name} has no column {column!r}. {suggest(column, self.columns)}{self.hint}"
            )
        return found


class FrameTable(Table):
    """Rows are numbered from 0, as `iloc` does. A named index counts as columns."""

    def __init__(self, frame: pd.DataFrame, name: str = "The DataFrame") -> None:
        self.name = name
        frame = with_index_as_columns(frame)
        self.columns = [str(column) for column in frame.columns]
        self._frame = frame

    def batches(self) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self._frame), BATCH_ROWS):
            yield numbered(self._frame.iloc[start : start + BATCH_ROWS], self.columns, start)


class ParquetTable(Table):
    """Rows are numbered from 1."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with reading(self.name), pq.ParquetFile(self.name) as file:
            self.columns = file.schema_arrow.names
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        self._first_rows = list(itertools.accumulate(sizes, initial=1))
        self._groups = list(range(len(sizes)))

    def batches(self) -> Iterator[pd.DataFrame]:
        return self._read(None)

    def only(self, columns: Iterable[str]) -> Iterator[pd.DataFrame]:
        return self._read(list(dict.fromkeys(map(self.require, columns))))

    def stretches(self) -> list[Table]:
        stretches: list[Table] = []
        for groups in self._runs_of_groups():
            stretch = copy.copy(self)
            stretch._groups = groups
            stretches.append(stretch)
        return stretches

    def _runs_of_groups(self) -> list[list[int]]:
        """The row groups, in runs of about a batch."""
        runs = itertools.groupby(self._groups, lambda group: self._first_rows[group] // BATCH_ROWS)
        return [list(groups) for _, groups in runs]

    def _read(self, columns: list[str] | None) -> Iterator[pd.DataFrame]:
        with reading(self.name), pq.ParquetFile(self.name, buffer_size=2**20) as file:
            for groups in self._runs_of_groups():
                first_row = self._first_rows[groups[0]]
                for batch in file.iter_batches(BATCH_ROWS, groups, columns):
                    # Whole numbers with gaps would become floats, which lose digits.
                    frame = batch.to_pandas(
                        integer_object_nulls=True,
                        ignore_metadata=True,
                        types_mapper=columns and ARROW_TEXT,
                    )
                    yield numbered(frame, batch.schema.names, first_row)
                    first_row += len(frame)


def picked(batches: Iterable[pd.DataFrame], rows: np.ndarray) -> Iterator[pd.DataFrame]:
    for batch in batches:
        start, stop = np.searchsorted(rows, [batch.index[0], batch.index[-1] + 1])
        for first in range(start, stop, PICKED_ROWS):
            yield batch.loc[rows[first : min(stop, first + PICKED_ROWS)]]


def numbered(frame: pd.DataFrame, columns: list[str], first_row: int) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.columns, frame.index = columns, pd.RangeIndex(first_row, first_row + len(frame))
    return frame


@contextmanager
def reading(name: str, encoding: str = "UTF-8") -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding.upper()} text. If it is text, name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16. Else save it as CSV or Parquet (*.parquet)."
        ) from None
    except (OSError, zlib.error, csv.Error, pd.errors.ParserError, pa.ArrowException) as error:
        problem = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError(f"Cannot read {name}: {problem}") from None
