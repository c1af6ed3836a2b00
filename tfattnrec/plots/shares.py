"""The share of long-term interest against the time since the last click."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from tfattnrec.errors import InputError
from tfattnrec.plots.history import Explanation, column
from tfattnrec.plots.style import BLUE, GREY, Plot, styled
from tfattnrec.plots.text import UNITS, counted

_FEW_TICKS = ["1 s", "1 min", "1 h", "1 d", "30 d", "1 y"]
_MORE_TICKS = ["10 s", "10 min", "6 h", "7 d"]
_MAX_BINS, _BIN_SIZE = 8, 5


@styled()
def long_term_share(explanations: Iterable[Explanation]) -> Plot:
    """How much SLi-Rec leans on long-term interest, by the time since the user's last click.

    Each explanation is a point, and the line joins the means of equally full groups.
    """
    given = [explanations] if isinstance(explanations, Mapping) else list(explanations)
    seconds, shares = timed_shares(given)
    if not len(shares):
        raise InputError(
            "No explanation has both 'long_term_share' and 'seconds_since_click'. They come from "
            "a model such as sli-rec, for a history with times and at least one click."
        )
    plot = Plot(figsize=(6.4, 4))
    draw_shares(plot.add_subplot(), seconds, shares)
    left_out = len(given) - len(shares)
    note = f"Left out for want of a timed click: {counted(left_out, 'request')}."
    plot.headline("Long-term against short-term interest", note * bool(left_out))
    return plot


def timed_shares(explanations: list[Explanation]) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, from 1 for the sake of a log axis, and shares, of those that have both."""
    usable = [each for each in explanations if isinstance(each, Mapping)]
    seconds, shares = (column(usable, key) for key in ("seconds_since_click", "long_term_share"))
    known = np.isfinite(seconds + shares)
    return np.maximum(seconds[known], 1), shares[known]


def draw_shares(axes: Axes, seconds: np.ndarray, shares: np.ndarray) -> None:
    axes.scatter(seconds, shares, 14, GREY, alpha=0.8, linewidths=0, label="One request")
    if (count := min(len(shares) // _BIN_SIZE, _MAX_BINS)) > 1:
        bins = np.array_split(np.argsort(seconds, kind="stable"), count)
        middles = [np.exp(np.log(seconds[each]).mean()) for each in bins]
        means = [shares[each].mean() for each in bins]
        axes.plot(middles, means, "o-", color=BLUE, markersize=4, label="Mean")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    names = _FEW_TICKS + _MORE_TICKS * bool(seconds.max() < 10_000 * seconds.min())
    ticks = {name: int(name.split()[0]) * UNITS[name.split()[1]] for name in names}
    # The axis runs from one named time to another, so it has two ticks or more.
    low = max((tick for tick in ticks.values() if tick < seconds.min()), default=1)
    high = min((tick for tick in ticks.values() if tick > seconds.max()), default=seconds.max())
    axes.set(xscale="log", xlabel="Time since the last click", ylabel="Long-term share")
    axes.set_xticks(list(ticks.values()), list(ticks))
    axes.set(xlim=(low / 1.3, high * 1.3), ylim=(-0.02, 1.02))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
