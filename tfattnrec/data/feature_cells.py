"""Reading a column as a feature or a target: values, tags, text, numbers or vectors."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.data.cells import as_values, code_text, code_texts, coded, each_distinct, refuse
from tfattnrec.data.numbers import read_numbers
from tfattnrec.errors import InputError
from tfattnrec.schema import TARGET, Feature
from tfattnrec.values import SEPARATOR, as_id, join_values

QUOTED_LIST = r"""\[['"]"""
"""How a list of strings begins when pandas writes it to CSV."""

_HASHES, _BETWEEN_TAGS = "#\uff03", f"{SEPARATOR},;\uff0c\uff1b\u3001"


def code_feature(column: pd.Series, feature: Feature) -> pd.Categorical:
    if feature.kind == "text":
        return code_texts([column])
    if feature.kind != "multi":
        return code_text(column)
    return coded(column, _as_tags if feature.role == TARGET else as_values)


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
    codes, vectors = each_distinct(column, _as_vector)
    return [vectors[code] for code in codes.tolist()]


def _as_tags(cell: Any) -> str:
    """From a list, a printed one, or `a, b`, `#a #b` and `<a><b>`. Each counts once."""
    if not isinstance(cell, str):
        tags = join_values(cell).split(SEPARATOR)
    elif listed := re.fullmatch(r"""\s*(?:[\[{]|\((?=['"]))(.*)[\]})]\s*""", cell, re.DOTALL):
        tags = as_values(f"[{listed[1]}]").split(SEPARATOR)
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
