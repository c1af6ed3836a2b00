"""Each attention layer against its formula in NumPy, one row and one step at a time."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from tensorflow import keras

from tfattnrec import layers
from tfattnrec.testing.checks import assert_same

B, T, N, D = 5, 20, 3, 6
MASK = np.zeros((B, T), bool)
MASK[0], MASK[2, [1, 4, 9]], MASK[3, 5:12], MASK[4, 7] = True, True, True, True  # Row 1 is empty.


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


QUERY, KEYS = normal(B, N, D), normal(B, T, D, seed=1)


def randomised(layer, *arguments):
    layer(*arguments)
    for seed, weight in enumerate(layer.weights):
        weight.assign(normal(*weight.shape, seed=seed) / 2)
    return layer


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-3, atol=2e-5)


def dense(layer, x):
    return x @ layer.kernel.numpy() + (0 if layer.bias is None else layer.bias.numpy())


def mlp(layer, x, activation):
    return dense(layer.stack[-1], activation(dense(layer, x))) if layer.stack else dense(layer, x)


def relu(x):
    return np.maximum(x, 0)


def additive(layer, q, k):
    hidden = np.tanh(dense(layer.of_key, k) + dense(layer.of_query, q))
    return dense(layer.to_score, hidden)[:, 0]


def graph(layer, q, k):
    scores = (dense(layer.of_key, k) + dense(layer.of_query, q))[:, 0]
    return np.where(scores > 0, scores, 0.2 * scores)


SCORERS = {
    layers.UniformAttention: lambda layer, q, k: np.ones(len(k)),
    layers.DotAttention: lambda layer, q, k: k @ q,
    layers.ScaledDotAttention: lambda layer, q, k: k @ q / np.sqrt(D),
    layers.BilinearAttention: lambda layer, q, k: k @ (layer.of_key.kernel.numpy() @ q),
    layers.AdditiveAttention: additive,
    layers.GraphAttention: graph,
    layers.ProductAttention: lambda layer, q, k: (
        np.maximum(q * k @ layer.hidden.kernel.numpy() + layer.hidden.bias.numpy(), 0)
        @ layer.to_score.kernel.numpy()[:, 0]
    ),
}


def check(layer, weights_of):
    """`weights_of(query, real keys)` against the layer, for many queries and for one."""
    expected = np.zeros((B, N, T))
    for row, column in np.ndindex(B, N):
        if MASK[row].any():
            expected[row, column, MASK[row]] = weights_of(QUERY[row, column], KEYS[row, MASK[row]])
    pooled, weights = layer(QUERY, KEYS, MASK, return_weights=True)
    close(weights, expected)
    close(pooled, expected @ KEYS)
    pooled, weights = layer(QUERY[:, 0], KEYS, MASK, return_weights=True)
    close(weights, expected[:, 0])
    close(pooled, (expected @ KEYS)[:, 0])


class TestAttention:
    @pytest.mark.parametrize("kind", SCORERS, ids=lambda kind: kind.__name__)
    @pytest.mark.parametrize(
        ("normalize", "formula"),
        [("softmax", softmax), ("none", lambda s: s), ("exp", lambda s: np.exp(s.clip(max=5)))],
    )
    def test_scorers(self, kind, normalize, formula):
        layer = randomised(kind(normalize=normalize), QUERY, KEYS)
        check(layer, lambda q, k: formula(SCORERS[kind](layer, q, k)))

    def test_a_smoothed_softmax(self):
        layer = layers.DotAttention(smoothing=0.5)
        check(layer, lambda q, k: np.exp(k @ q) / np.exp(k @ q).sum() ** 0.5)

    def test_a_window_on_the_newest_steps(self):
        def weights(q, k):
            return np.concatenate([np.zeros(len(k[:-3])), softmax(k[-3:] @ q)])

        check(layers.DotAttention(window=2), weights)

    def test_a_window_round_a_learned_centre(self):
        layer = randomised(layers.DotAttention(window=3, centre="learned"), QUERY, KEYS)

        def weights(q, k):
            distance = np.arange(len(k)) - len(k) * expit(mlp(layer.find_centre, q, np.tanh))
            inside = softmax(np.where(abs(distance) <= 3, k @ q, -np.inf))
            return inside * np.exp(-(distance**2) / (2 * (3 / 2) ** 2))

        check(layer, weights)

    @pytest.mark.parametrize("normalize", ["softmax", "none", "exp"])
    def test_a_learned_centre_gets_a_finite_gradient(self, normalize):
        layer = layers.DotAttention(normalize=normalize, window=1, centre="learned")
        with tf.GradientTape() as tape:
            pooled = layer(QUERY, KEYS, MASK)
        assert 0 < tf.linalg.global_norm(tape.gradient(pooled, layer.weights)) < np.inf

    def test_hard_attention_takes_the_best_step_and_the_newest_of_equals(self):
        check(layers.DotAttention(hard=True), lambda q, k: np.eye(len(k))[np.argmax(k @ q)])
        check(layers.UniformAttention(hard=True), lambda q, k: np.eye(len(k))[-1])

    def test_hard_attention_samples_by_the_softmax_and_passes_a_gradient(self):
        tf.random.set_seed(0)
        query, keys = (
            tf.ones([4000, 1]),
            np.tile(np.log([[[1], [2], [7]]], dtype="f"), (4000, 1, 1)),
        )
        with tf.GradientTape() as tape:
            tape.watch(query)
            pooled, weights = layers.DotAttention(hard=True)(query, keys, None, True, training=True)
        assert set(np.unique(weights)) == {0, 1}
        assert_allclose(np.mean(weights, axis=0), [0.1, 0.2, 0.7], atol=0.025)
        assert np.mean(tape.gradient(pooled, query)) > 0.1  # A larger query favours larger keys.

    def test_values_and_keys_of_each_query(self):
        keys, values = normal(B, T, N, D, seed=2), normal(B, T, 2, seed=3)
        found = layers.DotAttention()(QUERY, keys, MASK, values=values)
        scores = np.where(MASK[:, None], np.einsum("bnd,btnd->bnt", QUERY, keys), -1e9)
        close(found, softmax(scores, axis=-1) * MASK[:, None] @ values)

    def test_pooling_asks_a_learned_query(self):
        layer = randomised(layers.AttentionPooling(layers.AdditiveAttention(4)), KEYS)
        keys = KEYS[2, MASK[2]]
        weights = softmax(additive(layer.attention, layer.query.numpy()[0], keys))
        close(layer(KEYS, MASK)[1:3], [np.zeros(D), weights @ keys])

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ({"normalize": "sum"}, "'softmax', 'none', 'exp', not 'sum'"),
            ({"centre": "learned"}, "needs a window"),
            ({"hard": True, "normalize": "none"}, "picks by the softmax"),
        ],
    )
    def test_arguments_are_checked(self, arguments, message):
        with pytest.raises(ValueError, match=message):
            layers.DotAttention(**arguments)


def heads(layer, queries, keys, visible=True):
    """[Q, D] and weights [Q, H, K]."""
    q, k, v = (
        dense(projection, x).reshape(len(x), layer.heads, -1)
        for projection, x in (
            (layer.of_query, queries),
            (layer.of_key, keys),
            (layer.of_value, keys),
        )
    )
    scores = np.einsum("qhu,khu->hqk", q, k) / np.sqrt(q.shape[-1])
    weights = softmax(np.where(visible, scores, -np.inf), axis=-1).transpose(1, 0, 2)
    joined = np.einsum("qhk,khu->qhu", weights, v).reshape(len(q), -1)
    return dense(layer.to_output[0], joined), weights


def self_attention(layer, x):
    everything = np.ones((len(x), len(x)), bool)
    visible = {None: np.asarray, "forward": np.tril, "backward": np.triu}[layer.direction]
    return heads(layer, x, x, visible(everything))


def gate(layer, *parts):
    alpha = expit(dense(layer.gate, np.concatenate(parts, axis=-1)))
    return alpha * parts[0] + (1 - alpha) * parts[1]


class TestHeads:
    def test_multi_head(self):
        layer = randomised(layers.MultiHeadAttention(2), QUERY, KEYS)
        outputs, weights = (x.numpy() for x in layer(QUERY, KEYS, MASK, return_weights=True))
        for row in (0, 2, 3, 4):
            expected = heads(layer, QUERY[row], KEYS[row, MASK[row]])
            close(outputs[row], expected[0])
            close(weights[row][..., MASK[row]], expected[1])
        assert not outputs[1].any()
        assert not np.moveaxis(weights, -1, 1)[~MASK].any()

    def test_it_equals_keras_own_where_there_are_keys(self):
        ours = randomised(layers.MultiHeadAttention(2), QUERY, KEYS)
        theirs = keras.layers.MultiHeadAttention(2, D // 2)
        theirs(QUERY, KEYS)
        weights = [*ours.of_query.weights, ours.of_key.kernel, np.zeros(D)]
        weights += [*ours.of_value.weights, *ours.to_output[0].weights]
        theirs.set_weights(
            [np.reshape(w, t.shape) for w, t in zip(weights, theirs.weights, strict=True)]
        )
        expected = theirs(QUERY, KEYS, attention_mask=MASK[:, None])
        close(ours(QUERY, KEYS, MASK)[2:], expected[2:])

    def test_including_the_query_is_self_attention_at_the_last_step(self):
        layer = randomised(layers.MultiHeadAttention(2, include_query=True), QUERY, KEYS)
        outputs = layer(QUERY, KEYS, MASK)
        for row, column in np.ndindex(B, N):
            tokens = np.vstack([KEYS[row, MASK[row]], QUERY[row, column]])
            close(outputs[row, column], heads(layer, tokens, tokens)[0][-1])

    @pytest.mark.parametrize("direction", [None, "forward", "backward"])
    def test_self_attention_on_rows_of_every_length(self, direction):
        layer = randomised(layers.SelfAttention(2, direction), KEYS)
        outputs, weights = np.zeros((B, T, D)), np.zeros((B, T, 2, T))
        for row in (0, 2, 3, 4):
            real = np.flatnonzero(MASK[row])
            outputs[row, real], within = self_attention(layer, KEYS[row, real])
            weights[row][np.ix_(real, [0, 1], real)] = within
        for found, expected in zip(layer(KEYS, MASK, True), (outputs, weights), strict=True):
            close(found, expected)

    def test_uniform_heads_take_the_mean(self):
        for layer, inputs in (
            (layers.SelfAttention(2, uniform=True), [KEYS]),
            (layers.MultiHeadAttention(2, uniform=True), [KEYS, KEYS]),
        ):
            randomised(layer, *inputs)
            mean = dense(layer.to_output[0], dense(layer.of_value, KEYS[3, 5:12].mean(axis=0)))
            close(layer(*inputs, MASK)[3, 6], mean)

    def test_transformer_block(self):
        block = randomised(layers.TransformerBlock(layers.SelfAttention(2), 4), KEYS)

        def norm(layer, x):
            standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
            return standard * layer.gamma.numpy() + layer.beta.numpy()

        x = KEYS[3, MASK[3]]
        mixed = norm(block.norms[0], x + self_attention(block.attention, x)[0])
        outputs = block(KEYS, mask=MASK).numpy()
        close(outputs[3, MASK[3]], norm(block.norms[1], mixed + mlp(block.network, mixed, relu)))
        assert not outputs[~MASK].any()


def test_hierarchical_attention():
    layer = layers.HierarchicalAttention(layers.DotAttention(), layers.ScaledDotAttention())
    keys, mask = KEYS.reshape(B, 4, 5, D), MASK.reshape(B, 4, 5)
    outputs, (across, within) = layer(QUERY, keys, mask, return_weights=True)
    for row, column in np.ndindex(B, N):
        query, real = QUERY[row, column], mask[row].any(axis=1)
        groups = [group[steps] for group, steps in zip(keys[row], mask[row], strict=True)]
        sums = np.array([softmax(group @ query) @ group for group in groups if len(group)])
        weights = softmax(sums @ query / np.sqrt(D)) if real.any() else np.zeros(0)
        close(across.numpy()[row, column, real], weights)
        close(outputs[row, column], weights @ sums.reshape(-1, D))
    close(np.einsum("bng,bngt,bgtd->bnd", across, within, keys), outputs)
    assert_same(layer(QUERY[:, 0], keys, mask), outputs[:, 0])


def test_bidirectional_block_attention():
    layer = randomised(layers.BidirectionalBlockAttention(block_size=3, heads=2), KEYS)

    def one_way(part, steps):
        blocks = np.split(steps, range(3, len(steps), 3))
        local = [self_attention(part.within, block)[0] for block in blocks]
        query = part.pool.query.numpy()[0]
        sums = np.array([softmax(additive(part.pool.attention, query, h)) @ h for h in local])
        distant = gate(part.block_gate, self_attention(part.across, sums)[0], sums)
        context = [np.vstack(local), distant[np.arange(len(steps)) // 3]]
        combined = relu(dense(part.combine, np.hstack([steps, *context])))
        return gate(part.step_gate, combined, steps, *context)

    outputs, weights = layer(KEYS, MASK, return_weights=True)
    for row in (0, 2, 3, 4):
        expected = np.hstack([one_way(part, KEYS[row, MASK[row]]) for part in layer.directions])
        close(outputs.numpy()[row, MASK[row]], expected)
    assert not outputs.numpy()[~MASK].any()
    within, across = (w.numpy()[3, :, 0] > 0 for w in weights["forward"])
    assert np.flatnonzero(within[9]).tolist() == [8, 9]
    assert np.flatnonzero(across[11]).tolist() == [5, 8, 11]


def test_fusion_gate_broadcasts_over_candidates():
    long, gap = normal(B, D, seed=2), normal(B, 1, seed=3)
    layer = randomised(layers.FusionGate(), [QUERY, long, gap])
    outputs, alpha = layer([QUERY, long, gap], return_weights=True)
    close(outputs[:, 1], gate(layer, QUERY[:, 1], long, gap))
    close(outputs, alpha * QUERY + (1 - alpha) * long[:, None])


def test_a_layers_dtype_reaches_its_parts():
    query, keys = QUERY.astype(float), KEYS.astype(float)
    for kind, inputs in (
        (layers.AdditiveAttention, (query, keys)),
        (layers.ActivationUnit, (query, keys)),
        (layers.MultiHeadAttention, (query, keys)),
        (layers.BidirectionalBlockAttention, (keys,)),
    ):
        layer = kind(dtype="float64")
        assert {x.dtype for x in (layer(*inputs), *layer.weights)} == {tf.float64}


def in_a_users_model():
    history, item = keras.Input([None], dtype="int32"), keras.Input([], dtype="int32")
    sessions, ages = keras.Input([None, None], dtype="int32"), keras.Input([None])
    table = keras.layers.Embedding(20, D, mask_zero=True)
    query, steps = table(item), table(history)
    steps = layers.TransformerBlock(layers.SelfAttention(2, "forward"))(steps)
    steps = layers.FusionGate()([layers.MultiHeadAttention(2)(steps, steps), steps])
    steps = layers.BidirectionalBlockAttention(2)(steps)
    times = [layers.TimeEncoding(D)(ages), layers.TimeBucketEncoding(D)(ages)]
    steps = layers.Recurrent(layers.TimeAwareLSTMCell(D))((steps, *times))
    steps = layers.Recurrent(keras.layers.GRUCell(D), reverse=True)(steps)
    steps = layers.Recurrent(layers.GRUCell(D))(steps)
    steps = layers.Recurrent(layers.AUGRUCell(D))((steps, layers.TimeEncoding(1)(ages)))
    hierarchy = layers.HierarchicalAttention(layers.AdditiveAttention(), layers.DotAttention())
    parts = [
        layers.BilinearAttention(window=2, centre="learned")(query, steps),
        layers.ScaledDotAttention(hard=True)(query, steps),
        layers.ActivationUnit([4], "dice")(query, steps),
        layers.TransformerBlock(layers.MultiHeadAttention(2))(query, steps),
        layers.AttentionPooling(layers.AdditiveAttention(4, "relu"))(steps),
        layers.AttentionPooling(hierarchy)(table(sessions)),
    ]
    return keras.Model(
        [history, item, sessions, ages], layers.MLP([4])([layers.FusionGate()(parts), *parts])
    )


@pytest.mark.parametrize(
    ("policy", "file"),
    [
        ("float32", "model.keras"),
        pytest.param("mixed_float16", "model.h5", marks=pytest.mark.slow),
        pytest.param("float32", "folder", marks=pytest.mark.slow),
    ],
)
def test_layers_follow_keras_masks_and_train_and_reload_in_a_users_model(policy, file, tmp_path):
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy(policy)
    try:
        model = in_a_users_model()
    finally:
        keras.mixed_precision.set_global_policy("float32")
    history = np.array([[3, 4, 5], [6, 0, 0], [0, 0, 0]])
    inputs = [history, np.array([1, 2, 3]), np.stack([history, 0 * history], 1), 1e6 * history]
    model.compile("adam", "mse")
    assert np.isfinite(model.train_on_batch(inputs, np.ones((3, 1))))
    padded = [x if x.ndim == 1 else np.concatenate([x, 0 * x], axis=-1) for x in inputs]
    model.save(tmp_path / file)
    loaded = keras.models.load_model(tmp_path / file)
    for stored, trained in zip(loaded.get_weights(), model.get_weights(), strict=True):
        assert_allclose(stored, trained, rtol=0)
    for found in (model(padded), loaded(inputs)):
        assert_allclose(found, model(inputs), atol=1e-5 if policy == "float32" else 1e-2)
