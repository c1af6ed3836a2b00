"""Which events are samples, what they are ranked against, and what is reported."""

import json

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.tasks import get_task
from tfattnrec.testing import synthetic_log


def events_of(histories):
    rows = [(u, item, t) for u, items in histories.items() for t, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def targets(samples):
    inputs, _ = next(samples.batches(10**5))
    users, items = samples.schema.users.id_array(), samples.schema.items.id_array()
    return sorted(users[inputs["user"] - 2] + ":" + items[inputs["candidates"][:, 0] - 2])


class TestLeaveOneOut:
    def test_it_holds_out_the_last_two_clicks_of_users_who_have_three(self):
        log = events_of({"u": "abcd", "v": "dcb", "w": "ab"})
        train, validation, test = ta.Events(log, split="leave-one-out").split("pairwise")
        assert targets(train) == ["u:a", "u:b", "v:d", "w:a", "w:b"]
        assert targets(validation) == ["u:c", "v:c"]
        assert targets(test) == ["u:d", "v:b"]

    def test_non_clicks_are_no_targets_and_later_ones_stay_out_of_training(self):
        log = events_of({"u": "abcdef"}).assign(label=[1, 0, 1, 0, 1, 0])
        train, validation, test = ta.Events(log, split="leave-one-out").split("pairwise")
        assert [targets(part) for part in (train, validation, test)] == [["u:a"], ["u:c"], ["u:e"]]
        assert train.schema.items.events == (1, 1, 0, 0, 0, 0)

    def test_among_clicks_at_one_time_the_order_of_rows_does_not_decide(self):
        log = events_of(dict.fromkeys(map(str, range(30)), "abcde")).assign(timestamp=5)
        first, second = (
            targets(ta.Events(rows, split="leave-one-out").split("pairwise")[2])
            for rows in (log, log.sample(frac=1, random_state=0))
        )
        assert first == second
        assert (len(first), len({target[-1] for target in first})) == (30, 5)

    def test_with_a_test_file_the_last_click_validates(self):
        later = events_of({"u": "a"}).assign(timestamp=9)
        events = ta.Events(events_of({"u": "abc"}), test=later, split="leave-one-out")
        assert [targets(part) for part in events.split("pairwise")[1:]] == [["u:c"], ["u:a"]]


def test_every_prefix_of_a_session_is_a_sample(walks):
    parts = ta.Events(walks, time="position").split("next-item")
    assert [len(part) for part in parts] == [320 * 5, 40 * 5, 40 * 5]
    inputs, _ = next(parts[2].batches(5))
    session = walks["item_id"][walks["session_id"] == 360].tolist()
    ids = np.array(["", "", *parts[2].schema.items.ids])
    assert ids[inputs["candidates"][:, 0]].tolist() == session[1:]
    assert ids[inputs["history"][2]].tolist() == [*session[:3], "", ""]


def test_the_metrics_are_those_of_the_lists_that_are_served(stamp, walks):
    test = stamp.predictions
    ranks, listed = [], set()
    for row in test.itertuples():
        history = walks["item_id"][walks["session_id"] == row.session_id][: row.position]
        best = stamp.recommend(history, k=10)["item"].tolist()
        assert "|".join(best) == row.recommended
        ranks.append(best.index(row.item_id) + 1 if row.item_id in best else np.inf)
        listed.update(best[:3])
    ranks, reported = np.array(ranks), stamp.metrics["test"]
    assert reported["hit_rate@3"] == pytest.approx(np.mean(ranks <= 3))
    assert reported["mrr@10"] == pytest.approx(np.mean(1 / ranks))
    assert reported["ndcg@10"] == pytest.approx(np.mean(1 / np.log2(1 + ranks)))
    assert reported["coverage@3"] == len(listed) / 40
    assert reported["hit_rate@3"] > 0.7
    assert test["rank"].isna().tolist() == (test["item_id"] == "new").tolist()


def test_the_run_states_its_protocol(stamp_run):
    metrics = json.loads((stamp_run / "metrics.json").read_text())
    assert metrics["protocol"] == {
        "split": "by session",
        "ranked_against": "the whole catalogue",
        "exclude_seen": False,
        "ties": "against the target",
        "items": 40,
        "test_samples": 200,
        "unseen_targets": 1,
        "excluded_targets": 0,
    }
    lengths = metrics["slices"]["history_length"]
    assert {name: each["samples"] for name, each in lengths.items()} == {
        "1": 40,
        "2 to 4": 120,
        "5 to 9": 40,
    }
    overall = sum(each["samples"] * each["mrr@10"] for each in lengths.values()) / 200
    assert overall == pytest.approx(metrics["test"]["mrr@10"])


def test_repeats_that_no_list_could_hold_are_counted_and_pointed_out(caplog):
    log = events_of({"u": "abcabd" * 5, "v": "efg"})
    later = events_of({"u": "ae", "v": "hf"}).assign(timestamp=lambda rows: rows["timestamp"] + 100)
    protocol = ta.Estimator("bpr-mf", epochs=1).fit(log, test=later).metrics["protocol"]
    assert (protocol["excluded_targets"], protocol["unseen_targets"]) == (2, 1)
    assert "50% of the test clicks are on items that their user had seen" in caplog.text


def baseline_ranks(train, test, **settings):
    later = events_of(test).assign(timestamp=lambda rows: rows["timestamp"] + 100)
    held_out = {"validation": events_of({"z": "ab"}).assign(timestamp=[50, 51]), "test": later}
    parts = ta.Events(events_of(train), **held_out, **settings).split("next-item")
    found = get_task("next-item").baselines(None, parts[0], parts[2])
    return {name: rows["rank"].tolist() for name, rows in found.items()}


def test_the_baselines_by_hand():
    """a has 4 clicks, b 3, c 2 and d 1. Only c occurs with d, and b more than c with a."""
    train = {"1": "ab", "2": "ab", "3": "ba", "4": "ac", "5": "dc"}
    ranks = baseline_ranks(train, {"6": "dc", "7": "ab", "8": "ac", "9": "ax"})
    assert ranks == {"popularity": [3, 2, 3, np.inf], "co_occurrence": [1, 1, 2, np.inf]}


def test_all_seen_items_are_excluded_however_short_the_models_history():
    train = {"1": "aaaabbbccd"}
    settings = {"exclude_seen": True, "history_length": 1}
    assert baseline_ranks(train, {"2": "abcda"}, **settings)["popularity"] == [1, 1, 1, np.inf]


@pytest.mark.parametrize("negatives", [0, 9])
def test_keras_and_the_estimators_evaluation_agree(negatives):
    log = synthetic_log(users=40)
    train, _, test = ta.Events(log, test_negatives=negatives, k=5).split("pairwise")
    model = ta.models.ACF(train.schema)
    model.compile(metrics=[ta.metrics.HitRate(k=2)])
    history = model.fit(train.dataset(64), verbose=0).history
    logs = model.evaluate(test.dataset(7), return_dict=True, verbose=0)
    task = get_task("pairwise")
    predictions = task.predict(model, test)
    measured = task.measure(predictions, test.schema)
    assert set(history) == {"loss", "regularization_loss"}
    assert logs["ndcg@5"] == pytest.approx(measured["ndcg@5"])
    assert logs["hit_rate@2"] == pytest.approx(np.mean(predictions["rank"] <= 2))
    assert (predictions["rank"].replace(np.inf, 0).max() <= 10) == bool(negatives)
    assert (measured["coverage@5"] is None) == bool(negatives)


def test_a_thinned_part_is_a_fixed_share_of_it(walks):
    train, _, _ = ta.Events(walks, time="position").split("next-item")
    assert 250 < len(train.thinned(300)) < 350
    assert targets(train.thinned(300)) == targets(train.thinned(300))
    assert len(train.thinned(10**6)) == 1600


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("stamp", {"time": "none"}, "needs each user's history"),
        ("stamp", {"candidate_features": ["slot"]}, "one showing of an item"),
        ("stamp", {"k": "0"}, "Setting 'k.0'"),
        ("stamp", {"split": "last"}, "add up to 1, or leave-one-out"),
        ("stamp", {"user": "timestamp"}, "follows an earlier click"),
        ("bpr-mf", {"time": "timestamp:position"}, "not sessions"),
        ("bpr-mf", {"user": "timestamp", "split": "leave-one-out"}, "no user has 3 clicks"),
        ("acf", {"value": "content"}, "table of components"),
        ("din", {"split": "leave-one-out"}, "distort the click rate"),
        ("din", {"test_negatives": 99}, "next-item and pairwise"),
    ],
)
def test_what_cannot_work_is_refused(model, settings, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Estimator(model, **settings).fit(synthetic_log(users=20))


def test_a_model_refuses_the_samples_of_another_task(parts):
    with pytest.raises(ta.InputError, match="task='next-item'"):
        ta.models.STAMP(parts[0].schema)
