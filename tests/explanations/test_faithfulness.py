"""With scorers whose effects are known."""

import numpy as np
import pytest

from tfattnrec.tasks.faithfulness import faithfulness

LENGTH = 10
WORTH = np.arange(100.0)
"""What each item adds to the score."""


def measured(attention, rows=300):
    """Each history has the items 1 to 10 in some order, and then padding."""
    rng = np.random.default_rng(0)
    items = np.array([[*rng.permutation(LENGTH) + 1, 99, 99] for _ in range(rows)])

    def score(chosen, deleted):
        return (WORTH[items[chosen]] * ~deleted).sum(axis=1)

    return faithfulness(score, np.where(items == 99, 0, attention(items)), np.full(rows, LENGTH))


@pytest.mark.parametrize("sign", [1, -1])
def test_weights_that_follow_the_effects(sign):
    found = measured(lambda items: sign * items**2)
    assert found == {
        "samples": 200,
        "most_attended_deleted": 10 + 9,
        "random_deleted": pytest.approx(2 * 5.5, abs=0.4),
        "correlated_samples": 200,
        "rank_correlation": pytest.approx(1),
    }


def test_weights_that_mislead():
    found = measured(lambda items: 1 / items)
    assert found["most_attended_deleted"] == 1 + 2
    assert found["rank_correlation"] == pytest.approx(-1)


def test_uniform_weights_are_no_better_than_chance():
    found = measured(lambda items: 0.1)
    assert found["most_attended_deleted"] == pytest.approx(found["random_deleted"], abs=0.8)
    assert found["rank_correlation"] is None


def test_events_without_a_weight_earn_no_credit():
    found = measured(lambda items: (items > 5) / items)
    assert found["rank_correlation"] == pytest.approx(-1)
    assert found["random_deleted"] == pytest.approx(8, abs=0.2)


def test_too_few_weighed_events_give_no_figures():
    assert measured(lambda items: items > 8) is None


def test_a_run_reports_it(estimator):
    found = estimator.metrics["faithfulness"]
    assert found["most_attended_deleted"] > found["random_deleted"] > 0
    assert 0 < found["rank_correlation"] < 1
