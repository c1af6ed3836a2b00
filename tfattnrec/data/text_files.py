"""A text file's lines, and which of them is its header."""

import codecs
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from tfattnrec.columns import folded
from tfattnrec.data.tables import reading
from tfattnrec.errors import InputError

MAX_LINE_BYTES = 2**24
HEADER_SEARCH_ROWS, HEADER_WIDTH = 30, 100_000


class TextFile(NamedTuple):
    path: Path
    encoding: str

    @property
    def name(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with reading(self.name, self.encoding), pa.input_stream(self.name) as stream:
            checked = _Checked(stream, has_nuls=encoding.startswith(("utf-16", "utf-32")))
            yield io.TextIOWrapper(io.BufferedReader(checked), encoding)

    def opening(self) -> list[str]:
        """The first lines, which are not all empty."""
        with self.open() as text:
            lines = [line[:HEADER_WIDTH] for line in itertools.islice(text, HEADER_SEARCH_ROWS)]
        if not "".join(lines).strip():
            raise InputError(f"{self.name} is empty.")
        if self.encoding != "utf-8" and self._is_plainly_utf_8():
            raise InputError(
                f"{self.name} is UTF-8, and would be garbled as {self.encoding}. `--encoding` "
                "holds for all files, so save them in one."
            )
        return lines

    def _is_plainly_utf_8(self) -> bool:
        """Other encodings' letters are hardly ever valid in it."""
        with pa.input_stream(self.name) as stream, suppress(UnicodeError):
            return not codecs.getincrementaldecoder("utf-8")().decode(stream.read(2**20)).isascii()
        return False


class _Checked(io.RawIOBase):
    """Stops at an endless line, which would fill the memory, and at a NUL, where pandas cuts."""

    def __init__(self, stream: pa.NativeFile, has_nuls: bool) -> None:
        self._stream, self._has_nuls, self._since_break = stream, has_nuls, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        if b"\0" in data and not self._has_nuls:
            raise OSError(
                "it has NUL bytes, which text has not. If it is UTF-16, give --encoding utf-16. "
                "Else save it as CSV or Parquet."
            )
        has_break = b"\n" in data or b"\r" in data
        self._since_break = 0 if has_break else self._since_break + len(data)
        if self._since_break > MAX_LINE_BYTES:
            raise OSError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")
        buffer[: len(data)] = data
        return len(data)


class Header(NamedTuple):
    row: int
    """From 1. It is 0 if the file has none."""
    widest_row: int
    """The first that has a cell for each column."""
    separator: str
    columns: list[str]
    hint: str = ""


def find_header(
    file: TextFile,
    wanted: Iterable[str],
    names: Sequence[str],
    separators: Sequence[str],
    split: Callable[[str, str], list[str]],
) -> Header:
    """The row and separator that give the most wanted columns, and then the most columns.

    If no row has any, the file is taken to have no header, and the columns have the given `names`.
    """
    known, lines = set(map(folded, wanted)), file.opening()
    with reading(file.name):
        readings = [
            Header(row, row, separator, [cell.strip() for cell in split(line, separator)])
            for row, line in enumerate(lines, start=1)
            for separator in separators
        ]

    def found(header: Header) -> int:
        return len(known & set(map(folded, header.columns)))

    best = max(readings, key=lambda header: (found(header), len(header.columns)))
    first = next(row for row, line in enumerate(lines, start=1) if line.strip())
    # Given names mean that some file has no header, and a cell of its data may read `label`.
    if found(best) > (bool(names) and best.row > first):
        return best
    if not names:
        return best._replace(hint=" If it has no header row, name its columns with --header.")
    ways = [header for header in readings if header.row == first]
    for header in (each for each in ways if len(each.columns) == len(names)):
        return header._replace(row=first - 1, columns=list(names))
    raise InputError(
        f"{file.name} has no header that we know, and its row {first} has "
        f"{max(len(each.columns) for each in ways)} cells, but --header names {len(names)} columns."
    )
