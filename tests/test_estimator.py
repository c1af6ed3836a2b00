import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, roc_auc_score

import tfattnrec as ta
from tfattnrec import estimator as estimator_module
from tfattnrec.testing import synthetic_log

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def user(log):
    return log[log["user_id"] == "u290"]


def test_the_run_folder_holds_honest_metrics(run_folder, log):
    metrics = json.loads((run_folder / "metrics.json").read_text())
    predictions = pd.read_csv(run_folder / "predictions.csv")
    assert set(predictions.columns) == {*log.columns, "score"}
    assert predictions["timestamp"].min() == log["timestamp"].nlargest(720).min()
    scored = predictions["label"], predictions["score"]
    assert metrics["test"]["auc"] == pytest.approx(roc_auc_score(*scored))
    assert metrics["test"]["log_loss"] == pytest.approx(log_loss(*scored), rel=1e-4)
    assert metrics["baselines"].keys() == {"item_rate", "counting"}
    assert metrics["test"]["auc"] > metrics["baselines"]["counting"]["auc"] + 0.2


def test_predict_rebuilds_the_histories_of_training(estimator, log):
    shuffled = log.sample(frac=1, random_state=0)
    scored = estimator.predict(shuffled)
    pd.testing.assert_frame_equal(scored.drop(columns="score"), shuffled)
    both = estimator.predictions.merge(scored, on=["user_id", "timestamp"])
    assert len(both) == 720
    assert_allclose(both["score_x"], both["score_y"], rtol=1e-4)


def test_a_history_file_counts_like_earlier_rows_and_never_twice(estimator, user):
    expected = estimator.predict(user)["score"][12:]
    for history in (user[:12], user):
        assert_allclose(estimator.predict(user[12:], history)["score"], expected, rtol=1e-4)
    assert not np.allclose(estimator.predict(user[12:])["score"], expected, rtol=1e-2)


def test_rows_without_labels_are_not_taken_for_clicks(estimator, user):
    rows = user[12:].drop(columns=["label", "dwell"])
    together = estimator.predict(rows, user[:12])["score"]
    assert_allclose(together[-1:], estimator.predict(rows[-1:], user[:12])["score"], rtol=1e-4)
    now = estimator.predict(rows.drop(columns="timestamp"), user[:12])["score"]
    blank = estimator.predict(user.assign(label=user["label"].mask(user.index >= rows.index[0])))
    assert_allclose(now, together, rtol=1e-4)
    assert_allclose(blank["score"][12:], together, rtol=1e-4)


def test_a_history_file_without_labels_lists_clicks_for_its_users_only(estimator, user, log):
    stranger = log[:1].drop(columns="label")
    assert_allclose(estimator.predict(user, stranger)["score"], estimator.predict(user)["score"])

    clicks = user.query("label == 1").drop(columns="label")
    mixed = estimator.predict(user[12:], clicks[clicks.index < user.index[12]])["score"]
    listed = estimator.predict(user[12:].drop(columns="label"), clicks)["score"]
    assert_allclose(mixed, listed, rtol=1e-4)


def test_known_items_keep_the_features_of_training(estimator, user):
    changed = user.assign(category=[f"other {row}" for row in range(len(user))])
    assert_allclose(estimator.predict(changed)["score"], estimator.predict(user)["score"])


def test_a_new_item_brings_its_own_features(estimator, user):
    favourite = user.groupby("category")["label"].mean().sort_values().index
    rows = user.iloc[[-1, -1]].drop(columns=["label", "timestamp"])
    rows = rows.assign(item_id=["x", "y"], category=favourite[[0, -1]], device="desk")
    disliked, liked = estimator.predict(rows, user)["score"]
    assert liked > disliked
    assert_allclose(*estimator.predict(rows.drop(columns="category"), user)["score"], rtol=1e-5)


def test_predict_takes_other_column_names_and_keeps_a_score_column(estimator, user):
    rows = user.rename(columns={"item_id": "sku"}).assign(score=7)
    scored = estimator.predict(rows, item="sku")
    assert (scored["input_score"] == 7).all()
    assert_allclose(scored["score"], estimator.predict(user)["score"])
    with pytest.raises(ta.InputError, match="no column 'device'"):
        estimator.predict(user.drop(columns="device"))


def test_evaluate_on_the_test_rows_repeats_the_test_metrics(estimator, log):
    test = log.nlargest(720, "timestamp")
    assert estimator.evaluate(test, history=log) == pytest.approx(
        estimator.metrics["test"], abs=1e-4
    )


