"""The commands that make a model: `train`, and `models` and `components` before it."""

import inspect
import json
import shutil
from pathlib import Path
from typing import Any

import click

from tfattnrec.cli.console import echo_metrics, echo_table
from tfattnrec.cli.options import model_option, to_config, training_options
from tfattnrec.errors import InputError, require_extras
from tfattnrec.folders import local_path


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each model's options.")
def models(as_json: bool) -> None:
    """List the models."""
    from tfattnrec.models import registered

    entries: list[dict[str, Any]] = [
        {
            "name": model.registered_name,
            "task": model.task_name,
            "summary": str(inspect.getdoc(model)).partition("\n")[0],
            "options": model.Options().model_dump(mode="json"),
        }
        for model in registered()
    ]
    if as_json:
        click.echo(json.dumps(entries, indent=2))
    else:
        echo_table([[e["name"], e["task"], e["summary"]] for e in entries], text_columns=3)


@click.command()
@model_option
@training_options
@click.option("--out", required=True, metavar="RUN", help="The run folder to write.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier run in that folder.")
def train(out: str, overwrite: bool, **flags: Any) -> None:
    """Train, test and export a model on the log DATA.

    If it is stopped, the same command goes on from the last finished epoch.
    """
    config = to_config(**flags)
    from tfattnrec import devices, runs
    from tfattnrec.estimator import Estimator

    runs.check_destination(out, overwrite)
    estimator = Estimator(config=config).fit(checkpoints=(checkpoints := runs.checkpoints_of(out)))
    if not devices.is_chief(config):
        return
    estimator.save(out, overwrite)
    shutil.rmtree(checkpoints, ignore_errors=True)
    echo_metrics(config.model, estimator.metrics)
    click.echo(f"Saved the run in {out}. Its report is {Path(out, runs.REPORT)}", err=True)


@click.command()
@click.argument("folder")
@click.option(
    "--network",
    required=True,
    metavar="NAME|DIR",
    help="A vision model in a folder, or one to download, such as microsoft/resnet-50.",
)
@click.option("--out", required=True, metavar="FILE.parquet", help="The table to write.")
@click.option("--grid", default=3, show_default=True, help="Regions along each side of an image.")
@click.option("--frames", default=8, show_default=True, help="Frames taken from a video.")
@click.option("--width", default=64, show_default=True, help="Numbers for each component.")
@click.option("--item", default="item_id", show_default=True, help="The id column's name.")
def components(out: str, **settings: Any) -> None:
    """Make an item table for acf from the images and videos in FOLDER.

    Each file is named by its item's id. Give the table to `train` with --items.
    """
    path = local_path(out)
    if path.suffix != ".parquet" or path.exists():
        raise InputError(f"--out must name a new file that ends in .parquet, unlike {out}.")
    require_extras(media="transformers")
    from tfattnrec import media

    path.parent.mkdir(parents=True, exist_ok=True)
    table = media.components(**settings)
    table.to_parquet(path, index=False)
    click.echo(f"Wrote {len(table):,} components to {out}.", err=True)
