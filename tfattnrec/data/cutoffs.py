"""Where a log is cut into parts and periods, given how many events each of its moments has."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tfattnrec.config import DataConfig
from tfattnrec.data import leave_one_out
from tfattnrec.data.log import PARTS, UNASSIGNED, Log
from tfattnrec.data.moments import Moments
from tfattnrec.data.times import SECOND
from tfattnrec.errors import InputError
from tfattnrec.schema import Calendar

logger = logging.getLogger(__name__)

PERIODS = 256
"""Training events are cut into this many periods, so that counts can be taken as of each."""
CALENDAR_HOURS = 10_000


class Cutoffs(NamedTuple):
    """`Survey` explains them."""

    sizes: tuple[int, int, int]
    cutoffs: tuple[int, int]
    periods: tuple[int, ...]
    calendar: Calendar | None


def find_cutoffs(
    moments: Mapping[int, Moments],
    log: Log,
    config: DataConfig,
    held_out_events: int,
    by_last_clicks: bool,
) -> Cutoffs:
    """`held_out_events` are those of a window's newest spans."""
    counts = {part: each.counts() for part, each in moments.items()}
    to_split, length = counts[UNASSIGNED]["events"], moments[UNASSIGNED].length
    if log.has_window:
        held_out = held_out_events / to_split.sum()
        cutoffs = _quantiles(to_split, length, 1 - held_out * np.array([1, 0.5]), distinct=True)
    elif isinstance(config.split, tuple):
        ends = _part_ends(config.split, log.parts, to_split.sum(), config.max_validation)
        cutoffs = _quantiles(to_split, length, ends, distinct=True)
    else:
        cutoffs = list(leave_one_out.CUTOFFS)
    every = pd.concat(counts.values())
    given, order = np.repeat(list(counts), list(map(len, counts.values()))), every.index
    parts = np.where(given == UNASSIGNED, np.searchsorted(cutoffs, order, side="right"), given)
    totals = every.groupby(parts).sum().reindex(range(len(PARTS)), fill_value=0)
    _check_parts(totals, log, by_last_clicks)
    if (
        log.columns.has_clock
        and not by_last_clicks
        and order[parts > 0].min() < order[parts == 0].max()
    ):
        logger.warning(
            "Some held-out events are older than some training events. The model learns from "
            "their future, so its metrics will be better than in production."
        )

    training = to_split[to_split.index < cutoffs[0]]
    periods = _quantiles(training, length, np.arange(1, PERIODS) / PERIODS)
    return Cutoffs(
        tuple(totals["events"].tolist()),
        (cutoffs[0], cutoffs[1]),
        tuple(sorted(set(periods))),
        _calendar(training.index.to_numpy() + length - 1) if log.columns.has_clock else None,
    )


def _calendar(moments: np.ndarray) -> Calendar:
    seconds = moments // SECOND
    hours = np.unique((seconds[-1] - seconds) // 3600)[:CALENDAR_HOURS]
    return Calendar(end=seconds[-1], hours=tuple(hours.tolist()))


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


def _quantiles(
    counts: pd.Series, length: int, shares: np.ndarray, distinct: bool = False
) -> list[int]:
    """For each share, the moment that comes nearest to having that share of events before it.

    `length` is that of a moment. With `distinct`, each part that has a share gets a moment, if
    there are enough of them.
    """
    moments = np.append(counts.index, counts.index[-1] + length)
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
    columns = log.columns
    name = "The window" if log.has_window else log.tables[0].name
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
