"""One module for each library, with a `Side` that `timing.worker` drives.

A side is built from a `Job`. `run(steps, after_step)` trains it, `test()` describes the result, and
`export()`, if it has one, writes a SavedModel and a request.
"""

import importlib.metadata
import platform
from collections.abc import Callable

AfterStep = Callable[[int], object]
"""It is given the number of steps so far."""


def versions(*packages: str) -> dict[str, str]:
    found = {package: importlib.metadata.version(package) for package in packages}
    return found | {"python": platform.python_version()}
