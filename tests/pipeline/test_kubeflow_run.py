"""The compiled files themselves are run, each task in a process of its own."""

import graphlib
import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server

pytest.importorskip("tfx")

from tfattnrec.pipeline.kubeflow import compile_pipeline

pytestmark = pytest.mark.slow

ODD_NAME = "$(HOME) {{$.pipeline_job_name}} 'x'"

RUNNER = """
import sys
from kfp import components, local

local.init(local.SubprocessRunner(use_venv=False), pipeline_root="runner")
components.load_component_from_file("spec.yaml")(data=sys.argv[1])
"""


@pytest.fixture(autouse=True)
def as_in_the_image(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def volume(log, tmp_path):
    (tmp_path / "volume").mkdir()
    log.rename(columns={"device": ODD_NAME}).to_csv(tmp_path / "volume/the log.csv", index=False)
    return tmp_path / "volume"


@pytest.fixture
def kfp_python():
    """A Python whose kfp can run a whole pipeline locally."""
    if importlib.util.find_spec("kfp.local.pipeline_orchestrator"):
        return sys.executable
    apart = Path(__file__).parents[2] / ".tools/kfp/bin/python"
    return apart if apart.exists() else pytest.skip("This kfp is too old. Run `make tools`.")


@pytest.fixture
def sqlite():
    return "sqlite"


@pytest.fixture
def mysql(tmp_path_factory, monkeypatch):
    mysqld = shutil.which("mysqld") or pytest.skip("MySQL's server is not on PATH.")
    folder = tmp_path_factory.mktemp("mysql")
    (folder / "start.sql").write_text(
        "CREATE USER tfx IDENTIFIED WITH mysql_native_password BY 'hunter2';\n"
        "GRANT ALL ON clicks.* TO tfx;\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [mysqld, "--no-defaults", f"--datadir={folder}/data", f"--user={os.getuid()}"]
    subprocess.run([*command, "--initialize-insecure"], check=True)
    command += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
    command += ["--mysqlx=OFF", "--loose-mysql-native-password", f"--init-file={folder}/start.sql"]
    monkeypatch.setenv("MYSQL_PWD", "hunter2")  # The local runner has no secrets.
    with subprocess.Popen(command) as server:
        wait_until((folder / "socket").exists, server)
        yield f"mysql://tfx@127.0.0.1:{port}/clicks"
        server.terminate()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def assert_answers(base, features):
    assert [path.name for path in base.glob("[!.]*")] == ["1"]
    with Server(base, "din", 0) as server, Client(server.address, "din") as client:
        request = {"user": "u0", "history": ["1", "2"], "candidates": ["3", "4", "5"]}
        scores = client.rank(**request, features=features)
    assert len(set(scores)) == 3
    assert all(0 < score < 1 for score in scores)


@pytest.mark.parametrize("store", ["sqlite", "mysql"])
def test_kfps_local_runner_takes_the_spec_to_a_model_that_answers(
    store, request, volume, kfp_python, python
):
    flags = [f"--metadata={request.getfixturevalue(store)}", f"--root={volume}", "--epochs=3"]
    flags += [f"--feature={ODD_NAME}", "--item-feature=category", "--image=python", "--cpu=1"]
    compiled = python(
        "-m", "tfattnrec", "pipeline", "compile", "other.csv", *flags, "--output=spec.yaml"
    )
    assert compiled.returncode == 0, compiled.stderr
    ran = subprocess.run([kfp_python, "-c", RUNNER, "the log.csv"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    assert "hunter2" not in ran.stdout + ran.stderr
    assert (volume / "metadata.sqlite").exists() == (store == "sqlite")
    assert_answers(volume / "serving/din", {ODD_NAME: "phone"})


def test_a_task_that_failed_or_was_killed_runs_again_from_a_clean_folder(volume):
    settings = json.dumps({"pipeline": {"kubeflow": {"root": str(volume), "mount": str(volume)}}})
    task = ["tfattnrec", "pipeline", "node", "--run-id=7", f"--settings={settings}"]
    task += ["--data=late.csv", "ExampleGen"]
    outputs = volume / "artifacts/din/ExampleGen/examples"

    failed = subprocess.run(task, capture_output=True, text=True)
    assert failed.returncode == 2
    assert "late.csv" in failed.stderr
    assert "Traceback" not in failed.stderr

    (volume / "the log.csv").rename(volume / "late.csv")
    with subprocess.Popen(task) as killed:
        wait_until(lambda: any(outputs.glob("*/*")), killed)
        killed.kill()
    assert killed.returncode == -signal.SIGKILL
    (folder,) = outputs.iterdir()
    (folder / "half written").touch()

    subprocess.run(task, check=True)
    assert not list(outputs.glob("*/half written"))
    written = {path: path.stat().st_mtime_ns for path in outputs.glob("*/Split-train/*")}
    assert written
    subprocess.run(task, check=True)  # As when a pod is lost after its work is done.
    assert {path: path.stat().st_mtime_ns for path in outputs.glob("*/Split-train/*")} == written


def test_the_containers_of_a_vertex_job_push_a_model_that_answers(volume):
    """We stand in for Vertex: a folder is the bucket, and no output folder is made beforehand."""
    cluster = {"target": "vertex", "root": "gs://bucket", "image": "python"}
    settings = {"data": "gs://bucket/the log.csv", "epochs": 3, "pipeline.kubeflow": cluster}
    compile_pipeline(ta.Config(item_features=["category"]).updated(settings), "job.json")
    job = json.loads(Path("job.json").read_text().replace("gs://bucket", str(volume)))
    spec, runtime, outputs = job["pipelineSpec"], job["runtimeConfig"], {}
    tasks = spec["root"]["dag"]["tasks"]
    upstream = {name: task.get("dependentTasks", []) for name, task in tasks.items()}
    for name in graphlib.TopologicalSorter(upstream).static_order():
        component = spec["components"][tasks[name]["componentRef"]["name"]]
        executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
        folder = Path(runtime["gcsOutputDirectory"], name)
        inputs = vertex_inputs(tasks[name]["inputs"], runtime["parameters"], outputs)
        outputs[name] = run_container(executor["container"], component, inputs, folder)
    assert_answers(volume / "serving/din", {})


def vertex_inputs(wanted, run_parameters, outputs):
    parameters = {
        key: source["runtimeValue"]["constantValue"]
        if "runtimeValue" in source
        else run_parameters[source["componentInputParameter"]]
        for key, source in wanted.get("parameters", {}).items()
    }
    artifacts = {}
    for key, source in wanted.get("artifacts", {}).items():
        made = source["taskOutputArtifact"]
        artifacts[key] = outputs[made["producerTask"]][made["outputArtifactKey"]]
    return {"parameters": parameters, "artifacts": artifacts}


def run_container(container, component, inputs, folder):
    declared = component.get("outputDefinitions", {}).get("artifacts", {})
    artifacts = {
        key: {"name": f"{folder}/{key}", "uri": f"{folder}/{key}", "type": each["artifactType"]}
        for key, each in declared.items()
    }
    lists = {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}
    outputs = {"artifacts": lists, "outputFile": f"{folder}/output.json"}
    invocation = json.dumps({"inputs": inputs, "outputs": outputs})
    command = [*container["command"], *container["args"]]
    command = [invocation if part == "{{$}}" else part for part in command]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    report = json.loads((folder / "output.json").read_text())
    for key, reported in report.get("artifacts", {}).items():
        artifacts[key]["metadata"] = reported["artifacts"][0].get("metadata", {})
    return lists
