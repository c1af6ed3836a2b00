"""The models of friends, groups, days and modalities, through `compare`. See docs/influence.md."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from comparisons import compare_chosen

from tfattnrec.data.pretrained_networks import encode_texts

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FIRST_WEEK = 200


def with_ablations(model: str, *ablations: str) -> list[str]:
    """Only the whole model is set against its twin."""
    ablations = ("attention=none", *ablations)
    return [model, *(f"{model}:{each}" for each in ablations)]


def douban(data: Path) -> dict[str, Any]:
    """The published held-out parts have under 300 events each, so the split is our own."""
    parts = (data / f"douban_music/{part}.csv.gz" for part in ("train", "valid", "test"))
    interests = ("friend_interests=short-term", "friend_interests=long-term", "interests=own")
    return {
        "data": pd.concat(map(pd.read_csv, parts)).query("week >= @FIRST_WEEK"),
        "friends": data / "douban_music/friends.csv.gz",
        "models": with_ablations("dgrec", *interests, "interests=social", "sampled_friends=10"),
        "exclude_seen": True,
        "patience": 2,
    }


def ciao(data: Path) -> dict[str, Any]:
    """At random, as in the paper. So that no pair is in two parts, each keeps its last rating."""
    ratings = pd.read_csv(data / "ciao/ratings.csv.gz").query("rating > 0").sort_values("timestamp")
    graphs = ("graphs=users", "graphs=items", "graphs=none")
    fusions = ("fusion=learned", "fusion=mean", "fusion=max", "fusion=concat")
    return {
        "data": ratings.drop_duplicates(["user_id", "item_id"], keep="last"),
        "friends": data / "ciao/trust.csv.gz",
        "models": with_ablations("danser", *graphs, *fusions),
        "time": "none",
        "epochs": 5,
        "patience": 1,
    }


def groups(folder: Path) -> dict[str, Any]:
    """Each pair counts once, and a test pair leaves the training part."""
    train, test, own = (
        pd.read_csv(folder / f"{name}.csv.gz").iloc[:, :2].drop_duplicates()
        for name in ("group_train", "group_test", "user_train")
    )
    is_tested = pd.MultiIndex.from_frame(train).isin(pd.MultiIndex.from_frame(test))
    rules = [f"group-mf:combine={rule}" for rule in ("mean", "least-misery", "most-pleasure")]
    return {
        "data": train[~is_tested],
        "test": test,
        "members": folder / "members.csv.gz",
        "member_events": own,
        "models": [*with_ablations("mosan", "sub_networks=false", "pooling=mean"), *rules],
        "k": "5,10",
    }


def mafengwo(data: Path) -> dict[str, Any]:
    return groups(data / "mafengwo")


def camra(data: Path) -> dict[str, Any]:
    return groups(data / "camra2011") | {"max_validation": 3000, "patience": 1}


def kuairand(data: Path) -> dict[str, Any]:
    ablations = ("mixture=newest", "factors=speciality", "factors=timeliness", "days=1")
    return {
        "data": data / "kuairand/impressions.csv.gz",
        "items": data / "kuairand/items.csv.gz",
        "item_features": ["category_id", "tag_ids:text", "video_type"],
        "features": ["tab"],
        "label": "click",
        "models": with_ablations("dadm", *ablations),
        "epochs": 4,
        "patience": 1,
    }


def posters(data: Path) -> dict[str, Any]:
    """All films have a title and genres, and under a third of them a poster."""
    films = pd.read_csv(data / "movielens_small/movies.csv.gz", index_col="item_id")
    regions = pd.read_csv(data / "movielens_posters/regions.csv.gz").drop(columns="region")
    pictures = regions.groupby("item_id").mean()
    films["poster"] = pd.Series(list(pictures.to_numpy()), pictures.index)
    films["name"] = list(encode_texts(films["title"].tolist(), ENCODER).astype(np.float32))
    ablations = (
        "fusion=concat",
        *(f"modalities={x}:attention=none" for x in ("poster", "name", "genres")),
    )
    return {
        "data": data / "movielens_small/ratings.csv.gz",
        "items": films.reset_index(),
        "label": "rating>=4",
        "time": "none",
        "test_negatives": 99,
        "models": [*with_ablations("multimodal-fusion", *ablations), "bpr-mf"],
        "patience": 2,
    }


if __name__ == "__main__":
    benchmarks = (douban, ciao, mafengwo, camra, kuairand, posters)
    compare_chosen(__doc__, benchmarks, "runs/influence", twins=False)
