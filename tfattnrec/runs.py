"""The run folder: all that a trained model is, stored as data and never as code."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from tfattnrec import report
from tfattnrec.backend import tf, writing
from tfattnrec.config import Config
from tfattnrec.errors import InputError
from tfattnrec.folders import (
    PathLike,
    local_path,
    newest_version,
    next_number,
    staging,
    versions,
    write_whole,
)
from tfattnrec.models.configured import resolved, untrained
from tfattnrec.protocol import PROVENANCE_FILE
from tfattnrec.provenance import Provenance
from tfattnrec.schema import Schema
from tfattnrec.tasks import Recommender

log = logging.getLogger(__name__)

VERSION = 1
MARKER, CONFIG, METRICS, SCHEMA = "run.json", "config.yaml", "metrics.json", "schema.json"
WEIGHTS, EXPORT, PREDICTIONS = "weights/model", "export", "predictions.csv"
EXAMPLES, REPORT = "examples.json", "report.html"


class Run(NamedTuple):
    model: Recommender
    config: Config
    metrics: dict[str, Any]
    examples: dict[str, Any]

    def for_report(self, name: str | None = None) -> report.Run:
        config = resolved(self.config).to_yaml()
        return report.Run(name or self.config.model, config, self.metrics, self.examples)


def checkpoints_of(folder: PathLike) -> Path:
    """Beside the run folder, which appears only when it is whole."""
    path = local_path(folder).resolve()
    return path.with_name(f".{path.name}.checkpoints")


def check_destination(folder: PathLike, overwrite: bool) -> None:
    """Only an earlier run may be replaced, and only on request."""
    path = _restored(local_path(folder))
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / MARKER).exists():
        raise InputError(f"{folder} exists and is not a run folder. Choose another place.")
    if not overwrite:
        raise InputError(
            f"{folder} already holds a run. Choose another place, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )


@contextmanager
def new_run_folder(folder: PathLike, overwrite: bool) -> Iterator[Path]:
    """A folder to fill. It takes the place of `folder` only once it is complete."""
    path = local_path(folder).resolve()
    check_destination(folder, overwrite)
    with staging(path.parent) as stage:
        yield stage
        check_destination(folder, overwrite)
        if not (path / MARKER).exists():
            stage.rename(path)
            return
        _carry_over(path, stage)
        shutil.rmtree(_aside(path), ignore_errors=True)
        path.rename(_aside(path))
        stage.rename(path)
        shutil.rmtree(_aside(path))


def _aside(path: Path) -> Path:
    return path.with_name(f".{path.name}.replaced")


def _restored(path: Path) -> Path:
    """A kill between the two renames of a replacement leaves the earlier run aside."""
    if not path.exists() and _aside(path.resolve()).exists():
        _aside(path.resolve()).rename(path.resolve())
    return path


def write(folder: Path, run: Run) -> None:
    """Write all that `read` needs, and the report."""
    texts = {
        MARKER: json.dumps({"version": VERSION}),
        CONFIG: resolved(run.config).to_yaml(),
        METRICS: json.dumps(run.metrics, indent=2, allow_nan=False),
        EXAMPLES: json.dumps(run.examples, ensure_ascii=False),
        SCHEMA: run.model.schema.model_dump_json(),
    }
    for name, text in texts.items():
        (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8")
    with writing():
        tf.train.Checkpoint(model=run.model).write(str(folder / WEIGHTS))
    try:
        write_whole(folder / REPORT, report.run_report(run.for_report()))
    except OSError:
        raise
    except Exception:  # No fault in a chart is worth the hours that a model may have taken.
        log.exception("The run is kept, but its report could not be made.")


def behind(folder: PathLike) -> PathLike:
    """For a version that a pipeline pushed, or the folder that serves it: the run that made it."""
    path = local_path(folder)
    version = newest_version(path) or path
    if (path / MARKER).exists() or not (version / PROVENANCE_FILE).exists():
        return folder
    if run := maker_of(version):
        return run
    raise InputError(
        f"The run that made {version} is no longer among the pipeline's artifacts, or this release "
        f"cannot read its {PROVENANCE_FILE}."
    )


def maker_of(version: Path) -> Path | None:
    """After the artifacts were deleted, another run may have taken the folder's name."""
    with suppress(OSError, InputError):
        if made := Provenance.read(version):
            run = version.resolve().parent / made.run_folder
            return run if weights_digest(run) == made.weights else None
    return None


def weights_digest(folder: Path) -> str:
    """The index of the weights holds their checksums."""
    return hashlib.sha256((folder / f"{WEIGHTS}.index").read_bytes()).hexdigest()


def read(folder: PathLike) -> Run:
    path = _restored(local_path(folder))
    if not (path / MARKER).exists():
        raise InputError(f"{folder} is not a run folder: it has no {MARKER}.")
    with reading(folder):
        version = json.loads((path / MARKER).read_bytes())["version"]
        if version != VERSION:
            raise InputError(f"{folder} has format {version}. Upgrade tfattnrec to open it.")
        config = Config.load(path / CONFIG)
        metrics = json.loads((path / METRICS).read_bytes())
        # They hold users' histories, so a run may have been passed on without them.
        examples = json.loads((path / EXAMPLES).read_bytes()) if (path / EXAMPLES).exists() else {}
        schema = Schema.model_validate_json((path / SCHEMA).read_bytes())
        model = untrained(config, schema)
        status = tf.train.Checkpoint(model=model).read(str(path / WEIGHTS))
        status.expect_partial().assert_existing_objects_matched()
    return Run(model, config, metrics, examples)


@contextmanager
def reading(folder: PathLike) -> Iterator[None]:
    """Reports whatever cannot be read in a run folder as damage to it."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AssertionError,
        tf.errors.OpError,
    ) as error:
        cause = f"{SCHEMA} is not valid" if isinstance(error, ValidationError) else str(error)
        raise InputError(f"The run in {folder} is damaged: {cause.splitlines()[0]}") from None


def _carry_over(old: Path, new: Path) -> None:
    """Keep the user's own files, and the earlier exports, which a server may be watching."""
    for export in versions(new / EXPORT).values():
        export.rename(export.with_name(str(next_number(old / EXPORT))))
    ours = {PREDICTIONS, REPORT, *(path.name for path in new.iterdir())} - {EXPORT}
    try:
        shutil.copytree(
            old,
            new,
            symlinks=True,
            ignore=lambda folder, _: ours if Path(folder) == old else (),
            dirs_exist_ok=True,
        )
    except shutil.Error as error:  # It lists every file that failed.
        raise OSError(f"Cannot carry over what {old} holds: {error.args[0][0][2]}") from None
