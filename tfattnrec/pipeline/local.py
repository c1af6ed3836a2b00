"""Running the pipeline on this machine, and gathering what came of it."""

import json
import logging
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorflow_metadata.proto.v0 import anomalies_pb2

from tfattnrec import runs
from tfattnrec.config import Config
from tfattnrec.data.records import LEAD, TARGET_COLUMNS
from tfattnrec.folders import PathLike, local_path, versions
from tfattnrec.pipeline.definition import create_pipeline
from tfattnrec.pipeline.evaluator import read_objections, read_slices
from tfattnrec.pipeline.nodes import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    pushed: Path | None
    """The version that is now to be served, if the model passed."""
    objections: list[str]
    """Why it did not."""
    metrics: dict[str, Any]
    """The Trainer's `metrics.json`."""
    slices: dict[str, dict[str, float | None]]
    """The Evaluator's figures."""
    artifacts: dict[str, Path]
    """The folder of each output, as in `Trainer.model`."""

    @property
    def run_folder(self) -> Path:
        """`Estimator.load` and `tfattnrec predict` open this."""
        return self.artifacts["Trainer.model_run"]


def run_locally(config: Config, root: PathLike) -> Outcome:
    root = local_path(root).resolve()
    pipeline = create_pipeline(config.with_absolute_paths(), str(root))
    artifacts: dict[str, Path] = {}
    run = Run(pipeline, uuid.uuid4().hex)
    for step, node in enumerate(run.nodes, start=1):
        log.info("[%d/%d] %s", step, len(run.nodes), node)
        artifacts |= {f"{node}.{key}": path for key, path in run.launch(node).items()}
        if node == "ExampleValidator":
            _log_anomalies(artifacts["ExampleValidator.anomalies"])

    evaluation = str(artifacts["Evaluator.evaluation"])
    slices = read_slices(evaluation, config)
    served = versions(root / "serving" / pipeline.pipeline_info.pipeline_name)
    blessed = (artifacts["Evaluator.blessing"] / "BLESSED").exists()
    return Outcome(
        pushed=served[max(served)] if blessed else None,
        objections=read_objections(evaluation, slices["all"], config),
        metrics=json.loads((artifacts["Trainer.model_run"] / runs.METRICS).read_bytes()),
        slices=slices,
        artifacts=artifacts,
    )


def _log_anomalies(folder: Path) -> None:
    """Where held-out features differ from training's. New users and items are to be expected."""
    for path in sorted(folder.glob("Split-*/SchemaDiff.pb")):
        part = path.parent.name.removeprefix("Split-")
        for name, info in anomalies_pb2.Anomalies.FromString(
            path.read_bytes()
        ).anomaly_info.items():
            if name not in TARGET_COLUMNS and not name.startswith(LEAD):
                log.warning("  Feature %s in the %s part: %s", name, part, info.description.strip())
