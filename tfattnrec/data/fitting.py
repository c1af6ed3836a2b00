"""Fitting a schema to statistics of the training part, from pandas or from TFX Transform."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.config import DataConfig
from tfattnrec.data.encoding import Lookup
from tfattnrec.data.feature_types import MAX_UNTYPED_CATEGORIES
from tfattnrec.data.links import before
from tfattnrec.data.listed import ids_in
from tfattnrec.data.log import from_column, text_columns
from tfattnrec.data.survey import Survey
from tfattnrec.data.tallies import Fold
from tfattnrec.data.words import word_lists
from tfattnrec.errors import InputError, suggest
from tfattnrec.schema import (
    EVENT_SCOPES,
    FIRST_ID,
    LISTED,
    TARGET,
    TOTALS,
    Catalogue,
    Feature,
    Schema,
    Table,
)
from tfattnrec.values import SEPARATOR

log = logging.getLogger(__name__)

Moments = tuple[np.ndarray, np.ndarray]
"""The mean and the variance of each component, over the values that are present."""


@dataclass(frozen=True)
class Statistics:
    """Taken once per training event."""

    counts: dict[str, pd.Series]
    """The events of each raw value, for `user`, `item` and each text feature of an event."""
    clicks: dict[str, pd.Series]
    grades: dict[str, pd.Series]
    """The sums for each `user` and `item`, as are the clicks."""
    moments: dict[str, Moments]
    """For `grade`, and for each numeric feature of an event."""


class StatisticsBuilder:
    """Takes the training events in batches. Its memory grows with their distinct values."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._numeric = [f for f in features if f.scope in EVENT_SCOPES and not f.is_text]
        self._totals = {
            key: Fold(lambda totals: totals.groupby(level=0, sort=False).sum())
            for key in text_columns(features)
        }
        self._moments: dict[str, list[tuple[np.ndarray, ...]]] = defaultdict(list)

    def add(self, events: pd.DataFrame) -> None:
        if events.empty:
            return
        for key, totals in self._totals.items():
            codes, distinct = pd.factorize(events[key])
            sums = [np.bincount(codes, each) for each in (None, events["label"], events["grade"])]
            index = pd.Index(np.asarray(distinct, object), object)
            totals.add(pd.DataFrame(np.stack(sums, axis=1).astype(np.int64), index, TOTALS))
        numbers = {f.key: from_column(events[f.key], f) for f in self._numeric}
        for key, values in (numbers | {"grade": events["grade"].to_numpy()}).items():
            present = np.sum(~np.isnan(values.reshape(len(values), -1)), axis=0)
            self._moments[key].append((present, *_moments(values, np.ones(len(values)))))

    def build(self) -> Statistics:
        totals = {key: fold.result() for key, fold in self._totals.items()}
        return Statistics(
            counts={key: each["events"] for key, each in totals.items()},
            clicks={key: totals[key]["clicks"] for key in ("user", "item")},
            grades={key: totals[key]["grades"] for key in ("user", "item")},
            moments={key: _pooled(batches) for key, batches in self._moments.items()},
        )


def fit_schema(survey: Survey, statistics: Statistics, config: DataConfig) -> Schema:
    buckets = hash_buckets(survey.features, config)
    catalogues = {
        "user": _counted(survey.users, statistics, "user"),
        "item": _counted(survey.items, statistics, "item"),
    }
    catalogues["member"] = _counted_by_groups(survey, catalogues["user"])
    features, tables = [], {}
    ids = [next((f for f in survey.features if f.scope == scope), None) for scope in catalogues]
    for feature in survey.features:
        # A user's or an item's feature occurs as often as its owner does.
        owners = catalogues.get(feature.scope)
        if feature.role == LISTED:
            features.append(feature)
        elif feature.is_text:
            counts = (
                pd.Series(owners.events, owners.values(feature))
                if owners
                else statistics.counts[feature.key]
            )
            if feature.kind == "categorical" and not feature.role and feature not in ids:
                _point_out_spellings(feature, counts.index.unique())
            if feature.scope == "item" and LISTED in statistics.counts:
                counts = _with_listed(counts, survey.items, statistics, config.min_count)
            tables[feature.key] = _table(feature, counts, config.min_count, buckets.get(feature))
            features.append(feature.model_copy(update={"table": feature.key}))
        else:
            mean, variance = (
                _moments(owners.values(feature), np.array(owners.events))
                if owners
                else statistics.moments[feature.key]
            )
            std = np.sqrt(np.maximum(variance, 0))
            std = np.where(std > 1e-6 * np.abs(mean), std, 1.0)
            fitted = {"mean": tuple(mean.tolist()), "std": tuple(std.tolist())}
            features.append(feature.model_copy(update=fitted))
    return Schema(
        split=survey.split,
        columns=survey.columns,
        features=tuple(features),
        tables=tables,
        users=catalogues["user"],
        items=catalogues["item"],
        grade_std=round(float(np.sqrt(statistics.moments["grade"][1][0])), 3),
        history_length=config.history_length,
        negatives=config.negatives,
        negative_sampling=config.negative_sampling,
        keep_negatives=config.keep_negatives,
        witnesses=survey.witnesses,
        giveaways=survey.giveaways,
        calendar=survey.calendar,
        members=catalogues["member"],
        groups=survey.groups,
        friends=survey.friends,
    )


