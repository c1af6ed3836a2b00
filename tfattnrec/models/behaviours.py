"""Several kinds of event in one history, such as views, baskets and purchases."""

from typing import Any

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.models.options import named_feature
from tfattnrec.schema import UNKNOWN, Schema
from tfattnrec.tasks.candidates import Request
from tfattnrec.tasks.embeddings import Embeddings

MAX_BEHAVIOURS = 8


def behaviour_option() -> Any:
    return Field(None, description="The categorical history feature that holds an event's kind.")


class Behaviours:
    """Kind 0 is for the rare and the unknown, and for every event if no column is named."""

    def __init__(self, schema: Schema, column: str | None) -> None:
        among = [feature for feature in schema.of("history") if feature.kind == "categorical"]
        what, hint = "categorical history feature", f"Add --history-feature {column}."
        self._key = (
            None if column is None else named_feature("behaviour", column, among, what, hint).key
        )
        values = len(schema.tables[self._key].counts) if self._key else 0
        self.count = 1 + min(values, MAX_BEHAVIOURS)

    def of(self, events: Steps, request: Request, embeddings: Embeddings) -> tf.Tensor:
        """[R]: each event's kind. A vocabulary is sorted by frequency."""
        if self._key is None:
            return tf.zeros_like(events.places)
        rows = embeddings.drop_ids(events.pick(request.inputs[self._key]))
        kinds = tf.cast(rows, tf.int32) - UNKNOWN
        return tf.where((kinds > 0) & (kinds < self.count), kinds, 0)
