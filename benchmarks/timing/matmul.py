"""This machine's rate of float32 matrix multiplication, which bounds the speed of training."""

import timeit

import numpy as np
import tensorflow as tf

SIZE, REPEATS = 2048, 10


def gflops() -> dict[str, float]:
    """The best of several large products, in each of two libraries."""
    array = np.random.default_rng(0).random((SIZE, SIZE), np.float32)
    tensor = tf.constant(array)
    products = {"numpy": lambda: array @ array, "tensorflow": lambda: tensor @ tensor}
    return {
        name: 2 * SIZE**3 / 1e9 / min(timeit.repeat(product, number=1, repeat=REPEATS))
        for name, product in products.items()
    }
