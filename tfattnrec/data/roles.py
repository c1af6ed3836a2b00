"""Deciding which column plays which role, and what type each feature has."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from tfattnrec.config import AUTO, DataConfig, FeatureConfig, Kind
from tfattnrec.data import cells
from tfattnrec.data.tables import Table
from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import SEPARATOR
from tfattnrec.schema import Columns, Feature, Label, Scope

DEFAULT_NAMES = {"user": "user_id", "session": "session_id", "time": "timestamp", "label": "label"}
MAX_UNTYPED_CATEGORIES = 1000


def wanted_names(config: DataConfig) -> list[str]:
    """The names by which a header row is recognised."""
    given = [config.user, config.session, config.item, config.time, config.label]
    return [name for name in given if name and name != AUTO] + list(DEFAULT_NAMES.values())


def find_columns(table: Table, config: DataConfig) -> Columns:
    """A column that the user named must exist. One with a default name may be absent."""

    def find(role: str, name: str | None) -> str | None:
        if name == AUTO:
            return table.find(DEFAULT_NAMES[role])
        return name and table.require(name)

    item = table.require(config.item)
    time = find("time", config.time and config.time.removesuffix(":position"))
    positional = str(config.time).lower().rpartition(":")[2] == "position"
    user, session = find("user", config.user), find("session", config.session)
    label = None
    if config.label in (AUTO, None) or table.find(str(config.label)):
        column = find("label", config.label)
        label = Label(column=column) if column else None
    else:
        rule = cells.parse_label(str(config.label))
        label = rule.model_copy(update={"column": table.require(rule.column)})
    columns = Columns(
        user=(session or user) if positional else (user or session),
        item=item,
        time=time,
        label=label,
        positional=positional,
    )
    if positional and columns.user is None:
        raise InputError(f"{time!r} orders sessions, but there is no session column (--session).")
    return columns


def find_features(
    config: DataConfig,
    columns: Columns,
    log: Sequence[Table],
    side_tables: dict[Scope, Sequence[Table]],
) -> list[Feature]:
    """The ids and the declared features, with the types that were not stated worked out."""
    ids: dict[Scope, str | None] = {"user": columns.user, "item": columns.item}
    declared: dict[Scope, Sequence[FeatureConfig]] = {
        "user": config.user_features,
        "item": config.item_features,
        "context": config.features,
        "candidate": config.candidate_features,
        "history": config.history_features,
    }
    features = []
    for scope, settings in declared.items():
        id_column, side = ids.get(scope), side_tables.get(scope)
        if scope == "user" and id_column is None and (settings or side):
            raise InputError("User features need a user column (--user).")
        if side and not settings:
            skipped = ("", side[0].require(str(id_column)), side[0].find("title"))
            settings = [FeatureConfig(name=c) for c in side[0].columns if c not in skipped]
        # Naming the id itself as a feature sets its width.
        own = [s for s in settings if id_column and log[0].find(s.name) == id_column]
        if id_column:
            width = own[0].width if own else None
            features.append(Feature(column=id_column, scope=scope, kind="categorical", width=width))
        for setting in (s for s in settings if s not in own):
            tables = side if side and side[0].find(setting.name) else log
            if side and not tables[0].find(setting.name):
                known = dict.fromkeys(side[0].columns + log[0].columns)
                raise InputError(
                    f"Neither {side[0].name} nor the log has a column {setting.name!r}. "
                    + suggest(setting.name, known)
                )
            features.append(_typed_feature(setting, scope, tables))
    _check_distinct(features, columns)
    return features


def check_no_label_is_overlooked(log: Sequence[Table], used: Iterable[str | None]) -> None:
    """Reading a log of clicks and non-clicks as all clicks would give a wrong model."""
    seen: dict[str, set[int]] = {name: set() for name in log[0].columns if name not in set(used)}
    for table in log:
        for batch in table.batches():
            for name in [name for name in seen if table.columns.count(name) == 1]:
                values = (
                    ["list"] if cells.holds_lists(batch[name]) else cells.read_text(batch[name])
                )
                words = {value.lower() for value in set(values)} - cells.MISSING_WORDS
                if words <= cells.LABEL_WORDS.keys():
                    seen[name] |= {cells.LABEL_WORDS[word] for word in words}
                else:
                    del seen[name]
    for name, labels in seen.items():
        if len(labels) == 2:
            raise InputError(
                f"{log[0].name} has no column 'label', but {name!r} holds only 0 and 1. Use "
                f"--label {name} to predict it, or --label none if every row is a positive event."
            )


def _typed_feature(setting: FeatureConfig, scope: Scope, tables: Sequence[Table]) -> Feature:
    name = tables[0].require(setting.name)
    kind, size = setting.type, 1
    if kind in (None, "vector"):
        with cells.cells_of(tables[0].name):
            values = _distinct_values(tables, name)
            kind = kind or _infer_kind(values)
            if kind == "vector":
                size = len(cells.read_vectors(values.iloc[:1])[0]) if len(values) else 1
    return Feature(column=name, scope=scope, kind=kind, size=size, width=setting.width)


def _distinct_values(tables: Sequence[Table], name: str) -> pd.Series:
    """Enough of a column's values, from all parts of it, to tell its type."""
    found = []
    for table in tables:
        for batch in table.batches():
            column = batch[table.require(name)].dropna()
            if cells.holds_lists(column):
                column = column[column.map(len) > 0]
            else:
                column = pd.Series(cells.read_text(column), column.index, object, name)
                column = column[column != ""].drop_duplicates()
            found.append(column.iloc[: 10 * MAX_UNTYPED_CATEGORIES])
    return pd.concat(found) if found else pd.Series([], dtype=object, name=name)


def _infer_kind(values: pd.Series) -> Kind:
    if cells.holds_lists(values):
        return "vector" if any(np.asarray(list(v)).dtype.kind == "f" for v in values) else "multi"
    values = values.drop_duplicates()
    if values.str.contains(
        r"^[\[(]?\s*-?\d*\.\d[-+.\de]*(?:[\s,;|]+[-+.\de]+){2,}\s*[\])]?$"
    ).any():
        return "vector"
    if values.str.contains(SEPARATOR, regex=False).any():
        return "multi"
    numbers, unreadable = cells.to_numbers(values)
    if unreadable.sum() * 2 >= len(values):
        return "categorical"
    if (numbers % 1 > 0).any():
        return "numeric"
    name = str(values.name)
    if len(values) > MAX_UNTYPED_CATEGORIES and not name.lower().endswith("id"):
        raise InputError(
            f"Column {name!r} has over {MAX_UNTYPED_CATEGORIES:,} different whole numbers, which "
            f"may be amounts or ids. State its type: {name}:numeric or {name}:categorical."
        )
    return "categorical"


def _check_distinct(features: Sequence[Feature], columns: Columns) -> None:
    keys = [feature.key for feature in features]
    for feature in features:
        if keys.count(feature.key) > 1:
            raise InputError(f"Column {feature.column!r} is given more than one role.")
        if columns.label and feature.column == columns.label.column and feature.scope != "history":
            raise InputError(
                f"The label comes from {feature.column!r}, so as a feature it would give the "
                "answer away. To let the model see it for past events, use --history-feature."
            )
