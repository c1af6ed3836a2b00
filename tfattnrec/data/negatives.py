"""Negatives for a log that holds only positive events."""

from collections.abc import Callable

import numpy as np

from tfattnrec.config import NegativeSampling
from tfattnrec.data.hashing import mix
from tfattnrec.errors import InputError
from tfattnrec.schema import FIRST_ID

_ATTEMPTS = 20


class NegativeSampler:
    """Draws among the items of the training part.

    A draw is a hash of its event, the seed and the epoch. It does not depend on the batch, the
    order of samples or the process, so the estimator and the pipeline draw the same negatives.
    """

    def __init__(
        self, item_events: np.ndarray, count: int, how: NegativeSampling, seed: int
    ) -> None:
        """`item_events` has the number of training events of each item in the catalogue."""
        trained = np.flatnonzero(item_events)
        self._pool = FIRST_ID + trained
        if len(trained) < 2:
            raise InputError("Negatives cannot be sampled: the training part has only one item.")
        popular = how == "popularity"
        weights = item_events[trained] if popular else np.ones_like(trained)
        self._bounds = np.cumsum(weights)
        self._count, self._seed = count, seed

    def draw(
        self,
        events: np.ndarray,
        positives: np.ndarray,
        is_seen: Callable[[np.ndarray], np.ndarray],
        epoch: int,
    ) -> np.ndarray:
        """Catalogue rows [B, K] for events [B], given as hashes, that `is_seen` does not reject."""
        keys = mix(events[:, None], np.arange(self._count), self._seed, epoch)
        picks, rejected = np.zeros(keys.shape, np.int64), np.ones(keys.shape, bool)
        for attempt in range(_ATTEMPTS):
            draws = mix(keys[rejected], attempt) % self._bounds[-1]
            picks[rejected] = np.searchsorted(self._bounds, draws, side="right")
            rejected = is_seen(self._pool[picks])
            if not rejected.any():
                break
        # A user may have seen nearly everything. Then any item will do but the positive itself.
        picks += self._pool[picks] == positives[:, None]
        return self._pool[picks % len(self._pool)]
