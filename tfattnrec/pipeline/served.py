"""ServedModel: the version that a new model has to measure up to, and may start from.

TFX's resolver would take the last model that passed, though it may have been rolled back.
"""

import shutil
from pathlib import Path

from tfx import v1 as tfx
from tfx.types.standard_artifacts import Examples, Model
from tfx.utils import path_utils

from tfattnrec.folders import newest_version
from tfattnrec.pipeline.caching import Execution, Fingerprint, digest
from tfattnrec.pipeline.locations import mounted
from tfattnrec.pipeline.provenance import Job, Provenance

_JOB_FILE = "job.json"


@tfx.dsl.components.component
def ServedModel(
    examples: tfx.dsl.components.InputArtifact[Examples],
    training: tfx.dsl.components.Parameter[str],
    base: tfx.dsl.components.Parameter[str],
    model: tfx.dsl.components.OutputArtifact[Model],
) -> None:
    """`training` is the Trainer's settings. With no `base`, nothing counts as served."""
    version = _served(base)
    job = Job(digest=digest(examples.uri, training), served=_identity(version))
    mounted(model.uri).mkdir(parents=True, exist_ok=True)
    (mounted(model.uri) / _JOB_FILE).write_text(job.model_dump_json(), encoding="utf-8")
    if version:
        shutil.copytree(version, export_in(model), dirs_exist_ok=True)


class ServedVersion(Fingerprint):
    """If a job's own model is served, a repeat sees what the job saw, and so is cached whole."""

    def of(self, execution: Execution) -> str:
        (examples,), given = execution.input_dict["examples"], execution.exec_properties
        version = _served(given["base"])
        made = Provenance.read(version) if version else None
        if made and made.job.digest == digest(examples.uri, given["training"]):
            return made.job.served
        return _identity(version)


def export_in(model: Model) -> Path:
    """The folder of a Model artifact's SavedModel. That of ServedModel may not exist."""
    return mounted(path_utils.serving_model_dir(model.uri))


def job_of(model: Model) -> Job:
    return Job.model_validate_json((mounted(model.uri) / _JOB_FILE).read_bytes())


def _served(base: str) -> Path | None:
    return newest_version(mounted(base)) if base else None


def _identity(version: Path | None) -> str:
    return f"{version.name} at {version.stat().st_mtime_ns}" if version else "none"
