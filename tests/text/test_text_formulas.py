"""Layers, models, metrics and baselines against numbers from NumPy, Keras and scikit-learn."""

import itertools
import typing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import tfattnrec as ta
from tfattnrec import layers
from tfattnrec.backend import keras, precision, tf
from tfattnrec.schema import FIRST_ID, Protocol
from tfattnrec.tasks import get_task
from tfattnrec.tasks.text import TextModel
from tfattnrec.tasks.text.model import summary
from tfattnrec.testing import synthetic_regions
from tfattnrec.testing.checks import (
    assert_differ,
    assert_every_gradient,
    assert_finite_gradients,
    assert_same,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 5, 4)).astype(np.float32)
MASK = np.array([[1, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 0, 0, 0, 0]], bool)
MODELS = [
    model
    for model in ta.models.registered()
    if issubclass(model, TextModel) and not model.source_kind
]


@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_a_convolution_is_keras_on_each_rows_real_steps(width):
    ours, theirs = (
        layers.Convolution(6, width, "tanh"),
        keras.layers.Conv1D(6, width, padding="same"),
    )
    found = ours(X, mask=MASK).numpy()
    theirs.build(X.shape)
    theirs.set_weights([ours.get_weights()[0].reshape(width, 4, 6), ours.get_weights()[1]])
    for row in (0, 2):
        assert_same(found[row][MASK[row]], np.tanh(theirs(X[row][MASK[row]][None])[0]))
    assert not found[~MASK].any()


def test_the_maximum_ignores_padding():
    below_zero = -np.abs(X)
    found = layers.Steps.pack(below_zero, MASK).max()
    assert_same(found, [below_zero[0][MASK[0]].max(0), np.zeros(4), below_zero[2, 0]])


def test_reweighting_by_the_cosine():
    query, words = RNG.normal(size=(3, 4)).astype(np.float32), X[0][MASK[0]]
    found = layers.Reweighting(layers.CosineAttention(scale=2))(X, MASK, query=query)
    cosines = words @ query[0] / np.linalg.norm(words, axis=1) / np.linalg.norm(query[0])
    assert_same(found[0].numpy()[MASK[0]], 4 * softmax(2 * cosines)[:, None] * words)
    assert_same(layers.Reweighting(layers.UniformAttention())(X, MASK), X * MASK[..., None])


def test_a_factorisation_machine_sums_over_pairs():
    machine, z = layers.FactorizationMachine(3), X[:, 0]
    found, v = machine(z)[:, 0], machine.vectors.numpy()
    pairs = sum(v[i] @ v[j] * z[:, i] * z[:, j] for i, j in itertools.combinations(range(4), 2))
    assert_same(found, machine.linear(z)[:, 0] + pairs)


def test_both_directions_are_keras():
    cells = [keras.layers.GRUCell(2) for _ in range(2)]
    found = layers.Bidirectional(*cells)(X, mask=MASK).numpy()[0][MASK[0]]
    forward, backward = (keras.layers.RNN(cell, return_sequences=True) for cell in cells)
    real = X[:1, MASK[0]]
    assert_same(found, np.hstack([forward(real)[0], backward(real[:, ::-1])[0, ::-1]]), 1e-5)


def test_the_new_layers_are_saved_in_any_keras_model(tmp_path):
    words = keras.Input([None], dtype="int32")
    steps = keras.layers.Embedding(9, 4, mask_zero=True)(words)
    steps = layers.Convolution(4)(layers.Reweighting(layers.CosineAttention())(steps))
    steps = layers.Bidirectional(layers.GRUCell(2), keras.layers.LSTMCell(2))(steps)
    pooled = layers.TopicMixture(2)(keras.layers.Activation("softmax")(steps))
    model = keras.Model(words, layers.FactorizationMachine(2)(pooled))
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert_same(loaded(np.array([[3, 4, 5, 0, 0]])), model(np.array([[3, 4, 5]])))


def test_the_topics_in_the_graph_are_scikit_learns():
    themes = [[f"{theme}{n}" for n in range(12)] for theme in "abc"]
    texts = [" ".join(RNG.choice(themes[n % 3] + themes[n % 2][:3], 6)) for n in range(300)]
    frame = pd.DataFrame({"text": texts, "tags": ["x", "y"] * 150})
    train, *_ = ta.Events(frame, task="tagging").split()
    model, words = (
        ta.models.TopicalLSTM(train.schema, topics=3),
        next(train.batches(240))[0]["words"],
    )
    keras.utils.set_random_seed(0)
    lda = model.fit_topics(words)
    counts = np.stack([np.bincount(row, minlength=lda.n_features_in_) for row in words])
    expected = lda.transform(counts * model.topics.get_weights()[0].any(axis=1))
    assert expected.max(axis=1).mean() > 0.7
    assert np.abs(model.theta(words) - expected).mean() < 0.002


