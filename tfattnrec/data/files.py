"""Finding the files of a source, and the kind of table that each is."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from tfattnrec.config import FileConfig
from tfattnrec.data.record_tables import AtomicTable, ExampleTable, JsonLinesTable, MovieLensTable
from tfattnrec.data.separated import SeparatedTable
from tfattnrec.data.tables import FrameTable, ParquetTable, Source, Table
from tfattnrec.data.text_files import TextFile
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


def open_tables(
    source: Source, wanted: Iterable[str], config: FileConfig | None = None
) -> list[Table]:
    """The tables in a DataFrame, a file, a folder or a glob. `wanted` helps to find headers."""
    if isinstance(source, pd.DataFrame):
        return [FrameTable(source)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a DataFrame or a path, not a {type(source).__name__}.")
    return [_table(path, list(wanted), config or FileConfig()) for path in find_files(source)]


def _table(path: Path, wanted: list[str], config: FileConfig) -> Table:
    suffix, file = _suffix(path), TextFile(path, config.encoding)
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesTable(file)
    if suffix in (".inter", ".item", ".user", ".net") and AtomicTable.fits(file):
        return AtomicTable(file)
    if "tfrec" in path.name.lower() and suffix not in (".csv", ".tsv", ".txt"):
        return ExampleTable(path)
    if MovieLensTable.fits(file):
        return MovieLensTable(file, wanted, config.header)
    return SeparatedTable(file, wanted, config.header)


def _suffix(path: Path) -> str:
    plain = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return plain.suffix.lower()


def find_files(source: PathLike) -> list[Path]:
    path = local_path(source)
    if path.is_dir():
        paths = [
            file
            for file in path.rglob("*")
            if file.is_file() and not any(map(is_hidden, file.relative_to(path).parts))
        ]
        # RecBole keeps its tables of users and items in the folder of the events.
        paths = [file for file in paths if _suffix(file) == ".inter"] or paths
    else:
        paths = [path] if path.exists() else [Path(match) for match in glob.glob(str(path))]
    if not paths:
        raise InputError(f"There is no file at {source}.")
    return sorted(paths)


def is_hidden(name: str) -> bool:
    """As are Spark's _SUCCESS, and files that are still being written."""
    return name[0] in "._"
