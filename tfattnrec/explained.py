"""What the terminal and the plots both need to know of an explanation."""

from collections.abc import Mapping
from typing import Any


def is_named_list(part: Any) -> bool:
    """Whether a part of an explanation lists some friends, members, days or the like."""
    return isinstance(part, list) and any(isinstance(row, dict) and "name" in row for row in part)


def note_on_signs(explanation: Mapping[str, Any]) -> str:
    """DIN has no softmax, and a reader would take a negative weight for a lower score."""
    if not any((event.get("attention") or 0) < 0 for event in explanation.get("events", [])):
        return ""
    return "Of attention only the size counts: later layers may turn its sign."
