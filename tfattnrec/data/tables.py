"""Tables from files and DataFrames, read in batches and not yet interpreted."""

import copy
import csv
import glob
import io
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tfattnrec.errors import InputError, suggest
from tfattnrec.folders import PathLike, local_path

Source: TypeAlias = pd.DataFrame | PathLike

BATCH_ROWS = 250_000
TEXT_BATCH_BYTES = 2**25
PICKED_ROWS = 25_000
"""Picked rows become Python's strings, which take several times the memory of Arrow's."""
SEPARATORS = ",\t;|"
HEADER_SEARCH_ROWS, HEADER_WIDTH = 30, 100_000

_ARROW_TEXT = {pa.string(): pd.StringDtype("pyarrow")}.get


class Table:
    """Named columns, and rows whose index is the row number that messages quote."""

    name: str
    columns: list[str]

    def batches(self) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def only(self, columns: Iterable[str]) -> Iterator[pd.DataFrame]:
        """Batches with at least these columns, whose text may stay in Arrow's compact form."""
        return self.batches()

    def rows(self, numbers: np.ndarray) -> Iterator[pd.DataFrame]:
        """Batches of the rows with these sorted numbers."""
        return _picked(self.batches(), numbers)

    def stretches(self) -> list["Table"]:
        """The table in pieces that can be read side by side, if its format allows that."""
        return [self]

    def find(self, column: str) -> str | None:
        """The table's own spelling of a column, which may differ in letter case."""
        matches = [name for name in self.columns if name == column]
        matches = matches or [name for name in self.columns if _fold(name) == _fold(column)]
        if len(matches) > 1:
            raise InputError(f"{self.name} has more than one column called {column!r}.")
        return matches[0] if matches else None

    def require(self, column: str) -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"{self.name} has no column {column!r}. {suggest(column, self.columns)}"
            )
        return found


class FrameTable(Table):
    """Rows are numbered from 0, as `iloc` does."""

    def __init__(self, frame: pd.DataFrame, name: str = "The DataFrame") -> None:
        self.name = name
        self.columns = [str(column) for column in frame.columns]
        self._frame = frame

    def batches(self) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self._frame), BATCH_ROWS):
            yield _numbered(self._frame.iloc[start : start + BATCH_ROWS], self.columns, start)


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
                        types_mapper=columns and _ARROW_TEXT,
                    )
                    yield _numbered(frame, batch.schema.names, first_row)
                    first_row += len(frame)


