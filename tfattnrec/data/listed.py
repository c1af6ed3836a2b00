"""Tables in which each row brings its own history, as a list of items in one cell."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.config import AUTO, DataConfig
from tfattnrec.data import cells
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_HISTORY, SEPARATOR, as_id
from tfattnrec.schema import LISTED, Catalogue, Feature

_SEPARATORS = (SEPARATOR, ",", "^", " ")
_SAMPLE = 10_000
_USUAL_PADDING = "0"


def listed_feature(tables: Sequence[Table], item: str, config: DataConfig) -> Feature:
    """The log's own item ids show what parts two ids, and whether 0 is one."""
    name = tables[0].require(str(config.history_column))
    items: set[str] = set()
    sample: list[Any] = []
    for table in tables:
        for batch in table.only([item, name]):
            with cells.cells_of(table.name):
                items.update(cells.code_ids(batch[table.require(item)]).categories)
            column = batch[table.require(name)].dropna()
            sample += column.iloc[:: 1 + len(column) // _SAMPLE].tolist()
    text, ids = "".join(cell.strip() for cell in sample if isinstance(cell, str)), "".join(items)
    marks = [mark for mark in _SEPARATORS if mark not in ids]
    separator = next((mark for mark in marks if mark in text), SEPARATOR)
    lists = [_split(cell, separator) for cell in sample]
    padding = config.history_padding
    if padding == AUTO:
        padding = None if _USUAL_PADDING in items else _USUAL_PADDING
        if not padding and any([_USUAL_PADDING] * 3 in (each[:3], each[-3:]) for each in lists):
            raise InputError(
                f"Lists in column {name!r} begin or end with zeros, but 0 is also an item. If they "
                "are padding, set history_padding=0, and else history_padding=none."
            )
    if (listed := set().union(*lists) - {padding}) and listed.isdisjoint(items):
        raise InputError(
            f"Column {name!r} lists no value of {item!r}: it has ids such as {min(listed)[:80]!r}. "
            "A history is a list of items, oldest first, such as a|b|c."
        )
    own = {"separator": separator, "padding": padding}
    return Feature(role=LISTED, column=name, scope="outcome", kind="multi", **own)


def code_lists(column: pd.Series, feature: Feature) -> pd.Categorical:
    """Each cell as its newest ids, joined."""

    def read(cell: Any) -> str:
        ids = [each for each in _split(cell, feature.separator) if each != feature.padding]
        if "..." in ids:
            raise InputError("NumPy has cut this list short in printing it. Save it as Parquet")
        if any(SEPARATOR in each for each in ids):
            raise InputError(f"an id in a list may not contain {SEPARATOR!r}")
        return SEPARATOR.join(ids[-MAX_HISTORY:])

    return cells.coded(column, read)


def ids_in(lists: Sequence[str]) -> Iterator[str]:
    return (each for cell in lists if cell for each in cell.split(SEPARATOR))


def as_rows(lists: pd.Series, items: Catalogue, length: int) -> np.ndarray:
    """[N, T]: the catalogue rows of the newest `length` of each list, and then padding."""
    codes, distinct = pd.factorize(lists)
    newest: list[list[str]] = [cell.split(SEPARATOR)[-length:] if cell else [] for cell in distinct]
    sizes = np.array(list(map(len, newest)), int)
    rows = np.zeros((len(newest), sizes.max(initial=1)), np.int32)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = items.rows([x for ids in newest for x in ids])
    return rows[codes]


def _split(cell: Any, separator: str) -> list[str]:
    if isinstance(cell, str):
        if printed := re.fullmatch(r"\s*\[(.*)\]\s*", cell, re.DOTALL):
            cell = cells.printed_values(printed[1])
        else:
            cell = cell.split(None if separator == " " else separator)
    return list(filter(None, map(as_id, cell if isinstance(cell, cells.LISTS) else [cell])))
