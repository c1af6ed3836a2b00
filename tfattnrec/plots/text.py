"""Users' text, numbers and times as short labels."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

_UNPRINTABLE = re.compile(
    # Controls but for white space, overrides of the direction, and what UTF-8 or XML forbids.
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "y": 365 * 86_400}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def label(text: object, width: int) -> str:
    """One line, about as wide as `width` Latin letters at most."""
    line = " ".join(printable(str(text)).split())
    ends = list(itertools.accumulate(map(_width, line)))
    if not ends or ends[-1] <= width:
        return line
    return line[: sum(end < width for end in ends)].rstrip() + "…"


def _width(character: str) -> float:
    if character in "MWmw@%" or unicodedata.east_asian_width(character) in "WF":
        return 1.8
    return 1.25 if character.isupper() else 1


def name_of(item: Mapping[str, Any]) -> str:
    """Of an event or a candidate: its title, or else its id."""
    return str(item.get("title") or item["item"])


def decimals(values: Iterable[float | None], digits: int = 2, at_least: int = 0) -> int:
    """The decimal places that give the largest of some values this many digits."""
    top = max((abs(value) for value in values if value and math.isfinite(value)), default=0.1)
    return min(max(digits - 1 - math.floor(math.log10(top)), at_least), 7)


def number(value: float | None, places: int | None = None, signed: bool = False) -> str:
    """With three digits, unless the decimal `places` are given. Zero has no sign."""
    if value is None or not math.isfinite(value):
        return "n/a"
    places = decimals([value], 3) if places is None else places
    value = round(value, places) or 0
    return f"{value:{'+' if signed and value else ''},.{places}f}".replace("-", "\N{MINUS SIGN}")


def percent(share: float, digits: int = 2) -> str:
    return f"{number(100 * share, decimals([100 * share or 100], digits))}%"


def duration(seconds: float) -> str:
    """In the largest unit of which there are two or more."""
    unit = next((unit for unit in reversed(UNITS) if seconds >= 2 * UNITS[unit]), "s")
    return f"{seconds / UNITS[unit]:,.0f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
