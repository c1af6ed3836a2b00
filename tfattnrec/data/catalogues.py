"""Collecting the users or items of a log, each with the one value of each fixed feature."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from tfattnrec.data import cells
from tfattnrec.data.components import Components
from tfattnrec.data.log import as_column, feature_column, from_column, is_missing, missing_values
from tfattnrec.data.roles import TITLE
from tfattnrec.data.tables import Table
from tfattnrec.data.tallies import Fold
from tfattnrec.errors import InputError
from tfattnrec.schema import TOTALS, Catalogue, Feature
from tfattnrec.values import as_id


class CatalogueBuilder:
    """Takes batches of rows. Its memory grows with the ids, not with the rows."""

    def __init__(self, features: Sequence[Feature], id_column: str | None = None) -> None:
        """`features` are those of one scope, starting with its id."""
        self._id, *self._features = features
        self._id_column = id_column or self._id.column
        self._ids: set[str] = set()
        self._stated = {f: Fold(partial(_one_value_each, f)) for f in self._features}
        self._older = {
            f: Fold(lambda stated: stated.drop_duplicates("id", keep="last"))
            for f in self._features
        }
        self._settled: set[Feature] = set()
        self._listings: dict[str, set[str]] = {}
        self._titles: dict[str, str] = {}
        self._components: Components | None = None

    def add_side_table(self, tables: Sequence[Table]) -> None:
        """A side table has the last word on its columns, so add it before the log."""
        for table in tables:
            for batch in table.batches():
                self.add(table, batch)
                if self._id.scope == "item" and (column := table.find(TITLE)):
                    named = batch[batch[column].notna()]
                    ids = cells.read_ids(named[table.require(self._id_column)])
                    titles = (" ".join(as_id(title).split()) for title in named[column])
                    self._titles.update(filter(all, zip(ids, titles, strict=True)))
        self._settled = {feature for feature, stated in self._stated.items() if stated}
        self.add_listing(tables[0].name, self._ids)
        self._ids = set()

    def add_listing(self, table: str, ids: set[str]) -> None:
        """Those of a side table, which may list more than the log has."""
        self._listings[table] = self._listings.get(table, set()) | ids

    def add_ids(self, ids: Iterable[str]) -> None:
        self._ids.update(ids)

    def add_components(self, components: Components) -> None:
        self._components = components
        ids, values = components.read()
        self._stated[components.feature].add(pd.DataFrame({"id": ids, "value": as_column(values)}))

    def add(
        self,
        table: Table,
        batch: pd.DataFrame,
        ids: pd.Categorical | None = None,
        older: bool = False,
    ) -> None:
        """`ids` are the batch's, if they have been read already.

        An `older` batch is from before all samples, so its values give way to any later ones.
        """
        with cells.cells_of(table.name):
            if ids is None:
                ids = cells.code_ids(batch[table.require(self._id_column)])
            self._ids.update(ids.categories.to_numpy(object))
            for feature in self._features:
                name = table.find(feature.column)
                if name and feature not in self._settled and not feature.parts:
                    values = feature_column(batch[name], feature)
                    stated = pd.DataFrame({"id": ids, "value": values, "row": batch.index})
                    if feature.is_text:
                        stated = stated[values != ""].drop_duplicates(["id", "value"])
                        stated = stated.astype({"id": object, "value": object})
                    else:
                        stated = stated[~is_missing(np.asarray(values))]
                    folds = self._older if older else self._stated
                    folds[feature].add(stated.assign(table=table.name))

    def build(self) -> Catalogue:
        for table, listed in self._listings.items():
            if listed.isdisjoint(self._ids):
                raise InputError(
                    f"{table} lists none of the log's values of {self._id_column!r}, such as "
                    f"{min(self._ids, key=lambda each: (not each.isprintable(), each))!r}."
                )
        ids = np.array(sorted(self._ids.union(*self._listings.values())), dtype=object)
        if self._components:
            self._components.check_size(len(ids))
        values = {self._id.key: ids}
        for feature in self._features:
            values[feature.key] = missing_values(feature, len(ids))
            for stated in filter(None, (self._older[feature], self._stated[feature])):
                known = stated.result()
                positions = pd.Index(ids).get_indexer(known["id"])
                values[feature.key][positions] = from_column(known["value"], feature)
        return Catalogue.of(ids, values).with_titles(self._titles)


def _one_value_each(feature: Feature, stated: pd.DataFrame) -> pd.DataFrame:
    if feature.parts:  # Reading the components has made one value of each item's rows.
        return stated
    values = stated["value"]
    contents = values.map(np.ndarray.tobytes) if feature.kind == "vector" else values
    known = stated.assign(content=contents).drop_duplicates(["id", "content"])
    if (repeated := known["id"].duplicated()).any():
        # Picking one value would hide a change, or let a later one leak into earlier samples.
        second = known[repeated].iloc[0]
        first = known[known["id"] == second["id"]].iloc[0]
        scope = feature.scope
        raise InputError(
            f"{second['table']}, row {second['row']}, column {feature.column!r}: {scope} "
            f"{second['id']!r} has {str(second['value'])!r} here but {str(first['value'])!r} "
            f"in row {first['row']}, and {scope} features are fixed for each {scope}. Give one "
            f"value for each in a table (--{scope}s) or, if it changes from row to row, use "
            f"{'--candidate-feature' if scope == 'item' else '--feature'} {feature.column}."
        )
    return known


def joined_catalogues(
    own: Catalogue, other: Catalogue, features: Sequence[Feature], shared: Sequence[Feature]
) -> Catalogue:
    """`own`, then the ids that only `other` has, with its values of the `shared` features."""
    more = ~pd.Index(other.ids, object).isin(own.id_array())
    values = {
        f.key: other.values(f)[more] if f in shared else missing_values(f, more.sum())
        for f in features
    }
    joined = extended(own, Catalogue.of(other.id_array()[more], values), features)
    named = (pair for each in (other, own) for pair in zip(each.ids, each.titles, strict=False))
    return joined.with_titles(dict(filter(all, named)))


def extended(old: Catalogue, new: Catalogue, features: Sequence[Feature]) -> Catalogue:
    """`old` followed by `new`, which has other ids."""
    if not new.ids:
        return old
    ids = np.concatenate([old.id_array(), new.id_array()])
    values = {f.key: np.concatenate([old.values(f), new.values(f)]) for f in features}
    counts = {name: getattr(old, name) + getattr(new, name) for name in TOTALS}
    titles = dict(zip(old.ids, old.titles, strict=False))
    return Catalogue.of(ids, values).model_copy(update=counts).with_titles(titles)
