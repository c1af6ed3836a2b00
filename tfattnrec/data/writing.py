"""Handing a user's rows back with our columns added."""

from typing import Any, TextIO

import numpy as np
import pandas as pd

from tfattnrec.data.cells import holds_lists
from tfattnrec.values import SEPARATOR

_FORMULA = r"^(?![+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?$)(?=[=+\-@\t\r])"


def with_columns(rows: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """A copy with more columns. One of the user's that has the same name is kept as `input_*`."""
    for name in columns:
        kept = name
        while kept in rows.columns:
            kept = f"input_{kept}"
        rows = rows.rename(columns={name: kept})
    return rows.assign(**columns)


def write_csv(rows: pd.DataFrame, destination: TextIO, with_header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [_as_safe_text(column) for _, column in rows.items()]
    header = with_header and _as_safe_text(pd.Series(rows.columns, dtype=object)).tolist()
    pd.concat(columns, axis=1).to_csv(destination, index=False, header=header, lineterminator="\n")


def _as_safe_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    text = column.astype(object).map(_joined if holds_lists(column) else str, na_action="ignore")
    return text.astype(object).fillna("").str.replace(_FORMULA, "'", regex=True)


def _joined(values: Any) -> str:
    return SEPARATOR.join(map(str, values))
