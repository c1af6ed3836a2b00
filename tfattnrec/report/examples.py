"""What a report shows of a run's explained examples."""

from typing import Any

import numpy as np
from markupsafe import Markup

from tfattnrec.plots import matrices
from tfattnrec.plots.history import Explanation, per_event
from tfattnrec.plots.shares import timed_shares
from tfattnrec.report import charts

ROWS = 8
"""The most events, fields or pairs in one table."""
REVIEWS, UNDERLINED = 2, 3
_DARKEST = 0.55


def strongest_pairs(explanation: Explanation) -> list[dict[str, Any]]:
    pairs = explanation.get("pairs") or []
    return sorted(pairs, key=lambda pair: -abs(pair.get("term") or pair.get("attention") or 0))[
        :ROWS
    ]


def pair_matrix(explained: list[Explanation]) -> matrices.Matrix | None:
    """Of the first example."""
    pairs = strongest_pairs(explained[0]) if explained else []
    if not any(pair.get("term") or pair.get("attention") for pair in pairs):
        return None
    return matrices.fields_by_fields(explained[0], None, ROWS)


def candidate_matrix(candidates: list[Explanation]) -> matrices.Matrix | None:
    """History by candidates: of attention if that depends on the candidate, or else of effects."""
    for value in ("attention", "effect"):
        values = np.nan_to_num([per_event(each, value) for each in candidates])
        if values.size and not np.allclose(values, values[0], atol=1e-6, rtol=1e-4):
            return matrices.candidates_by_history(candidates, value, ROWS).transposed()
    return None


def share_chart(samples: list[Explanation]) -> Markup | None:
    seconds, shares = timed_shares(samples)
    return charts.long_term_share(seconds, shares) if len(shares) else None


def shaded(words: list[Explanation], among: list[Explanation]) -> list[tuple[str, str]]:
    """Each word with its opacity, as two hex digits. Equal weights get none."""
    weights = [word["attention"] or 0 for word in among] or [0]
    low, spread = min(weights), np.ptp(weights)
    scale = 255 * _DARKEST / spread if spread > 1e-4 * max(weights) else 0
    return [(x["word"], f"{round(((x['attention'] or 0) - low) * scale):02x}") for x in words]


def raising(words: list[Explanation]) -> list[int]:
    """The places of those with the largest effects above 0."""
    order = sorted(range(len(words)), key=lambda place: -words[place]["effect"])
    return [place for place in order[:UNDERLINED] if words[place]["effect"] > 0]


def telling(reviews: list[Explanation]) -> list[Explanation]:
    return sorted(reviews, key=lambda review: -abs(review["effect"]))[:REVIEWS]
