"""Deciding which column plays which role, and what type each feature has."""

from collections.abc import Sequence

from tfattnrec.config import AUTO, DataConfig, FeatureConfig, FileConfig
from tfattnrec.data import cells
from tfattnrec.data.components import Components
from tfattnrec.data.feature_types import Declared, with_types
from tfattnrec.data.labels import LABEL_WORDS, parse_label
from tfattnrec.data.listed import listed_feature
from tfattnrec.data.numbers import MISSING_WORDS
from tfattnrec.data.tables import Table
from tfattnrec.data.text_roles import Target
from tfattnrec.data.times import find_clock
from tfattnrec.errors import InputError, suggest
from tfattnrec.schema import TEXT, Clock, Columns, Feature, Label, Scope

DEFAULT_NAMES = {"user": "user_id", "session": "session_id", "time": "timestamp", "label": "label"}
GROUP = "group_id"
"""The default of `user` for a log with members."""
MEMBER = "member"
"""The feature that is a member's id, whatever its column is called."""
TEXT_FEATURE_WORDS = 32
TITLE = "title"
"""The column of a side table that names each id for people. It is no feature, unless declared."""


def wanted_names(config: DataConfig, target: Target | None) -> list[str]:
    """The names by which a header row is recognised."""
    given = [config.user, config.session, config.item, config.time, config.label]
    given += [config.friend, config.member, GROUP]
    given += [*(config.text or [TEXT]), target.column] if target else []
    return [name for name in given if name and name != AUTO] + list(DEFAULT_NAMES.values())


def find_columns(
    log: Sequence[Table], shards: Sequence[Table], config: DataConfig, has_items: bool = True
) -> Columns:
    """A column that the user named must exist.

    One with a default name may be absent, but not from only some of the `shards` of DATA.
    """
    table = log[0]

    def find(role: str, name: str | None) -> str | None:
        if name == AUTO:
            name = next(filter(None, (each.find(DEFAULT_NAMES[role]) for each in shards)), None)
        return name and table.require(name)

    item = table.require(config.item) if has_items else None
    time = find("time", config.time and config.time.removesuffix(":position"))
    positional = str(config.time).lower().rpartition(":")[2] == "position"
    user, session = find("user", config.user), find("session", config.session)
    by_session = positional or (config.session != AUTO and config.user == AUTO)
    label, as_counter = None, FileConfig(time_format="seconds")
    if config.label in (AUTO, None) or table.find(str(config.label)):
        column = find("label", config.label)
        label = Label(column=column) if column else None
    else:
        rule = parse_label(str(config.label))
        label = rule.model_copy(update={"column": table.require(rule.column)})
    columns = Columns(
        user=(session or user) if by_session else (user or session),
        item=item,
        time=time,
        label=label,
        clock=clock_of(log, time, as_counter if positional else config) if time else Clock(),
        positional=positional,
        slot=config.slot and table.require(config.slot),
        weight=config.weight and table.require(config.weight),
        history=config.history_column and table.require(config.history_column),
    )
    if columns.history and (config.history_features or config.slot or positional):
        raise InputError(
            "A --history-column lists only items, so it excludes history features, slots and "
            "positions. Give a log with a row for each event to use those."
        )
    if columns.slot and not (columns.has_history and label):
        raise InputError(
            "A page is the clicks and non-clicks of one user at one time, so --slot needs a user, "
            "a time and a label."
        )
    if positional and columns.user is None:
        raise InputError(f"{time!r} orders sessions, but there is no session column (--session).")
    return columns


def clock_of(tables: Sequence[Table], time: str, config: FileConfig) -> Clock:
    with cells.cells_of(tables[0].name):
        return find_clock(
            (batch[t.require(time)] for t in tables for batch in t.only([time])), config
        )


