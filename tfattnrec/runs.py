"""The run folder: all that a trained model is, stored as data and never as code."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfattnrec.backend import tf
from tfattnrec.config import Config
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path, next_number, staging, versions
from tfattnrec.schema import Schema
from tfattnrec.tasks import Recommender
from tfattnrec.training import model_class

VERSION = 1
MARKER, CONFIG, METRICS, SCHEMA = "run.json", "config.yaml", "metrics.json", "schema.json"
WEIGHTS, EXPORT, PREDICTIONS = "weights/model", "export", "predictions.csv"


def check_destination(folder: PathLike, overwrite: bool) -> None:
    """Only an earlier run may be replaced, and only on request."""
    path = local_path(folder)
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
        replaced = path.rename(path.with_name(f"{path.name}.replaced-{uuid.uuid4().hex[:8]}"))
        stage.rename(path)
        shutil.rmtree(replaced)


def write(folder: Path, model: Recommender, config: Config, metrics: dict[str, Any]) -> None:
    """Write all that `read` needs."""
    resolved = {"task": model.task_name, "options": model.options.model_dump(mode="json")}
    texts = {
        MARKER: json.dumps({"version": VERSION}),
        CONFIG: config.updated(resolved).to_yaml(),
        METRICS: json.dumps(metrics, indent=2, allow_nan=False),
        SCHEMA: model.schema.model_dump_json(),
    }
    for name, text in texts.items():
        (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8")
    tf.train.Checkpoint(model=model).write(str(folder / WEIGHTS))


def read(folder: PathLike) -> tuple[Recommender, Config, dict[str, Any]]:
    """The model, its config and its metrics."""
    path = local_path(folder)
    if not (path / MARKER).exists():
        raise InputError(f"{folder} is not a run folder: it has no {MARKER}.")
    try:
        version = json.loads((path / MARKER).read_bytes())["version"]
        if version != VERSION:
            raise InputError(f"{folder} has format {version}. Upgrade tfattnrec to open it.")
        config = Config.load(path / CONFIG)
        metrics = json.loads((path / METRICS).read_bytes())
        schema = Schema.model_validate_json((path / SCHEMA).read_bytes())
        model = model_class(config)(schema, **config.options)
        model.build()
        status = tf.train.Checkpoint(model=model).read(str(path / WEIGHTS))
        status.expect_partial().assert_existing_objects_matched()
    except InputError:
        raise
    except (OSError, ValueError, LookupError, AssertionError, tf.errors.OpError) as error:
        cause = f"{SCHEMA} is not valid" if isinstance(error, ValidationError) else str(error)
        raise InputError(f"The run in {folder} is damaged: {cause.splitlines()[0]}") from None
    return model, config, metrics


def _carry_over(old: Path, new: Path) -> None:
    """Keep the user's own files, and the earlier exports, which a server may be watching."""
    for export in versions(new / EXPORT).values():
        export.rename(export.with_name(str(next_number(old / EXPORT))))
    ours = {PREDICTIONS, *(path.name for path in new.iterdir())} - {EXPORT}
    shutil.copytree(
        old,
        new,
        symlinks=True,
        ignore=lambda folder, _: ours if Path(folder) == old else (),
        dirs_exist_ok=True,
    )
