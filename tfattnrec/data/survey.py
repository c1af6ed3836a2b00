"""The first pass over a log: it checks every row, and finds the catalogues and the split."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.data import leave_one_out
from tfattnrec.data.catalogues import CatalogueBuilder
from tfattnrec.data.hashing import hash_text, mix
from tfattnrec.data.leave_one_out import Cuts
from tfattnrec.data.log import PARTS, ROWS_PER_TABLE, UNASSIGNED, Log, groups_of
from tfattnrec.errors import InputError
from tfattnrec.schema import Catalogue, Columns, Feature, Frozen, Scope

logger = logging.getLogger(__name__)

PERIODS = 256
"""Training events are cut into this many periods, so that counts can be taken as of each."""


class Survey(Frozen):
    """What one must know of the whole log before any row of it can be placed."""

    columns: Columns
    features: tuple[Feature, ...]
    users: Catalogue
    items: Catalogue
    sizes: tuple[int, int, int]
    """Events in the training, validation and test parts."""
    split: str
    """How they were made, in words."""
    cutoffs: tuple[int, int]
    """The `order` at which the validation part and the test part begin."""
    periods: tuple[int, ...] = Field(repr=False)
    session_orders: dict[int, int] = Field(repr=False)
    """For a log with positions, the first row of each session."""
    cuts: Cuts | None = Field(repr=False)
    """For leave-one-out, each user's held-out clicks."""
    seed: int

    def describe(self) -> str:
        users = f"{len(self.users.ids):,} users and " if self.columns.user else ""
        training, validation, test = self.sizes
        lines = [
            f"{sum(self.sizes):,} events of {users}{len(self.items.ids):,} items, split "
            f"{self.split}: {training:,} for training, "
            f"{validation:,} for validation, {test:,} for testing."
        ]
        ids = (self.columns.user, self.columns.item)
        if features := [f"{f.column}:{f.kind}" for f in self.features if f.column not in ids]:
            lines.append(f"Features: {', '.join(features)}.")
        if self.columns.label is None:
            lines.append("There are no labels, so every event counts as a click.")
        return "\n".join(lines)

    def place(self, events: pd.DataFrame) -> pd.DataFrame:
        """Give each event its `group` (whose history it is in), `part` and `period`.

        `clicks_only` says that its history is to list clicks, with the non-clicks unknown.
        """
        group = _groups(events, self.columns)
        order = _orders(events, group, self.columns, self.session_orders, self.seed)
        order = order + leave_one_out.offsets(events, group, self.cuts)
        by_cutoffs = np.searchsorted(self.cutoffs, order, side="right")
        return events.assign(
            group=group,
            clicks_only=self.columns.label is None,
            part=np.where(events["part"] == UNASSIGNED, by_cutoffs, events["part"]).astype(np.int8),
            period=np.searchsorted(self.periods, order, side="right").astype(np.int16),
        )

    def events(self, log: Log, table: int) -> Iterator[pd.DataFrame]:
        """The placed events of one of the log's tables."""
        return (self.place(events) for _, events in log.read(table))


def survey(log: Log, config: DataConfig) -> Survey:
    """Stream through the log, keeping only distinct ids and counts for each moment."""
    builders = {
        scope: CatalogueBuilder(features)
        for scope in ("user", "item")
        if (features := [feature for feature in log.features if feature.scope == scope])
    }
    for scope, tables in log.side_tables.items():
        builders[scope].add_side_table(tables)
    if log.components:
        builders["item"].add_components(log.components)

    cuts = None
    if config.split == LEAVE_ONE_OUT:
        cuts = leave_one_out.find_cuts(log, lambda events: _groups(events, log.columns))
    sessions: dict[int, int] = {}
    moments = None
    overlap = _OverlapCheck()
    for number, table in sorted(enumerate(log.tables), key=lambda each: -log.parts[each[0]]):
        for batch, events in log.read(number):
            for builder in builders.values():
                builder.add(table, batch)
            group = _groups(events, log.columns)
            if log.columns.positional:
                sessions = events["row"].groupby(group).min().to_dict() | sessions
            elif log.columns.has_history and len(set(log.parts)) > 1:
                overlap.add(table.name, log.parts[number], events, group)
            order = _orders(events, group, log.columns, sessions, config.seed)
            order = order + leave_one_out.offsets(events, group, cuts)
            counts = pd.DataFrame({"events": 1, "clicks": events["label"].astype(np.int64)})
            counts = counts.groupby([events["part"].to_numpy(np.int64), order]).sum()
            moments = pd.concat([moments, counts]).groupby(level=[0, 1]).sum()
    for number, part in enumerate(log.parts):
        if moments is None or part not in moments.index.get_level_values(0):
            raise InputError(f"{log.tables[number].name} has a header but no rows.")
    assert moments is not None

    to_split = moments.loc[UNASSIGNED, "events"]
    if isinstance(config.split, tuple):
        ends = _part_ends(config.split, log.parts, to_split.sum(), config.max_validation)
        cutoffs = _quantiles(to_split, ends, distinct=True)
    else:
        cutoffs = list(leave_one_out.CUTOFFS)
    given, order = (moments.index.get_level_values(level) for level in (0, 1))
    parts = np.where(given == UNASSIGNED, np.searchsorted(cutoffs, order, side="right"), given)
    totals = moments.groupby(parts).sum().reindex(range(len(PARTS)), fill_value=0)
    _check_parts(totals, log, by_last_clicks=bool(cuts))
    is_clock = log.columns.time and not log.columns.positional
    if is_clock and not cuts and order[parts > 0].min() < order[parts == 0].max():
        logger.warning(
            "Some held-out events are older than some training events. The model learns from "
            "their future, so its metrics will be better than in production."
        )

    def catalogue(scope: Scope) -> Catalogue:
        return builders[scope].build() if scope in builders else Catalogue()

    training = to_split[to_split.index < cutoffs[0]]
    return Survey(
        columns=log.columns,
        features=tuple(log.features),
        users=catalogue("user"),
        items=catalogue("item"),
        sizes=tuple(totals["events"].tolist()),
        split=_in_words(log, by_last_clicks=bool(cuts)),
        cutoffs=(cutoffs[0], cutoffs[1]),
        periods=tuple(sorted(set(_quantiles(training, np.arange(1, PERIODS) / PERIODS)))),
        session_orders=sessions,
        cuts=cuts,
        seed=config.seed,
    )


