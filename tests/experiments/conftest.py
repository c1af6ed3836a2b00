import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def planted():
    """Users click what they clicked before, which the mean of 16 narrow vectors hides."""
    rng, rows = np.random.default_rng(0), []
    for user in range(500):
        liked, others = np.split(rng.permutation(40), [16])
        shown = np.concatenate([liked, rng.permutation(np.append(liked[:10], others[:10]))])
        rows += [(user, item, 1000 * n + user, item in liked) for n, item in enumerate(shown)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "label"])
