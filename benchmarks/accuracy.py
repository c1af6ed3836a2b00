"""Test metrics and training speed of ranking models. See docs/benchmarks.md.

Each finished run is a line of the results file. Runs that it holds already are not repeated, so
an interrupted benchmark resumes, and processes that are given different models can share a file.
"""

import argparse
import json
import logging
from pathlib import Path

import pandas as pd

import tfattnrec as ta
from tfattnrec.cli.console import set_up_progress
from tfattnrec.config import parse_value

CONFIGS = Path(__file__).parents[1] / "pipelines"
LOGS = {
    "kuairand": "kuairand/impressions.csv.gz",
    "amazon_beauty": "amazon_beauty/events.csv.gz",
    "movielens": "movielens_small/ratings.csv.gz",
}
COLUMNS = {"auc": "AUC", "request_auc": "Request AUC", "log_loss": "Log loss", "f1": "F1"}


def last_events_held_out(path: Path) -> dict[str, pd.DataFrame]:
    """SLi-Rec's protocol: each user's last event, for every other user to validate or to test."""
    events = pd.read_csv(path)
    last = events.sort_values("timestamp", kind="stable").groupby("user_id").tail(1)
    last = last.sort_values("user_id")
    return {"data": events.drop(last.index), "validation": last[::2], "test": last[1::2]}


def measure(log: str, data: Path, model: str, seed: int, pipeline_root: Path | None) -> dict:
    name, *assignments = model.split(":")
    options = {key: parse_value(value) for key, value in (a.split("=") for a in assignments)}
    config = ta.Config.load(CONFIGS / f"{log}.yaml")
    config = config.updated({"data": data / LOGS[log], "model": name, "seed": seed, **options})
    if pipeline_root:
        from tfattnrec.pipeline import run_locally

        return run_locally(config, pipeline_root / f"{log}-{seed}").metrics
    parts = last_events_held_out(data / LOGS[log]) if log == "amazon_beauty" else {}
    return ta.Estimator(config=config).fit(**parts).metrics


class Speeds(logging.Handler):
    """Collects each epoch's training speed from the progress log."""

    def __init__(self) -> None:
        super().__init__()
        self.epochs: list[int] = []

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "samples_per_second"):
            self.epochs.append(record.samples_per_second)


def read_runs(results: Path, like: dict) -> list[dict]:
    lines = results.read_text().splitlines() if results.exists() else []
    return [run for run in map(json.loads, lines) if like.items() <= run.items()]


def table(runs: list[dict]) -> str:
    """Markdown, best first. Sampled negatives follow the seed, so baselines are means too."""
    rows = [
        {"name": f"`{run['model']}`", **run["test"], "speed": run["samples_per_second"]}
        for run in runs
    ]
    for run in {run["seed"]: run for run in runs}.values():
        rows += [{"name": name, **figures} for name, figures in run["baselines"].items()]
    groups = pd.DataFrame(rows).groupby("name")
    lines = [["Model", "Seeds", *COLUMNS.values(), "Examples a second"], ["---"] * 7]
    for name, group in sorted(groups, key=lambda each: -each[1]["auc"].mean()):
        cells = [f"{group[key].mean():.4f}" for key in COLUMNS]
        if group["auc"].std() > 0:
            cells[0] += f" ± {group['auc'].std():.4f}"
        speed = group["speed"].max() if group["speed"].notna().any() else None
        lines.append([name, str(len(group)), *cells, f"{round(speed, -2):,.0f}" if speed else ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    everything = [model.registered_name for model in ta.models.registered()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(LOGS.values())}")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS)[:2])
    parser.add_argument("--models", nargs="*", default=everything, help="NAME[:OPTION=VALUE]...")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for all models")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--pipeline", type=Path, metavar="ROOT", help="train with TFX, in ROOT")
    parser.add_argument("--results", type=Path, default=Path("runs/accuracy.jsonl"))
    arguments = parser.parse_args()
    if arguments.pipeline and "amazon_beauty" in arguments.logs:
        parser.error("--pipeline splits by time, so leave amazon_beauty out of --logs")
    set_up_progress(verbose=False)
    logging.getLogger("tfattnrec").addHandler(speeds := Speeds())
    arguments.results.parent.mkdir(parents=True, exist_ok=True)

    for log in arguments.logs:
        protocol = {"log": log, "set": arguments.set}
        for model in arguments.models:
            for seed in arguments.seeds:
                label = f"{model} (pipeline)" if arguments.pipeline else model
                key = protocol | {"model": label, "seed": seed}
                if read_runs(arguments.results, key):
                    continue
                speeds.epochs.clear()
                full_name = ":".join([model, *arguments.set])
                run = key | measure(log, arguments.data, full_name, seed, arguments.pipeline)
                # The fastest epoch is the one that other work on the machine disturbed least.
                run["samples_per_second"] = max(speeds.epochs)
                with arguments.results.open("a") as file:
                    file.write(json.dumps(run) + "\n")
        if runs := read_runs(arguments.results, protocol):
            print(f"\n{log}\n\n{table(runs)}")


if __name__ == "__main__":
    main()
