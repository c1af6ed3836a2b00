"""A block: chunks in memory, indexed so that any batch of samples can be cut from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from tfattnrec.data.hashing import mix
from tfattnrec.data.histories import Histories, expand_ranges, run_starts
from tfattnrec.data.labels import UNLABELLED
from tfattnrec.data.negatives import NegativeSampler
from tfattnrec.data.times import NOW, SECOND
from tfattnrec.protocol import ABOVE, ABOVE_COUNT, ABSENT
from tfattnrec.schema import LISTED, Columns, Feature, Scope

Arrays = dict[str, np.ndarray]


class Block:
    """Methods take positions of events, and return the parts of a request under their names."""

    def __init__(
        self,
        chunks: pd.DataFrame,
        values: Mapping[str, np.ndarray],
        features: Sequence[Feature],
        history_length: int,
        has_slots: bool,
    ) -> None:
        """`values` has each event's `user`, `item` (as a catalogue row), features and any list."""
        self.chunks, self.values = chunks, values
        self.labels = chunks["label"].to_numpy(np.int32)
        self._features, self._history_length = features, history_length
        self._has_slots = has_slots
        self._clicks_only = chunks["clicks_only"].to_numpy(bool)
        self._chunk, self._time = chunks["chunk"].to_numpy(), chunks["time"].to_numpy()
        listed = np.where(self._clicks_only & (self.labels == 0), UNLABELLED, self.labels)
        self._histories = Histories(self._chunk, self._time, listed, history_length)
        targets = np.flatnonzero(chunks["is_target"])
        self.targets = targets[np.argsort(self.column("row", targets), kind="stable")]
        """The positions of the samples, in the order of the log's rows."""

    def column(self, name: str, events: np.ndarray) -> np.ndarray:
        return self.chunks[name].to_numpy()[events]

    def features(self, scope: Scope, events: np.ndarray) -> Arrays:
        return {f.key: self.values[f.key][events] for f in self._features if f.scope == scope}

    def request(self, targets: np.ndarray) -> Arrays:
        """All that is known before each target: its user, context, time, history and page."""
        return {
            "user": self.values["user"][targets],
            **self.features("context", targets),
            "time": _in_seconds(self._time[targets]),
            **self._history(targets),
            **(self._above(targets) if self._has_slots else {}),
        }

    def first_request(self, targets: np.ndarray) -> Arrays:
        """The time and history at the first target of each target's user."""
        history = self._cut(self._first_ends[self._starts[targets]])
        return {"time": _in_seconds(self.column("since", targets)), **history}

    def negatives(self, targets: np.ndarray, sampler: NegativeSampler, epoch: int) -> np.ndarray:
        """Catalogue rows [B, K] of items that are not in each target's chunk."""
        positives = self.values["item"][targets]
        events = mix(self.column("group", targets), self._time[targets], positives)
        return sampler.draw(events, positives, partial(self._has_seen, targets), epoch)

    def clicks_before(self, targets: np.ndarray) -> np.ndarray:
        return self.column("earlier_clicks", targets)

    def _history(self, targets: np.ndarray) -> Arrays:
        return self._cut(self._histories.moment_start[targets])

    def _cut(self, ends: np.ndarray) -> Arrays:
        steps, lengths = self._histories.cut(ends)
        per_step = {
            "history": self.values["item"][steps],
            "history_labels": self.labels[steps],
            "history_times": self._seconds[steps],
            **self.features("history", steps),
        }
        history = _padded(per_step, lengths)
        history["history_labels"][self._clicks_only[ends]] = ABSENT
        return {"history_length": lengths, **history}

    def _above(self, targets: np.ndarray) -> Arrays:
        """The nearest items in higher slots of each target's page, without their outcomes."""
        ends = self._slot_starts[targets]
        counts = np.minimum(ends - self._histories.moment_start[targets], self._history_length)
        _, events = expand_ranges(ends - counts, ends)
        items = _padded({ABOVE: self.values["item"][events]}, counts)
        return items | {ABOVE_COUNT: counts.astype(np.int32)}

    def _has_seen(self, targets: np.ndarray, items: np.ndarray) -> np.ndarray:
        pairs = self._starts[targets, None] << 32 | items
        nearest = np.searchsorted(self._pairs, pairs).clip(max=len(self._pairs) - 1)
        return self._pairs[nearest] == pairs

    @property
    def _starts(self) -> np.ndarray:
        return self._histories.group_start

    @cached_property
    def _slot_starts(self) -> np.ndarray:
        return run_starts(self._chunk, self._time, self.chunks["page_slot"].to_numpy())

    @cached_property
    def _seconds(self) -> np.ndarray:
        return self._time // SECOND

    @cached_property
    def _pairs(self) -> np.ndarray:
        return np.unique(self._starts << 32 | self.values["item"])

    @cached_property
    def _first_ends(self) -> np.ndarray:
        """At each chunk's start, the position of its first event that is not before `since`."""
        earlier = self._starts[self._time < self.chunks["since"].to_numpy()]
        return np.arange(len(self._starts)) + np.bincount(earlier, minlength=len(self._starts))


class ListedBlock(Block):
    """Each event brings its own history, which lists only clicks, without their times."""

    def first_request(self, targets: np.ndarray) -> Arrays:
        return {"time": _in_seconds(self._time[targets]), **self._history(targets)}

    def clicks_before(self, targets: np.ndarray) -> np.ndarray:
        return np.count_nonzero(self.values[LISTED][targets], axis=1)

    def _history(self, targets: np.ndarray) -> Arrays:
        lengths = self.clicks_before(targets).astype(np.int32)
        items = self.values[LISTED][targets, : lengths.max(initial=1)]
        return {
            "history_length": lengths,
            "history": items,
            "history_labels": np.full(items.shape, ABSENT, np.int32),
            "history_times": np.full(items.shape, ABSENT, np.int64),
        }

    def _has_seen(self, targets: np.ndarray, items: np.ndarray) -> np.ndarray:
        listed = (items[..., None] == self.values[LISTED][targets, None]).any(axis=-1)
        return listed | super()._has_seen(targets, items)


def block_of(
    chunks: pd.DataFrame,
    values: Mapping[str, np.ndarray],
    features: Sequence[Feature],
    history_length: int,
    columns: Columns,
) -> Block:
    kind = ListedBlock if columns.history else Block
    return kind(chunks, values, features, history_length, has_slots=columns.slot is not None)


def _in_seconds(times: np.ndarray) -> np.ndarray:
    return np.where(times == NOW, ABSENT, times // SECOND)


def _padded(per_step: Arrays, lengths: np.ndarray) -> Arrays:
    """From the steps of row after row to [B, T, ...], with zeros after each. T is at least 1."""
    mask = np.arange(lengths.max(initial=1), dtype=lengths.dtype) < lengths[:, None]
    padded = {name: np.zeros(mask.shape + x.shape[1:], x.dtype) for name, x in per_step.items()}
    for name, values in per_step.items():
        padded[name][mask] = values
    return padded
