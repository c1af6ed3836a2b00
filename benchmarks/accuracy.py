"""Test metrics and training speed of the models. See docs/benchmarks.md.

Each finished run is a line of the results file. Runs that it holds already are not repeated, so
an interrupted benchmark resumes, and processes that are given different models can share a file.
"""

import argparse
import json
import logging
import resource
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import tfattnrec as ta
from tfattnrec.cli.console import set_up_progress
from tfattnrec.config import parse_value
from tfattnrec.experiments.entries import split_name

CONFIGS = Path(__file__).parents[1] / "pipelines"
CLICKS = {"auc": "AUC", "request_auc": "Request AUC", "log_loss": "Log loss", "f1": "F1"}
CLICKS |= {"ece": "Calibration error"}
SESSIONS = {"hit_rate@20": "P@20", "mrr@20": "MRR@20", "coverage@20": "Coverage@20"}
LISTS = {"ndcg@20": "NDCG@20", "hit_rate@20": "Hit rate@20", "hit_rate@10": "Hit rate@10"}
RANKERS = [
    model.label()
    for model in ta.models.registered()
    if model.task_name == "ranking" and not model.source_kind  # influence.py measures those.
]
ACF_ABLATIONS = ["attention=none", "component_attention=none", "value=content"]
ACF_ABLATIONS += [f"attend_by={letters}" for letters in ("uv", "up", "uvp")]
POSTERS = "movielens_posters/regions.csv.gz"


@dataclass(frozen=True)
class Benchmark:
    config: str
    files: dict[str, str]
    models: list[str]
    columns: dict[str, str]
    """The first one orders the table."""


def sessions(folder: str, models: list[str]) -> Benchmark:
    files = {"data": f"{folder}/train.csv.gz", "test": f"{folder}/test.csv.gz"}
    return Benchmark("sessions", files, models, SESSIONS)


RATINGS = {"data": "movielens_small/ratings.csv.gz"}
LOGS = {
    "kuairand": Benchmark("kuairand", {"data": "kuairand/impressions.csv.gz"}, RANKERS, CLICKS),
    "amazon_beauty": Benchmark(
        "amazon_beauty", {"data": "amazon_beauty/events.csv.gz"}, RANKERS, CLICKS
    ),
    "movielens": Benchmark("movielens", RATINGS, ["din", "embedding-mlp"], CLICKS),
    "yoochoose_1_64": sessions("yoochoose_1_64", ["stamp", "narm", "sasrec", "stmp", "stmo"]),
    "diginetica": sessions("diginetica", ["stamp"]),
    "movielens_lists": Benchmark(
        "movielens_lists",
        RATINGS,
        ["bpr-mf", "nais", "deepcf-a", "attrec", "attentive-music", "acf"]
        + [f"acf:{ablation}" for ablation in ACF_ABLATIONS],
        LISTS,
    ),
}


def last_events_held_out(path: Path) -> dict[str, pd.DataFrame]:
    """SLi-Rec's protocol: each user's last event, for every other user to validate or to test."""
    events = pd.read_csv(path)
    last = events.sort_values("timestamp", kind="stable").groupby("user_id").tail(1)
    last = last.sort_values("user_id")
    return {"data": events.drop(last.index), "validation": last[::2], "test": last[1::2]}


def measure(log: str, data: Path, model: str, seed: int, pipeline_root: Path | None) -> dict:
    name, texts = split_name(model)
    options = {key: parse_value(text) for key, text in texts.items()}
    benchmark = LOGS[log]
    files = benchmark.files | ({"items": POSTERS} if name == "acf" else {})
    options |= {key: data / file for key, file in files.items()}
    options |= {"task": "ranking"} if benchmark.columns is CLICKS else {}
    config = ta.Config.load(CONFIGS / f"{benchmark.config}.yaml")
    config = config.updated({"model": name, "seed": seed, **options})
    if pipeline_root:
        from tfattnrec.pipeline import run_locally

        return run_locally(config, pipeline_root / f"{log}-{seed}").metrics
    parts = last_events_held_out(options["data"]) if log == "amazon_beauty" else {}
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


def table(runs: list[dict], columns: dict[str, str]) -> str:
    """Markdown, best first. Sampled negatives follow the seed, so baselines are means too."""
    rows = [
        {"name": f"`{run['model']}`", **run["test"], "speed": run["samples_per_second"]}
        for run in runs
    ]
    for run in {run["seed"]: run for run in runs}.values():
        rows += [{"name": name, **figures} for name, figures in run["baselines"].items()]
    groups = pd.DataFrame(rows).groupby("name")
    header = ["Model", "Seeds", *columns.values(), "Examples a second"]
    lines, first = [header, ["---"] * len(header)], next(iter(columns))
    for name, group in sorted(groups, key=lambda each: -each[1][first].mean()):
        cells = [
            f"{each.mean():.4f}" + f" ± {each.std():.4f}" * bool(each.std() > 1e-9)
            for _, each in group[list(columns)].items()
        ]
        speed = group["speed"].max() if group["speed"].notna().any() else None
        lines.append([name, str(len(group)), *cells, f"{round(speed, -2):,.0f}" if speed else ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the logs")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS)[:2])
    parser.add_argument("--models", nargs="*", help="NAME[:OPTION=VALUE]...")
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
        for model in LOGS[log].models if arguments.models is None else arguments.models:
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
                run["peak_gb_so_far"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
                with arguments.results.open("a") as file:
                    file.write(json.dumps(run) + "\n")
        if runs := read_runs(arguments.results, protocol):
            print(f"\n{log}\n\n{table(runs, LOGS[log].columns)}")


if __name__ == "__main__":
    main()
