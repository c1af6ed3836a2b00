"""The searches against a plain sort, one query at a time."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow import keras

from tfattnrec import layers

B, T, D = 5, 40, 6
MASK = np.zeros((B, T), bool)
MASK[0], MASK[2, [1, 4, 9]], MASK[3, 5:30:2], MASK[4, 7] = True, True, True, True  # Row 1 is empty.
COLUMNS = np.broadcast_to(np.arange(T), (B, T))

# With one query the soft search runs on the real steps, and with nine on the padded ones.
few_and_many = pytest.mark.parametrize("queries", [1, 9])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def columns(found):
    """A list for each query."""
    steps = found.take(tf.constant(COLUMNS[MASK]))
    return [steps.values.numpy()[steps.rows == row].tolist() for row in range(len(steps.mask))]


def best(relevance, k):
    """From [B, N, T]. Of equals, the newest."""
    return [
        sorted(sorted(np.flatnonzero(real & (each > -np.inf)), key=lambda t: (each[t], t))[-k:])
        for real, row in zip(MASK, relevance, strict=True)
        for each in row
    ]


@few_and_many
@pytest.mark.parametrize("k", [1, 4, 100])
def test_a_soft_search_finds_the_largest_dot_products(queries, k):
    query, keys = normal(B, queries, D), normal(B, T, D, seed=1)
    found = layers.SoftSearch(k)(query, keys, MASK)
    assert columns(found) == best(np.einsum("bnd,btd->bnt", query, keys), k)


@few_and_many
@pytest.mark.parametrize("width", [D, 67])
def test_of_repeated_keys_it_finds_the_newest(queries, width):
    query, distinct, which = normal(B, queries, width), normal(3, width, seed=1), COLUMNS % 3
    found = layers.SoftSearch(4)(query, distinct[which], MASK)
    assert columns(found) == best((query @ distinct.T)[..., which[0]], 4)


def test_a_hard_search_finds_the_newest_equal_keys_and_no_others():
    query, keys = np.tile(np.arange(4), (B, 1)), COLUMNS % 3
    found = layers.HardSearch(4)(query[..., None], keys[..., None], MASK)
    assert columns(found) == best(np.where(query[..., None] == keys[:, None], 0, -np.inf), 4)
    assert columns(found)[:4] == [[30, 33, 36, 39], [28, 31, 34, 37], [29, 32, 35, 38], []]


def test_only_found_steps_get_weights_and_gradients():
    query, keys = normal(B, D), tf.constant(normal(B, T, D, seed=1))
    with tf.GradientTape() as tape:
        tape.watch(keys)
        found = layers.SoftSearch(2)(query, keys, MASK)
        pooled, weights = layers.DotAttention()(query, found.steps, return_weights=True)
    expected = np.array([np.isin(np.arange(T), each) for each in columns(found)])
    assert_array_equal(found.line_up(weights) > 0, expected)
    assert_array_equal(tf.convert_to_tensor(tape.gradient(pooled, keys)).numpy().any(-1), expected)


def test_a_search_made_from_its_config_follows_keras_masks():
    search = keras.layers.deserialize(keras.layers.serialize(layers.SoftSearch(2)))
    table = keras.layers.Embedding(20, D, mask_zero=True)
    found = search(table(np.ones(2)), table(np.array([[0, 5, 0], [3, 4, 5]])))
    assert found.steps.lengths.numpy().tolist() == [1, 2]


def test_a_search_for_nothing_is_refused():
    with pytest.raises(ValueError, match="k of 1 or more, not 0"):
        layers.SoftSearch(0)
