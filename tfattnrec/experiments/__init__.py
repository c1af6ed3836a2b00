"""Comparing models, and searching for good options."""

from tfattnrec.experiments.comparing import compare
from tfattnrec.experiments.comparison import Comparison
from tfattnrec.experiments.tuning import Tuning, tune

__all__ = ["Comparison", "Tuning", "compare", "tune"]
