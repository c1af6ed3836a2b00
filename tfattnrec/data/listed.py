"""Tables in which each row brings its own history, as a list of items in one cell."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.columns import LIST_MARKS, listed_ids
from tfattnrec.config import AUTO, DataConfig
from tfattnrec.data import cells
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_HISTORY
from tfattnrec.schema import LISTED, Catalogue, Feature
from tfattnrec.values import SEPARATOR

_MARK = re.compile(r"[,;^/>]")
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
    marks = "".join(mark for mark in LIST_MARKS if mark not in set("".join(items)))
    lists = []
    for cell in sample:
        with suppress(InputError):  # Reading the events will name its row.
            lists.append(listed_ids(cell, marks))
    padding = config.history_padding
    if padding == AUTO:
        padding = None if _USUAL_PADDING in items else _USUAL_PADDING
        if not padding and any([_USUAL_PADDING] * 3 in (each[:3], each[-3:]) for each in lists):
            raise InputError(
                f"Lists in column {name!r} begin or end with zeros, but 0 is also an item. If they "
                "are padding, set history_padding=0, and else history_padding=none."
            )
    listed = set().union(*lists) - {padding}
    unparted = {each for each in listed - items if _MARK.search(each)}
    if listed and (listed.isdisjoint(items) or len(unparted) > len(listed) / 2):
        raise InputError(
            f"Column {name!r} lists no values of {item!r}: it has ids such as "
            f"{min(unparted or listed)[:80]!r}. A history is a list of items, oldest first, such "
            "as a|b|c."
        )
    own = {"marks": marks, "padding": padding}
    return Feature(role=LISTED, column=name, scope="outcome", kind="multi", **own)


def code_lists(column: pd.Series, feature: Feature) -> pd.Categorical:
    """Each cell as its newest ids, joined."""

    def read(cell: Any) -> str:
        ids = listed_ids(cell, feature.marks, feature.padding)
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
