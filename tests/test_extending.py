"""The example of docs/extending.md, installed as a package of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tfattnrec.serving import Client, Server

REPOSITORY = Path(__file__).parents[1]
EXAMPLE = REPOSITORY / "examples/fading"


def test_the_guide_shows_the_example_as_it_is():
    code = (EXAMPLE / "fading.py").read_text().partition("\n\n")[2]
    assert code in (REPOSITORY / "docs/extending.md").read_text()


@pytest.mark.slow
def test_it_keeps_the_contract_runs_in_the_pipeline_and_is_served(log, tmp_path, python):
    pytest.importorskip("tfx")
    if not (uv := REPOSITORY / ".tools/uv/bin/uv").exists():
        pytest.skip("uv is not installed. Run `make tools`.")
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    install = [
        uv,
        "pip",
        "install",
        "--offline",
        "--no-build-isolation",
        "--python",
        sys.executable,
    ]
    subprocess.run([*install, "--target", tmp_path / "site", source], check=True)
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}}

    contract = python("-m", "pytest", "-q", source / "test_fading.py", **where)
    assert contract.returncode == 0, contract.stdout[-3000:]
    log.to_csv(tmp_path / "log.csv", index=False)
    command = ["-m", "tfattnrec", "pipeline", "run", "log.csv", "--model", "fading", "--root", "."]
    pipeline = python(*command, "--epochs", 3, **where)
    assert pipeline.returncode == 0, pipeline.stderr[-3000:]

    base = tmp_path / "serving/fading"  # This process has never imported the model.
    assert json.loads((base / "1/assets.extra/tfattnrec.json").read_text())["model"] == "fading"
    with Server(base, "m", port=0) as server, Client(server.address, "m") as client:
        events = client.explain(history=["1", "5", "9"], item="13")["events"]
    assert sum(event["attention"] for event in events) == pytest.approx(1)
