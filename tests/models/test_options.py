"""Each choice of architecture gives another model, and one that trains."""

import functools
import typing

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.tasks.candidates import CandidateModel
from tfattnrec.tasks.ranking import RankingModel
from tfattnrec.testing import needed_by, synthetic_log
from tfattnrec.testing.checks import (
    assert_every_gradient,
    assert_finite_gradients,
    assert_same,
)

MODELS = [model for model in ta.models.registered() if issubclass(model, CandidateModel)]
OTHER_VALUES = {
    "alpha": 0.3,
    "blocks": 3,
    "context_seconds": 5000,
    "cosine_scale": 3,
    "omega": 0,
    "smoothing": 1,
    "window": 3,
    "head_units": 3,
    "heads": 3,
    "days": 3,
    "day_hours": 20,
    "gamma": 3,
    "list_length": 1,
    "min_common_users": 3,
    "min_users": 7,
    "modalities": "category,price",
    "neighbours": 1,
    "policy_heads": 2,
    "related_items": 1,
    "sampled_friends": "2,2,2",
    "session_days": 0.05,
    "session_length": 2,
    "lists": "context,unclicked",
    "period": 3600,
    "rank": 2,
    "search_by": "category",
    "session_gap": 300,
    "time_floor": 600,
    "time_unit": 60,
    "top_k": 2,
}


def variants(model):
    for key, field in model.Options.model_fields.items():
        if key in RankingModel.Options.model_fields or key in ("activation", "loss"):
            continue
        if typing.get_origin(field.annotation) is typing.Literal:
            values = typing.get_args(field.annotation)
        else:
            values = [not field.default] if field.annotation is bool else [OTHER_VALUES.get(key)]
        if field.annotation is type(None):
            continue
        yield from ({key: value} for value in values if value not in (None, field.default))


@functools.cache
def batch_for(task, model=None):
    """Two candidates for each request, and gaps that make several sessions."""
    log = synthetic_log(users=30, events=12, items=12)
    log["timestamp"] += 4000 * (log.index // 3)
    sides = {"item_features": ["category::3"]} | (needed_by(model, log) if model else {})
    regions = pd.DataFrame(
        {"item_id": np.arange(30) % 12, "region": range(30), "f0": np.sin(range(30))}
    )
    train, _, _ = ta.Events(
        log,
        items=regions if task == "pairwise" else None,
        features=["device"],
        history_features=["dwell"],
        negatives=1,
        **sides,
    ).split(task)
    inputs, labels = next(train.batches(96, shuffle=model is not None))
    if task != "pairwise":
        for name in inputs.keys() & {"candidates", "item_counts"}:
            inputs[name] = np.concatenate([inputs[name], inputs[name][::-1]], axis=1)
        labels = np.hstack([labels, 1 - labels])
    return train.schema, inputs, labels


def new(model, schema, **options):
    keras.utils.set_random_seed(0)
    if model.task_name == "pairwise":  # Under BPR, what all items share has no gradient.
        options["loss"] = "bce"
    built = model(schema, embedding_dim=4, **options)
    built.build()
    for seed, weight in enumerate(built.trainable_weights):  # Large enough for scorers to differ.
        weight.assign_add(np.random.default_rng(seed).normal(0, 0.2, weight.shape))
    return built


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=ta.models.unique_name)
def test_each_variant_trains_all_its_weights_and_scores_candidates_apart(model, tmp_path):
    schema, inputs, labels = batch_for(model.task_name, model if model.needs else None)
    default = new(model, schema)(inputs)
    for options in variants(model):
        variant = new(model, schema, **options)
        scores, attention = variant(inputs, return_attention=True)
        only_trains_otherwise = options == {"fusion": "learned"}
        assert np.allclose(scores, default, rtol=0, atol=1e-6) == only_trains_otherwise, options
        assert_same(variant(inputs | {"candidates": inputs["candidates"][:, 1:]}), scores[:, 1:])
        assert all(weights.shape[:2] == scores.shape for weights in attention.values()), options
        tf.train.Checkpoint(model=variant).write(tmp_path / "weights")
        assert_every_gradient(variant, inputs, labels)


@pytest.mark.parametrize(
    "model",
    [model for model in MODELS if "attention" in model.Options.model_fields],
    ids=ta.models.unique_name,
)
def test_without_attention_the_weights_are_uniform(model):
    schema, inputs, _ = batch_for(model.task_name, model if model.needs else None)
    one_session = inputs | {"history_times": np.ones_like(inputs["history_times"])}
    _, attention = new(model, schema, attention="none")(one_session, return_attention=True)
    for name in attention.keys() - {"long_term_share", "arms"}:
        weights = np.ma.masked_equal(attention[name], 0)
        assert weights.count() or name == "history_context", name
        assert (weights.max(axis=-1) - weights.min(axis=-1)).filled(0).max() < 1e-6, name


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("afm", {"attention": "dot"}, "'additive' or 'none'"),
        ("dstn", {"lists": "clicks"}, "'clicked', 'unclicked' or 'context'"),
        ("sli-rec", {"variant": "t-seqrec", "alpha": 0.5}, "only the variant sli-rec"),
        ("atrank", {"behaviour": "action"}, "Add --history-feature action"),
        ("fm", {"attention": "none"}, "Unknown setting 'attention'"),
    ],
)
def test_a_choice_that_a_model_lacks_is_refused(name, options, message):
    with pytest.raises(ta.InputError, match=message):
        ta.models.get_model(name)(batch_for("ranking")[0], **options)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=ta.models.unique_name)
def test_every_model_computes_in_float16(model):
    schema, inputs, labels = batch_for(model.task_name, model if model.needs else None)
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        half = new(model, schema)
        assert_finite_gradients(half, inputs, labels)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert_allclose(half(inputs), half.with_schema(schema)(inputs), atol=0.02)
