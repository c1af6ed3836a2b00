"""ServedModel: the version that a new model has to measure up to, and may start from.

TFX's resolver would take the last model that passed, though it may have been rolled back.
"""

import logging
import shutil
from pathlib import Path

from tfx import v1 as tfx
from tfx.types.standard_artifacts import Examples, Model
from tfx.utils import path_utils

from tfattnrec import runs
from tfattnrec.config import LOCATION_KEYS, Config
from tfattnrec.folders import newest_version
from tfattnrec.pipeline.caching import Execution, Fingerprint, digest, training_digest
from tfattnrec.pipeline.locations import mounted
from tfattnrec.pipeline.summary import summary_of
from tfattnrec.provenance import Job, Provenance

log = logging.getLogger(__name__)

RUN_FOLDER = "run"
"""Beside the export, if training is to start from it."""
_JOB_FILE = "job.json"


@tfx.dsl.components.component
def ServedModel(
    examples: tfx.dsl.components.InputArtifact[Examples],
    config: tfx.dsl.components.Parameter[str],
    base: tfx.dsl.components.Parameter[str],
    model: tfx.dsl.components.OutputArtifact[Model],
) -> None:
    settings, folder = Config.model_validate_json(config), mounted(model.uri)
    version, job = _look(examples, settings, base)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _JOB_FILE).write_text(job.model_dump_json(), encoding="utf-8")
    if version:
        shutil.copytree(version, export_in(model), dirs_exist_ok=True)
    if version and settings.pipeline.warm_start:
        if run_folder := runs.maker_of(version):
            shutil.copytree(run_folder, folder / RUN_FOLDER)
        else:
            log.warning("  Version %s has no run folder here to start from.", version.name)


class ServedVersion(Fingerprint):
    """If a job's own model is served, a repeat sees what the job saw, and so is cached whole."""

    def of(self, execution: Execution) -> str:
        (examples,), given = execution.input_dict["examples"], execution.exec_properties
        version, job = _look(examples, Config.model_validate_json(given["config"]), given["base"])
        made = Provenance.read(version) if version else None
        return (made.job if made and made.job.digest == job.digest else job).model_dump_json()


def export_in(model: Model) -> Path:
    """The folder of a Model artifact's SavedModel. That of ServedModel may not exist."""
    return mounted(path_utils.serving_model_dir(model.uri))


def job_of(model: Model) -> Job:
    return Job.model_validate_json((mounted(model.uri) / _JOB_FILE).read_bytes())


def identity(version: Path | None) -> str:
    """The index of the variables holds their checksums."""
    return digest(version.name, *version.glob("variables/*.index")) if version else "none"


def _look(examples: Examples, config: Config, base: str) -> tuple[Path | None, Job]:
    version = None if config.pipeline.afresh else newest_version(mounted(base))
    settings = config.model_dump_json(exclude=set(LOCATION_KEYS))
    made_of = digest(summary_of(examples).digest, settings, training_digest(config))
    return version, Job(digest=made_of, served=identity(version))
