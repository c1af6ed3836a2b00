import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow import keras

from tfattnrec.optimizers import RowSparseAdam

START = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def descend(optimizer, batches):
    table, scale = tf.Variable(START), tf.Variable([1.0, 2.0, 3.0])
    for rows in batches:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(tf.gather(table, rows) * scale))
        optimizer.minimize(loss, [table, scale], tape=tape)
    return table.numpy(), scale.numpy()


def test_it_equals_adam_when_every_row_is_touched():
    batches = [[0, 1, 2, 3, 3, 0]] * 5
    ours, adam = descend(RowSparseAdam(0.1), batches), descend(keras.optimizers.Adam(0.1), batches)
    assert_allclose(ours[0], adam[0], atol=1e-5)
    assert_allclose(ours[1], adam[1], atol=1e-5)


def test_a_row_moves_only_when_it_is_touched():
    after_first, _ = descend(RowSparseAdam(0.1), [[0, 1]])
    after_all, _ = descend(RowSparseAdam(0.1), [[0, 1], [1], [1, 2]])
    assert_allclose(np.abs(after_first[0] - START[0]), 0.1, rtol=1e-3)
    assert_array_equal(after_all[0], after_first[0])
    assert_array_equal(after_all[3], START[3])


def test_schedules_and_configs_work():
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.1, 0.0])
    copy = RowSparseAdam.from_config(RowSparseAdam(schedule, beta_1=0.5).get_config())
    table, _ = descend(copy, [[0]] * 3)
    assert copy.beta_1 == 0.5
    assert_allclose(np.abs(table[0] - START[0]), 0.1, rtol=1e-3)
