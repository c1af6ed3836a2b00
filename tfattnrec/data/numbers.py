"""Reading a column as numbers, in the ways that people and spreadsheets write them."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from tfattnrec.data.cells import distinct_text, refuse

MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}

# 1,234 is left out: its comma may as well group thousands.
_GROUPED = {
    r"[+-]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})": ",",
    r"[+-]?\d{1,3}(?:\.\d{3})+,(?:\d{1,2}|\d{4,})": r"\.",
    r"[+-]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?": "[ ']",
}
"""Numbers that can be read in only one way, each with its mark between thousands."""
_GROUPED_BY_POINT = r"[+-]?[1-9]\d{0,2}\.\d{3}"
_DECIMAL_COMMA = r"^([+-]?\d+),(\d{1,2}|\d{4,})$|^([+-]?0),(\d{3})$"


def to_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats (NaN if missing or unreadable), and which of them are unreadable."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    # Plain numbers, which most columns hold, are read far faster than one distinct cell at a time.
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        plain = pa.array(column, pa.string()).cast(pa.float64()).to_numpy()
        if np.isfinite(plain).all():
            return plain, np.zeros(len(column), bool)
    codes, text = distinct_text(column)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    odd = text[numbers.isna()].str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    for pattern, mark in _GROUPED.items():
        odd = odd.mask(odd.str.fullmatch(pattern), odd.str.replace(mark, "", regex=True))
    with_points = odd.str.replace(_DECIMAL_COMMA, r"\1\3.\2\4", regex=True)
    if (with_points != odd).any():  # Beside decimal commas, the point of 1.234 groups thousands.
        numbers[text.str.fullmatch(_GROUPED_BY_POINT)] = np.nan
        if not text.str.contains(".", regex=False).any():  # And the comma of 1,234 does not.
            with_points = with_points.str.replace(r"^([+-]?\d+),(\d{3})$", r"\1.\2", regex=True)
    numbers[odd.index] = pd.to_numeric(with_points, errors="coerce")
    unreadable = numbers.isna()
    unreadable[unreadable] = ~text[unreadable].str.lower().isin(MISSING_WORDS)
    return numbers.to_numpy()[codes], unreadable.to_numpy(bool)[codes]


def read_numbers(column: pd.Series) -> np.ndarray:
    numbers, unreadable = to_numbers(column)
    problem = "a finite number is expected, written like 1234.5 with no mark between thousands"
    refuse(column, unreadable | (np.abs(numbers) > 1e30), problem)
    return numbers


def read_weights(column: pd.Series) -> np.ndarray:
    weights = read_numbers(column)
    refuse(column, ~(weights >= 0), "a weight is a number that is 0 or more")
    return weights.astype(np.float32)


def read_places(column: pd.Series, rule: str) -> np.ndarray:
    numbers, _ = to_numbers(column)
    whole = (np.abs(numbers) < 2**31) & (numbers == np.round(numbers))
    refuse(column, ~whole, rule)
    return numbers.astype(np.int64)


def read_slots(column: pd.Series) -> np.ndarray:
    return read_places(column, "a slot is a whole number, with the lowest at the top of the page")
