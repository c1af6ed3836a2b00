"""Telling a broken span from the ordinary change between days."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tfattnrec.config import PipelineConfig
from tfattnrec.data.profiles import Profile, Spread
from tfattnrec.errors import InputError
from tfattnrec.schema import Columns

STANDARD_ERRORS = 4
"""A difference within this many is put down to chance, however large it is."""


class Change(NamedTuple):
    size: float
    """Above 1, it is more than is allowed."""
    now: str
    before: str


Measure = Callable[[Profile, Profile], Change]


def check_drift(
    spans: Sequence[Profile], accepted: Sequence[Profile], columns: Columns, limits: PipelineConfig
) -> None:
    """Refuse a span in which a column is unlike that of every `accepted` span.

    A span that passes vouches for the later ones. With none accepted, all vouch for each other.
    """
    free = {name.casefold() for name in limits.may_drift}
    measures: dict[str, Measure] = {
        column: partial(_of_feature, column, _holds_ids(column, columns), limits.max_drift)
        for column in spans[0].spreads
    }
    if columns.label:
        measures[columns.label.column] = partial(_of_click_rate, limits.max_rate_change)
    passed = list(accepted)
    for span in (span for span in spans if span not in accepted):
        others = passed if accepted else [other for other in spans if other is not span]
        for column, measure in measures.items():
            known = [other for other in others if _has(other, column, columns)]
            if known and column.casefold() not in free:
                _check(span, known, column, measure)
        passed.append(span)


def _check(span: Profile, others: Sequence[Profile], column: str, measure: Measure) -> None:
    nearest = min(reversed(others), key=lambda other: measure(span, other).size)
    change = measure(span, nearest)
    # The day of the week, say, is meant to differ from one day to the next.
    steps = [measure(*pair).size > 1 for pair in itertools.pairwise(others)]
    if change.size > 1 and not (len(steps) > 1 and np.mean(steps) > 2 / 3):
        raise InputError(
            f"{span.name}: column {column!r} has changed sharply. {change.now}, against "
            f"{change.before} in {nearest.name}, the most alike of the other spans. Mend the data "
            f"or, if the change is real, list {column} in pipeline.may_drift."
        )


def _has(span: Profile, column: str, columns: Columns) -> bool:
    return column in span.spreads or bool(columns.label and column == columns.label.column)


def _holds_ids(column: str, columns: Columns) -> bool:
    return column in (columns.user, columns.item) or column.lower().endswith(("id", "ids"))


def _of_click_rate(allowed: float, span: Profile, other: Profile) -> Change:
    rates = [(each.clicks + 0.5) / (each.events + 1) for each in (span, other)]
    pooled = (span.clicks + other.clicks + 1) / (span.events + other.events + 2)
    error = math.sqrt(pooled * (1 - pooled) * (1 / span.events + 1 / other.events))
    size = min(
        abs(math.log(rates[0] / rates[1])) / math.log(allowed),
        abs(rates[0] - rates[1]) / (STANDARD_ERRORS * error),
    )
    now, before = (f"{each.clicks / each.events:.2%}" for each in (span, other))
    return Change(size, f"Its click rate is {now}", before)


def _of_feature(column: str, ids: bool, allowed: float, span: Profile, other: Profile) -> Change:
    """By the share of events that differs most between the two."""
    users = max(span.users, other.users)
    error = 0.5 * math.sqrt(1 / users + 1 / min(users, span.events, other.events))
    pairs = _shares(span.spreads[column], other.spreads[column], ids)
    what, now, before = max(pairs, key=lambda pair: abs(pair[1] - pair[2]))
    size = abs(now - before) / max(allowed, STANDARD_ERRORS * error)
    return Change(size, f"It is {what} in {now:.0%} of the events", f"{before:.0%}")


def _shares(now: Spread, before: Spread, ids: bool) -> Iterator[tuple[str, float, float]]:
    yield "empty", now.missing, before.missing
    if now.shares and before.shares and ids:
        # Ids come and go, so only how far the events crowd on one of them is compared.
        yield "its most frequent id", max(now.shares.values()), max(before.shares.values())
    elif now.shares and before.shares:
        for value in now.shares | before.shares:
            yield repr(value), now.shares.get(value, 0), before.shares.get(value, 0)
    elif now.quantiles and before.quantiles:
        bounds = np.union1d(now.quantiles, before.quantiles)
        below = [
            np.searchsorted(s.quantiles, bounds, "right") / len(s.quantiles) for s in (now, before)
        ]
        worst = np.abs(below[0] - below[1]).argmax()
        yield f"at most {bounds[worst]:.6g}", below[0][worst], below[1][worst]
