"""Sample weights, and down-sampled non-clicks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import tfattnrec as ta
from tfattnrec.data import spill
from tfattnrec.serving import Client, Server

RATES = {"phone": 0.2, "desk": 0.04}
SMALL = {"features": ["device"], "epochs": 4, "embedding_dim": 4, "hidden_units": [8]}


@pytest.fixture(scope="module")
def rare():
    """The device alone decides the chance of a click."""
    rng, rows = np.random.default_rng(0), 40_000
    device = rng.choice(list(RATES), rows)
    return pd.DataFrame(
        {
            "user_id": rng.integers(4000, size=rows),
            "item_id": rng.integers(5, size=rows),
            "timestamp": 1_700_000_000 + np.arange(rows),
            "device": device,
            "label": (rng.random(rows) < pd.Series(device).map(RATES)).astype(int),
        }
    )


def mean_scores(estimator):
    return estimator.predictions.groupby("device")["score"].mean().to_dict()


@pytest.mark.parametrize("block_events", [10**6, 5000])
def test_each_epoch_has_all_clicks_and_another_tenth_of_the_rest(rare, monkeypatch, block_events):
    monkeypatch.setattr(spill, "BLOCK_EVENTS", block_events)
    train, validation, _ = ta.Events(rare, keep_negatives=0.1).split()
    clicks = rare["label"][:32_000].sum()
    epochs = []
    for epoch in range(2):
        batches = list(train.batches(500, epoch, shuffle=True))
        labels = np.concatenate([labels[:, 0] for _, labels in batches])
        assert (len(labels), labels.sum()) == (len(train), clicks)
        epochs.append(set(np.concatenate([inputs["time"] for inputs, _ in batches])[labels == 0]))
    assert len(epochs[0]) == (32_000 - clicks) // 10
    assert len(epochs[0] & epochs[1]) < 0.15 * len(epochs[0])
    assert len(validation) == 4000


@pytest.mark.slow
def test_served_scores_stay_probabilities_when_negatives_are_down_sampled(rare, tmp_path):
    """Left uncorrected, they would be 0.71 and 0.29."""
    estimator = ta.Estimator("embedding-mlp", keep_negatives=0.1, **SMALL).fit(rare)
    assert mean_scores(estimator) == pytest.approx(RATES, rel=0.2)
    ta.publish(estimator.model, tmp_path)
    with Server(tmp_path, "m", 0) as server, Client(server.address, "m") as client:
        scores = client.rank(candidates=range(5), features={"device": "phone"})
        manifest = client.manifest()
    assert (manifest["keep_negatives"], manifest["scores"]["are_click_probabilities"]) == (
        0.1,
        True,
    )
    assert np.mean(scores) == pytest.approx(RATES["phone"], rel=0.2)


@pytest.fixture(scope="module")
def weighted(rare):
    """A log that was down-sampled upstream, with weights that say so, in an odd unit."""
    thin = rare[(rare["label"] == 1) | (rare.index % 5 == 0)]
    thin = thin.assign(importance=np.where(thin["label"], 100, 500))
    return thin, ta.Estimator("embedding-mlp", weight="importance", **SMALL).fit(thin)


def test_weights_give_back_the_rates_of_the_whole_log(weighted):
    _, estimator = weighted
    assert mean_scores(estimator) == pytest.approx(RATES, rel=0.25)
    assert estimator.metrics["baselines"]["item_rate"]["ece"] < 0.02


def test_metrics_count_each_row_by_its_weight(weighted):
    thin, estimator = weighted
    rows, metrics = estimator.predictions, estimator.metrics
    weights = {"sample_weight": rows["importance"]}
    for name, measure in (("auc", roc_auc_score), ("log_loss", log_loss)):
        expected = measure(rows["label"], rows["score"], **weights)
        assert metrics["test"][name] == pytest.approx(expected, rel=1e-5)
    best = metrics["training"]["epochs"][metrics["training"]["best_epoch"] - 1]
    assert best["val_log_loss"] == pytest.approx(metrics["validation"]["log_loss"], rel=1e-4)

    past, new = thin[: -len(rows)], thin[-len(rows) :]
    assert estimator.evaluate(new, past) == pytest.approx(metrics["test"], rel=1e-4)
    bare = new.drop(columns="importance")
    assert estimator.predict(bare, past)["score"].tolist() == pytest.approx(rows["score"], rel=1e-4)
    plain = estimator.evaluate(bare, past, weight="none")["log_loss"]
    assert plain == pytest.approx(log_loss(rows["label"], rows["score"]), rel=1e-4)


def test_a_weight_of_two_is_two_rows_in_auc_within_groups():
    rng = np.random.default_rng(0)
    labels, scores, groups, weights = (rng.integers(top, size=300) for top in (2, 9, 20, 4))
    repeated = (np.repeat(each, weights) for each in (labels, scores, groups))
    assert ta.metrics.group_auc(labels, scores, groups, weights) == pytest.approx(
        ta.metrics.group_auc(*repeated)
    )


def test_weights_decide_what_a_list_model_learns_and_how_it_is_measured():
    """After a, most sessions go on to b, but the weights say that those with c matter."""
    second = np.where(np.arange(1500) % 3, "b", "c")
    log = pd.DataFrame(
        {
            "user_id": np.arange(1500).repeat(2),
            "item_id": np.column_stack([np.full(1500, "a"), second]).ravel(),
            "timestamp": 1_700_000_000 + np.arange(3000),
            "value": np.where(second == "c", 8, 1).repeat(2),
        }
    )
    estimator = ta.Estimator("stmo", weight="value", k=[1], embedding_dim=8, epochs=3).fit(log)
    assert estimator.recommend(["a"], k=1)["item"].tolist() == ["c"]
    assert estimator.metrics["test"]["hit_rate@1"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda log: log["battery"].mask(log.index == 7, -1), "row 7, column 'w'.* 0 or more"),
        (lambda log: log["battery"].mask(log.index == 7), "row 7, column 'w': the cell is empty"),
        (lambda log: 1 - log["label"], "the weight 0 to all the clicks"),
    ],
)
def test_weights_that_cannot_work_are_refused(log, weights, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Estimator("fm", weight="w").fit(log.assign(w=weights(log)))


@pytest.mark.parametrize("settings", [{"model": "stamp"}, {"model": "fm", "label": "none"}])
def test_only_real_non_clicks_can_be_down_sampled(log, settings):
    with pytest.raises(ta.InputError, match="`keep_negatives`"):
        ta.Estimator(keep_negatives=0.5, **settings).fit(log)
