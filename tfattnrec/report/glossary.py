"""Metrics and baselines in words. One that is not listed goes by its key."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfattnrec.merit import lower_is_better
from tfattnrec.plots.text import decimals

_METRICS = {
    "auc": ("AUC", "How often a clicked item scores above one that was not. Chance is 0.5."),
    "gauc": ("AUC per user", "AUC within each user, so spotting keen users earns nothing."),
    "request_auc": ("AUC per request", "How well one user's items are ordered at one moment."),
    "log_loss": ("log loss", "The error of the predicted probabilities."),
    "f1": (
        "F1",
        "Precision and recall at a probability of 0.5. It says little if clicks are rare.",
    ),
    "ece": ("calibration error", "The mean gap between predicted and observed click rates."),
    "hit_rate": ("hit rate at {k}", "How often the clicked item is among the first {k}."),
    "mrr": ("MRR at {k}", "The mean of 1 over the clicked item's rank, with 0 beyond {k}."),
    "ndcg": ("NDCG at {k}", "How high in the first {k} the clicked item is. Always first is 1."),
    "coverage": ("coverage at {k}", "The share of the catalogue that is in some list of {k}."),
    "rmse": ("RMSE", "The root of the mean squared error, in the unit of the ratings."),
    "mse": ("MSE", "The mean squared error."),
    "mae": ("mean error", "How far a predicted rating is from the true one."),
    "precision": ("precision at {k}", "The share of the first {k} tags that are right."),
    "recall": ("recall at {k}", "The share of a post's tags that are among the first {k}."),
    "f1@": ("F1 at {k}", "Precision and recall at {k} in one figure."),
    "accuracy": ("accuracy", "How often the most likely class is the true one."),
    "loss": ("loss", "The error that training reduces."),
}

BASELINES = {
    "item_rate": "Each item's past click rate",
    "counting": "The item's and the user's past click rates",
    "popularity": "The most popular items first",
    "co_occurrence": "Items often clicked near the user's latest",
    "members_average": "Items like those that the members chose, on average",
    "mean": "The mean rating, for everyone",
    "biases": "The mean, plus a user's and an item's own offset",
    "frequency": "The most frequent labels, for every text",
    "tf_idf": "Logistic regression on the words",
}


@dataclass(frozen=True)
class Metric:
    key: str

    @property
    def name(self) -> str:
        return self._words[0]

    @property
    def title(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    @property
    def meaning(self) -> str:
        return f"{self._words[1]} {self.direction if self.sign < 0 else ''}".strip()

    @property
    def sign(self) -> int:
        """Times a difference, it is above 0 for a change for the better."""
        return -1 if self.key == "loss" or lower_is_better(self.key) else 1

    @property
    def direction(self) -> str:
        return "Higher is better." if self.sign > 0 else "Lower is better."

    @property
    def origin(self) -> float:
        """Where its bars start."""
        return 0.5 if self.key.endswith("auc") else 0

    def places(self, values: Iterable[float | None]) -> int:
        """Four decimals, or five if all figures are below 0.01."""
        return min(decimals(values, 3, at_least=4), 5)

    def best(self, values: dict[str, float | None]) -> str | None:
        """The name of the best value."""
        known = {name: self.sign * value for name, value in values.items() if value is not None}
        return max(known, key=known.__getitem__, default=None)

    @property
    def _words(self) -> tuple[str, str]:
        kind, at, k = self.key.partition("@")
        kind += at if kind == "f1" else ""
        if kind not in _METRICS:
            return self.key.replace("_", " ").upper(), ""
        name, meaning = _METRICS[kind]
        return name.format(k=k), meaning.format(k=k)


def tone(gain: float | None) -> str:
    """The class that colours a change."""
    return "level" if not gain else "good" if gain > 0 else "bad"
