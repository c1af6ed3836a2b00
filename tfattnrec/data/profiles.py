"""Profiles: how each span's values are spread, in few enough numbers to keep with a model."""

from collections import defaultdict

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec.data.log import ROWS_PER_TABLE, Log, from_column, is_missing
from tfattnrec.data.spans import Span
from tfattnrec.data.survey import Survey
from tfattnrec.data.witnesses import EventKeys, LowestKeys
from tfattnrec.protocol import SEPARATOR
from tfattnrec.schema import EVENT_SCOPES, Feature, Frozen

SAMPLED_EVENTS = 10_000
FREQUENT_VALUES = 50


class Spread(Frozen):
    missing: float
    shares: dict[str, float] = Field(default_factory=dict)
    """Of a text feature's frequent values, among the events that have any. Largest first."""
    quantiles: tuple[float, ...] = ()
    """Of a number, or of a vector's length."""


class Profile(Frozen):
    name: str
    events: int
    clicks: int
    users: int
    """Among the sampled events. One user's events are alike, so this says how sure a share is."""
    spreads: dict[str, Spread]
    """By column."""


class Profiler:
    """Takes `grouped` events in batches, and keeps a sample of each span in the window."""

    def __init__(self, log: Log) -> None:
        self._log, self._keys = log, EventKeys(log.columns)
        self._samples: dict[Span, LowestKeys] = defaultdict(lambda: LowestKeys(SAMPLED_EVENTS))
        self._totals: dict[Span, np.ndarray] = defaultdict(lambda: np.zeros(2, int))
        self.newest_time = 0

    def add(self, events: pd.DataFrame) -> None:
        span = self._log.span_of[events["row"].iloc[0] // ROWS_PER_TABLE]
        if span and span.use != "history":
            self._samples[span].add(events, self._keys(events))
            self._totals[span] += len(events), np.count_nonzero(events["label"])
            self.newest_time = max(self.newest_time, int(events["time"].max()))

    @property
    def late_time(self) -> int:
        """Near the newest time, but safe from the few events whose clocks run ahead."""
        return int(self._samples[self._log.spans[-1]].events["time"].quantile(0.99))

    def profiles(self, survey: Survey) -> tuple[Profile, ...]:
        """Oldest first."""
        catalogues = {"user": survey.users, "item": survey.items}
        ids = {scope: pd.Index(each.id_array(), object) for scope, each in catalogues.items()}
        fixed = {f: catalogues[f.scope].values(f) for f in survey.features if f.scope in catalogues}

        def values(events: pd.DataFrame, feature: Feature) -> np.ndarray:
            if feature.scope in EVENT_SCOPES:
                return from_column(events[feature.key], feature)
            return fixed[feature][ids[feature.scope].get_indexer(events[feature.scope])]

        return tuple(
            Profile(
                name=span.name,
                events=self._totals[span][0],
                clicks=self._totals[span][1],
                users=sample.events["group"].nunique(),
                spreads={f.column: _spread(values(sample.events, f), f) for f in survey.features},
            )
            for span, sample in sorted(self._samples.items(), key=lambda pair: pair[0].place)
        )


def _spread(values: np.ndarray, feature: Feature) -> Spread:
    missing = is_missing(values)
    present, share = values[~missing], round(missing.mean(), 4)
    if not len(present):
        return Spread(missing=share)
    if feature.is_text:
        texts = pd.Series(present)
        texts = texts.str.split(SEPARATOR).explode() if feature.kind == "multi" else texts
        counts = texts.value_counts().sort_index().nlargest(FREQUENT_VALUES)
        return Spread(missing=share, shares=(counts / len(present)).round(4).to_dict())
    if feature.shape:
        present = np.sqrt(np.nansum(present.reshape(len(present), -1).astype(float) ** 2, axis=1))
    quantiles = np.quantile(present, np.linspace(0.005, 0.995, 100), method="nearest")
    return Spread(missing=share, quantiles=quantiles.tolist())
