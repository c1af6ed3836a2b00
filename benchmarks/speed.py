"""Our speed beside that of DeepCTR, Torch-RecHub and RecBole. See docs/performance.md.

It installs the peers into .tools/peers, and writes speed.json, speed.md and speed.png. A case that
is run again replaces its own results and keeps the others.
"""

import argparse
import datetime
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from timing import processes
from timing.cases import CASES, OURS, Job
from timing.chart import draw
from timing.contest import measure
from timing.tables import Results, markdown


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the logs")
    parser.add_argument(
        "--cases", nargs="*", choices=CASES, default=list(CASES), help="with none, it only reports"
    )
    parser.add_argument("--rounds", type=int, default=3, help="the turns of each side")
    parser.add_argument("--seconds", type=float, default=3, help="the length of a turn")
    parser.add_argument("--steps", type=int, help="before the test, instead of each case's own")
    parser.add_argument("--threads", type=int, default=cores, help="and as many cores")
    parser.add_argument("--allocator", choices=processes.ALLOCATORS, default="keep")
    parser.add_argument("--out", type=Path, default=Path("runs/speed"), help="a folder")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if not 1 <= arguments.threads <= cores:
        parser.error(f"--threads must be from 1 to {cores}, not {arguments.threads}")
    for name in ("rounds", "seconds", "steps"):
        if (value := getattr(arguments, name)) is not None and value <= 0:
            parser.error(f"--{name} must be above 0, not {value}")
    return arguments


def conditions(arguments: argparse.Namespace, job: Job) -> dict[str, Any]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": datetime.date.today().isoformat(),
        "processor": processor[0] if processor else os.uname().machine,
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
        "threads": arguments.threads,
        "allocator": processes.ALLOCATORS[arguments.allocator],
        "matmul_gflops": processes.run(sys.executable, "matmul", job),
    }


def report(results: Results, path: Path) -> None:
    path.with_suffix(".md").write_text(tables := markdown(results))
    print(tables)
    draw(results).savefig(path.with_suffix(".png"), dpi=110)


def main() -> None:
    arguments = parse_arguments()
    processes.share_conditions(arguments.threads, arguments.allocator)
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "speed.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    shared: dict[str, Any] = {}
    for name in arguments.cases:
        started, steps = time.monotonic(), arguments.steps or CASES[name].steps
        with tempfile.TemporaryDirectory() as scratch:
            job = Job(name, OURS, str(arguments.data), scratch, steps, arguments.seconds)
            shared = shared or conditions(arguments, job)
            figures = measure(job, arguments.rounds, max(shared["matmul_gflops"].values()))
        results[name] = figures | {"conditions": shared}
        results = {name: results[name] for name in CASES if name in results}
        path.write_text(json.dumps(results, indent=1) + "\n")
        seconds = time.monotonic() - started
        print(f"{name}: {figures['ratio']:.2f} times, in {seconds:.0f} s", file=sys.stderr)
    if results:
        report(results, path)


if __name__ == "__main__":
    main()
