"""Each model's score against its paper's formula in NumPy, for one request."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.testing import synthetic_log

D, USER, HISTORY, ITEMS = 4, 3, [4, 9, 2], [5, 6, 9]
GAIN = D**0.5


@pytest.fixture(scope="module")
def events():
    """Item n has n % 3 regions of two numbers."""
    log = synthetic_log(users=20, items=10)[["user_id", "item_id", "timestamp", "device"]]
    regions = pd.DataFrame(
        [(n, r, np.sin(n + r), np.cos(n * r)) for n in range(10) for r in range(n % 3)],
        columns=["item_id", "region", "f0", "f1"],
    )
    plain = ta.Events(log)
    return {"plain": plain, "regions": ta.Events(log, items=regions)}


def built(name, events, **options):
    kind = ta.models.get_model(name)
    model = kind(events.split(kind.task_name)[0].schema, embedding_dim=D, **options)
    model.build()
    for seed, weight in enumerate(model.weights):
        weight.assign(np.random.default_rng(seed).normal(0, 0.5, weight.shape))
    model.counting.kernel.assign([[0]])
    return model


def scores(model):
    inputs = {
        "user": [USER],
        "time": [9],
        "candidates": [ITEMS],
        "history": [[*HISTORY, 7]],
        "history_length": [3],
        "history_labels": [[1, 1, 1, 1]],
        "history_times": [[1, 2, 3, 4]],
    }
    return model({name: np.array(value, np.int32) for name, value in inputs.items()})[0].numpy()


def vectors(embeddings, rows, scope="item"):
    return embeddings.joined(np.array(rows, np.int32), scope).numpy()


def dense(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def additive(layer, query, keys, activation):
    hidden = activation(dense(layer.of_key, keys) + dense(layer.of_query, query))
    return dense(layer.to_score, hidden)[:, 0]


def relu(x):
    return np.maximum(x, 0)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["stmo", "stmp", "stamp"])
def test_stamp_and_its_parts(name, events):
    model = built(name, events["plain"], cosine_scale=None)
    x = vectors(model.embeddings, HISTORY) * GAIN
    query, session = np.tanh(dense(model.of_last, x[-1])), x.mean(axis=0)
    if name == "stamp":
        session = session + additive(model.attention, np.append(x[-1], session), x, expit) @ x
    if name != "stmo":
        query *= np.tanh(dense(model.of_session, session))
    close(scores(model), vectors(model.embeddings, ITEMS) @ query)


@pytest.mark.parametrize("scale", [None, 12])
def test_narm(events, scale):
    model = built("narm", events["plain"], cosine_scale=scale)
    encoder, x = model.encoder, vectors(model.embeddings, HISTORY) * GAIN
    h = keras.layers.RNN(encoder.gru.cell, return_sequences=True)(x[None])[0].numpy()
    local = softmax(additive(encoder.attention, h[-1], h, expit)) @ h
    query, items = (
        dense(encoder.to_items, np.append(h[-1], local)),
        vectors(model.embeddings, ITEMS),
    )
    lengths = np.linalg.norm(items, axis=1) * np.linalg.norm(query)
    close(scores(model), items @ query * (scale / lengths if scale else 1))


def test_attrec_is_a_distance_up_to_a_constant(events):
    model = built("attrec", events["plain"], positions=False, omega=0.3)
    e = vectors(model.embeddings, HISTORY)
    clipped = e / np.maximum(np.linalg.norm(e, axis=1, keepdims=True), 1)
    z = relu(dense(model.to_keys, clipped * GAIN))
    intent = (softmax(z @ z.T / GAIN - 1e9 * np.eye(3), axis=1) @ e).mean(axis=0)
    user = vectors(model.embeddings, USER, "user")
    distances = 0.3 * ((user - vectors(model.tastes, ITEMS)) ** 2).sum(axis=1)
    distances += 0.7 * ((intent - vectors(model.embeddings, ITEMS)) ** 2).sum(axis=1)
    close(np.diff(scores(model)), -np.diff(distances))


@pytest.mark.parametrize("attention", ["product", "none"])
def test_nais_and_fism(events, attention):
    model = built("nais", events["plain"], attention=attention, smoothing=0.5)
    q, expected = vectors(model.embeddings, HISTORY), []
    for p in vectors(model.targets, ITEMS):
        s = np.zeros(3)
        if attention == "product":
            s = dense(model.attention.to_score, relu(dense(model.attention.hidden, q * p)))[:, 0]
        expected.append(np.exp(s) / np.exp(s).sum() ** 0.5 @ q @ p)
    close(scores(model), expected)


def test_acf_with_items_that_have_two_one_and_no_regions(events):
    model = built("acf", events["regions"])
    feature = model.schema.features[-1]
    raw = model.schema.items.values(feature)[np.array(HISTORY) - 2]
    assert (~np.isnan(raw[..., 0])).sum(axis=1).tolist() == [2, 1, 0]
    u, x = vectors(model.embeddings, USER, "user"), np.zeros((3, D))
    for step, regions in enumerate(np.arcsinh((raw[:2] - feature.mean) / feature.std)):
        regions = dense(model.content.project, regions[~np.isnan(regions[:, 0])])
        x[step] = softmax(additive(model.content.attention, u * GAIN, regions, relu)) @ regions
    v, p = (vectors(table, HISTORY) for table in (model.embeddings, model.auxiliary))
    alpha = softmax(additive(model.attention, u * GAIN, np.hstack([v * GAIN, p * GAIN, x]), relu))
    close(scores(model), vectors(model.embeddings, ITEMS) @ (u + alpha @ p))


def test_deepcf_a(events):
    model = built("deepcf-a", events["plain"])
    p, q = vectors(model.embeddings, USER, "user"), vectors(model.embeddings, ITEMS)
    user = dense(model.of_second_user, vectors(model.second, USER, "user"))
    x = np.hstack([np.tile(user, [3, 1]), vectors(model.second, ITEMS)])
    gated = model.network(2 * D * softmax(x, axis=1) * x).numpy()
    close(scores(model), (dense(model.linear, p * q) + gated)[:, 0])


@pytest.mark.parametrize("loss", ["bpr", "bce"])
def test_the_pairwise_losses(events, loss):
    model = built("bpr-mf", events["plain"], loss=loss, id_dropout=0)
    inputs, _ = next(events["plain"].split("pairwise")[0].batches(8))
    s = np.einsum(
        "bd,bnd->bn",
        vectors(model.embeddings, inputs["user"], "user"),
        vectors(model.embeddings, inputs["candidates"]),
    )
    of_click = np.exp(s) / (np.exp(s) + 4)
    classes = np.hstack([of_click[:, :1], 1 - of_click[:, 1:]])
    right = expit(s[:, :1] - s[:, 1:]) if loss == "bpr" else classes
    close(model.training_losses(inputs), -np.log(right).mean(axis=1))


def test_the_full_softmax_and_its_gradient_are_tensorflows(events):
    model = built("stmo", events["plain"], id_dropout=0)
    inputs, _ = next(events["plain"].split("next-item")[0].batches(8))
    with tf.GradientTape(persistent=True) as tape:
        ours = model.training_losses(inputs) * np.arange(8)
        logits, targets = model.score_shelf(inputs), inputs["candidates"][:, 0] - 2
        theirs = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits) * np.arange(8)
    close(ours, theirs)
    for weight in (model.of_last.kernel, model.embeddings.tables["item_id"].embeddings):
        close(*(tape.gradient(losses, weight) for losses in (ours, theirs)))


def test_the_sampled_softmax_learns_the_true_shares_of_popular_items():
    """Clicks are independent draws, so the best scores are the logarithms of the items' shares."""
    shares = softmax(-np.log(np.arange(1, 201)))
    items = np.random.default_rng(0).choice(200, 12_000, p=shares)
    log = pd.DataFrame({"session_id": np.arange(12_000) // 6, "position": np.arange(12_000) % 6})
    train, _, test = ta.Events(log.assign(item_id=items), time="position").split("next-item")
    keras.utils.set_random_seed(0)
    model = ta.models.STMO(train.schema, loss="sampled-softmax", sampled_items=20, embedding_dim=4)
    model.compile(ta.optimizers.RowSparseAdam(0.01))
    model.fit(train.dataset(32), epochs=2, verbose=0)
    logits = model.score_shelf(next(test.batches(500))[0]).numpy()
    learned = np.exp(logits - logsumexp(logits, axis=1, keepdims=True)).mean(axis=0)
    top = model.shelf.ids.astype(int) < 5
    assert learned[top].sum() == pytest.approx(shares[:5].sum(), abs=0.06)


def test_attrec_reads_each_kind_of_feedback_apart():
    log = synthetic_log(users=20, items=10)[["user_id", "item_id", "timestamp", "device"]]
    events = ta.Events(log, history_features=["device"])
    model = built("attrec", events, behaviour="device", window=1)
    model.request_builder.history_projection.kernel.assign(np.zeros((D, D)))
    inputs, _ = next(events.split("next-item")[2].batches(20))
    swapped = inputs | {"history_feature_device": 5 - inputs["history_feature_device"]}
    assert np.abs(model(inputs) - model(swapped)).min() > 1e-5
