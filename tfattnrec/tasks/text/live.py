"""A text model's signatures, run in this process, and what a client needs to know of them."""

from collections.abc import Callable
from typing import Any

from tfattnrec.schema import TARGET, TEXT
from tfattnrec.serving.texts import TextRequests
from tfattnrec.tasks.live import Caller
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text.model import TextModel
from tfattnrec.tasks.text.signatures import Graphs

TYPICAL_TEXT = "A text of some words. " * 20


class LiveText(Caller):
    def __init__(self, model: TextModel) -> None:
        self.graphs = Graphs(model)
        super().__init__(self.graphs.signatures() | {"figures": self.graphs.figures()})
        self.requests = TextRequests(model.label(), described(model), self.graphs.interface.specs)


def described(model: Any) -> dict[str, Any]:
    """What the manifest says under `text`."""
    schema, text = model.schema, model.schema.text
    return {
        "columns": {
            "user": [schema.columns.user],
            "item": [schema.columns.item],
            TEXT: list(text.columns if text else ()),
            TARGET: [schema.feature(TARGET).column],
        },
        "text_length": text and text.words,
        "listed": model.listed(schema.protocol) if model.target.is_of_posts else None,
    }


def typical_call(model: TextModel) -> Callable[[], Tensors]:
    """Labels one text of 100 words, or rates one item for one user."""
    live = LiveText(model)
    parts = {name: values[0] for name, values in live.graphs.interface.example.items()}
    request = live.requests.of_rows([parts | {TEXT: TYPICAL_TEXT} if TEXT in parts else parts])
    return lambda: live("serving_default", request)
