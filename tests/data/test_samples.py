"""Samples against a plain, slow statement of what they should hold."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfattnrec as ta
from tfattnrec.data import chunks, records, spill
from tfattnrec.schema import FIRST_ID
from tfattnrec.tasks.ranking import RankingSamples
from tfattnrec.testing import FEATURES


def random_log(seed, rows=120, users=3, moments=40):
    """Each row has its own item, so that an item names an event. Many rows share a time."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user_id": rng.integers(users, size=rows),
            "item_id": [f"e{row}" for row in range(rows)],
            "timestamp": np.sort(rng.integers(moments, size=rows)),
            "label": np.arange(rows) % 3 == 0,
        }
    )


def as_rows(samples, batch_size=50, key=None):
    """Each sample's item, with the items of its history."""
    ids = np.array(["", "", *samples.schema.items.ids])
    for inputs, _ in samples.batches(batch_size):
        source = inputs[key] if key else inputs
        for item, history, length in zip(
            inputs["candidates"][:, 0], source["history"], source["history_length"], strict=True
        ):
            yield ids[item], list(ids[history[:length]])


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([1, 4, 512]))
def test_a_history_is_the_newest_strictly_earlier_events_of_each_kind(seed, length, chunk_size):
    log = random_log(seed)
    events = log.set_index("item_id")
    with mock.patch.object(chunks, "CHUNK_EVENTS", chunk_size):
        parts = ta.Events(log, history_length=length).split()

    def check(history, user, time):
        found = events.loc[history]
        earlier = events[(events["user_id"] == user) & (events["timestamp"] < time)]
        assert found["timestamp"].is_monotonic_increasing
        assert found.index.is_unique
        assert found.index.isin(earlier.index).all()
        for label in (True, False):
            times, expected = (e.loc[e["label"] == label, "timestamp"] for e in (found, earlier))
            assert times.tolist() == expected.tolist()[-length:]

    samples = [sample for part in parts for sample in as_rows(part)]
    assert sorted(item for item, _ in samples) == sorted(events.index)
    for item, history in samples[::3]:
        check(history, *events.loc[item, ["user_id", "timestamp"]])
    at_first = dict(as_rows(parts[2], key="first_request"))
    first_times = events.loc[list(at_first)].groupby("user_id")["timestamp"].min()
    for item, history in at_first.items():
        user = events.loc[item, "user_id"]
        check(history, user, first_times[user])


@pytest.mark.parametrize("label", ["label", "none"])
def test_the_order_of_rows_does_not_matter(label):
    log = random_log(0, rows=400).assign(item_id=lambda log: log.index % 37)
    shuffled = log.sample(frac=1, random_state=0)
    first, second = (ta.Events(rows, label=label).split()[0] for rows in (log, shuffled))
    assert first.schema == second.schema
    np.testing.assert_equal(*(list(part.batches(64, shuffle=True)) for part in (first, second)))


def test_clicks_survive_behind_many_non_clicks():
    log = pd.DataFrame({"user_id": 1, "item_id": range(1000), "timestamp": range(1000)})
    *_, test = ta.Events(log.assign(label=log.index % 90 == 0)).split()
    inputs, _ = next(test.batches(1))
    assert inputs["history_labels"].sum() == 10
    assert inputs["history_length"] == 60


def test_item_counts_come_from_strictly_earlier_events():
    log = random_log(1, rows=300).assign(item_id=lambda log: log.index % 7)
    # A rating of 4 is at the threshold, so its grade is 32. That of 3 is 32 + 8 * asinh(-1).
    log = log.assign(rating=log["label"] + 3, grade=np.where(log["label"], 32, 25))
    train, _, _ = ta.Events(log, label="rating>=4").split()
    inputs, _ = next(train.batches(1000))
    for row, counts in zip(log.itertuples(), inputs["item_counts"][:, 0], strict=False):
        earlier = log[log["timestamp"] < row.timestamp]
        same = earlier[earlier["item_id"] == row.item_id]
        assert counts == pytest.approx(
            [len(same), *same[["label", "grade"]].sum(), len(earlier) / len(train)]
        )


class TestNegatives:
    @pytest.fixture(scope="class")
    @classmethod
    def log(cls):
        rng = np.random.default_rng(0)
        items = (200 * rng.random(3000) ** 3).astype(int)
        users = rng.integers(300, size=3000)
        return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": range(3000)})

    def test_they_are_training_items_that_the_user_has_not_had(self, log):
        train, _, _ = ta.Events(log).split()
        inputs, labels = next(train.batches(3000))
        items = np.array(train.schema.items.ids).astype(int)[inputs["candidates"] - FIRST_ID]
        past = log[: len(train)]
        had = past.groupby("user_id")["item_id"].agg(set)
        assert (labels == [1, 0, 0, 0, 0]).all()
        assert items[:, 0].tolist() == past["item_id"].tolist()
        assert np.isin(items, past["item_id"]).all()
        assert not any(had[u] & set(row[1:]) for u, row in zip(past["user_id"], items, strict=True))

    def test_they_are_fresh_each_epoch_in_training_only(self, log):
        train, validation, _ = ta.Events(log).split()
        for part, fresh in ((train, True), (validation, False)):
            dataset = part.dataset(3000, shuffle=False)
            first, second = (next(iter(dataset))[0]["candidates"].numpy() for _ in range(2))
            assert ((first != second)[:, 1:].mean() > 0.9) == fresh

    def test_they_can_follow_popularity(self, log):
        def mean_events(how):
            train, _, _ = ta.Events(log, negative_sampling=how).split()
            negatives = next(train.batches(3000))[0]["candidates"][:, 1:]
            return np.array(train.schema.items.events)[negatives - FIRST_ID].mean()

        assert mean_events("popularity") > 2 * mean_events("uniform")

    def test_a_user_who_has_had_everything_never_gets_the_positive(self, log):
        train, _, _ = ta.Events(log.assign(item_id=log.index % 3, user_id=1)).split()
        candidates = next(train.batches(3000))[0]["candidates"]
        assert (candidates[:, 1:] != candidates[:, :1]).all()


class TestStreaming:
    @pytest.fixture
    def streamed(self, parts, tmp_path, monkeypatch):
        monkeypatch.setattr(spill, "BLOCK_EVENTS", 500)
        monkeypatch.setattr(records, "_CHUNKS_PER_READ", 8)

        def stream(part):
            path = str(tmp_path / "chunks.gz")
            with tf.io.TFRecordWriter(path, "GZIP") as writer:
                for record in records.to_records(next(part.blocks()).chunks, part.schema.features):
                    writer.write(record)
            return RankingSamples(
                part.schema,
                partial(records.read_blocks, [path], part.schema.features),
                training=part.training,
            )

        return stream

    @pytest.mark.parametrize("part", [0, 1])
    def test_files_give_the_same_samples_as_memory(self, parts, streamed, same_samples, part):
        same_samples(streamed(parts[part]), parts[part])

    def test_only_a_block_is_held_and_batches_stay_full(self, parts, streamed):
        train = streamed(parts[0])
        assert max(len(block.chunks) for block in train.blocks()) < 700
        sizes = [len(labels) for _, labels in train.dataset(100)]
        assert sizes == [100] * 57 + [60]


def test_the_store_grows_with_events_and_not_with_history_length(log):
    one_user = log.assign(user_id=1, age_group="a")
    train, _, _ = ta.Events(one_user, **FEATURES).split()
    assert len(next(train.blocks()).chunks) < 1.25 * len(train)
