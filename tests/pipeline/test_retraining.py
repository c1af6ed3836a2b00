"""A week in production. Each test goes on from where the one before it left the root."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import log_loss, roc_auc_score

import tfattnrec as ta
from tfattnrec.serving import Client, Server

pytest.importorskip("tfx")

from tfattnrec.pipeline import run_locally
from tfattnrec.pipeline.trainer import read_parts

pytestmark = pytest.mark.slow

SETTINGS = {
    "window": 5,
    "history_spans": 2,
    "item_features": ["category"],
    "features": ["device"],
    "weight": "battery",
    "keep_negatives": 0.8,
}
BEFORE_TRAINING = ["ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("week")


@pytest.fixture(scope="module")
def config(folder):
    pipeline = {"warm_start": True, "max_auc_drop": 0.05}
    return ta.Config.parse({"data": folder / "days", "epochs": 3, "pipeline": pipeline, **SETTINGS})


@pytest.fixture(scope="module")
def run(folder, config):
    return lambda **changes: run_locally(config.updated(changes), folder / "root")


@pytest.fixture(scope="module")
def arrive(folder, write_days):
    return lambda number, day: write_days(folder / "days", [day], number)


@pytest.fixture
def served(folder):
    return lambda: sorted(path.name for path in (folder / "root/serving/din").iterdir())


@pytest.fixture(scope="module")
def first(run, folder, config, days, write_days):
    """The first try is killed after an epoch, which is then marked."""
    write_days(folder / "days", days[:8])
    stranger = days[3][:6].assign(user_id="stranger", item_id="gone", category="c0", label=1)
    short_visit = pd.concat([days[3], stranger])
    write_days(folder / "days", [short_visit], 4)
    (folder / "config.yaml").write_text(config.to_yaml())
    command = [sys.executable, "-m", "tfattnrec", "pipeline", "run", "--config=config.yaml"]
    with subprocess.Popen([*command, "--root=root"], cwd=folder, stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"Epoch 1") for line in process.stderr)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (checkpoint,) = (folder / "root").rglob("checkpoint-*.npz")
    with np.load(checkpoint) as stored:
        notes = json.loads(stored["notes"].item())
        notes["epochs"][0]["marked"] = 1
        arrays = {**stored, "notes": json.dumps(notes)}
    np.savez(checkpoint, **arrays)
    return run()


@pytest.fixture(scope="module")
def ninth_day(days):
    return days[8].assign(item_id=days[8]["item_id"].replace({"3": "new3", "4": "new4"}))


@pytest.fixture(scope="module")
def second(first, run, arrive, ninth_day):
    arrive(9, ninth_day)
    return run()


def test_a_killed_run_resumes_at_the_step_and_the_epoch_that_it_was_in(first):
    assert first.metrics["training"]["epochs"][0]["marked"] == 1
    assert set(BEFORE_TRAINING) <= set(first.cached)
    assert "Trainer" not in first.cached
    assert first.pushed.name == "1"


def test_the_window_gives_the_estimators_samples(first, config, folder, same_samples):
    examples, graph = (
        first.artifacts[k] for k in ("ExampleGen.examples", "Transform.transform_graph")
    )
    in_memory = ta.Events(folder / "days", **SETTINGS).split()
    streamed = read_parts(examples, str(graph), config)
    for ours, theirs in zip(streamed, in_memory, strict=True):
        whole = theirs.schema.model_copy(update={"keep_negatives": 1})
        same_samples(ours.with_schema(whole), theirs.with_schema(whole))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda day: day.drop(columns="device"), "has no column 'device'"),
        (lambda day: day.assign(label=0), "column 'label' gives the label 0 in all"),
        (lambda day: day.assign(device="tv"), "column 'device' has changed sharply"),
    ],
)
def test_a_broken_day_stops_the_run(first, run, arrive, days, served, damage, message):
    arrive(9, damage(days[8]))
    with pytest.raises(ta.InputError, match=rf"day-9\.csv:? {message}"):
        run()
    assert served() == ["1"]


def test_both_models_are_judged_on_the_new_days_rows(first, second, ninth_day):
    assert second.pushed.name == "2"
    files = list(map(str, second.artifacts["ExampleGen.samples"].glob("Split-test/*")))
    records = list(tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator())
    types = {"label": tf.int64, "time": tf.int64, "sample_weight": tf.float32}
    rows = tf.io.parse_example(records, {k: tf.io.FixedLenFeature([], t) for k, t in types.items()})
    assert np.isin(rows["time"], ninth_day["timestamp"]).all()
    for outcome, slices in ((first, second.served_slices), (second, second.slices)):
        model = tf.saved_model.load(str(outcome.pushed))
        scores = model.signatures["examples"](examples=tf.constant(records))["score"][:, 0]
        for name, measure in (("auc", roc_auc_score), ("log_loss", log_loss)):
            expected = measure(rows["label"], scores, sample_weight=rows["sample_weight"])
            assert slices["all"][name] == pytest.approx(expected, abs=1e-3)
    assert second.metrics["test"]["auc"] == pytest.approx(second.slices["all"]["auc"], abs=1e-3)


def test_the_new_model_starts_from_the_served_one(first, second):
    old, new = (ta.Estimator.load(each.run_folder).model for each in (first, second))
    known = old.schema.tables["item_id"].values
    assert new.schema.tables["item_id"].values[: len(known)] == known
    # No batch of the second run holds this item, as only the oldest day of the first had it.
    row = 2 + known.index("gone")
    before, after = (m.embeddings.tables["item_id"].embeddings.numpy()[row] for m in (old, new))
    np.testing.assert_allclose(after, before, rtol=1e-5)


def test_only_the_steps_that_a_change_touches_run_again(second, run, served):
    stricter = run(**{"pipeline.min_auc": 0.999})
    assert {*BEFORE_TRAINING, "Trainer"} <= set(stricter.cached)
    assert "below pipeline.min_auc" in stricter.objections[0]
    assert served() == ["1", "2"]


def test_older_data_does_not_replace_the_model_of_newer(second, run, folder):
    with pytest.raises(ta.InputError, match="would be a step back"):
        run(data=folder / "days/day-[1-7].csv")


def test_one_command_rolls_back_and_the_next_run_builds_on_what_is_served(
    first, second, run, served, python, folder
):
    base = first.pushed.parent
    result = python("-m", "tfattnrec", "rollback", base)
    assert (result.returncode, result.stdout) == (0, f"Rolled back to {first.pushed}\n")
    with Server(base, "din", 0) as server, Client(server.address, "din") as client:
        assert (server.version, len(client.rank(candidates=[1, 2]))) == (1, 2)
    assert run().objections == ["It is version 2, which was rolled back."]
    moved = run(data=shutil.copytree(folder / "days", folder / "elsewhere"))
    assert (moved.cached, moved.objections) == ([], run().objections)

    third = run(epochs=2)
    assert set(BEFORE_TRAINING) <= set(third.cached)
    assert third.served_slices["all"] == pytest.approx(second.served_slices["all"])
    assert served() == ["1", "2.rolled-back", "3"]


def test_afresh_disregards_the_served_model(second, run, folder):
    outcome = run(data=folder / "days/day-[1-7].csv", **{"pipeline.afresh": True})
    assert (outcome.is_new, outcome.served_slices) == (True, {})
