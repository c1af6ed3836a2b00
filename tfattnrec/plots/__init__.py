"""Plots of explanations. Each is a matplotlib figure that a notebook shows and `savefig` writes."""

from tfattnrec.plots.heat_maps import field_pairs, heads, heat_map
from tfattnrec.plots.history import Explanation, checked
from tfattnrec.plots.images import regions
from tfattnrec.plots.influences import influences, named
from tfattnrec.plots.shares import long_term_share
from tfattnrec.plots.style import Plot
from tfattnrec.plots.timelines import timeline
from tfattnrec.plots.words import words

__all__ = [
    "Plot",
    "field_pairs",
    "heads",
    "heat_map",
    "influences",
    "long_term_share",
    "of",
    "regions",
    "timeline",
    "words",
]


def of(explanation: Explanation) -> Plot:
    """The plot that fits: influences, words or field pairs if it has any, or else the timeline."""
    if isinstance(explanation, dict) and named(explanation, limit=1):
        return influences(explanation)
    if isinstance(explanation, dict) and "events" not in explanation:
        return words(explanation)
    return field_pairs(explanation) if checked(explanation).get("pairs") else timeline(explanation)
