"""CSV, TSV and their like."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfattnrec.data import tables
from tfattnrec.data.tables import ARROW_TEXT, Table, numbered, picked
from tfattnrec.data.text_files import TextFile, find_header
from tfattnrec.errors import InputError

TEXT_BATCH_BYTES = 2**25
SEPARATORS = ",\t;|"


class SeparatedTable(Table):
    """Every cell stays text, and rows are numbered as a spreadsheet does."""

    def __init__(self, file: TextFile, wanted: Iterable[str], names: Sequence[str] = ()) -> None:
        """`names` are those of the columns, if the file has no header."""
        self.name, self._file = file.name, file
        self._header = find_header(file, wanted, names, SEPARATORS, _cells_of)
        self.columns, self.hint = self._header.columns, self._header.hint

    def batches(self) -> Iterator[pd.DataFrame]:
        return (batch.astype(object) for batch in self.only(self.columns))

    def rows(self, numbers: np.ndarray) -> Iterator[pd.DataFrame]:
        return (batch.astype(object) for batch in picked(self.only(self.columns), numbers))

    def only(self, columns: Iterable[str]) -> Iterator[pd.DataFrame]:
        return (batch for batch in map(_without_empty_rows, self._read()) if len(batch))

    def _read(self) -> Iterator[pd.DataFrame]:
        """Arrow is ten times as fast as pandas, which takes over at the first untidy batch."""
        row, encoding = self._header.row + 1, self._file.encoding
        names = [str(position) for position in range(len(self.columns))]
        with suppress(OSError, UnicodeError, pa.ArrowException):
            reader = pyarrow.csv.open_csv(
                self.name,
                pyarrow.csv.ReadOptions(skip_rows=row - 1, column_names=names, encoding=encoding),
                pyarrow.csv.ParseOptions(
                    delimiter=self._header.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for batch in _arrow_batches(reader):
                if not all(map(_is_plain, batch.columns)):
                    break
                yield numbered(batch.to_pandas(types_mapper=ARROW_TEXT), self.columns, row)
                row += len(batch)
            else:
                return
        yield from self._read_leniently(row)

    def _read_leniently(self, first_row: int) -> Iterator[pd.DataFrame]:
        # The header is read as a row, so that pandas refuses any row with more cells than it.
        start = self._header.widest_row
        with self._file.open() as text:
            reader = pd.read_csv(
                text,
                sep=self._header.separator,
                skiprows=start - 1,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=tables.BATCH_ROWS,
            )
            for batch in reader:
                batch = numbered(batch, self.columns, batch.index[0] + start)
                self._check_quotes(batch)
                yield batch.loc[first_row:]

    def _check_quotes(self, batch: pd.DataFrame) -> None:
        """Many tab files quote nothing, so a text that opens with a quote swallows later rows."""
        for _, cells in batch.items() if self._header.separator == "\t" else ():
            if (swallows := cells.str.contains(r"\t.*\n|\n.*\t", na=False)).any():
                raise InputError(
                    f"{self.name}, row {swallows.idxmax()}: a cell opens with a quote and runs on "
                    "over what look like further rows. Save the file as CSV or Parquet."
                )


def _cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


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
        if rows >= tables.BATCH_ROWS or size >= TEXT_BATCH_BYTES:
            table, pending, rows, size = pa.Table.from_batches(pending).combine_chunks(), [], 0, 0
            yield table
    if pending:
        yield pa.Table.from_batches(pending).combine_chunks()


def _is_plain(cells: pa.ChunkedArray) -> bool:
    """Whether Arrow has read a column as pandas would: they differ on spaces and line breaks."""
    text = np.concatenate([np.frombuffer(c.buffers()[2] or b"", np.uint8) for c in cells.chunks])
    controls = text[text < ord(" ")]
    return bool((controls == ord("\t")).all()) and not pc.any(pc.starts_with(cells, " ")).as_py()
