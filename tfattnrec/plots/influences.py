"""Who or what had a say in a score: friends, members, days or modalities."""

from dataclasses import dataclass

from tfattnrec.errors import InputError
from tfattnrec.explained import is_named_list
from tfattnrec.plots.bars import ROW_INCHES, draw_bars, set_rows, why
from tfattnrec.plots.history import Explanation, column, largest
from tfattnrec.plots.style import MUTED, Plot, styled
from tfattnrec.plots.text import label, percent


@dataclass(frozen=True)
class Named:
    """One of an explanation's lists, with the rows that matter most."""

    title: str
    rows: list[Explanation]
    total: int

    @property
    def keys(self) -> list[str]:
        return [key for key in ("attention", "effect") if self.rows[0].get(key) is not None]

    @property
    def note(self) -> str:
        return f"{len(self.rows)} of {self.total}" if len(self.rows) < self.total else ""


def named(explanation: Explanation, limit: int) -> list[Named]:
    """Those that are not empty."""
    lists = [
        Named(
            kind.replace("_", " ").capitalize(),
            [rows[place] for place in largest(column(rows, "attention"), limit)],
            len(rows),
        )
        for kind, rows in explanation.items()
        if is_named_list(rows)
    ]
    return [each for each in lists if each.keys]


@styled()
def influences(explanation: Explanation, limit: int = 15) -> Plot:
    """The attention and effect of each friend, member, day or modality, at most `limit` of each."""
    lists = named(explanation, limit) if isinstance(explanation, dict) else []
    if not lists:
        raise InputError(
            "This explanation names no friends, members, days or modalities. They come from a "
            "model such as dgrec or mosan, for a user who has some."
        )
    heights = [ROW_INCHES * len(each.rows) for each in lists]
    plot = Plot(figsize=(8.5, sum(heights) + 0.35 * len(lists) + 0.7))
    grid = plot.add_gridspec(len(lists), 2, height_ratios=heights)
    for row, each in enumerate(lists):
        for place, key in enumerate(each.keys):
            axes = plot.add_subplot(grid[row, place], label=f"{each.title}, {key}")
            names = [] if place else [label(source["name"], 36) for source in each.rows]
            set_rows(axes, len(each.rows), names)
            draw_bars(axes, [source[key] for source in each.rows], key)
            if not place:
                whose = f"{each.title} ({each.note})" if each.note else each.title
                axes.set_title(f"{whose}: {key}", weight="bold", color=MUTED)
    notes = ["An effect is how much higher the score is with one of them than without."]
    if (own := explanation.get("own_attention")) is not None:
        notes.append(f"The user's own interests have {percent(own)} of the attention.")
    plot.headline(why(explanation), "  ".join(notes))
    return plot
