"""The results as Markdown."""

from typing import Any

from timing.cases import LIST_LENGTH, OURS

NAMES = {
    OURS: OURS,
    "deepctr": "DeepCTR",
    "deepctr-xla": "DeepCTR, XLA",
    "torch-rechub": "Torch-RecHub",
    "recbole": "RecBole",
}
Results = dict[str, dict[str, Any]]


def markdown(results: Results) -> str:
    training = {name: result for name, result in results.items() if not result["case"]["serving"]}
    serving = {name: result for name, result in results.items() if name not in training}
    tables = [
        [_ratio_row(result) for result in results.values()],
        [_training_row(r, side) for r in training.values() for side in r["sides"]],
        [_serving_row(r, side) for r in serving.values() for side in r["sides"]],
    ]
    return "\n\n".join(_table(rows) for rows in tables if rows) + "\n"


def _ratio_row(result: dict[str, Any]) -> dict[str, str]:
    target, rounds = result["case"]["target"], result["ratio_by_round"]
    ours, peer = (result["sides"][side] for side in (OURS, result["faster_peer"]))
    verdict = "met" if target and result["ratio"] >= target else "missed"
    per_cpu_second = ours["examples_per_cpu_second"] / peer["examples_per_cpu_second"]
    gflops = max(result["conditions"]["matmul_gflops"].values())
    return {
        "Case": result["case"]["title"],
        "Faster peer": NAMES[result["faster_peer"]],
        "Ratio (range of rounds)": (
            f"**{result['ratio']:.1f}** ({min(rounds):.1f} to {max(rounds):.1f})"
        ),
        "Target": f"{target}: {verdict}" if target else "",
        "Ratio per CPU-second": f"{per_cpu_second:.1f}",
        "Our share of the matrix-multiply rate": (
            f"{result['share_of_matmul_rate']:.0%} of {gflops:.0f} GFLOP/s"
        ),
    }


def _training_row(result: dict[str, Any], side: str) -> dict[str, str]:
    case, figures = result["case"], result["sides"][side]
    first = figures["first_step_seconds"]
    return {
        "Case": f"{case['title']} ({case['steps']} steps)" if side == OURS else "",
        "Library": NAMES[side],
        "Examples a second": _rounded(figures["examples_per_second"]),
        "Per CPU-second": _rounded(figures["examples_per_cpu_second"]),
        "Epoch, extrapolated (s)": f"{figures['epoch_seconds']:,.1f}",
        "Peak memory (MB)": _rounded(figures["peak_mb"]),
        f"Test AUC or hit rate@{LIST_LENGTH}": f"{figures['quality']:.3f}",
        "First step from start / from `fit` (s)": (
            f"{first['from_start']:.1f} / {first['from_fit']:.1f}"
        ),
    }


def _serving_row(result: dict[str, Any], side: str) -> dict[str, str]:
    figures, candidates = result["sides"][side], result["case"]["batch"]
    size, our_size = figures["request_bytes"], result["sides"][OURS]["request_bytes"]
    return {
        "Case": result["case"]["title"] if side == OURS else "",
        "Library": NAMES[side],
        "Milliseconds": f"{1000 * candidates / figures['examples_per_second']:.2f}",
        "CPU milliseconds": f"{1000 * candidates / figures['examples_per_cpu_second']:.2f}",
        "Request (bytes)": f"{size:,}" + (f" ({size / our_size:.0f} times)" * (side != OURS)),
        "Peak memory (MB)": _rounded(figures["peak_mb"]),
        "First answer from start (s)": f"{figures['first_step_seconds']['from_start']:.1f}",
    }


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}"


def _table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