def hash_buckets(features: Sequence[Feature], config: DataConfig) -> dict[Feature, int]:
    """The features that are to be hashed, with their numbers of buckets."""
    known = [
        feature.column
        for feature in features
        if feature.is_text and feature.role not in (TARGET, LISTED)
    ]
    wanted = {name.casefold(): count for name, count in config.hash_buckets.items()}
    for name in sorted(wanted.keys() - {column.casefold() for column in known}):
        raise InputError(
            f"`hash_buckets` names no categorical column {name!r}. {suggest(name, known)}"
        )
    return {f: wanted[f.column.casefold()] for f in features if f.column.casefold() in wanted}


def _counted(catalogue: Catalogue, statistics: Statistics, key: str) -> Catalogue:
    def per_id(counts: pd.Series) -> tuple[int, ...]:
        return tuple(counts.reindex(catalogue.id_array(), fill_value=0).astype(int).tolist())

    totals = (statistics.counts[key], statistics.clicks[key], statistics.grades[key])
    return catalogue.model_copy(update=dict(zip(TOTALS, map(per_id, totals), strict=True)))


def _point_out_spellings(feature: Feature, values: pd.Index) -> None:
    """An export cannot fold them, and in a code the case may matter. So they stay apart."""
    if len(values) <= MAX_UNTYPED_CATEGORIES:
        plain = pd.Index(values, object).str.normalize("NFKC").str.casefold().str.rstrip(".")
        for repeated in plain[plain.duplicated()][:1]:
            log.warning(
                "Column %r has values that look like one, and are taken for several: %s.",
                feature.column,
                ", ".join(map(ascii, sorted(values[plain == repeated]))),
            )


def _with_listed(
    counts: pd.Series, items: Catalogue, statistics: Statistics, enough: int
) -> pd.Series:
    """Lists repeat each click many times, so they count only as far as an item needs for a row."""
    lists = Counter(ids_in(statistics.counts[LISTED].index))
    return np.maximum(counts, [min(lists[each], enough) for each in items.ids])


def _counted_by_groups(survey: Survey, groups: Catalogue) -> Catalogue:
    members, links = survey.members, survey.groups
    if links is None:
        return members
    owners, others, _ = (before(links, survey.calendar.end) if survey.calendar else links).arrays()
    events = np.take(groups.events, owners - FIRST_ID)
    totals = np.bincount(others - FIRST_ID, events, len(members.ids)).astype(int)
    return members.model_copy(update={"events": tuple(totals.tolist())})


def _table(feature: Feature, counts: pd.Series, min_count: int, buckets: int | None) -> Table:
    frame = pd.DataFrame({"value": counts.index.to_numpy(object), "count": counts.to_numpy(int)})
    if feature.kind == "multi":
        frame = frame.assign(value=frame["value"].str.split(SEPARATOR)).explode("value")
    if feature.kind == "text":
        words = word_lists(frame["value"].to_numpy(), feature.words, feature.hashtags)
        frame = frame.assign(value=list(words)).explode("value").dropna()
    frame = frame[frame["value"] != ""].groupby("value", as_index=False)["count"].sum()
    if buckets:
        rows = Lookup(None, buckets)(tf.constant(frame["value"].to_numpy(object), tf.string))
        totals = np.bincount(rows.numpy() - FIRST_ID, frame["count"], minlength=buckets)
        return Table(values=None, counts=tuple(totals.astype(int).tolist()), width=feature.width)
    kept = frame[frame["count"] >= min_count].sort_values("count", ascending=False, kind="stable")
    return Table(
        values=tuple(kept["value"]), counts=tuple(kept["count"].tolist()), width=feature.width
    )


def _pooled(batches: Sequence[tuple[np.ndarray, ...]]) -> Moments:
    """From each batch's count, mean and variance."""
    counts, means, variances = np.swapaxes(batches, 0, 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    mean = (shares * means).sum(axis=0)
    return mean, (shares * (variances + (means - mean) ** 2)).sum(axis=0)


def _moments(values: np.ndarray, weights: np.ndarray) -> Moments:
    if values.ndim > 2:  # All components of an item are measured as one.
        values, weights = values.reshape(-1, values.shape[-1]), weights.repeat(values.shape[1])
    values = values.reshape(len(values), -1).astype(np.float64)
    weights = ~np.isnan(values) * weights[:, None]
    values, total = np.nan_to_num(values), np.maximum(weights.sum(axis=0), 1)
    mean = (weights * values).sum(axis=0) / total
    return mean, (weights * (values - mean) ** 2).sum(axis=0) / total
