"""Small tables of texts whose truth is known."""

import numpy as np
import pandas as pd

from tfattnrec.testing.synthetic import START

FILLERS = [f"w{number}" for number in range(30)]
CUES = {"sea": "wave", "food": "soup", "Städte": "straße", "山": "峰"}
"""Each tag, and the word that gives it away."""


def synthetic_posts(posts: int = 2000) -> pd.DataFrame:
    """Fillers, and a cue for each of a post's one or two `tags`. Its `label` is the first cue's."""
    rng, rows = np.random.default_rng(0), []
    for number in range(posts):
        tags = rng.choice(list(CUES), rng.integers(1, 3), replace=False).tolist()
        cues = [CUES[tag] for tag in tags]
        rows.append(
            {
                "item_id": f"p{number}",
                "timestamp": START + 3600 * number,
                "text": _text(rng, cues),
                "tags": "|".join(tags),
                "label": min(tags),
            }
        )
    return pd.DataFrame(rows)


def synthetic_regions(posts: pd.DataFrame) -> pd.DataFrame:
    """Three regions of noise for most posts, and none for every tenth."""
    ids = posts["item_id"][np.arange(len(posts)) % 10 > 0].repeat(3)
    numbers = np.random.default_rng(0).normal(size=(len(ids), 4)).round(2)
    regions = pd.DataFrame(numbers).add_prefix("f")
    return regions.assign(item_id=ids.to_numpy(), region=np.arange(len(ids)) % 3)


def synthetic_reviews(reviews: int = 3000) -> pd.DataFrame:
    """An item's worth is in a word of each of its few reviews, and under much noise in its ratings.

    So reading beats counting, which is all that biases can do.
    """
    rng = np.random.default_rng(0)
    items, users = (
        rng.integers(reviews // 5, size=reviews),
        rng.integers(reviews // 5, size=reviews),
    )
    sturdy = items % 2 == 0
    return pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in users],
            "item_id": items.astype(str),
            "timestamp": START + 60 * np.arange(reviews),
            "rating": np.where(sturdy, 4, 2) + rng.integers(-1, 2, size=reviews),
            "text": [_text(rng, ["sturdy" if each else "flimsy"]) for each in sturdy],
        }
    )


def _text(rng: np.random.Generator, cues: list[str]) -> str:
    """Two sentences."""
    words = rng.permutation([*cues, *rng.choice(FILLERS, rng.integers(4, 9))]).tolist()
    return f"{' '.join(words[:3]).capitalize()}. {' '.join(words[3:])}!"
