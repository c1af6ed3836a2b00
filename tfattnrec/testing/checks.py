"""Assertions about models."""

from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from tfattnrec.backend import tf

Batch = dict[str, np.ndarray]


def assert_same(first: Any, second: Any, margin: float = 1e-6) -> None:
    assert_allclose(first, second, rtol=1e-4, atol=margin, equal_nan=False)


def assert_differ(first: Any, second: Any) -> None:
    assert np.abs(np.subtract(first, second)).max() > 1e-6


def assert_finite_gradients(
    model: Any, inputs: Batch, labels: np.ndarray, may_be_zero: bool = False
) -> float:
    """Returns the loss."""
    loss, gradients = _gradients(model, inputs, labels)
    norm = tf.linalg.global_norm([gradient for gradient in gradients if gradient is not None])
    assert np.isfinite(loss)
    assert np.isfinite(norm)
    assert norm > 0 or may_be_zero
    return loss


def assert_every_gradient(model: Any, inputs: Batch, labels: np.ndarray) -> None:
    """The loss reaches every trainable weight. Penalties, which would hide a gap, stay out."""
    _, gradients = _gradients(model, inputs, labels)
    for weight, gradient in zip(model.trainable_weights, gradients, strict=True):
        assert gradient is not None, weight.name
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf, weight.name


def _gradients(model: Any, inputs: Batch, labels: np.ndarray) -> tuple[float, list[Any]]:
    model.compile()
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model.compute_loss((inputs, tf.constant(labels)), training=True))
    return float(loss), tape.gradient(loss, model.trainable_weights)
