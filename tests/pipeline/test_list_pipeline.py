"""The real TFX pipeline for the tasks that make lists."""

import numpy as np
import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.testing import synthetic_log

pytest.importorskip("tfx")

from tfattnrec.pipeline import run_locally
from tfattnrec.pipeline.trainer import read_parts


@pytest.mark.parametrize(
    ("model", "task", "settings"),
    [
        ("stamp", "next-item", {"item_features": ["category"], "k": 15}),
        ("acf", "pairwise", {"split": "leave-one-out", "history_length": 5, "k": 15}),
    ],
    ids=["next-item", "pairwise"],
)
def test_from_a_log_to_served_lists(model, task, settings, log, tmp_path, same_samples):
    log.to_csv(tmp_path / "log.csv", index=False)
    config = ta.Config().updated(
        {"data": tmp_path / "log.csv", "model": model, "epochs": 6, **settings}
    )
    outcome = run_locally(config, tmp_path / "root")
    assert outcome.objections == []
    for name in ("hit_rate@15", "mrr@15", "ndcg@15"):
        assert outcome.slices["all"][name] == pytest.approx(outcome.metrics["test"][name], abs=2e-3)
    assert outcome.slices["all"]["samples"] == outcome.metrics["protocol"]["test_samples"]

    artifacts = outcome.artifacts
    graph = str(artifacts["Transform.transform_graph"])
    streamed = read_parts(artifacts["ExampleGen.examples"], graph, config)
    for first, second in zip(streamed, ta.Events(log, **settings).split(task), strict=True):
        same_samples(first, second)

    expected = ta.Estimator.load(outcome.run_folder).recommend(["1", "5"], user="u1")
    with (
        Server(outcome.pushed.parent, "m", port=0) as server,
        Client(server.address, "m") as client,
    ):
        listed = client.recommend(history=["1", "5"], user="u1")
    assert [each["item"] for each in listed] == expected["item"].tolist()


@pytest.mark.slow
def test_each_rule_of_the_gate_holds_a_model_back(tmp_path):
    log = synthetic_log(users=200)
    log.to_csv(tmp_path / "log.csv", index=False)
    config = ta.Config().updated({"data": tmp_path / "log.csv", "model": "stmp", "epochs": 4})
    served = run_locally(config, tmp_path / "root").pushed

    is_training = log["timestamp"] < log["timestamp"].quantile(0.9)
    shuffled = np.random.default_rng(0).permutation(log["item_id"])
    log.assign(item_id=log["item_id"].mask(is_training, shuffled)).to_csv(config.data, index=False)
    outcome = run_locally(config.updated({"pipeline.min_ndcg": 0.3}), tmp_path / "root")
    reasons = " ".join(outcome.objections)
    assert outcome.pushed is None
    assert list(served.parent.iterdir()) == [served]
    for rule in ("no better than chance", "pipeline.max_ndcg_drop", "pipeline.min_ndcg"):
        assert rule in reasons
