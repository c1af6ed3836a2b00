"""The models behave as Keras users expect."""

import json
import textwrap

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_recommenders as tfrs
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, roc_auc_score
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.tasks import get_task


@pytest.fixture(scope="module")
def fitted(parts):
    train, validation, _ = parts
    model = ta.models.DIN(train.schema, embedding_dim=8)
    model.compile(metrics=[keras.metrics.Precision(name="precision")])
    stop = keras.callbacks.EarlyStopping("val_gauc", mode="max", patience=5)
    history = model.fit(
        train.dataset(256), validation_data=validation.dataset(256), epochs=2, callbacks=[stop]
    )
    return model, history.history


def test_fit_logs_every_metric(fitted):
    model, history = fitted
    assert isinstance(model, tfrs.Model)
    assert isinstance(model.optimizer, ta.optimizers.RowSparseAdam)
    for name in ("loss", "auc", "log_loss", "f1", "ece", "precision"):
        assert len(history[name]) == len(history[f"val_{name}"]) == 2
    assert len(history["val_request_auc"]) == 2
    assert history["loss"] == pytest.approx(history["log_loss"], rel=1e-4)
    assert history["loss"][1] < history["loss"][0]


def test_evaluate_covers_all_batches_and_agrees_with_predict(fitted, parts, log):
    model, test = fitted[0], parts[2]
    results = model.evaluate(test.dataset(100), return_dict=True, verbose=0)
    scores = model.predict(test.dataset(100), verbose=0)[:, 0]
    labels = log.sort_values("timestamp").tail(720).sort_index()["label"]
    assert results["loss"] == pytest.approx(log_loss(labels, scores), rel=1e-4)
    assert results["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-3)
    task = get_task("ranking")
    for name, value in task.measure(task.predict(model, test), test.schema).items():
        assert results[name] == pytest.approx(value, abs=1e-3)
    listed = model.evaluate(test.dataset(100), verbose=0)
    assert listed == pytest.approx([results[name] for name in model.metrics_names])


def test_any_optimizer_loss_and_sample_weights_work(parts):
    model = ta.models.EmbeddingMLP(parts[0].schema)
    model.compile("sgd", loss="mse")
    inputs, labels = next(parts[1].batches(50))
    expected = np.mean((model(inputs) - labels) ** 2)
    doubled = model.test_on_batch(inputs, labels, np.full(50, 2.0), return_dict=True)
    assert doubled["loss"] == pytest.approx(2 * expected, rel=1e-4)
    model.fit(tf.data.Dataset.from_tensors((inputs, labels)).repeat(30), verbose=0)
    assert np.mean((model(inputs) - labels) ** 2) < expected


@pytest.mark.parametrize("name", ["model.weights.h5", "checkpoint"])
def test_weights_load_into_a_new_model(fitted, parts, tmp_path, name):
    model, (inputs, _) = fitted[0], next(parts[2].batches(50))
    model.save_weights(tmp_path / name)
    copy = ta.models.DIN(parts[0].schema, embedding_dim=8)
    status = copy.load_weights(tmp_path / name)
    if status:
        status.expect_partial()
    assert_allclose(copy(inputs), model(inputs), atol=1e-6)


@pytest.mark.parametrize("name", ["model.keras", "folder"])
def test_a_saved_model_trains_on(fitted, parts, tmp_path, name):
    fitted[0].save(tmp_path / name)
    loaded = keras.models.load_model(tmp_path / name)
    inputs, _ = next(parts[2].batches(50))
    assert_allclose(loaded(inputs), fitted[0](inputs), atol=1e-6)
    history = loaded.fit(parts[0].dataset(256), verbose=0).history
    if name == "model.keras":  # From a folder, Keras starts every optimiser afresh.
        assert int(loaded.optimizer.iterations) == 3 * 23
    assert history.keys() == {name for name in fitted[1] if not name.startswith("val_")}


def test_hashed_ids_load_in_a_new_process(log, tmp_path, python):
    train, _, test = ta.Events(log, hash_buckets={"item_id": 32, "user_id": 8}).split()
    model = ta.models.DIN(train.schema)
    model.compile()
    model.train_on_batch(*next(train.batches(64)))
    model.save(tmp_path / "model.keras")
    inputs, _ = next(test.batches(8))
    del inputs["first_request"]
    np.savez(tmp_path / "inputs.npz", **inputs)
    code = """
        import tfattnrec.models, numpy, tensorflow as tf
        model = tf.keras.models.load_model("model.keras")
        print(model(dict(numpy.load("inputs.npz"))).numpy().tolist())
    """
    result = python("-c", textwrap.dedent(code), cwd=tmp_path)
    assert_allclose(json.loads(result.stdout), model(inputs), atol=1e-6)


def test_a_loss_that_is_not_finite_stops_training_and_exports_nothing(parts, tmp_path):
    model = ta.models.EmbeddingMLP(parts[0].schema)
    model.compile()
    model.head.bias.assign(model.head.bias + np.inf)
    with pytest.raises(tf.errors.InvalidArgumentError, match="the loss is not finite"):
        model.fit(parts[0].dataset(256), verbose=0)
    with pytest.raises(ta.TrainingError, match="not exported"):
        ta.publish(model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_metrics_may_be_given_by_name(parts):
    model = ta.models.EmbeddingMLP(parts[0].schema)
    model.compile(metrics=["accuracy", "AUC"])
    results = model.evaluate(parts[1].dataset(1024), return_dict=True, verbose=0)
    inputs, labels = next(parts[1].batches(1024))
    assert results["accuracy"] == pytest.approx(np.mean((model(inputs).numpy() > 0.5) == labels))
    assert [name for name in results if name.startswith("auc")] == ["auc"]


def test_class_weights_are_refused_where_they_would_do_nothing(log):
    train, _, _ = ta.Events(log, label="none").split()
    with pytest.raises(ta.InputError, match="Change `negatives`"):
        ta.models.EmbeddingMLP(train.schema).fit(train.dataset(64), class_weight={0: 1, 1: 9})


def test_options_are_checked(parts):
    with pytest.raises(ta.InputError, match="Did you mean 'embedding_dim'"):
        ta.models.DIN(parts[0].schema, embeding_dim=8)
    with pytest.raises(ta.InputError, match="'dropout' is 2"):
        ta.models.DIN(parts[0].schema, dropout=2)
    with pytest.raises(ta.InputError, match="Leave jit_compile off"):
        ta.models.DIN(parts[0].schema).compile(jit_compile=True)


def test_a_name_cannot_be_registered_twice():
    with pytest.raises(ValueError, match="taken by DIN"):
        ta.models.register("din")(type("Other", (ta.models.HistoryModel,), {}))
