"""Rows of bars for attention and effect, which the plots of one explanation share."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from tfattnrec.plots.history import Explanation
from tfattnrec.plots.style import BLUE, GREY, INK, MUTED, RED
from tfattnrec.plots.text import decimals, label, name_of, number

TITLES = {"attention": "Attention", "effect": "Effect on the score"}
ROW_INCHES = 0.25


def draw_bars(axes: Axes, values: list[float], key: str, hollow: Sequence[bool] = ()) -> None:
    widths = np.nan_to_num(np.array(values, float))
    colours = [RED if width < 0 else BLUE for width in widths]
    faces = ["white" if h else c for c, h in itertools.zip_longest(colours, hollow)]
    bars = axes.barh(range(len(widths)), widths, 0.6, color=faces, edgecolor=colours, linewidth=0.8)
    places = decimals(values, at_least=2)
    texts = [number(value, places, signed=key == "effect") for value in values]
    axes.bar_label(bars, texts, padding=3, size=8, color=MUTED)
    low, high = min(widths.min(), 0), max(widths.max(), 0)
    room = (0.22 + 0.06 * places) * ((high - low) or 1)  # For the figures beside the bars.
    axes.set_xlim(low - room * (1 if low < 0 else 0.05), high + room)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_title(TITLES[key], weight="bold", color=MUTED)


def set_rows(axes: Axes, count: int, names: Sequence[str] = ()) -> None:
    """From the top down, with no frame."""
    axes.set(ylim=(count - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)


def why(explanation: Explanation) -> str:
    name = explanation.get("label") or name_of(explanation)
    return f"Why {label(name, 50)} scores {number(explanation.get('score'))}"
