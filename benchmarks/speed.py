"""DIN's training speed beside DeepCTR's, on the same samples. See docs/benchmarks.md."""

import argparse
import importlib.metadata
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfattnrec as ta
from tfattnrec.cli.console import set_up_progress

HERE = Path(__file__).parent
UV = HERE.parent / ".tools/uv/bin/uv"
PEER = HERE.parent / ".tools/peers/deepctr"
LABEL = "rating>=4"


def install_peer() -> Path:
    """DeepCTR in an environment of its own, on our TensorFlow."""
    same = [f"{name}=={importlib.metadata.version(name)}" for name in ("tensorflow", "tf-keras")]
    subprocess.run([UV, "venv", "-q", "--allow-existing", "-p", sys.executable, PEER], check=True)
    install = [UV, "pip", "install", "-q", "--compile-bytecode", "-p", PEER]
    subprocess.run([*install, "deepctr==0.9.4", *same], check=True)
    return PEER / "bin/python"


def write_peer_samples(ratings: Path, path: Path) -> None:
    """Our training samples as DeepCTR takes them: a candidate and up to 50 clicks, padded."""
    train, _, _ = ta.Events(ratings, label=LABEL).split()
    inputs, labels = next(train.batches(len(train), shuffle=True))
    clicked = inputs["history_labels"] == 1
    clicks_first = np.argsort(~clicked, axis=1, kind="stable")
    history = np.take_along_axis(inputs["history"] * clicked, clicks_first, axis=1)
    np.savez(
        path,
        item=inputs["candidates"],
        hist_item=history[:, : train.schema.history_length],
        seq_length=clicked.sum(axis=1),
        labels=labels,
    )


def time_once(python: Path | str, arguments: list[str]) -> float:
    # DeepCTR calls the web when it is imported, so neither side gets a network.
    command = ["unshare", "--map-root-user", "--net", python, HERE / "time_din.py", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])["examples_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="MovieLens ratings")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    peer = install_peer()
    set_up_progress(verbose=False)

    with tempfile.TemporaryDirectory() as folder:
        samples = Path(folder, "samples.npz")
        write_peer_samples(arguments.ratings, samples)
        sides = {
            "deepctr": (peer, samples),
            "tfattnrec": (sys.executable, arguments.ratings),
            "tfattnrec-all-histories": (sys.executable, arguments.ratings),
        }
        for activation in ("dice", "relu"):
            speeds: dict[str, list[float]] = {side: [] for side in sides}
            for _ in range(arguments.rounds):
                for side, (python, data) in sides.items():
                    speeds[side].append(time_once(python, [side, str(data), activation]))
            for side, rounds in speeds.items():
                median = statistics.median(rounds)
                ratio = median / statistics.median(speeds["deepctr"])
                each = ", ".join(f"{speed:.0f}" for speed in rounds)
                print(f"{activation} {side:24} {median:7,.0f} examples/s {ratio:5.2f}x ({each})")


if __name__ == "__main__":
    main()
