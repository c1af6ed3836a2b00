"""The one place that imports Keras and TFRS, and that touches a private TensorFlow API."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras
from tensorflow.python.autograph.core import config as autograph
from tensorflow.python.framework.ops import gradient_registry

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


@contextmanager
def releasing_graphs() -> Iterator[None]:
    """Frees the graphs traced in here, with their weights. None may be differentiated afterwards.

    TensorFlow registers each use of a custom gradient for good, and that holds on to its graph.
    """
    registry = gradient_registry._registry
    before = set(registry)
    try:
        yield
    finally:
        for name in registry.keys() - before:
            if name.startswith("CustomGradient-"):
                del registry[name]
        gc.collect()


__all__ = ["keras", "precision", "releasing_graphs", "serializable", "tf", "tfrs"]


@contextmanager
def writing() -> Iterator[None]:
    """TensorFlow has errors of its own for a full disk, and long messages."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = re.search(r"[^\s}]+; [A-Z][a-z /]+", error.message)
        raise OSError(f"Cannot write {cause[0].rstrip() if cause else error.message}") from None