def test_the_best_epoch_is_kept_and_one_seed_gives_one_result():
    log = synthetic_log(users=40)
    settings = {"learning_rate": 0.02, "regularization": 0, "seed": 3}
    first, second = (ta.Estimator("embedding-mlp", **settings).fit(log) for _ in range(2))
    losses = [epoch["val_log_loss"] for epoch in first.metrics["training"]["epochs"]]
    assert np.argmin(losses) == len(losses) - 4
    assert first.metrics["validation"]["log_loss"] == pytest.approx(min(losses), rel=1e-4)
    assert first.metrics == second.metrics


def test_a_log_without_labels(log):
    clicks = log.loc[log["label"] == 1, ["user_id", "item_id", "timestamp", "category"]]
    estimator = ta.Estimator("embedding-mlp", item_features=["category"], epochs=4).fit(clicks)
    assert (
        estimator.metrics["test"]["auc"] > estimator.metrics["baselines"]["popularity"]["auc"] + 0.1
    )
    assert list(estimator.predictions) == ["user_id", "item_id", "timestamp", "label", "score"]
    assert estimator.predictions["label"].mean() == pytest.approx(0.2)
    positives = estimator.predictions.query("label == 1")
    both = positives.merge(estimator.predict(clicks), on=["user_id", "timestamp"])
    assert_allclose(both["score_x"], both["score_y"], rtol=1e-4)


def test_training_that_diverges_says_so():
    with pytest.raises(ta.TrainingError, match="lower `learning_rate`"):
        ta.Estimator("embedding-mlp", learning_rate=1e30).fit(synthetic_log(users=40))


class TestStorage:
    @pytest.fixture
    def copy(self, run_folder, tmp_path):
        return shutil.copytree(run_folder, tmp_path / "run")

    def test_a_loaded_run_is_the_same(self, estimator, run_folder, user):
        loaded = ta.Estimator.load(run_folder)
        assert loaded.metrics == estimator.metrics
        assert loaded.model.options == estimator.model.options
        assert_allclose(loaded.predict(user)["score"], estimator.predict(user)["score"])

    @pytest.mark.parametrize(
        "folder", sorted(path.parent for path in STORED.glob("**/run.json")), ids=lambda p: p.name
    )
    def test_runs_of_every_released_format_still_score_the_same(self, folder):
        rows = pd.read_csv(folder / "rows.csv")
        estimator = ta.Estimator.load(folder)
        estimator.model.run_eagerly = True  # Tracing would take longer than these few rows.
        scored = estimator.predict(rows)
        assert_allclose(scored["score"], rows["stored_score"], rtol=1e-4)

    def test_only_a_run_is_replaced_and_only_on_request(self, estimator, copy):
        with pytest.raises(ta.InputError, match="already holds a run"):
            estimator.save(copy)
        with pytest.raises(ta.InputError, match="is not a run folder"):
            estimator.save(copy.parent, overwrite=True)
        (copy / "notes.txt").write_text("mine")
        estimator.save(copy, overwrite=True)
        assert sorted(path.name for path in (copy / "export").iterdir()) == ["1", "2"]
        assert (copy / "notes.txt").read_text() == "mine"
        assert [path.name for path in copy.parent.iterdir()] == ["run"]

    def test_a_failed_save_leaves_the_earlier_run_whole(self, estimator, copy, monkeypatch):
        def fail(*_):
            raise OSError("No space left on device")

        before = {path: path.stat().st_mtime_ns for path in copy.parent.rglob("*")}
        monkeypatch.setattr(estimator_module, "publish", fail)
        with pytest.raises(OSError, match="No space"):
            estimator.save(copy, overwrite=True)
        assert {path: path.stat().st_mtime_ns for path in copy.parent.rglob("*")} == before

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("run.json", '{"version": 2}', "Upgrade tfattnrec"),
            ("schema.json", "{", "is damaged"),
            ("weights/model.data-00000-of-00001", "", "is damaged"),
            ("config.yaml", "model: !!python/name:os.getcwd", "Cannot read"),
        ],
    )
    def test_a_damaged_or_newer_run_gets_a_message(self, copy, name, content, message):
        (copy / name).write_text(content)
        with pytest.raises(ta.InputError, match=message):
            ta.Estimator.load(copy)
