"""Reading a time column, as microseconds since 1970 in UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from tfattnrec.config import AUTO, FileConfig
from tfattnrec.data.cells import CellError, distinct_text, refuse
from tfattnrec.data.numbers import to_numbers
from tfattnrec.schema import Clock
from tfattnrec.values import DateNumbers, from_date_numbers, microseconds_per_unit

SECOND = 1_000_000
NOW = np.iinfo(np.int64).max
"""The time of a row that has none: after every event, but by how much is unknown."""

_PROBLEM = "a time is expected, such as 1700000000 or 2024-03-01T12:00:00Z"
_NUMERIC_DATE = re.compile(r"^(\d{1,2})[./-](\d{1,2})[./-](\d{2,4})\b")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?Z?"
_YEAR_1973, _YEAR_2200 = 1e8 * SECOND, 7.3e9 * SECOND


def find_clock(batches: Iterable[pd.Series], config: FileConfig) -> Clock:
    """What no single cell can tell, from all batches of a time column."""
    largest, is_counter, day_first = 0.0, False, set()
    styles: list[DateNumbers] = list(get_args(DateNumbers))
    first_numbers, is_compact, has_unix_times = None, set(), False
    for column in batches:
        if _is_numeric(column):
            numbers = np.abs(to_numbers(column)[0])
            numbers = numbers[np.isfinite(numbers)]
            is_compact.add(bool(np.isfinite(from_date_numbers(numbers, "compact")).all()))
            has_unix_times |= bool((numbers >= 1e9).all())
            styles = [
                each for each in styles if np.isfinite(from_date_numbers(numbers, each)).all()
            ]
            first_numbers = column if first_numbers is None else first_numbers
            times = numbers * microseconds_per_unit(numbers)
            largest = numbers.max(initial=largest)
            is_counter |= bool(((times < _YEAR_1973) | (times > _YEAR_2200)).any())
        elif column.dtype.kind != "M" and _iso_times(column) is None:
            first, second, third = _date_parts(distinct_text(column)[1])
            # In 23/11/14, the 23 may as well be the year.
            shown = {True: (first > 12) & (third > 31), False: second > 12}
            day_first |= {order for order, cells in shown.items() if cells.any()}
    day_first = day_first if config.date_order == AUTO else {config.date_order == "day-first"}
    if first_numbers is not None and is_counter and has_unix_times and len(is_compact) > 1:
        raise CellError(
            first_numbers, 0, "some files have Unix times and others dates like 20240301"
        )
    dates = None if first_numbers is None else _style(styles, first_numbers, config.time_format)
    return Clock(
        dates=dates,
        year_first=config.date_order == "year-first",
        unit=float(microseconds_per_unit(largest)) if is_counter and not dates else None,
        day_first=day_first.pop() if len(day_first) == 1 else None,
    )


def _style(fitting: list[DateNumbers], column: pd.Series, time_format: str) -> DateNumbers | None:
    if time_format != AUTO:
        return "spreadsheet" if time_format == "spreadsheet" else None
    if "spreadsheet" in fitting:
        problem = (
            "such numbers may be a spreadsheet's dates. Say what they are with --time-format "
            "spreadsheet or --time-format seconds"
        )
        raise CellError(column, 0, problem)
    return next(iter(fitting), None)


def read_times(column: pd.Series, clock: Clock) -> np.ndarray:
    """Unix times in any unit, datetimes, or dates as text. Text without a zone is UTC."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column), column.index, name=column.name)
    if column.dtype.kind == "M":
        refuse(column, column.isna().to_numpy(), _PROBLEM)
        return column.to_numpy("datetime64[us]").astype(np.int64)
    if not _is_numeric(column):
        times = _iso_times(column)
        return _from_text(column, clock) if times is None else times
    numbers, _ = to_numbers(column)
    if clock.dates:
        numbers, clock = from_date_numbers(numbers, clock.dates), Clock(unit=SECOND)
    times = numbers * (clock.unit or microseconds_per_unit(numbers))
    refuse(column, ~(np.abs(times) < 1e18), _PROBLEM)
    return np.round(times).astype(np.int64)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind != "M" and not np.isnan(to_numbers(column.iloc[:1])[0]).all()


def _iso_times(column: pd.Series) -> np.ndarray | None:
    """The fast way. It gives None for any other form, and for an impossible date."""
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        text = pa.array(column, pa.string())
        if pc.all(pc.match_substring_regex(text, f"^{_ISO}$"), skip_nulls=False).as_py():
            return pc.utf8_rtrim(text, "Z").cast(pa.timestamp("us")).to_numpy().astype(np.int64)
    return None


def _date_parts(text: pd.Series) -> np.ndarray:
    """The three numbers of dates like 03/04/2024, and NaN for any other text."""
    return text.str.extract(_NUMERIC_DATE).astype(float).to_numpy().T


def _from_text(column: pd.Series, clock: Clock) -> np.ndarray:
    codes, text = distinct_text(column)
    if (times := _iso_times(text)) is not None:  # Once rid of spaces.
        return times[codes]
    (first, second, third), day_first = _date_parts(text), clock.day_first
    if day_first is None:
        problem = (
            "the column does not show whether days or months come first. Say so with "
            "--date-order day-first, month-first or year-first"
        )
        refuse(column, (~np.isnan(first) & ((first != second) | (third <= 31)))[codes], problem)
    elif not clock.year_first:
        problem = f"{'days' if day_first else 'months'} are to come first"
        refuse(column, ((second if day_first else first) > 12)[codes], problem)
    times = np.empty(len(text), np.int64)
    for code, cell in enumerate(text):
        try:
            times[code] = _parse(
                cell, bool(day_first) and not np.isnan(first[code]), clock.year_first
            )
        except (ValueError, OverflowError):
            raise CellError(column, int(np.argmax(codes == code)), _PROBLEM) from None
    return times[codes]


def _parse(cell: str, day_first: bool, year_first: bool) -> int:
    moment, other = (
        parser.parse(cell, dayfirst=day_first, yearfirst=year_first, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if moment != other:
        raise ValueError("Part of the date is missing.")
    return round(moment.timestamp() * SECOND)


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError("A name such as CST stands for several zones.")
    return timezone(timedelta(seconds=offset or 0))
