"""The command line: arguments in, text out. Commands import TensorFlow only when they run."""

from tfattnrec.cli import kubeflow
from tfattnrec.cli.commands import main
from tfattnrec.cli.pipeline import pipeline as pipeline_commands

pipeline_commands.add_command(kubeflow.compile_)
pipeline_commands.add_command(kubeflow.submit)
pipeline_commands.add_command(kubeflow.node)

__all__ = ["main"]
