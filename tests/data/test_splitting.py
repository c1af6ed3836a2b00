import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.schema import FIRST_ID, UNKNOWN


def column(part, name):
    return np.concatenate([inputs[name] for inputs, _ in part.batches(10_000)])


def test_the_split_is_by_global_time_not_per_user():
    log = pd.DataFrame(
        {
            "user_id": [1, 1, 1, 2, 2, 2],
            "item_id": list("abcdef"),
            "timestamp": [1, 2, 3, 10, 11, 12],
        }
    )
    times = [column(part, "time").tolist() for part in ta.Events(log).split()]
    assert times == [[1, 2, 3, 10], [11], [12]]


def test_the_shares_are_80_10_10_and_ties_stay_together(log):
    assert [len(part) for part in ta.Events(log).split()] == [5760, 720, 720]
    parts = ta.Events(log.assign(timestamp=log["timestamp"] // 40_000 - 40_000)).split()
    train, validation, test = (column(part, "time") for part in parts)
    assert train.max() < validation.min() <= validation.max() < test.min()


def test_given_parts_are_kept_and_training_never_sees_them(log):
    held_out = log.index[10::24]
    test = log.loc[held_out].assign(item_id="only in test")
    train, validation, tested = ta.Events(log.drop(held_out), test=test).split()
    assert len(tested) == 300
    assert len(train) == pytest.approx(8 * len(validation), rel=0.01)
    row = FIRST_ID + train.schema.items.ids.index("only in test")
    assert all(row not in inputs["history"] for inputs, _ in train.batches(1000))
    assert (column(tested, "history_length") == 10).all()


@pytest.mark.parametrize(("most", "expected"), [(20, 20), (500, 100), (0, 100)])
def test_with_a_test_file_validation_leaves_the_newest_events_to_training(most, expected):
    log = pd.DataFrame({"user_id": np.arange(1000) % 7, "item_id": np.arange(1000) % 5})
    log = log.assign(timestamp=1_700_000_000 + log.index, label=log.index % 2)
    parts = ta.Events(log[:900], test=log[900:], max_validation=most).split()
    assert list(map(len, parts)) == [900 - expected, expected, 100]
    assert list(map(len, ta.Events(log, max_validation=most).split())) == [800, 100, 100]


def test_positions_are_split_by_whole_sessions_in_file_order():
    sessions = np.repeat([f"s{9 - number}" for number in range(10)], 5)
    log = pd.DataFrame(
        {"session_id": sessions, "position": list(range(5)) * 10, "item_id": range(50)}
    )
    parts = ta.Events(log, time="position").split()
    users = np.array(["", "", *parts[0].schema.users.ids])
    assert [set(users[column(part, "user")]) for part in parts[1:]] == [{"s1"}, {"s0"}]
    assert column(parts[2], "history_length").tolist() == [0, 1, 2, 3, 4]

    *_, test = ta.Events(log, time="position", test=log[:5]).split()
    assert column(test, "history_length").tolist() == [0, 1, 2, 3, 4]


def test_a_table_without_time_is_split_at_random_by_the_seed(log):
    def tested_rows(seed):
        *_, test = ta.Events(log.drop(columns="timestamp"), seed=seed).split()
        assert not column(test, "history_length").any()
        block = next(test.blocks())
        return block.column("row", block.targets).tolist()

    assert tested_rows(1) == tested_rows(1) != tested_rows(2)
    assert len(tested_rows(1)) == pytest.approx(720, abs=2)
    assert np.mean(tested_rows(1)) == pytest.approx(3600, rel=0.1)


def test_a_history_model_names_the_column_that_it_lacks(log):
    train, _, _ = ta.Events(log.rename(columns={"timestamp": "ts"})).split()
    with pytest.raises(ta.InputError, match=r"no column 'timestamp'.*--time"):
        ta.models.DIN(train.schema)


def test_whatever_is_fitted_comes_from_the_training_part(log, parts):
    late = log["timestamp"] > column(parts[0], "time").max()
    changed = log.assign(
        device=log["device"].mask(late, "tv"),
        battery=log["battery"].mask(late, 1000.0),
        label=log["label"].mask(late, 1 - log["label"]),
    )
    settings = {"features": ["device", "battery"]}
    train, _, test = ta.Events(changed, **settings).split()
    assert train.schema == ta.Events(log, **settings).split()[0].schema
    assert (column(test, "device") == UNKNOWN).all()
    (battery,) = (feature for feature in train.schema.features if feature.column == "battery")
    assert battery.mean == pytest.approx([log.loc[~late, "battery"].mean()])
    assert battery.std == pytest.approx([log.loc[~late, "battery"].std(ddof=0)])
    assert train.schema.base_rate == pytest.approx(log.loc[~late, "label"].mean())


def test_frequency_floor_hashing_and_widths(log):
    log = log.assign(device=log["device"].mask(log.index < 4, "rare"))
    settings = {"features": ["device::5"], "item_features": ["tags", "item_id::7"]}
    schema = ta.Events(log, min_count=5, hash_buckets={"user_id": 16}, **settings).split()[0].schema
    assert set(schema.tables["device"].values) == {"phone", "desk"}
    assert schema.tables["tags"].values == ("t2", "t3", "t5")
    assert schema.tables["user_id"].values is None
    assert sum(schema.tables["user_id"].counts) == 5760
    model = ta.models.EmbeddingMLP(schema, embedding_dim=4, user_embedding=True)
    model.build()
    shapes = {name: tuple(t.embeddings.shape) for name, t in model.embeddings.tables.items()}
    assert shapes == {"user_id": (18, 4), "item_id": (62, 7), "tags": (5, 4), "device": (4, 5)}


def test_side_tables_give_features_to_items_that_the_log_lacks(log):
    items = pd.DataFrame({"item_id": [0, 1, "new"], "title": "A", "colour": ["red", "blue", "red"]})
    users = pd.DataFrame({"user_id": ["u0", "u1"], "height": [1.5, 1.9], "unused": 1})
    schema = ta.Events(log, items=items, users=users, user_features=["height"]).split()[0].schema
    assert [f.column for f in schema.features] == ["user_id", "height", "item_id", "colour"]
    colours = dict(zip(schema.items.ids, schema.items.text["colour"], strict=True))
    assert (colours["new"], colours["1"], colours["2"]) == ("red", "blue", "")
    assert schema.features[1].mean == pytest.approx([1.7])
    assert ta.Schema.model_validate_json(schema.model_dump_json()) == schema


def test_held_out_events_may_not_be_in_the_log_too(log):
    with pytest.raises(ta.InputError, match=r"row 7000: .* also in the test part"):
        ta.Events(log, test=log[7000:])


def test_held_out_events_from_the_past_are_pointed_out(log, caplog):
    ta.Events(log[:6000], test=log[7000:])
    assert not caplog.text
    ta.Events(log[500:], test=log[:500])
    assert "learns from their future" in caplog.text


@pytest.mark.parametrize(
    ("named", "expected"),
    [({}, "user_id"), ({"session": "session_id"}, "session_id"), ({"session": "none"}, "user_id")],
)
def test_a_session_that_is_named_holds_the_history_in_place_of_the_user(named, expected):
    log = pd.DataFrame({"timestamp": 1_700_000_000 + np.arange(100)})
    log = log.assign(user_id=log.index % 3, session_id=log.index // 4, item_id=log.index % 5)
    assert ta.Events(log, **named).log.columns.user == expected
