"""Profiles: how each span's values are spread, in few enough numbers to keep with a model."""

from collections import defaultdict

import numpy as np
import pandas as pd
from pydantic import Field

from tfattnrec.data.log import ROWS_PER_TABLE, Log, is_missing
from tfattnrec.data.spans import Span
from tfattnrec.data.survey import Survey
from tfattnrec.data.witnesses import EventKeys, LowestKeys
from tfattnrec.schema import LISTED, Feature, Frozen
from tfattnrec.values import SEPARATOR

SAMPLED_EVENTS = 10_000
FREQUENT_VALUES = 50


class Spread(Frozen):
    missing: float
    shares: dict[str, float] = Field(default_factory=dict)
    """Of a text feature's frequent values, among the events that have any. Largest first."""
    quantiles: tuple[float, ...] = ()
    """Of a number, or of the length of a vector or a text."""


class Profile(Frozen):
    name: str
    events: int
    click_rate: float
    """With the events' weights."""
    time: int
    """The median."""
    users: int
    """Among the sampled events. One user's events are alike, so this says how sure a share is."""
    spreads: dict[str, Spread]
    """By column."""


class Profiler:
    """Takes `grouped` events in batches, and keeps a sample of each span in the window."""

    def __init__(self, log: Log) -> None:
        self._log, self._keys = log, EventKeys(log)
        self._samples: dict[Span, LowestKeys] = defaultdict(lambda: LowestKeys(SAMPLED_EVENTS))
        self._totals: dict[Span, np.ndarray] = defaultdict(lambda: np.zeros(3))
        self.newest_time = 0

    def add(self, events: pd.DataFrame) -> None:
        span = self._log.span_of[events["row"].iloc[0] // ROWS_PER_TABLE]
        if span and span.use != "history":
            self._samples[span].add(events, self._keys(events))
            weights = events["sample_weight"].to_numpy(float)
            self._totals[span] += len(events), weights.sum(), weights @ events["label"].to_numpy()
            self.newest_time = max(self.newest_time, int(events["time"].max()))

    @property
    def late_time(self) -> int:
        """Near the newest time, but safe from the few events whose clocks run ahead."""
        return int(self._samples[self._log.spans[-1]].events["time"].quantile(0.99))

    def profiles(self, survey: Survey) -> tuple[Profile, ...]:
        """Oldest first."""

        def profile(span: Span) -> Profile:
            sample, (events, weights, clicks) = self._samples[span].events, self._totals[span]
            of_events = (
                feature
                for feature in survey.features
                if feature.scope != "member" and feature.role != LISTED
            )
            spreads = {f.column: _spread(survey.values(sample, f), f) for f in of_events}
            if weight := survey.columns.weight:
                spreads[weight] = Spread(missing=0, quantiles=_quantiles(sample["sample_weight"]))
            return Profile(
                name=span.name,
                events=events,
                click_rate=round(clicks / (weights or 1), 9),
                time=int(sample["time"].median()),
                users=sample["group"].nunique(),
                spreads=spreads,
            )

        return tuple(profile(span) for span in self._log.spans if span in self._samples)


def _spread(values: np.ndarray, feature: Feature) -> Spread:
    missing = is_missing(values)
    present, share = values[~missing], round(missing.mean(), 4)
    if not len(present):
        return Spread(missing=share)
    if feature.kind == "text":
        return Spread(missing=share, quantiles=_quantiles(np.array(list(map(len, present)))))
    if feature.is_text:
        texts = pd.Series(present)
        texts = texts.str.split(SEPARATOR).explode() if feature.kind == "multi" else texts
        counts = texts.value_counts().sort_index().nlargest(FREQUENT_VALUES)
        return Spread(missing=share, shares=(counts / len(present)).round(4).to_dict())
    if feature.shape:
        present = np.sqrt(np.nansum(present.reshape(len(present), -1).astype(float) ** 2, axis=1))
    return Spread(missing=share, quantiles=_quantiles(present))


def _quantiles(numbers: np.ndarray) -> tuple[float, ...]:
    return tuple(np.quantile(numbers, np.linspace(0.005, 0.995, 100), method="nearest").tolist())
