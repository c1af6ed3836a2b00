"""What `pipeline compile` writes, and what a task refuses to do."""

import json
import re
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

import tfattnrec as ta
from tfattnrec.errors import TrainingError

pytest.importorskip("tfx")

from kfp import components

from tfattnrec.pipeline import create_pipeline
from tfattnrec.pipeline.kubeflow import run_node
from tfattnrec.pipeline.kubeflow.store import remote_store

REPOSITORY = Path(__file__).parents[2]
VERTEX = ["gs://logs/clicks.csv", "--target=vertex", "--root=gs://models/clicks"]


@pytest.fixture
def compile_(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        needed = ["--root=/mnt/x", "--image=registry.example/tfattnrec:1", "--output=spec.yaml"]
        return cli("pipeline", "compile", *needed, *arguments)

    return run


class Spec:
    def __init__(self, result):
        assert result.exit_code == 0, result.output
        self.text = Path("spec.yaml").read_text()
        self.pipeline, platform = yaml.safe_load_all(self.text)
        tasks = self.pipeline["root"]["dag"]["tasks"]
        nodes = {key: task["taskInfo"]["name"] for key, task in tasks.items()}
        self.tasks, self.upstream, self.containers, self.pods = {}, {}, {}, {}
        for key, task in tasks.items():
            label = self.pipeline["components"][task["componentRef"]["name"]]["executorLabel"]
            node, pods = nodes[key], platform["platforms"]["kubernetes"]["deploymentSpec"]
            self.tasks[node] = task
            self.upstream[node] = {nodes[each] for each in task.get("dependentTasks", [])}
            self.containers[node] = self.pipeline["deploymentSpec"]["executors"][label]["container"]
            self.pods[node] = pods["executors"][label]
        self.data = self.pipeline["root"]["inputDefinitions"]["parameters"]["data"]["defaultValue"]
        self.config = ta.Config.parse(json.loads(self.constant("Trainer", "settings")))

    def constant(self, node, name):
        return self.tasks[node]["inputs"]["parameters"][name]["runtimeValue"]["constant"]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    pipeline = create_pipeline(ta.Config(data="log.csv"), str(tmp_path_factory.mktemp("root")))
    return {node.id: {each.id for each in node.upstream_nodes} for node in pipeline.components}


def test_each_node_is_a_task_and_sqlite_has_one_writer_at_a_time(compile_, nodes, tmp_path):
    root = tmp_path / "volume"
    spec = Spec(compile_("clicks.csv", f"--root={root}"))
    assert not root.exists()
    assert spec.pipeline["schemaVersion"] == "2.1.0"  # The server takes no other.
    assert components.load_component_from_file("spec.yaml").name == "tfattnrec-din"
    assert spec.tasks.keys() == nodes.keys()
    order = list(nodes)
    assert [spec.upstream[node] for node in order] == [set(), *({node} for node in order[:-1])]
    assert spec.data == f"{root}/clicks.csv"
    for node, task in spec.tasks.items():
        assert not task["cachingOptions"].get("enableCache")
        assert spec.constant(node, "node") == node
        assert spec.constant(node, "run_id") == "{{$.pipeline_job_uuid}}"
        assert task["inputs"]["parameters"]["data"] == {"componentInputParameter": "data"}
        assert spec.containers[node]["image"] == "registry.example/tfattnrec:1"
        assert "resources" not in spec.containers[node]
        (mount,) = spec.pods[node]["pvcMount"]
        assert (mount["constant"], mount["mountPath"]) == ("tfattnrec", str(root))
    assert "pip install" not in spec.text


def test_with_mysql_tasks_wait_only_for_their_inputs_and_the_password_is_a_reference(
    compile_, nodes, monkeypatch
):
    monkeypatch.setenv("MYSQL_PWD", "hunter2")
    flags = ["--metadata=mysql://tfx@db/clicks", "--secret=MYSQL_PWD=database/password"]
    spec = Spec(compile_("clicks.csv", *flags))
    assert spec.upstream == nodes
    assert "hunter2" not in spec.text
    for pod in spec.pods.values():
        (secret,) = pod["secretAsEnv"]
        assert secret["secretName"] == "database"
        assert secret["keyToEnv"] == [{"envVar": "MYSQL_PWD", "secretKey": "password"}]
    mysql = remote_store(spec.config.pipeline.kubeflow.metadata).mysql
    assert (mysql.user, mysql.password) == ("tfx", "hunter2")
    assert (mysql.host, mysql.port, mysql.database) == ("db", 3306, "clicks")


def test_a_grpc_store():
    store = remote_store("grpc://metadata-grpc-service.kubeflow:8080")
    assert (store.host, store.port) == ("metadata-grpc-service.kubeflow", 8080)


def test_only_the_trainer_gets_gpus(compile_):
    flags = ["--gpus=2", "--cpu=1.5", "--memory=4G", "--trainer-memory=16G", "--retries=2"]
    spec = Spec(compile_("clicks.csv", *flags))
    for node, container in spec.containers.items():
        asked, memory = container["resources"], 16 if node == "Trainer" else 4
        assert asked["cpuRequest"] == 1.5
        assert asked["memoryRequest"] == asked["memoryLimit"] == memory
        assert ("accelerator" in asked) == (node == "Trainer")
        assert spec.tasks[node]["retryPolicy"]["maxRetryCount"] == 2
    gpus = spec.containers["Trainer"]["resources"]["accelerator"]
    assert (gpus["type"], gpus["count"]) == ("nvidia.com/gpu", "2")


def test_a_configs_paths_are_the_clusters_and_flags_override_it(compile_, tmp_path):
    cluster = {"mount": "/mnt", "volume": "logs", "gpus": 1, "secrets": {"A": "one/a"}}
    values = {"data": "days", "items": "tables/items.csv", "pipeline": {"kubeflow": cluster}}
    Path("c.yaml").write_text(yaml.safe_dump(values))
    spec = Spec(compile_("--config=c.yaml", "--gpus=0", "--secret=B=two/b", "--root=clicks"))
    assert (spec.data, spec.config.items) == ("/mnt/days", "/mnt/tables/items.csv")
    assert spec.config.pipeline.kubeflow.root == "/mnt/clicks"
    assert str(tmp_path) not in spec.text
    assert "resources" not in spec.containers["Trainer"]
    assert spec.pods["Trainer"]["pvcMount"][0]["constant"] == "logs"
    assert [each["secretName"] for each in spec.pods["Trainer"]["secretAsEnv"]] == ["one", "two"]


def test_a_log_off_the_volume_gets_a_warning(compile_):
    result = compile_("/data/clicks.csv")
    assert Spec(result).data == "/data/clicks.csv"
    assert "/data/clicks.csv is not on the volume" in result.stderr


def test_column_names_hold_nothing_that_a_cluster_expands(compile_):
    names = ["$(HOME)", "{{{$.pipeline_job_name}}}", "\\$$", '\'; `id` "größe"']
    spec = Spec(compile_("clicks.csv", "--label=none", *(f"--feature={name}" for name in names)))
    assert not re.search(r"\$|\{\{", spec.constant("Trainer", "settings"))
    assert [feature.name for feature in spec.config.features] == names
    assert spec.config.label is None
    assert "HOME" not in json.dumps(spec.containers)


def test_vertex_gets_a_job_from_tfx(compile_, nodes, tmp_path):
    result = compile_(*VERTEX, "--gpus=2", "--memory=8G", "--output=job.json")
    assert result.exit_code == 0, result.output
    assert [path.name for path in tmp_path.iterdir()] == ["job.json"]
    text = Path("job.json").read_text()
    job = json.loads(text)
    assert job["runtimeConfig"]["gcsOutputDirectory"] == "gs://models/clicks/artifacts/din"
    assert job["runtimeConfig"]["parameters"] == {"data": {"stringValue": "gs://logs/clicks.csv"}}
    assert "gs://models/clicks/serving/din" in text
    assert "/tmp" not in text
    tasks = job["pipelineSpec"]["root"]["dag"]["tasks"]
    assert tasks.keys() == nodes.keys()
    assert not any("cachingOptions" in task for task in tasks.values())
    assert '"componentInputParameter": "data"' in text
    executors = job["pipelineSpec"]["deploymentSpec"]["executors"]
    gpus = {"count": "2", "type": "NVIDIA_TESLA_T4"}
    trainer = executors["Trainer_executor"]["container"]
    assert trainer["resources"] == {"accelerator": gpus, "memoryLimit": 8}
    assert text.count("accelerator") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--image="], "Give --image"),
        (["--root=gs://models"], "`root` must be a path on the tasks' volume"),
        (["s3://logs/clicks.csv"], "`data` must be a path on the tasks' volume"),
        (["--root=runs/clicks"], "Give --root as a full path"),
        (["--mount=/"], "Give --mount as a full path"),
        (["--mount=/mnt/xy"], "The root /mnt/x is not on the volume"),
        (["--mount=/mnt", "--root=../x"], "The root /x is not on the volume"),
        (["$(DAY).csv"], "would not keep"),
        (["--output=spec.json"], "Name it spec.yaml"),
        (["--memory=8"], "pipeline.kubeflow.memory"),
        (["--gpus=1", "--gpu-type=NVIDIA_TESLA_T4"], "a resource like nvidia.com/gpu"),
        (["--volume=My.Claim"], "pipeline.kubeflow.volume"),
        (["--set=strategy=multi-worker"], "Use --gpus"),
        (["--model=dinn"], "Did you mean 'din'"),
        (["--metadata=mysql://tfx:hunter2@db/clicks"], "must hold no password"),
        (["--metadata=mysql://tfx@db/clicks?password=hunter2"], "Give the metadata store as"),
        (["--metadata=grpc://store"], "Give the metadata store as"),
        (["--secret=MYSQL_PWD=hunter2"], "never the value"),
        (["--secret=hunter2"], "never the value"),
        (["--target=vertex"], "the root must be gs://"),
        ([*VERTEX, "--items=items.csv"], "`items` must be gs://"),
        ([*VERTEX, "--volume=logs"], "is for Kubeflow"),
        ([*VERTEX, "--feature={{$}}"], "would not keep"),
    ],
)
def test_a_spec_that_cannot_work_is_not_written(compile_, tmp_path, arguments, message):
    result = compile_(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "hunter2" not in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["kubeflow", "vertex"])
