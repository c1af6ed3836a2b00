"""Reading a column by its role: as ids, labels, numbers, lists or vectors."""

import json
import operator
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from tfattnrec.columns import LISTS, printed_values
from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_VALUES, SEPARATOR, as_id, join_texts, join_values
from tfattnrec.schema import TARGET, Feature, Label

LABEL_WORDS = {
    **dict.fromkeys(["1", "+1", "1.0", "+1.0", "true", "t", "yes", "y"], 1),
    **dict.fromkeys(["0", "-1", "0.0", "-1.0", "false", "f", "no", "n"], 0),
}
MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
UNLABELLED = -1
QUOTED_LIST = r"""\[['"]"""
"""How a list of strings begins when pandas writes it to CSV."""

_HASHES, _BETWEEN_TAGS = "#\uff03", f"{SEPARATOR},;\uff0c\uff1b\u3001"
MAX_CELL = 1_000_000
"""In characters."""

_ROUNDED_ID = r"\d(?:[.,]\d+)?[eE]\+\d\d"
_MAY_CHANGE_AS_ID = r"^[^!-~]|[^!-~]$|\.0$"
# 1,234 is left out: its comma may as well group thousands.
_GROUPED = {
    r"[+-]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})": ",",
    r"[+-]?\d{1,3}(?:\.\d{3})+,(?:\d{1,2}|\d{4,})": r"\.",
    r"[+-]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?": "[ ']",
}
"""Numbers that can be read in only one way, each with its mark between thousands."""
_GROUPED_BY_POINT = r"[+-]?[1-9]\d{0,2}\.\d{3}"
_DECIMAL_COMMA = r"^([+-]?\d+),(\d{1,2}|\d{4,})$|^([+-]?0),(\d{3})$"


class CellError(Exception):
    """A cell that cannot be read. Only the caller knows which table it is in."""

    def __init__(self, column: pd.Series, position: int, problem: str) -> None:
        value = column.iloc[position]
        shown = "the cell is empty" if _is_blank(value) else f"found {str(value)[:80]!r}"
        super().__init__(
            f"row {column.index[position]}, column {column.name!r}: {shown}, but {problem}."
        )


@contextmanager
def cells_of(table_name: str) -> Iterator[None]:
    """Turn a bad cell into a message that says where it is."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{table_name}, {error}") from None


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise CellError(column, int(bad.argmax()), problem)


def holds_lists(column: pd.Series) -> bool:
    if column.dtype != object or infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return any(isinstance(cell, LISTS) for cell in column)


def read_ids(column: pd.Series, several: bool = False) -> np.ndarray:
    """With `several`, a cell may be a list of them, and is given as joined text."""
    return np.asarray(code_ids(column, several), object)


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the distinct texts, and those."""
    text = code_text(column)
    return text.codes, pd.Series(text.categories, dtype=object)


def code_text(column: pd.Series) -> pd.Categorical:
    """Each cell as an id; "" where it is empty."""
    if holds_lists(column):
        refuse(
            column,
            np.array([isinstance(x, LISTS) for x in column]),
            "a single value is expected, not a list",
        )
    if isinstance(column.dtype, pd.StringDtype) and not column.hasnans:
        codes, distinct = pd.factorize(column)
        is_short = (distinct.str.len() <= MAX_CELL).all()
        if (
            is_short and not distinct.str.contains(_MAY_CHANGE_AS_ID).any()
        ):  # Saves a call for each.
            return pd.Categorical.from_codes(codes, pd.Index(distinct.to_numpy(object), object))
    return coded(column, as_id)


def code_texts(columns: Sequence[pd.Series]) -> pd.Categorical:
    """The cells of each row, such as a title and a body, as one text."""
    return pd.Categorical(list(map(join_texts, *map(code_text, columns))))


def code_ids(column: pd.Series, several: bool = False) -> pd.Categorical:
    ids = coded(column, _as_ids) if several else code_text(column)
    refuse(column, ids == "", "every row needs an id")
    if (floats := _floats_in(column)) is not None:
        too_long = np.abs(floats) > 2.0 ** (np.finfo(floats.dtype).nmant + 1)
        refuse(column, too_long, "a float this large has lost digits. Read the column as text")
    if "+" in "".join(ids.categories):
        rounded = np.asarray(ids.categories.str.fullmatch(_ROUNDED_ID), bool)[ids.codes]
        refuse(column, rounded, "a spreadsheet has rounded this id. Save the column as text")
    return ids


