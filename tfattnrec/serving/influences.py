"""The named lists of an explanation, such as its friends, members, days or modalities."""

from collections.abc import Mapping
from typing import Any

from tfattnrec.protocol import NAMES


def named_lists(answer: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Takes them out of one row of an answer, in plain values.

    The output `friends_names` makes a list `friends`. The output of that name is its `attention`,
    and any `friends_x` is its `x`. A place without a name is empty.
    """
    lists, kinds = {}, [key.removesuffix(NAMES) for key in answer if key.endswith(NAMES)]
    # The model's sources, which have effects, come first.
    for kind in sorted(kinds, key=lambda kind: (f"{kind}_effect" not in answer, kind)):
        names = answer.pop(kind + NAMES)
        columns = {"attention": answer.pop(kind, [None] * len(names))}
        for key in sorted(key for key in answer if key.startswith(f"{kind}_")):
            columns[key.removeprefix(f"{kind}_")] = answer.pop(key)
        lists[kind] = [_row(name, columns, place) for place, name in enumerate(names) if name]
    return lists


def _row(name: str, columns: Mapping[str, list[Any]], place: int) -> dict[str, Any]:
    return {"name": name} | {key: values[place] for key, values in columns.items()}
