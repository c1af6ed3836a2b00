"""Scores, lists and explanations from a model of candidates."""

import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from tfattnrec.data.scoring import read_rows
from tfattnrec.data.tables import Source
from tfattnrec.data.writing import with_columns
from tfattnrec.export.manifest import Interface, manifest
from tfattnrec.schema import Schema
from tfattnrec.serving.arguments import as_list
from tfattnrec.serving.explanations import Explanation, explanation
from tfattnrec.serving.frames import Frames
from tfattnrec.serving.requests import recommendations
from tfattnrec.tasks import Recommender, get_task
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.tasks.candidates.live import Live
from tfattnrec.tasks.candidates.raw_inputs import rank_specs
from tfattnrec.tasks.task import Metrics
from tfattnrec.values import as_id

log = logging.getLogger(__name__)


class CandidateAnswers:
    """`Estimator` documents the methods."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def predict(
        self, rows: Source, history: Source | None, names: Mapping[str, str]
    ) -> pd.DataFrame:
        given = read_rows(rows, history, self._model.schema, names)
        model = self._model_for(given.schema)
        # Scoring draws no negatives, whatever training did.
        samples = CandidateSamples(given.schema.model_copy(update={"negatives": 0}), given.chunks)
        scores = model.predict(samples.dataset(model.batch_size), verbose=0)[:, 0]
        return with_columns(rows if isinstance(rows, pd.DataFrame) else given.rows, score=scores)

    def evaluate(
        self, rows: Source, history: Source | None, names: Mapping[str, str], seed: int
    ) -> Metrics:
        given = read_rows(rows, history, self._model.schema, names, labels_required=True)
        task = get_task(self._model.task_name)
        samples = task.samples(given.schema, given.chunks, seed=seed)
        return task.measure(task.predict(self._model_for(given.schema), samples), given.schema)

    def recommend(self, k: int, exclude_seen: bool | None, **parts: Any) -> pd.DataFrame:
        request = self._live.requests.top_k(k, exclude_seen, **self._plain(parts))
        return pd.DataFrame(
            recommendations(self._live("top_k", request)), columns=["item", "score"]
        )

    def explain(self, item: Any, **parts: Any) -> Explanation:
        request = self._live.requests.explain(item, **self._plain(parts))
        if self._unknown(request["item"]):
            log.warning("Training never saw the item %r.", request["item"][0])
        return explanation(request, self._live("explain", request))

    @cached_property
    def _live(self) -> Live:
        return Live(self._model)

    def _model_for(self, schema: Schema) -> Recommender:
        return self._model if schema == self._model.schema else self._model.with_schema(schema)

    def _plain(self, parts: dict[str, Any]) -> dict[str, Any]:
        if any(isinstance(part, pd.DataFrame) for part in parts.values()):
            parts = frames_for(self._model).unpacked(parts)
        parts["history"] = as_list("history", parts["history"])
        if unknown := self._unknown(parts["history"]):
            log.warning(
                "Training never saw %d of the history's items, such as %r.",
                len(unknown),
                min(unknown),
            )
        return parts

    def _unknown(self, items: Iterable[Any]) -> set[str]:
        schema = self._model.schema
        learned = schema.tables[schema.of("item")[0].key].values or ()
        return set(map(as_id, items)).difference(learned, self._model.shelf.ids)


def frames_for(model: Recommender) -> Frames:
    """Reads DataFrames as the client does, which knows the schema only from the manifest."""
    return Frames(manifest(model, {"rank": Interface(rank_specs(model.schema), {}, {})}))
