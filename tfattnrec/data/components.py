"""An item table with several rows for each item: one for each region, frame or other component."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfattnrec.data import cells
from tfattnrec.data.feature_cells import read_feature
from tfattnrec.data.numbers import read_places
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError
from tfattnrec.schema import Feature

NAMES = ("region", "frame", "component")
MAX_COMPONENTS = 256
MAX_NUMBERS = 2**27
"""For a whole catalogue. They are stored in the schema and in the export, each one file."""

_NUMBERED = re.compile(r"\D*(\d+)")


@dataclass(frozen=True)
class Components:
    tables: Sequence[Table]
    id_column: str
    feature: Feature
    """Its column is the one that numbers an item's components."""
    value_columns: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.feature.column, *self.value_columns)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Ids [I], and their components [I, M, F] in order, followed by NaN."""
        places = _places(self.tables, self.id_column, self.feature.column)
        number = Feature(column="", scope="item", kind="numeric")
        rows = []
        for table in self.tables:
            with cells.cells_of(table.name):
                for batch in table.batches():
                    columns = (batch[table.require(name)] for name in self.value_columns)
                    rows.append(np.column_stack([read_feature(c, number) for c in columns]))
        owners, ids = pd.factorize(places["id"])
        order = places.groupby("id")["place"].rank().to_numpy(int) - 1
        values = np.full((len(ids), *self.feature.shape), np.nan, np.float32)
        values[owners, order] = np.concatenate(rows)
        return np.asarray(ids, object), values

    def check_size(self, items: int) -> None:
        if items * np.prod(self.feature.shape) > MAX_NUMBERS:
            raise InputError(
                f"{self.tables[0].name}: {items:,} items with {self.feature.parts} components of "
                f"{self.feature.size} numbers are over the limit of {MAX_NUMBERS:,} numbers. Use "
                "fewer or shorter components."
            )


def find_components(tables: Sequence[Table], id_column: str) -> Components | None:
    """Such a table has numbered columns and one of the `NAMES`, which counts an item's rows."""
    name = next(filter(None, map(tables[0].find, NAMES)), None) if tables else None
    if name is None:
        return None
    matches = (_NUMBERED.fullmatch(column) for column in tables[0].columns)
    numbered = sorted((int(m[1]), m[0]) for m in matches if m and m[0] != tables[0].find(id_column))
    counts = _ids(tables, id_column).value_counts()
    if not numbered or not ((counts > 1).any() or _is_always_zero(tables, name)):
        return None
    if counts.max() > MAX_COMPONENTS:
        raise InputError(
            f"{tables[0].name}: item {counts.idxmax()!r} has {counts.max():,} components, and the "
            f"limit is {MAX_COMPONENTS}."
        )
    feature = Feature(
        column=name, scope="item", kind="vector", size=len(numbered), parts=int(counts.max())
    )
    components = Components(tables, id_column, feature, tuple(column for _, column in numbered))
    components.check_size(len(counts))
    return components


def _is_always_zero(tables: Sequence[Table], name: str) -> bool:
    """Then each item has a single component. Any other column may be a region on a map."""
    columns = (batch[table.require(name)] for table in tables for batch in table.batches())
    return all(pd.to_numeric(column, errors="coerce").eq(0).all() for column in columns)


def _ids(tables: Sequence[Table], id_column: str) -> pd.Series:
    ids = [np.empty(0, object)]
    for table in tables:
        with cells.cells_of(table.name):
            ids += [cells.read_ids(batch[table.require(id_column)]) for batch in table.batches()]
    return pd.Series(np.concatenate(ids), dtype=object)


def _places(tables: Sequence[Table], id_column: str, name: str) -> pd.DataFrame:
    """Each row's item, and its number among that item's components."""
    batches = []
    for table in tables:
        with cells.cells_of(table.name):
            for batch in table.batches():
                place = read_places(batch[table.require(name)], f"a {name} is a whole number")
                batches.append(pd.DataFrame({"place": place, "row": batch.index, "in": table.name}))
    places = pd.concat(batches, ignore_index=True).assign(id=_ids(tables, id_column))
    if (repeated := places.duplicated(["id", "place"])).any():
        first = places[repeated].iloc[0]
        raise InputError(
            f"{first['in']}, row {first['row']}: item {first['id']!r} has this {name} twice."
        )
    return places
