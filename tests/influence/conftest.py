import numpy as np
import pytest
from tensorflow import keras

from tfattnrec.testing import synthetic_log


@pytest.fixture(scope="session")
def small_log():
    """Four days, on all of which most users are active."""
    log = synthetic_log(users=30, events=16, items=12)
    seconds = np.random.default_rng(0).permutation(len(log)) * 720
    return log.assign(timestamp=log["timestamp"].min() + seconds)


@pytest.fixture(scope="session")
def stirred():
    """Builds a model whose weights are large enough for every input to count."""

    def new(kind, schema, **options):
        keras.utils.set_random_seed(0)
        model = kind(schema, embedding_dim=4, **options)
        model.build()
        for seed, weight in enumerate(model.trainable_weights):
            weight.assign_add(np.random.default_rng(seed).normal(0, 0.3, weight.shape))
        return model

    return new
