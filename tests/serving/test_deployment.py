"""The files in `serving/`, each read by its real parser. Nothing here starts a container.

No Python package holds the server's flags, or the protobufs of batching and monitoring. To check
those, set TF_SERVING_SOURCE to a checkout of tensorflow/serving at the installed TensorFlow's
release.
"""

import json
import os
import re
import subprocess
from pathlib import Path, PurePosixPath

import kubernetes_validate
import pytest
import tensorflow as tf
import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tfattnrec.config import KubeflowConfig
from tfattnrec.protocol import MAX_LISTS

SERVING = Path(__file__).parents[2] / "serving"
CONFIGS = {path.name: path.read_text() for path in SERVING.glob("config/*.config")}
KUBERNETES_VERSIONS = ("1.27", "1.34")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def flags_of(arguments):
    return dict(argument.removeprefix("--").split("=", 1) for argument in arguments)


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]


def container_of(objects):
    (container,) = pod_of(objects)["spec"]["containers"]
    return container


@pytest.fixture(scope="module")
def model():
    (model,) = text_format.Parse(
        CONFIGS["models.config"], ModelServerConfig()
    ).model_config_list.config
    return model


@pytest.fixture(scope="module")
def compose(program):
    def config(**variables):
        command = [program("docker-compose"), "-f", SERVING / "compose.yaml", "config"]
        environment = {k: v for k, v in os.environ.items() if k != "VERSIONS"} | variables
        return run(*command, "--format=json", env=environment)

    return config


@pytest.fixture(scope="module")
def service(compose):
    done = compose(VERSIONS="/data/export")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]["serving"]


@pytest.fixture(scope="module")
def overlays(program):
    def build(name):
        done = run(program("kubectl"), "kustomize", SERVING / "kubernetes" / name)
        assert (done.returncode, done.stderr) == (0, "")
        return {each["kind"]: each for each in yaml.safe_load_all(done.stdout)}

    return {name: build(name) for name in ("base", "gpu")}


@pytest.fixture(params=["base", "gpu"])
def objects(overlays, request):
    return overlays[request.param]


@pytest.fixture(scope="module")
def source():
    return Path(os.environ.get("TF_SERVING_SOURCE") or pytest.skip("Set TF_SERVING_SOURCE."))


def test_batches_are_padded_and_keep_to_the_limit_of_an_export():
    text = CONFIGS["batching.config"]
    rows = int(re.search(r"^max_batch_size \{ value: (\d+) \}", text, re.MULTILINE)[1])
    assert rows <= MAX_LISTS
    assert "\npad_variable_length_inputs: true" in text


def test_compose_serves_the_given_folder_on_loopback_without_root(service, model):
    flags = flags_of(service["command"])
    mounts = {mount["target"]: mount for mount in service["volumes"]}
    assert mounts[model.base_path]["source"] == "/data/export"
    assert all(mount["read_only"] for mount in mounts.values())
    for flag in ("model_config_file", "monitoring_config_file"):
        path = PurePosixPath(flags[flag])
        assert Path(mounts[str(path.parent)]["source"], path.name).is_file()
    published = {(port["host_ip"], str(port["target"])) for port in service["ports"]}
    assert published == {("127.0.0.1", flags["port"]), ("127.0.0.1", flags["rest_api_port"])}
    assert int(service["user"].split(":")[0]) > 0


def test_compose_asks_for_the_folder(compose):
    done = compose()
    assert done.returncode
    assert "Set VERSIONS to the full path" in done.stderr


@pytest.mark.parametrize("version", KUBERNETES_VERSIONS)
def test_every_object_fits_the_schema_of_kubernetes(objects, version):
    for each in objects.values():
        kubernetes_validate.validate(each, version, strict=True)


