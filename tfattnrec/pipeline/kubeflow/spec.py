"""The spec for open-source Kubeflow Pipelines, with one task for each TFX node.

TFX's own runner writes resolvers and artifact types that only Vertex AI understands. So each task
here launches its node itself, and the tasks share a volume and a metadata store.
"""

import logging
import re
import tempfile
from pathlib import Path

from kfp import compiler, dsl, kubernetes

from tfattnrec.config import Config, KubeflowConfig
from tfattnrec.errors import InputError
from tfattnrec.pipeline.definition import create_pipeline
from tfattnrec.pipeline.kubeflow.paths import check_plain, on_the_volume
from tfattnrec.pipeline.kubeflow.resources import resources
from tfattnrec.pipeline.kubeflow.store import PASSWORD, remote_store

log = logging.getLogger(__name__)

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"([a-z0-9](?:[-.a-z0-9]*[a-z0-9])?)/([-._A-Za-z0-9]+)")


def launch(node: str, run_id: str, data: str, verbose: bool, settings: str) -> None:
    # Kubeflow copies this function's source into the spec, so it must stand alone.
    import os

    command = ["tfattnrec", *["--verbose"] * verbose, "pipeline", "node", node]
    command += [f"--run-id={run_id}", f"--data={data}", f"--settings={settings}"]
    os.environ.pop("_KFP_RUNTIME", None)  # With it, most of kfp cannot be imported.
    os.execvp(command[0], command)


def kubeflow_spec(config: Config) -> str:
    config = on_the_volume(config)
    cluster = config.pipeline.kubeflow
    check_plain("image's name", cluster.image or "")
    chained = remote_store(cluster.metadata) is None  # SQLite on a volume takes one writer.
    secrets = _secrets(cluster)
    if cluster.gpu_type and "/" not in cluster.gpu_type:
        raise InputError(
            f"On Kubeflow, `gpu_type` is a resource like nvidia.com/gpu, not {cluster.gpu_type}."
        )
    if cluster.metadata.startswith("mysql") and PASSWORD not in cluster.secrets:
        log.warning("The tasks have no password for MySQL. Give --secret %s=SECRET/KEY.", PASSWORD)
    settings = _escaped(config.updated({"data": None}).model_dump_json(exclude_defaults=True))

    with tempfile.TemporaryDirectory() as scratch:
        pipeline = create_pipeline(config, scratch)  # TFX makes the root that it is given.

        @dsl.pipeline(name=f"tfattnrec-{pipeline.pipeline_info.pipeline_name}")
        def graph(data: str = config.data or "", verbose: bool = False) -> None:
            tasks: dict[str, dsl.PipelineTask] = {}
            for node in pipeline.components:
                component = dsl.component(
                    launch, base_image=cluster.image, install_kfp_package=False
                )
                component.component_spec.name = node.id.lower()
                task = component(
                    node=node.id,
                    run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
                    data=data,
                    verbose=verbose,
                    settings=settings,
                )
                upstream = list(tasks)[-1:] if chained else [n.id for n in node.upstream_nodes]
                task.after(*(tasks[name] for name in sorted(upstream)))
                _equip(task, node.id, cluster, secrets)
                tasks[node.id] = task

        path = Path(scratch, "spec.yaml")
        compiler.Compiler().compile(graph, str(path))
        return path.read_text()


def _equip(
    task: dsl.PipelineTask, node: str, cluster: KubeflowConfig, secrets: list[tuple[str, str, str]]
) -> None:
    task.set_display_name(node)
    task.set_caching_options(False)  # Kubeflow cannot see whether the files have changed.
    if cluster.retries:
        task.set_retry(cluster.retries)
    cpu, memory, gpus = resources(cluster, node)
    if cpu:
        task.set_cpu_request(f"{max(round(cpu * 1000), 1)}m")
    if memory:
        task.set_memory_request(memory).set_memory_limit(memory)
    if gpus:
        task.set_accelerator_type(cluster.gpu_type or "nvidia.com/gpu").set_accelerator_limit(gpus)
    kubernetes.mount_pvc(task, cluster.volume, cluster.mount)
    for variable, secret, key in secrets:
        kubernetes.use_secret_as_env(task, secret, {key: variable})


def _secrets(cluster: KubeflowConfig) -> list[tuple[str, str, str]]:
    """The variable, secret and key of each. A bad one may be a value, so it is not quoted."""
    secrets = []
    for variable, reference in cluster.secrets.items():
        if not (_VARIABLE.fullmatch(variable) and (found := _REFERENCE.fullmatch(reference))):
            raise InputError(
                "Give a secret as VARIABLE=SECRET/KEY: the names of a variable, of a Kubernetes "
                "secret and of its key, and never the value."
            )
        secrets.append((variable, found[1], found[2]))
    return secrets


def _escaped(json: str) -> str:
    """The same JSON with nothing for a cluster to expand. Only its strings can hold these."""
    return json.replace("$", r"\u0024").replace("{{", r"\u007b\u007b")
