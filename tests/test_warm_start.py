"""Going on from an earlier model."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta
from tfattnrec.models import registered
from tfattnrec.tasks.candidates import CandidateModel
from tfattnrec.tasks.warm_start import continued
from tfattnrec.testing import FEATURES, needed_by


def log_of(items):
    """Earlier items are more frequent, and so come first in the vocabulary."""
    ids = [item for place, item in enumerate(items) for _ in range(9 - place)] * 20
    steps = np.arange(len(ids))
    columns = {"user_id": steps % 7, "timestamp": steps, "label": steps % 2}
    return pd.DataFrame({"item_id": ids, **columns})


def vectors(model):
    table = model.embeddings.tables["item_id"].embeddings.numpy()
    ids = ["padding", "unknown", *model.schema.tables["item_id"].values]
    return dict(zip(ids, table.tolist(), strict=True))


def test_known_ids_keep_their_vectors_when_the_vocabulary_grows_and_reorders():
    old, new = (ta.models.DIN(ta.Events(log_of(ids)).split()[0].schema) for ids in ("ab", "cba"))
    assert new.schema.tables["item_id"].values == ("c", "b", "a")
    assert new.warm_start(old) is new
    assert vectors(new) == vectors(old) | {"c": vectors(old)["unknown"]}
    assert vectors(new)["a"] != vectors(new)["b"]


QUICK = ("sli-rec", "deepcf-a")


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=() if kind.label() in QUICK else pytest.mark.slow)
        for kind in registered()
        if issubclass(kind, CandidateModel)
    ],
    ids=lambda kind: f"{kind.label()}-{kind.task_name}",
)
def test_every_model_scores_as_before_with_its_tables_in_another_order(kind, log, caplog):
    settings = {key: FEATURES[key] for key in ("item_features", "user_features", "features")}
    _, _, test = ta.Events(log[:2400], **needed_by(kind, log[:2400]) | settings).split(
        kind.task_name
    )
    tables = {
        key: table.model_copy(
            update={"values": ("new", *table.values[::-1]), "counts": (5, *table.counts[::-1])}
        )
        for key, table in test.schema.tables.items()
    }
    other = test.with_schema(test.schema.model_copy(update={"tables": tables}))
    old = kind(test.schema)
    old.build()
    rng = np.random.default_rng(0)
    old.set_weights([w + rng.uniform(0, 0.05, w.shape) for w in old.get_weights()])
    new = kind(other.schema).warm_start(old)
    scores = [model(next(part.batches(16))[0]) for model, part in ((old, test), (new, other))]
    np.testing.assert_allclose(*scores, rtol=1e-5, atol=1e-6)
    assert "from scratch" not in caplog.text


@pytest.fixture(scope="module")
def later(log):
    """Newer events of few of the items, and of one that is new."""
    rows = log[log["item_id"].astype(int) < 20]
    return rows.assign(
        timestamp=rows["timestamp"] + 10**7,
        item_id=rows["item_id"].replace("7", "new"),
        battery=rows["battery"] * 1.2,
    )


@pytest.mark.slow
def test_the_estimator_keeps_what_it_knew_even_of_ids_that_the_new_log_lacks(
    estimator, run_folder, later, tmp_path
):
    warm = ta.Estimator("din", epochs=1, learning_rate=1e-9, **FEATURES)
    warm.fit(later, warm_start=run_folder)
    before, after = vectors(estimator.model), vectors(warm.model)
    assert after.keys() == {*before, "new"}
    for item in before:
        assert after[item] == pytest.approx(before[item], abs=1e-6)
    old, new = estimator.model.schema, warm.model.schema
    assert [f.mean for f in new.features] == [f.mean for f in old.features]
    row, price = new.items.ids.index("59"), new.of("item")[3]
    assert new.items.values(price)[row] == old.items.values(price)[old.items.ids.index("59")]
    assert warm.metrics["test"]["auc"] > 0.7  # With no training to speak of.
    stored = ta.Estimator.load(warm.save(tmp_path / "run"))
    assert stored.config.warm_start == str(run_folder)
    assert vectors(stored.model) == after


def test_a_model_that_trained_on_the_held_out_events_is_refused(estimator, log, later):
    with pytest.raises(ta.InputError, match="trained on events of this log's test part"):
        ta.Estimator("din", **FEATURES).fit(log[:4000], warm_start=estimator)
    grandchild = continued(ta.Events(later, **FEATURES).split()[0].schema, estimator.model.schema)
    with pytest.raises(ta.InputError, match="trained on events"):
        continued(ta.Events(log[:4000], **FEATURES).split()[0].schema, grandchild)


def test_after_a_change_of_features_or_options_what_fits_is_kept(estimator, later, caplog):
    settings = {"item_features": ["category::5"], "features": ["slot"], "hash_buckets": {"slot": 3}}
    schema = ta.Events(later, **settings).split()[0].schema
    model = ta.models.DIN(continued(schema, estimator.model.schema)).warm_start(estimator.model)
    assert vectors(model)["3"] == vectors(estimator.model)["3"]
    assert "scratch: the table of category, the table of slot, all layers but" in caplog.text


def test_another_kind_of_model_is_refused(estimator):
    with pytest.raises(ta.InputError, match=r"dien \(ranking\) cannot start from one of din"):
        ta.models.DIEN(estimator.model.schema).warm_start(estimator.model)
