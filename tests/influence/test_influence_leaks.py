"""Each test changes what a sample must not see, and then something alike that it may."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.data.log import ALONE
from tfattnrec.schema import Links
from tfattnrec.tasks.warm_start import continued
from tfattnrec.testing import needed_by, synthetic_friends

DAY = 86_400


def with_link(model, kind, owner, other, time):
    links = Links.of(*map(np.append, getattr(model.schema, kind).arrays(), (owner, other, time)))
    return model.with_schema(model.schema.model_copy(update={kind: links}))


def middle_sample(samples):
    inputs, _ = next(samples.batches(len(samples)))
    row = np.argsort(inputs["time"])[len(samples) // 2]
    return {name: values[row : row + 1] for name, values in inputs.items()}


@pytest.fixture(scope="module")
def chain(small_log):
    """Each user follows the next."""
    users = small_log["user_id"].unique()
    return pd.DataFrame({"user_id": users, "friend_id": np.roll(users, -1)})


@pytest.mark.parametrize(
    ("kind", "hops"), [(ta.models.DGRec, 1), (ta.models.DGRec, 2), (ta.models.DANSERRanking, 1)]
)
def test_a_friends_click_counts_only_if_it_is_earlier(small_log, chain, stirred, kind, hops):
    train, _, _ = ta.Events(small_log.assign(label=1), label="none", friends=chain).split(
        kind.task_name
    )
    model, sample = stirred(kind, train.schema), middle_sample(train)
    friend, (now,) = sample["user"], sample["time"]
    for _ in range(hops):
        owners, others, _ = train.schema.friends.arrays()
        friend = others[owners == friend]
    later, simultaneous, earlier = (
        with_link(model, "interactions", friend, 5, time)(sample)
        for time in (now + 60, now, now - 1)
    )
    assert [np.array_equal(x, model(sample)) for x in (later, simultaneous, earlier)] == [1, 1, 0]


def test_a_friendship_counts_only_from_its_time(small_log, chain, stirred):
    start = int(small_log["timestamp"].median())
    train, _, _ = ta.Events(small_log, friends=chain.assign(timestamp=start)).split("next-item")
    inputs, _ = next(train.batches(len(train)))
    has_friends = np.any(
        stirred(ta.models.DGRec, train.schema).completed(inputs)["sources"], axis=1
    )
    assert not has_friends[inputs["time"] <= start].any()
    assert has_friends[inputs["time"] > start].mean() > 0.8


def test_a_rating_has_no_friend_from_after_the_training_part(small_log, chain):
    made = np.where(chain.index < 5, 10**9, small_log["timestamp"].max())
    events = ta.Events(
        small_log, task="rating", label="dwell", friends=chain.assign(timestamp=made)
    )
    assert len(events.split()[2].schema.friends.arrays()[0]) == 5


def test_a_warm_start_keeps_the_earlier_clicks(small_log, chain):
    later = small_log[:200].assign(timestamp=small_log["timestamp"][:200] + 10 * DAY)
    old, new = (
        ta.Events(log, friends=chain).split("next-item")[0].schema for log in (small_log, later)
    )
    times = [schema.interactions.arrays()[2] for schema in (continued(new, old), old, new)]
    assert sorted(times[0]) == sorted([*times[1], *times[2]])


def test_no_held_out_event_is_among_the_friends_clicks(small_log, chain):
    train, _, _ = ta.Events(small_log, friends=chain).split("next-item")
    trained = small_log.nsmallest(384, "timestamp").query("label == 1")
    assert sorted(train.schema.interactions.arrays()[2]) == sorted(trained["timestamp"])


@pytest.mark.parametrize("list_length", [1, 3])
def test_a_ratings_own_pair_is_in_neither_of_its_lists(small_log, stirred, list_length):
    """Without times, which would hide it too. No graph holds the pair as anyone else's event."""
    log = small_log.assign(rating=small_log["slot"]).drop_duplicates(["user_id", "item_id"])[::2]
    events = ta.Events(log, task="rating", time="none", friends=synthetic_friends(log))
    train, _, test = events.split()
    model = stirred(ta.models.DANSER, train.schema, graphs="none", list_length=list_length)
    inputs, _ = next(test.batches(8))

    def changes(pair, *link):
        ratings = (
            each.encode(model.completed(pair))[0].fused
            for each in (model, with_link(model, "interactions", *link, 0))
        )
        return not np.array_equal(*ratings)

    for user, item in zip(inputs["user"][:4], inputs["item"], strict=False):
        pair = {"user": tf.constant([user]), "item": tf.constant([item])}
        assert [changes(pair, *link) for link in ((user, item), (user, 1), (1, item))] == [0, 1, 1]


