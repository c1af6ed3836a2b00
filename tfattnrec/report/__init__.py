"""Self-contained HTML reports, from plain results."""

from tfattnrec.report.pages import comparison_report, run_report
from tfattnrec.report.run import Run

__all__ = ["Run", "comparison_report", "run_report"]
