"""What counting gives a model, against numbers worked out by hand."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.schema import FIRST_ID, UNKNOWN
from tfattnrec.tasks.candidates.priors import ItemPrior, activity


def schema_of(label):
    """Half of the training events are clicks. Items a and b have one each, from unlike ratings."""
    ratings = {"a": [4, 1], "b": [5, 3], "c": [4, 4], "d": [3, 3]}
    rows = [(item, rating) for item, values in ratings.items() for rating in values]
    log = pd.DataFrame([*rows, *rows[:4]], columns=["item_id", "rating"])
    log = log.assign(user_id=1, timestamp=range(12), label=log["rating"] >= 4)
    events = ta.Events(log[:8], validation=log[8:10], test=log[10:], label=label, history_length=4)
    return events.split()[0].schema


def lifts(schema):
    return ItemPrior(schema)(tf.constant([[*range(FIRST_ID, FIRST_ID + 4), UNKNOWN]]), None)[
        0, :, 0
    ]


def test_an_items_lift_is_its_smoothed_log_odds():
    """Eight pseudo-events add four clicks and four non-clicks."""
    expected = np.log([5 / 5, 5 / 5, 6 / 4, 4 / 6, 4 / 4])
    assert lifts(schema_of("label")).numpy() == pytest.approx(expected, abs=1e-6)


def test_ratings_tell_apart_items_whose_labels_are_alike():
    grades = np.array([[32, 17], [39, 25], [32, 32], [25, 25]])
    excess = (grades - grades.mean()).sum(axis=1) / (2 + 8) * np.pi / 3**0.5 / grades.std()
    expected = (np.log([1, 1, 6 / 4, 4 / 6]) + excess) / 2
    assert lifts(schema_of("rating>=4")).numpy() == pytest.approx([*expected, 0], abs=1e-4)


def test_click_rates_cover_the_newest_events_and_need_labels():
    clicked = tf.constant([[1, 1, 1, 0, 0, 1, 0]] * 2) == 1
    skipped = tf.constant([[0, 0, 0, 1, 1, 0, 0], [0] * 7]) == 1
    known, unknown = activity(clicked, skipped, tf.constant([True, False]), schema_of("label"))
    assert known[:4].numpy() == pytest.approx(np.log([2 / 1, 2 / 3, 3 / 3, 3 / 3]), abs=1e-6)
    assert known[4:].numpy() == pytest.approx([np.log(5) / 4, np.log(3) / 4, 1])
    assert unknown.numpy() == pytest.approx([0, 0, 0, 0, np.log(5) / 4, 0, 0])
