"""From files to explanations, lists and a server, as a user goes."""

import json

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.tasks import get_task
from tfattnrec.testing import synthetic_friends, synthetic_members
from tfattnrec.testing.checks import assert_differ, assert_same

GROUP = ["m6", "m7", "m8", "m9"]


@pytest.fixture(scope="module")
def mosan(small_log):
    members = synthetic_members(small_log).set_axis(["group_id", "user_id"], axis=1)
    people = pd.DataFrame({"user_id": [*members["user_id"], "reader"]})
    people["topics"] = list(np.random.default_rng(0).dirichlet([1, 1, 1], len(people)))
    log = small_log.query("label == 1")[["user_id", "item_id"]].rename(
        columns={"user_id": "group_id"}
    )
    return ta.Estimator("mosan", epochs=2, exclude_seen=False).fit(
        log, members=members, users=people
    )


def scores(estimator, **request):
    return estimator.recommend(k=12, **request).set_index("item")["score"].sort_index()


def test_a_group_is_its_members_in_any_order(mosan):
    stored = scores(mosan, user="u3")
    assert_same(scores(mosan, members=GROUP[::-1]), stored)
    assert_same(scores(mosan, user="u1", members=[*GROUP, "m7"]), stored)
    assert_differ(scores(mosan, members=GROUP[:3]), stored)


def test_strangers_have_no_say_unless_they_have_features(mosan):
    assert_same(scores(mosan, members=["m6", "who?"]), scores(mosan, members=["m6"]))
    assert_same(scores(mosan, members=["who?"]), scores(mosan))
    assert_differ(scores(mosan, members=["reader"]), scores(mosan))
    (alone,) = mosan.explain(item="3", members=["m6"])["members"]
    assert (alone["name"], alone["attention"]) == ("m6", 1)


def test_rows_to_score_may_list_their_members(mosan):
    rows = pd.DataFrame(
        {"group_id": ["u3", "", "u1"], "members": ["", "|".join(GROUP), "m6|m8"], "item_id": "3"}
    )
    expected = [scores(mosan, members=members)["3"] for members in (GROUP, GROUP, ["m6", "m8"])]
    assert_same(mosan.predict(rows)["score"], expected)
    assert_same(mosan.predict(rows[1:].drop(columns="group_id"))["score"], expected[1:])
    with pytest.raises(ta.InputError, match="lists no one whom the model knows, but has 'm6,m8'"):
        mosan.predict(rows.assign(members="m6,m8"))


def test_too_many_members_and_members_for_another_model_are_refused(mosan, estimator):
    with pytest.raises(ta.InputError, match="101 ids in members, and the limit is 100"):
        mosan.recommend(members=range(101))
    with pytest.raises(ta.InputError, match="trained without --members"):
        estimator.recommend(members=GROUP)


def test_the_plot_names_each_member(mosan, estimator):
    attention, effect = ta.plots.of(mosan.explain(item="3", members=GROUP)).axes
    assert [label.get_text() for label in attention.get_yticklabels()] == GROUP
    assert sum(bar.get_width() for bar in attention.patches) == pytest.approx(1)
    assert len(effect.patches) == 4
    with pytest.raises(ta.InputError, match="names no friends"):
        ta.plots.influences(estimator.explain(["1"], "3"))


def test_the_members_average_prefers_what_members_and_their_like_chose():
    members = pd.DataFrame({"group_id": ["g", "g", "h"], "user_id": ["ann", "bo", "cy"]})
    own = {"ann": "ab", "bo": "a", "di": "bc", "cy": "d", "ed": "d", "flo": "d"}
    own = pd.DataFrame(
        [(who, item) for who, items in own.items() for item in items],
        columns=["user_id", "item_id"],
    )
    held_out = {
        name: pd.DataFrame({"group_id": ["g"], "item_id": [item]})
        for name, item in (("validation", "x"), ("test", "c"))
    }
    log = pd.DataFrame({"group_id": ["h"], "item_id": ["d"]})
    train, _, test = ta.Events(log, members=members, member_events=own, **held_out).split(
        "pairwise"
    )
    baselines = get_task("pairwise").baselines(None, train, test)
    assert baselines.keys() == {"popularity", "members_average"}
    assert baselines["members_average"]["best"][0].tolist() == [0, 1, 2, 3]
    assert baselines["popularity"]["best"][0][0] == 3


@pytest.mark.slow
def test_a_server_takes_members(mosan, tmp_path):
    export = ta.publish(mosan.model, tmp_path)
    with Server(export.parent, "m", 0) as server, Client(server.address, "m") as client:
        expected = scores(mosan, members=GROUP[:3])
        assert_same(client.rank(candidates=expected.index, members=GROUP[:3]), expected)
        rows = [
            {"item": "3", "history": [], "members": GROUP[:3]},
            {"user": "u3", "item": "3", "history": []},
        ]
        assert_same(client.predict(rows), [expected["3"], scores(mosan, user="u3")["3"]])
        assert [
            each["name"] for each in client.explain(item="3", members=GROUP)["members"]
        ] == GROUP


@pytest.mark.slow
def test_the_command_line_rates_with_friends_and_names_them(small_log, cli, tmp_path):
    friends = (
        synthetic_friends(small_log).replace("u1", "<b>u1").rename(columns={"friend_id": "trusts"})
    )
    friends.to_csv(tmp_path / "trust.csv", index=False)
    small_log.rename(columns={"dwell": "rating"}).replace("u1", "<b>u1").to_csv(
        tmp_path / "ratings.csv", index=False
    )
    flags = ["--friends", tmp_path / "trust.csv", "--friend", "trusts", "--epochs", 1]
    result = cli(
        "train", tmp_path / "ratings.csv", "--model", "danser", *flags, "--out", tmp_path / "run"
    )
    assert result.exit_code == 0, result.output
    report = (tmp_path / "run/report.html").read_text()
    assert "Related items" in report
    assert "<b>u1" not in report

    asked = ["explain", tmp_path / "run", "--user", "u5", "--item", "3"]
    why = json.loads(cli(*asked, "--json", "--plot", tmp_path / "why.png").stdout)
    assert {row["name"] for row in why["friends"]} == {
        *friends.query("user_id == 'u5'")["trusts"]
    } - {"u5"}
    assert sum(row["attention"] for row in why["friends"]) + why["own_attention"] == pytest.approx(
        1
    )
    assert why["friends"][0]["name"] in cli(*asked).stdout
    with Server(tmp_path / "run/export", "m", 0) as server, Client(server.address, "m") as client:
        assert_same(client.predict([{"user": "u5", "item": "3"}]), [why["score"]])


def test_any_model_of_clicks_reads_a_text_as_its_words(small_log):
    log = small_log.assign(query=np.where(small_log["label"], "Red SHOES", "a hat, please"))
    fitted = ta.Estimator("fm", features="query:text", epochs=5, learning_rate=0.05).fit(log)
    shoes, hat = (
        fitted.explain(item="3", features={"query": q})["score"] for q in ("shoes red!", "hat")
    )
    assert shoes > 0.5 > hat
