"""Telling TFX's cache about what lies outside the pipeline: files, and the code itself."""

import hashlib
import inspect
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from tfx.orchestration.portable import base_driver, data_types
from tfx.proto.orchestration import driver_output_pb2

from tfattnrec import runs
from tfattnrec.config import LOCATION_KEYS, Config
from tfattnrec.data.files import find_files
from tfattnrec.models.configured import model_class
from tfattnrec.pipeline.locations import mounted

Execution: TypeAlias = data_types.ExecutionInfo


class Fingerprint(base_driver.BaseDriver):
    """TFX runs a node's driver first, and looks in its cache under what the driver adds."""

    def of(self, execution: Execution) -> str:
        raise NotImplementedError

    def run(self, execution_info: Execution) -> driver_output_pb2.DriverOutput:
        output = driver_output_pb2.DriverOutput()
        output.exec_properties["fingerprint"].string_value = self.of(execution_info)
        return output


class NeverCached(Fingerprint):
    def of(self, execution: Execution) -> str:
        return uuid.uuid4().hex


def digest(*parts: str | Path) -> str:
    """Of texts, and of the names and contents of files."""
    total = hashlib.sha256()
    for part in parts:
        total.update(repr(part.name if isinstance(part, Path) else part).encode())
        for block in _blocks(part) if isinstance(part, Path) else ():
            total.update(block)
    return total.hexdigest()


def package_digest() -> str:
    return digest(*sorted(Path(__file__).parents[1].rglob("*.py")))


def training_digest(config: Config) -> str:
    """Of the file that the model's class is in, and of the weights that it is to start from."""
    weights = mounted(config.warm_start).glob(f"{runs.WEIGHTS}.index") if config.warm_start else ()
    pretrained = (path for key, path in config.locations.items() if key not in LOCATION_KEYS)
    files = [file for path in pretrained for file in find_files(mounted(path))]
    with suppress(TypeError, OSError):
        return digest(Path(inspect.getfile(model_class(config))), *weights, *files)
    return uuid.uuid4().hex  # A class that was typed at a prompt has no file.


def _blocks(path: Path) -> Iterable[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**20), b"")
