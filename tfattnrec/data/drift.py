"""Telling a broken span from the ordinary change between days."""

import itertools
import math
import re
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
MAX_STEPS_AHEAD = 30
"""A span may follow its neighbour by this many times the usual step."""
SIZE = "rows"
"""Stands for the size of a span in `may_drift`."""

_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:ids?)$|[a-z](Id|ID)s?$")


class Change(NamedTuple):
    size: float
    """Above 1, it is more than is allowed."""
    now: str
    before: str


class Rule(NamedTuple):
    column: str
    measure: Callable[[Profile, Profile], Change]
    knows: Callable[[Profile], bool] = lambda span: True
    may_cycle: bool = False
    """Whether it may be meant to differ from one span to the next, as the weekday is."""


Share = tuple[str, float, float]
"""What some events have in common, and their share in each of two spans."""


def check_drift(
    spans: Sequence[Profile], accepted: Sequence[Profile], columns: Columns, limits: PipelineConfig
) -> None:
    """Refuse a span in which a column is unlike that of every `accepted` span.

    A span that passes vouches for the later ones. With none accepted, all vouch for each other.
    """
    free = {name.casefold() for name in limits.may_drift}
    rules = [rule for rule in _rules(spans, columns, limits) if rule.column.casefold() not in free]
    passed = list(accepted)
    for span in (span for span in spans if span not in accepted):
        others = passed if accepted else [other for other in spans if other is not span]
        for rule in rules:
            if known := list(filter(rule.knows, others)):
                _check(span, known, rule)
        passed.append(span)
    newest_is_new = spans[-1] not in accepted
    if columns.has_clock and newest_is_new and str(columns.time).casefold() not in free:
        _check_step(spans, str(columns.time))


def _rules(spans: Sequence[Profile], columns: Columns, limits: PipelineConfig) -> Iterator[Rule]:
    if len(spans) > 1:
        yield Rule(SIZE, partial(_of_size, limits.max_size_change))
    for column in spans[0].spreads:
        holds_ids = column in (columns.user, columns.item) or _ID_NAME.search(column)
        for shares in (_empty, _crowding if holds_ids else _values):
            measure = partial(_of_shares, column, shares, limits.max_drift)
            yield Rule(column, measure, partial(_has, column), may_cycle=shares is _values)
    if columns.label:
        yield Rule(columns.label.column, partial(_of_click_rate, limits.max_rate_change))


def _check(span: Profile, others: Sequence[Profile], rule: Rule) -> None:
    nearest = min(reversed(others), key=lambda other: rule.measure(span, other).size)
    change = rule.measure(span, nearest)
    steps = [rule.measure(*pair).size > 1 for pair in itertools.pairwise(others)]
    cycles = rule.may_cycle and len(steps) > 1 and np.mean(steps) > 2 / 3
    if change.size > 1 and not cycles:
        what = "its size" if rule.column == SIZE else f"column {rule.column!r}"
        raise InputError(
            f"{span.name}: {what} has changed sharply. {change.now}, against {change.before} in "
            f"{nearest.name}, the most alike of the other spans. {_advice(rule.column)}"
        )


def _check_step(spans: Sequence[Profile], column: str) -> None:
    """Once a model of the far future was served, all true data would be a step back."""
    steps = np.diff([span.time for span in spans])
    if len(steps) > 1 and steps[-1] > MAX_STEPS_AHEAD * (usual := np.median(steps[:-1])):
        raise InputError(
            f"{spans[-1].name}: column {column!r} is {steps[-1] / usual:,.0f} times the usual step "
            f"ahead of {spans[-2].name}. {_advice(column)}"
        )


def _advice(column: str) -> str:
    return f"Mend the data or, if the change is real, list {column} in pipeline.may_drift."


def _has(column: str, span: Profile) -> bool:
    return column in span.spreads


def _of_size(allowed: float, span: Profile, other: Profile) -> Change:
    size = abs(math.log(span.events / other.events, allowed))
    return Change(size, f"It has {span.events:,} rows", f"{other.events:,}")


def _of_click_rate(allowed: float, span: Profile, other: Profile) -> Change:
    sizes = np.array([span.events, other.events])
    rates = (np.array([span.click_rate, other.click_rate]) * sizes + 0.5) / (sizes + 1)
    pooled = np.average(rates, weights=sizes)
    error = math.sqrt(pooled * (1 - pooled) * np.sum(1 / sizes))
    size = min(
        abs(math.log(rates[0] / rates[1], allowed)),
        abs(rates[0] - rates[1]) / (STANDARD_ERRORS * error),
    )
    return Change(size, f"Its click rate is {span.click_rate:.2%}", f"{other.click_rate:.2%}")


def _of_shares(
    column: str,
    shares: Callable[[Spread, Spread], Iterator[Share]],
    allowed: float,
    span: Profile,
    other: Profile,
) -> Change:
    """By the share of events that differs most between the two."""
    users = max(span.users, other.users)
    error = 0.5 * math.sqrt(1 / users + 1 / min(users, span.events, other.events))
    found = shares(span.spreads[column], other.spreads[column])
    what, now, before = max(found, key=lambda share: abs(share[1] - share[2]), default=("", 0, 0))
    size = abs(now - before) / max(allowed, STANDARD_ERRORS * error)
    return Change(size, f"It is {what} in {now:.0%} of the events", f"{before:.0%}")


def _empty(now: Spread, before: Spread) -> Iterator[Share]:
    yield "empty", now.missing, before.missing


def _crowding(now: Spread, before: Spread) -> Iterator[Share]:
    """Ids come and go, so only how far the events crowd on one of them is compared."""
    if now.shares and before.shares:
        yield "its most frequent id", max(now.shares.values()), max(before.shares.values())


def _values(now: Spread, before: Spread) -> Iterator[Share]:
    if now.shares and before.shares:
        for value in now.shares | before.shares:
            yield repr(value), now.shares.get(value, 0), before.shares.get(value, 0)
    if now.quantiles and before.quantiles:
        bounds = np.union1d(now.quantiles, before.quantiles)
        ours, theirs = (
            np.searchsorted(spread.quantiles, bounds, "right") / len(spread.quantiles)
            for spread in (now, before)
        )
        worst = np.abs(ours - theirs).argmax()
        yield f"at most {bounds[worst]:.6g}", ours[worst], theirs[worst]
