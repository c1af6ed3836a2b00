"""A log with slots: an impression sees the items above it on its page, and not their outcomes."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.data import chunks
from tfattnrec.data.records import to_example
from tfattnrec.serving import Client, Server
from tfattnrec.serving.servable import Servable
from tfattnrec.testing.checks import assert_same
from tfattnrec.testing.subject import call

PAGES, SLOTS = 1500, 4


@pytest.fixture(scope="module")
def pages():
    """An item is clicked unless one of its colour stands above it. Rows are in no order."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "user_id": np.repeat(rng.integers(100, size=PAGES), SLOTS),
            "timestamp": 1_700_000_000 + 100 * np.repeat(np.arange(PAGES), SLOTS),
            "rank": np.tile(np.arange(SLOTS) + 1, PAGES),
            "item_id": rng.integers(12, size=PAGES * SLOTS),
        }
    )
    log["colour"] = log["item_id"] % 3
    log["label"] = ~log.duplicated(["timestamp", "colour"])
    return log.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture(scope="module")
def dstn(pages):
    settings = {"slot": "rank", "item_features": ["colour"], "history_length": 5, "epochs": 5}
    return ta.Estimator("dstn", **settings).fit(pages)


@pytest.fixture(scope="module")
def export(dstn, tmp_path_factory):
    return ta.publish(dstn.model, tmp_path_factory.mktemp("dstn"))


@pytest.fixture(scope="module")
def server(export):
    with Server(export.parent, "m", 0) as server:
        yield server


def test_the_list_holds_the_higher_slots_even_across_chunks(pages, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 3)
    tied = pages.assign(rank=pages["rank"].replace(3, 2))
    _, _, test = ta.Events(tied, slot="rank").split()
    inputs, _ = next(test.batches(len(test)))
    ids = np.array(["", "", *test.schema.items.ids])
    rows = tied[tied["timestamp"] >= inputs["time"].min()]
    for row, above, count in zip(
        rows.itertuples(), inputs["items_above"], inputs["items_above_count"], strict=True
    ):
        page = rows[(rows["timestamp"] == row.timestamp) & (rows["rank"] < row.rank)]
        assert sorted(ids[above[:count]]) == sorted(page["item_id"].astype(str))


def test_a_list_cut_inside_a_tied_slot_depends_on_neither_outcomes_nor_chunks(pages, monkeypatch):
    grid = pages[pages["user_id"] < 10].assign(rank=lambda log: log["rank"] // 4)

    def above(log):
        train, _, _ = ta.Events(log, slot="rank", history_length=2).split()
        return next(train.batches(len(train)))[0]["items_above"]

    expected = above(grid)
    assert expected.shape[1] == 2
    assert np.array_equal(above(grid.assign(label=~grid["label"])), expected)
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 3)
    assert np.array_equal(above(grid), expected)


def test_rows_to_score_need_their_slots(dstn, pages):
    renamed = pages[:200].rename(columns={"rank": "place"})
    assert_same(dstn.predict(renamed, slot="place")["score"], dstn.predict(pages[:200])["score"])
    with pytest.raises(ta.InputError, match="no column 'rank'"):
        dstn.predict(renamed)


def test_dstn_learns_from_the_items_above(dstn):
    assert dstn.metrics["test"]["auc"] > 0.97


def test_outcomes_on_the_page_change_no_score(dstn, pages):
    page = pages[pages["timestamp"] == pages["timestamp"].max()]
    flipped = page.assign(label=~page["label"])
    scores = [dstn.predict(rows)["score"] for rows in (page, flipped)]
    assert_same(*scores)


def test_serving_slot_by_slot_gives_the_same_scores(dstn, pages, server):
    page = pages[pages["timestamp"] == pages["timestamp"].max()].sort_values("rank")
    items, client = page["item_id"].tolist(), Client(server.address, "m")
    served = [client.rank(candidates=[item], above=items[:n])[0] for n, item in enumerate(items)]
    assert_same(served, dstn.predict(page.drop(columns="label"))["score"])
    assert_same(client.rank(candidates=items[:1]), served[:1])


def test_the_signatures_take_the_items_above_and_check_their_count(export):
    servable = Servable(export)
    above = {"items_above": [["1", "2", "1"]], "items_above_count": [2]}
    row = {"item": ["4"], "history": [[""]], "history_length": [0]}
    example = to_example({"item": np.array(["4"]), "items_above": np.array(["1", "2"])})
    expected = call(servable, "serving_default", **row, **above)
    assert_same(call(servable, "examples", examples=[example])[0], expected)
    assert call(servable, "serving_default", **row) > expected + 0.3
    with pytest.raises(Exception, match="items_above_count must say how many"):
        call(servable, "serving_default", **row, items_above=above["items_above"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.assign(rank="top"), "a slot is a whole number"),
        (lambda log: log.assign(rank=log["rank"].mask(log.index == 9)), "row 9"),
        (lambda log: log.drop(columns="timestamp"), "needs a user, a time and a label"),
        (lambda log: log.drop(columns="rank"), "no column 'rank'"),
    ],
)
def test_bad_slots_are_refused(pages, change, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(change(pages), slot="rank")
