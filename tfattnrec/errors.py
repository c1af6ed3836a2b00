"""Errors whose message is all that a user needs."""

import difflib
import importlib.util
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the user's data, settings or request."""


class TrainingError(RuntimeError):
    """Training gave no model that is fit to use."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else all of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(name, known, n=1, cutoff=0.7):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known[:40])}."


def require_extra(extra: str, module: str) -> None:
    """Name the extra to install if `module`, which it brings, is missing."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"This needs the {extra!r} extra. In a clone of tfattnrec, run `make setup` "
            f'or `pip install ".[{extra}]"`.'
        )
