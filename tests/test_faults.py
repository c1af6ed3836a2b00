"""Kills, full disks and input past the limits: a clear message, and nothing lost."""

import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec import checkpoints, folders, runs
from tfattnrec.testing import synthetic_posts
from tfattnrec.testing.checks import assert_same

WITHOUT_CHANCE = {"id_dropout": 0, "user_dropout": 0, "label_dropout": 0, "patience": 9}


class Killed(BaseException):
    pass


@pytest.fixture
def kill_after(monkeypatch):
    """Stops training once so many more epochs are stored, and lists those that run."""
    trained, stored = [], checkpoints.Course.on_epoch_end

    def arm(count):
        def on_epoch_end(self, epoch, logs):
            stored(self, epoch, logs)
            trained.append(epoch + 1)
            if len(trained) == count:
                raise Killed

        trained.clear()
        monkeypatch.setattr(checkpoints.Course, "on_epoch_end", on_epoch_end)
        return trained

    return arm


@pytest.mark.slow
def test_a_stopped_training_ends_as_one_that_was_not_stopped(log, tmp_path, kill_after):
    def fit(rows=1200, **settings):
        estimator = ta.Estimator(
            "fm", **WITHOUT_CHANCE, **{"epochs": 4, "label": "none"} | settings
        )
        return estimator.fit(log[:rows], checkpoints=tmp_path)

    whole = ta.Estimator("fm", **WITHOUT_CHANCE, epochs=4, label="none").fit(log[:1200])
    kill_after(2)
    with pytest.raises(Killed):
        fit()
    trained = kill_after(None)
    resumed = fit()
    assert trained == [3, 4]
    assert resumed.metrics == whole.metrics
    trained.clear()
    assert fit().metrics == whole.metrics
    assert trained == []

    (tmp_path / "checkpoint-mine.npz").touch()
    for other in ({"epochs": 2}, {"rows": 1100}, {"learning_rate": 0.1}):
        trained = kill_after(1)
        with pytest.raises(Killed):
            fit(**other)
        assert trained == [1]
    (tmp_path / "checkpoint-mine.npz").unlink()
    (only,) = tmp_path.iterdir()
    only.write_bytes(only.read_bytes()[:-100])
    trained = kill_after(1)
    with pytest.raises(Killed):
        fit(**other)
    assert trained == [1]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"precision": "mixed_float16"}, {"strategy": "mirrored"}])
def test_fine_tuning_goes_on_in_its_own_stage(tmp_path, kill_after, settings):
    texts = synthetic_posts(400).assign(domain=["dvd", "kitchen"] * 200)
    estimator = ta.Estimator(
        "ac-bilstm", target_domain="kitchen", epochs=2, text_length=12, **settings
    )
    kill_after(3)
    with pytest.raises(Killed):
        estimator.fit(texts, checkpoints=tmp_path)
    trained = kill_after(None)
    assert len(estimator.fit(texts, checkpoints=tmp_path).metrics["training"]["epochs"]) == 4
    assert trained == [2]


@pytest.mark.slow
def test_the_command_survives_a_kill_and_leaves_only_the_run(log, tmp_path, python):
    log.to_csv(tmp_path / "log.csv", index=False)
    command = ["-m", "tfattnrec", "train", "log.csv", "--model", "fm", "--out", "run"]
    command += ["--epochs", "30", "--set", "patience=30"]
    with subprocess.Popen(
        [sys.executable, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stderr if line.startswith("Epoch 2"))
        first.send_signal(signal.SIGKILL)
    assert not (tmp_path / "run").exists()
    second = python(*command, cwd=tmp_path)
    assert "Going on after epoch" in second.stderr
    assert "Epoch 2:" not in second.stderr
    assert len(json.loads((tmp_path / "run/metrics.json").read_text())["training"]["epochs"]) == 30
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "run"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room", [100, 150_000, pytest.param(600_000, marks=pytest.mark.slow)])
def test_a_full_disk_gets_a_message_and_harms_nothing(estimator, run_folder, tmp_path, room):
    """A limit on the size of a file fails a write just as a full disk does."""
    folder = shutil.copytree(run_folder, tmp_path / "run")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as error:
            estimator.save(folder, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "\n" not in str(error.value)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_kill_at_any_rename_of_a_replacement_leaves_a_whole_run(
    run_folder, tmp_path, monkeypatch, renames
):
    folder, rename, done = shutil.copytree(run_folder, tmp_path / "run"), Path.rename, []

    def until_killed(path, target):
        if len(done) == renames:
            raise Killed
        done.append(rename(path, target))
        if len(done) == 2:
            raise Killed
        return done[-1]

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", until_killed)
        with pytest.raises(Killed), runs.new_run_folder(folder, overwrite=True) as stage:
            shutil.copytree(
                run_folder, stage, ignore=shutil.ignore_patterns("export"), dirs_exist_ok=True
            )
    assert runs.read(folder).metrics == runs.read(run_folder).metrics
    assert list(folders.versions(folder / "export")) == [1]


def test_only_a_stage_that_was_left_long_ago_is_cleared_away(tmp_path):
    old, recent, own = (tmp_path / f".staging-{name}" for name in ("a" * 32, "b" * 32, "mine"))
    for each in (old, recent, own):
        each.mkdir()
        os.utime(each, None if each is recent else (0, 0))
    with folders.staging(tmp_path):
        pass
    assert sorted(tmp_path.iterdir()) == [recent, own]


def aliases(levels):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(levels))
    return "\n".join(lines)


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path, python):
    endless = gzip.compress(b"x" * 2**24) * 256  # One line of 4 GiB.
    files = {
        "deep.yaml": ("features: " + "[" * 10**5, "nested deeper than the limit of 20"),
        "aliases.yaml": (aliases(12), "more than the limit of 100,000 values"),
        "loop.yaml": ("features: &a [*a]", "more than the limit of 100,000 values"),
        "long.yaml": ("#" * 2**21, "longer than the limit of 1,048,576 bytes"),
        "header.csv.gz": (endless, "a line is longer than the limit"),
        "row.csv.gz": (
            gzip.compress(b"item_id\n" + b"1\n" * 99) + endless,
            "a line is longer than",
        ),
        "row.jsonl.gz": (endless, "a line is longer than the limit"),
        "deep.jsonl": ('{"item_id": ' + "[" * 10**6, "too deeply nested"),
        "cell.csv": ("item_id\n" + "1\n" * 99 + "x" * 1_000_001, "the limit is 1,000,000"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    code = """if True:
        import resource, sys
        from tfattnrec import Config, InputError
        from tfattnrec.data.log import Log
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        for name in sys.argv[1:]:
            try:
                if "yaml" in name:
                    Config.load(name)
                list(Log.open({"data": name}, Config()).read(0))
            except InputError as error:
                print(error)
    """
    result = python("-c", code, *files, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-2000:]
    for line, (_, message) in zip(result.stdout.splitlines(), files.values(), strict=True):
        assert message in line


def test_a_history_too_long_to_send_is_cut_as_in_training(estimator):
    items = np.arange(150_000) % 60
    labels = (np.arange(150_000) < 70).astype(int)
    kept = np.r_[20:70, -50:0]
    whole, newest = (
        estimator.recommend(items[each], history_labels=labels[each])
        for each in (slice(None), kept)
    )
    pd.testing.assert_series_equal(whole["item"], newest["item"])
    assert_same(whole["score"], newest["score"])
