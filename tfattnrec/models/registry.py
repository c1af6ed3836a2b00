"""One registration makes a model known to the estimator, command line, pipeline and tests."""

import functools
import importlib.metadata
import re
from collections.abc import Callable
from typing import TypeVar

from tfattnrec.backend import serializable
from tfattnrec.errors import InputError, suggest
from tfattnrec.tasks import Recommender

ModelClass = TypeVar("ModelClass", bound=type[Recommender])

_MODELS: dict[tuple[str, str], type[Recommender]] = {}
_OTHER_NAMES: dict[str, str] = {}


def register(name: str, also: str | None = None) -> Callable[[ModelClass], ModelClass]:
    """A class decorator. A name may be registered once for each task. `also` is a second name."""
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f"A model's name is lower case with hyphens, unlike {name!r}.")

    def add(model: ModelClass) -> ModelClass:
        holder = _MODELS.get((name, model.task_name), model)
        # The same class may come again, when a notebook cell is run twice.
        if (holder.__module__, holder.__qualname__) != (model.__module__, model.__qualname__):
            raise ValueError(f"The name {name!r} is taken by {holder.__qualname__}.")
        model.registered_name = name
        _MODELS[name, model.task_name] = serializable(model)
        _OTHER_NAMES.update({also: name} if also else {})
        return model

    return add


def registered() -> list[type[Recommender]]:
    _load_plugins()
    return sorted(_MODELS.values(), key=lambda model: str(model.registered_name))


def tasks_of(name: str) -> dict[str, type[Recommender]]:
    """The classes of that name by their tasks, in the order of their registration."""
    _load_plugins()
    name = _OTHER_NAMES.get(name, name)
    tasks = {key[1]: model for key, model in _MODELS.items() if key[0] == name}
    if not tasks:
        known = sorted({known for known, _ in _MODELS})
        raise InputError(f"Unknown model {name!r}. {suggest(name.lower(), known)}")
    return tasks


def get_model(name: str, task: str | None = None) -> type[Recommender]:
    """The class of that name: for `task`, or else for the task that it was first registered for."""
    tasks = tasks_of(name)
    if task is not None and task not in tasks:
        raise InputError(f"{name} has no task {task!r}. {suggest(task, tasks)}")
    return tasks[task or next(iter(tasks))]


def unique_name(model: type[Recommender]) -> str:
    """The model's name, followed by its task unless the name alone means this class."""
    name = model.label()
    return name if get_model(name) is model else f"{name}-{model.task_name}"


@functools.cache
def _load_plugins() -> None:
    """Other packages announce their models as entry points, so no config names code to run."""
    for entry_point in importlib.metadata.entry_points(group="tfattnrec.models"):
        entry_point.load()
