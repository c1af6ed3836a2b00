"""The flags that describe a log and a training run, and the config that they add up to."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from tfattnrec.config import Config, parse_value
from tfattnrec.errors import InputError

_FEATURE = "NAME[:TYPE[:WIDTH]]"

model_option = click.option(
    "--model", metavar="NAME", help="See `tfattnrec models`.  [default: din]"
)

FILE_OPTIONS = [
    click.option("--encoding", metavar="NAME", help="Of text files.  [default: utf-8]"),
    click.option("--header", metavar="A,B,C", help="The columns of a file that has no header row."),
    click.option(
        "--date-order",
        type=click.Choice(["day-first", "month-first", "year-first"]),
        help="For dates like 03/04/2024.  [default: as the column shows]",
    ),
    click.option(
        "--time-format",
        type=click.Choice(["seconds", "spreadsheet"]),
        help="Whether times like 45352.5 count seconds, or days as a spreadsheet does.",
    ),
]

_OPTIONS = [
    click.argument("data", required=False),
    click.option("--config", metavar="FILE", help="A YAML file of settings. Flags override it."),
    click.option("--user", metavar="COLUMN", help="[default: user_id, or group_id]"),
    click.option("--item", metavar="COLUMN", help="[default: item_id]"),
    click.option("--time", metavar="COLUMN", help="[default: timestamp]"),
    click.option(
        "--session", metavar="COLUMN", help="Stands in for the user.  [default: session_id]"
    ),
    click.option(
        "--label",
        metavar="COLUMN",
        help='A 0/1 column, a rule such as "rating>=4", or none. For a text model, the column '
        "of ratings, tags or classes.  [default: label, rating or tags]",
    ),
    click.option(
        "--slot", metavar="COLUMN", help="An impression's place on its page, for dstn's context."
    ),
    click.option("--weight", metavar="COLUMN", help="How much each row counts."),
    click.option(
        "--history-column", metavar="COLUMN", help="Lists each row's earlier items, oldest first."
    ),
    *FILE_OPTIONS,
    *(
        click.option(flag, key, metavar=_FEATURE, multiple=True, help=f"{meaning} Repeatable.")
        for flag, key, meaning in [
            ("--feature", "features", "Belongs to the request, as the device does."),
            ("--item-feature", "item_features", "Is fixed for each item, as its category is."),
            ("--user-feature", "user_features", "Is fixed for each user."),
            ("--candidate-feature", "candidate_features", "Belongs to one showing of an item."),
            ("--history-feature", "history_features", "Is known only once an event is past."),
        ]
    ),
    click.option("--text", metavar="A,B", help="The columns that a text is in.  [default: text]"),
    click.option("--domain", metavar="COLUMN", help="For classification.  [default: domain]"),
    click.option("--target-domain", metavar="NAME", help="The one that the model is for."),
    click.option(
        "--text-encoder",
        metavar="NAME|DIR",
        help="A pretrained network for deepclfm, which a name downloads.",
    ),
    click.option(
        "--vectors",
        multiple=True,
        metavar="COLUMN=FILE",
        help="Pretrained vectors to start a table from. Repeatable.",
    ),
    click.option("--freeze-vectors", is_flag=True, default=None, help="Keep them as they are."),
    click.option("--items", metavar="FILE", help="A table of item features."),
    click.option("--users", metavar="FILE", help="A table of user features."),
    click.option("--friends", metavar="FILE", help="A row for each user and one of their friends."),
    click.option("--friend", metavar="COLUMN", help="In that table.  [default: friend_id]"),
    click.option("--members", metavar="FILE", help="A row for each group and one of its members."),
    click.option(
        "--member", metavar="COLUMN", help="In that one.  [default: member_id or user_id]"
    ),
    click.option("--member-events", metavar="FILE", help="What members did by themselves."),
    click.option("--validation", metavar="FILE", help="[default: cut from DATA by time]"),
    click.option("--test", metavar="FILE", help="[default: cut from DATA by time]"),
    click.option(
        "--window",
        type=int,
        metavar="N",
        help="DATA has a file a day: use the newest N, and hold out the last.",
    ),
    click.option("--warm-start", metavar="RUN", help="Start from the weights of this run folder."),
    click.option("--task", metavar="NAME", help="For a model that has several."),
    click.option("--epochs", type=int, metavar="N", help="The most to train.  [default: 20]"),
    click.option("--batch-size", type=int, metavar="N", help="[default: by model and size of log]"),
    click.option("--seed", type=int, metavar="N", help="[default: 0]"),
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
