"""The `pipeline` commands."""

from typing import Any

import click

from tfattnrec.cli.console import echo_figures, echo_metrics
from tfattnrec.cli.options import to_config, training_options
from tfattnrec.errors import TrainingError


@click.group()
def pipeline() -> None:
    """The TFX pipeline."""


@pipeline.command()
@training_options
@click.option("--root", required=True, metavar="DIR", help="Holds artifacts, metadata and models.")
def run(root: str, **flags: Any) -> None:
    """Run it here on the log DATA, and push to DIR/serving/NAME."""
    config = to_config(**flags)
    from tfattnrec.pipeline import run_locally

    outcome = run_locally(config, root)
    echo_metrics(config.model, outcome.metrics)
    click.echo()
    echo_figures("slice", outcome.slices)
    click.echo(f"\nThe run folder is {outcome.run_folder}", err=True)
    if outcome.pushed is None:
        raise TrainingError(f"The model was not pushed. {' '.join(outcome.objections)}")
    click.echo(f"Pushed {outcome.pushed}")
