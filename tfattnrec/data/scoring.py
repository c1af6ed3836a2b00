"""Rows to be scored by a trained model, with histories from earlier rows and from a past log."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfattnrec.config import DataConfig, FileConfig
from tfattnrec.data.catalogues import CatalogueBuilder, extended
from tfattnrec.data.cells import cells_of, read_ids, refuse
from tfattnrec.data.chunks import make_chunks, sort_events
from tfattnrec.data.feature_cells import read_feature
from tfattnrec.data.files import open_tables
from tfattnrec.data.labels import UNLABELLED, parse_label
from tfattnrec.data.log import groups_of, missing_values, read_events
from tfattnrec.data.roles import clock_of
from tfattnrec.data.tables import FrameTable, Source, Table
from tfattnrec.data.times import NOW
from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_MEMBERS, MEMBERS
from tfattnrec.schema import ALWAYS, Catalogue, Clock, Columns, Feature, Links, Schema, Scope
from tfattnrec.values import SEPARATOR

log = logging.getLogger(__name__)

_LISTED = "\x02"
"""Before a list of members, it is an id that no log has."""


@dataclass(frozen=True)
class RowsToScore:
    rows: pd.DataFrame
    """As the user gave them."""
    chunks: pd.DataFrame
    schema: Schema
    """The model's schema, with the new users and items that the rows describe."""


def read_rows(
    source: Source,
    history: Source | None,
    schema: Schema,
    names: Mapping[str, str],
    labels_required: bool = False,
) -> RowsToScore:
    """A row without a label has no known outcome, so it joins no history.

    Rows with neither labels nor times are candidates for now, and follow all of `history`.
    Rows of `history` without a label column are clicks, and their users' non-clicks are unknown.
    """
    given_as = DataConfig.parse(names)
    columns = _renamed(schema.columns, given_as, names.keys())
    if columns.history and history is not None:
        raise InputError(
            f"Each row brings its history, in {columns.history!r}. Leave out --history."
        )
    wanted = [name for name in (columns.user, columns.item, columns.time) if name]
    tables = open_tables(source, wanted, given_as)
    past_tables = [] if history is None else open_tables(history, wanted, given_as)
    if columns.label and (labels_required or "label" in names):
        for table in tables:
            table.require(columns.label.column)
    columns = _with_own_clock(columns, [*tables, *past_tables], given_as)

    given = [(table, batch) for table in tables for batch in table.batches()]
    as_given = pd.concat([batch for _, batch in given] or [pd.DataFrame()], ignore_index=True)
    past = [(table, batch) for table in past_tables for batch in table.batches()]
    if schema.groups:
        given, schema = _with_new_groups(given, schema, str(columns.user))
    if not given:
        raise InputError(f"{tables[0].name} has no rows to score.")
    targets = pd.concat(
        [_targets(*each, schema, columns, labels_required) for each in given], ignore_index=True
    )
    earlier = [_without(_past_events(*each, schema, columns), targets) for each in past]
    with_labels = [_has_labels(table, columns) for table, _ in past]
    unlabelled_users = {
        user
        for events, has in zip(earlier, with_labels, strict=True)
        if not has
        for user in events["user"]
    }
    any_labels = any(with_labels) or any(_has_labels(table, columns) for table in tables)
    events = pd.concat([targets.assign(row=targets.index), *earlier], ignore_index=True)
    events = events.assign(
        group=groups_of(events, columns),
        clicks_only=events["user"].isin(unlabelled_users) | (not any_labels),
        given=events.index < len(targets),
    )
    if schema.protocol.timeless:
        events["time"] = events["given"].astype(np.int64)
    if (
        columns.has_history
        and not (past or columns.history)
        and (targets["label"] == UNLABELLED).all()
    ):
        log.warning(
            "These rows have no labels, so they have no histories. Give some with --history."
        )

    events = sort_events(events, schema.features, columns)
    history_length = schema.protocol.history_length(schema.history_length, training=False)
    history_length *= not columns.history
    return RowsToScore(
        rows=as_given,
        chunks=make_chunks(events, events["given"].to_numpy(), history_length),
        schema=_with_new_ids(schema, columns, past + given),
    )


