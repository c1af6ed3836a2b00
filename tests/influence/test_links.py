"""Tables of friends and members, and the neighbours that are taken from them."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.data import links as links_module
from tfattnrec.models.social.related_items import related_items
from tfattnrec.schema import ALWAYS, Links
from tfattnrec.tasks.neighbours import Neighbours
from tfattnrec.testing import synthetic_friends, synthetic_members

NOW = tf.constant([-1], tf.int64)


def named(links, owners, others):
    first, second, _ = links.arrays()
    return sorted(zip(owners.id_array()[first - 2], others.id_array()[second - 2], strict=True))


def test_repeats_self_links_and_the_order_of_rows_do_not_matter(small_log, tmp_path):
    clean = pd.DataFrame({"user_id": ["u1", "u1", "007"], "friend_id": ["u2", "007", "u1"]})
    (tmp_path / "friends.csv").write_text(
        "\ufeffWho follows whom\r\n"
        "Friend_ID;User_ID\r\nu1; 007\r\nu1;u1\r\n007;u1\r\nu2;u1\r\nu2;u1\r\n"
    )
    first, second = (
        ta.Events(small_log, friends=each).survey for each in (clean, tmp_path / "friends.csv")
    )
    assert first.friends == second.friends
    assert named(first.friends, first.users, first.users) == sorted(map(tuple, clean.to_numpy()))
    assert "There are 3 links to friends, and 29 users have none." in first.describe()


def test_groups_and_people_may_share_ids_and_users_describe_the_people():
    log = pd.DataFrame({"group_id": np.arange(60) % 3, "item_id": np.arange(60) % 7})
    members = pd.DataFrame({"group_id": [0, 0, 1, 2, 9], "user_id": [1, 2, 2, 0, 5]})
    people = pd.DataFrame({"user_id": [1, 2, 8], "topics": [[0.1, 0.9], [0.5, 0.5], [1.0, 0.0]]})
    own = pd.DataFrame({"user_id": [1, 1, 7], "item_id": [50, 51, 50]})
    schema = (
        ta.Events(log, members=members, users=people, member_events=own).split("pairwise")[0].schema
    )
    assert schema.members.ids == ("0", "1", "2", "5", "7", "8")
    assert [(f.column, f.kind) for f in schema.of("member")[1:]] == [("topics", "vector")]
    of_group = dict(zip(schema.users.ids, schema.users.events, strict=True))
    assert schema.members.events == (
        of_group["2"],
        of_group["0"] + 2,
        of_group["0"] + of_group["1"],
        0,
        1,
        0,
    )


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"friends": {"user_id": ["u1"], "pal": ["u2"]}}, "Name another with --friend"),
        ({"friends": {"user_id": ["x"], "friend_id": ["y"]}}, "lists none of the log's values"),
        ({"friends": {"user_id": ["u1"], "friend_id": [None]}}, "row 0, column 'friend_id'"),
        ({"friends": {"user_id": [], "friend_id": []}}, "a header but no rows"),
        ({"members": {"user_id": ["u1"], "who": ["a"]}}, "Name another with --member"),
        ({"members": {"group_id": ["g"], "user_id": ["u1"]}}, "lists none of the log's values"),
        (
            {"friends": {"user_id": ["u1"], "friend_id": ["x2"]}},
            "in column 'friend_id', lists none",
        ),
        ({"friends": {"user_id": ["u1"], "friend_id": ["u2"], "timestamp": 2e9}}, "newer than the"),
        ({"members": {"user_id": ["u1"], "member_id": ["a, b"]}}, "Give each member a row"),
        ({"member_events": {"user_id": ["u1"], "item_id": [1]}}, "needs --members"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(small_log, tables, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Events(small_log, **{key: pd.DataFrame(columns) for key, columns in tables.items()})


def test_a_cell_may_list_people_and_a_member_counts_from_the_events_own_second():
    outings = pd.DataFrame(
        {"group_id": range(20), "item_id": np.arange(20) % 4, "timestamp": range(20)}
    )
    train, _, test = ta.Events(outings, members=outings.assign(user_id="ann|bo")).split("pairwise")
    assert train.schema.members.ids == ("ann", "bo")
    model = ta.models.MoSAN(train.schema)
    for part in (train, test):
        assert np.count_nonzero(model.completed(next(part.batches(20))[0])["sources"]) == 2 * len(
            part
        )


def test_too_many_links_are_refused(small_log, monkeypatch):
    monkeypatch.setattr(links_module, "MAX_LINKS", 10)
    with pytest.raises(ta.InputError, match="more than the limit of 10 rows"):
        ta.Events(small_log, friends=synthetic_friends(small_log))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("dgrec", {}, "Give it with --friends"),
        ("agr", {}, "mosan needs a table of who is in which group"),
        ("multimodal-fusion", {}, "features of the items"),
        ("multimodal-fusion", {"item_features": "price", "modalities": "prize"}, "mean 'price'"),
        ("dadm", {"time": "none"}, "the time of each event"),
        ("dadm", {"day_hours": 240}, "needs two days"),
        ("deepconn", {"label": "dwell"}, "no column 'text'"),
    ],
)
def test_a_model_says_what_it_lacks(small_log, model, settings, message):
    with pytest.raises(ta.InputError, match=message):
        ta.Estimator(model, **settings).fit(small_log)


def test_a_log_without_times_excludes_what_earlier_parts_hold(small_log):
    log = small_log[["user_id", "item_id"]].drop_duplicates()
    train, _, test = ta.Events(log, members=synthetic_members(log)).split("pairwise")
    trained, _ = next(train.batches(len(train)))
    tested, _ = next(test.batches(len(test)))
    assert not trained["history_length"].any()
    for user, history, length in zip(
        *map(tested.get, ("user", "history", "history_length")), strict=True
    ):
        assert {*trained["candidates"][trained["user"] == user, 0]} <= {*history[:length]}


class TestNeighbours:
    star = Links.of([2] * 20 + [3], [*range(10, 30), 7], [*range(100, 120), ALWAYS])

    def test_only_strictly_earlier_links_are_seen(self):
        rows, times = tf.constant([2, 2, 2, 3, 4, -1]), tf.constant([103, 100, -1, 0, -1, -1])
        others, _ = Neighbours(self.star).newest(rows, times, 4)
        expected = [[0, 10, 11, 12], [0] * 4, [26, 27, 28, 29], [0, 0, 0, 7], [0] * 4, [0] * 4]
        assert others.numpy().tolist() == expected
        assert np.array_equal(np.sort(Neighbours(self.star)(rows, times, 4)), expected)

    def test_training_draws_evenly_without_repeats_and_by_the_seed(self):
        def drawn(seed):
            tf.random.set_seed(seed)
            return Neighbours(self.star)(tf.fill([4000], 2), tf.fill([4000], 110), 3, training=True)

        rows = drawn(0).numpy()
        assert (np.diff(np.sort(rows)) > 0).all()
        assert np.bincount(rows.ravel())[10:] == pytest.approx([1200] * 10, rel=0.1)
        assert np.array_equal(drawn(0), rows)
        assert not np.array_equal(drawn(1), rows)

    def test_no_op_gives_a_tensor_as_large_as_the_graph(self):
        size = 10_007
        layer = Neighbours(Links.of(np.arange(size) // 5, np.arange(size), np.arange(size)))
        traced = tf.function(lambda rows: layer(rows, NOW, 3, training=True))
        ops = traced.get_concrete_function(tf.constant([5])).graph.get_operations()
        large = {op.type for op in ops for x in op.outputs if (x.shape.num_elements() or 0) > size}
        assert large <= {"Placeholder", "Reshape"}  # Neither copies.
        assert large


def test_related_items_share_the_most_users():
    users_of = {2: "abcd", 3: "abc", 4: "abe", 5: "ab", 6: "dxy"}
    pairs = [(ord(user), item) for item, users in users_of.items() for user in users] * 2
    clicks = Links.of(*zip(*pairs, strict=True), [0] * len(pairs))
    links = related_items(clicks, count=1, min_users=3, min_common=2)
    assert [each.tolist() for each in links.arrays()[:2]] == [[2, 3, 4], [3, 2, 3]]
