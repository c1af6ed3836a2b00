"""The look that plots and reports share, and the figure that keeps it."""

import functools
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

# Okabe and Ito's blue and vermilion, which stay apart under every common colour blindness.
BLUE, RED = "#0072b2", "#d55e00"
INK, MUTED, GREY, LINE, WASH = "#1b2733", "#5b6875", "#9aa5b1", "#dde3e9", "#f3f6f9"

_RISING = ["#f5f8fb", "#8fc1e0", BLUE, "#00456e"]
_FALLING = ["#853a00", RED, "#f0b48a"]
_SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", _RISING)
_DIVERGING = LinearSegmentedColormap.from_list("diverging", _FALLING + _RISING, N=255)

_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Noto Emoji",
    "Segoe UI Emoji",
    "Symbola",
)


@functools.cache
def _settings() -> dict[str, Any]:
    installed = {font.name for font in fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)],
        "font.size": 9,
        "text.color": INK,
        "text.parse_math": False,
        "text.usetex": False,
        "figure.constrained_layout.use": True,
        "figure.constrained_layout.h_pad": 0.06,
        "figure.constrained_layout.w_pad": 0.06,
        "figure.dpi": 150,
        "figure.titlesize": 11,
        "figure.titleweight": "bold",
        "axes.axisbelow": True,
        "axes.edgecolor": GREY,
        "axes.formatter.useoffset": False,
        "axes.labelcolor": MUTED,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 9,
        "grid.color": LINE,
        "grid.linewidth": 0.6,
        "legend.frameon": False,
        "savefig.facecolor": "auto",
        "xtick.color": GREY,
        "xtick.labelcolor": MUTED,
        "ytick.color": GREY,
        "ytick.labelcolor": MUTED,
    }


@contextmanager
def styled(alone: bool = True) -> Iterator[None]:
    """Our settings, `alone` or on top of the user's, which come back afterwards."""
    with matplotlib.style.context(_settings(), after_reset=alone), warnings.catch_warnings():
        # A character that no font has is drawn as a box, which says as much as the warning.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Plot(Figure):
    """A matplotlib figure that a notebook shows without `%matplotlib`. Pyplot never sees it."""

    def draw(self, renderer: RendererBase) -> None:
        with styled(alone=False):  # Ticks are made only now.
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled(alone=False):
            super().savefig(*arguments, **options)

    def headline(self, title: str, note: str = "") -> None:
        """A title above, and small print below."""
        self.suptitle(title, x=0.012, ha="left")
        if note:
            self.supxlabel(note, x=0.012, ha="left", size=8, weight="normal", color=MUTED)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=192)
        return picture.getvalue(), {"width": round(96 * self.get_figwidth())}


def shades(low: float, high: float) -> tuple[Colormap, Normalize]:
    """For values in this range: pale at 0, blue above it and red below."""
    top = max(-low, high) or 1.0
    return (_DIVERGING, Normalize(-top, top)) if low < 0 else (_SEQUENTIAL, Normalize(0, top))


def ink_on(colour: tuple[float, ...]) -> str:
    """The colour of text that can be read on this one."""
    red, green, blue = colour[:3]
    return "#ffffff" if 0.21 * red + 0.72 * green + 0.07 * blue < 0.5 else INK