@pytest.fixture(scope="module")
def batches(posts, reviews):
    of_posts = {"items": synthetic_regions(posts), "text_length": 12}
    found = {}
    for task in ("rating", "tagging", "classification"):
        frame, settings = (reviews, {"text_length": 12}) if task == "rating" else (posts, of_posts)
        train, *_ = ta.Events(frame, task=task, **settings).split()
        found[task] = train.schema, *next(train.batches(32, shuffle=True))
    return found


def new(kind, schema, **options):
    keras.utils.set_random_seed(0)
    model = kind(schema, **options)
    model.build()
    for seed, weight in enumerate(model.weights):
        weight.assign_add(np.random.default_rng(seed).normal(0, 0.02, weight.shape))
    if getattr(model, "topics", None):
        model.topics.set_weights(np.abs(model.topics.get_weights()))
    return model


def test_aconn_without_attention_is_deepconn(batches):
    schema, inputs, _ = batches["rating"]
    plain, twin = new(ta.models.DeepCoNN, schema), new(ta.models.ACoNN, schema, attention="none")
    for ours, theirs in zip(twin.trainable_weights, plain.trainable_weights, strict=True):
        ours.assign(theirs)
    assert_same(twin(inputs), plain(inputs))


def test_deepconn_is_its_formula(batches):
    schema, inputs, _ = batches["rating"]
    model = new(ta.models.DeepCoNN, schema, biases=False)
    table, outs = model.embeddings.get_weights()[0], []
    for side, words in enumerate(np.split(model.completed(inputs)["words"].numpy()[0], 2)):
        padded = np.pad(table[words[words > 0]], [(1, 1), (0, 0)])
        kernel, bias = model.convolutions[side].get_weights()
        windows = np.hstack([padded[:-2], padded[1:-1], padded[2:]])
        outs.append(model.to_latent[side](np.maximum(windows @ kernel + bias, 0).max(0)[None]))
    rating = schema.feature("target")
    expected = rating.mean + rating.std * model.machine(np.maximum(np.hstack(outs), 0))
    assert_same(model(inputs)[:1], expected)


def test_haups_weights_add_up_by_sentence_and_by_document(batches):
    schema, inputs, _ = batches["rating"]
    model = new(ta.models.HAUP, schema)
    inputs = {name: np.asarray(x) for name, x in model.completed(inputs).items()}
    attention = model(inputs, return_attention=True)[1]
    row, review, _ = real = np.nonzero(inputs["words"])
    words = pd.DataFrame({name: x.numpy()[real] for name, x in attention.items()})
    sentences = words.groupby([row, review >= 10, review, inputs["sentences"][real]])
    assert_same(sentences["words"].sum(), sentences["sentences"].first())
    assert_same(sentences["words"].sum().groupby(level=[0, 1]).sum(), 1)


def test_the_trigger_words_are_those_above_each_posts_own_threshold(batches):
    schema, inputs, _ = batches["tagging"]
    model = new(ta.models.GlobalLocalCNN, schema)
    gates = model(inputs, return_attention=True)[1]["words"].numpy()
    for words, found in zip(inputs["words"][:4], gates, strict=False):
        s = model.scorer(model.embeddings.get_weights()[0][None, words[words > 0]])[0, :, 0].numpy()
        assert_same(found[words > 0], np.maximum(s - 0.8 * s.min() - 0.2 * s.max(), 0))


def test_text_and_picture_guide_each_others_attention(batches):
    schema, inputs, _ = batches["tagging"]
    model = new(ta.models.CoAttentionHashtag, schema)
    inputs = model.completed(inputs)
    before = model(inputs, return_attention=True)[1]
    for changed, guided in (("words", "regions"), ("regions", "words")):
        others = inputs | {changed: np.roll(inputs[changed], 1, axis=0)}
        assert_differ(model(others, return_attention=True)[1][guided], before[guided])


