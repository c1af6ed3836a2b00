"""The virtual environments of the peers and of the chart, installed from PyPI on first use."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from timing.cases import OURS, TOOLS, Case

UV = TOOLS / "uv/bin/uv"
OUR_TENSORFLOW = [
    f"{name}=={importlib.metadata.version(name)}" for name in ("tensorflow", "tf-keras")
]


@dataclass(frozen=True)
class Environment:
    python: str
    requirements: list[str]
    with_pip: str | None = None
    """Installed first, by pip, whose configuration may point at a build for CPUs."""


ENVIRONMENTS = {
    "deepctr": Environment(sys.executable, ["deepctr==0.9.4", *OUR_TENSORFLOW]),
    "deepctr-graph": Environment(">=3.10,<3.12", ["deepctr==0.9.4", "tensorflow-cpu==2.12.1"]),
    "torch": Environment(
        "3.11",
        ["torch-rechub==0.9.0", "recbole==1.2.1", "numpy<2", "pandas<3"],
        with_pip="torch==2.13.0",
    ),
}


def python_of(side: str, case: Case) -> Path:
    if side == OURS:
        return Path(sys.executable)
    if side.startswith("deepctr"):
        # Its DIEN builds on no later TensorFlow.
        return install("deepctr-graph" if case.model == "dien" else "deepctr")
    return install("torch")


@functools.cache
def install(name: str) -> Path:
    """The environment's Python. It is rebuilt if its requirements have changed."""
    environment, folder = ENVIRONMENTS[name], TOOLS / "peers" / name
    python, stamp = folder / "bin/python", folder / "requirements.txt"
    wanted = "\n".join(filter(None, [environment.with_pip, *environment.requirements]))
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"Installing {', '.join(wanted.splitlines())}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    _uv("venv", "--seed", "--python", environment.python, folder)
    if environment.with_pip:
        subprocess.run([python, "-m", "pip", "install", "-q", environment.with_pip], check=True)
    _uv("pip", "install", "--compile-bytecode", "--python", python, *wanted.splitlines())
    stamp.write_text(wanted)
    return python


def _uv(*arguments: str | Path) -> None:
    if not UV.exists():
        sys.exit(f"{UV} is missing. Run scripts/setup.sh first.")
    variables = {"UV_SYSTEM_CERTS": "true", "UV_PYTHON_INSTALL_DIR": str(TOOLS / "python")}
    subprocess.run([UV, "--quiet", *arguments], check=True, env=os.environ | variables)
