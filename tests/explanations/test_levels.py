"""What each kind of model says beyond its events, checked against the model's own formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import tfattnrec as ta
from tfattnrec.backend import tf
from tfattnrec.serving.explanations import explanation
from tfattnrec.tasks import Scores
from tfattnrec.tasks.candidates.live import Live
from tfattnrec.testing.synthetic import START


def explainer(model):
    """With random weights, so that no part of the model is near zero."""
    model.build()
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(np.random.default_rng(seed).normal(0, 0.15, weight.shape))
    live = Live(model)

    def explain(history=("1", "2", "7"), item="5", **parts):
        request = live.requests.explain(item, history=history, **parts)
        return explanation(request, live("explain", request))

    return explain


@pytest.fixture(scope="module")
def schema(log):
    renamed = log.rename(columns={"device": "Device type"})
    return ta.Events(renamed, features=["Device type"], item_features=["tags"]).split()[0].schema


@pytest.mark.parametrize("model", [ta.models.AFM, ta.models.FM, ta.models.FFM])
def test_the_terms_add_up_to_the_logit(model, schema):
    explain = explainer(model(schema))
    for request in (
        {"features": {"Device type": "phone"}, "user": "u1"},
        {"history": [], "item": 1},
    ):
        found = explain(**request)
        terms = [each["term"] for each in found["fields"] + found["pairs"]]
        assert found["base_term"] + sum(terms) == pytest.approx(logit(found["score"]), abs=1e-4)
    # Item 1 has no tags, so no pair with that field counts.
    idle = [pair["term"] == 0 for pair in found["pairs"] if "tags" in pair["fields"]]
    assert idle == [True] * (len(found["fields"]) - 1)
    assert next(p for p in found["pairs"] if p["fields"] == ["item_id", "Device type"])["term"]
    if model is ta.models.AFM:
        assert sum(pair["attention"] for pair in found["pairs"]) == pytest.approx(1)


def test_autoint_gives_each_pair_both_its_directions(schema):
    model = ta.models.AutoInt(schema)
    explainer(model)
    inputs = model.example_inputs()
    weights = model(inputs, return_attention=True)[1]["fields"].numpy()[0, 0].mean(axis=1)
    expected = [(weights[i, j] + weights[j, i]) / len(weights) for i, j in model.field_pairs]
    _, details = model(inputs, return_attention=True, with_details=True)
    assert_allclose(details["field_pairs"][0, 0], expected, rtol=1e-5)


def test_attention_is_the_mean_of_the_heads(schema):
    events = explainer(ta.models.BST(schema, heads=3))(["1", "2", "7", "9"])["events"]
    heads = np.array([event["heads"] for event in events])
    assert heads.shape == (4, 3)
    assert heads.std(axis=1).all()
    assert_allclose(heads.mean(axis=1), [event["attention"] for event in events], rtol=1e-5)


def test_dsin_names_its_sessions(schema):
    times = START + 60 * np.array([0, 5, 6, 50, 200])
    found = explainer(ta.models.DSIN(schema, bilstm=False))(
        list("12345"), history_times=times, history_labels=[1, 1, 0, 1, 1]
    )
    assert [event["session"] for event in found["events"]] == [1, 1, None, 2, 3]
    assert [session["events"] for session in found["sessions"]] == [[0, 1], [3], [4]]
    assert sum(session["attention"] for session in found["sessions"]) == pytest.approx(1)


def test_sli_rec_mixes_its_two_parts_by_the_long_term_share(schema):
    explain = explainer(ta.models.SLiRec(schema))
    timed = {"history_times": [START, START + 60, START + 90], "history_labels": [1, 1, 0]}
    soon, late = (explain(time=START + wait, **timed) for wait in (100, 10**6))
    assert (soon["seconds_since_click"], explain()["seconds_since_click"]) == (40, None)
    share = soon["long_term_share"]
    assert share != pytest.approx(late["long_term_share"])
    for event in soon["events"]:
        mixed = share * event["long"] + (1 - share) * event["short"]
        assert event["attention"] == pytest.approx(mixed, abs=1e-6)


def test_acf_weighs_the_regions_that_an_item_has(log):
    regions = [(item, n, item + n, n * n) for item in range(60) for n in range(2 + item % 2)]
    items = pd.DataFrame(regions, columns=["item_id", "region", "f0", "f1"])
    model = ta.models.ACF(ta.Events(log, items=items).split("pairwise")[0].schema)
    two, three = (event["components"] for event in explainer(model)(["2", "7"])["events"])
    assert (np.count_nonzero(two), np.count_nonzero(three), len(two)) == (2, 3, 3)
    assert [sum(two), sum(three)] == pytest.approx([1, 1])


def test_dstn_weighs_the_items_above(log):
    items = pd.DataFrame({"item_id": [3], "title": ["Three"]})
    model = ta.models.DSTN(ta.Events(log, slot="slot", items=items).split()[0].schema)
    explain = explainer(model)
    above = explain(above=["3", "4"])["above"]
    assert [(each["item"], each["title"]) for each in above] == [("3", "Three"), ("4", "4")]
    assert all(each["attention"] > 0 for each in above)
    assert explain()["above"] == []


def test_a_models_own_weights_appear_unless_they_would_clash_or_mix_rows(schema):
    class Talkative(ta.models.A2SVD):
        def score(self, context, candidates):
            logits, attention, *_ = super().score(context, candidates)
            weights, two = attention["history"], tf.stack([logits, logits], axis=-1)
            fitting = {"history_twice": 2 * weights, "mood": logits, "both": two}
            unfit = {"score": 9 + logits, "pairs": two, "history_effect": weights, "free": weights}
            return Scores(logits, attention | fitting | unfit)

    found = explainer(Talkative(schema))()
    assert found.keys() == {"item", "score", "events", "mood", "both"}
    assert (found["both"], found["score"] < 1) == ([found["mood"]] * 2, True)
    assert [event["twice"] for event in found["events"]] == [
        2 * e["attention"] for e in found["events"]
    ]
    assert [event["effect"] for event in found["events"]] != [
        e["attention"] for e in found["events"]
    ]
