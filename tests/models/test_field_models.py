import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import tfattnrec as ta
from tfattnrec.testing.checks import assert_every_gradient

FIELD_MODELS = [m for m in ta.models.registered() if issubclass(m, ta.models.FieldModel)]


def logits_and_fields(model, parts):
    """The model's own logits for a batch, and the fields [B, F, width] that they come from."""
    model.build()
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(np.random.default_rng(seed).normal(0, 0.3, weight.shape))
    inputs, _ = next(parts[0].batches(30))
    request = model.request_builder(inputs, model.embeddings)
    encoded = model.encode_context(request), model.encode_candidates(request)
    return model.score(*encoded).logits.numpy()[:, 0], model.stack(*encoded).numpy()[:, 0]


def over_pairs(fields, term):
    pairs = list(itertools.combinations(range(fields.shape[1]), 2))
    return [sum(term(row[:, :-1], i, j) for i, j in pairs) + row[:, -1].sum() for row in fields]


def test_fm_is_a_sum_over_pairs(parts):
    logits, fields = logits_and_fields(ta.models.FM(parts[0].schema), parts)
    assert_allclose(logits, over_pairs(fields, lambda v, i, j: v[i] @ v[j]), atol=1e-3)


def test_ffm_has_a_vector_for_each_partner(parts):
    logits, fields = logits_and_fields(ta.models.FFM(parts[0].schema), parts)

    def term(vectors, i, j):
        def toward(field, partner):
            partners = [other for other in range(len(vectors)) if other != field]
            return vectors[field].reshape(-1, 4)[partners.index(partner)]

        return toward(i, j) @ toward(j, i)

    assert_allclose(logits, over_pairs(fields, term), atol=1e-3)


def test_afm_weighs_the_pairs_of_fields_that_have_a_value(parts):
    model = ta.models.AFM(parts[0].schema)
    logits, fields = logits_and_fields(model, parts)
    scorer = model.attention.attention
    bias = scorer.of_query(model.attention.query).numpy()
    assert not fields.any(axis=-1).all()
    for logit, row in zip(logits, fields, strict=True):
        vectors = row[row.any(axis=-1), :-1]
        pairs = np.array([v * w for v, w in itertools.combinations(vectors, 2)])
        hidden = np.maximum(pairs @ scorer.of_key.kernel.numpy() + bias, 0)
        weights = softmax(hidden @ scorer.to_score.kernel.numpy()[:, 0])
        total = len(pairs) * weights @ pairs @ model.to_logit.kernel.numpy()[:, 0]
        assert logit == pytest.approx(row[:, -1].sum() + total, rel=1e-5, abs=1e-3)


def test_afm_with_uniform_attention_is_fm(parts):
    fm, afm = ta.models.FM(parts[0].schema), ta.models.AFM(parts[0].schema, attention="none")
    fm.compile()
    fm.fit(parts[0].dataset(256), verbose=0)
    afm.build()
    for ours, theirs in zip(afm.layers, fm.layers, strict=False):
        ours.set_weights(theirs.get_weights())
    inputs, _ = next(parts[0].batches(100))
    assert np.std(fm(inputs)) > 0.03
    assert_allclose(afm(inputs), fm(inputs), atol=1e-5)


@pytest.mark.parametrize("model", FIELD_MODELS, ids=lambda model: model.registered_name)
@pytest.mark.parametrize("dropped", [["user_id"], ["timestamp"], ["user_id", "timestamp"]])
def test_they_take_a_table_with_no_user_or_time(model, dropped, log):
    train, _, _ = ta.Events(log[:600].drop(columns=dropped), features=["device"]).split()
    inputs, labels = next(train.batches(128))
    assert not inputs["history_length"].any()
    assert_every_gradient(model(train.schema), inputs, labels)


@pytest.mark.slow
def test_a_plain_table_goes_from_fit_to_grpc(log, tmp_path):
    table = log[["item_id", "device", "age_group"]]
    table = table.assign(label=(table["device"] == "phone") == (log["category"] < "c2"))
    estimator = ta.Estimator("afm", features=["device", "age_group"], epochs=4).fit(table)
    assert estimator.metrics["test"]["auc"] > 0.99
    assert estimator.metrics["test"]["gauc"] is None
    assert estimator.evaluate(table[:200])["gauc"] is None

    run = estimator.save(tmp_path / "run")
    row = ta.Estimator.load(run).predict(table[:1].drop(columns="label")).iloc[0]
    with ta.serving.Server(run / "export", "afm", port=0) as server:
        served = ta.serving.Client(server.address, "afm").rank(
            candidates=[row["item_id"]], features=dict(row[["device", "age_group"]])
        )
    assert served == pytest.approx([row["score"]], abs=1e-5)
