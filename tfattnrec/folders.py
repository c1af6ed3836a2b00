"""Folders that appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfattnrec.errors import InputError

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    """`Path` would quietly turn gs://bucket into a local folder called "gs:"."""
    if "://" in os.fspath(path):
        raise InputError(f"{path} is not a local path. Use a local or mounted folder.")
    return Path(path).expanduser()


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent` to fill and then rename. If it is still there, it is removed."""
    stage = parent / f".staging-{uuid.uuid4().hex}"
    stage.mkdir(parents=True)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def versions(base: Path) -> dict[int, Path]:
    """The numbered folders in `base`, as TensorFlow Serving finds them."""
    folders = base.iterdir() if base.is_dir() else ()
    return {int(f.name): f for f in folders if f.name.isascii() and f.name.isdigit() and f.is_dir()}


def commit_version(stage: Path) -> Path:
    """Give a staged folder the next free number among its neighbours."""
    number = max(versions(stage.parent), default=0)
    while True:
        number += 1
        try:
            return stage.rename(stage.parent / str(number))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Else another writer won.
                raise
