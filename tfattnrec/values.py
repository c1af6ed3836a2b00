"""One reading of ids, lists, texts and times, for files and for the client alike."""

import math
import numbers
import re
import unicodedata
from typing import Any, Literal

import numpy as np

from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_SECONDS, MAX_VALUES

SEPARATOR = "|"
"""Joins the values of a multi-valued feature."""

WHOLE_FLOAT = r"^(-?[0-9]+)\.0$"
"""How pandas writes the whole numbers of a column that has a gap."""


def as_id(value: Any) -> str:
    """An id as text, so that 12, 12.0, "12.0" and "12" are one id. A missing one is ""."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        text = value.strip()
        return re.sub(WHOLE_FLOAT, r"\1", text) if text.endswith(".0") else text
    if value is None:
        return ""
    if not isinstance(value, int | np.integer) and isinstance(value, numbers.Real):
        if math.isnan(value):
            return ""
        if float(value).is_integer():
            return str(int(float(value)))
    return str(value)


def join_values(values: Any, limit: int = MAX_VALUES) -> str:
    """A multi-valued cell, given as a list or as text with separators, as clean text."""
    if isinstance(values, str):
        values = values.split(SEPARATOR)
    elif isinstance(values, bytes) or not hasattr(values, "__iter__"):
        values = [values]
    ids = [text for text in map(as_id, values) if text]
    if any(SEPARATOR in text for text in ids):
        raise InputError(f"a value in a list may not contain {SEPARATOR!r}")
    if len(ids) > limit:
        raise InputError(f"it has {len(ids):,} values, and the limit is {limit}")
    return SEPARATOR.join(ids)


def join_texts(*cells: Any) -> str:
    """The cells of several text columns, such as a title and a body, as one text in NFC."""
    text = "\n".join(filter(None, map(as_id, cells)))
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def microseconds_per_unit(times: Any) -> np.ndarray:
    """Unix times show their unit by their size."""
    size = np.abs(times) / MAX_SECONDS
    return np.select([size < 1, size < 1e3, size < 1e6], [1e6, 1e3, 1], 1e-3)


DateNumbers = Literal["compact", "spreadsheet"]
"""Noon on 1 March 2024 is 20240301120000, or 45352.5. The day alone is 20240301, or 45352."""


def from_date_numbers(numbers: Any, style: DateNumbers) -> np.ndarray:
    """Unix seconds, and NaN for a number that is no such date from 1950 to 2099."""
    numbers = np.nan_to_num(np.asarray(numbers, float))
    if style == "spreadsheet":
        fits = (numbers >= 18_264) & (numbers < 73_051)
        return np.where(fits, np.round((numbers - 25_569) * 86_400), np.nan)
    numbers = numbers * np.select(
        [numbers < 1e8, numbers < 1e10, numbers < 1e12], [1e6, 1e4, 1e2], 1
    )
    fits = (numbers >= 1950e10) & (numbers < 2100e10) & (numbers % 1 == 0)
    digits = np.where(fits, numbers, 0).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in range(4, -1, -1))
    first = ((digits // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
    date = first.astype("M8[D]") + (day - 1)
    fits &= (month >= 1) & (month <= 12) & (date.astype("M8[M]") == first)
    fits &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(
        fits, date.astype(np.int64) * 86_400 + hour * 3600 + minute * 60 + second, np.nan
    )
