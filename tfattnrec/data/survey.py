"""The first pass over a log: it checks every row, and finds the catalogues and the split."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.data import leave_one_out
from tfattnrec.data.catalogues import CatalogueBuilder
from tfattnrec.data.cutoffs import find_cutoffs
from tfattnrec.data.giveaways import LabelledSample, giveaway
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.leave_one_out import Cuts
from tfattnrec.data.left_out import FOR_PLACING, LeftOut, Posts
from tfattnrec.data.links import member_column
from tfattnrec.data.listed import ids_in
from tfattnrec.data.log import (
    ALONE,
    BEFORE_WINDOW,
    LEFT_OUT,
    OF_MEMBERS,
    PARTS,
    ROWS_PER_TABLE,
    UNASSIGNED,
    Log,
    from_column,
    groups_of,
)
from tfattnrec.data.moments import Moments
from tfattnrec.data.people import People
from tfattnrec.data.roles import MEMBER
from tfattnrec.data.spans import SpanTotals
from tfattnrec.data.tallies import ByGroup, Tally, find
from tfattnrec.data.threads import one_ahead
from tfattnrec.data.witnesses import WITNESSES, EventKeys, LowestKeys, by_part
from tfattnrec.errors import InputError
from tfattnrec.schema import (
    CATALOGUE_SCOPES,
    EVENT_SCOPES,
    FIRST_ID,
    LISTED,
    TARGET,
    Calendar,
    Catalogue,
    Columns,
    Feature,
    Frozen,
    Giveaway,
    Links,
    Scope,
    Witnesses,
)


class Survey(Frozen):
    """What one must know of the whole log before any row of it can be placed."""

    columns: Columns
    features: tuple[Feature, ...]
    users: Catalogue
    items: Catalogue
    members: Catalogue = Catalogue()
    groups: Links | None = None
    friends: Links | None = None
    sizes: tuple[int, int, int]
    """Events in the training, validation and test parts."""
    split: str
    """How they were made, in words."""
    cutoffs: tuple[int, int]
    """The `order` at which the validation part and the test part begin."""
    periods: tuple[int, ...] = Field(repr=False)
    calendar: Calendar | None = None
    session_orders: ByGroup = Field(repr=False)
    """For a log with positions, the first row of each session."""
    cuts: Cuts | None = Field(repr=False)
    """For leave-one-out, each user's held-out clicks."""
    seed: int | None
    """What a log without times is split by. With None, it is split in the order of its rows."""
    older_events: int
    """Those of the spans before the window."""
    witnesses: Witnesses = Witnesses()
    giveaways: tuple[Giveaway, ...] = ()
    left_out: LeftOut = Field(LeftOut(), repr=False)

    def describe(self) -> str:
        catalogues = {
            "groups" if self.groups else "users": self._users,
            "items": len(self.items.ids),
        }
        owners = " and ".join(f"{count:,} {name}" for name, count in catalogues.items() if count)
        training, validation, test = self.sizes
        lines = [
            f"{sum(self.sizes):,} events{owners and ' of '}{owners}, split "
            f"{self.split}: {training:,} for training, "
            f"{validation:,} for validation, {test:,} for testing."
        ]
        ids = (self.columns.user, self.columns.item, MEMBER)
        shown = (f for f in self.features if f.column not in ids and f.role not in (TARGET, LISTED))
        if features := [f"{f.column}:{f.kind}" for f in shown]:
            lines.append(f"Features: {', '.join(features)}.")
        return "\n".join([*lines, *self.notes()])

    def notes(self) -> list[str]:
        """What else a user should know of how the log was read."""
        lines, alone = [], len(self.users.ids) - self._users
        if self.older_events:
            lines.append(f"Histories reach back over {self.older_events:,} older events.")
        if self.friends:
            lines.append(_described(self.friends, self._users, "links to friends", "users"))
        if self.groups:
            lines.append(_described(self.groups, self._users, "memberships", "groups", alone))
        if own := self.left_out.kept_of_members:
            lines.append(f"Training also has {own:,} events of members by themselves.")
        for listed in (feature for feature in self.features if feature.padding):
            lines.append(f"In {listed.column!r}, the id {listed.padding} is taken for padding.")
        if self.columns.target_domain:
            lines.append(f"Only the domain {self.columns.target_domain!r} is held out.")
        if self.columns.label is None and not any(f.role == TARGET for f in self.features):
            lines.append("There are no labels, so every event counts as a click.")
        return [*lines, *self.left_out.describe()]

    @property
    def _users(self) -> int:
        return sum(not each.startswith(ALONE) for each in self.users.ids)

    def values(self, events: pd.DataFrame, feature: Feature) -> np.ndarray:
        """A feature's raw value for each of some events, be it theirs, their user's or item's."""
        if feature.scope in EVENT_SCOPES:
            return from_column(events[feature.key], feature)
        catalogue = self.users if feature.scope == "user" else self.items
        return catalogue.values(feature)[catalogue.rows(events[feature.scope]) - FIRST_ID]

    def place(self, events: pd.DataFrame) -> pd.DataFrame:
        """Give each of some `grouped` events its `part` and `period`.

        `clicks_only` says that its history is to list clicks, with the non-clicks unknown.
        """
        group = events["group"].to_numpy()
        order = _orders(events, group, self.columns, self.session_orders, self.seed)
        order = order + leave_one_out.offsets(events, group, self.cuts)
        by_cutoffs = np.searchsorted(self.cutoffs, order, side="right")
        parts = np.where(events["part"] == UNASSIGNED, by_cutoffs, events["part"]).astype(np.int8)
        parts[self.left_out.holds(events)] = LEFT_OUT
        return events.assign(
            clicks_only=self.columns.label is None,
            part=parts,
            period=np.searchsorted(self.periods, order, side="right").astype(np.int16),
        )


