"""A Pusher whose versions are known to load, appear whole, and say how they were made.

TFX's own copies into the numbered folder, where a server may find half a model.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tfx import v1 as tfx
from tfx.types import standard_artifacts as artifacts

from tfattnrec import runs
from tfattnrec.config import Config, PipelineConfig
from tfattnrec.errors import InputError, TrainingError
from tfattnrec.folders import commit_version, newest_version, next_number, rolled_back, staging
from tfattnrec.pipeline.evaluator import read_objections
from tfattnrec.pipeline.locations import mounted
from tfattnrec.pipeline.served import export_in, identity, job_of
from tfattnrec.pipeline.summary import summary_of
from tfattnrec.provenance import Provenance
from tfattnrec.schema import Schema
from tfattnrec.serving.servable import LoadError, Servable


class NotPushed(TrainingError):
    def __init__(self, objections: list[str]) -> None:
        super().__init__(f"The model was not pushed. {' '.join(objections)}")
        self.objections = objections


@tfx.dsl.components.component
def Pusher(
    model: tfx.dsl.components.InputArtifact[artifacts.Model],
    model_run: tfx.dsl.components.InputArtifact[artifacts.ModelRun],
    blessing: tfx.dsl.components.InputArtifact[artifacts.ModelBlessing],
    evaluation: tfx.dsl.components.InputArtifact[artifacts.ModelEvaluation],
    examples: tfx.dsl.components.InputArtifact[artifacts.Examples],
    served: tfx.dsl.components.InputArtifact[artifacts.Model],
    config: tfx.dsl.components.Parameter[str],
    base: tfx.dsl.components.Parameter[str],
    pushed_model: tfx.dsl.components.OutputArtifact[artifacts.PushedModel],
) -> None:
    """It fails if it does not push, so that a scheduler shows that the served model is stale."""
    settings = Config.model_validate_json(config)
    if not (mounted(blessing.uri) / "BLESSED").exists():
        raise NotPushed(read_objections(evaluation.uri, settings))
    schema = Schema.model_validate_json((mounted(model_run.uri) / runs.SCHEMA).read_bytes())
    provenance = Provenance(
        job=job_of(served),
        data=summary_of(examples),
        trained_on=schema.witnesses.training,
        run_folder=os.path.relpath(mounted(model_run.uri), mounted(base)),
        weights=runs.weights_digest(mounted(model_run.uri)),
    )
    version = push(export_in(model), provenance, base, settings.pipeline)
    pushed_model.set_int_custom_property("pushed", 1)
    pushed_model.set_string_custom_property("pushed_version", version.name)
    pushed_model.set_string_custom_property("pushed_destination", f"{base}/{version.name}")


def push(export: Path, provenance: Provenance, location: str, settings: PipelineConfig) -> Path:
    """The version that now holds the model. A repeated run adds no second one."""
    base, job = mounted(location), provenance.job

    def holds_it(version: Path) -> bool:
        with suppress(InputError):
            made = Provenance.read(version)
            return made is not None and made.job.digest == job.digest
        return False

    newest = newest_version(base)
    if newest and settings.cache and holds_it(newest):
        return newest
    if not settings.afresh:
        for number, version in rolled_back(base).items():
            if holds_it(version):
                raise NotPushed([f"It is version {number}, which was rolled back."])
        if identity(newest) != job.served:
            raise NotPushed(["Another version is served than when this run began. Run it again."])
    with staging(base) as stage:
        shutil.copytree(export, stage, dirs_exist_ok=True)
        provenance.write(stage)
        try:
            Servable(stage)  # This also replays the warm-up requests.
        except LoadError as error:
            raise NotPushed([str(error).replace(str(stage), str(export))]) from None
        return _commit_by_copy(stage) if "://" in location else commit_version(stage)


def _commit_by_copy(stage: Path) -> Path:
    """A bucket cannot rename a folder at once. Without its graph, a server tries it again later."""
    version, graph = stage.parent / str(next_number(stage.parent)), "saved_model.pb"
    shutil.copytree(stage, version, ignore=shutil.ignore_patterns(graph))
    shutil.copyfile(stage / graph, version / graph)
    return version
