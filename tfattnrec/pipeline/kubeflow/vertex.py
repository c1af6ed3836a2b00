"""The job for Vertex AI Pipelines, written by TFX's own runner."""

import json
import re
import tempfile

from google.protobuf.message import Message
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig
from kubernetes.utils import parse_quantity
from tfx import v1 as tfx
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as runner

from tfattnrec.config import Config, KubeflowConfig
from tfattnrec.errors import InputError
from tfattnrec.pipeline.definition import create_pipeline
from tfattnrec.pipeline.kubeflow.paths import DATA, check_plain
from tfattnrec.pipeline.kubeflow.resources import resources

# TFX's entry point imports TensorFlow's libraries before it imports us.
_COMMAND = ["env", "TF_USE_LEGACY_KERAS=1", *runner.KUBEFLOW_TFX_CMD]


def vertex_job(config: Config) -> str:
    """A PipelineJob as JSON, which holds the root beside the spec."""
    cluster = config.pipeline.kubeflow
    root = (cluster.root or "").rstrip("/")
    _check(config, root)
    data = tfx.dsl.experimental.RuntimeParameter(DATA, str)
    with tempfile.TemporaryDirectory() as scratch:
        # TFX makes the root that it is given, which for a bucket is a call to the network.
        pipeline = create_pipeline(config.updated({"data": None}), scratch, data)
        pipeline.enable_cache = False  # Vertex would know a log by its path, not its content.
        for node in pipeline.components:
            if isinstance(node, BaseComponent) and (asked := _resources(cluster, node.id)):
                node.with_platform_config(asked)
        options = runner.KubeflowV2DagRunnerConfig(
            default_image=cluster.image, default_commands=_COMMAND
        )
        values = {DATA: config.data} if config.data else {}
        job = runner.KubeflowV2DagRunner(options).run(pipeline, values, write_out=False)
    return json.dumps(job, indent=2, sort_keys=True).replace(scratch, root) + "\n"


def _check(config: Config, root: str) -> None:
    if not re.fullmatch(r"gs://[-.\w]+(/[-.\w=]+)*", root, re.ASCII):
        raise InputError(
            f"On Vertex, the root must be gs://BUCKET/FOLDER in letters, digits and -_.=, "
            f"not {root}."
        )
    for key, path in config.locations.items():
        if not path.startswith(("gs://", "/gcs/")):
            raise InputError(f"On Vertex, `{key}` must be gs://BUCKET/PATH, not {path}.")
    for key in ("volume", "mount", "metadata", "secrets", "retries"):
        if getattr(config.pipeline.kubeflow, key) != getattr(KubeflowConfig(), key):
            raise InputError(f"`pipeline.kubeflow.{key}` is for Kubeflow. Remove it for Vertex.")
    check_plain("config", config.model_dump_json())


def _resources(cluster: KubeflowConfig, node: str) -> Message | None:
    cpu, memory, gpus = resources(cluster, node)
    asked = PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec(
        cpu_limit=cpu, memory_limit=float(parse_quantity(memory or 0)) / 1e9
    )
    if gpus:
        asked.accelerator.type = cluster.gpu_type or "NVIDIA_TESLA_T4"
        asked.accelerator.count = gpus
    return asked if cpu or memory or gpus else None
