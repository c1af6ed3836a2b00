"""SIM against its formulas in NumPy, and on a signal that only a search can find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.metrics import group_auc
from tfattnrec.protocol import ABSENT
from tfattnrec.schema import FIRST_ID, UNKNOWN
from tfattnrec.testing import synthetic_log

K, HEADS, WINDOW = 3, 2, 2


@pytest.fixture(scope="module")
def train(log):
    """A third of the items have no category."""
    known = log["item_id"].astype(int) % 3 > 0
    log = log.assign(category=log["category"].where(known))[:600]
    return ta.Events(log, item_features=["category", "price"]).split()[0]


def dense(layer, x):
    return x @ layer.kernel.numpy() + layer.bias.numpy()


def by_hand(model, clicks, ages, item, allowed):
    """The weights [H, clicks] and the interests [H, width]. A soft search has no `allowed`."""
    z = np.hstack([clicks, model.encode_age(ages)])
    queries = dense(model.to_queries, item).reshape(HEADS, -1)
    queries[:, : len(item)] += item
    if allowed is None:
        found = np.argsort(clicks @ queries.sum(axis=0)[: len(item)], kind="stable")[-K:]
    else:
        found = np.flatnonzero(allowed)[-K:]
    weights = np.zeros((HEADS, len(z)))
    if len(found):
        weights[:, found] = softmax(queries @ z[found].T / np.sqrt(z.shape[1]), axis=1)
    return weights, weights @ z


@pytest.mark.parametrize("search_by", [None, "category"])
def test_the_weights_and_the_interests(train, search_by, monkeypatch):
    keras.utils.set_random_seed(0)
    sizes = {"embedding_dim": 4, "top_k": K, "heads": HEADS, "window": WINDOW}
    model = ta.models.SIM(train.schema, search_by=search_by, **sizes)
    model.build()
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(np.random.default_rng(seed).normal(0, 0.5, weight.shape))
    inputs, _ = next(train.batches(24, shuffle=True))
    inputs["candidates"] = np.tile(np.arange(2, 8, dtype=np.int32), [24, 1])
    given, logits = [], model.logits
    monkeypatch.setattr(model, "logits", lambda *parts: given.extend(parts[2:]) or logits(*parts))
    _, attention = model(inputs, return_attention=True)

    ids = np.array([0, 0, *map(int, train.schema.items.ids)])
    vectors = model.embeddings.joined(np.arange(len(ids), dtype=np.int32), "item").numpy()
    most_clicks = 0
    for row, column in np.ndindex(inputs["candidates"].shape):
        at = np.flatnonzero(inputs["history_labels"][row, : inputs["history_length"][row]])
        clicks, item = inputs["history"][row, at], inputs["candidates"][row, column]
        ages = inputs["time"][row] - inputs["history_times"][row, at]
        allowed = (ids[clicks] % 4 == ids[item] % 4) & (ids[clicks] % 3 > 0) & (ids[item] % 3 > 0)
        weights, long_term = by_hand(
            model, vectors[clicks], ages, vectors[item], allowed if search_by else None
        )
        expected = np.zeros((HEADS, inputs["history"].shape[1]))
        expected[:, at] = weights
        short_term = vectors[clicks[-WINDOW:]].sum(axis=0) / max(len(clicks[-WINDOW:]), 1)
        assert_allclose(attention["history_heads"][row, column], expected, atol=1e-5)
        assert_allclose(attention["history"][row, column], expected.mean(axis=0), atol=1e-5)
        assert_allclose(given[0][row], short_term, atol=1e-5)
        assert_allclose([head[row, column] for head in given[1 : 1 + HEADS]], long_term, atol=1e-5)
        most_clicks = max(most_clicks, allowed.sum())
    assert most_clicks > K


@pytest.mark.parametrize("column", ["price", "categry"])
def test_a_hard_search_needs_a_categorical_item_feature(train, column):
    with pytest.raises(ta.InputError, match=f"no categorical item feature '{column}'"):
        ta.models.SIM(train.schema, search_by=column)


def far_back(rng, users, steps=200, pairs=4):
    """One of the oldest 20 clicks is on a rare item, and the user wants that item's partner.

    Nothing but the labels says which items are partners, so the search has to learn it.
    """
    rare, label = rng.integers(pairs, size=users), rng.random(users) < 0.5
    partner = pairs + (rare + np.where(label, 0, rng.integers(1, pairs, size=users))) % pairs
    history = rng.integers(2 * pairs, 60, (users, steps))
    history[np.arange(users), rng.integers(20, size=users)] = rare
    inputs = {
        "user": np.full(users, UNKNOWN),
        "candidates": FIRST_ID + partner[:, None],
        "history": FIRST_ID + history,
        "history_length": np.full(users, steps),
        "history_labels": np.ones_like(history),
    }
    times = {"time": np.full(users, ABSENT), "history_times": np.full_like(history, ABSENT)}
    return {name: x.astype(np.int32) for name, x in inputs.items()} | times, label[:, None] * 1.0


def auc_far_back(seed, **options):
    schema = ta.Events(synthetic_log(users=100), history_length=200).split()[0].schema
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    plain = {"embedding_dim": 16, "id_dropout": 0, "user_dropout": 0, "regularization": 0}
    model = ta.models.SIM(schema, **plain | options)
    model.compile(ta.optimizers.RowSparseAdam(0.01))
    model.fit(*far_back(rng, 10_000), batch_size=100, epochs=5, verbose=0)
    inputs, labels = far_back(rng, 1000)
    return group_auc(labels[:, 0], model(inputs).numpy()[:, 0])


@pytest.mark.slow
def test_it_learns_to_find_one_click_far_back():
    """By chance, 20 of 200 clicks would hold it one time in ten, for an AUC of 0.6."""
    assert auc_far_back(seed=0) > 0.8