def test_the_example_configs_compile_alone(name, cli, tmp_path):
    config, output = REPOSITORY / f"pipelines/{name}.yaml", tmp_path / "spec.yaml"
    result = cli("pipeline", "compile", f"--config={config}", f"--output={output}")
    assert result.stderr == f"Wrote {output}.\n"


@pytest.fixture
def in_a_task(tmp_path):
    return ta.Config().updated({"pipeline.kubeflow": {"root": str(tmp_path), "mount": "/"}})


@pytest.mark.parametrize(
    ("node", "run_id", "data", "message"),
    [
        ("Trainer", "{{$.pipeline_job_uuid}}", "log.csv", "as the run's id"),
        ("Trainer", "1", "", "Set the run's parameter `data`"),
        ("Trainer", "1", "gs://logs/log.csv", "must be a path on the tasks' volume"),
        ("Tuner", "1", "log.csv", "has no step 'Tuner'"),
        ("Trainer", "1", "log.csv", "Do all tasks share that volume"),
    ],
)
def test_a_task_that_cannot_work_says_why(in_a_task, node, run_id, data, message):
    with pytest.raises(ta.InputError, match=message):
        run_node(in_a_task, node, run_id, data)


def test_a_run_stops_once_a_newer_one_has_started(in_a_task, nodes):
    for run_id in ("older", "newer"):
        with suppress(ta.InputError):  # The run has started, though it has no log.
            run_node(in_a_task, next(iter(nodes)), run_id, "not there.csv")
    with pytest.raises(TrainingError, match="run newer has started"):
        run_node(in_a_task, "Trainer", "older", "not there.csv")


def test_a_store_that_is_down(in_a_task, nodes):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store = f"grpc://127.0.0.1:{closed.getsockname()[1]}"
        config = in_a_task.updated({"pipeline.kubeflow.metadata": store})
        with pytest.raises(ta.InputError, match="Cannot use the metadata store"):
            run_node(config, next(iter(nodes)), "1", "log.csv")
