"""The package as users get it, in an empty environment outside the checkout.

These ask the package index for the newest versions that fit, as an install without a lock does.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tfattnrec.serving import Client

REPOSITORY = Path(__file__).parents[1]
UV = REPOSITORY / ".tools/uv/bin/uv"
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
ENVIRONMENT |= {"UV_PYTHON_DOWNLOADS": "never", "UV_SYSTEM_CERTS": "true"}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not UV.exists(), reason="uv is not installed. Run `make setup`."),
]


def run(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == status, result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """All are made of the files as they are now, committed or not."""
    clone = tmp_path_factory.mktemp("clone")
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in listed.stdout.splitlines():
        if (REPOSITORY / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, clone / name)
    run("git", "init", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All", cwd=clone)
    run(UV, "build", "--python", sys.executable, cwd=clone)
    (wheel,), (sdist,) = (clone.glob(f"dist/*{suffix}") for suffix in (".whl", ".tar.gz"))
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_it_trains_and_serves_alone_and_runs_the_demo_with_extras(source, sources, log, tmp_path):
    def install(extras):
        wanted = f"tfattnrec{extras} @ {sources[source]}"
        run(UV, "pip", "install", "--compile-bytecode", "--python", "venv", wanted, cwd=tmp_path)

    run(UV, "venv", "--python", os.path.realpath(sys.executable), "venv", cwd=tmp_path)
    install("")
    command = tmp_path / "venv/bin/tfattnrec"
    assert list(tmp_path.glob("venv/lib/*/site-packages/tfattnrec/py.typed"))

    log[:2400].to_csv(tmp_path / "log.csv", index=False)
    run(command, "train", "log.csv", "--epochs", "1", "--out", "run", cwd=tmp_path)
    assert "<svg" in (tmp_path / "run/report.html").read_text()
    serve = [command, "serve", "run/export", "--name", "din", "--port", "0"]
    with subprocess.Popen(serve, cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline().decode())[0]
            with Client(address, "din") as client:
                assert len(set(client.rank(history=["1"], candidates=["2", "3"]))) == 2
        finally:
            server.terminate()

    for extras, line in {
        "tfx,demo": "demo",
        "tfx": "pipeline run log.csv --root root",
        "media": "components . --network none --out regions.parquet",
    }.items():
        assert f"tfattnrec[{extras}]" in run(command, *line.split(), cwd=tmp_path, status=2).stderr

    if not importlib.util.find_spec("tfx"):
        pytest.skip("TFX may not install on this Python. Use the one of `make setup`.")
    install("[tfx,demo]")
    assert "The best of 500 films" in run(command, "demo", cwd=tmp_path).stdout
    shutil.rmtree(tmp_path / "venv")
