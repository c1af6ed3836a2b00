"""From the tensors that `explain` answers with to plain values, in the caller's own ids."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfattnrec.protocol import ABOVE, ABSENT, COUNTS, is_per_step
from tfattnrec.serving.influences import named_lists

Explanation = dict[str, Any]
"""`docs/explanations.md` lists its keys."""
_Row = dict[str, Any]


def explanation(request: Mapping[str, Any], outputs: Mapping[str, Any]) -> Explanation:
    """The first row of a request to `explain`, and of its answer."""
    asked, answer = first_row(request), first_row(outputs)
    result = _named(asked["item"], answer.pop("title", None)) | {"score": answer.pop("score")}
    if asked.get("time", ABSENT) != ABSENT:
        result["time"] = asked["time"]
    result["events"] = _events(asked, answer)
    if "history_session" in outputs:
        result["sessions"] = _sessions(result["events"])
    if "field_names" in answer:
        result |= _fields(answer)
    result |= named_lists(answer)
    titles = answer.pop(f"{ABOVE}_titles", None)
    if ABOVE in answer:
        weighed = zip(_items(asked, ABOVE, titles), answer.pop(ABOVE), strict=False)
        result["above"] = [item | {"attention": weight} for item, weight in weighed]
    if answer.get("seconds_since_click") == ABSENT:
        answer["seconds_since_click"] = None
    return result | dict(sorted(answer.items()))


def first_row(tensors: Mapping[str, Any]) -> _Row:
    """The axis of events comes first here, and last in the tensors."""

    def plain(values: np.ndarray) -> Any:
        if values.dtype.kind in "OS":
            return np.vectorize(_text, otypes=[object])(values).tolist()
        return values.T.tolist()

    return {name: plain(np.asarray(each)[0, ...]) for name, each in tensors.items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _named(item: str, title: str | None) -> _Row:
    return {"item": item} if title is None else {"item": item, "title": title or item}


def _items(asked: _Row, name: str, titles: list[str] | None) -> list[_Row]:
    items = asked.get(name, [])[: asked.get(COUNTS[name], 0)]
    return list(map(_named, items, titles or itertools.repeat(None)))


def _events(asked: _Row, answer: _Row) -> list[_Row]:
    events = _items(asked, "history", answer.pop("history_titles", None))
    given = {"label": asked.get("history_labels"), "time": asked.get("history_times")}
    columns = {key: values for key, values in given.items() if values and values[0] != ABSENT}
    columns["attention"] = answer.pop("attention", [None] * len(events))
    columns["effect"] = answer.pop("effect")
    for name in sorted(filter(is_per_step, answer)):
        columns[name.removeprefix("history_")] = answer.pop(name)
    if "session" in columns:
        columns["session"] = [number or None for number in columns["session"]]
    return [
        event | {key: values[step] for key, values in columns.items()}
        for step, event in enumerate(events)
    ]


def _sessions(events: list[_Row]) -> list[_Row]:
    members: dict[int, list[int]] = {}
    for step, event in enumerate(events):
        if event["session"]:
            members.setdefault(event["session"], []).append(step)
    return [
        {"session": n, "events": steps, "attention": sum(events[s]["attention"] for s in steps)}
        for n, steps in members.items()
    ]


def _fields(answer: _Row) -> _Row:
    names = answer.pop("field_names")
    fields = [{"field": name} for name in names]
    pairs: list[_Row] = [{"fields": list(pair)} for pair in itertools.combinations(names, 2)]
    for name, rows, key in (
        ("field_pairs", pairs, "attention"),
        ("pair_terms", pairs, "term"),
        ("field_terms", fields, "term"),
    ):
        for row, value in zip(rows, answer.pop(name, ()), strict=False):
            row[key] = value
    return {"fields": fields, "pairs": pairs}
