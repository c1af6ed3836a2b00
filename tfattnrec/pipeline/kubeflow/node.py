"""What one Kubeflow task does: it runs one node."""

import logging
import os
import posixpath
import shutil
import tempfile
from pathlib import Path

from ml_metadata import errors as mlmd_errors
from tfx import v1 as tfx
from tfx.dsl.compiler import compiler_utils, constants
from tfx.orchestration import metadata
from tfx.orchestration.portable.mlmd import execution_lib

from tfattnrec.backend import tf
from tfattnrec.config import Config
from tfattnrec.errors import InputError, TrainingError, suggest
from tfattnrec.pipeline.definition import create_pipeline
from tfattnrec.pipeline.kubeflow.paths import check_on_a_volume
from tfattnrec.pipeline.kubeflow.resources import resources
from tfattnrec.pipeline.kubeflow.store import remote_store
from tfattnrec.pipeline.nodes import Run

log = logging.getLogger(__name__)


def run_node(config: Config, node: str, run_id: str, data: str) -> None:
    """`config` is the one in the spec, and `data` is the run's parameter."""
    cluster = config.pipeline.kubeflow
    if not run_id or "{{" in run_id:
        raise InputError(f"Kubeflow gave {run_id!r} as the run's id. Upgrade Kubeflow Pipelines.")
    if not data:
        raise InputError("Set the run's parameter `data` to the log's path on the volume.")
    check_on_a_volume("data", data)
    data = posixpath.normpath(posixpath.join(cluster.mount or "", data))
    root = _writable(Path(cluster.root or ""))

    pipeline = create_pipeline(config.updated({"data": data}), str(root))
    if (store := remote_store(cluster.metadata)) is not None:
        pipeline.metadata_connection_config = store
    nodes = {each.id: each for each in pipeline.components}
    if node not in nodes:
        raise InputError(
            f"The image's pipeline has no step {node!r}. {suggest(node, nodes)} "
            "Compile the spec with the version of tfattnrec that the image has."
        )
    if resources(cluster, node)[2] and not tf.config.list_physical_devices("GPU"):
        log.warning("TensorFlow finds no GPU, and uses the CPU. Was the image built for a GPU?")

    name = pipeline.pipeline_info.pipeline_name
    _take_turn(root / f".{name}.run", run_id, starts=not nodes[node].upstream_nodes)
    _discard_unfinished(pipeline, node, run_id)
    log.info("%s of run %s", node, run_id)
    Run(pipeline, run_id).launch(node)


def _writable(root: Path) -> Path:
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root):
            return root
    except OSError as error:
        raise InputError(
            f"Cannot write to {root}: {error.strerror}. The volume must let the image's user, "
            f"{os.getuid()}, write there."
        ) from None


def _take_turn(file: Path, run_id: str, starts: bool) -> None:
    """Only the newest run goes on, so that an older one never pushes its model over a newer one."""
    if starts:
        file.write_text(run_id)
    elif not file.exists():
        raise InputError(f"No earlier step wrote to {file.parent}. Do all tasks share that volume?")
    elif (newest := file.read_text()) != run_id:
        raise TrainingError(f"This run stops, since run {newest} has started on the same root.")


def _discard_unfinished(pipeline: tfx.dsl.Pipeline, node: str, run_id: str) -> None:
    """TFX gives a retry the folders of the first try, where a killed task leaves half its files."""
    info = pipeline.pipeline_info
    wanted = {
        constants.PIPELINE_RUN_CONTEXT_TYPE_NAME: run_id,
        constants.NODE_CONTEXT_TYPE_NAME: compiler_utils.node_context_name(
            info.pipeline_name, node
        ),
    }
    try:
        with metadata.Metadata(pipeline.metadata_connection_config) as handle:
            contexts = [handle.store.get_context_by_type_and_name(*each) for each in wanted.items()]
            if None in contexts:
                return
            tries = execution_lib.get_executions_associated_with_all_contexts(handle, contexts)
    except (RuntimeError, mlmd_errors.StatusError) as error:
        raise InputError(f"Cannot use the metadata store: {' '.join(str(error).split())}") from None
    for execution in tries:
        if not execution_lib.is_execution_successful(execution):
            for folder in Path(info.pipeline_root, node).glob(f"*/{execution.id}"):
                shutil.rmtree(folder)
