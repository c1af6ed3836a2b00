"""The text models beside their twins and the baselines, through `compare`. See docs/text.md."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from comparisons import compare_chosen

from tfattnrec.experiments.comparison import Comparison
from tfattnrec.experiments.intervals import estimates, interval
from tfattnrec.schema import FIRST_ID
from tfattnrec.tasks import get_task

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PLACES = [f"placement-cnn:where={place}" for place in ("conv", "pool", "latent", "mlp-input")]
SOURCE, TARGET, FEW = "dvd", "kitchen", 200
DENSE = 7
"""The training ratings from which a user counts as dense."""


def reviews(data: Path) -> dict[str, Any]:
    return {
        "data": data / "amazon_instruments/reviews.csv.gz",
        "models": ["deepconn", "aconn", "haup", "deepclfm", *PLACES],
        "text": "summary,text",
        "time": "none",
        "text_encoder": ENCODER,
    }


def questions(data: Path) -> dict[str, Any]:
    return {
        "data": data / "travel_questions/questions.csv.gz",
        "models": ["temporal-hashtag-lstm", "topical-lstm", "global-local-cnn"],
        "text": "title,body",
    }


def films(data: Path) -> dict[str, Any]:
    regions = data / "movielens_posters/regions.csv.gz"
    films = pd.read_csv(data / "movielens_small/movies.csv.gz")
    has_poster = films["item_id"].isin(pd.read_csv(regions)["item_id"])
    return {
        "data": films[has_poster & (films["genres"] != "(no genres listed)")],
        "models": ["co-attention-hashtag", "co-attention-hashtag:sources=text:attention=none"],
        "items": regions,
        "text": "title",
        "label": "genres",
        "k": "1,3",
    }


def domains(data: Path) -> dict[str, Any]:
    """The target has `FEW` texts to train on, and as many to validate on."""
    texts = pd.read_csv(data / "amazon_sentiment/reviews.csv.gz")
    texts = texts[texts["domain"].isin([SOURCE, TARGET])].drop_duplicates("text")
    source, target = (texts[texts["domain"] == name] for name in (SOURCE, TARGET))
    ablations = ["transfer=source-only", "transfer=target-only", "transfer_penalty=0"]
    return {
        "data": pd.concat([source, target[:FEW]]),
        "validation": target[FEW : 2 * FEW],
        "test": target[2 * FEW :],
        "models": ["ac-bilstm", *(f"ac-bilstm:attention=none:{each}" for each in ablations)],
        "target_domain": TARGET,
    }


def print_places(comparison: Comparison) -> None:
    """The RMSE of each place less that of no attention, for sparse users and for dense ones."""
    entries = {entry["name"]: entry for entry in comparison.results["entries"]}
    schema, task = comparison.estimator(PLACES[0]).model.schema, get_task("rating")
    ratings = np.pad(schema.users.events, (FIRST_ID, 0))

    def rmse(name: str, dense: bool) -> Any:
        runs = sorted(comparison.run_folder(name).parent.glob("seed-*/scores.parquet"))
        rows = [x[(ratings[x["user_row"]] >= DENSE) == dense] for x in map(pd.read_parquet, runs)]
        return estimates(task, schema, [(task.measure(x, schema), x) for x in rows])["rmse"]

    for dense in (False, True):
        twin = rmse(entries[PLACES[0]]["twin"], dense)
        print(f"\n{twin.users} {'dense' if dense else 'sparse'} users: {twin.by_seed.mean():.4f}")
        for name in PLACES:
            gain = interval(rmse(name, dense), 0.95, less=twin)
            print(name, "{value:+.4f} ({low:+.4f} to {high:+.4f})".format(**gain))


if __name__ == "__main__":
    results = compare_chosen(__doc__, (reviews, questions, films, domains), "runs/text")
    if "reviews" in results:
        print_places(results["reviews"])
