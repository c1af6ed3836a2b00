"""Rows to be scored by a trained model, with histories from earlier rows and from a past log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfattnrec.data.catalogues import CatalogueBuilder, extended
from tfattnrec.data.cells import UNLABELLED
from tfattnrec.data.chunks import make_chunks, sort_events
from tfattnrec.data.hashing import hash_text
from tfattnrec.data.log import as_column, missing_values, read_events
from tfattnrec.data.tables import Source, Table, open_tables
from tfattnrec.data.times import SECOND
from tfattnrec.errors import InputError
from tfattnrec.schema import EVENT_SCOPES, Schema, Scope


@dataclass(frozen=True)
class RowsToScore:
    rows: pd.DataFrame
    """As the user gave them."""
    chunks: pd.DataFrame
    schema: Schema
    """The model's schema, with the new users and items that the rows describe."""
    labels_known: bool


def read_rows(source: Source, history: Source | None, schema: Schema) -> RowsToScore:
    """Rows need no label. Those without one have no known outcome, so they join no history.

    Rows with neither labels nor times are candidates for now, and follow all of `history`.
    Rows of `history` without a label column are clicks.
    """
    reader = _Reader(schema)
    past = [] if history is None else reader.read(history, is_history=True)
    now = max((int(events["time"].max()) for _, events in past), default=0) + SECOND
    given = reader.read(source, is_history=False, now=now)
    if not given:
        raise InputError("There are no rows to score.")

    targets = pd.concat([events for _, events in given], ignore_index=True)
    earlier = [_without(events, targets) for _, events in past]
    events = pd.concat([targets.assign(row=targets.index), *earlier], ignore_index=True)
    events = events.assign(group=hash_text(events["user"]), given=events.index < len(targets))
    events = sort_events(events, schema.features)
    return RowsToScore(
        rows=pd.concat([batch for batch, _ in given], ignore_index=True),
        chunks=make_chunks(events, events["given"].to_numpy(), schema.history_length),
        schema=reader.extended_schema(),
        labels_known=reader.labelled[bool(past)],
    )


class _Reader:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        scopes: Sequence[Scope] = ("user", "item") if schema.columns.user else ("item",)
        self._builders = {scope: CatalogueBuilder(schema.of(scope)) for scope in scopes}
        self.labelled = {False: True, True: True}
        """Whether the rows to score, and the history, have labels."""

    def read(
        self, source: Source, is_history: bool, now: int = 0
    ) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
        columns = self._schema.columns
        wanted = [name for name in (columns.user, columns.item, columns.time) if name]
        return [
            (batch, self._events(table, batch, is_history, now))
            for table in open_tables(source, wanted)
            for batch in table.batches()
        ]

    def extended_schema(self) -> Schema:
        schema = self._schema
        catalogues = {
            f"{scope}s": extended(schema.catalogue(scope), builder.build(), schema.of(scope))
            for scope, builder in self._builders.items()
        }
        return schema.model_copy(update=catalogues)

    def _events(
        self, table: Table, batch: pd.DataFrame, is_history: bool, now: int
    ) -> pd.DataFrame:
        columns = self._schema.columns
        has_labels = columns.label is not None and table.find(columns.label.column) is not None
        self.labelled[is_history] &= has_labels
        is_now = not (is_history or has_labels or table.find(str(columns.time)))
        present = {"label": columns.label if has_labels else None}
        present |= {"time": None} if is_now else {}
        needed = ("history",) if is_history else ("context", "candidate")
        features = [
            feature
            for feature in self._schema.of(*EVENT_SCOPES)
            if feature.scope in needed or table.find(feature.column)
        ]
        events = read_events(table, batch, columns.model_copy(update=present), features, False)
        for builder in self._builders.values():
            builder.add(table, batch)

        filled = {
            feature.key: as_column(missing_values(feature, len(events)))
            for feature in self._schema.of(*EVENT_SCOPES)
            if feature not in features
        }
        if is_now or (columns.label and not has_labels and not is_history):
            filled["label"] = np.full(len(events), UNLABELLED, np.int8)
        if is_now:
            filled["time"] = np.full(len(events), now)
        return events.assign(**filled)


def _without(past: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """A history file may repeat the rows to score, and their events must not count twice."""
    keys = ["user", "time", "item"]
    known = pd.MultiIndex.from_frame(targets.loc[targets["label"] != UNLABELLED, keys])
    return past[~pd.MultiIndex.from_frame(past[keys]).isin(known)]