def own_events(samples):
    chunks = pd.concat(block.chunks for block in samples.blocks()).astype(
        {"user": str, "item": str}
    )
    alone = chunks[chunks["user"].str.startswith(ALONE)]
    return {*zip(alone["user"].str[1:], alone["item"], strict=True)}


def test_a_groups_held_out_event_leaves_its_members_own():
    members = pd.DataFrame({"group_id": ["g", "g", "h"], "user_id": ["ann", "bo", "cy"]})
    trips = pd.DataFrame({"group_id": ["g", "h"] * 2, "item_id": ["rome", "oslo", "bern", "bern"]})
    own = [(who, where) for who in ("ann", "bo", "cy") for where in ("rome", "lima", "kiel")]
    events = ta.Events(
        trips,
        validation=pd.DataFrame({"group_id": ["h"], "item_id": ["kiel"]}),
        test=pd.DataFrame({"group_id": ["g"], "item_id": ["lima"]}),
        members=members,
        member_events=pd.DataFrame(own, columns=["user_id", "item_id"]),
    )
    train, *held_out = events.split("pairwise")
    assert own_events(train) == {*own} - {("ann", "lima"), ("bo", "lima"), ("cy", "kiel")}
    assert [len(part) for part in held_out] == [1, 1]
    assert dict(zip(train.schema.items.ids, train.schema.items.events, strict=True))["lima"] == 1
    assert sum(train.schema.items.clicks) == len(trips)
    assert "3 rows that are a member's own, but held out" in events.survey.describe()


def test_members_own_events_end_where_the_held_out_ones_begin():
    trips = pd.DataFrame({"group_id": "g", "item_id": list("abcdefghij"), "timestamp": range(10)})
    own = pd.DataFrame({"user_id": "ann", "item_id": list("xyz"), "timestamp": [7, 8, 50]})
    members = pd.DataFrame({"group_id": ["g"], "user_id": ["ann"]})
    train, _, _ = ta.Events(trips, members=members, member_events=own).split("pairwise")
    assert own_events(train) == {("ann", "x")}


def test_each_day_trains_only_its_own_network_and_the_newest_only_the_attention(small_log, stirred):
    train, _, _ = ta.Events(small_log, **needed_by(ta.models.DADM, small_log)).split()
    model = stirred(ta.models.DADM, train.schema, days=2)
    model.compile()
    inputs, labels = next(train.batches(len(train)))
    ages = (inputs["time"].max() - inputs["time"]) // DAY
    assert ages.max() == 3
    weights = [
        model.hidden.kernel,
        model.mix.speciality.kernel,
        model.embeddings.tables["item_id"].embeddings,
    ]
    for age, network in {0: None, 1: 0, 2: 1, 3: 1}.items():
        batch = {name: values[ages == age] for name, values in inputs.items()}, labels[ages == age]
        with tf.GradientTape() as tape:
            loss = model.compute_loss(tf.nest.map_structure(tf.constant, batch), training=True)
        networks, attention, table = (
            tf.convert_to_tensor(each).numpy()
            for each in tape.gradient(loss, weights, unconnected_gradients="zero")
        )
        assert networks.any(axis=(1, 2)).tolist() == [network == 0, network == 1]
        assert (attention.any(), table.any()) == (age == 0, age > 0)
