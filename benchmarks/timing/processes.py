"""Starting a worker, with the same threads and allocator for every side, and no network."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from timing.cases import Job

ALLOCATORS = {
    # Freed memory is kept, so that a step does not fault its large tensors in again.
    "keep": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "17000000000",
        "MALLOC_ARENA_MAX": "1",
    },
    "default": {},
}
THREAD_VARIABLES = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
)
NO_NETWORK = ("unshare", "--map-root-user", "--net")  # DeepCTR calls the web when it is imported.


def share_conditions(threads: int, allocator: str) -> None:
    """Set this process's cores and environment variables, which every worker inherits."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    for name in ALLOCATORS["keep"]:
        os.environ.pop(name, None)
    os.environ.update(ALLOCATORS[allocator] | dict.fromkeys(THREAD_VARIABLES, str(threads)))
    paths = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    os.environ.update(
        PYTHONPATH=os.pathsep.join(paths),
        CUDA_VISIBLE_DEVICES="",
        NO_GCE_CHECK="true",
        TF_USE_LEGACY_KERAS="1",
    )


class Worker:
    """A running `timing.worker`. Leaving the `with` block ends it."""

    def __init__(self, python: Path | str, command: str, job: Job) -> None:
        self._job, self._log = job, Path(job.scratch, f"{job.side}-{command}.log")
        self.started = time.time()
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*NO_NETWORK, python, "-m", "timing.worker", command, _as_json(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def answer(self) -> dict[str, Any]:
        if line := self._process.stdout.readline():
            return json.loads(line)
        problem = f"{self._job.side} ended with status {self._process.wait()}"
        sys.exit(f"{self._log.read_text()}\nIn case {self._job.case_name}, {problem}.")

    def take_turn(self) -> dict[str, float]:
        print(file=self._process.stdin, flush=True)
        return self.answer()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()


def run(python: Path | str, command: str, job: Job) -> dict[str, Any]:
    with Worker(python, command, job) as worker:
        return worker.answer()


def _as_json(job: Job) -> str:
    return json.dumps(dataclasses.asdict(job))
