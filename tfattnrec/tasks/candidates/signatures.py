"""The entry points of an export. They take raw ids, and ask for no label.

They keep to what TensorFlow Serving needs in order to batch requests: every tensor has the batch
as its first axis, and lengths are stated, since the server pads with arbitrary values.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.records import to_example
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.explanations import explain
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.lists import top_k_signature
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.task import Signature


def signatures(model: CandidateModel, encoder: Encoder) -> dict[str, Signature]:
    return signatures_of(Graphs(model, encoder))


def signatures_of(graphs: Graphs) -> dict[str, Signature]:
    model, schema = graphs.model, graphs.model.schema
    rank_specs, row_specs = raw.rank_specs(schema), raw.row_specs(schema)

    def rank(request: Tensors) -> Tensors:
        with graphs.read(request) as inputs:
            scores = graphs.score(inputs)
        real = tf.sequence_mask(inputs["candidate_count"], tf.shape(scores)[1])
        return {"scores": tf.where(real, scores, 0.0)}

    def score_rows(rows: Tensors) -> Tensors:
        return {"score": rank(raw.from_rows(rows, schema))["scores"][:, 0]}

    items = list(schema.items.ids[:2])
    history: dict[str, Any] = {"history": [items], "history_length": [len(items)]}
    of_rows = Signature(
        score_rows, row_specs, raw.defaults(row_specs), {"item": items[:1], **history}
    )
    return {
        "serving_default": of_rows,
        "rank": Signature(
            rank,
            rank_specs,
            raw.defaults(rank_specs),
            {"candidates": [items], "candidate_count": [len(items)], **history},
        ),
        "examples": of_examples(model, lambda request: {"score": rank(request)["scores"][:, :1]}),
        "top_k": top_k_signature(graphs),
        "explain": replace(of_rows, function=partial(explain, graphs)),
    }


def of_examples(model: CandidateModel, function: Callable[[Tensors], Tensors]) -> Signature:
    """A signature that takes tf.Examples, and hands them to `function` in the form of `rank`."""
    items = np.array(model.schema.items.ids[:2])
    return Signature(
        lambda request: function(raw.parse(request["examples"], model.schema)),
        {"examples": tf.TensorSpec([None], tf.string)},
        {},
        {"examples": [to_example({"item": items[:1], "history": items})]},
    )
