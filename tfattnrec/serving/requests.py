"""From plain Python values to the inputs of an export's signatures, and back.

A request that fails a check in the export fails all that a server has merged with it. So whatever
the export would refuse is refused here first.
"""

import inspect
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import tensorflow as tf

from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import (
    ABOVE,
    ABSENT,
    COUNTS,
    GROUP_INPUTS,
    LIST_INPUTS,
    MAX_EXPLAINED,
    MAX_K,
    MAX_WIDTHS,
    MEMBERS,
    NEW,
    NEW_COUNT,
    NEW_ITEM_INPUTS,
    PAGE_INPUTS,
    RANK_INPUTS,
    absent,
    input_name,
    is_per_step,
    new_item_input,
)
from tfattnrec.serving.arguments import (
    Time,
    as_list,
    as_mapping,
    feature_reader,
    is_missing,
    read_event_time,
    read_id,
    read_ids,
    read_label,
    read_seconds,
)

Arrays = dict[str, np.ndarray]

_FIXED = RANK_INPUTS | PAGE_INPUTS | NEW_ITEM_INPUTS | GROUP_INPUTS | LIST_INPUTS
_FIXED |= {"item": ("string", 1)}
_PREFIXES = {
    "history_features": input_name("", per_event=True),
    "item_features": new_item_input(""),
}


class Recommendation(TypedDict):
    item: str
    score: float


class Requests:
    """Builds requests of one row. `Client.rank` documents their parts.

    Args:
        model: The model's name, for messages.
        inputs_with: Given an input that is wanted, it returns all that the model's `rank` takes.
            Only the model knows whether a 3 is an amount or a category.
        kind_of: The kind of the feature that such an input holds.
    """

    def __init__(
        self,
        model: str,
        inputs_with: Callable[[str], Mapping[str, tf.TensorSpec]],
        kind_of: Callable[[str], str],
    ) -> None:
        self._model, self._inputs_with, self._kind_of = model, inputs_with, kind_of

    def rank(self, candidates: Iterable[Any], **parts: Any) -> Arrays:
        items = read_ids("candidates", candidates, "candidates")
        if "" in items:
            raise InputError(f"The id of candidate {items.index('')} is missing.")

        def for_each(column: str, values: Any, read: Callable[[Any], Any]) -> list[Any]:
            return list(map(read, as_list(column, values, len(items), "candidates")))

        own = {"candidates": items, "candidate_count": len(items)}
        return self._arrays(own | self._common(for_each, **parts))

    def row(self, item: Any, **parts: Any) -> Arrays:
        """For the signatures that take one candidate, whose features are then single values."""
        if not (item := read_id("item", item)):
            raise InputError("The item's id is missing.")
        own = {"item": item}
        return self._arrays(own | self._common(lambda _, value, read: read(value), **parts))

    def explain(self, item: Any, **parts: Any) -> Arrays:
        request = self.row(item, **parts)
        if (length := request["history_length"][0]) > MAX_EXPLAINED:
            raise InputError(
                f"history has {length:,} events, and at most {MAX_EXPLAINED:,} can be explained. "
                "Send the newest."
            )
        return request

    def top_k(self, k: int, exclude_seen: bool | None, **parts: Any) -> Arrays:
        if not isinstance(k, numbers.Integral) or not 1 <= int(k) <= MAX_K:
            raise InputError(f"k must be a whole number from 1 to {MAX_K:,}, not {k!r}.")
        if exclude_seen not in (None, True, False):
            raise InputError(f"exclude_seen must be True or False, not {exclude_seen!r}.")

        def refuse(column: str, *_: Any) -> None:
            raise InputError(f"{column!r} is a feature of candidates, and a list has none.")

        own = {"k": int(k), "exclude_seen": ABSENT if exclude_seen is None else int(exclude_seen)}
        return self._arrays(own | self._common(refuse, **parts))

    def _common(
        self,
        of_candidates: Callable[[str, Any, Callable[[Any], Any]], Any],
        *,
        history: Iterable[Any] = (),
        user: Any = None,
        history_labels: Iterable[int] | None = None,
        history_times: Iterable[Time] | None = None,
        time: Time | None = None,
        features: Mapping[str, Any] | None = None,
        history_features: Mapping[str, Iterable[Any]] | None = None,
        item_features: Mapping[Any, Mapping[str, Any]] | None = None,
        above: Iterable[Any] | None = None,
        members: Iterable[Any] | None = None,
        **unknown: Any,
    ) -> dict[str, Any]:
        for name in unknown:
            known = inspect.getfullargspec(self._common).kwonlyargs
            raise InputError(f"A request has no part {name!r}. {suggest(name, known)}")
        history = as_list("history", history)
        count, labels = len(history), None
        if history_labels is not None:
            labels = list(
                map(read_label, as_list("history_labels", history_labels, count, "history"))
            )
        kept = _newest(count, labels)
        history = read_ids("history", [history[place] for place in kept], "history")
        # The server cannot batch an empty tensor, so an empty list is sent one step wide.
        inputs: dict[str, Any] = {
            "history": history or [""],
            "history_length": len(history),
            "user": read_id("user", user),
            "time": ABSENT if is_missing(time) else read_seconds("time", time),
        }

        def per_event(name: str, values: Any, read: Callable[[Any], Any], filler: Any) -> list[Any]:
            values = as_list(name, values, count, "history")
            return [read(values[place]) for place in kept] or [filler]

        if labels is not None:
            inputs["history_labels"] = per_event("history_labels", labels, int, 0)
        if history_times is not None:
            times = per_event("history_times", history_times, read_event_time, 0)
            if any(later < earlier for earlier, later in itertools.pairwise(times)):
                raise InputError("history_times must be in order, oldest first.")
            inputs["history_times"] = times
        inputs |= self._listed("above", above, ABOVE, "--slot")
        inputs |= self._listed("members", members, MEMBERS, "--members")
        for column, values in as_mapping("history_features", history_features).items():
            name = input_name(str(column), per_event=True)
            read = feature_reader(
                column, self._spec("history_features", column, name), self._kind_of(name), 2
            )
            inputs[name] = per_event(column, values, read, read(None))
        for column, value in as_mapping("features", features).items():
            name = input_name(str(column))
            spec, kind = self._spec("features", column, name), self._kind_of(name)
            if spec.shape.rank == 1 or spec.shape[1] is not None:
                inputs[name] = feature_reader(column, spec, kind, axes=1)(value)
            else:
                inputs[name] = of_candidates(
                    column, value, feature_reader(column, spec, kind, axes=2)
                )
        return inputs | self._new_items(as_mapping("item_features", item_features))

    def _listed(self, argument: str, values: Any, name: str, flag: str) -> dict[str, Any]:
        """A list of ids that only some models take."""
        if values is None:
            return {}
        if name not in self._inputs_with(name):
            raise InputError(
                f"{self._model} was trained without {flag}, so it takes no `{argument}`."
            )
        ids = read_ids(argument, values, name)
        return {name: ids or [""], COUNTS[name]: len(ids)}

    def _new_items(self, items: Mapping[Any, Any]) -> dict[str, Any]:
        if not items:
            return {}
        if NEW not in self._inputs_with(NEW):
            raise InputError(f"{self._model} has no item features, so it takes no item_features.")
        inputs: dict[str, Any] = {
            NEW: read_ids("item_features", list(items), NEW),
            NEW_COUNT: len(items),
        }
        readers = {}
        for place, (item, values) in enumerate(items.items()):
            for column, value in as_mapping(f"item_features[{item!r}]", values).items():
                name = new_item_input(str(column))
                if name not in readers:
                    spec = self._spec("item_features", column, name)
                    readers[name] = feature_reader(column, spec, self._kind_of(name), axes=2)
                    inputs[name] = [readers[name](None)] * len(items)
                try:
                    inputs[name][place] = readers[name](value)
                except InputError as error:
                    raise InputError(f"Item {item!r}: {error}") from None
        return inputs

    def _spec(self, argument: str, column: str, name: str) -> tf.TensorSpec:
        specs = self._inputs_with(name)
        if name in specs:
            return specs[name]
        arguments: dict[str, list[str]] = {}
        for key in sorted(specs.keys() - _FIXED.keys()):
            its = next((a for a, prefix in _PREFIXES.items() if key.startswith(prefix)), "features")
            arguments.setdefault(its, []).append(key.removeprefix(_PREFIXES.get(its, "feature_")))
        hint = (
            suggest(str(column), arguments[argument]) if argument in arguments else "It has none."
        )
        for other, columns in arguments.items():
            if input_name(str(column)).removeprefix("feature_") in columns:
                hint = f"It belongs in `{other}`."
        raise InputError(f"{self._model} takes no feature {column!r} in `{argument}`. {hint}")

    def _arrays(self, inputs: Mapping[str, Any]) -> Arrays:
        def dtype(name: str) -> tf.DType:
            return _FIXED[name][0] if name in _FIXED else self._inputs_with(name)[name].dtype

        return {
            name: np.array([value], tf.as_dtype(dtype(name)).as_numpy_dtype)
            for name, value in inputs.items()
        }


