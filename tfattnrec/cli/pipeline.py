"""The `pipeline` commands."""

from typing import Any

import click

from tfattnrec.cli import kubeflow
from tfattnrec.cli.console import echo_figures, echo_metrics
from tfattnrec.cli.options import model_option, to_config, training_options


@click.group(commands=[kubeflow.compile_, kubeflow.submit, kubeflow.node])
def pipeline() -> None:
    """The TFX pipeline."""


@pipeline.command()
@model_option
@training_options
@click.option("--root", required=True, metavar="DIR", help="Holds artifacts, metadata and models.")
def run(root: str, **flags: Any) -> None:
    """Run it here on the log DATA, and push to DIR/serving/NAME."""
    config = to_config(**flags)
    from tfattnrec.pipeline import run_locally
    from tfattnrec.pipeline.pusher import NotPushed

    outcome = run_locally(config, root)
    echo_metrics(config.model, outcome.metrics)
    click.echo()
    served = {"all, served model": outcome.served_slices["all"]} if outcome.served_slices else {}
    echo_figures("slice", served | outcome.slices)
    click.echo(f"\nThe run folder is {outcome.run_folder}", err=True)
    click.echo(f"Its report is {outcome.report}", err=True)
    if outcome.pushed is None:
        raise NotPushed(outcome.objections)
    click.echo(f"{'Pushed' if outcome.is_new else 'Nothing has changed since'} {outcome.pushed}")
