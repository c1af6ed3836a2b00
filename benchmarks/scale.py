"""Time and memory on large synthetic logs. See docs/performance.md. It runs on Linux."""

import argparse
import itertools
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

Figures = dict[str, Any]

SHARD_ROWS = 500_000
USERS, ITEMS, CATEGORIES = 100_000, 20_000, 20
MEMORY_CAP = 2_500_000_000
TRAINING = {"model": "embedding-mlp", "epochs": 1, "history_length": 10, "batch_size": 4096}
TWO_PROCESSES = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]


def write_log(
    folder: Path, events: int, kind: str = "parquet", users: int = USERS, wide: bool = False
) -> str:
    """Shards of impressions, each at its own time. Users click mostly in one category.

    Every item occurs, and a few are far more common than the rest. `wide` gives the log ids of
    32 characters and a `browser` of 260, as a web server's log has.
    """
    folder = Path(tempfile.mkdtemp(dir=folder))
    rng, width = np.random.default_rng(0), 32 if wide else 0
    user_ids = pa.array([f"u{number}".ljust(width, "-") for number in range(users)])
    item_ids = pa.array([f"i{number}".ljust(width, "-") for number in range(ITEMS)])
    categories = pa.array([f"c{number}" for number in range(CATEGORIES)])
    browsers = pa.array([f"browser {number}".ljust(260, "-") for number in range(50)])
    for start in range(0, events, SHARD_ROWS):
        row = np.arange(start, min(events, start + SHARD_ROWS))
        user = rng.integers(users, size=len(row))
        item = np.where(row < ITEMS, row, (ITEMS * rng.random(len(row)) ** 3).astype(int))
        liked = user % 4 == item % CATEGORIES % 4
        columns = {
            "user_id": user_ids.take(user),
            "item_id": item_ids.take(item),
            "timestamp": 1_700_000_000_000 + 250 * row,
            "label": (rng.random(len(row)) < np.where(liked, 0.5, 0.1)).astype(np.int8),
            "category": categories.take(item % CATEGORIES),
        }
        if wide:
            columns["browser"] = browsers.take(rng.integers(len(browsers), size=len(row)))
        path = folder / f"{start:012}.{kind}"
        if kind == "csv":
            pyarrow.csv.write_csv(pa.table(columns), path)
        else:
            pyarrow.parquet.write_table(pa.table(columns), path, row_group_size=50_000)
    return str(folder)


def make_samples(log: str) -> Figures:
    """From files to the first shuffled batch, and then the speed of the next 1.5 million."""
    import tfattnrec as ta

    start = time.monotonic()
    train, _, _ = ta.Events(log, item_features=["category"]).split()
    batches = train.batches(1024, shuffle=True)
    next(batches)
    ready = time.monotonic()
    samples = sum(len(labels) for _, labels in itertools.islice(batches, 1500))
    return {
        "to the first batch (s)": ready - start,
        "samples a second": round(samples / (time.monotonic() - ready)),
    }


def train(log: str) -> Figures:
    """The command `tfattnrec train`, from its start to the saved run."""
    start, steps = time.monotonic(), []
    from tfattnrec.backend import keras
    from tfattnrec.cli import main

    after_step = keras.callbacks.CallbackList.on_train_batch_end

    def timed(*arguments: Any, **options: Any) -> None:
        steps.append(time.monotonic())
        after_step(*arguments, **options)

    keras.callbacks.CallbackList.on_train_batch_end = timed
    settings = [f"--set={key}={value}" for key, value in TRAINING.items()]
    with tempfile.TemporaryDirectory() as folder:
        command = ["train", log, "--item-feature=category", "--feature=browser"]
        if status := main([*command, *settings, f"--out={folder}/run"], standalone_mode=False):
            sys.exit(status)
        metrics = json.loads(Path(folder, "run/metrics.json").read_text())
    return {
        "files (MB)": round(sum(path.stat().st_size for path in Path(log).iterdir()) / 1e6),
        "to the first step (s)": steps[0] - start,
        "epoch (s)": steps[-1] - steps[0],
        "testing and saving (s)": time.monotonic() - steps[-1],
        "test AUC": f"{metrics['test']['auc']:.4f}",
    }


