"""An event log: tables whose columns have roles, read as batches of events."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.columns import folded
from tfattnrec.config import AUTO, DataConfig
from tfattnrec.data import cells, roles
from tfattnrec.data.components import Components, find_components
from tfattnrec.data.feature_cells import code_feature, read_feature, read_targets
from tfattnrec.data.files import open_tables
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.labels import read_grades, read_labels
from tfattnrec.data.links import LinkTable, member_column
from tfattnrec.data.listed import code_lists
from tfattnrec.data.numbers import read_slots, read_weights
from tfattnrec.data.spans import Span, Use, find_spans
from tfattnrec.data.tables import Source, Table
from tfattnrec.data.text_roles import Target, text_features
from tfattnrec.data.times import read_times
from tfattnrec.errors import InputError
from tfattnrec.schema import DOMAIN, EVENT_SCOPES, LISTED, TARGET, TEXT, Columns, Feature, Scope

PARTS = ("train", "validation", "test")
UNASSIGNED = -1
BEFORE_WINDOW = -2
"""In place of a part, for the events of older spans. They are only ever history."""
LEFT_OUT = -3
"""In place of a part, for the texts that are no samples."""
OF_MEMBERS = -4
"""In place of a part, for a table of members' own events. They are only ever trained on."""
ALONE = "\x01"
"""Before a member's id, it names the group of just that member. Groups and people may share ids."""
ROWS_PER_TABLE = 2**40
"""An event's `row` is its table's number times this, plus its row in that table."""


