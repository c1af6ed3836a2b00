"""A close look at a few test samples: what explains them, and whether that can be believed."""

from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.blocks import Arrays
from tfattnrec.protocol import ABOVE, ABSENT, MAX_EXPLAINED, is_per_step
from tfattnrec.schema import FIRST_ID
from tfattnrec.serving.explanations import Explanation, explanation
from tfattnrec.tasks.candidates.explanations import explain_row, titles
from tfattnrec.tasks.candidates.faithfulness import SAMPLES, faithfulness
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.samples import CandidateSamples
from tfattnrec.tasks.task import Study

DRAWN = 1024
EXAMPLES, CANDIDATES = 3, 8
READABLE_LENGTHS = range(4, 31)


def study(model: CandidateModel, samples: CandidateSamples) -> Study:
    batch, labels, *_ = next(samples.batches(DRAWN, shuffle=True))
    inputs = {name: batch[name] for name in model.example_inputs()}
    inputs["candidates"] = inputs["candidates"][:, :1]
    insights = model.insights(inputs)

    def score(variants: Arrays) -> np.ndarray:
        return model(variants, training=False).numpy()[:, 0]

    rows = _examples(inputs["history_length"], clicked=labels[:, 0] == 1)
    examples: dict[str, Any] = {
        "explained": [
            _explained(model, _row(inputs, row)) | {"clicked": bool(labels[row, 0])} for row in rows
        ],
        "candidates": [],
        "long_term_shares": _long_term_shares(insights),
    }
    if "history" not in insights:
        return Study(None, examples)
    for row in rows[:1]:
        items = list(dict.fromkeys(np.roll(inputs["candidates"][:, 0], -row)))[:CANDIDATES]
        requests = (_row(inputs, row) | {"candidates": np.array([[item]])} for item in items)
        examples["candidates"] = [_explained(model, request) for request in requests]
    return Study(faithfulness(score, inputs, insights["history"].numpy()[:, 0]), examples)


def _examples(lengths: np.ndarray, clicked: np.ndarray) -> list[int]:
    """Clicks and a non-click, with readable histories if there are any. Scores have no say."""
    rows = np.lexsort((lengths == 0, ~np.isin(lengths, READABLE_LENGTHS)))
    rows = rows[lengths[rows] <= MAX_EXPLAINED]
    non_clicks = rows[~clicked[rows]][:1].tolist()
    return rows[clicked[rows]][: EXAMPLES - len(non_clicks)].tolist() + non_clicks


def _row(inputs: Arrays, row: int) -> Arrays:
    steps = slice(max(inputs["history_length"][row], 1))
    return {
        name: each[row : row + 1, steps] if is_per_step(name) else each[row : row + 1]
        for name, each in inputs.items()
    }


def _explained(model: CandidateModel, row: Arrays) -> Explanation:
    schema, tensors = model.schema, tf.nest.map_structure(tf.constant, row)
    outputs = {name: each[None] for name, each in explain_row(model.insights, tensors).items()}
    ids = np.concatenate([[""] * FIRST_ID, schema.items.id_array()])
    request = row | {name: ids[row[name]] for name in row.keys() & {"history", ABOVE}}
    request["item"] = ids[row["candidates"][:, 0]]
    if not schema.columns.has_clock:
        del request["time"], request["history_times"]
    return explanation(request, outputs | titles(tensors, schema.items))


def _long_term_shares(insights: dict[str, tf.Tensor]) -> list[dict[str, float]]:
    names = ("long_term_share", "seconds_since_click")
    if not insights.keys() >= set(names):
        return []
    pairs = zip(*(insights[name].numpy()[:, 0].tolist() for name in names), strict=True)
    return [dict(zip(names, pair, strict=True)) for pair in pairs if pair[1] != ABSENT][:SAMPLES]
