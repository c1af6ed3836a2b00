"""One side's process: `python -m timing.worker COMMAND JOB`. It answers in lines of JSON."""

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Generator
from pathlib import Path
from types import ModuleType
from typing import Any

from timing import samples
from timing.cases import Job

SETTLING_SECONDS = 0.3
"""Each turn starts untimed, which refills caches and uses up batches prefetched in the pause."""
ENDLESS = 10**9

# Libraries print, so the answers get the real standard output to themselves.
ANSWERS = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)


def answer(**values: Any) -> None:
    print(json.dumps(values), file=ANSWERS)


def library(name: str) -> ModuleType:
    return importlib.import_module(f"timing.sides.{name.replace('-', '_')}")


def compete(job: Job) -> None:
    """Train for the job's steps, test, and then train on for a turn whenever a line comes in."""
    side = library("saved_model" if job.case.serving else job.side).Side(job)
    fit_called, step_ends = time.time(), []
    side.run(job.steps, lambda _: step_ends.append(time.time()))
    answer(fit_called=fit_called, first_step_done=step_ends[0], **side.test())
    turns = take_turns(job)
    next(turns)
    side.run(ENDLESS, turns.send)


def take_turns(job: Job) -> Generator[None, int, None]:
    """It is sent the count of steps after each step, and holds the side still between turns."""
    yield
    answer(ready=True)
    while sys.stdin.readline():
        first = yield from steps_for(SETTLING_SECONDS)
        wall, cpu = time.perf_counter(), time.process_time()
        last = yield from steps_for(job.turn_seconds)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        examples = (last - first) * job.case.examples_per_step
        answer(examples=examples, seconds=wall, cpu_seconds=cpu, peak_mb=peak_mb())
    os._exit(0)  # No library's training loop has a quick way out.


def steps_for(seconds: float) -> Generator[None, int, int]:
    end = time.perf_counter() + seconds
    while True:
        steps = yield
        if time.perf_counter() >= end:
            return steps


def peak_mb() -> float:
    """Unlike `getrusage`, this does not count what the parent held before `exec`."""
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024 / 1e6


def write_samples(job: Job) -> None:
    samples.write(job)
    answer()


def export(job: Job) -> None:
    library(job.side).Side(job).export()
    answer()


def matmul(_: Job) -> None:
    from timing.matmul import gflops

    answer(**gflops())


if __name__ == "__main__":
    commands = {command.__name__: command for command in (compete, write_samples, export, matmul)}
    commands[sys.argv[1]](Job(**json.loads(sys.argv[2])))
