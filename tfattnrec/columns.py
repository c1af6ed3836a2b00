"""What the readers of files and the client must see alike in a table."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.errors import InputError
from tfattnrec.values import as_id

LISTS = (list, tuple, set, np.ndarray)
LIST_MARKS = "|,;^ []{}()"
"""Between the ids of a listed history, or round them."""


def folded(name: str) -> str:
    """The same for `User ID`, `userId` and `user_id`."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W\d_])", "", name)


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def printed_values(inside: str) -> list[str]:
    """Of a list as Python, NumPy or JSON prints it, less its brackets."""
    return ["".join(token) for token in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""", inside)]


def listed_ids(cell: Any, marks: str, padding: str | None = None) -> list[str]:
    """A history in one cell. `marks` are those of the `LIST_MARKS` that no item's id has."""
    if isinstance(cell, str):
        if quoted := re.fullmatch(r"""\s*[\[({](\s*['"].*)[\])}]\s*""", cell, re.DOTALL):
            cell = printed_values(quoted[1])
        elif cell.strip() in ("NULL", "\\N"):
            cell = []
        else:
            if cell.lstrip().startswith("[") and "." in cell:  # NumPy prints 10.0 as `10.`.
                cell = re.sub(r"(?<=\d)\.(?=[\s\]])", "", cell)
            cell = re.split(f"[{re.escape(marks)}\\n]", cell)
    ids = [each for each in map(as_id, cell if isinstance(cell, LISTS) else [cell]) if each]
    if "..." in ids:
        raise InputError("NumPy has cut this list short in printing it. Save it as Parquet")
    return [each for each in ids if each != padding]
