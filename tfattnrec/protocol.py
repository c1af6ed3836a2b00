"""What files, exports and clients must agree on: ids as text, input names and limits."""

import math
import numbers
import re
import unicodedata
from typing import Any, Literal

import numpy as np

from tfattnrec.errors import InputError

ABSENT = -1
"""Stands in a request for labels or times that the caller does not know."""

SEPARATOR = "|"
"""Joins the values of a multi-valued feature."""

WHOLE_FLOAT = r"^(-?[0-9]+)\.0$"
"""How pandas writes the whole numbers of a column that has a gap."""

RANK_INPUTS = {
    "candidates": ("string", 2),
    "candidate_count": ("int32", 1),
    "history": ("string", 2),
    "history_length": ("int32", 1),
    "history_labels": ("int32", 2),
    "history_times": ("int64", 2),
    "time": ("int64", 1),
    "user": ("string", 1),
}
"""The type and the number of axes of each input that every export's `rank` has."""

LIST_INPUTS = {"k": ("int32", 1), "exclude_seen": ("int32", 1)}
"""What `top_k` takes in place of candidates."""

ABOVE, ABOVE_COUNT = "items_above", "items_above_count"
PAGE_INPUTS = {ABOVE: ("string", 2), ABOVE_COUNT: ("int32", 1)}
"""The further inputs of a model whose log has slots: what is higher up on the same page."""

NEW, NEW_COUNT = "new_items", "new_items_count"
NEW_ITEM_INPUTS = {NEW: ("string", 2), NEW_COUNT: ("int32", 1)}
"""The further inputs of a model with item features: the ids whose features the request brings."""

MEMBERS, MEMBER_COUNT = "members", "member_count"
GROUP_INPUTS = {MEMBERS: ("string", 2), MEMBER_COUNT: ("int32", 1)}
"""The further inputs of a model of groups: the people to take in place of a stored group's."""

NAMES = "_names"
"""Ends the name of an output of `explain` that names friends, members, days or the like."""

COUNTS = {
    "candidates": "candidate_count",
    "history": "history_length",
    ABOVE: ABOVE_COUNT,
    NEW: NEW_COUNT,
    MEMBERS: MEMBER_COUNT,
}
"""Each list of ids in a request, and the input that says how many of a row's ids are real."""

MAX_SECONDS = 10**11
"""No log reaches the year 5138, so a larger Unix time is in a smaller unit."""

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
MANIFEST_SIGNATURE = "manifest"

# These hold for each row, so that requests which a server merges never break them together.
MAX_CANDIDATES = 20_000
MAX_HISTORY = 10_000
MAX_EXPLAINED = 1000
MAX_MEMBERS = 100
MAX_WIDTHS = {
    "candidates": MAX_CANDIDATES,
    "history": 100_000,
    ABOVE: 10_000,
    NEW: 25_000,
    MEMBERS: MAX_MEMBERS,
}
"""Of each list of ids in a request."""
DEFAULT_K, MAX_K = 10, 1000

MAX_LISTS = 1024
"""Rows of one `top_k` call. TensorFlow Serving's `max_batch_size` is below it by default."""
MAX_VALUES = 256
MAX_TEXT_BYTES = 100_000
"""What a text holds beyond them is not read."""
MAX_TEXTS, MAX_LABELS = 1024, 20
"""Rows of one call to a text model, and the labels that it answers each with."""
REVIEW_COUNTS = {"user_reviews": "user_review_count", "item_reviews": "item_review_count"}
"""The lists of texts that a request for a rating may bring, and the inputs with their lengths."""
MAX_MESSAGE_BYTES = 64 * 2**20

_RESERVED = re.compile(
    r"(user|item|candidate|history|time|label|score)s?|(history|lead|feature|sample)_.*"
    r"|candidate_count|item_counts|first_request|group|row|grade|given|clicks_only|part|period|chunk|step|since"
    r"|new_items(_.*)?|kept_negatives|logit_shift|members|member_count|sources"
    r"|items_above(_count)?|page_slot|is_target|earlier_(events|clicks)|k|exclude_seen|[^a-z].*"
)


def absent(dtype: str) -> str | float | int:
    """What stands for a value that a request leaves out, in an input of this type."""
    if dtype == "string":
        return ""
    return math.nan if dtype == "float32" else ABSENT


def input_name(column: str, per_event: bool = False) -> str:
    """A column's name in requests: one that TensorFlow accepts and that we do not use."""
    name = _escaped(column)
    if per_event:
        return f"history_feature_{name}"
    return f"feature_{name}" if _RESERVED.fullmatch(name) else name


def new_item_input(column: str) -> str:
    """The name of the input in which new items bring their values of an item feature."""
    return f"{NEW}_feature_{_escaped(column)}"


def _escaped(column: str) -> str:
    return re.sub(r"[^a-z0-9_]", lambda match: f"_{ord(match[0]):x}_", column.lower())


def is_per_step(name: str) -> bool:
    """Whether a request's input has a value for each event of the history."""
    return name.partition("_")[0] == "history" and name != "history_length"


def is_named_list(part: Any) -> bool:
    """Whether a part of an explanation lists some friends, members, days or the like."""
    return isinstance(part, list) and any(isinstance(row, dict) and "name" in row for row in part)


def broken_rule(error: str) -> str:
    """Of TensorFlow's long message, only what one of our checks on a request says."""
    check = re.search(r"assertion failed: \[(.*?)\]", error)
    return check[1] if check else error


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


def lower_is_better(metric: str) -> bool:
    return metric in ("log_loss", "ece", "rmse", "mse", "mae")


def merit(metric: str, value: float | None) -> float:
    """Higher for a better value, and lowest for one that is not defined."""
    return -math.inf if value is None else -value if lower_is_better(metric) else value
