"""Reading a column as labels, or deriving them from it by a comparison."""

import operator
import re

import numpy as np
import pandas as pd

from tfattnrec.data.cells import distinct_text, floats_in, refuse
from tfattnrec.data.numbers import read_numbers
from tfattnrec.errors import InputError
from tfattnrec.schema import Label

LABEL_WORDS = {
    **dict.fromkeys(["1", "+1", "1.0", "+1.0", "true", "t", "yes", "y"], 1),
    **dict.fromkeys(["0", "-1", "0.0", "-1.0", "false", "f", "no", "n"], 0),
}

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
        floats = floats_in(column)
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


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) is not None
