"""The command line: arguments in, text out. Commands import TensorFlow only when they run."""

from tfattnrec.cli.commands import main

__all__ = ["main"]
