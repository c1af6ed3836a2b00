"""The flags that describe a log and a training run, and the config that they add up to."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

import click

from tfattnrec.config import PATH_KEYS, Config, Settings, parse_value
from tfattnrec.errors import InputError

_FEATURE = "NAME[:TYPE[:WIDTH]]"


def setting(
    key: str, metavar: str | None = None, of: type[Settings] = Config, **options: Any
) -> Callable[[Any], Any]:
    """A flag with the setting's own description. If it is not given, the config's value holds."""
    field, flag = of.model_fields[key], key.replace("_", "-")
    text = str(field.description).replace("`", "")
    if options.get("multiple"):
        flag, text = options.pop("flag", flag.removesuffix("s")), f"{text} Repeatable."
    if get_origin(field.annotation) is Literal:
        options["type"] = click.Choice(get_args(field.annotation))
    if field.default not in (None, (), {}, "auto") and not options.get("is_flag"):
        text += f"  [default: {field.default}]"
    return click.option(f"--{flag}", key, metavar=metavar, help=text, **options)


model_option = setting("model", "NAME")

FILE_OPTIONS = [
    setting("encoding", "NAME"),
    setting("header", "A,B,C"),
    setting("date_order"),
    setting("time_format"),
]

_OPTIONS = [
    click.argument("data", required=False),
    click.option("--config", metavar="FILE", help="A YAML file of settings. Flags override it."),
    *(
        setting(key, "COLUMN")
        for key in ("user", "item", "time", "session", "label", "slot", "weight", "history_column")
    ),
    *FILE_OPTIONS,
    *(
        setting(f"{scope}features", _FEATURE, multiple=True)
        for scope in ("", "item_", "user_", "candidate_", "history_")
    ),
    setting("text", "A,B"),
    setting("domain", "COLUMN"),
    setting("target_domain", "NAME"),
    setting("text_encoder", "NAME|DIR"),
    setting("vectors", "COLUMN=FILE", multiple=True, flag="vectors"),
    setting("freeze_vectors", is_flag=True, default=None),
    *(setting(key, "FILE") for key in PATH_KEYS if key != "data"),
    setting("friend", "COLUMN"),
    setting("member", "COLUMN"),
    setting("window", "N", type=int),
    setting("warm_start", "RUN"),
    setting("task", "NAME"),
    *(setting(key, "N", type=int) for key in ("epochs", "batch_size", "seed")),
    click.option(
        "--set",
        "assignments",
        metavar="KEY=VALUE",
        multiple=True,
        help="Any key of the config, or option of the model. Repeatable.",
    ),
]


def all_of(options: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(options), command)


training_options = all_of(_OPTIONS)


def assigned(flag: str, assignments: Sequence[str]) -> dict[str, str]:
    """The texts of a repeatable flag that takes KEY=VALUE."""
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"{flag} takes KEY=VALUE, not {assignment!r}.")
    return {key.strip(): value for key, value in (each.split("=", 1) for each in assignments)}


def to_config(
    config: str | None, assignments: tuple[str, ...], local: bool = True, **flags: Any
) -> Config:
    changes = {key: value for key, value in flags.items() if value not in (None, ())}
    if "vectors" in changes:
        changes["vectors"] = assigned("--vectors", changes["vectors"])
    for key, value in assigned("--set", assignments).items():
        changes[key.replace("-", "_")] = parse_value(value)
    return (Config.load(config, local) if config else Config()).updated(changes)
