"""Daily retraining on KuaiRand: what a warm start, older spans and down-sampling each change."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import tfattnrec as ta
from tfattnrec.cli.console import set_up_progress

IMPRESSIONS = "kuairand/impressions.csv.gz"
SETTINGS = {"window": 7, "item_features": ["category_id"], "features": ["tab"]}
VARIANTS = {
    "click": {"label": "click"},
    "click, warm start": {"label": "click"},
    "click, history_spans 0": {"label": "click", "history_spans": 0},
    "like": {"label": "like"},
    "like, keep_negatives 0.1": {"label": "like", "keep_negatives": 0.1},
}


def figures(estimator: ta.Estimator) -> dict[str, float]:
    rows, training = estimator.predictions, estimator.metrics["training"]
    return {
        "auc": estimator.metrics["test"]["auc"],
        "log loss": estimator.metrics["test"]["log_loss"],
        "mean score / rate": rows["score"].mean() / rows["label"].mean(),
        "best epoch": training["best_epoch"],
        "samples an epoch": training["samples"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"The folder that holds {IMPRESSIONS}.")
    parser.add_argument("--days", type=int, default=4, help="How many of the last days to test on.")
    arguments = parser.parse_args()
    set_up_progress(verbose=False)

    days = pd.read_csv(arguments.data / IMPRESSIONS).groupby("date")
    results, yesterday = {}, None
    with tempfile.TemporaryDirectory() as folder:
        for left, (date, rows) in zip(range(len(days) - 1, -1, -1), days, strict=True):
            rows.to_parquet(Path(folder, f"{date}.parquet"))
            if left == arguments.days:
                yesterday = ta.Estimator("din", **SETTINGS, **VARIANTS["click"]).fit(folder)
            for name, settings in VARIANTS.items() if left < arguments.days else ():
                start = yesterday if "warm" in name else None
                estimator = ta.Estimator("din", **SETTINGS, **settings)
                results[name, date] = figures(estimator.fit(folder, warm_start=start))
                yesterday = estimator if start else yesterday
    table = pd.DataFrame(results).T
    print(table.round(4).to_string(), end="\n\n")
    print(table.groupby(level=0, sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
