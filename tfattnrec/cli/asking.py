"""The commands that ask a stored model: `recommend`, `explain` and `predict`."""

import csv
import json
import sys
from contextlib import suppress
from typing import Any

import click

from tfattnrec.cli.console import echo_explanation
from tfattnrec.cli.options import FILE_OPTIONS, all_of, assigned
from tfattnrec.errors import InputError
from tfattnrec.folders import local_path
from tfattnrec.protocol import DEFAULT_K

_PLOT_TYPES = (".png", ".svg", ".pdf")

_request_options = all_of(
    [
        click.argument("run"),
        click.option(
            "--history",
            default="",
            metavar="A,B,C",
            help="The user's items, oldest first, as one line of CSV: an id with a comma goes in "
            "double quotes.",
        ),
        click.option(
            "--history-labels", metavar="1,0,1", help="Without them, --history lists only clicks."
        ),
        click.option("--history-times", metavar="T,T,T", help="Unix times or ISO text."),
        click.option("--time", metavar="T", help="When the request is made."),
        click.option("--user", metavar="ID", help="The user's id, if known."),
        click.option(
            "--feature",
            "features",
            multiple=True,
            metavar="NAME=VALUE",
            help="A feature of the request, such as the device. Repeatable.",
        ),
        click.option(
            "--history-feature",
            "history_features",
            multiple=True,
            metavar="NAME=A,B,C",
            help="A value for each item of --history. Repeatable.",
        ),
        click.option("--above", metavar="A,B", help="The items above on the page, with --slot."),
        click.option("--members", metavar="A,B", help="The people of a group, in place of its id."),
    ]
)


@click.command()
@_request_options
@click.option("-k", type=int, default=DEFAULT_K, show_default=True, help="How many items.")
@click.option(
    "--exclude-seen/--include-seen",
    default=None,
    help="Whether the items of --history are left out.  [default: as in training]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not CSV.")
def recommend(run: str, k: int, exclude_seen: bool | None, as_json: bool, **flags: Any) -> None:
    """Print the best items for one user."""
    request = _request(**flags)
    from tfattnrec.data.writing import write_csv
    from tfattnrec.estimator import Estimator

    best = Estimator.load(run).recommend(k=k, exclude_seen=exclude_seen, **request)
    if as_json:
        click.echo(json.dumps(best.to_dict("records"), indent=2))
    else:
        write_csv(best, sys.stdout)


@click.command()
@click.option("--item", metavar="ID", help="The item whose score is explained.")
@click.option("--text", help="For a model of posts, in the place of an item and a history.")
@click.option("--label", metavar="NAME", help="The tag or class to explain.  [default: the best]")
@_request_options
@click.option("--plot", metavar="FILE", help="Also draw it, as a new PNG, SVG or PDF file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which has every level.")
def explain(
    run: str,
    item: str | None,
    text: str | None,
    label: str | None,
    plot: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Print why an item gets its score, or a text its label.

    An event's attention is the model's weight for it. Its effect is the score less the score
    without it.
    """
    parts, path = _request(**flags) | {"text": text, "label": label}, plot and local_path(plot)
    request = {name: part for name, part in parts.items() if part not in (None, {})}
    if path and (path.suffix.lower() not in _PLOT_TYPES or path.exists()):
        raise InputError(f"--plot must name a new {' or '.join(_PLOT_TYPES)} file, unlike {plot}.")
    from tfattnrec import plots
    from tfattnrec.estimator import Estimator

    explanation = Estimator.load(run).explain(item=item, **request)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        plots.of(explanation).savefig(path)
    if as_json:
        click.echo(json.dumps(explanation, indent=2))
    else:
        echo_explanation(explanation)


def _request(
    history: str,
    history_labels: str | None,
    history_times: str | None,
    time: str | None,
    user: str | None,
    features: tuple[str, ...],
    history_features: tuple[str, ...],
    above: str | None,
    members: str | None,
) -> dict[str, Any]:
    def numbers(line: str | None) -> list[Any] | None:
        return None if line is None else list(map(_number, _items(line)))

    per_event = assigned("--history-feature", history_features)
    return {
        "history": _items(history),
        "history_labels": numbers(history_labels),
        "history_times": numbers(history_times),
        "time": time and _number(time),
        "user": user,
        "features": {
            name: x.strip() or None for name, x in assigned("--feature", features).items()
        },
        "history_features": {
            name: [x or None for x in _cells(line)] for name, line in per_event.items()
        },
        "above": None if above is None else _items(above),
        "members": None if members is None else _items(members),
    }


def _cells(line: str) -> list[str]:
    rows = csv.reader(line.splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row]


def _items(line: str) -> list[str]:
    return list(filter(None, _cells(line)))


def _number(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


@click.command()
@click.argument("run")
@click.argument("data")
@click.option("--history", metavar="FILE", help="Earlier events, such as the training log.")
@click.option("--user", metavar="COLUMN", help="[default: as in training]")
@click.option("--item", metavar="COLUMN", help="[default: as in training]")
@click.option("--time", metavar="COLUMN", help="[default: as in training]")
@click.option("--session", metavar="COLUMN", help="Stands in for the user.")
@click.option("--label", metavar="COLUMN", help="[default: as in training]")
@click.option("--slot", metavar="COLUMN", help="[default: as in training]")
@click.option("--text", metavar="A,B", help="[default: as in training]")
@all_of(FILE_OPTIONS)
def predict(run: str, data: str, history: str | None, **columns: str | None) -> None:
    """Print the rows of DATA with a score each, as CSV.

    A row's history is its user's earlier rows that have a label, and those of --history.
    """
    from tfattnrec.data.writing import write_csv
    from tfattnrec.estimator import Estimator

    given = {role: name for role, name in columns.items() if name}
    write_csv(Estimator.load(run).predict(data, history, **given), sys.stdout)
