"""The first pass over a log: it checks every row, and finds the catalogues and the split."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.data import leave_one_out
from tfattnrec.data.catalogues import CatalogueBuilder
from tfattnrec.data.cutoffs import find_cutoffs
from tfattnrec.data.giveaways import LabelledSample, giveaway
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.left_out import FOR_PLACING, Posts
from tfattnrec.data.links import member_column
from tfattnrec.data.listed import ids_in
from tfattnrec.data.log import (
    BEFORE_WINDOW,
    LEFT_OUT,
    OF_MEMBERS,
    PARTS,
    ROWS_PER_TABLE,
    UNASSIGNED,
    Log,
)
from tfattnrec.data.moments import Moments
from tfattnrec.data.people import People
from tfattnrec.data.spans import SpanTotals
from tfattnrec.data.survey import Survey, grouped, orders
from tfattnrec.data.tallies import ByGroup, Tally, find
from tfattnrec.data.threads import one_ahead
from tfattnrec.data.witnesses import WITNESSES, EventKeys, LowestKeys, by_part
from tfattnrec.errors import InputError
from tfattnrec.schema import CATALOGUE_SCOPES, LISTED, Catalogue, Columns, Feature, Giveaway, Scope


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
        order = orders(events, group, log.columns, sessions, seed)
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
