"""From plain values and DataFrames to the inputs of a text model's signatures, and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from tfattnrec.errors import InputError, suggest
from tfattnrec.protocol import ABSENT, MAX_TEXT_BYTES, MAX_TEXTS, REVIEW_COUNTS
from tfattnrec.serving.arguments import as_list, is_missing, read_id, read_numbers
from tfattnrec.serving.requests import Arrays
from tfattnrec.values import SEPARATOR, join_texts

MAX_REVIEWS = 100
"""No model reads more of one list, so older ones are not sent."""


class TextRequests:
    """Builds requests that have every input, since a batching server wants all rows alike.

    Args:
        model: The model's name, for messages.
        described: What the manifest says under `text`.
        specs: The inputs of `serving_default`.
    """

    def __init__(
        self, model: str, described: Mapping[str, Any], specs: Mapping[str, tf.TensorSpec]
    ) -> None:
        self._model, self._described, self._specs = model, described, specs
        self._parts = [name for name in specs if name not in REVIEW_COUNTS.values()]
        self._required = ["text"] if "text" in specs else ["user", "item"]

    def of_rows(self, rows: Sequence[Mapping[str, Any]]) -> Arrays:
        """Each row has some of `text`, `user`, `item`, `regions` and the lists of reviews."""
        request = {}
        for name in self._parts:
            cells = [None if is_missing(row.get(name)) else row[name] for row in rows]
            if name in REVIEW_COUNTS:
                request[name], request[REVIEW_COUNTS[name]] = _lists(name, cells)
            elif name == "regions":
                request[name] = np.array([self._regions(cell) for cell in cells], np.float32)
            else:
                request[name] = np.array([_text(name, cell) for cell in cells], object)
        return request

    def explain(self, label: Any = None, history: Iterable[Any] = (), **parts: Any) -> Arrays:
        if len(list(history)):
            wanted = " and ".join(f"{name}=" for name in self._required)
            raise InputError(f"{self._model} reads no history. Give it {wanted} instead.")
        given = {name: part for name, part in parts.items() if part is not None}
        is_post = "text" in self._specs
        for name in (given.keys() - self._parts) | ({"label"} if label and not is_post else set()):
            raise InputError(
                f"A request to {self._model} has no {name}. {suggest(name, self._parts)}"
            )
        if lacking := [name for name in self._required if name not in given]:
            raise InputError(f"{self._model} needs the {' and the '.join(lacking)} to explain.")
        about = {"about": np.array([read_id("label", label)], object)} if is_post else {}
        return self.of_rows([given]) | about

    def of_frame(self, frame: pd.DataFrame, batch_size: int) -> Iterator[Arrays]:
        """A part is in the columns that it had in training, or else in one of its own name."""
        places = {str(column).casefold(): place for place, column in enumerate(frame.columns)}
        columns = {}
        for name in self._parts:
            trained = self._described["columns"].get(name, [name])
            choices = ([places.get(str(each).casefold()) for each in x] for x in (trained, [name]))
            if found := next((each for each in choices if None not in each), None):
                cells = [[None if is_missing(x) else x for x in frame.iloc[:, n]] for n in found]
                columns[name] = cells[0] if len(cells) == 1 else list(map(join_texts, *cells))
            elif name in self._required:
                lacking = next(each for each in trained if each.casefold() not in places)
                raise InputError(f"The rows have no column {lacking!r}. {suggest(lacking, places)}")
        rows = pd.DataFrame(columns, dtype=object).to_dict("records")
        size = min(batch_size, MAX_TEXTS)
        return (self.of_rows(rows[start : start + size]) for start in range(0, len(rows), size))

    def predicted(
        self, frame: pd.DataFrame, batch_size: int, ask: Callable[[Arrays], Mapping[str, Any]]
    ) -> list[Any]:
        """For each row a rating, or the best labels as `{"label", "score"}`."""
        answers: list[Any] = []
        for outputs in map(ask, self.of_frame(frame, batch_size)):
            if "score" in outputs:
                answers += np.asarray(outputs["score"]).tolist()
            else:
                answers += map(best_labels, *(np.asarray(outputs[n]) for n in ("labels", "scores")))
        return answers

    def as_columns(self, answers: Sequence[Any]) -> dict[str, Any]:
        """A post's `score` is that of its best label."""
        if not (listed := self._described["listed"]):
            return {"score": np.array(answers, np.float32)}
        return {
            "predicted": [SEPARATOR.join(x["label"] for x in best[:listed]) for best in answers],
            "score": np.array([best[0]["score"] for best in answers], np.float32),
        }

    def _regions(self, cell: Any) -> np.ndarray:
        shape = tuple(self._specs["regions"].shape[1:])
        try:
            return np.full(shape, np.nan) if cell is None else read_numbers(list(cell), shape)
        except (TypeError, ValueError):
            raise InputError(
                f"regions must be up to {shape[0]} lists of {shape[1]} numbers."
            ) from None


def best_labels(labels: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
    pairs = zip(labels, scores.tolist(), strict=True)
    return [{"label": label.decode(), "score": score} for label, score in pairs]


def _text(name: str, cell: Any) -> str:
    if not isinstance(cell, str | bytes) and hasattr(cell, "__iter__"):
        raise InputError(f"{name} must be one text, not a {type(cell).__name__}.")
    text = read_id(name, cell)
    return text if name in ("user", "item") else join_texts(text[:MAX_TEXT_BYTES])


def _lists(name: str, cells: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    lists = [None if cell is None else as_list(name, cell)[-MAX_REVIEWS:] for cell in cells]
    counts = np.array([ABSENT if each is None else len(each) for each in lists], np.int32)
    texts = np.full((len(lists), counts.max(initial=1)), "", object)
    for row, each in zip(texts, lists, strict=True):
        row[: len(each or ())] = [_text(f"Each of {name}", text) for text in each or ()]
    return texts, counts
