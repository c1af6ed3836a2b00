"""Ratings, labels and explanations from a text model, through the signatures of its export."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.config import FileConfig
from tfattnrec.data import cells
from tfattnrec.data.feature_cells import read_targets
from tfattnrec.data.files import open_tables
from tfattnrec.data.log import is_missing
from tfattnrec.data.numbers import read_weights
from tfattnrec.data.tables import Source, Table
from tfattnrec.data.writing import with_columns
from tfattnrec.errors import InputError
from tfattnrec.schema import TARGET, TEXT
from tfattnrec.serving.explanations import Explanation
from tfattnrec.serving.text_explanations import text_explanation
from tfattnrec.tasks.task import Metrics
from tfattnrec.tasks.text import TextModel
from tfattnrec.tasks.text.evaluation import BATCH_SIZE, FIGURE, measure
from tfattnrec.tasks.text.live import LiveText, described

_OF_FILES = FileConfig.model_fields.keys()


class TextAnswers:
    """`Estimator` documents the methods."""

    def __init__(self, model: TextModel) -> None:
        self._model, self._live = model, LiveText(model)
        self._columns = described(model)["columns"]

    def predict(
        self, rows: Source, history: Source | None, names: Mapping[str, str]
    ) -> pd.DataFrame:
        requests, ask = self._live.requests, partial(self._live, "serving_default")
        read = list(self._batches(rows, history, names))
        answers = [x for *_, parts in read for x in requests.predicted(parts, BATCH_SIZE, ask)]
        if not isinstance(rows, pd.DataFrame):
            rows = pd.concat([batch for _, batch, _ in read], ignore_index=True)
        return with_columns(rows, **requests.as_columns(answers))

    def evaluate(
        self, rows: Source, history: Source | None, names: Mapping[str, str], seed: int
    ) -> Metrics:
        """Posts without tags are left out."""
        schema, figures = self._model.schema, []
        target, weight = schema.feature(TARGET), names.get("weight", schema.columns.weight)
        for table, batch, parts in self._batches(rows, history, names):
            with cells.cells_of(table.name):
                targets = read_targets(
                    batch[table.require(names.get("label", target.column))], target
                )
                weights = 1.0 - is_missing(targets)
                if weight not in (None, "none"):
                    weights *= read_weights(batch[table.require(str(weight))])
            for number, request in enumerate(self._live.requests.of_frame(parts, BATCH_SIZE)):
                own = slice(number * BATCH_SIZE, (number + 1) * BATCH_SIZE)
                found = self._live("figures", request | {TARGET: targets[own]})
                columns = {FIGURE + name: np.asarray(each) for name, each in found.items()}
                figures.append(pd.DataFrame(columns).assign(sample_weight=weights[own]))
        return measure(pd.concat(figures), schema)

    def recommend(self, **_: Any) -> pd.DataFrame:
        model = self._model
        raise InputError(
            f"{model.label()} is a {model.task_name} model and makes no lists. Use predict."
        )

    def explain(self, **parts: Any) -> Explanation:
        request = self._live.requests.explain(**parts)
        return text_explanation(request, self._live("explain", request))

    def _batches(
        self, rows: Source, history: Source | None, names: Mapping[str, str]
    ) -> Iterator[tuple[Table, pd.DataFrame, pd.DataFrame]]:
        """Each as it was given, and with the columns that `names` says under their parts' names."""
        unread = names.keys() - {"user", "item", TEXT, "label", "weight", *_OF_FILES}
        for name in sorted(unread) + ["history"] * (history is not None):
            raise InputError(f"{self._model.label()} reads no {name}. Leave that out.")
        trained = [name for each in self._columns.values() for name in each if name]
        files = FileConfig.parse({key: names[key] for key in names.keys() & _OF_FILES})
        tables, is_empty = open_tables(rows, [*trained, *map(str, names.values())], files), True
        for table in tables:
            for batch in table.batches():
                parts, is_empty = batch, False
                for role in names.keys() & self._columns.keys():
                    usual = [table.find(name) for name in self._columns[role] if name]
                    parts = parts.drop(columns=list(filter(None, usual)), errors="ignore")
                    parts = parts.assign(**{role: _joined(table, batch, names[role], role)})
                yield table, batch, parts
        if is_empty:
            raise InputError(f"{tables[0].name} has no rows to score.")


def _joined(table: Table, batch: pd.DataFrame, name: str, role: str) -> Any:
    """A text may be in several columns."""
    if role != TEXT:
        return batch[table.require(name)]
    with cells.cells_of(table.name):
        return cells.code_texts([batch[table.require(each)] for each in name.split(",")])
