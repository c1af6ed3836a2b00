"""Finding what a user did before an event. This is the only code that cuts histories."""

import numpy as np


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """For each position, where its run of equal keys begins."""
    positions = np.arange(len(keys[0]))
    changes = np.any([key != np.roll(key, 1) for key in keys], axis=0)
    return np.maximum.accumulate(np.where(changes, positions, 0))


class Histories:
    """An index over events that are sorted by group and then by time.

    A history holds the newest `length` clicks and the newest `length` non-clicks. They are cut
    apart because, at a low click rate, the newest events of either kind include no click.
    """

    def __init__(self, group: np.ndarray, time: np.ndarray, label: np.ndarray, length: int) -> None:
        self.group_start = run_starts(group)
        self.moment_start = run_starts(group, time)
        """An event's history ends here, so events at the same time never see each other."""
        self._length = length
        kinds = [label == kind for kind in (1, 0)]
        self._positions = [np.flatnonzero(is_kind) for is_kind in kinds]
        self._ranks = [np.cumsum(is_kind) - is_kind for is_kind in kinds]

    def counts(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clicks and the non-clicks of the group before each end, however old."""
        clicks, non_clicks = (ranks[ends] - ranks[self.group_start[ends]] for ranks in self._ranks)
        return clicks, non_clicks

    def members(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of an index into `ends` and the position of one event in that history."""
        owners, events = [], []
        for positions, ranks, count in zip(
            self._positions, self._ranks, self.counts(ends), strict=True
        ):
            owner, rank = expand_ranges(ranks[ends] - np.minimum(count, self._length), ranks[ends])
            owners.append(owner)
            events.append(positions[rank])
        return np.concatenate(owners), np.concatenate(events)

    def cut(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The events of all histories, each one's oldest first, and how many each has."""
        owners, events = self.members(ends)
        # Each kind's events are in order already, so this sort is a single merge.
        in_order = np.sort(owners << 32 | events, kind="stable") & 0xFFFFFFFF
        return in_order, np.bincount(owners, minlength=len(ends)).astype(np.int32)


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number in every range, each beside the index of its range."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(sizes.sum()) + (starts - (np.cumsum(sizes) - sizes))[owners]