def _described(links: Links, owners: int, kind: str, of: str, alone: int = 0) -> str:
    owned = links.arrays()[0]
    without = owners + alone - len(np.unique(owned))
    return f"There are {len(owned) - alone:,} {kind}, and {without:,} {of} have none."


def grouped(events: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """With each event's `group`, which says whose history it is in."""
    groups = groups_of(events, columns)
    # Files of sessions tend to number theirs from the start, so equal ids mean nothing.
    events["group"] = mix(groups, events["part"].to_numpy()) if columns.positional else groups
    return events


def survey(
    log: Log, config: DataConfig, keep: Callable[[pd.DataFrame], None] = lambda events: None
) -> Survey:
    """Stream through the log, holding only distinct ids and a bounded number of counts.

    `keep` is given each batch of `grouped` events, so that the log need not be read again.
    """
    builders = {
        scope: CatalogueBuilder(features, _id_column(log, scope))
        for scope in CATALOGUE_SCOPES
        if (features := [feature for feature in log.features if feature.scope == scope])
    }
    for scope, tables in log.side_tables.items():
        builders[scope].add_side_table(tables)
    if log.components:
        builders["item"].add_components(log.components)

    cuts = None
    if config.split == LEAVE_ONE_OUT:
        cuts = leave_one_out.find_cuts(log, lambda events: grouped(events, log.columns))
    sessions = ByGroup()
    moments: dict[int, Moments] = defaultdict(Moments)
    overlap = _OverlapCheck()
    seed = None if log.has_window else config.seed
    spans, labelled = SpanTotals(log.spans), LabelledSample()
    keys_of, lowest = EventKeys(log), LowestKeys(WITNESSES)
    posts, people = Posts(log.posts) if log.posts else None, People(log)
    held_out_first = sorted(range(len(log.tables)), key=lambda number: -log.parts[number])
    batches = ((number, *each) for number in held_out_first for each in log.read(number))
    for number, batch, events in one_ahead(batches):
        table = log.tables[number]
        for scope in builders.keys() & {"user", "item"}:
            builders[scope].add(
                table, batch, events[scope].array, log.parts[number] == BEFORE_WINDOW
            )
        if log.columns.history:
            builders["item"].add_ids(ids_in(events[LISTED].array.categories))
        group = grouped(events, log.columns)["group"].to_numpy()
        if span := log.span_of[number]:
            spans.add(span, events[events["part"] != LEFT_OUT] if posts else events)
        keep(events)
        if log.parts[number] == OF_MEMBERS:
            people.add(events)
        if log.parts[number] in (BEFORE_WINDOW, OF_MEMBERS):
            continue
        if log.columns.positional:
            sessions = sessions.with_new(group, events["row"].to_numpy())
        elif log.columns.user and log.columns.time and max(log.parts) > 0 and not posts:
            overlap.add(table.name, log.parts[number], events, group)
        order = _orders(events, group, log.columns, sessions, seed)
        order = order + leave_one_out.offsets(events, group, cuts)
        # Rows that have a part already have no say in the cut-offs.
        if (own := events["part"].to_numpy() == log.parts[number]).any():
            moments[log.parts[number]].add(order[own], events["label"].to_numpy()[own])
        if posts:
            posts.add(events)
        lowest.add(events[FOR_PLACING], keys := keys_of(events))
        if log.columns.label and _suspects(log.columns, log.features):
            labelled.add(events, keys)
    if log.has_window:
        spans.check(log.columns)
    for number, part in enumerate(log.parts):
        if part not in (*moments, BEFORE_WINDOW, OF_MEMBERS):
            domain = log.columns.target_domain
            which = f" of the domain {domain!r}" if domain else " with a label" * bool(posts)
            raise InputError(f"{log.tables[number].name} has a header but no rows{which}.")
    people.enrol(builders)
    catalogues = {scope: builder.build() for scope, builder in builders.items()}

    cutoffs = find_cutoffs(moments, log, config, spans.events("held out"), bool(cuts))
    surveyed = Survey(
        columns=log.columns,
        features=tuple(log.features),
        **{f"{scope}s": catalogues.get(scope, Catalogue()) for scope in CATALOGUE_SCOPES},
        **people.links(catalogues, cutoffs.calendar),
        **cutoffs._asdict(),
        split=_in_words(log, by_last_clicks=bool(cuts)),
        session_orders=sessions,
        cuts=cuts,
        seed=seed,
        older_events=spans.events("history"),
    )
    if posts:
        left_out, remaining = posts.sift(surveyed.place)
        surveyed = surveyed.model_copy(update={"left_out": left_out, "sizes": remaining})
    if OF_MEMBERS in log.parts:
        by_time = log.columns.has_clock and not cuts
        left_out = people.sift(lambda events: surveyed.place(grouped(events, log.columns)), by_time)
        surveyed = surveyed.model_copy(update={"left_out": left_out})
    return surveyed.model_copy(
        update={
            "witnesses": by_part(surveyed.place(lowest.events)),
            "giveaways": _giveaways(surveyed, labelled.events),
        }
    )


def _suspects(columns: Columns, features: Sequence[Feature]) -> list[Feature]:
    """Those that a model reads of the sample itself, but for its ids."""
    ids = (columns.user, columns.item)
    return [f for f in features if f.scope not in ("history", "member") and f.column not in ids]


def _giveaways(surveyed: Survey, sample: pd.DataFrame | None) -> tuple[Giveaway, ...]:
    if sample is None:
        return ()
    found = []
    for feature in _suspects(surveyed.columns, surveyed.features):
        values = surveyed.values(sample, feature)
        if feature.role == LISTED:  # A list that was made after the click has its item.
            values = np.array(
                [item in ids_in([cell]) for item, cell in zip(sample["item"], values, strict=True)]
            )
        if not feature.shape:
            found.append(giveaway(feature.column, pd.Series(values), sample["label"].to_numpy()))
    return tuple(filter(None, found))


def _id_column(log: Log, scope: Scope) -> str | None:
    if scope == "member" and scope in log.side_tables:
        return member_column(log.side_tables[scope][0], log.columns)
    return getattr(log.columns, scope)


def _in_words(log: Log, by_last_clicks: bool) -> str:
    if log.has_window:
        held_out = [span.name for span in log.spans if span.use == "held out"]
        return f"by span, with {' and '.join(held_out)} held out"
    given = [name for part, name in enumerate(PARTS) if part in log.parts]
    if len(given) == 2:
        return "as given"
    how = "by session" if log.columns.positional else "by time" if log.columns.time else "at random"
    if log.columns.history and log.columns.user and not log.columns.time:
        how = "by user, at random"
    how = LEAVE_ONE_OUT if by_last_clicks else how
    return f"{how}, with the {given[0]} part as given" if given else how


class _OverlapCheck:
    """Takes the held-out files first, so that only their events have to be remembered."""

    def __init__(self) -> None:
        self._held_out: dict[int, Tally] = defaultdict(lambda: Tally(0))

    def add(self, table: str, part: int, events: pd.DataFrame, groups: np.ndarray) -> None:
        keys = mix(groups, hash_text(events["item"]), events["time"].to_numpy())
        for other, known in self._held_out.items():
            if other != part and (shared := find(known.keys, keys)[1]).any():
                raise InputError(
                    f"{table}, row {events['row'].iloc[shared.argmax()] % ROWS_PER_TABLE}: this "
                    f"user, item and time are also in the {PARTS[other]} part. Held-out events "
                    "must be in one part only."
                )
        if part != UNASSIGNED:
            self._held_out[part].add(keys, np.zeros((len(keys), 0), int))


def _orders(
    events: pd.DataFrame, groups: np.ndarray, columns: Columns, sessions: ByGroup, seed: int | None
) -> np.ndarray:
    """What the log is split by: the time, else the session's place in the file, else chance."""
    if columns.positional:
        return sessions.at(groups)
    if columns.time:
        return events["time"].to_numpy()
    rows = events["row"].to_numpy()
    # One row's list may hold the item of another row of its user, so those stay together.
    return rows if seed is None else mix(groups if columns.history else rows, seed) % 2**20