def test_pods_find_their_configs_and_what_the_pipeline_pushes(objects, model):
    container = container_of(objects)
    volumes = {volume["name"]: volume for volume in pod_of(objects)["spec"]["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    root = model.base_path.removesuffix(f"/serving/{model.name}")
    assert mounts[root]["persistentVolumeClaim"]["claimName"] == KubeflowConfig().volume
    assert objects["ConfigMap"]["data"] == CONFIGS
    for flag, value in flags_of(container["args"]).items():
        if flag.endswith("_file"):
            folder, name = value.rsplit("/", 1)
            assert mounts[folder]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
            assert name in CONFIGS


def test_probes_and_metrics_point_at_what_the_server_offers(objects, model):
    container, notes = container_of(objects), pod_of(objects)["metadata"]["annotations"]
    flags = flags_of(container["args"])
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"grpc": int(flags["port"]), "http": int(flags["rest_api_port"])}
    assert flags["enable_grpc_healthcheck_service"] == "true"
    for probe in ("startupProbe", "livenessProbe"):
        assert container[probe]["grpc"]["port"] == ports["grpc"]
    metadata = {"path": f"/v1/models/{model.name}/metadata", "port": "http"}
    assert container["readinessProbe"]["httpGet"] == metadata
    assert notes["prometheus.io/port"] == flags["rest_api_port"]
    assert f'path: "{notes["prometheus.io/path"]}"' in CONFIGS["monitoring.config"]


def test_the_service_policy_budget_and_autoscaler_pick_the_pods(objects):
    specs = {kind: each.get("spec") for kind, each in objects.items()}
    labels = pod_of(objects)["metadata"]["labels"]
    assert specs["Service"]["selector"] == labels
    assert specs["NetworkPolicy"]["podSelector"]["matchLabels"] == labels
    assert specs["PodDisruptionBudget"]["selector"]["matchLabels"] == labels
    target = specs["HorizontalPodAutoscaler"]["scaleTargetRef"]
    assert target["name"] == objects[target["kind"]]["metadata"]["name"]
    assert "replicas" not in specs["Deployment"]  # Each apply would undo the autoscaler's work.
    assert "cpu" in container_of(objects)["resources"]["requests"]


def test_nothing_is_public_or_runs_as_root(objects):
    assert not {"Ingress", "Gateway", "HTTPRoute", "GRPCRoute"} & objects.keys()
    assert objects["Service"]["spec"]["type"] == "ClusterIP"
    assert [rule["from"] for rule in objects["NetworkPolicy"]["spec"]["ingress"]] == [
        [{"podSelector": {}}]
    ]
    assert pod_of(objects)["spec"]["securityContext"]["runAsNonRoot"]
    assert pod_of(objects)["spec"]["securityContext"]["runAsUser"] > 0


def test_the_gpu_overlay_adds_a_gpu_and_batching_to_the_same_release(overlays, service):
    base, gpu = container_of(overlays["base"]), container_of(overlays["gpu"])
    assert gpu["image"] == f"{base['image']}-gpu" == f"{service['image']}-gpu"
    assert gpu["resources"]["limits"]["nvidia.com/gpu"] == "1"
    added = flags_of(set(gpu["args"]) - set(base["args"]))
    assert added.keys() == {"enable_batching", "batching_parameters_file"}


def test_the_server_has_every_flag_that_we_pass(source, overlays, service):
    main = (source / "tensorflow_serving/model_servers/main.cc").read_text()
    used = flags_of([*service["command"], *container_of(overlays["gpu"])["args"]])
    assert used.keys() <= set(re.findall(r'Flag\(\s*"(\w+)"', main))


@pytest.mark.parametrize(
    ("name", "message", "proto"),
    [
        ("batching.config", "BatchingParameters", "servables/tensorflow/session_bundle_config"),
        ("monitoring.config", "MonitoringConfig", "config/monitoring_config"),
    ],
)
def test_a_config_fits_the_servers_protobuf(source, program, name, message, proto):
    paths = [f"--proto_path={path}" for path in (source, tf.sysconfig.get_include())]
    command = [program("protoc"), *paths, f"--encode=tensorflow.serving.{message}"]
    done = run(*command, f"tensorflow_serving/{proto}.proto", input=CONFIGS[name], errors="replace")
    assert done.returncode == 0, done.stderr
    assert done.stdout
