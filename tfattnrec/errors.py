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


def require_extras(**modules: str) -> None:
    """Each extra is given with a module that it brings. The error names those that are missing."""
    missing = [extra for extra, name in modules.items() if importlib.util.find_spec(name) is None]
    if missing:
        extras = ",".join(missing)
        raise InputError(
            f"This needs tfattnrec[{extras}]. Install it again with that, as in "
            f'`pip install ".[{extras}]"` in its clone or `pip install "FILE.whl[{extras}]"`.'
        )
