"""Test metrics with default settings, over several seeds. See docs/benchmarks.md."""

import argparse
import json
from pathlib import Path

import pandas as pd

import tfattnrec as ta
from tfattnrec.cli.console import set_up_progress

CONFIGS = Path(__file__).parents[1] / "pipelines"
LOGS = {"movielens": "movielens_small/ratings.csv.gz", "kuairand": "kuairand/impressions.csv.gz"}
SHOWN = ["auc", "request_auc", "gauc", "log_loss", "ece"]


def measure(name: str, data: Path, model: str, seed: int, root: Path | None) -> dict:
    changes = {"data": data / LOGS[name], "model": model, "seed": seed}
    config = ta.Config.load(CONFIGS / f"{name}.yaml").updated(changes)
    if root is None:
        return ta.Estimator(config=config).fit().metrics
    from tfattnrec.pipeline import run_locally

    return run_locally(config, root / f"{name}-{seed}").metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(LOGS.values())}")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--models", nargs="+", default=["din", "embedding-mlp"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pipeline", type=Path, metavar="ROOT", help="train with TFX, in ROOT")
    parser.add_argument("--json", type=Path, help="also write each run's figures here")
    arguments = parser.parse_args()
    set_up_progress(verbose=False)

    rows = []
    for name in arguments.logs:
        for model in arguments.models:
            for seed in range(arguments.seeds):
                metrics = measure(name, arguments.data, model, seed, arguments.pipeline)
                rows.append({"log": name, "model": model, "seed": seed, **metrics["test"]})
        rows += [{"log": name, "model": key, **row} for key, row in metrics["baselines"].items()]
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2))
    summary = pd.DataFrame(rows).groupby(["log", "model"], sort=False)[SHOWN].agg(["mean", "std"])
    print(summary.to_string(float_format="{:.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