def _with_new_groups(
    given: Sequence[tuple[Table, pd.DataFrame]], schema: Schema, user: str
) -> tuple[list[tuple[Table, pd.DataFrame]], Schema]:
    """A row with a list of `members` is of a group of just those, whatever its id says."""
    batches, lists = [], set()
    for table, batch in given:
        if name := table.find(MEMBERS):
            with cells_of(table.name):
                listed = read_feature(batch[name], Feature(column=name, scope="user", kind="multi"))
                sizes = np.array([cell.count(SEPARATOR) + 1 for cell in listed])
                refuse(batch[name], sizes > MAX_MEMBERS, f"the limit is {MAX_MEMBERS} members")
            column = table.find(user) or user
            ids = np.where(listed == "", batch.get(column, ""), _LISTED + listed)
            lists |= set(listed) - {""}
            batch = batch.assign(**{column: ids})
            table = FrameTable(batch, table.name)
        batches.append((table, batch))
    if not lists:
        return batches, schema
    members = pd.Series(sorted(lists)).str.split(SEPARATOR)
    features, ids = schema.of("user"), _LISTED + np.array(sorted(lists), object)
    values = {feature.key: missing_values(feature, len(ids)) for feature in features}
    users = extended(schema.users, Catalogue.of(ids, values), features)
    each = members.map(dict.fromkeys).map(list).explode()
    if each.isin(schema.members.ids).sum() == 0:
        raise InputError(
            f"Column {MEMBERS!r} lists no one whom the model knows, but has {each.iloc[0]!r}. "
            "Write a group's ids like a|b|c, or rename the column if it holds something else."
        )
    new = users.rows(ids[each.index]), schema.members.rows(each), np.full(len(each), ALWAYS)
    assert schema.groups is not None
    groups = Links.of(*map(np.append, schema.groups.arrays(), new))
    return batches, schema.model_copy(update={"users": users, "groups": groups})


def _renamed(columns: Columns, checked: DataConfig, names: Collection[str]) -> Columns:
    changes = {
        role: getattr(checked, role) for role in ("user", "item", "time", "weight") if role in names
    }
    if "slot" in names and columns.slot:
        changes["slot"] = checked.slot
    if "session" in names:
        changes.setdefault("user", checked.session)
    label = parse_label(str(checked.label)) if "label" in names and columns.label else columns.label
    return columns.model_copy(update={**changes, "label": label})


def _with_own_clock(columns: Columns, tables: Sequence[Table], config: FileConfig) -> Columns:
    """The files may write dates in their own way. Where they do not say, training's order holds."""
    if columns.time and columns.clock.unit is None:
        timed = [table for table in tables if table.find(columns.time)]
        clock = clock_of(timed, columns.time, config) if timed else Clock()
        order = columns.clock if clock.day_first is None else clock
        return columns.model_copy(update={"clock": order.model_copy(update={"dates": clock.dates})})
    return columns


def _has_labels(table: Table, columns: Columns) -> bool:
    return columns.label is not None and table.find(columns.label.column) is not None


def _targets(
    table: Table, batch: pd.DataFrame, schema: Schema, columns: Columns, labels_required: bool
) -> pd.DataFrame:
    needed = schema.of("context", "candidate", "outcome")
    if _has_labels(table, columns):
        return _events(table, batch, schema, columns, needed, labels_required)
    is_now = columns.time is not None and table.find(columns.time) is None
    present = columns.model_copy(update={"label": None, "time": None if is_now else columns.time})
    events = _events(table, batch, schema, present, needed)
    if is_now:
        events["time"] = NOW
    return events.assign(label=np.int8(UNLABELLED)) if is_now or columns.label else events


def _past_events(
    table: Table, batch: pd.DataFrame, schema: Schema, columns: Columns
) -> pd.DataFrame:
    label = columns.label if _has_labels(table, columns) else None
    slot = columns.slot and table.find(columns.slot)
    return _events(
        table, batch, schema, columns.model_copy(update={"label": label, "slot": slot}), ()
    )


def _events(
    table: Table,
    batch: pd.DataFrame,
    schema: Schema,
    columns: Columns,
    needed: Sequence[Feature],
    labels_required: bool = False,
) -> pd.DataFrame:
    """Only rows that are to be measured need their weights."""
    optional = [feature for feature in schema.features if feature not in needed]
    columns = columns if labels_required else columns.model_copy(update={"weight": None})
    return read_events(table, batch, columns, schema.features, optional, labels_required)


def _without(past: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """A history file may repeat the rows to score, and their events must not count twice."""
    keys = ["user", "time", "item"]
    known = pd.MultiIndex.from_frame(targets.loc[targets["label"] != UNLABELLED, keys])
    return past[~pd.MultiIndex.from_frame(past[keys]).isin(known)]


def _with_new_ids(
    schema: Schema, columns: Columns, batches: Sequence[tuple[Table, pd.DataFrame]]
) -> Schema:
    id_columns: dict[Scope, str | None] = {"user": columns.user, "item": columns.item}
    catalogues = {}
    for scope, id_column in id_columns.items():
        if id_column and (features := schema.of(scope)):
            known, builder = schema.catalogue(scope), CatalogueBuilder(features, id_column)
            for table, batch in batches:
                ids = pd.Series(read_ids(batch[table.require(id_column)]), dtype=object)
                builder.add(table, batch[~ids.isin(known.id_array()).to_numpy()])
            catalogues[f"{scope}s"] = extended(known, builder.build(), features)
    return schema.model_copy(update=catalogues)
