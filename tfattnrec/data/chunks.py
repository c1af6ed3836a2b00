"""Chunks: bounded stretches of one user's events, each with the earlier events that it needs.

A chunk stands alone, so chunks can be stored, shuffled and streamed in any order.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfattnrec.data.hashing import hash_text
from tfattnrec.data.histories import Histories, expand_ranges, run_starts
from tfattnrec.data.log import BEFORE_WINDOW
from tfattnrec.schema import EVENT_SCOPES, Columns, Feature

CHUNK_EVENTS = 512


def sort_events(
    events: pd.DataFrame, features: Sequence[Feature], columns: Columns
) -> pd.DataFrame:
    """Sort by group, time and slot. Content breaks ties, so the order of rows never matters."""
    hashable = [f.key for f in features if f.scope in EVENT_SCOPES and f.kind != "vector"]
    content = pd.util.hash_pandas_object(events[["item", "label", *hashable]], index=False)
    # Within a slot, the item decides first, so that outcomes cannot change what stands above.
    page = [hash_text(events["item"]), events["page_slot"]] if columns.slot else []
    order = np.lexsort((events["row"], content, *page, events["time"], events["group"]))
    return events.iloc[order].reset_index(drop=True)


def part_chunks(events: pd.DataFrame, part: int, history_length: int) -> pd.DataFrame:
    """The chunks of one part of sorted events. Training never sees the held-out parts."""
    visible = events[events["part"].isin([BEFORE_WINDOW, 0])] if part == 0 else events
    return make_chunks(visible, (visible["part"] == part).to_numpy(), history_length)


def make_chunks(events: pd.DataFrame, is_target: np.ndarray, history_length: int) -> pd.DataFrame:
    """Sorted events, regrouped into chunks in which each target appears as a target once.

    The result gains these columns:
        chunk: equal for the events of one chunk.
        is_target: whether the event is a sample, or only history.
        since: the time of the user's first target. The chunk holds that one's history too.
        earlier_events, earlier_clicks: the user's totals before this event.
    """
    group, time = events["group"].to_numpy(), events["time"].to_numpy()
    histories = Histories(group, time, events["label"].to_numpy(), history_length)

    targets = np.flatnonzero(is_target)
    openers = targets[run_starts(group[targets])]
    starts = np.unique(run_starts(openers, (targets - openers) // CHUNK_EVENTS))
    first, opener = targets[starts], openers[starts]
    last = targets[np.append(starts, len(targets))[1:] - 1]

    lead_in_ends = (histories.moment_start[opener], histories.moment_start[first], first)
    pairs = [expand_ranges(first, last + 1), *map(histories.members, lead_in_ends)]
    # What stands above the first target's slot, and above the next slot.
    for end in (run_starts(group, time, events["page_slot"].to_numpy())[first], first):
        start = np.maximum(histories.moment_start[first], end - history_length)
        pairs.append(expand_ranges(start, end))
    keys = np.unique(np.concatenate([chunk * len(events) + event for chunk, event in pairs]))
    chunk, event = np.divmod(keys, max(1, len(events)))

    clicks, non_clicks = histories.counts(histories.moment_start[event])
    return (
        events.iloc[event]
        .reset_index(drop=True)
        .assign(
            chunk=chunk,
            is_target=is_target[event] & (event >= first[chunk]),
            since=time[opener][chunk],
            earlier_events=clicks + non_clicks,
            earlier_clicks=clicks,
        )
    )
