"""Each model finds the one who decides, and names them."""

import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta

pytestmark = pytest.mark.slow

START, DAY, TASTES, ITEMS = 1_700_000_000, 86_400, 8, 40


def of_taste(rng, tastes):
    return tastes + TASTES * rng.integers(ITEMS // TASTES, size=np.shape(tastes))


def with_twin(model, log, **settings):
    return [ta.Estimator(model, **settings, **x).fit(log) for x in ({}, {"attention": "none"})]


def strongest(explanation, kind, key="attention"):
    return max(explanation[kind], key=lambda row: row[key])["name"]


def following(rng, users, stars, others):
    """Each user follows one of the stars, who are the first people, and three of the others."""
    friends = np.column_stack(
        [rng.integers(stars, size=users), rng.integers(stars, stars + others, size=(users, 3))]
    )
    table = {"user_id": np.repeat([f"u{n}" for n in range(users)], 4), "friend_id": friends.ravel()}
    return friends, pd.DataFrame(table)


def test_dgrec_finds_the_friend_whom_a_user_copies():
    rng, users = np.random.default_rng(0), 3000
    friends, table = following(rng, users, 16, 48)
    people = np.arange(64).repeat(6)
    early = {"user_id": people, "item_id": of_taste(rng, people % TASTES), "timestamp": START}
    copied = np.column_stack([np.full(users, ITEMS), of_taste(rng, friends[:, 0] % TASTES)])
    late = {
        "user_id": table["user_id"][::2],
        "item_id": copied.ravel(),
        "timestamp": START + 1 + np.arange(2 * users),
    }
    log = pd.concat(map(pd.DataFrame, (early, late)))
    settings = {
        "k": 5,
        "embedding_dim": 32,
        "sampled_friends": 4,
        "learning_rate": 0.01,
        "epochs": 8,
    }
    model = ta.Estimator("dgrec", friends=table, **settings).fit(log)
    assert model.metrics["test"]["hit_rate@5"] > 0.9  # Without friends, it is 1 in 8.
    for user in range(users - 10, users):
        why = model.explain([ITEMS], copied[user, 1], user=f"u{user}")
        assert (
            strongest(why, "friends")
            == strongest(why, "friends", "effect")
            == str(friends[user, 0])
        )


@pytest.mark.parametrize("task", ["rating", "ranking"])
def test_danser_finds_the_friend_whose_taste_a_user_shares(task):
    rng, users = np.random.default_rng(0), 6000
    friends, table = following(rng, users, 16, 48)
    people = np.arange(64).repeat(8)
    who = np.append(people, friends[:, 0])
    items = rng.integers(8, size=len(who))
    log = pd.DataFrame(
        {
            "user_id": [*people, *table["user_id"][::4]],
            "item_id": items,
            "label": items % 4 <= who % 4 - 1,
        }
    )
    log = log.assign(timestamp=START + log.index, rating=1 + 4 * log["label"])
    model = ta.Estimator("danser", task=task, learning_rate=0.01, epochs=10, patience=10)
    own = model.fit(log, friends=table).metrics["test"]
    assert own["rmse"] < 1 if task == "rating" else own["auc"] > 0.95  # Else 1.58 and 0.83.
    found = []
    for user in range(users - 20, users):
        why = model.explain(item=1, user=f"u{user}")
        found.append(strongest(why, "friends", "static") == str(friends[user, 0]))
    assert np.mean(found) > 0.8


def test_mosan_finds_the_member_who_decides_in_groups_that_it_never_saw():
    """A leader of one group is a follower where someone of a higher rank is there."""
    rng, groups = np.random.default_rng(0), 6000
    people = np.argsort(rng.random((groups, 48)), axis=1)[:, :4]
    leaders = people.max(axis=1)
    log = pd.DataFrame({"group_id": range(groups), "item_id": of_taste(rng, leaders % TASTES)})
    members = pd.DataFrame({"group_id": log["group_id"].repeat(4), "user_id": people.ravel()})
    model, twin = with_twin("mosan", log, members=members, k=5, id_dropout=0)
    assert model.metrics["test"]["hit_rate@5"] > max(0.9, twin.metrics["test"]["hit_rate@5"])
    for group in ([3, 40, 12, 9], [47, 30, 2], [20, 1, 5, 35, 11]):
        assert strongest(model.explain(item=0, members=group), "members") == str(max(group))
        assert int(model.recommend(members=group, k=1)["item"][0]) % TASTES == max(group) % TASTES


def test_dadm_finds_the_day_that_is_like_today():
    """Editors pick by a word of the title, and the word of five days ago is back."""
    rng, each = np.random.default_rng(0), 1200
    day, word = np.arange(8).repeat(each), rng.integers(6, size=8 * each)
    log = pd.DataFrame(
        {
            "item_id": range(len(day)),
            "timestamp": START + DAY * day,
            "title": [f"news of topic{n} and w{rng.integers(30)}" for n in word],
            "label": word == np.array([0, 1, 2, 3, 4, 1, 1, 1])[day],
        }
    )
    settings = {"item_features": "title:text", "split": (0.75, 0.125, 0.125), "days": 5}
    model, twin = with_twin("dadm", log, **settings)
    assert model.metrics["test"]["auc"] > 0.99
    assert model.metrics["test"]["log_loss"] < twin.metrics["test"]["log_loss"] / 2
    why = model.explain(item="new", item_features={"new": {"title": "More of topic1."}})
    assert why["score"] > 0.8
    assert strongest(why, "days") == str(pd.Timestamp(START + DAY, unit="s").date())


def test_multimodal_fusion_finds_the_modality_that_a_user_goes_by():
    rng, items, users = np.random.default_rng(0), 1500, np.arange(64).repeat(150)
    kinds = rng.integers(4, size=(2, items))
    table = pd.DataFrame(
        {
            name: list(np.eye(4)[kind] + 0.01)
            for name, kind in zip(("sound", "look"), kinds, strict=True)
        }
    )
    chosen = [rng.choice(np.flatnonzero(kinds[user % 2] == user // 2 % 4)) for user in users]
    log = pd.DataFrame({"user_id": users, "item_id": chosen}).drop_duplicates()
    settings = {"items": table.assign(item_id=range(items)), "regularization": 0.05}
    model = ta.Estimator("multimodal-fusion", **settings).fit(log)
    found = []
    for user in range(16):
        best = model.recommend(user=user, k=20)["item"].astype(int)
        assert (kinds[user % 2][best] == user // 2 % 4).all()
        found.append(strongest(model.explain(item=best[0], user=user), "modalities", "effect"))
    assert found == ["sound", "look"] * 8
