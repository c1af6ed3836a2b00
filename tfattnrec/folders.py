"""Folders that appear whole or not at all."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfattnrec.errors import InputError

PathLike = str | os.PathLike[str]

ROLLED_BACK = ".rolled-back"
"""After a version's number, it hides the version from servers."""
_STAGE = ".staging-"
_ABANDONED_SECONDS = 7 * 86_400
"""A stage that is this old was left by a kill, and no one is still writing it."""


def local_path(path: PathLike) -> Path:
    """`Path` would quietly turn gs://bucket into a local folder called "gs:"."""
    if "://" in os.fspath(path):
        raise InputError(f"{path} is not a local path. Use a local or mounted folder.")
    return Path(path).expanduser()


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent` to fill and then rename. If it is still there, it is removed."""
    for other in parent.glob(_STAGE + "[0-9a-f]" * 32):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other)
    stage = parent / f"{_STAGE}{uuid.uuid4().hex}"
    stage.mkdir(parents=True)
    try:
        yield stage
    except OSError as error:
        if error.errno and not error.filename:  # A failed write does not say where.
            error.filename = str(parent)
        raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def is_vacant(path: Path) -> bool:
    """Whether nothing would be lost by writing a folder here. A kill may leave a stage behind."""
    if not path.is_dir():
        return not path.exists()
    return all(each.name.startswith(_STAGE) for each in path.iterdir())


def write_whole(path: Path, text: str) -> None:
    with staging(path.parent) as stage:
        (stage / path.name).write_text(text.rstrip() + "\n", encoding="utf-8")
        (stage / path.name).replace(path)


def versions(base: Path, suffix: str = "") -> dict[int, Path]:
    """The numbered folders in `base`, as TensorFlow Serving finds them."""
    folders = (path for path in base.iterdir() if path.is_dir()) if base.is_dir() else ()
    found = ((re.fullmatch(f"([0-9]+){re.escape(suffix)}", path.name), path) for path in folders)
    return {int(match[1]): path for match, path in found if match}


def no_versions(base: Path) -> InputError:
    """The error for a folder without versions, with a hint at the one that was meant."""
    nested = (path for up in ("*", "*/*") for path in base.glob(f"{up}/*/saved_model.pb"))
    hint = next((f" Did you mean {path.parents[1]}?" for path in nested), "")
    if (base / "saved_model.pb").exists():
        hint = " It is a model itself: give it a name such as BASE/1, and serve BASE."
        if base.name.isdecimal():
            hint = f" Did you mean {base.parent}?"
    return InputError(f"{base} holds no numbered version of a model.{hint}")


def rolled_back(base: Path) -> dict[int, Path]:
    return versions(base, ROLLED_BACK)


def newest_version(base: Path) -> Path | None:
    """The one that a server serves."""
    found = versions(base)
    return found[max(found)] if found else None


def next_number(base: Path) -> int:
    """A server may not load a number twice, so that of a version rolled back is not used again."""
    return max(versions(base) | rolled_back(base), default=0) + 1


def commit_version(stage: Path) -> Path:
    """Give a staged folder the next free number among its neighbours."""
    number = next_number(stage.parent) - 1
    while True:
        number += 1
        try:
            return stage.rename(stage.parent / str(number))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Else another writer won.
                raise