def run_pipeline(log: str, beam_args: list[str]) -> Figures:
    """Each component's seconds, from the lines that announce them."""
    from tfattnrec import Config
    from tfattnrec.cli.console import set_up_progress

    set_up_progress(verbose=False)
    from tfattnrec.pipeline import run_locally

    starts = {}

    def note(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("["):
            starts[record.getMessage().split()[-1]] = time.monotonic()
        return True

    logging.getLogger("tfattnrec.pipeline.local").addFilter(note)
    settings = {"data": log, "item_features": ["category"], "pipeline.beam_args": beam_args}
    with tempfile.TemporaryDirectory() as root:
        run_locally(Config().updated(TRAINING | settings), root)
    return dict(zip(starts, np.diff([*starts.values(), time.monotonic()]), strict=True))


def enforce(cap: int, child: subprocess.Popen) -> None:
    """End the child if its resident memory passes the cap, as a container's limit does.

    `setrlimit` would count what TensorFlow and Arrow reserve and never touch.
    """
    status = Path(f"/proc/{child.pid}/status")
    with suppress(OSError):  # The child has ended.
        while peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text()):
            if int(peak[1]) * 1024 > cap:
                os.kill(child.pid, signal.SIGKILL)
                return
            time.sleep(0.1)


def measured(case: Callable[..., Figures], *arguments: Any, cap: int = 12 * 10**9) -> Figures:
    """Run a case in a new process. The peak is that of its largest process."""
    start = time.monotonic()
    command = [sys.executable, __file__, "--case", json.dumps([case.__name__, *arguments])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        threading.Thread(target=enforce, args=(cap, child), daemon=True).start()
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    return {
        **({"failed": "yes"} if status else json.loads(output.splitlines()[-1])),
        "in all (s)": time.monotonic() - start,
        "CPU (s)": usage.ru_utime + usage.ru_stime,
        "peak (MB)": round(usage.ru_maxrss * 1024 / 1e6),
    }


def samples_part(folder: Path, events: int) -> Iterator[tuple[str, Figures]]:
    for kind, size in itertools.product(("parquet", "csv"), (events // 10, events)):
        yield f"{size:,} events, {kind}", measured(make_samples, write_log(folder, size, kind))
    log = write_log(folder, events // 10, users=1)
    yield f"{events // 10:,} events of one user", measured(make_samples, log)


def train_part(folder: Path, events: int) -> Iterator[tuple[str, Figures]]:
    for size in (events // 100, events // 10, events):
        log = write_log(folder, size, "csv", wide=True)
        figures = measured(train, log, cap=MEMORY_CAP)
        yield f"{size:,} events, capped at {MEMORY_CAP / 1e9:g} GB", figures


def pipeline_part(folder: Path, events: int) -> Iterator[tuple[str, Figures]]:
    for size in (events // 100, events // 10):
        log = write_log(folder, size, users=USERS // 10)
        yield f"{size:,} events", measured(run_pipeline, log, [])


def processes_part(folder: Path, events: int) -> Iterator[tuple[str, Figures]]:
    log = write_log(folder, events // 10, users=USERS // 10)
    yield f"{events // 10:,} events, two processes", measured(run_pipeline, log, TWO_PROCESSES)


PARTS = {
    "samples": samples_part,
    "train": train_part,
    "pipeline": pipeline_part,
    "processes": processes_part,
}


def markdown(cases: dict[str, Figures]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else f"{round(value, 1):,}"

    columns = list(dict.fromkeys(name for figures in cases.values() for name in figures))
    rows = [["Log", *columns], ["---"] + ["--:"] * len(columns)]
    rows += [[name, *(text(each.get(c, "")) for c in columns)] for name, each in cases.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--events", type=int, default=10_000_000, help="of the largest log")
    parser.add_argument("--out", type=Path, default=Path("runs/scale.json"))
    parser.add_argument("--case", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case:
        cases = {case.__name__: case for case in (make_samples, train, run_pipeline)}
        print(json.dumps(cases[arguments.case[0]](*arguments.case[1:])))
        return

    results = {}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            results[part] = dict(PARTS[part](Path(folder), arguments.events))
        print(f"\n### {part}\n\n{markdown(results[part])}", flush=True)
        arguments.out.write_text(json.dumps(results, indent=2) + "\n")
    if any("failed" in figures for cases in results.values() for figures in cases.values()):
        sys.exit("A case failed.")


if __name__ == "__main__":
    main()