class TextTable(Table):
    """Separated text. Every cell stays text, and rows are numbered as a spreadsheet does."""

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        self.name = str(path)
        with self._open() as text:
            lines = [line[:HEADER_WIDTH] for line in itertools.islice(text, HEADER_SEARCH_ROWS)]
            if not "".join(lines).strip():
                raise InputError(f"{self.name} is empty.")
            self._header_row, self._separator, self.columns = _find_header(lines, wanted)

    def batches(self) -> Iterator[pd.DataFrame]:
        return (batch.astype(object) for batch in self.only(self.columns))

    def rows(self, numbers: np.ndarray) -> Iterator[pd.DataFrame]:
        return (batch.astype(object) for batch in _picked(self.only(self.columns), numbers))

    def only(self, columns: Iterable[str]) -> Iterator[pd.DataFrame]:
        return (batch for batch in map(_without_empty_rows, self._read()) if len(batch))

    def _read(self) -> Iterator[pd.DataFrame]:
        """Arrow is ten times as fast as pandas, which takes over at the first untidy batch."""
        row = self._header_row + 1
        names = [str(position) for position in range(len(self.columns))]
        with suppress(OSError, pa.ArrowException):
            reader = pyarrow.csv.open_csv(
                self.name,
                pyarrow.csv.ReadOptions(skip_rows=self._header_row, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for batch in _arrow_batches(reader):
                if not all(map(_is_plain, batch.columns)):
                    break
                yield _numbered(batch.to_pandas(types_mapper=_ARROW_TEXT), self.columns, row)
                row += len(batch)
            else:
                return
        yield from self._read_leniently(row)

    def _read_leniently(self, first_row: int) -> Iterator[pd.DataFrame]:
        with self._open() as text:
            # The header is read as a row, so that pandas refuses any row with more cells than it.
            reader = pd.read_csv(
                text,
                sep=self._separator,
                skiprows=self._header_row - 1,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=BATCH_ROWS,
            )
            for batch in reader:
                batch = _numbered(batch, self.columns, batch.index[0] + self._header_row)
                self._check_quotes(batch)
                yield batch.loc[first_row:]

    def _check_quotes(self, batch: pd.DataFrame) -> None:
        """Many tab files quote nothing, so a text that opens with a quote swallows later rows."""
        for _, cells in batch.items() if self._separator == "\t" else ():
            if (swallows := cells.str.contains(r"\t.*\n|\n.*\t", na=False)).any():
                raise InputError(
                    f"{self.name}, row {swallows.idxmax()}: a cell opens with a quote and runs on "
                    "over what look like further rows. Save the file as CSV or Parquet."
                )

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with reading(self.name), pa.input_stream(self.name) as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig")


def open_tables(source: Source, wanted: Sequence[str]) -> list[Table]:
    """The tables in a DataFrame, a file, a folder or a glob. `wanted` helps to find headers."""
    if isinstance(source, pd.DataFrame):
        return [FrameTable(source)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a DataFrame or a path, not a {type(source).__name__}.")
    return [
        ParquetTable(path)
        if path.suffix.lower() in (".parquet", ".pq")
        else TextTable(path, wanted)
        for path in find_files(source)
    ]


def find_files(source: PathLike) -> list[Path]:
    path = local_path(source)
    if path.is_dir():
        paths = [
            file
            for file in path.rglob("*")
            if file.is_file() and not any(map(is_hidden, file.relative_to(path).parts))
        ]
    else:
        paths = [path] if path.exists() else [Path(match) for match in glob.glob(str(path))]
    if not paths:
        raise InputError(f"There is no file at {source}.")
    return sorted(paths)


def is_hidden(name: str) -> bool:
    """As are Spark's _SUCCESS, and files that are still being written."""
    return name[0] in "._"


def _find_header(lines: list[str], wanted: Iterable[str]) -> tuple[int, str, list[str]]:
    """The row and separator that give the most wanted columns, and then the most columns."""
    folded = {_fold(column) for column in wanted}
    readings = [
        (row, separator, [cell.strip() for cell in cells])
        for row, line in enumerate(lines, start=1)
        for separator in SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    return max(readings, key=lambda r: (len(folded & set(map(_fold, r[2]))), len(r[2])))


def _without_empty_rows(batch: pd.DataFrame) -> pd.DataFrame:
    empty = batch
    for position in range(batch.shape[1]):
        empty = empty[(empty.iloc[:, position].str.strip() == "").to_numpy(bool)]
    return batch.drop(empty.index) if len(empty) else batch


def _arrow_batches(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    pending, rows, size = [], 0, 0
    for batch in reader:
        pending.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= BATCH_ROWS or size >= TEXT_BATCH_BYTES:
            table, pending, rows, size = pa.Table.from_batches(pending).combine_chunks(), [], 0, 0
            yield table
    if pending:
        yield pa.Table.from_batches(pending).combine_chunks()


def _is_plain(cells: pa.ChunkedArray) -> bool:
    """Whether Arrow has read a column as pandas would: they differ on spaces and line breaks."""
    text = np.concatenate([np.frombuffer(c.buffers()[2] or b"", np.uint8) for c in cells.chunks])
    controls = text[text < ord(" ")]
    return bool((controls == ord("\t")).all()) and not pc.any(pc.starts_with(cells, " ")).as_py()


def _picked(batches: Iterable[pd.DataFrame], rows: np.ndarray) -> Iterator[pd.DataFrame]:
    for batch in batches:
        start, stop = np.searchsorted(rows, [batch.index[0], batch.index[-1] + 1])
        for first in range(start, stop, PICKED_ROWS):
            yield batch.loc[rows[first : min(stop, first + PICKED_ROWS)]]


def _numbered(frame: pd.DataFrame, columns: list[str], first_row: int) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.columns, frame.index = columns, pd.RangeIndex(first_row, first_row + len(frame))
    return frame


def _fold(name: str) -> str:
    return name.strip().casefold()


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{name} is not UTF-8 text. Save it as UTF-8 CSV, or as Parquet (*.parquet)."
        ) from None
    except (OSError, zlib.error, csv.Error, pd.errors.ParserError, pa.ArrowException) as error:
        problem = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError(f"Cannot read {name}: {problem}") from None
