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
from tfattnrec.folders import PathLike, local_path, newest_version
from tfattnrec.pipeline.definition import create_pipeline
from tfattnrec.pipeline.evaluator import read_slices
from tfattnrec.pipeline.locations import serving_base
from tfattnrec.pipeline.nodes import Run
from tfattnrec.pipeline.pusher import NotPushed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    pushed: Path | None
    """The version that is now to be served, if the model passed."""
    is_new: bool
    """False if an earlier run with the same data and settings had pushed it."""
    objections: list[str]
    """Why the model did not pass."""
    metrics: dict[str, Any]
    """The Trainer's `metrics.json`."""
    slices: dict[str, dict[str, float | None]]
    """The Evaluator's figures."""
    served_slices: dict[str, dict[str, float | None]]
    """Those of the model that was being served, if any, on the same rows."""
    artifacts: dict[str, Path]
    """The folder of each output, as in `Trainer.model`."""
    cached: list[str]
    """The steps that did not have to run."""

    @property
    def run_folder(self) -> Path:
        """`Estimator.load` and `tfattnrec predict` open this."""
        return self.artifacts["Trainer.model_run"]

    @property
    def report(self) -> Path:
        return self.run_folder / runs.REPORT


def run_locally(config: Config, root: PathLike) -> Outcome:
    root = local_path(root).resolve()
    pipeline = create_pipeline(config.with_absolute_paths(), str(root))
    base = Path(serving_base(config, str(root)))
    before = newest_version(base)
    run = Run(pipeline, uuid.uuid4().hex)
    artifacts: dict[str, Path] = {}
    cached, objections = [], []
    for number, node in enumerate(run.nodes, start=1):
        log.info("[%d/%d] %s", number, len(run.nodes), node)
        try:
            step = run.launch(node)
        except NotPushed as refusal:
            objections = refusal.objections
            break
        artifacts |= {f"{node}.{key}": path for key, path in step.outputs.items()}
        if step.cached:
            cached.append(node)
            log.info("  Unchanged, so it was not run again.")
        elif node == "ExampleValidator":
            _log_anomalies(artifacts["ExampleValidator.anomalies"])

    evaluation = str(artifacts["Evaluator.evaluation"])
    return Outcome(
        pushed=None if objections else newest_version(base),
        is_new=newest_version(base) != before,
        objections=objections,
        metrics=json.loads((artifacts["Trainer.model_run"] / runs.METRICS).read_bytes()),
        slices=read_slices(evaluation, config),
        served_slices=read_slices(evaluation, config, of_served=True),
        artifacts=artifacts,
        cached=cached,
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
