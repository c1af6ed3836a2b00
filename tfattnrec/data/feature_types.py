"""Working out the types of features that were declared without one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfattnrec.columns import LISTS
from tfattnrec.config import Kind
from tfattnrec.data import cells
from tfattnrec.data.feature_cells import QUOTED_LIST, read_vectors
from tfattnrec.data.numbers import to_numbers
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError
from tfattnrec.schema import CATALOGUE_SCOPES, Feature, Scope
from tfattnrec.values import SEPARATOR

MAX_UNTYPED_CATEGORIES = 1000

_MAX_SAMPLE = 100_000
_FRACTION, _NUMBER = r"-?\d*\.\d[-+\de]*", r"[-+.\de]+"
# Two numbers with only a comma between them are more likely one, as in 1.234,5.
_VECTOR = rf"[\[(]?\s*{_FRACTION}(?:(?:,?[\s;|]+{_NUMBER})+|(?:,{_NUMBER}){{2,}})\s*[\])]?"
_AMOUNT = (
    r"-?[$€£¥]\s?-?[\d.,]+|-?[\d.,]+\s?[$€£¥%]"
    r"|-?\d{1,3}(?:[,\s\xa0]\d{3})+(?:[.,]\d+)?|-?\d{1,3}(?:\.\d{3})+,\d+|-?\d{1,3}\.\d{3}"
)


class Declared(NamedTuple):
    column: str
    scope: Scope
    kind: Kind | None
    width: int | None
    tables: tuple[Table, ...]


def with_types(declared: Sequence[Declared], words: int) -> list[Feature]:
    """`words` are how many of a text are read."""
    declared = [
        each._replace(kind=each.kind or each.tables[0].kinds.get(each.column)) for each in declared
    ]
    samples = _distinct_values([each for each in declared if each.kind in (None, "vector")])
    features = []
    for each in declared:
        values = pd.concat(samples[each] or [pd.Series([], dtype=object)])
        with cells.cells_of(each.tables[0].name if each.tables else ""):
            kind = each.kind or _infer_kind(values, each.scope)
            own: dict[str, Any] = {"words": words} if kind == "text" else {}
            if kind == "vector" and len(values):
                own["size"] = len(read_vectors(values.iloc[:1])[0])
        features.append(
            Feature(column=each.column, scope=each.scope, kind=kind, width=each.width, **own)
        )
    return features


def _distinct_values(declared: Sequence[Declared]) -> dict[Declared, list[pd.Series]]:
    """Enough of each column's values, from all parts of it, to tell its type."""
    found = defaultdict(list)
    for table in dict.fromkeys(table for each in declared for table in each.tables):
        here = [each for each in declared if table in each.tables]
        for batch in table.only(each.column for each in here):
            for each in here:
                with cells.cells_of(table.name):
                    found[each].append(_present(batch[table.require(each.column)].dropna()))
                if sum(map(len, found[each])) > _MAX_SAMPLE:
                    found[each] = [_thinned(pd.concat(found[each]))]
    return found


def _thinned(values: pd.Series) -> pd.Series:
    if cells.holds_lists(values):
        return values.iloc[::2]
    values = values.drop_duplicates()
    if 2 * len(values) <= _MAX_SAMPLE:
        return values
    # A single list, fraction or amount decides the type, so one of each stays.
    telling = [values.str.contains(mark, regex=False).argmax() for mark in f"{SEPARATOR}[.,$€£¥%"]
    return values.iloc[np.union1d(np.arange(0, len(values), 2), telling)]


def _present(column: pd.Series) -> pd.Series:
    if cells.holds_lists(column):
        column = column[column.map(lambda cell: isinstance(cell, LISTS) and len(cell) > 0)]
    else:
        column = pd.Series(cells.code_text(column), column.index, name=column.name)
        column = column[column != ""].drop_duplicates().astype(object)
    return column.iloc[: 10 * MAX_UNTYPED_CATEGORIES]


def _infer_kind(values: pd.Series, scope: Scope) -> Kind:
    if cells.holds_lists(values):
        fractions = (isinstance(x, float | np.floating) for cell in values for x in cell)
        return "vector" if any(fractions) else "multi"
    values = values.drop_duplicates()
    if values.str.fullmatch(_VECTOR).any():
        return "vector"
    lists = values.str.contains(SEPARATOR, regex=False) | values.str.match(QUOTED_LIST)
    if lists.any():
        return "multi"
    numbers, unreadable = to_numbers(values)
    # As categories, these would lose their meaning silently. As numbers, they get a message.
    amounts = values.str.fullmatch(_AMOUNT).to_numpy(bool)
    if (unreadable & ~amounts).sum() * 2 >= len(values):
        return "categorical"
    if (numbers % 1 > 0).any() or (unreadable & amounts).any():
        return "numeric"
    name = str(values.name)
    if len(values) > MAX_UNTYPED_CATEGORIES and not name.lower().endswith("id"):
        flag = {"context": "--feature", "member": "--user-feature"}.get(scope, f"--{scope}-feature")
        message = (
            f"Column {name!r} has over {MAX_UNTYPED_CATEGORIES:,} different whole numbers, which "
            f"may be amounts or ids. State its type: {flag} {name}:numeric or {name}:categorical."
        )
        if scope in CATALOGUE_SCOPES:
            message += " Of a table, only the columns that you name are then read."
        raise InputError(message)
    return "categorical"
