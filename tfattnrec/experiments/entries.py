"""What a comparison trains: the models that were asked for, and their twins without attention."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfattnrec.config import TRAINING_KEYS, Config, parse_value
from tfattnrec.errors import InputError
from tfattnrec.models import get_model
from tfattnrec.models.configured import resolved, untrained
from tfattnrec.models.registry import tasks_of
from tfattnrec.schema import Schema

OFF = "none"


@dataclass(frozen=True)
class Entry:
    name: str
    """Such as `din` or `din:attention=dot`."""
    config: Config
    """With the task and all options filled in, so that equal models have equal configs."""
    kind: Literal["model", "twin"] = "model"
    twin: str | None = None


def entries(models: str | Iterable[str], config: Config) -> list[Entry]:
    """`config` holds what the models share."""
    if isinstance(models, str):
        # The commas of `hidden_units=64,32` and `lists=[clicked,context]` part no models.
        models = re.split(r",(?![^\[]*\])(?!\s*\d)", models)
    asked = [_parsed(name) for name in models if name.strip()]
    if not asked:
        raise InputError("Name the models to compare, as in --models din,dien.")
    config = config.updated({"task": config.task or _common_task([model for model, _ in asked])})
    given = [_entry(model, changes, config) for model, changes in asked]
    for place, entry in enumerate(given):
        for earlier in (each for each in given[:place] if each.config == entry.config):
            raise InputError(f"{earlier.name} and {entry.name} are the same model.")
    return given


def with_twins(given: list[Entry], schema: Schema, add: bool = True) -> list[Entry]:
    """Each model that attends, followed by its twin if that is to be added and is not there."""
    found: list[Entry] = []
    for entry in given:
        if not untrained(entry.config, schema).attends:
            found.append(entry)
            continue
        name, changes = _parsed(entry.name)
        changes |= {key: OFF for key in entry.config.options if key.endswith("attention")}
        twin = replace(_entry(name, changes, entry.config), kind="twin")
        same = next((each for each in given + found if each.config == twin.config), None)
        if same or add:
            entry = replace(entry, twin=(same or twin).name)
        found += [entry, twin] if add and not same else [entry]
    return found


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """`din:attention=dot` as its model and the texts of its settings."""
    model, *assignments = (part.strip() for part in name.split(":"))
    changes = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"A model's options are written NAME:KEY=VALUE, unlike {name!r}.")
        changes[key.replace("-", "_")] = value
    return model, changes


def _parsed(name: str) -> tuple[str, dict[str, str]]:
    model, changes = split_name(name)
    for key in changes:
        if key.partition(".")[0] in Config.model_fields and key not in TRAINING_KEYS:
            raise InputError(
                f"All models are compared on the same samples and seeds, so {key!r} cannot be set "
                f"for {model} alone."
            )
    return model, changes


def _entry(model: str, changes: dict[str, str], config: Config) -> Entry:
    values: dict[str, Any] = {key: parse_value(text) for key, text in changes.items()}
    config = config.updated({"model": model, **values})
    name = ":".join([model, *(f"{key}={text}" for key, text in changes.items())])
    return Entry(name, resolved(config))


def _common_task(models: list[str]) -> str:
    """The first model's own, if all have it."""
    for task in tasks_of(models[0]):
        if all(task in tasks_of(model) for model in models):
            return task
    listed = ", ".join(f"{model} ({get_model(model).task_name})" for model in dict.fromkeys(models))
    raise InputError(f"Models are compared on one task, and these share none: {listed}.")
