"""One case, measured: every side starts alone, and then the sides take turns."""

import dataclasses
import statistics
import sys
from contextlib import ExitStack
from typing import Any

from timing import processes, samples
from timing.cases import OURS, Job
from timing.environments import python_of
from timing.flops import flops_per_example
from timing.processes import Worker

Figures = dict[str, Any]


def measure(ours: Job, rounds: int, gflops: float) -> Figures:
    case = ours.case
    if not (ours.cache / "facts.json").exists():
        processes.run(sys.executable, "write_samples", ours)
    workers, sides = {}, {}
    with ExitStack() as stack:
        for side in (OURS, *case.peers):
            workers[side] = stack.enter_context(_start(dataclasses.replace(ours, side=side)))
            sides[side] = _warmed_up(workers[side]) | {"rounds": []}
        for _ in range(rounds):
            for side, worker in workers.items():
                sides[side]["rounds"].append(worker.take_turn())

    facts = samples.facts(ours)
    for figures in sides.values():
        figures |= _medians(figures["rounds"])
        if not case.serving:
            figures["epoch_seconds"] = facts["training_samples"] / figures["examples_per_second"]
    speeds = {side: figures["examples_per_second"] for side, figures in sides.items()}
    faster_peer = max(case.peers, key=speeds.__getitem__)
    turns = zip(sides[OURS]["rounds"], sides[faster_peer]["rounds"], strict=True)
    flops = flops_per_example(case, facts["mean_clicks"], facts["items"])
    return {
        "case": dataclasses.asdict(case)
        | {"steps": ours.steps, "batch": case.examples_per_step, "serving": case.serving},
        "samples": facts,
        "sides": sides,
        "faster_peer": faster_peer,
        "ratio": speeds[OURS] / speeds[faster_peer],
        "ratio_by_round": [_rate(own) / _rate(peer) for own, peer in turns],
        "flops_per_example": flops,
        "share_of_matmul_rate": flops * speeds[OURS] / (gflops * 1e9),
    }


def _start(job: Job) -> Worker:
    python = python_of(job.side, job.case)
    if job.case.serving:
        processes.run(python, "export", job)
        python = sys.executable
    return Worker(python, "compete", job)


def _warmed_up(worker: Worker) -> Figures:
    figures = worker.answer()
    worker.answer()  # It has come to rest.
    done, fit_called = figures.pop("first_step_done"), figures.pop("fit_called")
    return figures | {
        "first_step_seconds": {"from_start": done - worker.started, "from_fit": done - fit_called}
    }


def _medians(turns: list[Figures]) -> Figures:
    return {
        "examples_per_second": statistics.median(map(_rate, turns)),
        "examples_per_cpu_second": statistics.median(_rate(t, "cpu_seconds") for t in turns),
        "peak_mb": turns[-1]["peak_mb"],
    }


def _rate(turn: Figures, clock: str = "seconds") -> float:
    return turn["examples"] / turn[clock]
