"""Checking and reading one argument of a request: a list, an id, a time or a feature's value."""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfattnrec.errors import InputError
from tfattnrec.protocol import MAX_SECONDS, MAX_TEXT_BYTES, MAX_WIDTHS
from tfattnrec.values import SEPARATOR, as_id, join_texts, join_values, microseconds_per_unit

Time = int | float | str | datetime | np.datetime64


def as_list(name: str, values: Any, length: int | None = None, beside: str = "") -> list[Any]:
    if isinstance(values, pd.DataFrame):
        raise InputError(f"{name} must be a list or one column, not a DataFrame.")
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {values!r}.")
    values = list(values)
    if length is not None and len(values) != length:
        raise InputError(f"{name} has {len(values)} values, but {beside} has {length}.")
    return values


def as_mapping(name: str, values: Any) -> Mapping[Any, Any]:
    if not isinstance(values, Mapping | pd.Series | None):
        raise InputError(f"{name} must be a dict, not a {type(values).__name__}.")
    return {} if values is None else dict(values.items())


def is_missing(value: Any) -> bool:
    return pd.isna(value) is True


def read_id(name: str, value: Any) -> str:
    if isinstance(value, str | bytes | int):
        return as_id(value)
    if isinstance(value, Iterable):
        raise InputError(f"An id in {name} must be text or a number, not {value!r}.")
    return "" if is_missing(value) else as_id(value)


def read_ids(name: str, values: Any, of_input: str) -> list[str]:
    values, limit = as_list(name, values), MAX_WIDTHS[of_input]
    if len(values) > limit:
        raise InputError(f"There are {len(values):,} ids in {name}, and the limit is {limit:,}.")
    return [read_id(name, value) for value in values]


def read_label(value: Any) -> int:
    if not isinstance(value, numbers.Real | np.bool_) or value not in (0, 1):
        raise InputError(f"history_labels must be 0 or 1, not {value!r}.")
    return int(value == 1)


def read_event_time(time: Time) -> int:
    return read_seconds("history_times", time)


def read_seconds(name: str, time: Any) -> int:
    seconds = math.nan
    if isinstance(time, str) and re.match(r"\s*\d{4}-\d\d-\d\d", time):
        with suppress(ValueError):
            time = pd.Timestamp(time)
    if is_missing(time):
        pass
    elif isinstance(time, datetime):
        seconds = time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp()
    elif isinstance(time, np.datetime64):
        seconds = time.astype("datetime64[s]").astype(np.int64)
    elif isinstance(time, numbers.Real) and math.isfinite(time):
        seconds = float(time) * float(microseconds_per_unit(float(time))) // 1_000_000
    if not abs(seconds) < MAX_SECONDS:
        raise InputError(f"{name} takes a Unix time or a datetime, or ISO text, not {time!r}.")
    return int(seconds)


def feature_reader(column: str, spec: tf.TensorSpec, kind: str, axes: int) -> Callable[[Any], Any]:
    """Turns one value of a feature into what its input holds."""
    shape, is_text = tuple(spec.shape[axes:]), spec.dtype == tf.string

    def read(value: Any) -> Any:
        if is_missing(value):
            return "" if is_text else np.full(shape, np.nan)
        if kind in ("categorical", "text"):
            text = read_id(f"feature {column!r}", value)
            return join_texts(text[:MAX_TEXT_BYTES]) if kind == "text" else text
        try:
            return join_values(value) if is_text else read_numbers(value, shape)
        except InputError as error:
            raise InputError(f"Feature {column!r}: {error}.") from None
        except (TypeError, ValueError, OverflowError):
            expected = f"{shape[-1]} numbers" if shape else "a number"
            if len(shape) > 1:
                expected = f"up to {shape[0]} lists of {expected}"
            raise InputError(f"Feature {column!r} must be {expected}, not {value!r}.") from None

    return read


def read_numbers(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(value.split(SEPARATOR) if isinstance(value, str) else value, np.float32)
    if len(shape) < 2:
        return array.reshape(shape)
    # An item may have fewer components than the most that one has.
    components = array.reshape(len(array), shape[1])
    return np.pad(components, [(0, shape[0] - len(array)), (0, 0)], constant_values=np.nan)
