"""The bootstrap's metrics, and how often its verdicts are wrong."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tfattnrec.experiments.intervals import Estimate, estimates, interval
from tfattnrec.experiments.verdicts import Contender, judged, verdict
from tfattnrec.metrics import group_auc, resampling
from tfattnrec.schema import Protocol
from tfattnrec.tasks import get_task

LISTS = SimpleNamespace(protocol=Protocol(k=(2, 5)), items=SimpleNamespace(events=[1] * 9))


@pytest.fixture
def rows():
    rng, size = np.random.default_rng(0), 300
    return pd.DataFrame(
        {
            "group": rng.integers(25, size=size),
            "label": rng.integers(2, size=size),
            "score": rng.random(size).round(2).astype("f4"),
            "request_score": rng.random(size).round(1).astype("f4"),
            "sample_weight": rng.integers(4, size=size).astype("f4"),
            "rank": np.where(rng.random(size) < 0.1, np.inf, rng.integers(1, 9, size)),
            "best": list(rng.integers(9, size=(size, 5))),
        }
    )


@pytest.mark.parametrize("task", map(get_task, ["ranking", "next-item"]), ids=lambda t: t.name)
def test_a_resample_has_the_metrics_of_the_rows_of_the_users_drawn(task, rows):
    drawn = np.random.default_rng(1).integers(25, size=25)
    copies = pd.concat(rows[rows["group"] == user].assign(group=n) for n, user in enumerate(drawn))
    counts = np.bincount(drawn, minlength=25)[:, None].astype(float)
    functions = task.resampled(rows["group"].to_numpy(), rows, LISTS)
    expected = {k: x for k, x in task.measure(copies, LISTS).items() if "coverage" not in k}
    assert {name: each.of(counts)[0] for name, each in functions.items()} == pytest.approx(
        expected, 1e-5
    )
    if "auc" in expected:
        weights = copies["sample_weight"]
        auc = roc_auc_score(copies["label"], copies["score"], sample_weight=weights)
        assert functions["auc"].of(counts)[0] == pytest.approx(auc)


def test_the_interval_of_a_mean_over_users_is_students():
    hits = np.random.default_rng(0).random(80) < 0.3
    # A user's rows are all alike, so ten of them say no more than one.
    ranks = pd.DataFrame({"group": np.arange(80), "rank": np.where(hits, 1, 9), "sample_weight": 1})
    runs = [({"hit_rate@2": hits.mean()}, pd.concat([ranks] * 10))]
    found = interval(estimates(get_task("next-item"), LISTS, runs)["hit_rate@2"], 0.9)
    expected = stats.t.interval(0.9, 79, hits.mean(), stats.sem(hits))
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=0.005)


def by_seeds_alone(*values):
    return Estimate(np.array(values), np.repeat(np.array(values)[:, None], 10, axis=1), users=99)


def test_the_interval_of_a_difference_between_seeds_alone_is_students():
    first, second = (0.71, 0.74, 0.72), (0.70, 0.62, 0.71)
    found = interval(by_seeds_alone(*first), 0.95, less=by_seeds_alone(*second))
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval(0.95)
    assert (found["low"], found["high"]) == pytest.approx(expected)


AUC_ALONE = SimpleNamespace(
    resampled=lambda users, rows, _: {
        "auc": resampling.auc(users, rows["label"], rows["score"], np.ones(len(users)))
    }
)


def verdicts(
    trials, gain=0.0, of_users=0.0, of_seeds=0.0, steady_twin=False, clicks=None, confidence=0.95
):
    """Shares of each verdict on two models that see a user's taste through their own noise.

    A model suits some users better than others, and a seed makes it better or worse for all.
    """
    rng, found = np.random.default_rng(0), []
    group = np.repeat(np.arange(60), 8)
    for _ in range(trials):
        taste = 2 * rng.normal(size=len(group))
        label = rng.random(len(group)) < expit(taste)
        if clicks:
            label = np.isin(np.arange(len(group)), rng.choice(np.flatnonzero(label), clicks, False))
        sides = []
        for skill, unsteady in ((1 + gain, of_seeds), (1, 0 if steady_twin else of_seeds)):
            suits = skill + of_users * rng.normal(size=60)[group]
            own = of_users * rng.normal(size=len(group))
            runs = []
            for luck in unsteady * rng.normal(size=3):
                score = (suits + luck) * taste + own + 2 * rng.normal(size=len(group))
                rows = {"group": group, "label": label, "score": score}
                runs.append(({"auc": group_auc(label, score)}, rows))
            sides.append(estimates(AUC_ALONE, None, runs, resamples=100)["auc"])
        found.append(verdict(interval(sides[0], confidence, less=sides[1]), "auc"))
    return pd.Series(found).value_counts(normalize=True)


@pytest.mark.parametrize(
    "noise",
    [
        {"of_users": 1.0},
        {"of_seeds": 0.25},
        {"of_seeds": 0.3, "steady_twin": True},
        {"of_users": 1.0, "clicks": 5},
        {"of_users": 0.5, "of_seeds": 0.15},
        {"of_users": 0.5, "of_seeds": 0.15, "confidence": 0.8},
    ],
    ids=str,
)
@pytest.mark.slow
def test_with_no_gain_one_is_claimed_about_as_rarely_as_the_confidence_says(noise):
    wrong = 1 - verdicts(400, **noise)["no measurable difference"]
    allowed = 1 - noise.get("confidence", 0.95)
    assert 0.3 * allowed < wrong < allowed + 3 * (allowed * (1 - allowed) / 400) ** 0.5


@pytest.mark.parametrize(("gain", "expected"), [(0.8, "helps"), (-0.5, "hurts")])
def test_a_planted_difference_is_found(gain, expected):
    assert verdicts(40, gain, of_users=0.2, of_seeds=0.05)[expected] > 0.9


def test_validation_picks_the_winner_and_a_lower_loss_is_a_gain():
    def contender(name, validation, *test, **more):
        figures = {"log_loss": by_seeds_alone(*test)}
        return Contender(name, "model" if more else "twin", validation, figures, **more)

    field = [contender("a", 0.6, 0.30, 0.31, twin="b"), contender("b", 0.5, 0.60, 0.61)]
    results = judged(field, "log_loss", 0.95)
    assert results["winner"] == "b"
    assert results["entries"][0]["verdict"] == "helps"
    assert results["entries"][0]["conclusion"].startswith("Attention helps a: log_loss -0.3000")


def test_an_interval_keeps_to_the_metrics_range_and_needs_something_to_vary():
    figures = {"auc": by_seeds_alone(0.9, 0.99), "coverage@5": Estimate(np.ones(1), None, 99)}
    found = judged([Contender("a", "model", 0.5, figures)], "auc", 0.95)["entries"][0]["test"]
    assert (found["auc"]["high"], found["coverage@5"]["high"]) == (1, None)
