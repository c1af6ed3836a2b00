"""The `pipeline` commands for a cluster."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from tfattnrec.cli.options import model_option, setting, to_config, training_options
from tfattnrec.config import Config, KubeflowConfig

_FILE = click.Path(exists=True, dir_okay=False)
_of_cluster = partial(setting, of=KubeflowConfig)


@click.command("compile")
@model_option
@training_options
@click.option("--output", required=True, metavar="FILE", help="The spec to write.")
@_of_cluster("root", "URI")
@_of_cluster("image", "IMAGE")
@_of_cluster("target")
@_of_cluster("volume", "CLAIM")
@_of_cluster("mount", "DIR")
@_of_cluster("cpu", "CORES", type=float)
@_of_cluster("memory", "SIZE")
@_of_cluster("trainer_cpu", "CORES", type=float)
@_of_cluster("trainer_memory", "SIZE")
@_of_cluster("gpus", "N", type=int)
@_of_cluster("gpu_type", "NAME")
@_of_cluster("retries", "N", type=int)
@_of_cluster("metadata", "STORE")
@_of_cluster("secrets", "VARIABLE=SECRET/KEY", multiple=True)
def compile_(output: str, secrets: tuple[str, ...], **flags: Any) -> None:
    """Write a spec for Kubeflow Pipelines or Vertex AI. All paths are the cluster's."""
    flags["secrets"] = dict(each.partition("=")[::2] for each in secrets)
    given = {key: flags.pop(key) for key in KubeflowConfig.model_fields}
    cluster = {key: value for key, value in given.items() if value is not None}
    config = to_config(local=False, **flags).updated({"pipeline.kubeflow": cluster})
    from tfattnrec.pipeline.kubeflow import compile_pipeline

    compile_pipeline(config, output)
    click.echo(f"Wrote {output}.", err=True)


@click.command()
@click.argument("spec", type=_FILE)
@click.option("--host", required=True, metavar="URL", help="The Kubeflow Pipelines server.")
@click.option("--data", metavar="PATH", help="The log, on the volume.  [default: the spec's]")
@click.option("--cron", metavar="SCHEDULE", help='Run again and again, as in "0 3 * * *".')
@click.option("--name", metavar="NAME", help="Of the run.  [default: the spec's]")
@click.option("--experiment", metavar="NAME", default="tfattnrec", show_default=True)
@click.option("--namespace", metavar="NAME", help="Your profile, on a server with many users.")
@click.option("--service-account", metavar="NAME", help="That the tasks run as.")
@click.option("--token-file", type=_FILE, help="Holds a bearer token.")
@click.option("--ca-cert", type=_FILE, help="Verifies the server's certificate.")
def submit(token_file: str | None, **options: Any) -> None:
    """Start a run of SPEC on Kubeflow, or a recurring run, and print its id."""
    token = Path(token_file).read_text(errors="replace").strip() if token_file else None
    from tfattnrec.pipeline import kubeflow

    click.echo(kubeflow.submit(token=token, **options))


@click.command(hidden=True)
@click.argument("name")
@click.option("--run-id", required=True)
@click.option("--data", required=True)
@click.option("--settings", required=True)
def node(name: str, run_id: str, data: str, settings: str) -> None:
    """Run one node, as each task of a spec does."""
    config = Config.parse(json.loads(settings))
    from tfattnrec.pipeline.kubeflow import run_node

    run_node(config, name, run_id, data)
