"""The inputs of an export: their types and defaults, and the forms that a request may take."""

import math
from typing import Any

from tfattnrec.backend import tf
from tfattnrec.protocol import (
    COUNTS,
    GROUP_INPUTS,
    NEW,
    NEW_ITEM_INPUTS,
    PAGE_INPUTS,
    RANK_INPUTS,
    absent,
    is_per_step,
    new_item_input,
)
from tfattnrec.schema import REQUEST_SCOPES, Feature, Schema
from tfattnrec.serving.requests import Requests
from tfattnrec.tasks.rules import Tensors, absent_input

REQUIRED = ("candidates", "candidate_count", "history", "history_length", "item")


def features_by_input(schema: Schema) -> dict[str, Feature]:
    """The features that a request can bring."""
    features = {feature.key: feature for feature in schema.of(*REQUEST_SCOPES)}
    ids, *of_items = schema.of("item")
    vocabulary = schema.tables[str(ids.table)].values
    # Unless an id outside the catalogue has a vector, the export need not hold all ids once more.
    if vocabulary is None or not set(vocabulary) <= set(schema.items.ids):
        features[NEW] = ids
    return features | {new_item_input(feature.column): feature for feature in of_items}


def rank_specs(schema: Schema) -> dict[str, tf.TensorSpec]:
    features = features_by_input(schema)
    inputs = RANK_INPUTS | (PAGE_INPUTS if schema.columns.slot else {})
    inputs |= GROUP_INPUTS if schema.columns.member else {}
    if any(feature.scope == "item" for feature in features.values()):
        inputs |= NEW_ITEM_INPUTS
    specs = {name: tf.TensorSpec([None] * axes, dtype) for name, (dtype, axes) in inputs.items()}
    for name, feature in features.items():
        axes = [None] if feature.scope == "context" else [None, None]
        dtype = tf.string if feature.is_text else tf.float32
        specs[name] = tf.TensorSpec([*axes, *feature.shape], dtype)
    return specs


def requests_for(schema: Schema, model: str) -> Requests:
    """Builds requests as the client does, which knows the schema only from the manifest."""
    specs, features = rank_specs(schema), features_by_input(schema)
    return Requests(model, lambda _: specs, lambda name: features[name].kind)


def list_of(name: str, schema: Schema) -> str | None:
    """The list of ids that an input of `rank` has a value for each of, if any."""
    if name in COUNTS:
        return name
    if is_per_step(name):
        return "history"
    if name.startswith(new_item_input("")):
        return NEW
    return "candidates" if name in (f.key for f in schema.of("candidate")) else None


def defaults(specs: dict[str, tf.TensorSpec]) -> Tensors:
    return {name: absent_input(spec) for name, spec in specs.items() if name not in REQUIRED}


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


def parse(examples: tf.Tensor, schema: Schema) -> Tensors:
    """A tf.Example has the features of `serving_default`, but its lists need no counts."""
    specs = row_specs(schema)
    spec: dict[str, Any] = {}
    for name, tensor in specs.items():
        dtype = tf.int64 if tensor.dtype.is_integer else tensor.dtype
        if list_of(name, schema) not in (None, "candidates"):
            spec[name] = tf.io.VarLenFeature(dtype)
        elif name not in COUNTS.values():
            shape = tensor.shape[1:]
            default = None if name == "item" else tf.constant(absent(dtype.name), dtype, shape)
            spec[name] = tf.io.FixedLenFeature(shape, dtype, default)
    rows, count = {}, tf.size(examples)
    for name, value in tf.io.parse_example(examples, spec).items():
        if name in COUNTS:
            of_values = value.indices[:, 0]
            ones = tf.ones_like(of_values, tf.int32)
            rows[COUNTS[name]] = tf.math.unsorted_segment_sum(ones, of_values, count)
        if isinstance(value, tf.SparseTensor):
            value = tf.sparse.to_dense(value, absent(value.dtype.name), validate_indices=False)
            if inner := specs[name].shape[2:].as_list():
                value = tf.reshape(value, [count, tf.shape(value)[1] // math.prod(inner), *inner])
        rows[name] = tf.cast(value, specs[name].dtype)
    return from_rows(rows, schema)
