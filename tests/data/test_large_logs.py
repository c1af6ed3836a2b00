"""A log of many blocks gives the samples that it would give as one. Here blocks are tiny."""

import errno
import pickle
import tempfile
import threading
import tracemalloc
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.config import DataConfig
from tfattnrec.data import (
    buckets,
    chunk_store,
    chunks,
    feature_types,
    moments,
    separated,
    spill,
    tables,
)
from tfattnrec.data.files import open_tables
from tfattnrec.data.log import Log
from tfattnrec.data.predictions import PredictedRows
from tfattnrec.tasks.candidates.shelf import Shelf
from tfattnrec.testing import FEATURES


@pytest.fixture
def shrink(monkeypatch):
    def apply():
        monkeypatch.setattr(tables, "BATCH_ROWS", 2500)
        monkeypatch.setattr(tables, "PICKED_ROWS", 700)
        monkeypatch.setattr(spill, "BLOCK_EVENTS", 1500)
        monkeypatch.setattr(spill, "MEMORY_BYTES", 1)
        monkeypatch.setattr(buckets, "_FIRST_BUCKETS", 2)
        monkeypatch.setattr(buckets, "BUCKET_EVENTS", 1500)
        monkeypatch.setattr(chunk_store, "PIECE_EVENTS", 300)

    return apply


def as_sessions(log):
    steps = log.groupby("user_id").cumcount()
    return log[["user_id", "item_id"]].assign(position=steps).sample(frac=1, random_state=0)


CASES = {
    "every feature": (lambda log: log, FEATURES, "ranking"),
    "one user": (lambda log: log.assign(user_id="u"), {}, "ranking"),
    "leave-one-out": (lambda log: log, {"split": "leave-one-out"}, "pairwise"),
    "sessions": (as_sessions, {"time": "position"}, "next-item"),
}


@pytest.mark.parametrize("case", CASES)
def test_streaming_changes_no_sample(log, shrink, same_samples, case):
    change, settings, task = CASES[case]
    log = change(log[:4800])
    held = ta.Events(log, **settings).split(task)
    shrink()
    streamed = ta.Events(log, **settings).split(task)
    assert case == "one user" or len(list(streamed[0].blocks())) > 1
    for one, other in zip(held[0].schema.features, streamed[0].schema.features, strict=True):
        assert one.mean + one.std == pytest.approx(other.mean + other.std)
    assert held[0].schema.model_dump(exclude={"features"}) == streamed[0].schema.model_dump(
        exclude={"features"}
    )
    for part in (0, 2):
        same_samples(held[part], streamed[part])


def test_a_dataset_reads_all_its_blocks_in_one_thread(log, shrink, monkeypatch):
    shrink()
    batches, threads = ta.Events(log).split()[0].dataset(64), []

    def joined(frames, original=spill.joined):
        threads.append(threading.get_native_id())
        return original(frames)

    monkeypatch.setattr(spill, "joined", joined)
    list(batches.repeat(3))
    assert len(threads) > 3
    assert len(set(threads)) == 1


def test_wide_text_comes_in_batches_of_fewer_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(separated, "TEXT_BATCH_BYTES", 1)
    rows = pd.DataFrame({"id": map(str, range(3000)), "text": "x" * 1000}, range(2, 3002))
    rows.to_csv(tmp_path / "wide.csv", index=False)
    batches = list(open_tables(tmp_path / "wide.csv", ["id"])[0].batches())
    assert len(batches) > 1
    pd.testing.assert_frame_equal(pd.concat(batches), rows.astype(object))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "metric"), [("din", "auc"), ("stmp", "hit_rate@20")])
def test_a_streamed_log_is_judged_as_one_in_memory(log, shrink, model, metric):
    settings = {"epochs": 4, "split": (0.6, 0.05, 0.35), "item_features": ["category"]}
    held = ta.Estimator(model, **settings).fit(log)
    shrink()
    streamed = ta.Estimator(model, **settings).fit(log)
    pd.testing.assert_frame_equal(streamed.predictions[list(log)], held.predictions[list(log)])
    for name, figures in held.metrics["baselines"].items():
        assert streamed.metrics["baselines"][name] == pytest.approx(figures, abs=1e-3)
    assert streamed.metrics["test"][metric] == pytest.approx(held.metrics["test"][metric], abs=0.05)


def test_co_occurrence_forgets_the_rarest_pairs_first(log, monkeypatch):
    train, _, _ = ta.Events(log).split("next-item")
    shelf, baselines = Shelf(train.schema), import_module("tfattnrec.tasks.top_k.baselines")
    exact = baselines._similarities(train, shelf).toarray()
    monkeypatch.setattr(baselines, "MAX_PAIRS", 100)
    kept = baselines._similarities(train, shelf).toarray() > 0
    assert 0 < kept.sum() < np.count_nonzero(exact)
    assert exact[kept].mean() > 2 * exact[~kept & (exact > 0)].mean()


@pytest.mark.parametrize(("early", "kind"), [("1|2", "multi"), ("0.5", "numeric")])
def test_one_early_cell_decides_a_type_in_a_long_log(log, shrink, monkeypatch, early, kind):
    shrink()
    monkeypatch.setattr(feature_types, "_MAX_SAMPLE", 1000)
    cells = log.index.to_series().astype(str).mask(log.index == 1, early)
    (feature,) = ta.Events(log.assign(x=cells), features=["x"]).survey.features[2:]
    assert feature.kind == kind


def test_a_small_log_is_one_block_that_stays_in_memory(parts):
    (first,), (again,) = parts[0].blocks(), parts[0].blocks(np.random.default_rng(0))
    assert first is again


