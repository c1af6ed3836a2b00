"""The command that shows what we understand of a log."""

import json
from collections.abc import Mapping
from typing import Any

import click

from tfattnrec.cli.console import echo_table, printable
from tfattnrec.cli.options import model_option, to_config, training_options


@click.command()
@model_option
@training_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(as_json: bool, **flags: Any) -> None:
    """Show how `train` would read and split the log DATA. It takes the same flags."""
    config = to_config(**flags)
    from tfattnrec import inspection

    found = inspection.inspect(config=config)
    if as_json:
        click.echo(json.dumps(found, indent=2, ensure_ascii=False))
    else:
        _echo(found)


def _echo(found: Mapping[str, Any]) -> None:
    from tfattnrec.schema import Giveaway

    columns = [
        [each["name"], each["role"] or "not used", each["type"] or "", each["example"]]
        for each in found["columns"]
    ]
    echo_table([["column", "role", "type", "example"], *([*map(printable, x)] for x in columns)], 4)
    click.echo(f"\nSplit {found['split']}:")
    keys = [key for key in found["parts"]["train"] if found[key] is not None]
    parts = found["parts"] | {"all": found}
    header = ["part", *(key.replace("_", " ") for key in keys)]
    echo_table([header, *([name, *(_cell(x[key]) for key in keys)] for name, x in parts.items())])
    click.echo()
    for kind, shares in found["new_in_test"].items():
        click.echo(
            f"{shares['ids']:.1%} of the test {kind} are new ({shares['rows']:.1%} of its rows)."
        )
    if lengths := dict(found["history_lengths"] or {}):
        empty, listed = lengths.pop("empty"), ", ".join(f"{k} {n:,}" for k, n in lengths.items())
        click.echo(f"Clicks before an event: {listed}. {empty:.1%} of the events have none.")
    for note in found["notes"]:
        click.echo(note)
    for each in map(dict, found["giveaways"]):
        is_feature = each.pop("is_feature")
        click.echo(f"\n{Giveaway(**each).warning(is_feature)}")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:.2%}"
