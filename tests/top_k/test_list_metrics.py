import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from tfattnrec.metrics import MRR, NDCG, HitRate, target_ranks


def result(metric, *batches):
    for batch in batches:
        metric.update_state(*batch)
    return float(metric.result())


def test_by_hand():
    scores = [[0.9, 0.5, 0.1, 0.0]] * 4
    batches = ([0], scores[:1]), ([1, 2, 3], scores[1:])
    assert result(HitRate(3), *batches) == 3 / 4
    assert result(MRR(3), *batches) == pytest.approx((1 + 1 / 2 + 1 / 3) / 4)
    assert result(NDCG(3), *batches) == pytest.approx((1 + 0.6309298 + 1 / 2) / 4)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_ndcg_is_that_of_scikit_learn(seed, k):
    rng = np.random.default_rng(seed)
    scores, targets, weights = rng.random((9, 10)), rng.integers(10, size=9), rng.random(9)
    expected = ndcg_score(np.eye(10)[targets], scores, k=k, sample_weight=weights)
    assert result(NDCG(k), (targets, scores, weights)) == pytest.approx(expected)


def test_ties_and_broken_scores_count_against_the_target():
    scores = [[1, 1, 1], [np.nan, 0, 0], [1, np.nan, 0], [-np.inf] * 3, [1, 0, 0], [1, 0, 0]]
    ranks = target_ranks([0, 0, 0, 0, -1, 3], np.array(scores, np.float32))
    assert ranks.numpy().tolist() == [3, np.inf, 2, np.inf, np.inf, np.inf]


def test_a_metric_keeps_its_k_and_its_name():
    copy = MRR.from_config(MRR(k=20).get_config())
    assert (copy.k, copy.name) == (20, "mrr@20")