def _floats_in(column: pd.Series) -> np.ndarray | None:
    """In their own precision, and with 0 for any other cell."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    if column.dtype.kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype), na_value=0)
    if column.dtype == object and infer_dtype(column) not in ("string", "integer", "empty"):
        return np.array([cell if isinstance(cell, float) else 0.0 for cell in column])
    return None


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


def read_labels(column: pd.Series, label: Label, required: bool = True) -> np.ndarray:
    """1 or 0 for each cell, or `UNLABELLED` for an empty one if labels are not required."""
    codes, text = distinct_text(column)
    blank = (text == "").to_numpy()[codes]
    if label.operator is None:
        labels = np.array([LABEL_WORDS.get(cell.lower(), -1) for cell in text], np.int8)[codes]
        refuse(
            column,
            (labels < 0) & ~blank,
            "a label is 0 or 1, true or false, or yes or no. To derive one, give a comparison "
            f'such as --label "{label.column}>=4" or --label "{label.column}==click"',
        )
        if (text == "0").any():
            problem = (
                f'other rows have 0, and a label has two values. Use --label "{label.column}>0"'
            )
            refuse(column, (text == "-1").to_numpy()[codes], problem)
    elif _is_number(str(label.value)):
        numbers = read_numbers(column)
        # As a float32, a rating of 3.3 is below the float64 3.3.
        floats = _floats_in(column)
        threshold = (float if floats is None else floats.dtype.type)(str(label.value))
        labels = COMPARISONS[label.operator](numbers, float(threshold))
        blank = np.isnan(numbers)
    else:
        labels = COMPARISONS[label.operator](text.str.lower(), str(label.value).lower())
        labels = labels.to_numpy(bool)[codes]
    if required:
        refuse(column, blank, "every row needs a label")
    return np.where(blank, UNLABELLED, labels).astype(np.int8)


def read_grades(column: pd.Series, label: Label) -> np.ndarray:
    """For a label like `rating>=4`, by how much each cell passes or fails: from 0 to 64.

    It is 32 at the threshold and grows like a logarithm, so that an outlier counts for little.
    Any other label has no grades, and gives zeros.
    """
    if label.operator not in (">", ">=", "<", "<="):
        return np.zeros(len(column), np.int8)
    threshold, direction = float(str(label.value)), 1 if ">" in label.operator else -1
    margins = (
        direction * np.nan_to_num(read_numbers(column) - threshold) / (abs(threshold) / 4 or 1)
    )
    return np.clip(32 + np.round(8 * np.arcsinh(margins)), 0, 64).astype(np.int8)


def parse_label(rule: str) -> Label:
    """`clicked` names a column, and `rating>=4` or `event==click` derives a label from one."""
    match = re.fullmatch(rf"(.+?)\s*({'|'.join(COMPARISONS)})\s*(.+)", rule.strip())
    if not match:
        return Label(column=rule)
    label = Label(column=match[1], operator=match[2], value=match[3].strip("'\""))
    is_equality = match[2] in ("=", "==", "!=") and match[3][0] not in "<>="
    if not is_equality and not _is_number(str(label.value)):
        raise InputError(f'Cannot read the label {rule!r}. Write it like "rating>=4".')
    return label


def code_feature(column: pd.Series, feature: Feature) -> pd.Categorical:
    if feature.kind == "text":
        return code_texts([column])
    if feature.kind != "multi":
        return code_text(column)
    return coded(column, _as_tags if feature.role == TARGET else _as_values)


def read_feature(column: pd.Series, feature: Feature) -> np.ndarray:
    """A feature's raw values: text, or float32 with NaN where one is missing."""
    if feature.is_text:
        return np.asarray(code_feature(column, feature), object)
    if feature.kind == "numeric":
        return read_numbers(column).astype(np.float32)
    vectors = read_vectors(column)
    sizes = np.array([len(vector) for vector in vectors])
    refuse(column, (sizes > 0) & (sizes != feature.size), f"{feature.size} numbers are expected")
    values = np.full((len(column), feature.size), np.nan, np.float32)
    values[sizes > 0] = np.reshape([v for v in vectors if len(v)], (-1, feature.size))
    return values


