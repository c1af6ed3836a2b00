"""The folder of an experiment, which remembers its samples so that it can be resumed."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from tfattnrec import devices
from tfattnrec.config import Config
from tfattnrec.data.samples import Samples
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, is_vacant, local_path, write_whole

VERSION = 1
MARKER = "experiment.json"


class Folder:
    """It is checked at once, and claimed when the samples are known."""

    def __init__(self, out: PathLike, kind: str, config: Config) -> None:
        if config.warm_start or devices.has_workers(config):
            raise InputError(
                f"A {kind} trains every model from scratch, on one machine. Leave out `warm_start` "
                "and TF_CONFIG."
            )
        self.path, self._kind = local_path(out), kind
        self._stored = None if is_vacant(self.path) else self._read()

    def claim(self, parts: Sequence[Samples], results: str, **settings: Any) -> None:
        """Once there are files like `results`, other samples or `settings` are refused."""
        schema = parts[0].schema.model_dump_json()
        samples = digest([schema, parts[0].seed, *(part.digest() for part in parts)])
        own = json.loads(json.dumps({"samples": samples, **settings}))
        if self._stored and any(self.path.glob(results)):
            for key in (key for key in own if self._stored.get(key) != own[key]):
                other = "log, seed, split or set of features" if key == "samples" else f"`{key}`"
                raise InputError(
                    f"{self.path} holds a {self._kind} with another {other}. Give the same to "
                    "resume it, or choose another folder."
                )
        write_whole(self.path / MARKER, json.dumps(own | {"version": VERSION, "kind": self._kind}))

    def _read(self) -> dict[str, Any]:
        try:
            stored = json.loads((self.path / MARKER).read_bytes())
            kind, version = stored["kind"], stored["version"]
        except (OSError, ValueError, LookupError, TypeError):
            kind = None
        if kind != self._kind:
            raise InputError(f"{self.path} exists and holds no {self._kind}. Choose another place.")
        if version != VERSION:
            raise InputError(f"{self.path} has format {version}. Upgrade tfattnrec to open it.")
        return stored


def digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
