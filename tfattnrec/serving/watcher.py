"""Keeping the highest version of a folder loaded, as TensorFlow Serving's default policy does."""

import gc
import logging
from pathlib import Path

from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus

from tfattnrec.folders import no_versions, versions
from tfattnrec.serving.servable import LoadError, Servable

log = logging.getLogger(__name__)


class Watcher:
    """One thread calls `poll`, and any thread may read `servable` and `statuses`.

    Both are replaced and never changed, so readers need no lock, and a request in flight keeps
    its version alive until it has its answer.
    """

    def __init__(self, base: Path) -> None:
        self._base = base
        self._failed_files: list[tuple[Path, int, int]] | None = None
        self.servable: Servable | None = None
        self.statuses: dict[int, ModelVersionStatus] = {}
        if not (found := self._versions()):
            raise no_versions(base)
        self._load(max(found), found[max(found)])

    @property
    def version(self) -> int | None:
        servable = self.servable
        return servable.version if servable else None

    def poll(self) -> None:
        try:
            found = self._versions()
            newest = max(found, default=None)
            # An empty folder unloads the model, but one that is gone, as a lost mount is, does not.
            if newest == self.version or not self._base.is_dir():
                return
            if newest is None:
                self._swap(None)
                log.warning("No version is left in %s, so none is served.", self._base)
            else:
                self._try(newest, found[newest])
        except OSError as error:
            log.debug("The next poll will try again: %s", error)  # Files come and go meanwhile.

    def _versions(self) -> dict[int, Path]:
        """A number that the protocol cannot carry is no version."""
        return {number: path for number, path in versions(self._base).items() if number < 2**63}

    def _try(self, number: int, folder: Path) -> None:
        # A version that was still being copied gets another try when its files have changed.
        stats = ((path, path.stat()) for path in sorted([folder, *folder.rglob("*")]))
        files = [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]
        if files == self._failed_files:
            return
        try:
            self._load(number, folder)
            self._failed_files = None
            log.info("Serving version %d.", number)
        except LoadError as error:
            self._failed_files = files
            self._report(number, "END", error_code="UNKNOWN", error_message=str(error))
            stays = f", so {self.version} stays" if self.servable else ""
            log.warning("Version %d failed to load%s. %s", number, stays, error)
        gc.collect()  # A graph is full of reference cycles.

    def _load(self, number: int, folder: Path) -> None:
        self._report(number, "LOADING")
        self._swap(Servable(folder))

    def _swap(self, servable: Servable | None) -> None:
        old, self.servable = self.version, servable
        for number, state in ((self.version, "AVAILABLE"), (old, "END")):
            if number is not None:
                self._report(number, state)

    def _report(self, number: int, state: str, **error: str) -> None:
        status = ModelVersionStatus(version=number, state=state, status=error)
        self.statuses = self.statuses | {number: status}
