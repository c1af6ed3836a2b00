"""One list, asked for in every way that there is."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.serving.servable import Servable
from tfattnrec.tasks.candidates import slices
from tfattnrec.testing.subject import answer

pytestmark = pytest.mark.xdist_group("test_protocol")


def assert_same_list(records, frame):
    assert [each["item"] for each in records] == frame["item"].tolist()
    assert_allclose([each["score"] for each in records], frame["score"], rtol=1e-4, atol=1e-5)


def test_the_client_and_the_command_give_the_estimators_list(stamp, stamp_run, python):
    expected = stamp.recommend(history=["i7", "i8"], k=3, exclude_seen=True)
    assert expected["item"][0] == "i9"
    with Server(stamp_run / "export", "s", port=0) as server, Client(server.address, "s") as client:
        assert_same_list(client.recommend(history=["i7", "i8"], k=3, exclude_seen=True), expected)
        assert len(client.recommend()) == 10
    flags = ["--history", 'i7, "i8",', "-k", "3", "--exclude-seen", "--json"]
    printed = python("-m", "tfattnrec", "recommend", stamp_run, *flags)
    assert_same_list(json.loads(printed.stdout), expected)


def test_predict_scores_rows_as_a_list_does(stamp):
    best = stamp.recommend(["i3"], k=4)
    rows = pd.DataFrame({"session_id": 1, "item_id": best["item"]})
    history = pd.DataFrame({"session_id": [1], "position": [0], "item_id": ["i3"]})
    assert_allclose(stamp.predict(rows, history)["score"], best["score"], rtol=1e-4)


def test_evaluate_gives_the_test_metrics_again(stamp, walks):
    rows = walks[2160:].assign(item_id=[*walks["item_id"][2160:-1], "new"])
    assert stamp.evaluate(rows) == pytest.approx(stamp.metrics["test"])


def test_a_list_follows_the_weights_as_they_change(stamp_run):
    estimator = ta.Estimator.load(stamp_run)
    before = estimator.recommend(["i3"], k=4)
    estimator.model.set_weights([weights * 1.5 for weights in estimator.model.get_weights()])
    after = estimator.recommend(["i3"], k=4)
    rows = pd.DataFrame({"session_id": 1, "item_id": after["item"]})
    history = pd.DataFrame({"session_id": [1], "position": [0], "item_id": ["i3"]})
    assert_allclose(estimator.predict(rows, history)["score"], after["score"], rtol=1e-4)
    assert not np.allclose(before["score"], after["score"])


def test_negatives_drawn_by_popularity_do_not_push_popular_items_off_a_list():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"timestamp": 1_700_000_000 + np.arange(3000)})
    log = log.assign(user_id=log.index // 2, item_id=rng.zipf(1.3, 3000) % 200)
    estimator = ta.Estimator("embedding-mlp", negative_sampling="popularity", epochs=2).fit(log)
    assert set(estimator.recommend(k=3)["item"]) == {"1", "2", "3"}


def test_an_id_that_training_never_saw_is_pointed_out_and_never_listed(stamp, caplog):
    assert "new" not in stamp.recommend(["new"], k=1000)["item"].tolist()
    assert "never saw 1 of the history's items, such as 'new'" in caplog.text


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 1001}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"history": "i1,i2"}, "must be a list"),
        ({"exclude_seen": "no"}, "True or False"),
        ({"features": {"device": "tv"}}, "takes no feature 'device'"),
        ({"history": ["i1", "i2"], "history_times": [9, 1]}, "oldest first"),
    ],
)
def test_a_bad_request_is_refused(stamp, request_, message):
    with pytest.raises(ta.InputError, match=message):
        stamp.recommend(**request_)


def test_the_export_checks_requests_and_lists_alike_in_slices(stamp, tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "SCORES_AT_ONCE", 100)
    export = Servable(ta.publish(stamp.model, tmp_path))
    histories = [[f"i{number}"] for number in range(5)]
    request = {"history": histories, "history_length": [1] * 5}
    listed = answer(export, "top_k", **request)["items"].astype(str)
    assert listed.tolist() == [stamp.recommend(each)["item"].tolist() for each in histories]
    for wrong, message in (
        ({"k": [0] * 5}, "k must be between"),
        ({"k": [3, 3]}, "shape of k"),
        ({"exclude_seen": [2] * 5}, "exclude_seen must be"),
        (
            {"history": np.full((1025, 1), "i1").tolist(), "history_length": [1] * 1025},
            "1024 lists",
        ),
    ):
        with pytest.raises(Exception, match=message):
            answer(export, "top_k", **request | wrong)
