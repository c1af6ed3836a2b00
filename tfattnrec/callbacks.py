"""The Keras callbacks that the estimator trains with. Pass both, in the order that they appear."""

import math
import warnings
from typing import Literal

import numpy as np

from tfattnrec.backend import keras

Logs = dict[str, float] | None


class AverageWeights(keras.callbacks.Callback):
    """Ends each epoch on the mean of the weights over its second half.

    The last few batches leave noise in the weights, which costs more log loss than most models
    differ by. Validation sees the mean; the next epoch goes on from the weights themselves.

    Args:
        snapshots: How many sets of weights go into the mean.

    Attributes:
        latest: The weights that the next epoch goes on from.
    """

    def __init__(self, snapshots: int = 8) -> None:
        super().__init__()
        self._snapshots = snapshots
        self.latest: list[np.ndarray] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        self.latest = []

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self.latest:
            self.model.set_weights(self.latest)
        if not (steps := self.params["steps"]):
            raise ValueError("AverageWeights needs a dataset of known length, or steps_per_epoch.")
        self._due = set(np.linspace(steps - 1, steps // 2, self._snapshots).astype(int).tolist())
        self._mean: list[np.ndarray] = []
        self._taken = 0

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._due or batch < min(self._due):
            return
        self._due = {step for step in self._due if step > batch}
        self.latest, self._taken = self.model.get_weights(), self._taken + 1
        self._mean = [
            mean + (latest - mean) / np.float32(self._taken)
            for mean, latest in zip(self._mean or self.latest, self.latest, strict=True)
        ]
        if not self._due:
            self.model.set_weights(self._mean)


class KeepBest(keras.callbacks.Callback):
    """Stops when a metric has not improved for `patience` epochs, and restores the best weights.

    Unlike with Keras' EarlyStopping, that also happens when training reaches its final epoch.

    Args:
        monitor: A key of the logs.
        patience: The epochs to wait for a better value.
        mode: Whether the best value is the lowest or the highest. A loss needs none.

    Attributes:
        epoch: The best epoch, counted from 0, or None if the metric was never finite.
        weights: Those of that epoch.
    """

    def __init__(
        self,
        monitor: str = "val_log_loss",
        patience: int = 3,
        mode: Literal["min", "max"] | None = None,
    ) -> None:
        super().__init__()
        if mode not in ("min", "max") and not (mode is None and monitor.endswith("loss")):
            raise ValueError(f'Say whether the best {monitor} is lowest or highest: mode="max".')
        self._monitor, self._patience, self._sign = monitor, patience, -1 if mode == "max" else 1

    def on_train_begin(self, logs: Logs = None) -> None:
        self.epoch: int | None = None
        self._lowest, self._seen = math.inf, False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not logs or self._monitor not in logs:
            return  # With validation_freq, not every epoch has it.
        value, self._seen = self._sign * logs[self._monitor], True
        if value < self._lowest:
            self.epoch, self._lowest, self.weights = epoch, value, self.model.get_weights()
        elif self.epoch is None or epoch - self.epoch >= self._patience:
            self.model.stop_training = True

    def on_train_end(self, logs: Logs = None) -> None:
        if not self._seen:
            warnings.warn(
                f"No epoch logged {self._monitor}, so the last one is kept.", stacklevel=2
            )
        if self.epoch is not None:
            self.model.set_weights(self.weights)