def read_targets(column: pd.Series, target: Feature) -> np.ndarray:
    """What a text task predicts. Only tags may be missing."""
    targets = read_feature(column, target)
    if target.kind != "multi":
        refuse(
            column,
            targets == "" if target.is_text else np.isnan(targets),
            "every row needs a label",
        )
    return targets


def read_vectors(column: pd.Series) -> list[np.ndarray]:
    codes, vectors = _each(column, _as_vector)
    return [vectors[code] for code in codes.tolist()]


def _as_values(cell: Any, limit: int = MAX_VALUES) -> str:
    if isinstance(cell, str) and (listed := re.fullmatch(r"\s*\[(.*)\]\s*", cell, re.DOTALL)):
        cell = printed_values(listed[1])
    return join_values(cell, limit)


def _as_ids(cell: Any) -> str:
    return _as_values(cell, limit=MAX_CELL)


def _as_tags(cell: Any) -> str:
    """From a list, a printed one, or `a, b`, `#a #b` and `<a><b>`. Each counts once."""
    if not isinstance(cell, str):
        tags = join_values(cell).split(SEPARATOR)
    elif listed := re.fullmatch(r"""\s*(?:[\[{]|\((?=['"]))(.*)[\]})]\s*""", cell, re.DOTALL):
        tags = _as_values(f"[{listed[1]}]").split(SEPARATOR)
        with suppress(ValueError, TypeError):  # JSON may escape its letters.
            tags = join_values(json.loads(f"[{listed[1]}]")).split(SEPARATOR)
    else:
        marks = {"#": _HASHES, "\uff03": _HASHES, "<": "<>"}.get(cell.strip()[:1], "")
        tags = (
            [] if cell.strip() in ("NULL", "\\N") else re.split(f"[{_BETWEEN_TAGS}{marks}]", cell)
        )
    return join_values(dict.fromkeys(as_id(tag.strip().lstrip(_HASHES)) for tag in tags))


def _as_vector(cell: Any) -> np.ndarray:
    if isinstance(cell, str):
        cell = re.findall(r"[^\s,;|\[\]()]+", cell)
    try:
        vector = np.array([] if cell is None else cell, np.float32)
    except (TypeError, ValueError):
        vector = np.array(np.inf)
    if vector.ndim != 1 or np.isinf(vector).any():
        raise InputError("a vector is a list of finite numbers, such as 0.1|0.2|0.3")
    return vector


def coded(column: pd.Series, read: Callable[[Any], str]) -> pd.Categorical:
    codes, texts = _each(column, read)
    merged, distinct = pd.factorize(np.array(texts, object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(distinct, object))


def _each(column: pd.Series, read: Callable[[Any], Any]) -> tuple[np.ndarray, list[Any]]:
    """Read each distinct value once, a missing one as None. Each cell gets its result's place."""
    if holds_lists(column):
        codes = np.where(column.isna(), -1, np.arange(len(column)))
        distinct = column.where(column.notna(), None)
    else:
        try:
            codes, distinct = pd.factorize(column.to_numpy() if column.dtype == object else column)
        except TypeError:
            nested = column.map(lambda cell: not isinstance(cell, Hashable)).to_numpy(bool)
            raise CellError(column, int(nested.argmax()), "a single value is expected") from None
    values = distinct.to_numpy(object) if isinstance(column.dtype, pd.StringDtype) else distinct
    results: list[Any] = []
    try:
        results.extend(map(read, map(_within_limit, values)))
    except InputError as error:
        raise CellError(column, int(np.argmax(codes == len(results))), str(error)) from None
    return codes, [*results, read(None)] if (codes < 0).any() else results


def _within_limit(cell: Any) -> Any:
    if isinstance(cell, str | bytes) and len(cell) > MAX_CELL:
        raise InputError(f"it has {len(cell):,} characters, and the limit is {MAX_CELL:,}")
    return cell


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) is not None


def _is_blank(value: Any) -> bool:
    return np.ndim(value) == 0 and (pd.isna(value) or str(value).strip() == "")
