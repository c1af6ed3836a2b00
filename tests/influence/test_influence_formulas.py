"""The models against their formulas, worked out for one sample at a time in NumPy."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

import tfattnrec as ta
from tfattnrec.models.social.dual_graphs import Arms
from tfattnrec.testing import needed_by, synthetic_friends
from tfattnrec.testing.checks import assert_differ, assert_same

DAY = 86_400


def batch(kind, log, **settings):
    events = ta.Events(log, task=kind.task_name, **needed_by(kind, log) | settings)
    train, _, test = events.split()
    inputs, _ = next(test.batches(len(test)))
    inputs.pop("first_request", None)
    return train.schema, inputs


def dense(layer, inputs):
    return inputs @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def additive(layer, query, keys, activation):
    hidden = activation(dense(layer.of_key, keys) + dense(layer.of_query, query))
    return softmax(dense(layer.to_score, hidden)[:, 0])


def relu(values):
    return np.maximum(values, 0)


def linked(links, row):
    owners, others, times = links.arrays()
    return others[owners == row], times[owners == row]


def own_part(model, inputs):
    """The scores of a list model, less its popularity."""
    return model(inputs) - model.counting.kernel[0] * model.popularity(inputs["candidates"])


def test_mosan(small_log, stirred):
    schema, inputs = batch(ta.models.MoSAN, small_log)
    model = stirred(ta.models.MoSAN, schema)
    sizes = set()
    for group, item, score in zip(
        inputs["user"], inputs["candidates"], own_part(model, inputs), strict=True
    ):
        rows, _ = linked(schema.groups, group)
        u, c = (each.joined(rows, "member").numpy() for each in (model.embeddings, model.contexts))
        views = []
        for member in range(len(rows)):
            others = np.delete(u, member, axis=0) if len(rows) > 1 else u
            views.append(additive(model.attention, 2 * c[member], 2 * others, relu) @ others)
        assert_same(score, model.item_vectors(item).numpy() @ np.sum(views, axis=0), 1e-5)
        sizes.add(len(rows))
    assert sizes >= {1, 3, 4}


@pytest.mark.parametrize(
    ("combine", "rule"), {"mean": np.mean, "least-misery": np.min, "most-pleasure": np.max}.items()
)
def test_the_fixed_rules(small_log, stirred, combine, rule):
    schema, inputs = batch(ta.models.GroupMF, small_log)
    model = stirred(ta.models.GroupMF, schema, combine=combine)
    for group, item, score in zip(
        inputs["user"], inputs["candidates"], own_part(model, inputs), strict=True
    ):
        members = model.embeddings.joined(linked(schema.groups, group)[0], "member").numpy()
        assert_same(score, rule(members @ model.embeddings.joined(item, "item").numpy()[0]), 1e-5)


def test_dgrec(small_log, stirred):
    schema, inputs = batch(ta.models.DGRec, small_log)
    model = stirred(ta.models.DGRec, schema, session_days=1, session_length=3)

    def state(items, times):
        session = items[times > times.max() - DAY][-3:]
        return tf.keras.layers.RNN(model.lstm.cell)(2 * model.item_vectors(session[None]))[
            0
        ].numpy()

    def friends(user):
        return [
            f for f in linked(schema.friends, user)[0] if len(linked(schema.interactions, f)[0])
        ]

    def interests(friend):
        items, times = linked(schema.interactions, friend)
        long_term = 2 * model.embeddings.joined(tf.constant([friend]), "user")[0]
        order = np.argsort(times)
        return relu(dense(model.of_friend, np.append(long_term, state(items[order], times[order]))))

    def attended(layer, node, others):
        nodes = np.array([node, *others])
        return dense(model.graph_layers[layer], softmax(nodes @ node) @ nodes)

    def first_layer(user, node):
        return relu(attended(0, node, map(interests, friends(user))))

    scores = own_part(model, inputs)
    for row, user in enumerate(inputs["user"][:6]):
        clicked = inputs["history_labels"][row] == 1
        own = state(inputs["history"][row][clicked], inputs["history_times"][row][clicked])
        of_friends = [first_layer(friend, interests(friend)) for friend in friends(user)]
        social = attended(1, first_layer(user, own), of_friends)
        item = model.item_vectors(inputs["candidates"][row]).numpy()
        assert_same(scores[row], item @ dense(model.to_items, np.append(own, social)), 1e-5)
    assert max(len(friends(user)) for user in inputs["user"][:6]) > 1


def test_danser(small_log, stirred):
    log = small_log.assign(rating=small_log["dwell"]).drop_duplicates(["user_id", "item_id"])
    schema, inputs = batch(ta.models.DANSER, log, friends=synthetic_friends(log))
    model = stirred(ta.models.DANSER, schema, list_length=50, neighbours=20, biases=False)
    graphs, fuse = model.graphs, model.graphs.fuse
    users, items, _ = schema.interactions.arrays()
    p, q = (
        dense(graphs.project[scope], model.tables.joined(tf.range(40), scope).numpy())
        for scope in ("user", "item")
    )

    def networks(scope, static, dynamic):
        side = graphs.sides[scope]
        for values, transform, layer in zip(
            (static, dynamic), side.transform, side.attention, strict=True
        ):
            keys = dense(transform, np.array(values))
            scores = (dense(layer.of_key, keys) + dense(layer.of_query, keys[0]))[:, 0]
            yield softmax(np.maximum(scores, 0.2 * scores)) @ keys

    def largest(products):
        return products.max(axis=0) if len(products) else np.zeros(products.shape[1])

    found = model.encode(model.completed(inputs))[0].fused[:, 0]
    for user, item, rating in list(zip(inputs["user"], inputs["item"], found, strict=True))[:6]:
        people = [user, *linked(schema.friends, user)[0]]
        things = [item, *filter(None, graphs.related(item[None], tf.constant([-1]), 20)[0].numpy())]
        of_user = networks(
            "user", p[people], [largest(q[items[users == v]] * q[item]) for v in people]
        )
        of_item = [
            *networks("item", q[things], [largest(p[users[items == j]] * p[user]) for j in things])
        ]
        arms = np.float32([first * second for first in of_user for second in of_item])
        outputs = [
            dense(fuse.output_layer, np.tanh(tower(arm[None] - 1)))[0, 0]
            for tower, arm in zip(fuse.towers, arms, strict=True)
        ]
        heads = dense(fuse.policy, np.concatenate([p[user], q[item], p[user] * q[item]]))
        assert len(things) > 2
        assert_same(rating, softmax(heads.reshape(4, 4), axis=1).mean(axis=0) @ outputs, 1e-5)


def test_the_policys_gradient_is_the_expected_one_of_reinforce():
    logits, losses = tf.Variable([[[0.3, -1.0, 0.5, 0.0]]]), np.float32([1.0, 4.0, 0.5, 2.0])
    with tf.GradientTape() as tape:
        loss = Arms(None, None, tf.nn.softmax(logits), {}).policy_loss(losses[None, None])
    chances = softmax(logits[0, 0])
    of_each_draw = losses[:, None] * (np.eye(4) - chances)  # loss_a times the gradient of log pi_a
    assert_same(tape.gradient(loss, logits)[0, 0], chances @ of_each_draw)
    assert loss == 0


def test_multimodal_fusion(small_log, stirred):
    item = small_log["item_id"].astype(int)
    log = small_log.assign(
        price=small_log["price"].mask(item < 6), look=small_log["look"].mask(item % 3 == 0)
    )
    schema, inputs = batch(ta.models.MultimodalFusion, log, item_features=["price", "look"])
    model = stirred(ta.models.MultimodalFusion, schema)
    inputs = {name: x[:1] for name, x in inputs.items()} | {
        "candidates": schema.items.rows(list("0167"))[None]
    }
    user = model.embeddings.joined(inputs["user"], "user")[0].numpy()
    own, *fields = (
        x.numpy() for x in model.embeddings.look_up(inputs["candidates"][0], "item").values()
    )
    z = np.stack(
        [np.tanh(dense(*each)) for each in zip(model.encoders, fields, strict=True)], axis=1
    )
    both = additive(model.attention, 2 * user, 2 * z[3], np.tanh)
    weights = np.array([[0, 0], [0, 1], [1, 0], both])
    assert_same(model(inputs, return_attention=True)[1]["modalities"][0], weights)
    assert_same(
        own_part(model, inputs)[0], (own + np.einsum("nm,nmd->nd", weights, z)) @ user, 1e-5
    )


class TestDADM:
    def test_it_mixes_the_probabilities_of_the_days_that_have_events(self, small_log, stirred):
        schema, inputs = batch(ta.models.DADM, small_log)
        model = stirred(ta.models.DADM, schema, days=5, state_dim=4)
        mixed, attention = model(inputs, return_attention=True)
        alone = [
            model(inputs | {"sources": np.tile(day, [len(mixed), 1])})
            for day in np.eye(5, dtype="i4")
        ]
        assert attention["days"].numpy().any(axis=(0, 1)).tolist() == [True] * 3 + [False] * 2
        assert_same(mixed, np.sum(attention["days"] * np.stack(alone, axis=-1), axis=-1))
        assert_differ(*alone[:2])
        counted = model.offset(model.request(inputs, training=False))
        assert_same(model(inputs | {"sources": np.zeros((len(mixed), 5), "i4")}), expit(counted))

    def test_at_a_warm_start_networks_move_back_and_timeliness_stays(self, small_log, stirred):
        titles = pd.DataFrame({"item_id": range(12), "title": ["a b", "b c d"] * 6})
        settings = {"items": titles, "item_features": "title:text"}
        later = small_log.assign(timestamp=small_log["timestamp"] + 2 * DAY)
        old = stirred(ta.models.DADM, batch(ta.models.DADM, small_log, **settings)[0], days=4)
        new = ta.models.DADM(batch(ta.models.DADM, later, **settings)[0], embedding_dim=4, days=4)
        new.warm_start(old)

        def by_day(model):
            filters = np.stack(np.split(model.convolutions[0].weights[0], 4, axis=-1))
            return model.hidden.kernel.numpy(), model.mix.speciality.kernel.numpy(), filters

        for moved, before in zip(by_day(new), by_day(old), strict=True):
            assert_same(moved, before[[0, 0, 0, 1]])
        assert_same(new.mix.timeliness.kernel, old.mix.timeliness.kernel)
