"""Running a pipeline one node at a time, whether in one process or each in a task of its own."""

import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tfx import v1 as tfx
from tfx.dsl.compiler import compiler, constants
from tfx.orchestration import metadata
from tfx.orchestration.local import runner_utils
from tfx.orchestration.portable import launcher, runtime_parameter_utils
from tfx.orchestration.portable.mlmd import execution_lib


class Step(NamedTuple):
    outputs: dict[str, Path]
    """The folder of each."""
    cached: bool


class Run:
    """Launches nodes as `LocalDagRunner` does, which itself gives no progress or outputs.

    Nodes find each other's outputs in the metadata store, under the `run_id`.
    """

    def __init__(self, pipeline: tfx.dsl.Pipeline, run_id: str) -> None:
        self._store = pipeline.metadata_connection_config
        self._compiled = compiler.Compiler().compile(pipeline)
        parameters = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
        runtime_parameter_utils.substitute_runtime_parameter(self._compiled, parameters)
        nodes = (entry.pipeline_node for entry in self._compiled.nodes)
        self._nodes = {node.node_info.id: node for node in nodes}

    @property
    def nodes(self) -> list[str]:
        """In an order in which they can run."""
        return list(self._nodes)

    def launch(self, node: str) -> Step:
        """Run a node whose upstream nodes are done."""
        deployment = runner_utils.extract_local_deployment_config(self._compiled)
        launching = launcher.Launcher(
            pipeline_node=self._nodes[node],
            mlmd_connection=metadata.Metadata(self._store),
            pipeline_info=self._compiled.pipeline_info,
            pipeline_runtime_spec=self._compiled.runtime_spec,
            executor_spec=runner_utils.extract_executor_spec(deployment, node),
            custom_driver_spec=runner_utils.extract_custom_driver_spec(deployment, node),
        )
        # TFX reads the caller's command line as its own, and fails on a flag such as `-v`.
        with patch.object(sys, "argv", sys.argv[:1]):
            execution = launching.launch()
        # For a cached step, the launcher names the folders that it would have written.
        with metadata.Metadata(self._store) as store:
            published = execution_lib.get_output_artifacts(store, execution.execution_id)
        outputs = {key: Path(found[0].uri) for key, found in published.items() if found}
        return Step(outputs, cached=not execution.execution_output_uri)
