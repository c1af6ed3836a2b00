"""Draws the results."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from timing.cases import CASES, OURS
from timing.tables import NAMES, Results

OUR_COLOUR, PEER_COLOUR, TARGET_COLOUR = "#1f6fb5", "#a9afb6", "#c2410c"
MOST_SIDES = 1 + max(len(case.peers) for case in CASES.values())


def draw(results: Results) -> Figure:
    """A panel for each case, with a scale of its own."""
    columns = min(2, len(results))
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(4.6 * columns, 0.4 + 1.6 * rows), layout="constrained")
    figure.suptitle("Examples a second. Ratios and dashed targets are against the faster peer.")
    for place, result in enumerate(results.values(), 1):
        _panel(figure.add_subplot(rows, columns, place), result)
    return figure


def _panel(axes: Axes, result: dict[str, Any]) -> None:
    speeds = {side: figures["examples_per_second"] for side, figures in result["sides"].items()}
    colours = [OUR_COLOUR if side == OURS else PEER_COLOUR for side in speeds]
    bars = axes.barh([NAMES[side] for side in speeds], speeds.values(), color=colours)
    labels = [f"{speed:,.0f}" for speed in speeds.values()]
    axes.bar_label(bars, labels, padding=4, bbox={"color": "white", "pad": 0.5})
    widest = max(speeds.values())
    if target := result["case"]["target"]:
        goal = target * speeds[result["faster_peer"]]
        axes.axvline(goal, color=TARGET_COLOUR, linestyle="--", linewidth=1)
        axes.annotate(
            f" {target}x", (goal, 0), xycoords=("data", "axes fraction"), color=TARGET_COLOUR
        )
        widest = max(widest, goal)
    title = f"{result['case']['title']}: {result['ratio']:.1f}x"
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    axes.set(xlim=(0, 1.3 * widest), ylim=(MOST_SIDES - 0.2, -0.6), xticks=[])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
