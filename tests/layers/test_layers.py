"""Each layer against its formula, written plainly."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow import keras

from tfattnrec.layers import MLP, ActivationUnit, Dice, IdDropout, RegularizedEmbedding, Steps
from tfattnrec.layers.steps import ages

MASK = np.array([[1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, 0]], bool)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def randomise(layer):
    for seed, weight in enumerate(layer.trainable_weights):
        weight.assign(normal(*weight.shape, seed=seed) / 2)


def gradients(function, sources):
    with tf.GradientTape() as tape:
        outputs = function()
        loss = tf.reduce_sum(outputs * normal(*outputs.shape, seed=9))
    return [outputs, *map(tf.convert_to_tensor, tape.gradient(loss, sources))]


def assert_same_values_and_gradients(function, plain, sources):
    for found, expected in zip(
        gradients(function, sources), gradients(plain, sources), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-3, atol=2e-4)


def plain_dice(x, alpha, weights=1.0):
    """`weights` says which positions count towards the statistics."""
    weights, axes = tf.ones_like(x) * weights, list(range(x.shape.rank - 1))
    mean = tf.reduce_sum(x * weights, axes) / tf.reduce_sum(weights, axes)
    variance = tf.reduce_sum((x - mean) ** 2 * weights, axes) / tf.reduce_sum(weights, axes)
    gate = tf.sigmoid((x - mean) / tf.sqrt(variance + 1e-8))
    return gate * x + (1 - gate) * alpha * x


class TestDice:
    def test_by_hand(self):
        dice = Dice()
        dice(np.float32([[0]]))
        dice.alpha.assign([0.5])
        # The mean is 2 and the deviation 1, so the gates are sigmoid(-1) and sigmoid(1).
        expected = [[0.26894 + 0.73106 * 0.5], [3 * (0.73106 + 0.26894 * 0.5)]]
        assert_allclose(dice(np.float32([[1], [3]]), training=True), expected, rtol=1e-5)
        assert_allclose(dice(np.float32([[1]])), expected[:1], rtol=1e-5)

    def test_its_own_gradient_equals_the_derived_one(self):
        x, dice = tf.Variable(3 * normal(7, 3, 5) + 1), Dice()
        dice(x)
        randomise(dice)
        assert_same_values_and_gradients(
            lambda: dice(x, training=True), lambda: plain_dice(x, dice.alpha), [x, dice.alpha]
        )

    def test_inference_uses_moving_statistics(self):
        dice = Dice()
        for seed in range(30):
            dice(normal(100, 2, seed=seed) + 5, training=True)
        dice(np.zeros((0, 2), np.float32), training=True)
        assert_allclose(dice.moving_mean, 5, atol=0.1)
        assert_allclose(dice.moving_variance, 1, atol=0.1)
        batch = normal(100, 2)
        assert_allclose(dice(batch[:1]), dice(batch)[:1], rtol=1e-6)


class TestActivationUnit:
    @pytest.mark.parametrize("normalize", ["none", "softmax"])
    @pytest.mark.parametrize("activation", ["dice", "sigmoid"])
    @pytest.mark.parametrize("candidates", [1, 2])
    def test_it_equals_the_padded_formula(self, activation, normalize, candidates):
        query, keys = tf.Variable(normal(3, candidates, 6)), tf.Variable(normal(3, 4, 6, seed=1))
        unit = ActivationUnit([8, 4], activation, normalize=normalize, scale=0.5)
        unit(query, keys, key_mask=MASK)
        randomise(unit)
        real = MASK[:, None, :, None].astype(np.float32)

        def plain():
            e, x = (
                tf.tile(query[:, :, None], [1, 1, 4, 1]),
                tf.tile(keys[:, None], [1, candidates, 1, 1]),
            )
            hidden = tf.concat([e, x, e - x, e * x], axis=-1) @ unit.kernel + unit.bias
            for bend, dense in zip(unit.stack[0::3], unit.stack[2::3], strict=True):
                is_dice = activation == "dice"
                hidden = plain_dice(hidden, bend.alpha, real) if is_dice else tf.sigmoid(hidden)
                hidden = hidden @ dense.kernel + (dense.bias if dense.use_bias else 0)
            hidden /= 2
            weights = (
                tf.nn.softmax(hidden - 1e9 * (1 - real), axis=2)
                if normalize == "softmax"
                else hidden
            )
            return tf.reduce_sum(weights * real * x, axis=2)

        assert_same_values_and_gradients(
            lambda: unit(query, keys, key_mask=MASK, training=True),
            plain,
            [query, keys, *unit.trainable_weights],
        )

    def test_weights_are_zero_on_padding_and_explain_the_output(self):
        query, keys = normal(3, 6), normal(3, 4, 6, seed=1)
        pooled, weights = ActivationUnit(normalize="softmax")(
            query, keys, key_mask=MASK, return_weights=True
        )
        assert_allclose(np.sum(weights, axis=1), [1, 0, 1], atol=1e-6)
        assert not weights.numpy()[~MASK].any()
        assert_allclose(pooled, np.einsum("bt,btd->bd", weights, keys), atol=1e-6)

    def test_unequal_widths_are_named(self):
        with pytest.raises(ValueError, match="not 5 and 6"):
            ActivationUnit()(normal(3, 5), normal(3, 4, 6))


def test_steps_mean_and_pad():
    values = np.arange(12, dtype=np.float32).reshape(3, 4, 1)
    steps = Steps.pack(values, MASK)
    assert_allclose(steps.mean(), [[1.5], [0], [9]])
    assert_allclose(steps.pad(steps.values), values * MASK[..., None])


def test_mlp_on_parts_equals_mlp_on_their_concatenation():
    shared, own = tf.Variable(normal(3, 4)), tf.Variable(normal(3, 5, 2, seed=1))
    mlp = MLP([6], 2, "relu")
    mlp([shared, own])
    randomise(mlp)

    def plain():
        joined = tf.concat([tf.tile(shared[:, None], [1, 5, 1]), own], axis=-1)
        last = mlp.stack[-1]
        return tf.nn.relu(joined @ mlp.kernel + mlp.bias) @ last.kernel + last.bias

    sources = [shared, own, *mlp.trainable_weights]
    assert_same_values_and_gradients(lambda: mlp([shared, own]), plain, sources)


def test_the_penalty_counts_each_distinct_id_once_and_divides_by_its_count():
    table = RegularizedEmbedding(counts=[0, 0, 2, 5, 9], width=2, strength=0.1)
    table(np.array([0]))
    table.embeddings.assign([[9, 9], [9, 9], [1, 2], [3, 4], [9, 9]])
    with tf.GradientTape() as tape:
        table(np.array([[2, 2, 3], [2, 0, 1]]), training=True)
        (penalty,) = table.losses
    assert float(penalty) == pytest.approx(0.1 / 2 * (5 / 2 + 25 / 5))
    assert sorted(tape.gradient(penalty, table.embeddings).indices.numpy()) == [0, 1, 2, 3]


def test_id_dropout_spares_padding_and_inference():
    ids, dropout = np.tile([0, 7], 5000), IdDropout(0.3)
    dropped = dropout(ids, training=True).numpy()
    assert not dropped[::2].any()
    assert (dropped[1::2] == 1).mean() == pytest.approx(0.3, abs=0.04)
    assert_allclose(dropout(ids), ids)


def test_the_layers_work_in_a_plain_keras_model(tmp_path):
    keras.utils.set_random_seed(0)
    history, item = keras.Input([None], dtype="int32"), keras.Input([], dtype="int32")
    table = keras.layers.Embedding(9, 8, mask_zero=True)
    candidate = table(IdDropout(0.01)(item))
    interest = ActivationUnit([16])(candidate, table(history))
    bias = RegularizedEmbedding([1] * 9, 2, 0.001)(item)
    model = keras.Model([history, item], MLP([16], 1, "dice")([interest, candidate, bias]))
    model.compile(keras.optimizers.Adam(0.02), keras.losses.BinaryCrossentropy(from_logits=True))
    rng = np.random.default_rng(0)
    inputs = [rng.integers(9, size=(2000, 4)), rng.integers(1, 9, size=2000)]
    seen_before = (inputs[0] == inputs[1][:, None]).any(axis=1)
    model.fit(inputs, seen_before, epochs=4, batch_size=64, verbose=0)
    logits = model(inputs).numpy()
    assert ((logits[:, 0] > 0) == seen_before).mean() > 0.95

    model.save(tmp_path / "model.keras")
    padded = [np.pad(inputs[0], [(0, 0), (0, 5)]), inputs[1]]
    assert_allclose(keras.models.load_model(tmp_path / "model.keras")(padded), logits, atol=1e-4)


@pytest.mark.parametrize("columns", [0, 1, 32, 33, 100])
def test_ages_count_the_real_steps_from_the_end(columns):
    mask = np.random.default_rng(0).random((3, columns)) < 0.7
    assert ages(mask).numpy().tolist() == mask[:, ::-1].cumsum(axis=1)[:, ::-1].tolist()
