"""The command line: arguments in, text out. Commands import TensorFlow only when they run."""

from tfattnrec.cli.root import main

__all__ = ["main"]
