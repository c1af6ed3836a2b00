"""Formats that are read a record at a time: JSON Lines, MovieLens', RecBole's and TFRecords."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.config import Kind
from tfattnrec.data.tables import Table
from tfattnrec.data.text_files import Header, TextFile, find_header
from tfattnrec.errors import InputError
from tfattnrec.values import SEPARATOR

RECORDS_AT_ONCE = 50_000
"""Fewer than a batch of Arrow's, as each cell is an object of Python's."""

Records = Iterator[tuple[int, Any]]
"""Each with its number from 1, as a list of cells or as a dict."""


class RecordTable(Table):
    def records(self) -> Records:
        raise NotImplementedError

    def batches(self) -> Iterator[pd.DataFrame]:
        records = self.records()
        while some := list(itertools.islice(records, RECORDS_AT_ONCE)):
            numbers, rows = zip(*some, strict=True)
            yield self.typed(pd.DataFrame(list(rows), list(numbers), self.columns, dtype=object))

    def typed(self, batch: pd.DataFrame) -> pd.DataFrame:
        return batch

    def _keys(self, records: Iterable[Iterable[str]]) -> list[str]:
        """Any record may bring a new one."""
        if not (keys := list(dict.fromkeys(itertools.chain.from_iterable(records)))):
            raise InputError(f"{self.name} is empty.")
        return keys


class JsonLinesTable(RecordTable):
    def __init__(self, file: TextFile) -> None:
        self.name, self._file = file.name, file
        self.columns = self._keys(record for _, record in self.records())

    def records(self) -> Records:
        with self._file.open() as text:
            for number, line in enumerate(text, start=1):
                if line.strip():
                    yield number, self._parsed(line, number)

    def _parsed(self, line: str, number: int) -> dict[str, Any]:
        try:
            if isinstance(record := json.loads(line), dict):
                return record
            problem = f"it is a {type(record).__name__}"
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is too long or too deeply nested")
        raise InputError(
            f"{self.name}, row {number}: each line must be one JSON object, but this is not "
            f"({problem}). In pandas, save it with to_json(orient='records', lines=True)."
        )


class _UnquotedTable(RecordTable):
    """A quote in a cell is part of it."""

    def __init__(self, file: TextFile, header: Header) -> None:
        self.name, self._file, self._header = file.name, file, header
        self.columns, self.hint = header.columns, header.hint

    def records(self) -> Records:
        with self._file.open() as text:
            for number, line in itertools.islice(enumerate(text, start=1), self._header.row, None):
                cells = line.rstrip("\n").split(self._header.separator)
                if not "".join(cells).strip():
                    continue
                if len(cells) != len(self.columns):
                    raise InputError(
                        f"{self.name}, row {number}: it has {len(cells)} cells, but there are "
                        f"{len(self.columns)} columns: {', '.join(self.columns)}."
                    )
                yield number, cells


class MovieLensTable(_UnquotedTable):
    """Cells are parted by `::`. The files have no header, but each kind has its own width."""

    NAMES = (
        ("item_id", "title", "genres"),
        ("user_id", "item_id", "rating", "timestamp"),
        ("user_id", "gender", "age", "occupation", "zip_code"),
    )

    def __init__(self, file: TextFile, wanted: Iterable[str], names: Sequence[str]) -> None:
        width = len(_first_line(file).split("::"))
        usual: Sequence[str] = next((each for each in self.NAMES if len(each) == width), ())
        if file.path.name.startswith("tags"):
            usual = tuple(name.replace("rating", "tag") for name in usual)
        names = names if len(names) == width else usual or names
        super().__init__(file, find_header(file, wanted, names, ["::"], str.split))

    @staticmethod
    def fits(file: TextFile) -> bool:
        """A header of CSV may have `::` in a name, but a comma comes before the second."""
        lines = [line for line in file.opening() if line.strip()]
        return all(re.match(r"[^,;|\t]*::", line) for line in lines)


class AtomicTable(_UnquotedTable):
    """RecBole's: cells are parted by tabs, and the header gives each column's type."""

    KINDS: dict[str, Kind] = {  # noqa: RUF012
        "token": "categorical",
        "token_seq": "multi",
        "float": "numeric",
        "float_seq": "vector",
    }

    def __init__(self, file: TextFile) -> None:
        self.kinds = {name: self.KINDS[kind] for name, kind in self._fields(file)}
        columns = [name for name, _ in self._fields(file)]
        super().__init__(file, Header(1, 1, "\t", columns))

    @classmethod
    def fits(cls, file: TextFile) -> bool:
        return all(kind in cls.KINDS for _, kind in cls._fields(file))

    @staticmethod
    def _fields(file: TextFile) -> list[tuple[str, str]]:
        return [cell.strip().rpartition(":")[::2] for cell in file.opening()[0].split("\t")]

    def typed(self, batch: pd.DataFrame) -> pd.DataFrame:
        lists = [name for name, kind in self.kinds.items() if kind == "multi"]
        batch[lists] = batch[lists].replace(r"(?<=\S) +(?=\S)", SEPARATOR, regex=True)
        return batch


class ExampleTable(RecordTable):
    """TFRecords of tf.Example. A feature that ever has several values is a list in every row."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        self._lists: set[str] = set()
        self._floats: set[str] = set()
        self.columns = sorted(self._keys(map(self._noted, self._examples())))

    def records(self) -> Records:
        for number, features in enumerate(self._examples(), start=1):
            yield number, {name: self._cell(name, each) for name, each in features.items()}

    def typed(self, batch: pd.DataFrame) -> pd.DataFrame:
        return batch.astype(dict.fromkeys(self._floats - self._lists, np.float32))

    def _noted(self, features: Any) -> Iterable[str]:
        self._lists.update(name for name, each in features.items() if len(_values(each)) > 1)
        self._floats.update(name for name, each in features.items() if each.HasField("float_list"))
        return list(features)

    def _cell(self, name: str, feature: Any) -> Any:
        values = list(_values(feature))
        if feature.HasField("bytes_list"):
            values = [each.decode(errors="backslashreplace") for each in values]
        return values if name in self._lists else next(iter(values), None)

    def _examples(self) -> Iterator[Any]:
        from google.protobuf.message import DecodeError

        from tfattnrec.backend import tf

        records = tf.data.TFRecordDataset(self.name, "GZIP" if self._path.suffix == ".gz" else "")
        try:
            for batch in records.batch(4096).as_numpy_iterator():
                yield from (tf.train.Example.FromString(each).features.feature for each in batch)
        except (tf.errors.OpError, DecodeError):
            raise InputError(
                f"Cannot read {self.name}: it is cut off, or holds no TFRecords of tf.Example. If "
                "it is compressed, its name must end in .gz."
            ) from None


def _values(feature: Any) -> Sequence[Any]:
    kind = feature.WhichOneof("kind")
    return getattr(feature, kind).value if kind else ()


def _first_line(file: TextFile) -> str:
    return next(line for line in file.opening() if line.strip())
