"""What `inspect` says, against pandas, and which columns it takes for outcomes."""

import json

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.data.giveaways import giveaway
from tfattnrec.report import Run, run_report
from tfattnrec.testing import FEATURES, synthetic_posts


@pytest.fixture(scope="module")
def with_outcomes(log):
    chance = np.random.default_rng(0).random(len(log))
    return log.assign(
        watched=np.round(chance * 10 + 9 * log["label"], 2),
        finished=log["label"] & (chance < 0.6),
        liked=log["label"] & (chance < 0.1),
        event_id=log.index,
        nested=[{"a": 1}, [[1], [1, 2]]] * (len(log) // 2),
    )


def test_the_figures_are_those_of_the_log(log):
    found = ta.inspect(log, item_features="price")
    ordered = log.sort_values("timestamp")
    train, test = ordered[:5760], ordered[-720:]
    assert (found["rows"], found["users"], found["items"]) == (7200, 300, 60)
    assert found["click_rate"] == log["label"].mean()
    assert found["parts"]["test"]["click_rate"] == test["label"].mean()
    assert (
        pd.Timestamp(found["parts"]["train"]["last_time"]).timestamp() == train["timestamp"].max()
    )
    is_new = ~test["user_id"].isin(train["user_id"])
    assert found["new_in_test"] == {
        "users": {"ids": is_new.groupby(test["user_id"]).max().mean(), "rows": is_new.mean()},
        "items": {"ids": 0, "rows": 0},
    }
    clicks = log.groupby("user_id")["label"].cumsum() - log["label"]
    lengths = found["history_lengths"]
    assert (lengths["median"], lengths["max"], lengths["empty"]) == (
        clicks.median(),
        clicks.max(),
        (clicks == 0).mean(),
    )
    roles = {each["name"]: (each["role"], each["type"]) for each in found["columns"]}
    assert (roles["price"], roles["device"]) == (("item feature", "numeric"), (None, None))


def test_outcomes_are_pointed_out_whether_or_not_they_are_features(with_outcomes):
    found = ta.inspect(with_outcomes, **FEATURES | {"features": ["device", "finished"]})[
        "giveaways"
    ]
    assert [(each["column"], each["is_feature"]) for each in found] == [
        ("finished", True),
        ("watched", False),
    ]
    assert found[0]["sure_clicks"] == pytest.approx(0.6, abs=0.04)
    assert ta.inspect(with_outcomes, history_features=["finished", "watched"])["giveaways"] == []


def test_chance_and_many_values_raise_no_alarm():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], [4096, 50])
    for size in (2, 30, 1000, 10**6) * 5:
        values = pd.Series(rng.integers(size, size=len(labels)))
        assert (
            giveaway("x", values, labels) is giveaway("x", "v" + values.astype(str), labels) is None
        )


def test_training_warns_and_so_does_its_report(with_outcomes, caplog):
    estimator = ta.Estimator("fm", features="watched", epochs=1).fit(with_outcomes[:1200])
    (warning,) = estimator.metrics["giveaways"]
    assert "'watched' alone predicts the label" in warning
    assert warning in caplog.text
    run = Run("fm", "", estimator.metrics, {})
    assert "may give the answer away" in run_report(run)


def test_the_command_prints_text_as_text_and_says_what_the_model_lacks(log, cli, tmp_path):
    log[:500].drop(columns="timestamp").assign(note="\x1b[2Jgone").to_csv(
        tmp_path / "log.csv", index=False
    )
    result = cli("inspect", tmp_path / "log.csv")
    assert result.exit_code == 0
    for expected in ("\\x1b[2Jgone", "Split at random", "din needs each user's history"):
        assert expected in result.stdout
    assert json.loads(cli("inspect", tmp_path / "log.csv", "--json").stdout)["rows"] == 500


def test_posts_and_groups_can_be_inspected():
    posts = ta.inspect(synthetic_posts(200), model="global-local-cnn")
    assert [each["role"] for each in posts["columns"]] == [None, "time", "text", "target", None]
    trips = pd.DataFrame({"group_id": np.arange(40) % 4, "item_id": np.arange(40) % 7})
    members = pd.DataFrame({"group_id": range(4), "user_id": "a|b"})
    own = pd.DataFrame({"user_id": ["a"], "item_id": [99]})
    groups = ta.inspect(trips, model="mosan", members=members, member_events=own)
    assert (groups["rows"], groups["users"], groups["items"]) == (40, 4, 7)
