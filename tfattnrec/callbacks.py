"""The Keras callbacks that the estimator trains with. Pass both, in the order that they appear."""

import math

import numpy as np

from tfattnrec.backend import keras

Logs = dict[str, float] | None


class AverageWeights(keras.callbacks.Callback):
    """Ends each epoch on the mean of the weights over its second half.

    The last few batches leave noise in the weights, which costs more log loss than most models
    differ by. Validation sees the mean; the next epoch goes on from the weights themselves.

    Args:
        snapshots: How many sets of weights go into the mean.
    """

    def __init__(self, snapshots: int = 8) -> None:
        super().__init__()
        self._snapshots = snapshots
        self._latest: list[np.ndarray] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        self._latest = []

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self._latest:
            self.model.set_weights(self._latest)
        if not (steps := self.params["steps"]):
            raise ValueError("AverageWeights needs a dataset of known length, or steps_per_epoch.")
        self._due = set(np.linspace(steps - 1, steps // 2, self._snapshots).astype(int).tolist())
        self._mean: list[np.ndarray] = []
        self._taken = 0

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._due or batch < min(self._due):
            return
        self._due = {step for step in self._due if step > batch}
        self._latest, self._taken = self.model.get_weights(), self._taken + 1
        self._mean = [
            mean + (latest - mean) / np.float32(self._taken)
            for mean, latest in zip(self._mean or self._latest, self._latest, strict=True)
        ]
        if not self._due:
            self.model.set_weights(self._mean)


class KeepBest(keras.callbacks.Callback):
    """Stops when a metric has not fallen for `patience` epochs, and restores the best weights.

    Unlike with Keras' EarlyStopping, that also happens when training reaches its final epoch.

    Attributes:
        epoch: The best epoch, counted from 0, or None if the metric was never finite.
    """

    def __init__(self, monitor: str = "val_log_loss", patience: int = 3) -> None:
        super().__init__()
        self._monitor, self._patience = monitor, patience

    def on_train_begin(self, logs: Logs = None) -> None:
        self.epoch: int | None = None
        self._lowest = math.inf

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not logs or self._monitor not in logs:
            raise ValueError(f"KeepBest watches {self._monitor!r}, so fit needs validation_data.")
        if logs[self._monitor] < self._lowest:
            self.epoch, self._lowest = epoch, logs[self._monitor]
            self._weights = self.model.get_weights()
        elif self.epoch is None or epoch - self.epoch >= self._patience:
            self.model.stop_training = True

    def on_train_end(self, logs: Logs = None) -> None:
        if self.epoch is not None:
            self.model.set_weights(self._weights)
