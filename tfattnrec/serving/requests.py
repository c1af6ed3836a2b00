"""From plain Python values to the inputs of an export's signatures, and back."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timezone
from typing import Any, TypedDict

import numpy as np
import tensorflow as tf

from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import (
    ABOVE,
    ABOVE_COUNT,
    ABSENT,
    LIST_INPUTS,
    MAX_K,
    PAGE_INPUTS,
    RANK_INPUTS,
    as_id,
    input_name,
    join_values,
    microseconds_per_unit,
)

Time = int | float | datetime | np.datetime64

_FIXED = RANK_INPUTS | PAGE_INPUTS | LIST_INPUTS


class Recommendation(TypedDict):
    item: str
    score: float


class Requests:
    """Builds requests of one row. `Client.rank` documents their parts.

    Args:
        model: The model's name, for messages.
        inputs_with: Given an input that is wanted, it returns all that the model's `rank` takes.
            Only the model knows whether a 3 is an amount or a category.
    """

    def __init__(
        self, model: str, inputs_with: Callable[[str], Mapping[str, tf.TensorSpec]]
    ) -> None:
        self._model, self._inputs_with = model, inputs_with

    def rank(self, candidates: Iterable[Any], **parts: Any) -> dict[str, tf.Tensor]:
        items = [as_id(item) for item in as_list("candidates", candidates)]
        own = {"candidates": items, "candidate_count": len(items)}
        return self._tensors(own | self._common(len(items), **parts))

    def top_k(self, k: int, exclude_seen: bool | None, **parts: Any) -> dict[str, tf.Tensor]:
        if not isinstance(k, numbers.Integral) or not 1 <= int(k) <= MAX_K:
            raise InputError(f"k must be a whole number from 1 to {MAX_K:,}, not {k!r}.")
        if exclude_seen not in (None, True, False):
            raise InputError(f"exclude_seen must be True or False, not {exclude_seen!r}.")
        own = {"k": int(k), "exclude_seen": ABSENT if exclude_seen is None else int(exclude_seen)}
        return self._tensors(own | self._common(None, **parts))

    def _common(
        self,
        candidates: int | None,
        *,
        history: Iterable[Any] = (),
        user: Any = None,
        history_labels: Iterable[int] | None = None,
        history_times: Iterable[Time] | None = None,
        time: Time | None = None,
        features: Mapping[str, Any] | None = None,
        history_features: Mapping[str, Iterable[Any]] | None = None,
        above: Iterable[Any] | None = None,
    ) -> dict[str, Any]:
        history = as_list("history", history)
        inputs: dict[str, Any] = {
            "history_length": len(history),
            "user": as_id(user),
            "time": ABSENT if time is None else _seconds(time),
        }

        def add_per_event(name: str, values: Any, read: Callable[[Any], Any], filler: Any) -> None:
            # The server cannot batch an empty tensor, so an empty history is sent one step wide.
            values = as_list(name, values, len(history), "history")
            inputs[name] = [read(value) for value in values] or [filler]

        add_per_event("history", history, as_id, "")
        if history_labels is not None:
            add_per_event("history_labels", history_labels, _label, 0)
        if history_times is not None:
            add_per_event("history_times", history_times, _seconds, 0)
        if above is not None:
            if ABOVE not in self._inputs_with(ABOVE):
                raise InputError(
                    f"{self._model} was trained without --slot, so it takes no `above`."
                )
            above = [as_id(item) for item in as_list("above", above)]
            inputs |= {ABOVE: above or [""], ABOVE_COUNT: len(above)}
        for column, values in (history_features or {}).items():
            name, spec = self._feature(column, per_event=True)
            read = _reader(column, spec, axes=2)
            add_per_event(name, values, read, read(None))
        for column, value in (features or {}).items():
            name, spec = self._feature(column, per_event=False)
            if spec.shape.rank == 1 or spec.shape[1] is not None:
                inputs[name] = _reader(column, spec, axes=1)(value)
            elif candidates is None:
                raise InputError(f"{column!r} is a feature of candidates, and a list has none.")
            else:
                values = as_list(column, value, candidates, "candidates")
                inputs[name] = list(map(_reader(column, spec, axes=2), values))
        return inputs

    def _feature(self, column: str, per_event: bool) -> tuple[str, tf.TensorSpec]:
        name = input_name(column, per_event)
        specs = self._inputs_with(name)
        if name not in specs:
            known = [key for key in specs if key not in _FIXED]
            hint = suggest(name, known) if known else "It takes none."
            raise InputError(f"{self._model} takes no feature {column!r} in requests. {hint}")
        return name, specs[name]

    def _tensors(self, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        def dtype(name: str) -> tf.DType:
            return _FIXED[name][0] if name in _FIXED else self._inputs_with(name)[name].dtype

        return {name: tf.constant([value], dtype(name)) for name, value in inputs.items()}


def recommendations(outputs: Mapping[str, Any]) -> list[Recommendation]:
    """The one list in an answer of `top_k`."""
    items, scores, count = (np.asarray(outputs[name])[0] for name in ("items", "scores", "count"))
    pairs = zip(items[:count], scores[:count].tolist(), strict=True)
    return [{"item": item.decode(), "score": score} for item, score in pairs]


def as_list(name: str, values: Any, length: int | None = None, beside: str = "") -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {values!r}.")
    values = list(values)
    if length is not None and len(values) != length:
        raise InputError(f"{name} has {len(values)} values, but {beside} has {length}.")
    return values


def _label(value: Any) -> int:
    if value not in (0, 1):
        raise InputError(f"history_labels must be 0 or 1, not {value!r}.")
    return int(value)


def _seconds(time: Time) -> int:
    if isinstance(time, datetime):
        return int(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp())
    if isinstance(time, np.datetime64):
        return int(time.astype("datetime64[s]").astype(np.int64))
    if not isinstance(time, numbers.Real) or not math.isfinite(time):
        raise InputError(f"A time must be a Unix time or a datetime, not {time!r}.")
    return int(float(time) * microseconds_per_unit(time) // 1_000_000)


def _reader(column: str, spec: tf.TensorSpec, axes: int) -> Callable[[Any], Any]:
    """Turns one value of a feature into what its input holds."""
    shape = tuple(spec.shape[axes:])

    def read(value: Any) -> Any:
        if spec.dtype == tf.string:
            return join_values(value)
        try:
            array = np.full(shape, np.nan) if value is None else np.array(value, np.float32)
            return array.reshape(shape).tolist()
        except (TypeError, ValueError):
            expected = f"{shape[0]} numbers" if shape else "a number"
            raise InputError(f"Feature {column!r} must be {expected}, not {value!r}.") from None

    return read
