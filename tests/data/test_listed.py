"""Tables in which each row brings its own history."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.answers.candidates import frames_for
from tfattnrec.testing.checks import assert_same


def histories(table, **settings):
    """Of all samples, as raw ids by the row's user."""
    found = {}
    for part in ta.Events(table, history_column="hist", **settings).split():
        inputs, _ = next(part.batches(len(part)))
        users, items = part.schema.users.id_array(), part.schema.items.id_array()
        for user, rows, length in zip(
            *map(inputs.get, ("user", "history", "history_length")), strict=True
        ):
            found[users[user - 2]] = items[rows[:length] - 2].tolist()
    return found


def table_of(cells):
    rows = np.arange(60)
    hist = [cells[row % len(cells)] for row in rows]
    return pd.DataFrame(
        {
            "user_id": rows,
            "item_id": 1 + rows % 3,
            "timestamp": rows,
            "label": rows % 2,
            "hist": hist,
        }
    )


@pytest.mark.parametrize(
    "cells",
    [
        [[3, 1, 99], [2], []],
        [np.array([3, 1, 99, 0]), np.array([2, 0, 0, 0]), np.zeros(4, int)],
        [np.array([0.0, 3, 1, 99]), 2, None],
        ["3|1|99", "2", ""],
        ["3, 1, 99", "2", ""],
        ["3 1 99 0", "2 0 0 0", "0"],
        ["3^1^99", "2", ""],
        ["{3,1,99}", "(2,)", "NULL"],
        ["3;1;99", "[2|0]", "[]"],
        ["[ 3.  1.\n 99.]", "[2.]", "[0.]"],
        ["[ 3  1 99  0]", "['2']", "[]"],
    ],
)
def test_every_spelling_gives_the_same_histories(cells):
    found = histories(table_of(cells))
    assert [found[user] for user in "012"] == [["3", "1", "99"], ["2"], []]


def test_a_long_list_is_cut_to_its_newest_and_other_rows_add_nothing():
    found = histories(
        table_of(["3|1|2", "1"]).assign(user_id=lambda t: t.index % 2), history_length=2
    )
    assert found == {"0": ["1", "2"], "1": ["1"]}


def test_ids_with_spaces_and_the_id_0_stay_whole():
    table = table_of(["red hat", "0|red hat"]).replace({"item_id": {1: "red hat", 2: "0"}})
    assert [histories(table)[user] for user in "01"] == [["red hat"], ["0", "red hat"]]


def test_without_times_a_users_rows_stay_in_one_part():
    table = table_of(["1"]).drop(columns="timestamp").assign(user_id=lambda t: t.index // 2)
    parts = ta.Events(table, history_column="hist").split()
    users = [{*next(part.batches(60))[0]["user"]} for part in parts]
    assert sum(map(len, users)) == len(set.union(*users)) == 30


@pytest.mark.parametrize(
    ("cells", "change", "message"),
    [
        (["1 0 0 0"], {"item_id": np.arange(60) % 3}, "set history_padding=0"),
        (["a;b"], {}, "lists no values of 'item_id'"),
        (["1", "1,3", "3,1"], {"item_id": ["1", "a,b", "3"] * 20}, "ids such as '1,3'"),
        (["[1 2 ... 3 1]"], {}, "row 0.*NumPy has cut this list short"),
    ],
)
def test_a_doubtful_list_is_refused(cells, change, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(table_of(cells).assign(**change), history_column="hist")


def test_a_list_that_holds_its_own_click_is_pointed_out(listed):
    leaky = listed.assign(hist=listed["hist"].mask(listed["label"] == 1, listed["item_id"]))
    assert [each["column"] for each in ta.inspect(leaky, history_column="hist")["giveaways"]] == [
        "hist"
    ]
    assert ta.inspect(listed, history_column="hist")["giveaways"] == []


@pytest.mark.parametrize("model", ["din", pytest.param("stamp", marks=pytest.mark.slow)])
def test_a_model_learns_from_the_lists_and_requests_agree(listed, model):
    table = listed.drop(columns=["user_id", "timestamp"])
    estimator = ta.Estimator(model, history_column="hist", epochs=4).fit(table)
    metric, least = ("auc", 0.75) if model == "din" else ("hit_rate@20", 0.6)  # Chance: 0.5, 0.33.
    assert estimator.metrics["test"][metric] > least
    row = table.iloc[-1]
    asked = estimator.explain(row["hist"].split("|"), row["item_id"])["score"]
    assert_same(estimator.predict(table[-1:].drop(columns="label"))["score"], asked, margin=1e-5)
    commas = table[-1:].assign(hist=row["hist"].replace("|", ", "))
    assert_same(estimator.predict(commas)["score"], asked, margin=1e-5)
    (parts,) = frames_for(estimator.model).rows(commas.set_index("item_id"))
    assert (parts["item"], parts["history"]) == (row["item_id"], row["hist"].split("|"))
    with pytest.raises(ta.InputError, match="no column 'hist'"):
        estimator.predict(table.drop(columns="hist"))