def find_features(
    config: DataConfig,
    columns: Columns,
    log: Sequence[Table],
    side_tables: dict[Scope, Sequence[Table]],
    components: Components | None,
    of_texts: Sequence[Feature],
    member_id: str | None,
) -> list[Feature]:
    """The ids and the declared features, with the types that were not stated worked out.

    `member_id` is the id column of the members' side table.
    """
    ids: dict[Scope, str | None] = {"user": columns.user, "item": columns.item}
    declared: dict[Scope, Sequence[FeatureConfig]] = {
        "user": config.user_features,
        "item": config.item_features,
        "context": config.features,
        "candidate": config.candidate_features,
        "history": config.history_features,
    }
    features = []
    if columns.member:
        features += _of_members(config, member_id, side_tables.get("member", ()))
        of_members = {feature.column.casefold() for feature in features}
        declared["user"] = [s for s in config.user_features if s.name.casefold() not in of_members]
    for scope, settings in declared.items():
        id_column, side = ids.get(scope), side_tables.get(scope)
        if scope == "user" and id_column is None and (settings or side):
            raise InputError("User features need a user column (--user).")
        if side and not settings and not of_texts:
            skipped: tuple[str | None, ...] = (
                "",
                side[0].require(str(id_column)),
                side[0].find(TITLE),
            )
            skipped += components.columns if components and scope == "item" else ()
            settings = [FeatureConfig(name=c) for c in side[0].columns if c not in skipped]
        # Naming the id itself as a feature sets its width.
        own = [s for s in settings if id_column and log[0].find(s.name) == id_column]
        if id_column:
            width = own[0].width if own else None
            features.append(Declared(id_column, scope, "categorical", width, tuple(log)))
        for setting in (s for s in settings if s not in own):
            tables = side if side and side[0].find(setting.name) else log
            if side and not tables[0].find(setting.name):
                known = dict.fromkeys(side[0].columns + log[0].columns)
                raise InputError(
                    f"Neither {side[0].name} nor the log has a column {setting.name!r}. "
                    + suggest(setting.name, known)
                )
            column, *_ = (table.require(setting.name) for table in tables)
            features.append(Declared(column, scope, setting.type, setting.width, tuple(tables)))
    typed = with_types(features, config.text_length or TEXT_FEATURE_WORDS)
    typed += ([components.feature] if components else []) + [*of_texts]
    typed += [listed_feature(log, str(columns.item), config)] if columns.history else []
    _check_distinct(typed, columns)
    return typed


def _of_members(config: DataConfig, id_column: str | None, side: Sequence[Table]) -> list[Declared]:
    """The user features that a table of people has, or all its columns if none are declared."""
    settings = [each for each in config.user_features if side and side[0].find(each.name)]
    if side and not config.user_features:
        skipped = ("", id_column, side[0].find(TITLE))
        settings = [FeatureConfig(name=name) for name in side[0].columns if name not in skipped]
    return [Declared(MEMBER, "member", "categorical", None, ())] + [
        Declared(side[0].require(each.name), "member", each.type, each.width, tuple(side))
        for each in settings
    ]


def check_no_label_is_overlooked(log: Sequence[Table], used: Sequence[str | None]) -> None:
    """Reading a log of clicks and non-clicks as all clicks would give a wrong model."""
    seen: dict[str, set[int]] = {name: set() for name in log[0].columns if name not in used}
    for table in log:
        names = [name for name in seen if table.columns.count(name) == 1]
        for batch in table.only(names):
            if seen.keys().isdisjoint(names):
                break
            for name in seen.keys() & names:
                cells_seen = batch[name].dropna().astype(str).unique()
                words = {cell.strip().lower() for cell in cells_seen} - MISSING_WORDS
                if words <= LABEL_WORDS.keys():
                    seen[name] |= {LABEL_WORDS[word] for word in words}
                else:
                    del seen[name]
    for name, labels in seen.items():
        if len(labels) == 2:
            raise InputError(
                f"{log[0].name} has no column 'label', but {name!r} holds only 0 and 1. Use "
                f"--label {name} to predict it, or --label none if every row is a positive event."
            )


def _check_distinct(features: Sequence[Feature], columns: Columns) -> None:
    keys = [feature.key for feature in features]
    of_texts = [name for feature in features if feature.role for name in feature.columns]
    for feature in features:
        if keys.count(feature.key) > 1 or (not feature.role and feature.column in of_texts):
            raise InputError(f"Column {feature.column!r} is given more than one role.")
        if columns.label and feature.column == columns.label.column and feature.scope != "history":
            raise InputError(
                f"The label comes from {feature.column!r}, so as a feature it would give the "
                "answer away. To let the model see it for past events, use --history-feature."
            )
