"""A new item in a request scores as in `Estimator.predict`, wherever a model looks items up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfattnrec as ta
from tfattnrec.serving import Client, Server
from tfattnrec.tasks.candidates.raw_inputs import rank_specs
from tfattnrec.testing.checks import assert_differ
from tfattnrec.testing.synthetic import START

NEW = pd.DataFrame({"item_id": ["clicked", "offered"], "category": ["c1", "c1"]})
PAST = pd.DataFrame({"user_id": "u1", "item_id": ["2", "clicked"], "timestamp": [START, START + 9]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("sim", {"item_features": ["category"], "search_by": "category"}),
        ("sli-rec", {"item_features": ["category"], "separate_embeddings": True}),
        ("stamp", {"item_features": ["category"]}),
        ("din", {"hash_buckets": {"item_id": 16}}),
    ],
)
def test_the_client_scores_them_as_the_estimator_does(log, tmp_path, model, settings):
    estimator = ta.Estimator(model, epochs=1, **settings).fit(log[:2400])
    rows = NEW.assign(user_id="u1", timestamp=START + 99)
    expected = estimator.predict(rows, PAST)["score"]
    described = NEW.set_index("item_id")[settings.get("item_features", [])].T.to_dict()
    request = {"user": "u1", "history": PAST, "time": START + 99}
    ta.publish(estimator.model, tmp_path)
    with Server(tmp_path, "m", port=0) as server, Client(server.address, "m", 60) as client:
        scores = client.rank(candidates=NEW["item_id"], item_features=described, **request)
        assert_allclose(scores, expected, rtol=1e-4, atol=1e-6)
        assert_differ(scores, client.rank(candidates=NEW["item_id"], **request))

        # A new item in the history changes a list, and is never on it.
        listed = client.recommend(k=100, item_features=described, **request)
        assert len(listed) == 60
        best = pd.DataFrame(listed[:3]).rename(columns={"item": "item_id"})
        past = PAST.merge(NEW, how="left")
        again = estimator.predict(best.assign(user_id="u1", timestamp=START + 99), past)
        assert_allclose(best["score"], again["score"], rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_one_with_components_scores_as_a_listed_item_that_has_them(log, tmp_path):
    frames = pd.DataFrame(
        {"item_id": np.repeat([*range(60), "listed"], 3), "frame": [0, 1, 2] * 61}
    )
    frames[["f0", "f1"]] = np.random.default_rng(0).normal(size=(len(frames), 2))
    estimator = ta.Estimator("acf", epochs=1, value="content").fit(log[:2400], items=frames[:-1])
    described = {"new": {"frame": frames[["f0", "f1"]][-3:-1].to_numpy()}}
    ta.publish(estimator.model, tmp_path)
    with Server(tmp_path, "m", port=0) as server, Client(server.address, "m", 60) as client:
        listed, new, unknown = (
            client.rank(candidates=[1, 2], history=[3, item], item_features=described)
            for item in ("listed", "new", "unknown")
        )
        with pytest.raises(ta.InputError, match="up to 3 lists of 2 numbers"):
            client.rank(candidates=[1], item_features={"new": {"frame": np.ones((4, 2))}})
    assert_allclose(new, listed, rtol=1e-5)
    assert_differ(new, unknown)


def test_a_model_that_has_nothing_to_learn_of_a_new_item_takes_none(log):
    schema = ta.Events(log[:2400]).split()[0].schema
    assert not [name for name in rank_specs(schema) if name.startswith("new_items")]
    # After a warm start, an id may have a vector although the catalogue has lost it.
    table = schema.tables["item_id"]
    table = table.model_copy(
        update={"values": (*table.values, "old"), "counts": (*table.counts, 0)}
    )
    assert "new_items" in rank_specs(
        schema.model_copy(update={"tables": schema.tables | {"item_id": table}})
    )
