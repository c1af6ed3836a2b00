"""Attention recommenders for TensorFlow: from a raw event log to answers over gRPC."""

import importlib
from typing import TYPE_CHECKING, Any

from tfattnrec.errors import InputError, TrainingError
from tfattnrec.keras_version import select_keras_2

select_keras_2()

if TYPE_CHECKING:
    from tfattnrec import callbacks, layers, metrics, models, optimizers, plots, serving
    from tfattnrec.config import Config
    from tfattnrec.estimator import Estimator
    from tfattnrec.events import Events
    from tfattnrec.experiments import compare, tune
    from tfattnrec.export import publish, roll_back
    from tfattnrec.inspection import inspect
    from tfattnrec.schema import Schema

__all__ = [
    "Config",
    "Estimator",
    "Events",
    "InputError",
    "Schema",
    "TrainingError",
    "callbacks",
    "compare",
    "inspect",
    "layers",
    "metrics",
    "models",
    "optimizers",
    "plots",
    "publish",
    "roll_back",
    "serving",
    "tune",
]

_HOMES = {
    "Config": "config",
    "Estimator": "estimator",
    "Events": "events",
    "Schema": "schema",
    "compare": "experiments",
    "inspect": "inspection",
    "publish": "export",
    "roll_back": "export",
    "tune": "experiments",
}


def __getattr__(name: str) -> Any:
    """Import public names on first use, since TensorFlow takes seconds to load."""
    if name not in __all__:
        raise AttributeError(f"module 'tfattnrec' has no attribute {name!r}")
    module = importlib.import_module(f"tfattnrec.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
