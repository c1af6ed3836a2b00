"""A small log whose truth is known."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

CATEGORIES = 4
START = 1_700_000_000

FEATURES: dict[str, Any] = {
    "item_features": ["category", "tags", "price", "look"],
    "user_features": ["age_group"],
    "features": ["device", "battery"],
    "candidate_features": ["slot"],
    "history_features": ["dwell"],
}
"""Settings that use every column of `synthetic_log`, and so every kind and scope of feature."""


def synthetic_log(
    users: int = 300, events: int = 24, items: int = 60, seed: int = 0
) -> pd.DataFrame:
    """Impressions of users who each click mostly in one category, and more often on a phone.

    Users arrive one after another, and every item is equally liked overall. So counting clicks
    does not order a test user's candidates: a model has to read their taste from their history.
    """
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), events)
    item = rng.integers(items, size=len(user))
    taste = rng.integers(CATEGORIES, size=users)
    phone = rng.random(len(user)) < 0.5
    logits = np.where(item % CATEGORIES == taste[user], 2.0, -3.0) + phone
    gaps = rng.integers(1, 600, size=(users, events)).cumsum(axis=1).ravel()
    catalogue = np.random.default_rng(0)
    prices, looks = catalogue.uniform(1, 100, items), catalogue.normal(size=(items, 3))
    return pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in user],
            "item_id": item.astype(str),
            "timestamp": START + 1800 * user + gaps,
            "label": (rng.random(len(user)) < 1 / (1 + np.exp(-logits))).astype(int),
            "category": [f"c{number % CATEGORIES}" for number in item],
            "tags": ["|".join(f"t{k}" for k in (2, 3, 5) if number % k == 0) for number in item],
            "price": prices.round(2)[item],
            "look": ["|".join(f"{value:.3f}" for value in look) for look in looks[item]],
            "age_group": [f"a{number % 3}" for number in user],
            "device": np.where(phone, "phone", "desk"),
            "battery": rng.random(len(user)).round(3),
            "slot": rng.integers(3, size=len(user)),
            "dwell": rng.exponential(10, len(user)).round(1),
        }
    )


def synthetic_friends(log: pd.DataFrame) -> pd.DataFrame:
    """The log's n-th user follows `n % 6` others, so some follow nobody."""
    users = log["user_id"].unique()
    followers = users.repeat(np.arange(len(users)) % 6)
    friends = np.random.default_rng(0).choice(users[: len(users) // 2], len(followers))
    return pd.DataFrame({"user_id": followers, "friend_id": friends})


def synthetic_members(log: pd.DataFrame) -> pd.DataFrame:
    """Takes each of the log's users for a group of 1 to 5, who are in no other."""
    groups = log["user_id"].unique()
    members = pd.DataFrame({"user_id": groups.repeat(1 + np.arange(len(groups)) % 5)})
    return members.assign(member_id=[f"m{number}" for number in members.index])


def needed_by(model: Any, log: pd.DataFrame) -> dict[str, Any]:
    """The settings without which a model's class cannot learn from a synthetic log."""
    makers: dict[str, Callable[[pd.DataFrame], Any]] = {
        "friends": synthetic_friends,
        "members": synthetic_members,
        "item features": lambda _: FEATURES["item_features"],
    }
    return {need.replace(" ", "_"): makers[need](log) for need in model.needs if need in makers}
