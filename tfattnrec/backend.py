"""The one place that imports Keras and TFRS, and that touches a private TensorFlow API."""

import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras
from tensorflow.python.autograph.core import config as autograph
from tensorflow.python.framework.ops import gradient_registry

__all__ = ["keras", "precision", "serializable", "tf", "tfrs"]

# Older TensorFlows rewrite Keras' own source on a first fit, which takes half a minute. Our code
# never branches on a tensor, so it needs no rewriting either. Users' code is still converted.
autograph.CONVERSION_RULES = (
    autograph.DoNotConvert("tf_keras"),
    autograph.DoNotConvert("tensorflow_recommenders"),
    autograph.DoNotConvert("tfattnrec"),
    *autograph.CONVERSION_RULES,
)

serializable = keras.saving.register_keras_serializable(package="tfattnrec")


@contextmanager
def precision(policy: str) -> Iterator[None]:
    """Layers that are made in here have this dtype policy."""
    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy(policy)
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


def tie_gradients_to_graph() -> None:
    """The custom gradients in the graph that is being traced then last only as long as it does.

    TensorFlow registers each use of one for good, and that keeps its graph and all the weights.
    """
    if not tf.executing_eagerly():
        for op in tf.compat.v1.get_default_graph().get_operations():
            if op.type == "IdentityN":
                _tie_gradient_to(op)


def _tie_gradient_to(op: tf.Operation) -> None:
    name = op.node_def.attr["_gradient_op_type"].s.decode()
    # An imported graph may name a gradient of another process, or one that is tied already.
    entry = gradient_registry._registry.get(name)
    if entry and name.startswith("CustomGradient-") and "is_tied" not in entry:
        op.own_gradient = entry["type"]
        # A SavedModel traces its gradients, and cannot trace a `weakref.proxy`.
        reference: Any = weakref.ref(op.own_gradient)
        entry.update(type=lambda op, *up: reference()(op, *up), is_tied=True)


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `tf.custom_gradient`, but a graph that uses it can be freed."""

    def call(*arguments: Any) -> Any:
        results = tf.custom_gradient(function)(*arguments)
        if not tf.executing_eagerly():
            _tie_gradient_to(tf.nest.flatten(results)[0].op)
        return results

    return call


@contextmanager
def writing() -> Iterator[None]:
    """TensorFlow has errors of its own for a full disk, and long messages."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = re.search(r"[^\s}]+; [A-Z][a-z /]+", error.message)
        raise OSError(f"Cannot write {cause[0].rstrip() if cause else error.message}") from None
