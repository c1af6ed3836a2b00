"""The entry points of a ranking export. They take raw ids, and ask for no label.

They keep to what TensorFlow Serving needs in order to batch requests: every tensor has the batch
as its first axis, and lengths are stated, since the server pads with arbitrary values.
"""

import math
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.records import to_example
from tfattnrec.protocol import (
    ABOVE,
    ABOVE_COUNT,
    ABSENT,
    MAX_CANDIDATES,
    MAX_SECONDS,
    PAGE_INPUTS,
    RANK_INPUTS,
    is_per_step,
)
from tfattnrec.schema import EVENT_SCOPES, Schema
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.task import Signature

Tensors = dict[str, tf.Tensor]

_REQUIRED = ("candidates", "candidate_count", "history", "history_length")
_COUNTS = {"history": "history_length", ABOVE: ABOVE_COUNT}

PAIRS_AT_ONCE = 1024
"""Some models run over the history for each candidate, so a long list is scored in chunks."""


def signatures(model: RankingModel, encoder: Encoder) -> dict[str, Signature]:
    schema = model.schema
    per_candidate = [feature.key for feature in schema.of("candidate")]
    rank_specs = _rank_specs(schema)
    row_specs = {"item": tf.TensorSpec([None], tf.string)} | {
        name: tf.TensorSpec(spec.shape[1:], spec.dtype) if name in per_candidate else spec
        for name, spec in rank_specs.items()
        if name not in ("candidates", "candidate_count")
    }

    @tf.function(input_signature=[rank_specs], autograph=False)  # One graph for all signatures.
    def rank(request: Tensors) -> Tensors:
        request = _checked(request, schema)
        inputs = request | {
            "user": encoder.users(request["user"]),
            "candidates": encoder.items(request["candidates"]),
            "history": encoder.items(request["history"]),
            **{f.key: encoder(f, request[f.key]) for f in schema.of(*EVENT_SCOPES)},
        }
        if ABOVE in request:
            inputs[ABOVE] = encoder.items(request[ABOVE])
        scores = _in_chunks(model, inputs, ["candidates", *per_candidate])
        real = tf.sequence_mask(request["candidate_count"], tf.shape(scores)[1])
        return {"scores": tf.where(real, scores, 0.0)}

    def score_rows(rows: Tensors) -> Tensors:
        request = rows | {name: rows[name][:, None] for name in per_candidate}
        items = request.pop("item")
        request |= {
            "candidates": items[:, None],
            "candidate_count": tf.ones(tf.shape(items), tf.int32),
        }
        return {"score": rank(request)["scores"][:, 0]}

    def score_examples(request: Tensors) -> Tensors:
        return {"score": score_rows(_parse(request["examples"], row_specs))["score"][:, None]}

    items = list(schema.items.ids[:2])
    history: dict[str, Any] = {"history": [items], "history_length": [len(items)]}
    example = to_example({"item": np.array(items[:1]), "history": np.array(items)})
    return {
        "serving_default": Signature(
            score_rows, row_specs, _defaults(row_specs), {"item": items[:1], **history}
        ),
        "rank": Signature(
            rank,
            rank_specs,
            _defaults(rank_specs),
            {"candidates": [items], "candidate_count": [len(items)], **history},
        ),
        "examples": Signature(
            score_examples,
            {"examples": tf.TensorSpec([None], tf.string)},
            {},
            {"examples": [example]},
        ),
    }


