"""Reading a time column, as microseconds since 1970 in UTC."""

import re
import warnings
from datetime import datetime, timezone

import numpy as np
import pandas as pd
from dateutil import parser

from tfattnrec.data.cells import CellError, read_text, refuse, to_numbers
from tfattnrec.protocol import to_microseconds

SECOND = 1_000_000

_PROBLEM = "a time is expected, such as 1700000000 or 2024-03-01T12:00:00Z"
_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?Z?"


def read_times(column: pd.Series) -> np.ndarray:
    """Unix times in any unit, datetimes, or dates as text. Text without a zone is UTC."""
    if column.dtype.kind == "M":
        refuse(column, column.isna().to_numpy(), _PROBLEM)
        return column.to_numpy("datetime64[us]").astype(np.int64)
    if not np.isnan(to_numbers(column.iloc[:1])[0]).all():
        return _from_numbers(column)
    return _from_text(column)


def _from_numbers(column: pd.Series) -> np.ndarray:
    numbers, _ = to_numbers(column)
    refuse(column, ~(np.abs(numbers) < 1e19), _PROBLEM)
    return to_microseconds(numbers)


def _from_text(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(read_text(column))
    text = pd.Series(distinct, dtype=object)
    if text.str.fullmatch(_ISO).all():
        try:
            return np.array(text.str.rstrip("Z"), "datetime64[us]").astype(np.int64)[codes]
        except ValueError:
            pass  # An impossible date, which the slow way below will point out.
    day_first = _is_day_first(column, text, codes)
    times = np.empty(len(text), np.int64)
    for code, cell in enumerate(text):
        try:
            times[code] = _parse(cell, day_first and bool(_NUMERIC_DATE.match(cell)))
        except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
            raise CellError(column, int(np.argmax(codes == code)), _PROBLEM) from None
    return times[codes]


def _is_day_first(column: pd.Series, text: pd.Series, codes: np.ndarray) -> bool:
    """Whether 03/04/2024 is in April. Some other date in the column has to settle that."""
    first, second = text.str.extract(f"^{_NUMERIC_DATE.pattern}").astype(float).to_numpy().T
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first == month_first:
        unsettled = ~np.isnan(first) & (first != second)
        problem = "the column does not show whether days or months come first. Write 2024-03-01"
        refuse(column, unsettled[codes], problem)
    return bool(day_first)


def _parse(cell: str, day_first: bool) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        moment, other = (
            parser.parse(cell, dayfirst=day_first, default=default)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    if moment != other:
        raise ValueError("Part of the date is missing.")
    return round(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() * SECOND)
