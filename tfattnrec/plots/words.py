"""The words or reviews that a text model's score rests on."""

from collections.abc import Mapping

import numpy as np

from tfattnrec.errors import InputError
from tfattnrec.plots.bars import ROW_INCHES, draw_bars, set_rows, why
from tfattnrec.plots.history import Explanation, largest
from tfattnrec.plots.style import Plot, styled
from tfattnrec.plots.text import label


@styled()
def words(explanation: Explanation, limit: int = 20) -> Plot:
    """The attention and the effect of a post's words, or of a rating's reviews, by their effect."""
    if not isinstance(explanation, Mapping) or not {"words", "user_reviews"} & explanation.keys():
        raise InputError("Expected what `explain` gives for a model that reads text.")
    rows = [(each["word"], each) for each in explanation.get("words", [])]
    for side in ("user", "item"):
        for review in explanation.get(f"{side}_reviews", []):
            rows.append((f"{side}: {''.join(x['word'] for x in review['words'])}", review))
    rows = [rows[place] for place in largest(np.abs([x["effect"] for _, x in rows]), limit)]
    rows.sort(key=lambda row: -row[1]["effect"])
    title = why(explanation)
    plot = Plot(figsize=(8.5, ROW_INCHES * len(rows) + 0.95))
    if not rows:
        plot.headline(title, "There is no text, so no word had a part in this score.")
        return plot
    keys = ["effect"] if rows[0][1]["attention"] is None else ["attention", "effect"]
    for place, key in enumerate(keys):
        axes = plot.add_subplot(1, len(keys), place + 1, label=key)
        set_rows(axes, len(rows), [] if place else [label(name, 44) for name, _ in rows])
        draw_bars(axes, [row[key] for _, row in rows], key)
    unit = "word" if "words" in explanation else "review"
    plot.headline(
        title, f"An effect is how much higher the score is with the {unit} than without it."
    )
    return plot
