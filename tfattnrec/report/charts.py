"""The charts that need axes, as inline SVG. They hold no text of the user's."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfattnrec.plots.history import column
from tfattnrec.plots.shares import draw_shares
from tfattnrec.plots.style import BLUE, GREY, MUTED, Plot, styled

_INCHES = (4.2, 2.9)
"""Small enough to be read on a phone."""


@styled()
def learning_curve(name: str, training: np.ndarray, validation: np.ndarray, kept: int) -> Markup:
    axes, epochs = _axes(), np.arange(len(training)) + 1
    size = 3.5 if len(epochs) <= 30 else 0
    for label, values, colour in ("Training", training, GREY), ("Validation", validation, BLUE):
        if np.isfinite(values).any():
            axes.plot(epochs, values, "o-", color=colour, markersize=size, label=label)
    axes.axvline(kept, color=MUTED, linestyle=":", linewidth=1.2, label="Kept epoch")
    axes.set(xlabel="Epoch", xlim=(0.5, len(epochs) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    axes.margins(y=0.12)
    axes.grid(axis="y")
    _legend(axes)
    return _svg(axes, f"{name} by epoch, with epoch {kept} kept")


@styled()
def calibration(bins: Sequence[Mapping[str, Any]]) -> Markup:
    axes, scores, rates = _axes(), column(bins, "score"), column(bins, "rate")
    top = min(1.08 * np.nanmax([*scores, *rates, 1e-6]), 1)
    axes.plot(scores, rates, "o-", color=BLUE, markersize=4, label="Model", clip_on=False, zorder=3)
    axes.plot([0, top], [0, top], "--", color=GREY, linewidth=1, label="Perfect")
    axes.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted", ylabel="Observed")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.grid()
    _legend(axes)
    return _svg(axes, "Observed against predicted click rates")


@styled()
def long_term_share(seconds: np.ndarray, shares: np.ndarray) -> Markup:
    axes = _axes()
    draw_shares(axes, seconds, shares)
    return _svg(axes, "The long-term share against the time since the last click")


def _axes() -> Axes:
    return Plot(figsize=_INCHES).add_subplot()


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, columnspacing=1)


def _svg(axes: Axes, description: str) -> Markup:
    """The description also salts the ids, so that two charts of a page share none."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": description}):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        axes.figure.canvas.print_figure(text, format="svg", metadata=metadata)
    body = re.sub(r'\A.*?<svg.*?>|(?<=<g) id="[^"]*"', "", text.getvalue(), flags=re.DOTALL)
    start = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return start.format(*(72 * inches for inches in _INCHES), description) + Markup(body)