def test_blocks_are_bounded_and_each_epoch_mixes_other_users(log, shrink, monkeypatch):
    shrink()
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 100)
    heavy = log.assign(user_id=log["user_id"].mask(log.index % 2 == 0, "heavy"))
    train, _, _ = ta.Events(heavy, history_length=5).split()
    assert max(len(block.chunks) for block in train.blocks()) < 1500 + 300 + 120
    first, second = (
        set(next(train.blocks(np.random.default_rng(epoch))).chunks["user"]) for epoch in (0, 1)
    )
    assert first != second


def test_counting_moments_coarsely_keeps_ties_together_in_any_order(log, shrink, monkeypatch):
    shrink()
    monkeypatch.setattr(moments, "MAX_MOMENTS", 500)
    tied = log.assign(timestamp=log["timestamp"] // 300 * 300)
    forwards, backwards = (ta.Events(rows).survey for rows in (tied, tied[::-1]))
    assert forwards == backwards
    assert forwards.sizes == pytest.approx((5760, 720, 720), abs=30)
    parts = np.searchsorted(forwards.cutoffs, tied["timestamp"] * 10**6, side="right")
    assert tuple(np.bincount(parts)) == forwards.sizes


def test_moments_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(moments, "MAX_MOMENTS", 100)
    counted = moments.Moments()
    for start in range(-5000, 5000, 1000):
        counted.add(np.arange(start, start + 1000), np.arange(1000) % 2)
    assert 50 <= len(counted.counts()) <= 100
    assert counted.counts().sum().tolist() == [10_000, 5000]


def test_mistakes_in_later_batches_keep_their_rows(log, shrink):
    shrink()
    changed = log.assign(category=log["category"].mask(log.index == 7100, "other"))
    with pytest.raises(ta.InputError, match=r"row 7100, column 'category'.*'other' here"):
        ta.Events(changed, item_features=["category"])
    with pytest.raises(ta.InputError, match=r"row 3000: .* also in the test part"):
        ta.Events(log, test=log[3000:])


def test_a_full_disk_gets_a_message(log, shrink, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    shrink()
    monkeypatch.setattr(pickle, "dump", full)
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        ta.Events(log)


def test_nothing_is_left_in_the_temporary_folder(log, shrink, monkeypatch, tmp_path):
    shrink()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    train, _, _ = ta.Events(log).split()
    assert len(train) == 5760
    assert not list(tmp_path.iterdir())


def test_predictions_meet_their_rows_across_files_and_batches(log, shrink, tmp_path):
    shrink()
    (tmp_path / "log").mkdir()
    log = log[["item_id", "label"]].assign(number=log.index)
    log[:1000].to_csv(tmp_path / "log/1.csv", index=False)
    log[1000:].assign(note="x").to_parquet(tmp_path / "log/2.parquet")
    opened = Log.open({"data": tmp_path / "log"}, DataConfig())
    rows = np.concatenate([events["row"] for table in (0, 1) for _, events in opened.read(table)])
    predictions = pd.DataFrame({"row": rows, "score": log.index}).sample(500, random_state=0)
    predicted = PredictedRows(predictions, opened, lambda ours, its: its.join(ours["score"]))
    predicted.write(tmp_path / "predictions.csv")
    for found in (predicted.frame, pd.read_csv(tmp_path / "predictions.csv")):
        assert list(found) == ["item_id", "label", "number", "note", "score"]
        assert found["number"].astype(int).tolist() == sorted(predictions["score"])
        assert found["score"].tolist() == sorted(predictions["score"])


def test_stretches_of_a_parquet_file_keep_its_row_numbers(log, shrink, tmp_path):
    shrink()
    log.to_parquet(tmp_path / "log.parquet", row_group_size=700)
    (table,) = open_tables(tmp_path / "log.parquet", [])
    stretches = [pd.concat(each.batches()) for each in table.stretches()]
    assert len(stretches) == 3
    pd.testing.assert_frame_equal(pd.concat(stretches), log.set_axis(log.index + 1))


@pytest.mark.parametrize("untidy", ['1, "a"', "1", '1,"a\r\nb"'])
def test_a_text_file_that_turns_untidy_late_loses_no_row(shrink, tmp_path, untidy):
    shrink()
    tidy = [f"{number},{'x' * 500}" for number in range(6000)]
    lines = ["Title", "", "item_id,note", *tidy[:10], "", *tidy[10:], untidy, "2,z"]
    (tmp_path / "log.csv").write_bytes("\r\n".join(lines).encode())
    (table,) = open_tables(tmp_path / "log.csv", ["item_id"])
    rows = pd.concat(table.batches())
    assert rows.index.tolist() == [*range(4, 14), *range(15, 6007)]
    assert rows["note"].iloc[-2] == {'1, "a"': "a", "1": ""}.get(untidy, "a\nb")


def test_ten_times_the_rows_take_about_the_same_memory(tmp_path, monkeypatch):
    for module, name in (
        (spill, "BLOCK_EVENTS"),
        (tables, "BATCH_ROWS"),
        (buckets, "BUCKET_EVENTS"),
    ):
        monkeypatch.setattr(module, name, 10_000)
    monkeypatch.setattr(chunk_store, "PIECE_EVENTS", 2000)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1)

    def peak(rows):
        user, item, time, label = (
            np.random.default_rng(0).integers([500, 50, 1000, 2], size=(rows, 4)).T
        )
        log = pd.DataFrame({"user_id": user, "item_id": item, "timestamp": time, "label": label})
        log.to_parquet(tmp_path / "log.parquet", row_group_size=10_000)
        tracemalloc.start()
        try:
            train, _, _ = ta.Events(tmp_path / "log.parquet", history_length=5).split()
            assert sum(len(labels) for _, labels in train.batches(2000, shuffle=True)) > 0.75 * rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400_000) < 1.5 * peak(40_000)
