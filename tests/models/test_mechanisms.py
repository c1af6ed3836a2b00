"""Each model learns the planted signal that its mechanism is for, and its twin without it lags.

Every user has a short history and then one event to predict. Only those last events are trained on.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from tensorflow import keras

import tfattnrec as ta
from tfattnrec.metrics import group_auc

USERS, START, DAY = 12_000, 1_700_000_000, 86_400
ROWS = np.arange(USERS)


def as_log(history, candidate, label, times=None, clicked=1, **columns):
    """`times` are those of the history and then of the candidate. They default to one a minute."""
    steps = history.shape[1]
    times = 60 * np.arange(steps + 1) if times is None else times

    def column(past, last):
        return np.column_stack([np.broadcast_to(past, history.shape), np.broadcast_to(last, USERS)])

    log = {
        "user_id": column(ROWS[:, None], ROWS),
        "item_id": column(history, candidate),
        "timestamp": START + np.broadcast_to(times, (USERS, steps + 1)),
        "label": column(clicked, label),
        **{name: column(*values) for name, values in columns.items()},
    }
    return pd.DataFrame({name: values.ravel() for name, values in log.items()})


def different_items(rng, steps, items):
    return np.argsort(rng.random((USERS, items)), axis=1)[:, :steps]


def asking_for(rng, wanted, items, **arguments):
    """A candidate is clicked if the history has it at a step where `wanted` [users, steps] holds.

    Of the other candidates, half are at another step and half are new.
    """
    steps = wanted.shape[1]
    drawn, label = different_items(rng, steps + 1, items), ROWS % 2 == 0
    place = np.argmax(rng.random(wanted.shape) + (wanted == label[:, None]), axis=1)
    place[(ROWS % 4 == 1) | (wanted[ROWS, place] != label)] = steps
    return as_log(drawn[:, :steps], drawn[ROWS, place], label, **arguments)


def relevance(rng):
    """Any of eight clicks, a day apart, is wanted again. A narrow mean blurs them."""
    return asking_for(rng, np.ones((USERS, 8), bool), 40, times=DAY * np.arange(9))


def telling_items(rng):
    """Of 16 clicks, only the one with the highest number shows a user's taste."""
    history, candidate = different_items(rng, 16, 48), rng.integers(2, size=USERS)
    return as_log(2 + history, candidate, history.max(axis=1) % 2 == candidate)


def order(rng):
    """Only the newest two of six clicks are wanted again."""
    return asking_for(rng, np.tile(np.arange(6) >= 4, (USERS, 1)), 12)


def time_gaps(rng):
    """The newest clicks are wanted again, as far back as the last pause of days."""
    wanted = np.arange(5) >= rng.integers(1, 4, size=(USERS, 1))
    return asking_for(rng, wanted[:, :4], 8, times=60 * np.arange(5) + 5 * DAY * wanted)


def non_clicks(rng):
    """What a user passed over, they click the second time."""
    return asking_for(rng, np.ones((USERS, 3), bool), 12, clicked=0)


def behaviours(rng):
    """What was put in the cart is bought. What was only viewed is not."""
    in_cart = different_items(rng, 4, 4) < 2
    action = (np.where(in_cart, "cart", "view"), "view")
    return asking_for(rng, in_cart, 8, clicked=0, action=action)


def field_pairs(rng):
    """The item has to go with one field, by no rule that a narrow dot product could follow."""
    item, partner, *others = rng.integers(10, size=(4, USERS))
    columns = {"partner": (0, partner), "second": (0, others[0]), "third": (0, others[1])}
    label = (np.argsort(rng.random((10, 10))) < 5)[item, partner]
    return as_log(np.zeros((USERS, 0), int), item, label, **columns)


