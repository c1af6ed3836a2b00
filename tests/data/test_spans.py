"""A rolling window over daily files."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.data import spill
from tfattnrec.data.witnesses import share_events


def samples_of(part):
    """Each sample's user, time and history length."""
    users = np.array(["", "", *part.schema.users.ids])
    batches = [inputs for inputs, _ in part.batches(4096)]
    columns = {
        k: np.concatenate([b[k] for b in batches]) for k in ("user", "time", "history_length")
    }
    return pd.DataFrame(columns | {"user": users[columns["user"]]})


@pytest.fixture
def folder(days, write_days, tmp_path):
    return write_days(tmp_path / "days", days)


def test_the_window_trains_and_the_newest_span_is_held_out(folder, days):
    """The names go from day-1 to day-12, so they must not be sorted as text."""
    train, validation, test = map(samples_of, ta.Events(folder, window=4).split())
    assert sorted(train["time"]) == sorted(pd.concat(days[8:11])["timestamp"])
    assert sorted([*validation["time"], *test["time"]]) == days[11]["timestamp"].tolist()
    assert validation["time"].max() < test["time"].min()
    assert len(validation) == pytest.approx(len(test), abs=2)


@pytest.mark.parametrize(("history_spans", "first_day"), [(None, 0), (2, 6), (0, 8)])
def test_histories_reach_back_across_spans(folder, days, history_spans, first_day):
    parts = ta.Events(folder, window=4, history_spans=history_spans).split()
    known = pd.concat(days[first_day:])
    for samples in map(samples_of, parts):
        pairs = samples.reset_index().merge(known, left_on="user", right_on="user_id")
        earlier = (pairs["timestamp"] < pairs["time"]).groupby(pairs["index"]).sum()
        assert samples["history_length"].tolist() == earlier.tolist()
    assert sum(parts[0].schema.items.events) == 3 * len(days[0])


def test_older_spans_may_lack_a_feature_that_was_added_since(
    folder, days, write_days, same_samples, monkeypatch
):
    settings = {"window": 4, "features": ["device", "look"], "item_features": ["category"]}
    settings |= {"weight": "dwell"}
    whole = ta.Events(folder, **settings).split()
    write_days(folder, [day[["user_id", "item_id", "timestamp", "label"]] for day in days[:8]])
    monkeypatch.setattr(spill, "BLOCK_EVENTS", 1000)
    for one, other in zip(whole, ta.Events(folder, **settings).split(), strict=True):
        same_samples(one, other)


def test_an_items_features_may_have_changed_before_the_window(folder, days, write_days):
    renamed = [day.assign(item_id=day["item_id"].replace("5", "gone")) for day in days[:2]]
    write_days(folder, [renamed[0].assign(category="old"), renamed[1].assign(category="later")])
    schema = ta.Events(folder, window=4, item_features=["category"]).split()[0].schema
    categories = dict(zip(schema.items.ids, schema.items.text["category"], strict=True))
    assert (categories["6"], categories["gone"]) == ("c2", "later")


def test_a_span_may_be_a_folder_or_a_match_of_a_glob(days, tmp_path):
    for number, day in enumerate(days[:4]):
        span = tmp_path / f"month={9 + number // 2}" / f"day={number % 2}"
        span.mkdir(parents=True)
        day[::2].to_csv(span / "a.csv", index=False)
        day[1::2].to_parquet(span / "b.parquet")
        (span / "_SUCCESS").touch()
    (tmp_path / "month=10/.day=2").mkdir()
    (tmp_path / "_unfinished/day=0").mkdir(parents=True)
    assert "month=10/day=1 held out" in ta.Events(tmp_path / "*/*", window=3).survey.split
    assert ta.Events(tmp_path / "*/*", window=3).survey.sizes == (1200, 300, 300)
    assert ta.Events(tmp_path, window=3).survey.sizes == (1200, 600, 600)
    assert ta.Events(tmp_path / "*/*", window=4, held_out_spans=2).survey.sizes == (1200, 600, 600)


def test_a_late_event_is_placed_by_its_time(folder, days, write_days):
    write_days(folder, [days[10][:-50], pd.concat([days[10][-50:], days[9][:5], days[11]])], 11)
    train, validation, _ = map(samples_of, ta.Events(folder, window=4).split())
    assert train["time"].max() < validation["time"].min()


def test_a_log_without_times_holds_out_its_newest_file(folder, days):
    _, validation, test = ta.Events(folder, window=4, time="none", user="none").split()
    labels = [labels for part in (validation, test) for _, labels in part.batches(1000)]
    assert np.concatenate(labels).ravel().tolist() == days[11]["label"].tolist()


@pytest.mark.parametrize("number", [9, 10, 12])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda day: day.drop(columns="label"), "has no column 'label'"),
        (lambda day: day.drop(columns="user_id"), "has no column 'user_id'"),
        (lambda day: day.drop(columns="category"), "has no column 'category'"),
        (lambda day: day.assign(label=0), "column 'label' gives the label 0 in all 600 rows"),
        (lambda day: day.assign(label=1), "column 'label' gives the label 1 in all 600 rows"),
        (lambda day: day[:0], "has no rows"),
    ],
)
def test_a_broken_span_is_named(folder, days, write_days, number, damage, message):
    write_days(folder, [damage(days[number - 1])], number)
    with pytest.raises(ta.InputError, match=rf"day-{number}\.csv:? {message}"):
        ta.Events(folder, window=4, item_features=["category:categorical"])


def test_a_span_that_is_too_small_to_have_a_click_is_not_broken(folder, days, write_days):
    write_days(folder, [days[9][:5].assign(label=0)], 10)
    assert ta.Events(folder, window=4).survey.sizes[0] == 1205


def test_spans_that_are_repeated_or_out_of_order_are_refused(folder, days, write_days):
    write_days(folder, [days[11]], 13)
    with pytest.raises(ta.InputError, match=r"day-13\.csv are no newer than those of .*day-12"):
        ta.Events(folder, window=4)


def test_one_wild_time_or_an_empty_old_span_stops_nothing(folder, days, write_days):
    wild = [day.copy() for day in days[9:11]]
    wild[0].loc[0, "timestamp"], wild[1].loc[0, "timestamp"] = 4_000_000_000, 1_000_000_000
    write_days(folder, wild, 10)
    write_days(folder, [days[0][:0]])
    assert ta.Events(folder, window=4).survey.sizes[0] == 1800


def test_settings_that_do_not_go_with_a_window_are_refused(folder, days):
    for data, settings, message in [
        (folder / "day-1.csv", {}, "has 1. A span is a file"),
        (folder, {"held_out_spans": 4}, "beside the 4 held out"),
        (folder, {"test": folder / "day-1.csv"}, "Leave out validation and test"),
        (folder, {"split": "leave-one-out"}, "excludes leave-one-out"),
        (days[0], {}, "not a DataFrame"),
    ]:
        with pytest.raises(ta.InputError, match=message):
            ta.Events(data, window=4, **settings)


@pytest.mark.parametrize("settings", [{}, {"time": "none", "user": "none"}])
def test_witnesses_show_whether_two_parts_share_events(days, write_days, tmp_path, settings):
    def witnesses(count):
        folder = write_days(tmp_path / str(count), days[:count])
        return ta.Events(folder, window=4, **settings).survey.witnesses

    yesterday, today = witnesses(5), witnesses(6)
    assert share_events(today.training, yesterday.test)
    assert share_events(today.training, yesterday.training)
    assert not share_events(yesterday.training, today.test + today.validation + yesterday.test)
