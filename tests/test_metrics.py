import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import tfattnrec as ta
from tfattnrec.tasks import get_task


def rows(rate, size=40_000):
    rng = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(-rng.normal(np.log(rate / (1 - rate)), 1, size)))
    return (rng.random(size) < scores).astype(np.float32), scores.astype(np.float32)


def in_batches(metric, *columns):
    for batch in zip(*(np.array_split(column, 7) for column in columns), strict=True):
        metric.update_state(*(column[:, None] for column in batch))
    return float(metric.result())


@pytest.mark.parametrize("rate", [0.5, 0.001])
def test_auc_is_accurate_at_any_click_rate(rate):
    labels, scores = rows(rate)
    expected = reference.roc_auc_score(labels, scores)
    assert in_batches(ta.metrics.AUC(), labels, scores) == pytest.approx(expected, abs=1e-4)
    assert ta.metrics.group_auc(labels, scores) == pytest.approx(expected)


def test_a_batch_with_one_class_does_no_harm():
    auc = ta.metrics.AUC()
    auc.update_state([0, 0], [0.1, 0.7])
    auc.update_state([1, 0], [0.6, 0.6])
    assert float(auc.result()) == pytest.approx((1 + 0 + 0.5) / 3)
    auc.reset_state()
    assert float(auc([0, 1], [0.0, 1.0])) == 1


def test_weights_count_like_repeated_rows():
    labels, scores = rows(0.3, 500)
    weights = np.arange(500) % 3
    expected = reference.roc_auc_score(labels, scores, sample_weight=weights)
    assert float(ta.metrics.AUC()(labels, scores, weights)) == pytest.approx(expected, abs=1e-3)


def test_log_loss_and_f1():
    labels, scores = rows(0.4)
    log_loss = reference.log_loss(labels, scores)
    assert in_batches(ta.metrics.LogLoss(), labels, scores) == pytest.approx(log_loss, rel=1e-4)
    f1 = reference.f1_score(labels, scores >= 0.3)
    assert in_batches(ta.metrics.F1(0.3), labels, scores) == pytest.approx(f1)


def test_calibration_error_by_hand():
    # Two rows say 0.15 where half are clicks, and three say 0.9 where all are.
    error = ta.metrics.CalibrationError()([0, 1, 1, 1, 1], [0.12, 0.18, 0.9, 0.9, 0.9])
    assert float(error) == pytest.approx(2 / 5 * 0.35 + 3 / 5 * 0.1)


def test_gauc_weighs_users_by_rows_and_leaves_out_those_with_one_class():
    groups = np.array([1, 2, 1, 2, 2, 3, 3])
    labels = np.array([1, 1, 0, 0, 0, 1, 1], np.float32)
    scores = np.array([0.9, 0.5, 0.1, 0.5, 0.8, 0.2, 0.3], np.float32)
    expected = (2 * 1 + 3 * 0.25) / 5
    assert in_batches(ta.metrics.GroupAUC(), labels, scores, groups) == pytest.approx(expected)
    assert np.isnan(ta.metrics.group_auc(labels[5:], scores[5:], groups[5:]))


def test_a_row_without_a_group_is_named():
    with pytest.raises(ValueError, match="no value in row 1"):
        ta.metrics.group_auc(np.array([0, 1]), np.array([0.1, 0.2]), np.array(["a", None]))


def test_baselines_by_hand():
    """Half of the training events are clicks, so five pseudo-events add 2.5 clicks."""
    log = pd.DataFrame(
        {
            "user_id": list("uuuuvvvv") + list("uuuu"),
            "item_id": list("aaabbbba") + list("abac"),
            "label": [1, 1, 1, 0, 0, 0, 0, 1, 1, 0, 1, 0],
            "timestamp": range(12),
        }
    )
    train, _, test = ta.Events(log[:8], validation=log[8:10], test=log[10:]).split()
    task = get_task("ranking")
    predictions = task.predict(ta.models.EmbeddingMLP(test.schema), test)
    baselines = task.baselines(predictions, train, test)
    assert baselines["item_rate"]["score"].tolist() == pytest.approx([6.5 / 9, 0.5])
    odds = np.array([6.5 / 2.5 * 6.5 / 4.5, 7.5 / 4.5])
    assert baselines["counting"]["score"].tolist() == pytest.approx(odds / (1 + odds))
    assert baselines["counting"]["request_score"].iloc[1] == pytest.approx(6.5 / 11)
