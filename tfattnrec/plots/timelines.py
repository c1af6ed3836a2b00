"""A history as a timeline, with each event's attention and effect."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tfattnrec.explained import note_on_signs
from tfattnrec.plots.bars import ROW_INCHES, TITLES, draw_bars, set_rows, why
from tfattnrec.plots.history import Explanation, History, history, per_event
from tfattnrec.plots.style import BLUE, GREY, INK, LINE, MUTED, RED, WASH, Plot, styled
from tfattnrec.plots.text import label, number


@styled()
def timeline(explanation: Explanation, limit: int = 20) -> Plot:
    """Each event's attention and effect, from the oldest at the top to the newest.

    Of a history with more than `limit` events, those that matter most get a row, and a strip
    above shows where in the whole history they are.
    """
    shown = history(explanation, limit)
    title = why(explanation)
    if not shown.events:
        plot = Plot(figsize=(8.5, 0.6))
        plot.headline(title, "The history is empty, so no event had a part in this score.")
        return plot

    keys = ["attention", "effect"] if shown.has_attention else ["effect"]
    heights = [0.6] * bool(shown.note) + [ROW_INCHES * len(shown.events)]
    plot = Plot(figsize=(8.5, sum(heights) + 0.95 + 0.6 * bool(shown.note)))
    grid = plot.add_gridspec(
        len(heights), len(keys) + 1, height_ratios=heights, width_ratios=[0.2] + [1] * len(keys)
    )
    spine = plot.add_subplot(grid[-1, 0])
    panels = [plot.add_subplot(grid[-1, place + 1], label=key) for place, key in enumerate(keys)]
    _draw_spine(spine, shown)
    for axes, key in zip(panels, keys, strict=True):
        set_rows(axes, len(shown.events))
        hollow = [not event.clicked for event in shown.events]
        draw_bars(axes, [getattr(event, key) for event in shown.events], key, hollow)
    _mark_sessions(panels, shown, explanation)
    if shown.note:
        _draw_overview(plot.add_subplot(grid[0, 1:]), shown, explanation, keys[0])

    notes = [
        "An effect is how much higher the score is with the event than without it.",
        shown.note,
    ]
    if not all(event.clicked for event in shown.events):
        notes.insert(0, "● click   ○ non-click.")
    plot.headline(title, f"{'  '.join(notes).strip()}\n{note_on_signs(explanation)}".strip())
    return plot


def _draw_spine(axes: Axes, shown: History) -> None:
    """Names, and a dot with its age for each event. The line is dotted where some are left out."""
    events = shown.events
    axes.set_xlim(-0.15, 1)
    set_rows(axes, len(events), [label(event.name, 36) for event in events])
    for row, (before, after) in enumerate(itertools.pairwise(events)):
        style = "-" if after.place == before.place + 1 else ":"
        axes.add_line(Line2D([0, 0], [row, row + 1], color=GREY, linewidth=1, linestyle=style))
    faces = [INK if event.clicked else "white" for event in events]
    axes.scatter([0] * len(events), range(len(events)), 24, faces, edgecolors=INK, zorder=3)
    for row, event in enumerate(events):
        axes.text(0.2, row, event.when, va="center", size=8, color=MUTED)


def _mark_sessions(panels: list[Axes], shown: History, explanation: Explanation) -> None:
    weights = {each["session"]: each.get("attention") for each in explanation.get("sessions", [])}
    members = [(event.session, row) for row, event in enumerate(shown.events)]
    middles, names = [], []
    # A band also covers the events of no session, such as non-clicks, that lie inside it.
    for session, run in itertools.groupby((m for m in members if m[0] is not None), lambda m: m[0]):
        rows = [row for _, row in run]
        for axes in panels:
            axes.axhspan(rows[0] - 0.44, rows[-1] + 0.44, facecolor=WASH, edgecolor=LINE, zorder=0)
        weight = weights.get(session)
        middles.append((rows[0] + rows[-1]) / 2)
        names.append(f"Session {session}" + ("" if weight is None else f": {number(weight, 2)}"))
    panels[-1].yaxis.tick_right()
    panels[-1].set_yticks(middles, names, size=8)
    panels[-1].tick_params(length=0, labelcolor=MUTED)


def _draw_overview(axes: Axes, shown: History, explanation: Explanation, key: str) -> None:
    values = np.nan_to_num(per_event(explanation, key))
    places = [event.place for event in shown.events]
    back = shown.total - np.arange(shown.total)
    axes.vlines(back, 0, values, GREY, linewidth=min(3, 250 / shown.total))
    colours = [RED if value < 0 else BLUE for value in values[places]]
    axes.vlines(
        back[places], 0, values[places], colours, linewidth=np.clip(250 / shown.total, 1, 3)
    )
    axes.set(xlim=(1.01 * shown.total + 0.5, 0.5 - 0.01 * shown.total), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda steps, _: f"{steps:,.0f} back" if steps else "now")
    axes.tick_params(labelsize=8)
    axes.spines["left"].set_visible(False)
    axes.set_title(f"{TITLES[key]}, over the whole history", weight="bold", color=MUTED)
