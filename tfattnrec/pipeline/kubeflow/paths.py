"""Paths on a cluster, which mean nothing on the machine that compiles."""

import logging
import posixpath
import re
from pathlib import PurePosixPath

from tfattnrec.config import Config
from tfattnrec.errors import InputError

log = logging.getLogger(__name__)

DATA = "data"
"""The run parameter that says where the log is."""

_EXPANDED = re.compile(r"\{\{|\$[$(]|[\x00-\x1f]")


def check_plain(name: str, text: str) -> None:
    """For text that cannot be escaped: Kubeflow expands `{{x}}`, and Kubernetes `$(X)` and `$$`."""
    if found := _EXPANDED.search(text):
        raise InputError(
            f"The {name} holds {found[0]!r}, which a cluster would not keep as it is. Rename it."
        )


def check_on_a_volume(name: str, path: str) -> None:
    check_plain(f"path of `{name}`", path)
    if "://" in path or path.startswith("~"):
        raise InputError(
            f"On Kubeflow, `{name}` must be a path on the tasks' volume, and {path} is not. "
            "Mount that storage as the claim (--volume), or for gs:// use --target vertex."
        )


def on_the_volume(config: Config) -> Config:
    """A copy with the mount and all paths as the tasks see them.

    The volume is mounted at the root unless `mount` says otherwise. Relative paths start there.
    """
    cluster = config.pipeline.kubeflow
    given = {"root": cluster.root, "mount": cluster.mount or cluster.root}
    given |= config.locations
    paths = {key: path for key, path in given.items() if path}
    for key, path in paths.items():
        check_on_a_volume(key, path)
    mount = posixpath.normpath(paths.pop("mount"))
    if not mount.startswith("/") or not mount.strip("/"):
        flag = "--mount" if cluster.mount else "--root"
        raise InputError(
            f"The volume cannot be mounted at {mount!r}. Give {flag} "
            "as a full path in the tasks' containers, such as /mnt/tfattnrec."
        )
    paths = {key: posixpath.normpath(posixpath.join(mount, path)) for key, path in paths.items()}
    outside = [key for key, path in paths.items() if not PurePosixPath(path).is_relative_to(mount)]
    if "root" in outside:
        raise InputError(
            f"The root {paths['root']} is not on the volume, which is mounted at {mount}, "
            "so each task would lose its outputs."
        )
    for key in outside:
        log.warning(
            "%s is not on the volume, which is mounted at %s, so it must be in the image. "
            "Else give a path on the volume, or move the volume with --mount.",
            paths[key],
            mount,
        )
    root = paths.pop("root")
    return config.updated({"pipeline.kubeflow": {"root": root, "mount": mount}, **paths})
