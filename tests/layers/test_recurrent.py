"""Each cell and encoding against its formula in NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import expit
from tensorflow import keras

from tfattnrec import layers
from tfattnrec.layers import Recurrent, Steps

MASK = np.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1], [0, 1, 1, 1, 0]], bool)
U = 3


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


X, D, S, A = (
    normal(4, 5, 2),
    normal(4, 5, U, seed=1),
    normal(4, 5, U, seed=2),
    expit(normal(4, 5, 1)),
)


def dense(layer, x):
    return x @ layer.kernel.numpy() + (0 if layer.bias is None else layer.bias.numpy())


def gru(cell, x, h):
    """The candidate c and the update gate u."""
    of_x, of_h = dense(cell.of_input, x), dense(cell.of_state, h)
    reset, update = np.split(expit(of_x + of_h)[U:], [U])
    return np.tanh(of_x[:U] + reset * of_h[:U]), update


def aigru(cell, inputs, h):
    c, u = gru(cell, inputs[1] * inputs[0], h)
    return [(1 - u) * h + u * c]


def agru(cell, inputs, h):
    (c, _), a = gru(cell, inputs[0], h), inputs[1]
    return [(1 - a) * h + a * c]


def augru(cell, inputs, h):
    (c, u), a = gru(cell, inputs[0], h), inputs[1]
    return [(1 - a * u) * h + a * u * c]


def time_aware(cell, inputs, h, c):
    x, d, s = inputs
    f, i, o, new = np.split(dense(cell.of_input, x) + dense(cell.of_state, h), 4)
    interval = expit(dense(cell.gates[0], np.hstack([x, d])))
    span = expit(dense(cell.gates[1], np.hstack([x, s])))
    c = expit(f) * interval * c + expit(i) * span * np.tanh(new)
    return [expit(o + dense(cell.of_times, np.hstack([d, s]))) * np.tanh(c), c]


def time_lstm(cell, inputs, h, c):
    x, d = inputs
    f, i, o, new = np.split(dense(cell.of_input, x) + dense(cell.of_state, h), 4)
    c = expit(f) * c + expit(i) * expit(dense(cell.gate, x) + d) * np.tanh(new)
    return [expit(o + dense(cell.of_times, d)) * np.tanh(c), c]


def time_rnn(cell, inputs, h):
    return [np.tanh(dense(cell.of_input, inputs[0]) + dense(cell.of_state, inputs[1] * h))]


def content_aware(cell, inputs, h, c):
    (new_h, new_c), a = time_aware(cell.cell, inputs[0], h, c), inputs[1]
    return [a * new_h + (1 - a) * h, a * new_c + (1 - a) * c]


CELLS = {
    aigru: (lambda: layers.AIGRUCell(U), (X, A)),
    agru: (lambda: layers.AGRUCell(U), (X, A)),
    augru: (lambda: layers.AUGRUCell(U), (X, A)),
    time_aware: (lambda: layers.TimeAwareLSTMCell(U), (X, D, S)),
    time_lstm: (lambda: layers.TimeLSTMCell(U), (X, D)),
    time_rnn: (lambda: layers.TimeAwareRNNCell(U), (X, D)),
    content_aware: (lambda: layers.ContentAwareCell(layers.TimeAwareLSTMCell(U)), ((X, D, S), A)),
}


def outputs_and_gradients(layer, inputs, mask):
    inputs = tf.nest.map_structure(tf.constant, inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = layer(inputs, mask=tf.constant(mask)) * mask[..., None]
        loss = outputs * normal(*outputs.shape, seed=7)
    gradients = tape.gradient(loss, [inputs, layer.trainable_weights])
    return [outputs, *map(tf.convert_to_tensor, tf.nest.flatten(gradients))]


@pytest.mark.parametrize("name", ["GRUCell", "AIGRUCell", "AGRUCell", "AUGRUCell"])
def test_a_grus_written_gradient_is_that_of_keras_loop(name):
    """With enough rows for turns to get spare slots."""
    mask = normal(75, 4, seed=3) > -0.5
    x, a = normal(75, 4, 2), expit(normal(75, 4, 1, seed=1))
    ours = Recurrent(getattr(layers, name)(U))
    inputs, cell = (
        (x, keras.layers.GRUCell(U)) if name == "GRUCell" else ((x, a), type(ours.cell)(U))
    )
    theirs = keras.layers.RNN(cell, return_sequences=True)
    for layer in (ours, theirs):
        layer(tf.nest.map_structure(tf.constant, inputs))
        layer.set_weights([normal(*w.shape, seed=n) for n, w in enumerate(layer.weights)])
    in_graph = tf.function(lambda: outputs_and_gradients(ours, inputs, mask))
    for found in (outputs_and_gradients(ours, inputs, mask), in_graph()):
        for one, other in zip(found, outputs_and_gradients(theirs, inputs, mask), strict=True):
            assert_allclose(one, other, atol=1e-4)


@pytest.mark.parametrize("formula", CELLS, ids=lambda formula: formula.__name__)
def test_a_cell_in_our_loop_and_in_keras_own(formula):
    new_cell, inputs = CELLS[formula]
    layer = Recurrent(new_cell())
    layer(inputs)
    for seed, weight in enumerate(layer.weights):
        weight.assign(normal(*weight.shape, seed=seed))

    expected = np.zeros((4, 5, U))
    for row in range(4):
        states = [np.zeros(U)] * len(layer.cell.state_size)
        for step in np.flatnonzero(MASK[row]):
            at_step = tf.nest.map_structure(lambda part, at=(row, step): part[at], inputs)
            states = formula(layer.cell, at_step, *states)
            expected[row, step] = states[0]
    assert_allclose(layer(inputs, MASK), expected, atol=1e-5)

    in_keras = keras.layers.RNN(layer.cell, return_sequences=True)
    outputs = in_keras(tf.nest.map_structure(tf.constant, inputs), mask=tf.constant(MASK))
    assert_allclose(outputs.numpy()[MASK], expected[MASK], atol=1e-5)

    copy = keras.layers.deserialize(keras.layers.serialize(layer))
    copy(inputs)
    copy.set_weights(layer.get_weights())
    assert_allclose(copy(inputs, MASK), expected, atol=1e-5)


def test_a_persistent_tape_gives_a_grus_gradient_twice():
    steps = tf.random.stateless_normal([2, 3, 4], [0, 0])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(steps)
        states = layers.Recurrent(layers.GRUCell(4))(steps)
        doubled = 2 * states
    assert_allclose(2 * tape.gradient(states, steps), tape.gradient(doubled, steps), rtol=1e-5)


def test_a_saved_model_keeps_a_grus_gradient(tmp_path):
    x, layer = tf.constant(X), Recurrent(layers.GRUCell(U))
    layer(x)
    module = tf.train.Checkpoint(weights=layer.weights)
    module.states = tf.function(layer.call, input_signature=[tf.TensorSpec.from_tensor(x)])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        outputs = layer(x), loaded.states(x)
    assert_allclose(*(tf.convert_to_tensor(tape.gradient(each, x)) for each in outputs), atol=1e-6)


def test_augru_keeps_its_state_where_the_weight_is_zero():
    outputs = Recurrent(layers.AUGRUCell(U))((X, A * np.float32([1, 0, 0, 1, 0])[:, None]))
    assert_allclose(outputs[:, 2], outputs[:, 0])
    assert not np.allclose(outputs[:, 3], outputs[:, 0])


@pytest.mark.parametrize("reverse", [False, True])
def test_values_and_gradients_equal_those_of_keras_rnn(reverse):
    cell, x = keras.layers.LSTMCell(U), tf.Variable(X)
    theirs = keras.layers.RNN(cell, return_sequences=True, go_backwards=reverse)

    def results(run):
        with tf.GradientTape() as tape:
            outputs = run() * MASK[..., None]
            loss = tf.reduce_sum(outputs * D)
        return [outputs, *map(tf.convert_to_tensor, tape.gradient(loss, [x, *cell.weights]))]

    expected = results(lambda: theirs(x, mask=tf.constant(MASK))[:, :: -1 if reverse else 1])
    ours = Recurrent(cell, reverse)
    for found, wanted in zip(tf.function(results)(lambda: ours(x, MASK)), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-5)


def test_a_cell_with_dropout_of_its_own_is_refused():
    with pytest.raises(ValueError, match="Put a Dropout layer before it"):
        Recurrent(keras.layers.LSTMCell(U, dropout=0.3))(X)


def test_each_candidate_gets_a_recurrence_of_its_own():
    layer, weights = Recurrent(layers.AUGRUCell(U)), expit(normal(4, 5, 3, 1))
    together = layer(Steps.pack((X, weights), MASK)).last()
    for candidate in range(3):
        alone = layer((X, weights[:, :, candidate]), MASK).numpy()
        assert_allclose(together[:, candidate], alone[range(4), [2, 0, 4, 3]], atol=1e-6)


class TestSteps:
    steps = property(lambda _: Steps.pack(np.arange(20, dtype="f").reshape(4, 5, 1), MASK))

    def test_places_and_recency(self):
        assert self.steps.places.numpy().tolist() == [0, 1, 0, 1, 2, 3, 4, 0, 1, 2]
        assert self.steps.recency.numpy().tolist() == [1, 0, 4, 3, 2, 1, 0, 2, 1, 0]

    def test_select_and_merge_undo_each_other(self):
        odd = self.steps.values[:, 0] % 2 == 1
        merged = self.steps.select(odd).merge(self.steps.select(~odd))
        for found, expected in zip(merged, self.steps, strict=True):
            assert np.array_equal(found, expected)

    def test_split(self):
        members, groups = self.steps.split(self.steps.values[:, 0] == 13)
        assert members.lengths.numpy().tolist() == [2, 3, 2, 3]
        assert groups.lengths.numpy().tolist() == [1, 0, 2, 1]
        assert groups.values[:, 0].numpy().tolist() == [1, 11, 13.5, 17]


class TestEncodings:
    def test_time(self):
        layer = layers.TimeEncoding(U, unit=60, floor=30)
        layer(np.zeros(1))
        (w, unknown), b = normal(2, U), normal(U, seed=1)
        layer.set_weights([np.stack([w, unknown]), b])
        expected = np.tanh([w * np.log(0.5) + b, b, w * np.log(1440) + b, unknown + b])
        assert_allclose(layer(np.array([0, 60, 86_400, -1])), expected, atol=1e-6)

    def test_buckets_double_and_recency_stands_in(self):
        layer = layers.TimeBucketEncoding(1, unit=10, buckets=5)
        layer(np.zeros(1))
        layer.set_weights([np.arange(10.0)[:, None]])
        elapsed = np.array([0, 9, 10, 19, 20, 39, 40, 80, 10**12, -1, -1, -1])
        found = layer(elapsed, recency=np.array([7] * 9 + [0, 1, 3]))
        assert found[:, 0].numpy().tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 4, 5, 6, 7]

    def test_positions(self):
        expected = [[0, 1, 0, 1], [np.sin(3), np.cos(3), np.sin(0.03), np.cos(0.03)]]
        assert_allclose(layers.PositionEncoding(4)(np.array([0, 3])), expected, atol=1e-6)
        learned = layers.PositionEncoding(4, length=3)
        assert_allclose(learned(np.array([1, 9])), learned.vectors[1:])
