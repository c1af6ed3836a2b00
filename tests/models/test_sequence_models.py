"""What is particular to DIEN, BST, DSIN, SLi-Rec and the other models that read order or time."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import log_expit
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.layers import Steps
from tfattnrec.models.ranking.dien import NextClickLoss
from tfattnrec.tasks.candidates.times import Times
from tfattnrec.testing.checks import assert_differ, assert_same

NOW, HOUR, DAY = 1_700_000_000, 3600, 86_400
TIME_AWARE = [m for m in ta.models.registered() if issubclass(m, ta.models.TimeAwareModel)]


@pytest.fixture(scope="module")
def schema(log):
    return ta.Events(log[:1200]).split()[0].schema


def new(model, schema, **options):
    keras.utils.set_random_seed(0)
    model = model(schema, embedding_dim=8, **options)
    model.build()
    table = model.embeddings.tables["item_id"].embeddings
    table.assign(table * 30)
    return model


def request(times, time=NOW + HOUR, padding=0):
    """Clicks on the items in rows 2, 3 and so on, at these seconds from NOW."""
    steps = len(times) + padding
    return {
        "user": np.array([1], np.int32),
        "candidates": np.array([[20]], np.int32),
        "history": np.arange(2, 2 + steps, dtype=np.int32)[None],
        "history_length": np.array([len(times)], np.int32),
        "history_labels": np.ones((1, steps), np.int32),
        "history_times": np.pad(NOW + np.array([times]), [(0, 0), (0, padding)]),
        "time": np.array([time]),
    }


def weights(model, inputs):
    return {k: v.numpy()[0, 0] for k, v in model(inputs, return_attention=True)[1].items()}


def test_elapsed_times():
    mask = np.array([[1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0]], bool)
    history = tf.constant([[10, 11, 30, 70], [5, 9, 0, 0], [0] * 4, [-1] * 4], tf.int64)
    times, steps = Times(tf.constant([60, -1, 5, 5], tf.int64), history), Steps.pack(mask, mask)
    assert times.ages(steps).numpy().tolist() == [50, 30, 0, -1, -1, -1, -1]
    assert times.since_previous(steps).numpy().tolist() == [-1, 20, 40, -1, 4, -1, -1]
    assert times.until_next(steps).numpy().tolist() == [20, 40, 0, 4, -1, -1, -1]
    assert times.since_last(steps).numpy().tolist() == [0, -1, -1, -1]


@pytest.mark.parametrize("model", TIME_AWARE, ids=lambda model: model.registered_name)
def test_only_elapsed_times_count_and_absent_ones_are_ignored_whole(model, schema):
    model = new(model, schema)
    times = np.array([-DAY, 0, 60, 3500])
    scores = model(request(times))
    assert_differ(scores, model(request(times - [DAY, DAY, 0, 0] - 700)))
    assert_same(scores, model(request(times + 7 * DAY, NOW + HOUR + 7 * DAY)))
    absent, copied = request(times), request(times)
    absent["history_times"][:], copied["history_times"][0, 0] = -1, -1
    assert_same(model(absent), model(copied))


def test_positions_are_not_taken_for_seconds(log):
    sessions = log[:1200].assign(position=log.index[:1200] % 24).drop(columns="timestamp")
    model = new(ta.models.TLSTM, ta.Events(sessions, time="position").split()[0].schema)
    assert_same(model(request([0, 1, 2])), model(request([0, 10, 200])))


class TestDIEN:
    def loss(self, lengths, width):
        states, clicks = np.random.default_rng(0).normal(size=(2, len(lengths), 9, 3)).astype("f")
        mask = tf.sequence_mask(lengths, width)
        layer = NextClickLoss(2.0)
        layer(
            Steps.pack(states[:, :width], mask),
            tf.boolean_mask(clicks[:, :width], mask),
            training=True,
        )
        return float(sum(layer.losses)), states, clicks

    def test_the_auxiliary_loss_by_hand(self):
        loss, h, x = self.loss([2, 2], width=2)
        terms = [log_expit(h[n, 0] @ x[n, 1]) + log_expit(-h[n, 0] @ x[1 - n, 0]) for n in (0, 1)]
        assert loss == pytest.approx(-2 * np.mean(terms), rel=1e-5)

    def test_short_histories_and_padding_add_no_loss(self):
        assert self.loss([0, 1], width=3)[0] == self.loss([0, 0], width=1)[0] == 0
        assert self.loss([2, 5], width=5)[0] == self.loss([2, 5], width=9)[0] > 0

    def test_the_loss_is_added_in_training_only(self, schema):
        model = new(ta.models.DIEN, schema, regularization=0, user_dropout=0)
        model(request([0, 1, 2]), training=True)
        assert sum(model.losses) > 0.5
        model(request([0, 1, 2]))
        assert not model.losses

    def test_the_weights_of_the_real_steps_add_up_to_one(self, schema):
        found = weights(new(ta.models.DIEN, schema), request([0, 1, 2], padding=2))["history"]
        assert found[:3].sum() == pytest.approx(1)
        assert not found[3:].any()


class TestDSIN:
    @pytest.mark.parametrize(
        ("minutes", "sessions"),
        [([0, 5, 50], [0, 0, 1]), ([0, 30, 61], [0, 0, 1]), ([0, 25, 50], [0, 0, 0])],
    )
    def test_a_gap_of_over_half_an_hour_ends_a_session(self, schema, minutes, sessions):
        found = weights(new(ta.models.DSIN, schema), request(60 * np.array(minutes)))
        together = np.equal.outer(sessions, sessions)
        assert np.array_equal(found["history_within"][:, 0] > 0, together)
        assert found["history"].sum() == pytest.approx(1)

    def test_without_times_five_clicks_are_a_session(self, schema):
        inputs = request(range(7))
        inputs["history_times"][:] = -1
        within = weights(new(ta.models.DSIN, schema), inputs)["history_within"]
        assert np.count_nonzero(within[:, 0], axis=1).tolist() == [2, 2, 5, 5, 5, 5, 5]

    @pytest.mark.slow
    def test_the_export_cuts_the_same_sessions(self, schema, tmp_path):
        model = new(ta.models.DSIN, schema)
        ids = schema.items.ids
        with ta.serving.Server(ta.publish(model, tmp_path).parent, "dsin", port=0) as server:
            client = ta.serving.Client(server.address, "dsin")

            def ask(*minutes):
                times = [NOW + 60 * minute for minute in minutes]
                return client.rank(history=ids[:3], history_times=times, candidates=[ids[18]])

            inputs = request([0, 300, 3000])
            inputs["history_labels"][:] = -1
            assert_same(ask(0, 5, 50), model(inputs)[0])
            assert_same(ask(0, 5, 50), ask(0, 29, 600))
            assert_differ(ask(0, 5, 50), ask(0, 45, 50))


class TestSLiRec:
    def test_an_hour_later_is_not_a_month_later(self, schema):
        model = new(ta.models.SLiRec, schema)
        soon, late = (request([0, 60], NOW + wait) for wait in (HOUR, 30 * DAY))
        assert_differ(model(soon), model(late))
        assert_differ(*(weights(model, inputs)["long_term_share"] for inputs in (soon, late)))

    def test_alpha_is_the_share_of_the_short_term(self, schema):
        found = weights(new(ta.models.SLiRec, schema, alpha=0.8), request([0, 60, 90]))
        assert found["long_term_share"] == pytest.approx(0.2)
        assert_allclose(
            found["history"], 0.8 * found["history_short"] + 0.2 * found["history_long"], 1e-5
        )

    def test_with_alpha_one_it_is_tc_seqrec(self, schema):
        fixed = new(ta.models.SLiRec, schema, alpha=1)
        short = new(ta.models.SLiRec, schema, variant="tc-seqrec")
        for ours, theirs in zip(short.layers, fixed.layers, strict=False):
            ours.set_weights(theirs.get_weights())
        assert_same(fixed(request([0, 60, 90])), short(request([0, 60, 90])))


def test_a_graph_with_fixed_shapes_gives_the_same_scores(parts):
    """Known shapes let the graph optimiser fold more, and it has misjudged lengths before."""
    inputs, _ = next(parts[0].batches(40))
    for model in (ta.models.BST(parts[0].schema, blocks=2), ta.models.ATRank(parts[0].schema)):
        assert_same(model(inputs), tf.function(model)(inputs))


def test_rrn_does_not_see_the_order_within_a_day(schema):
    model = new(ta.models.RRN, schema)
    inputs = request([0, 60, DAY])
    assert_same(model(inputs), model(inputs | {"history": inputs["history"][:, [1, 0, 2]]}))
    assert_differ(model(inputs), model(inputs | {"history": inputs["history"][:, [2, 1, 0]]}))


def test_dstn_takes_a_feeds_context_from_the_last_minutes(schema):
    inputs = request([0, 2990, 3000, 3500])
    inputs["history_labels"][0, 2] = 0
    found = weights(new(ta.models.DSTN, schema), inputs)
    assert (found["history_context"] > 0).tolist() == [False, False, True, True]
    assert found["history"].all()


def test_rows_without_a_time_are_asked_as_a_request_without_one(log):
    estimator = ta.Estimator("t-lstm", epochs=1).fit(log[:1200])
    past = log[log["user_id"] == "u3"]
    rows = pd.DataFrame({"user_id": ["u3"], "item_id": ["5"]})
    alone, with_others = (estimator.predict(rows, history)["score"] for history in (past, log))
    assert_same(alone, with_others)
    just_after = rows.assign(timestamp=past["timestamp"].max() + 1)
    assert_differ(alone, estimator.predict(just_after, past)["score"])
