import gc
import weakref

import pytest

import tfattnrec as ta
from tfattnrec.backend import custom_gradient, tf


@custom_gradient
def steep(x):
    """The identity, with a slope of 3."""
    return tf.identity(x), lambda up: 3 * up


def in_a_function(x):
    return tf.function(steep)(x)


def in_a_branch(x):
    return tf.cond(x > 0, lambda: steep(x), lambda: x)


def in_a_loop(x):
    return tf.while_loop(lambda _: True, lambda x: [steep(x)], [x], maximum_iterations=1)[0]


@pytest.mark.parametrize("use", [steep, in_a_function, in_a_branch, in_a_loop])
def test_a_custom_gradient_lasts_as_long_as_its_graph(use):
    x, traced = tf.constant(2.0), tf.function(use, autograph=False)
    traced(x)
    gc.collect()
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = traced(x)
    assert tape.gradient(y, x) == 3


def test_a_users_own_saved_model_keeps_a_custom_gradient(tmp_path):
    module = tf.Module()
    module.steep = tf.function(steep, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, tmp_path)
    x, loaded = tf.Variable(2.0), tf.saved_model.load(tmp_path)
    with tf.GradientTape() as tape:
        y = loaded.steep(x)
    assert tape.gradient(y, x) == 3


@pytest.mark.parametrize("model_type", [ta.models.DIN, ta.models.NARM])
def test_a_dropped_model_frees_its_weights(log, model_type):
    """Between them, these use each of our custom gradients, and the optimizer's."""
    train, _, _ = ta.Events(log).split(model_type.task_name)
    model = model_type(train.schema)
    model.compile()
    model.fit(train.dataset(256).take(1), verbose=0)
    weights = [weakref.ref(each.handle) for each in model.trainable_weights]
    del model
    gc.collect()
    assert [each() for each in weights] == [None] * len(weights)