def test_a_bags_weights_are_their_formula(batches):
    schema, inputs, targets = batches["tagging"]
    model = new(ta.models.TemporalHashtagLSTM, schema)
    queries, bursts = (table.get_weights()[0][FIRST_ID] for table in (model.queries, model.bursts))
    members = (targets == FIRST_ID).any(axis=1)
    scores = (
        model.encode(inputs)[0].numpy() @ queries * (1 + bursts[inputs["time"] // 604_800 % 104])
    )
    found = model.bag_weights(inputs, targets).numpy()[:, 0]
    assert_same(found[members], softmax(scores[members]))
    assert not found[~members].any()


def variants(model):
    """Each other choice of each option that has choices. `transfer` is about samples."""
    for name, field in model.Options.model_fields.items():
        choices = (False, True) if field.annotation is bool else typing.get_args(field.annotation)
        is_choice = (
            field.annotation is bool or typing.get_origin(field.annotation) is typing.Literal
        )
        if is_choice and name != "transfer":
            yield from ({name: choice} for choice in choices if choice != field.default)
    yield from (
        {k: v} for k, v in {"blocks": 2, "topics": 0}.items() if k in model.Options.model_fields
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS, ids=ta.models.unique_name)
def test_each_variant_differs_and_trains_all_its_weights(kind, batches):
    schema, inputs, targets = batches[kind.task_name]

    def losses(model):
        keras.utils.set_random_seed(0)
        return model(inputs, training=True, targets=targets)[1]

    default = losses(new(kind, schema))
    for options in variants(kind):
        variant = new(kind, schema, **options)
        assert_differ(losses(variant), default)
        assert_every_gradient(variant, inputs, targets)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS, ids=ta.models.unique_name)
def test_every_text_model_computes_in_float16(kind, batches):
    schema, inputs, targets = batches[kind.task_name]
    with precision("mixed_float16"):
        half = new(kind, schema)
        assert_finite_gradients(half, inputs, targets)
    assert_allclose(half(inputs), half.with_schema(schema)(inputs), atol=0.02)


@pytest.mark.parametrize(
    "kind", [m for m in MODELS if "attention" in m.Options.model_fields], ids=ta.models.unique_name
)
def test_a_twin_weighs_all_alike(kind, batches):
    schema, inputs, _ = batches[kind.task_name]
    off = {name: "none" for name in kind.Options.model_fields if name.endswith("attention")}
    attention = new(kind, schema, **off)(inputs, return_attention=True)[1]
    assert attention or kind is ta.models.PlacementCNN
    for name in attention.keys() - ({"words"} if "sentences" in attention else set()):
        documents = attention[name].numpy().reshape(32 * (1 + (kind.task_name == "rating")), -1)
        assert np.ma.masked_equal(documents, 0).ptp(axis=1).max() < 1e-6, name


def test_tag_metrics_by_hand():
    """The first post has its best two tags. The second has its third best, and one never seen."""
    outputs = tf.constant([[0.5, 0.3, 0.1, 0.1], [0.4, 0.3, 0.2, 0.1]])
    figures = ta.models.TaggingModel.figures(
        Protocol(k=(1, 3)), tf.constant([[2, 3], [4, 1]]), outputs
    )
    found = summary({name: np.mean(each) for name, each in figures.items()})
    expected = {"precision@1": 0.5, "recall@1": 0.25, "f1@1": 1 / 3}
    assert found == pytest.approx(expected | {"precision@3": 0.5, "recall@3": 0.75, "f1@3": 0.6})


def test_rating_metrics_and_their_bootstrap_with_weights(reviews):
    weighted = reviews.assign(worth=1 + reviews.index % 3)
    train, _, test = ta.Events(weighted, task="rating", weight="worth").split()
    task, held_out = get_task("rating"), weighted[900:]
    rows = task.baselines(None, train, test)["mean"]
    errors = held_out["rating"] - reviews["rating"][:800].mean()
    mse, mae = (np.average(x, weights=held_out["worth"]) for x in (errors**2, errors.abs()))
    assert task.measure(rows, train.schema) == pytest.approx(
        {"rmse": mse**0.5, "mse": mse, "mae": mae}
    )
    only_first = np.array([[2.0], [0.0]])
    resampled = task.resampled((rows.index > 0).astype(int), rows, train.schema)
    assert resampled["rmse"].of(only_first) == pytest.approx(abs(errors.iloc[0]))


@pytest.mark.slow
def test_the_plain_baselines_find_what_they_can(tagger, rater):
    assert tagger.metrics["baselines"]["tf_idf"]["precision@1"] == 1
    rmse = {name: each["rmse"] for name, each in rater.metrics["baselines"].items()}
    assert (2 / 3) ** 0.5 < rmse["biases"] < 0.85 * rmse["mean"]