@functools.cache
def samples(signal):
    """The schema, and the last events of the training users and of the test users."""
    log = signal(np.random.default_rng(0))
    part = np.digitize(log["user_id"], [USERS - 2000, USERS - 1900])
    train, _, test = ta.Events(
        log[part == 0],
        validation=log[part == 1],
        test=log[part == 2],
        features=log.columns.intersection(["partner", "second", "third"]).tolist(),
        history_features=log.columns.intersection(["action"]).tolist(),
        history_length=16,
    ).split()

    def last_events(part):
        inputs, labels = next(part.batches(len(part)))
        last = inputs["history_length"] == inputs["history_length"].max()
        unwanted = ("first_request", "group", "item_counts")
        return {k: v[last] for k, v in inputs.items() if k not in unwanted}, labels[last]

    return train.schema, last_events(train), last_events(test)


def auc(signal, name, hidden=None, epochs=10, rate=0.01, **options):
    """`hidden` is an input that is unknown, in training and in the test."""
    schema, *parts = samples(signal)
    if hidden:
        parts = [(inputs | {hidden: 0 * inputs[hidden] - 1}, labels) for inputs, labels in parts]
    train, (inputs, labels) = parts
    keras.utils.set_random_seed(0)
    plain = {"embedding_dim": 8, "id_dropout": 0, "user_dropout": 0, "user_embedding": False}
    model = ta.models.get_model(name, "ranking")(schema, **plain | options)
    model.compile(ta.optimizers.RowSparseAdam(rate))
    model.fit(*train, batch_size=200, epochs=epochs, verbose=0)
    return group_auc(labels[:, 0], model(inputs).numpy()[:, 0])


OFF = {"attention": "none"}
CASES = [
    # The signal, the model, what turns its mechanism off, and the settings of both.
    (field_pairs, "afm", OFF, {"embedding_dim": 2, "epochs": 6}),
    (field_pairs, "autoint", OFF, {"blocks": 1, "heads": 1, "head_units": 1}),
    (relevance, "din", OFF, {"epochs": 5}),
    (relevance, "dien", OFF, {}),
    (relevance, "dsin", OFF, {}),
    (relevance, "dstn", OFF, {}),
    (relevance, "atrank", OFF, {"heads": 2, "epochs": 30, "rate": 0.003}),
    (relevance, "sli-rec", OFF, {}),
    (relevance, "sim", OFF, {"epochs": 5}),
    (telling_items, "a2svd", OFF, {"epochs": 3}),
    (telling_items, "lstm-plus-plus", OFF, {"epochs": 2}),
    (telling_items, "narm", OFF, {"epochs": 4}),
    (order, "dien", {"name": "din"}, {"epochs": 20}),
    (order, "lstm", {"name": "asvd"}, {}),
    (time_gaps, "dsin", {"session_gap": 1e9}, {}),
    (time_gaps, "rrn", {"name": "lstm"}, {}),
    (time_gaps, "bst", OFF, {}),
    (time_gaps, "bst", {"hidden": "time"}, {}),
    (time_gaps, "sli-rec", {"time_gates": False}, {}),
    (time_gaps, "t-lstm", {"name": "lstm"}, {}),
    (time_gaps, "ca-rnn", {"hidden": "history_times"}, {"epochs": 20}),
    (non_clicks, "dstn", {"lists": "clicked"}, {"epochs": 5}),
    (behaviours, "atrank", {"hidden": "history_feature_action"}, {"behaviour": "action"}),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal", "name", "twin", "settings"),
    [
        pytest.param(*case, id=f"{case[0].__name__}-{case[1]}-{next(iter(case[2]))}")
        for case in CASES
    ],
)
def test_the_mechanism_learns_its_signal(signal, name, twin, settings):
    settings = {"name": name, **settings}
    with_it, without = auc(signal, **settings), auc(signal, **settings | twin)
    assert with_it > 0.85
    assert with_it > without + 0.015


def test_every_attention_model_is_set_against_its_twin():
    attentive = [m for m in ta.models.registered() if "attention" in m.Options.model_fields]
    tested = {name for _, name, twin, _ in CASES if twin is OFF}
    # Those with sources have their signals in tests/influence.
    assert {
        m.registered_name for m in attentive if m.task_name == "ranking" and not m.source_kind
    } == tested
