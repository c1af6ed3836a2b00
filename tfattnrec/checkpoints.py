"""The state of a training after each epoch, so that one which is killed can go on from there."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tfattnrec.backend import keras
from tfattnrec.callbacks import AverageWeights, KeepBest
from tfattnrec.folders import staging

log = logging.getLogger(__name__)

VERSION = 1
_PREFIX, _KEY_LENGTH = "checkpoint-", 32


def key_of(texts: Iterable[str], weights: Iterable[np.ndarray]) -> str:
    """A checkpoint is taken up only by a training that starts from just the same."""
    digest = hashlib.sha256(json.dumps([VERSION, *texts]).encode())
    for each in weights:
        digest.update(each.tobytes())
    return digest.hexdigest()[:_KEY_LENGTH]


class Course(keras.callbacks.Callback):
    """The epochs of one stage of training. It comes after the two callbacks that it is given.

    Attributes:
        epochs: The logs of each, with those from before an interruption.
    """

    def __init__(self, average: AverageWeights, best: KeepBest, most: int) -> None:
        """`most` is the limit on epochs."""
        super().__init__()
        self._average, self._best, self._most = average, best, most
        self._path: Path | None = None
        self._stored: dict[str, list[np.ndarray]] = {}
        self.epochs: list[dict[str, float]] = []
        self._has_stopped = False

    def keep_in(self, folder: Path, key: str, stage: int) -> None:
        """Write there from now on, and take up what is there."""
        folder.mkdir(parents=True, exist_ok=True)
        for other in folder.glob(f"{_PREFIX}{'[0-9a-f]' * _KEY_LENGTH}-[0-9].npz"):
            if not other.name.startswith(_PREFIX + key):
                other.unlink(missing_ok=True)
        self._path = folder / f"{_PREFIX}{key}-{stage}.npz"
        if not self._path.exists():
            return
        try:
            with np.load(self._path) as file:  # It holds arrays alone, and refuses pickles.
                notes = json.loads(file["notes"].item())
                if len(notes["epochs"]) > self._most:
                    return
                sizes = notes["sizes"].items()
                self._stored = {n: [file[f"{n}-{i}"] for i in range(size)] for n, size in sizes}
            self.epochs, self._has_stopped = notes["epochs"], notes["has_stopped"]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            log.warning("%s is damaged, so training starts again.", self._path)
        else:
            log.info("Going on after epoch %d, from %s.", len(self.epochs), folder)

    @property
    def epochs_left(self) -> int:
        """0 if the stored training had stopped by itself."""
        return 0 if self._has_stopped else self._most - len(self.epochs)

    def on_train_begin(self, logs: Any = None) -> None:
        if not self._stored:
            return
        stored, self._stored = self._stored, {}
        self.model.set_weights(stored["best"])
        for epoch, own in enumerate(self.epochs):  # Which finds the best one again.
            self._best.on_epoch_end(epoch, own)
        self.model.set_weights(stored["latest"])
        for variable, value in zip(self._optimizer_variables(), stored["optimizer"], strict=True):
            variable.assign(value)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epochs.append({name: float(value) for name, value in logs.items()})
        if self._path is None or self._best.epoch is None:
            return
        parts = {
            "latest": self._average.latest,
            "best": self._best.weights,
            "optimizer": [each.numpy() for each in self._optimizer_variables()],
        }
        notes: dict[str, Any] = {
            "epochs": self.epochs,
            "sizes": {name: len(x) for name, x in parts.items()},
        }
        notes["has_stopped"] = bool(self.model.stop_training)
        arrays = {f"{n}-{i}": each for n, part in parts.items() for i, each in enumerate(part)}
        with staging(self._path.parent) as stage:
            # `np.savez` leaves its archive open on a full disk, to fail again when it is collected.
            with zipfile.ZipFile(stage / self._path.name, "w") as archive:
                for name, array in {"notes": json.dumps(notes), **arrays}.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                        np.save(file, array)
            (stage / self._path.name).replace(self._path)

    def _optimizer_variables(self) -> list[Any]:
        """Under mixed precision, the scale of the loss starts anew."""
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        with self.model.distribute_strategy.scope():
            optimizer.build(self.model.trainable_variables)
        return list(optimizer.variables)
