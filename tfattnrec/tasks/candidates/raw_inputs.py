"""The inputs of an export: their types and defaults, and the checks on a request."""

import math
from typing import Any

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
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
from tfattnrec.tasks.candidates.slices import Tensors

_REQUIRED = ("candidates", "candidate_count", "history", "history_length")
_COUNTS = {"history": "history_length", ABOVE: ABOVE_COUNT}


def rank_specs(schema: Schema) -> dict[str, tf.TensorSpec]:
    inputs = RANK_INPUTS | (PAGE_INPUTS if schema.columns.slot else {})
    specs = {name: tf.TensorSpec([None] * axes, dtype) for name, (dtype, axes) in inputs.items()}
    for feature in schema.of(*EVENT_SCOPES):
        axes = [None] if feature.scope == "context" else [None, None]
        dtype = tf.string if feature.is_text else tf.float32
        specs[feature.key] = tf.TensorSpec([*axes, *feature.shape], dtype)
    return specs


def _absent(dtype: tf.DType) -> tf.Tensor:
    return tf.constant({tf.string: "", tf.float32: math.nan}.get(dtype, ABSENT), dtype)


def defaults(specs: dict[str, tf.TensorSpec]) -> Tensors:
    return {
        name: tf.fill([size or 1 for size in spec.shape], _absent(spec.dtype))
        for name, spec in specs.items()
        if name not in (*_REQUIRED, "item")
    }


def checked(request: Tensors, schema: Schema) -> Tensors:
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
    return ensured(full, rules)


def ensured(request: Tensors, rules: Tensors) -> Tensors:
    """The request, if all rules hold. Else the server answers with the broken rule's text."""
    checks = [tf.Assert(tf.reduce_all(holds), [message]) for message, holds in rules.items()]
    with tf.control_dependencies(checks):
        return {name: tf.identity(tensor) for name, tensor in request.items()}


def encoded(request: Tensors, schema: Schema, encoder: Encoder) -> Tensors:
    """A checked request as the model takes it."""
    ids = {name: encoder.items for name in ("candidates", "history", ABOVE) if name in request}
    return (
        request
        | {name: look_up(request[name]) for name, look_up in {**ids, "user": encoder.users}.items()}
        | {f.key: encoder(f, request[f.key]) for f in schema.of(*EVENT_SCOPES)}
    )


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


def parse(examples: tf.Tensor, schema: Schema) -> Tensors:
    """A tf.Example has the features of `serving_default`, but its lists need no counts."""
    specs = row_specs(schema)
    spec: dict[str, Any] = {}
    for name, tensor in specs.items():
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
            value, inner = value.to_tensor(_absent(value.dtype)), specs[name].shape[2:]
            steps = tf.shape(value)[1] // inner.num_elements()
            value = tf.reshape(value, [tf.size(examples), steps, *inner])
        rows[name] = tf.cast(value, specs[name].dtype)
    return from_rows(rows, schema)


def row_specs(schema: Schema) -> dict[str, tf.TensorSpec]:
    """Of requests with one candidate each."""
    per_candidate = [feature.key for feature in schema.of("candidate")]
    return {"item": tf.TensorSpec([None], tf.string)} | {
        name: tf.TensorSpec(spec.shape[1:], spec.dtype) if name in per_candidate else spec
        for name, spec in rank_specs(schema).items()
        if name not in ("candidates", "candidate_count")
    }


def from_rows(rows: Tensors, schema: Schema) -> Tensors:
    """Such requests in the form of `rank`."""
    request = rows | {f.key: rows[f.key][:, None] for f in schema.of("candidate")}
    items = request.pop("item")
    return request | {
        "candidates": items[:, None],
        "candidate_count": tf.ones(tf.shape(items), tf.int32),
    }
