"""A close look at a few test samples: what explains them, and whether that can be believed."""

from functools import partial
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.blocks import Arrays
from tfattnrec.protocol import ABOVE, ABSENT, MAX_EXPLAINED
from tfattnrec.schema import FIRST_ID
from tfattnrec.serving.explanations import Explanation, explanation
from tfattnrec.tasks.candidates.explanations import explain_row, taken, titles, without
from tfattnrec.tasks.candidates.graphs import Shared
from tfattnrec.tasks.candidates.insights import insights
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.samples import CandidateSamples
from tfattnrec.tasks.faithfulness import SAMPLES, faithfulness
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import faithfulness_of
from tfattnrec.tasks.task import Study

DRAWN = 1024
EXAMPLES, CANDIDATES = 3, 8
TELLING_CLICKS, READABLE_EVENTS = 4, 30


def study(model: CandidateModel, samples: CandidateSamples) -> Study:
    batch, labels, *_ = next(_as_read(samples).batches(DRAWN, shuffle=True))
    like, batch, kind = model.example_inputs(), model.completed(batch), model.source_kind
    inputs = {name: np.asarray(batch[name]) for name in like} | {
        "candidates": batch["candidates"][:, :1]
    }
    run, explained = Shared(partial(insights, model), like), partial(_explained, model)
    found = run(inputs)

    rows = _examples(inputs, clicked=labels[:, 0] == 1)
    requests = [taken(inputs, [row]) for row in rows]
    examples: dict[str, Any] = {
        "explained": [
            explained(run, request) | {"clicked": bool(labels[row, 0])}
            for row, request in zip(rows, requests, strict=True)
        ],
        "candidates": [],
        "long_term_shares": _long_term_shares(found),
    }
    if kind in found:
        weights = found[kind].numpy()[:, 0]
        trust = faithfulness_of(lambda inputs: run(inputs)["score"][:, 0], inputs, weights)
        return Study(trust, examples | {"units": kind})
    if "attention" not in found:
        return Study(None, examples)
    if rows:
        items = list(dict.fromkeys(np.roll(inputs["candidates"][:, 0], -rows[0])))[:CANDIDATES]
        others = (requests[0] | {"candidates": tf.constant([[item]])} for item in items)
        examples["candidates"] = [explained(run, request) for request in others]

    def score(rows: np.ndarray, deleted: np.ndarray) -> np.ndarray:
        return run(without(inputs, rows, deleted))["score"].numpy()[:, 0]

    attention = found["attention"].numpy()[:, 0]
    return Study(faithfulness(score, attention, inputs["history_length"]), examples)


def _as_read(samples: CandidateSamples) -> CandidateSamples:
    """Without the older events that a history lists only so that they can be excluded."""
    schema = samples.schema
    if not schema.protocol.exclude_seen:
        return samples
    protocol = schema.protocol.model_copy(update={"exclude_seen": False})
    return samples.with_schema(schema.model_copy(update={"protocol": protocol}))


def _examples(inputs: Arrays, clicked: np.ndarray) -> list[int]:
    """Clicks and a non-click, with as readable histories as there are. Scores have no say."""
    lengths, labels = inputs["history_length"], inputs["history_labels"]
    clicks = ((np.arange(labels.shape[1]) < lengths[:, None]) & (labels != 0)).sum(axis=1)
    rows = np.lexsort((np.maximum(lengths, READABLE_EVENTS), -np.minimum(clicks, TELLING_CLICKS)))
    rows = rows[lengths[rows] <= MAX_EXPLAINED]
    non_clicks = rows[~clicked[rows]][:1].tolist()
    return rows[clicked[rows]][: EXAMPLES - len(non_clicks)].tolist() + non_clicks


def _explained(model: CandidateModel, run: Shared, row: Tensors) -> Explanation:
    schema = model.schema
    outputs = {name: each[None] for name, each in explain_row(run, row, model.source_kind).items()}
    ids = np.concatenate([[""] * FIRST_ID, schema.items.id_array()])
    request = row | {name: ids[row[name].numpy()] for name in row.keys() & {"history", ABOVE}}
    request["item"] = ids[row["candidates"].numpy()[:, 0]]
    if not schema.columns.has_clock:
        del request["time"], request["history_times"]
    return explanation(request, outputs | titles(row, schema.items))


def _long_term_shares(found: Tensors) -> list[dict[str, float]]:
    names = ("long_term_share", "seconds_since_click")
    if not found.keys() >= set(names):
        return []
    pairs = zip(*(found[name].numpy()[:, 0].tolist() for name in names), strict=True)
    return [dict(zip(names, pair, strict=True)) for pair in pairs if pair[1] != ABSENT][:SAMPLES]