def stacked(rows: Sequence[Arrays], specs: Mapping[str, tf.TensorSpec]) -> Arrays:
    """Requests of one row as one request.

    It has every input, since defaults have one row and a batching server wants all alike. Each is
    as wide as its list of ids, so that what the server pads it with lies beyond every count.
    """

    def width(name: str) -> int:
        ids = "history" if is_per_step(name) else NEW if name.startswith(NEW) else name
        return max((row[ids].shape[1] for row in rows if ids in row), default=1)

    request = {}
    for name, spec in specs.items():
        shape = [len(rows), *(size or width(name) for size in spec.shape[1:])]
        request[name] = np.full(shape, absent(spec.dtype.name), spec.dtype.as_numpy_dtype)
        for place, row in enumerate(rows):
            if name in row:
                cells = (slice(place, place + 1), *map(slice, row[name].shape[1:]))
                request[name][cells] = row[name]
    return request


def recommendations(outputs: Mapping[str, Any]) -> list[Recommendation]:
    """The one list in an answer of `top_k`."""
    items, scores, count = (np.asarray(outputs[name])[0] for name in ("items", "scores", "count"))
    pairs = zip(items[:count], scores[:count].tolist(), strict=True)
    return [{"item": item.decode(), "score": score} for item, score in pairs]


def _newest(count: int, labels: list[int] | None) -> Sequence[int]:
    """The places of a history that is too long to send. No model reads any that are left out."""
    limit = MAX_WIDTHS["history"]
    if count <= limit or labels is None:
        return range(count)[-limit:]
    kinds = (np.flatnonzero(np.equal(labels, label))[-limit // 2 :] for label in (0, 1))
    return sorted(itertools.chain(*kinds))
