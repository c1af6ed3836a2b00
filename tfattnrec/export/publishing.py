"""Adding a version to a folder that a server watches, and taking one back.

TensorFlow Serving loads any numbered folder the moment that it sees it, whole or not. So a
version is written under another name, and then renamed.
"""

from pathlib import Path

from tfattnrec.errors import InputError
from tfattnrec.export.saved_model import write_saved_model
from tfattnrec.folders import (
    ROLLED_BACK,
    PathLike,
    commit_version,
    local_path,
    no_versions,
    staging,
    versions,
)
from tfattnrec.serving.servable import Servable
from tfattnrec.tasks import Recommender


def publish(model: Recommender, base_path: PathLike) -> Path:
    """Export a model as the next numbered version in `base_path`, and return that folder."""
    with staging(local_path(base_path)) as stage:
        write_saved_model(model, stage)
        return commit_version(stage)


def roll_back(base_path: PathLike, to: int | None = None) -> Path:
    """Have servers go back to the version before the newest, or to `to`, and return its folder.

    Newer versions are renamed, not deleted. Nothing changes unless the older one loads.
    """
    if not (found := versions(local_path(base_path))):
        raise no_versions(local_path(base_path))
    older = sorted(found)[:-1]
    if not older:
        raise InputError(f"{base_path} holds no earlier version to go back to.")
    to = older[-1] if to is None else to
    if to not in older:
        raise InputError(f"{base_path} can go back to {', '.join(map(str, older))}, but not {to}.")
    Servable(found[to])
    # The newest goes last, so that a server never stops at a version in between.
    for number in (number for number in sorted(found) if number > to):
        found[number].rename(found[number].with_name(f"{number}{ROLLED_BACK}"))
    return found[to]