def _in_words(log: Log, by_last_clicks: bool) -> str:
    given = [name for part, name in enumerate(PARTS) if part in log.parts]
    if len(given) == 2:
        return "as given"
    how = "by session" if log.columns.positional else "by time" if log.columns.time else "at random"
    how = LEAVE_ONE_OUT if by_last_clicks else how
    return f"{how}, with the {given[0]} part as given" if given else how


class _OverlapCheck:
    """Takes the held-out files first, so that only their events have to be remembered."""

    def __init__(self) -> None:
        self._held_out: dict[int, np.ndarray] = {}

    def add(self, table: str, part: int, events: pd.DataFrame, groups: np.ndarray) -> None:
        keys = mix(groups, hash_text(events["item"]), events["time"].to_numpy())
        for other, known in self._held_out.items():
            if other != part and (shared := np.isin(keys, known)).any():
                raise InputError(
                    f"{table}, row {events['row'].iloc[shared.argmax()] % ROWS_PER_TABLE}: this "
                    f"user, item and time are also in the {PARTS[other]} part. Held-out events "
                    "must be in one part only."
                )
        if part != UNASSIGNED:
            self._held_out[part] = np.append(self._held_out.get(part, keys[:0]), keys)


def _groups(events: pd.DataFrame, columns: Columns) -> np.ndarray:
    groups = groups_of(events, columns)
    # Files of sessions tend to number theirs from the start, so equal ids mean nothing.
    return mix(groups, events["part"].to_numpy()) if columns.positional else groups


def _orders(
    events: pd.DataFrame, groups: np.ndarray, columns: Columns, sessions: dict[int, int], seed: int
) -> np.ndarray:
    """What the log is split by: the time, else the session's place in the file, else chance."""
    if columns.positional:
        return pd.Series(groups).map(sessions).to_numpy(np.int64)
    if columns.time:
        return events["time"].to_numpy()
    return mix(events["row"].to_numpy(), seed) % 2**20


def _part_ends(
    split: Sequence[float], given: Sequence[int], events: int, max_validation: int
) -> np.ndarray:
    """Where training and validation end, as shares of the events that no file assigns."""
    shares = [0 if part in given else share for part, share in enumerate(split)]
    ends = np.cumsum(shares)[:2] / sum(shares)
    if max_validation and PARTS.index("test") in given:
        # The newest events say most about the test's time, so training gets all it can of them.
        ends[0] = max(ends[0], 1 - max_validation / events)
    return ends


def _quantiles(counts: pd.Series, shares: np.ndarray, distinct: bool = False) -> list[int]:
    """For each share, the moment that comes nearest to having that share of events before it.

    With `distinct`, each stretch that has a share gets a moment, if there are enough of them.
    """
    moments = np.append(counts.index, counts.index[-1] + 1)
    before = np.append(0, counts.cumsum()) / counts.sum()
    picks = np.round(np.interp(shares, before, np.arange(len(moments)))).astype(int)
    if distinct:
        has_share = np.diff([0, *shares, 1]) > 1e-9
        least, most = np.cumsum(has_share)[:-1], len(counts) - np.cumsum(has_share[::-1])[-2::-1]
        picks = np.minimum(np.maximum(picks, least), most)
        if has_share[1] and picks[0] == picks[1]:
            picks += [0, 1] if picks[1] < most[1] else [-1, 0]
    return moments[np.clip(picks, 0, len(counts))].tolist()


def _check_parts(totals: pd.DataFrame, log: Log, by_last_clicks: bool) -> None:
    columns, name = log.columns, log.tables[0].name
    if columns.label and totals["clicks"].sum() in (0, totals["events"].sum()):
        raise InputError(
            f"{name}: column {columns.label.column!r} gives the label "
            f"{int(totals['clicks'].sum() > 0)} in every row, and a model needs both classes. "
            "If the log holds only positive events, use --label none."
        )
    for part, (events, clicks) in zip(PARTS, totals.to_numpy(), strict=True):
        if events == 0:
            by = columns.user if columns.positional else columns.time
            cause = f"column {by!r} has too few different values" if by else "it has too few rows"
            raise InputError(
                f"{name} cannot be split in three, because {cause}. Use a longer log, or give "
                "the held-out parts with --validation and --test."
            )
        # Leave-one-out holds out clicks, and only tasks that learn from clicks alone take it.
        if columns.label and clicks in (0, events) and not (part and by_last_clicks):
            raise InputError(
                f"{name}: column {columns.label.column!r} gives the label {int(clicks > 0)} in all "
                f"{events:,} rows of the {part} part, which needs both classes. Use a longer log, "
                "or change `split`."
            )
