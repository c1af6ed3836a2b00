"""The real TFX pipeline for the tasks that read text."""

import numpy as np
import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.testing import synthetic_posts, synthetic_regions, synthetic_reviews
from tfattnrec.testing.checks import assert_same

pytest.importorskip("tfx")

from tfattnrec.pipeline import run_locally


def configured(task, folder):
    table = synthetic_reviews(1500) if task == "rating" else synthetic_posts(800)
    settings = {"data": folder / "table.csv", "epochs": 4, "text_length": 12}
    if task == "rating":
        settings |= {"model": "deepconn", "learning_rate": 0.005}
    elif task == "tagging":
        table.loc[790, "text"] = table["text"][0]
        synthetic_regions(table).to_csv(folder / "regions.csv", index=False)
        settings |= {"model": "co-attention-hashtag", "items": folder / "regions.csv", "k": 1}
    else:
        table = table.drop(columns=["timestamp", "item_id"]).assign(domain=["a", "b"] * 400)
        settings |= {"model": "ac-bilstm", "target_domain": "b"}
    table.to_csv(settings["data"], index=False)
    return table, ta.Config().updated(settings)


@pytest.mark.parametrize(
    ("task", "metric"), [("rating", "mse"), ("tagging", "recall@1"), ("classification", "accuracy")]
)
def test_from_a_table_to_served_answers(task, metric, tmp_path):
    table, config = configured(task, tmp_path)
    outcome = run_locally(config, tmp_path / "root")
    assert outcome.objections == []
    assert outcome.slices["all"] == {
        "samples": outcome.metrics["data"]["samples"]["test"],
        metric: pytest.approx(outcome.metrics["test"][metric], abs=1e-5),
    }

    estimator = ta.Estimator.load(outcome.run_folder)
    settings = config.model_dump(include={"items", "text_length", "target_domain"})
    expected = ta.Events(config.data, task=task, **settings).split()[0].schema
    schema = estimator.model.schema
    assert (schema.tables, schema.reviews) == (expected.tables, expected.reviews)
    with (
        Server(outcome.pushed.parent, "m", port=0) as server,
        Client(server.address, "m") as client,
    ):
        assert_same(client.predict(table[-9:])["score"], estimator.predict(table[-9:])["score"])


@pytest.mark.slow
def test_a_model_with_a_larger_error_is_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["retrain.py", "-v", "today.csv"])  # TFX must not read these.
    table, config = configured("rating", tmp_path)
    served = run_locally(config, tmp_path / "root").pushed
    shuffled = np.random.default_rng(0).permutation(table["rating"])
    table.assign(rating=table["rating"].mask(table.index < 1350, shuffled)).to_csv(config.data)
    outcome = run_locally(config, tmp_path / "root")
    reasons = " ".join(outcome.objections)
    assert list(served.parent.iterdir()) == [served]
    assert "no better than a constant answer" in reasons
    assert "above that of the model being served, and pipeline.max_text_drop" in reasons
