"""Matrices in colour: candidates by history, events by heads, and fields by fields."""

from collections.abc import Iterable

import numpy as np
from matplotlib.ticker import MaxNLocator

from tfattnrec.plots import matrices
from tfattnrec.plots.history import Explanation
from tfattnrec.plots.style import INK, Plot, shades, styled
from tfattnrec.plots.text import label, name_of

_MEANINGS = {"effect": "effect on the score", "term": "term of the logit"}
_WIDEST_INCHES = 9


def heat_map(
    explanations: Iterable[Explanation], value: str = "attention", limit: int = 20
) -> Plot:
    """Candidates by history, from explanations of several items for one history.

    `value` is "attention", "effect" or any other number that the events have. At most `limit`
    events are shown: those with the largest values.
    """
    matrix = matrices.candidates_by_history(explanations, value, limit)
    return _draw(matrix, "What each candidate draws on", "History, oldest first", "Candidate")


def heads(explanation: Explanation, value: str = "heads", limit: int = 20) -> Plot:
    """Each event's weight in each head, or with `value="components"` on each region or frame."""
    matrix = matrices.events_by_part(explanation, value, limit)
    title = f"Attention by {value} for {label(name_of(explanation), 30)}"
    return _draw(matrix, title, value.capitalize(), "History, oldest first")


def field_pairs(explanation: Explanation, value: str | None = None, limit: int = 20) -> Plot:
    """Each pair of fields' "term" of the logit, or its "attention". By default, terms if given.

    At most `limit` fields are shown: those with the largest values.
    """
    matrix = matrices.fields_by_fields(explanation, value, limit)
    return _draw(matrix, f"Field pairs for {label(name_of(explanation), 36)}", "", "")


@styled()
def _draw(matrix: matrices.Matrix, title: str, across: str, down: str) -> Plot:
    rows = [label(name, 32) for name in matrix.rows]
    columns = [label(name, 24) for name in matrix.columns]
    cells = matrix.cells()
    longest = max((len(cell.text) for row in cells for cell in row if cell), default=0)
    roomy = 0.14 + 0.062 * longest  # The inches of a cell that holds its figure.
    has_figures = roomy * len(columns) <= _WIDEST_INCHES
    is_slanted = max(map(len, columns)) > 4
    width = min(roomy * len(columns), _WIDEST_INCHES) + 0.085 * max(map(len, rows)) + 1.7
    height = max(0.32 * len(rows), 1) + is_slanted * 0.06 * max(map(len, columns)) + 1.25
    plot = Plot(figsize=(max(width, 6), height))

    axes = plot.add_subplot(xlabel=across, ylabel=down)
    colours, scale = shades(*matrix.range)
    image = axes.imshow(matrix.values, colours, scale, aspect="auto", interpolation="nearest")
    step = -(-len(columns) // 32)
    axes.set_xticks(range(0, len(columns), step), columns[::step])
    for text in axes.get_xticklabels() if is_slanted else []:
        text.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)
    if has_figures:
        axes.hlines(np.arange(len(rows) - 1) + 0.5, -0.5, len(columns) - 0.5, "white")
        axes.vlines(np.arange(len(columns) - 1) + 0.5, -0.5, len(rows) - 0.5, "white")
        for y, x in np.ndindex(matrix.values.shape):
            if cell := cells[y][x]:
                axes.text(x, y, cell.text, color=cell.ink, size=7.5, ha="center", va="center")

    meaning = _MEANINGS.get(matrix.value, matrix.value)
    bar = plot.colorbar(image, label=meaning, ticks=MaxNLocator(4), pad=0.02, aspect=5 * height)
    bar.ax.spines[:].set_visible(False)
    marks = f"{matrices.NON_CLICK}non-click.  " * matrix.has_non_clicks
    plot.headline(title, (marks + matrix.note).strip())
    return plot