def _in_chunks(model: RankingModel, inputs: Tensors, per_candidate: list[str]) -> tf.Tensor:
    """A chunk is some whole rows or, if one row is too long, a part of it."""
    rows, candidates = tf.unstack(tf.shape(inputs["candidates"]))
    height = tf.maximum(PAIRS_AT_ONCE // tf.maximum(candidates, 1), 1)

    def score_more(scores: tf.Tensor) -> list[tf.Tensor]:
        top, left = tf.size(scores) // candidates, tf.size(scores) % candidates
        chunk = {name: tensor[top : top + height] for name, tensor in inputs.items()}
        chunk |= {name: chunk[name][:, left : left + PAIRS_AT_ONCE] for name in per_candidate}
        return [tf.concat([scores, tf.reshape(model(chunk, training=False), [-1])], axis=0)]

    (scores,) = tf.while_loop(
        lambda scores: tf.size(scores) < rows * candidates,
        score_more,
        [tf.zeros([0])],
        shape_invariants=[tf.TensorShape([None])],
    )
    return tf.reshape(scores, [rows, candidates])


def _rank_specs(schema: Schema) -> dict[str, tf.TensorSpec]:
    inputs = RANK_INPUTS | (PAGE_INPUTS if schema.columns.slot else {})
    specs = {name: tf.TensorSpec([None] * axes, dtype) for name, (dtype, axes) in inputs.items()}
    for feature in schema.of(*EVENT_SCOPES):
        axes = [None] if feature.scope == "context" else [None, None]
        dtype = tf.string if feature.is_text else tf.float32
        specs[feature.key] = tf.TensorSpec([*axes, *feature.shape], dtype)
    return specs


def _absent(dtype: tf.DType) -> tf.Tensor:
    return tf.constant({tf.string: "", tf.float32: math.nan}.get(dtype, ABSENT), dtype)


def _defaults(specs: dict[str, tf.TensorSpec]) -> Tensors:
    return {
        name: tf.fill([size or 1 for size in spec.shape], _absent(spec.dtype))
        for name, spec in specs.items()
        if name not in (*_REQUIRED, "item")
    }


def _checked(request: Tensors, schema: Schema) -> Tensors:
    """Refuse a request whose parts do not fit together, and give absent inputs their full shape."""
    rows, candidates = tf.unstack(tf.shape(request["candidates"]))
    steps = tf.shape(request["history"])[1]
    rules = {
        f"A request may have at most {MAX_CANDIDATES} candidates": rows * candidates
        <= MAX_CANDIDATES,
        "candidate_count must be between 0 and the width of candidates": (
            (request["candidate_count"] >= 0) & (request["candidate_count"] <= candidates)
        ),
        "history_length must be between 0 and the width of history": (
            (request["history_length"] >= 0) & (request["history_length"] <= steps)
        ),
    }
    steps = tf.maximum(steps, 1)
    of_candidates = ["candidates", *(feature.key for feature in schema.of("candidate"))]
    full = {}
    for name, tensor in request.items():
        shape = [rows]
        fits = tf.equal(tf.shape(tensor)[0], rows)
        if name not in _REQUIRED:
            fits |= tf.reduce_all(_is_absent(tensor))
        if name in of_candidates or is_per_step(name):
            shape.append(candidates if name in of_candidates else steps)
            fits &= tf.shape(tensor)[1] <= tf.maximum(shape[1], 1)
        rules[f"The shape of {name} does not fit those of candidates and history"] = fits
        full[name] = _padded(tensor, shape)

    real = tf.range(steps) < full["history_length"][:, None]
    labels, times = full["history_labels"], full["history_times"]
    rules["history_labels must have a 0 or a 1 for each event, or start with -1"] = (
        ~real | _is_absent(labels[:, :1]) | tf.equal(labels, 0) | tf.equal(labels, 1)
    )
    rules["history_times must have a time for each event, oldest first, or start with -1"] = (
        ~real[:, 1:] | _is_absent(times[:, :1]) | (times[:, 1:] >= times[:, :-1])
    )
    rules["time and history_times must be in seconds"] = (full["time"][:, None] < MAX_SECONDS) & (
        ~real | _is_absent(times[:, :1]) | (times < MAX_SECONDS)
    )
    if ABOVE in full:
        count, items = full[ABOVE_COUNT], full[ABOVE]
        rules[f"{ABOVE_COUNT} must say how many of {ABOVE} are real"] = tf.where(
            count < 0, tf.reduce_all(_is_absent(items), axis=1), count <= tf.shape(items)[1]
        )
    checks = [tf.Assert(tf.reduce_all(holds), [message]) for message, holds in rules.items()]
    with tf.control_dependencies(checks):
        return {name: tf.identity(tensor) for name, tensor in full.items()}


def _is_absent(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.dtype.is_floating:
        return tf.math.is_nan(tensor)
    return tf.equal(tensor, _absent(tensor.dtype))


def _padded(tensor: tf.Tensor, leading: list[tf.Tensor]) -> tf.Tensor:
    """Cut or fill the leading axes to the given sizes."""
    kept = tensor.shape[len(leading) :].as_list()
    cut = tensor[tuple(slice(size) for size in leading)]
    lacking = tf.pad(leading - tf.shape(cut)[: len(leading)], [[0, len(kept)]])
    padded = tf.pad(cut, tf.stack([0 * lacking, lacking], 1), constant_values=_absent(tensor.dtype))
    return tf.ensure_shape(padded, [None] * len(leading) + kept)


def _parse(examples: tf.Tensor, row_specs: dict[str, tf.TensorSpec]) -> Tensors:
    """A tf.Example has the features of `serving_default`, but its lists need no counts."""
    spec: dict[str, Any] = {}
    for name, tensor in row_specs.items():
        dtype = tf.int64 if tensor.dtype.is_integer else tensor.dtype
        if is_per_step(name) or name in _COUNTS:
            spec[name] = tf.io.RaggedFeature(dtype)
        elif name not in _COUNTS.values():
            default = None if name == "item" else tf.fill(tensor.shape[1:], _absent(dtype))
            spec[name] = tf.io.FixedLenFeature(tensor.shape[1:], dtype, default)
    parsed = tf.io.parse_example(examples, spec)
    rows = {}
    for name, value in parsed.items():
        if name in _COUNTS:
            rows[_COUNTS[name]] = tf.cast(value.row_lengths(), tf.int32)
        if isinstance(value, tf.RaggedTensor):
            value, inner = value.to_tensor(_absent(value.dtype)), row_specs[name].shape[2:]
            steps = tf.shape(value)[1] // inner.num_elements()
            value = tf.reshape(value, [tf.size(examples), steps, *inner])
        rows[name] = tf.cast(value, row_specs[name].dtype)
    return rows