@dataclass(frozen=True)
class Log:
    """The tables of a log, and what their columns mean."""

    tables: Sequence[Table]
    parts: Sequence[int]
    """For each table, the part that it was given as, or `UNASSIGNED` if it is to be split."""
    span_of: Sequence[Span | None]
    """For each table, unless it was given as a held-out part."""
    side_tables: dict[Scope, Sequence[Table]]
    columns: Columns
    features: Sequence[Feature]
    components: Components | None
    friends: LinkTable | None
    members: LinkTable | None

    @classmethod
    def open(
        cls, sources: Mapping[str, Source | None], config: DataConfig, target: Target | None = None
    ) -> "Log":
        """`sources` has some of the `PATH_KEYS`. `target` is that of a text task."""
        data, validation, test = map(sources.get, ("data", "validation", "test"))
        if data is None:
            raise InputError("There is no log to train on. Give DATA, or set `data` in the config.")
        wanted = roles.wanted_names(config, target)
        if config.window and (validation is not None or test is not None):
            raise InputError("A `window` holds out its newest span. Leave out validation and test.")

        def of_spans(*uses: Use) -> list[tuple[Table, Span]]:
            chosen = (span for span in spans if span.use in uses)
            return [
                (table, span)
                for span in chosen
                for table in open_tables(span.source, wanted, config)
            ]

        def opened(key: str) -> list[Table]:
            source = sources.get(key)
            return [] if source is None else open_tables(source, wanted, config)

        spans = find_spans(data, config)
        given: list[tuple[Table, int, Span | None]] = [
            (table, UNASSIGNED, span) for table, span in of_spans("training", "held out")
        ]
        shards = [table for table, _, _ in given]
        given += [(table, part, None) for part in (1, 2) for table in opened(PARTS[part])]
        # Older spans may lack a feature that was added since, so they have no say in the features.
        tables = [table for table, _, _ in given]
        older = [(table, BEFORE_WINDOW, span) for table, span in of_spans("history")]
        side_tables: dict[Scope, Sequence[Table]] = {
            scope: side for scope in ("item", "user") if (side := opened(f"{scope}s"))
        }
        of_friends, of_members, of_alone = map(opened, ("friends", "members", "member_events"))
        if of_alone and not of_members:
            raise InputError("--member-events needs --members, to say who is in which group.")
        if of_members and config.user == AUTO and tables[0].find(roles.GROUP):
            config = config.model_copy(update={"user": roles.GROUP})
        of_texts = text_features(tables, shards, config, target) if target else []
        config = config.model_copy(update={"label": None}) if target else config
        has_items = "item" in side_tables or not (target and target.is_of_posts)
        with_older = tables + [table for table, _, _ in older]
        columns = roles.find_columns(with_older, shards, config, has_items)
        if any(feature.role == DOMAIN for feature in of_texts):
            columns = columns.model_copy(update={"target_domain": config.target_domain})
        friends = LinkTable.of_friends(of_friends, columns, config) if of_friends else None
        members = LinkTable.of_members(of_members, columns, config) if of_members else None
        people = {"friend": friends and friends.other, "member": members and members.other}
        columns = columns.model_copy(update=people)
        member_id = None
        if members and "user" in side_tables:
            member_id = member_column(side_tables["user"][0], columns)
        if member_id:
            side_tables["member"] = side_tables.pop("user")
        components = find_components(side_tables.get("item", ()), str(columns.item))
        features = roles.find_features(
            config, columns, tables, side_tables, components, of_texts, member_id
        )
        if columns.label is None and config.label == AUTO:
            used = [columns.time, columns.weight, *(feature.column for feature in features)]
            roles.check_no_label_is_overlooked(tables, used)
        if columns.label is None and config.candidate_features:
            raise InputError(
                "Candidate features need a log with labels: a sampled negative has none."
            )
        if columns.user and columns.has_clock and not (target or columns.history):
            given += older
        given += [(table, OF_MEMBERS, None) for table in of_alone]
        every, parts, spans_of = zip(*given, strict=True)
        return cls(
            every, parts, spans_of, side_tables, columns, features, components, friends, members
        )

    @property
    def spans(self) -> list[Span]:
        """Oldest first."""
        return sorted(set(filter(None, self.span_of)), key=lambda span: span.place)

    @property
    def has_window(self) -> bool:
        return self.spans[-1].use == "held out"

    def read(
        self, number: int, stretch: Table | None = None
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """One table, or one of its `stretches`, in batches: each as it was given and as events."""
        table, columns = stretch or self.tables[number], self.columns
        optional: Sequence[Feature] = [f for f in self.features if f.role == DOMAIN]
        if self.parts[number] == BEFORE_WINDOW:
            columns, optional = columns.model_copy(update={"weight": None}), self.features
        if is_of_members := self.parts[number] == OF_MEMBERS:
            has_labels = columns.label and table.find(columns.label.column)
            own = {"user": member_column(table, columns) or columns.member}
            own |= {} if has_labels else {"label": None}
            columns, optional = columns.model_copy(update=own), self.features
        used = [columns.user, columns.time, columns.slot, columns.weight]
        used += [columns.label.column] if columns.label else []
        used += [name for feature in self.features for name in feature.columns]
        for batch in table.only(
            name for name in used if isinstance(name, str) and table.find(name)
        ):
            events = read_events(table, batch, columns, self.features, optional)
            if is_of_members:
                events["user"] = events["user"].cat.rename_categories(ALONE.__add__)
            parts = self._parts_of(events, 0 if is_of_members else self.parts[number])
            yield batch, events.assign(row=events["row"] + number * ROWS_PER_TABLE, part=parts)

    @property
    def posts(self) -> Feature | None:
        """Their text, if the rows are posts."""
        return _text_of_posts(self.features)

    def _parts_of(self, events: pd.DataFrame, of_table: int) -> np.ndarray:
        """A source domain is only trained on, and a post without tags is no sample."""
        parts = np.full(len(events), of_table, np.int8)
        is_cut = not {1, 2} <= set(self.parts)
        if (domain := self.columns.target_domain) and (is_cut or of_table != UNASSIGNED):
            parts[~is_of_domain(events, domain)] = 0 if of_table == UNASSIGNED else LEFT_OUT
        if self.posts:
            parts[events[TARGET] == ""] = LEFT_OUT
        return parts

    def original_rows(self, rows: np.ndarray) -> Iterator[pd.DataFrame]:
        """The given sorted rows as the user wrote them, in batches, under the first table's names.

        Every batch has the columns of all the tables that the rows are in.
        """
        like = self.tables[0].columns
        numbers = np.unique(rows // ROWS_PER_TABLE)
        names = {number: _distinct_names(self.tables[number].columns, like) for number in numbers}
        every_name = list(dict.fromkeys(itertools.chain(*names.values())))
        for number in numbers:
            start, stop = np.searchsorted(rows, np.array([number, number + 1]) * ROWS_PER_TABLE)
            for batch in self.tables[number].rows(rows[start:stop] % ROWS_PER_TABLE):
                yield batch.set_axis(names[number], axis=1).reindex(columns=every_name)


def is_of_domain(events: pd.DataFrame, target_domain: str) -> pd.Series:
    return events[DOMAIN].isin([target_domain, ""])


def _text_of_posts(features: Sequence[Feature]) -> Feature | None:
    return next((f for f in features if f.role == TEXT and f.scope == "context"), None)


def _distinct_names(names: Sequence[str], like: Sequence[str]) -> list[str]:
    """In the spelling of `like`, and with a repeated name numbered as pandas does it."""
    spellings = {folded(name): name for name in like}
    names = [name if name in like else spellings.get(folded(name), name) for name in names]
    repeats = [names[:place].count(name) for place, name in enumerate(names)]
    return [f"{name}.{n}" if n else name for name, n in zip(names, repeats, strict=True)]


def read_events(
    table: Table,
    batch: pd.DataFrame,
    columns: Columns,
    features: Sequence[Feature],
    optional: Sequence[Feature] = (),
    labels_required: bool = True,
) -> pd.DataFrame:
    """A batch with our own column names and types.

    An absent role gets a neutral value, and an absent feature that is `optional` is empty.

    Text is held as categories, so that later steps handle each distinct value only once.
    """

    def column(name: str) -> pd.Series:
        return batch[table.require(name)]

    # No model reads a post's author, who may be unknown.
    code_users = cells.code_text if _text_of_posts(features) else cells.code_ids
    with cells.cells_of(table.name):
        events = {
            "row": batch.index.to_numpy(np.int64),
            "user": code_users(column(columns.user)) if columns.user else "",
            "item": cells.code_ids(column(columns.item)) if columns.item else "",
            "time": read_times(column(columns.time), columns.clock)
            if columns.time
            else np.int64(0),
            "label": np.int8(1),
            "grade": np.int8(0),
            "page_slot": read_slots(column(columns.slot)) if columns.slot else np.int8(0),
        }
        events["sample_weight"] = (
            read_weights(column(columns.weight)) if columns.weight else np.int8(1)
        )
        if label := columns.label:
            events["label"] = read_labels(column(label.column), label, labels_required)
            events["grade"] = read_grades(column(label.column), label)
        for feature in features:
            if feature.scope in EVENT_SCOPES:
                absent = feature in optional and not table.find(feature.column)
                given = pd.Series("", batch.index, object) if absent else column(feature.column)
                if further := list(map(column, feature.further_columns)):
                    events[feature.key] = cells.code_texts([given, *further])
                else:
                    events[feature.key] = feature_column(given, feature)
    return pd.DataFrame(events)


def groups_of(events: pd.DataFrame, columns: Columns) -> np.ndarray:
    """Whose history each event is in. Without users, every row stands alone."""
    return hash_text(events["user"]) if columns.user else mix(events["row"].to_numpy())


def text_columns(features: Sequence[Feature]) -> list[str]:
    """The columns of events that hold text."""
    return ["user", "item", *(f.key for f in features if f.scope in EVENT_SCOPES and f.is_text)]


def feature_column(column: pd.Series, feature: Feature) -> Any:
    """A feature's raw values as events hold them."""
    if feature.role == TARGET:
        targets = read_targets(column, feature)
        return pd.Categorical(targets) if feature.is_text else targets
    if feature.role == LISTED:
        return code_lists(column, feature)
    if feature.is_text:
        return code_feature(column, feature)
    return as_column(read_feature(column, feature))


def as_column(values: np.ndarray) -> Any:
    """Raw values in a form that a DataFrame can hold, with a vector in one cell."""
    return list(values) if values.ndim > 1 else values


def from_column(column: pd.Series, feature: Feature) -> np.ndarray:
    """The inverse of `as_column`."""
    if feature.is_text:
        return column.to_numpy(object)
    return np.array(column.tolist(), np.float32).reshape(-1, *feature.shape)


def missing_values(feature: Feature, count: int) -> np.ndarray:
    if feature.is_text:
        return np.full(count, "", object)
    return np.full((count, *feature.shape), np.nan, np.float32)


def is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return values == ""
    return np.isnan(values).all(axis=tuple(range(1, values.ndim)))
