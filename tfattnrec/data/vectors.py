"""Reading pretrained vectors."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tfattnrec.data import cells, feature_cells
from tfattnrec.data.files import open_tables
from tfattnrec.data.numbers import read_numbers
from tfattnrec.data.tables import Source, reading
from tfattnrec.errors import InputError
from tfattnrec.folders import local_path
from tfattnrec.values import as_id

Vectors: TypeAlias = Source | Mapping[Any, Sequence[float]]

_WORD2VEC = {".txt", ".vec"}
_ROWS_AT_ONCE = 50_000


def read_vectors(source: Vectors, ids: Sequence[str], lower: bool) -> tuple[np.ndarray, np.ndarray]:
    """The places among `ids` of those that have a vector, and the first vector of each."""
    index, places, vectors = pd.Index(ids, object), [], []
    for name, batch in _batches(source):
        names = batch.iloc[:, 0].map(as_id).astype(object)
        found = index.get_indexer(names.str.lower() if lower else names)
        if (found >= 0).any():
            with cells.cells_of(name):
                vectors.append(_numbers(batch[found >= 0].iloc[:, 1:], name))
            places.append(found[found >= 0])
    if not places:
        raise InputError(
            f"None of the vectors is for an id of the model, such as {ids[0]!r}. A table has its "
            "ids in the first column."
        )
    distinct, firsts = np.unique(np.concatenate(places), return_index=True)
    return distinct, np.concatenate(vectors)[firsts]


def _batches(source: Vectors) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each has the id in its first column."""
    if isinstance(source, Mapping):
        source = pd.DataFrame({"id": list(source), "vector": list(source.values())}, dtype=object)
    if isinstance(source, pd.DataFrame) or _WORD2VEC.isdisjoint(local_path(source).suffixes):
        yield from (
            (table.name, batch.drop(columns="", errors="ignore"))
            for table in open_tables(source, ())
            for batch in table.batches()
        )
        return
    lines = {"sep": " ", "header": None, "quoting": csv.QUOTE_NONE, "encoding": "utf-8-sig"}
    with reading(str(source)):
        # word2vec's and fastText's files begin with their two sizes, and GloVe's do not.
        first = pd.read_csv(local_path(source), nrows=1, **lines).dropna(axis=1)
        has_sizes = [dtype.kind for dtype in first.dtypes] == ["i", "i"]
        for batch in pd.read_csv(
            local_path(source),
            skiprows=int(has_sizes),
            usecols=range(1 + first.iloc[0, 1] if has_sizes else first.shape[1]),
            dtype={0: object},
            na_filter=False,
            chunksize=_ROWS_AT_ONCE,
            **lines,
        ):
            yield str(source), batch.set_axis(batch.index + 1 + has_sizes)


def _numbers(columns: pd.DataFrame, name: str) -> np.ndarray:
    """From a column for each number, or one that holds whole vectors."""
    if columns.shape[1] == 0:
        raise InputError(f"{name} needs an id in its first column, and numbers in the others.")
    if columns.shape[1] > 1:
        numbers = np.column_stack([read_numbers(each) for _, each in columns.items()])
    else:
        numbers = pd.DataFrame(feature_cells.read_vectors(columns.iloc[:, 0])).to_numpy(float)
    if np.isnan(numbers).any():
        row = columns.index[np.isnan(numbers).any(axis=1).argmax()]
        raise InputError(f"{name}, row {row}: the vector lacks some of its numbers.")
    return numbers.astype(np.float32)
