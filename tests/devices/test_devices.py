"""Several devices, several workers and mixed precision, all from the config."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tfattnrec as ta
from tfattnrec import devices
from tfattnrec.backend import keras, tf
from tfattnrec.serving.servable import Servable
from tfattnrec.testing import FEATURES
from tfattnrec.testing.subject import call

FEW_STEPS = Path(__file__).with_name("few_steps.py")


@pytest.fixture(scope="module")
def on_one_device():
    return runpy.run_path(str(FEW_STEPS))["few_steps"](tf.distribute.get_strategy())


def assert_same_steps(path, expected):
    found = np.load(path)
    assert found["replicas"] == 2
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=2e-5, rtol=1e-4, err_msg=name)


@pytest.mark.slow
def test_two_devices_take_the_same_steps_as_one(on_one_device, python, tmp_path):
    result = python(FEW_STEPS, "mirrored", tmp_path / "both.npz")
    assert result.returncode == 0, result.stderr[-3000:]
    assert_same_steps(tmp_path / "both.npz", on_one_device)


@pytest.mark.slow
def test_two_workers_take_the_same_steps_as_one(on_one_device, workers, tmp_path):
    paths = [tmp_path / "first.npz", tmp_path / "second.npz"]
    workers(*([FEW_STEPS, "auto", path] for path in paths))
    for path in paths:
        assert_same_steps(path, on_one_device)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["dien", "sasrec"])
def test_of_two_workers_the_chief_writes_the_run(model, log, workers, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    train = ["-m", "tfattnrec", "train", tmp_path / "log.csv", "--model", model, "--epochs", "2"]
    train += ["--set", "strategy=multi-worker", "--out"]
    workers([*train, tmp_path / "chief"], [*train, tmp_path / "other"])
    assert not (tmp_path / "other").exists()
    loaded = ta.Estimator.load(tmp_path / "chief")
    first, second = (epoch["loss"] for epoch in loaded.metrics["training"]["epochs"])
    assert second < first
    assert len(loaded.recommend(["1", "5"], k=3)) == 3


@pytest.mark.parametrize(
    ("cluster", "chiefs"),
    [
        ({"worker": ["a:1", "b:1"]}, [("worker", 0)]),
        ({"worker": ["a:1"], "chief": ["b:1"]}, [("chief", 0)]),
    ],
)
def test_a_cluster_has_one_chief(cluster, chiefs, monkeypatch):
    def is_chief(job, index):
        task = {"type": job, "index": index}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
        return devices.is_chief(ta.Config())

    tasks = [(job, index) for job, hosts in cluster.items() for index in range(len(hosts))]
    assert [task for task in tasks if is_chief(*task)] == chiefs


@pytest.mark.parametrize(("cluster", "message"), [("{}", "needs the variable"), ("{", "Cannot")])
def test_workers_need_a_cluster(cluster, message, log, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", cluster)
    with pytest.raises(ta.InputError, match=f"{message}.*TF_CONFIG"):
        ta.Estimator(strategy="multi-worker").fit(log)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns_as_well_and_exports_in_float32(
    precision, estimator, log, tmp_path, monkeypatch
):
    policies = []
    fit = ta.models.DIN.fit

    def watched(model, *args, **kwargs):
        policies.append(model.head.dtype_policy.name)
        return fit(model, *args, **kwargs)

    monkeypatch.setattr(ta.models.DIN, "fit", watched)
    mixed = ta.Estimator("din", precision=precision, epochs=3, **FEATURES).fit(log)
    assert policies == [precision]
    assert keras.mixed_precision.global_policy().name == "float32"
    assert mixed.metrics["test"]["auc"] == pytest.approx(estimator.metrics["test"]["auc"], abs=0.02)

    export = mixed.save(tmp_path / "run") / "export/1"
    graph = str(tf.saved_model.load(str(export)).signatures["rank"].graph.as_graph_def())
    assert "DT_FLOAT" in graph
    assert "DT_HALF" not in graph
    assert "DT_BFLOAT16" not in graph
    request = {"item": ["1"], "history": [["5"]], "history_length": [1]}
    assert 0 < call(Servable(export), "serving_default", **request)[0] < 1
