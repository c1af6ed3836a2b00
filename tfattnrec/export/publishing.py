"""Adding a version to a folder that a server watches.

TensorFlow Serving loads any numbered folder the moment that it sees it, whole or not. So a
version is written under another name, and then renamed.
"""

import shutil
from pathlib import Path

from tfattnrec.export.saved_model import write_saved_model
from tfattnrec.folders import PathLike, commit_version, local_path, staging
from tfattnrec.tasks import Recommender


def publish(model: Recommender, base_path: PathLike) -> Path:
    """Export a model as the next numbered version in `base_path`, and return that folder."""
    with staging(local_path(base_path)) as stage:
        write_saved_model(model, stage)
        return commit_version(stage)


def publish_copy(saved_model: PathLike, base_path: PathLike) -> Path:
    """Like `publish`, for a SavedModel that is already written."""
    with staging(local_path(base_path)) as stage:
        shutil.copytree(saved_model, stage, dirs_exist_ok=True)
        return commit_version(stage)
