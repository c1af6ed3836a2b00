import numpy as np
import pandas as pd
import pytest

import tfattnrec as ta


@pytest.fixture(scope="session")
def walks():
    """Sessions over 40 items, in which item n is followed by n + 1, n + 2 or any item."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((400, 6)) < 0.2, rng.integers(40, size=(400, 6)), 1)
    steps += rng.random((400, 6)) < 0.3
    items = (steps.cumsum(axis=1) + rng.integers(40, size=(400, 1))) % 40
    sessions, positions = np.indices(items.shape).reshape(2, -1)
    ids = [f"i{item}" for item in items.ravel()]
    return pd.DataFrame({"session_id": sessions, "position": positions, "item_id": ids})


@pytest.fixture(scope="session")
def stamp(walks):
    with_new_item = walks.assign(item_id=walks["item_id"].mask(walks.index == 2399, "new"))
    return ta.Estimator("stamp", time="position", epochs=4, k=[3, 10]).fit(with_new_item)


@pytest.fixture(scope="session")
def stamp_run(stamp, tmp_path_factory):
    return stamp.save(tmp_path_factory.mktemp("runs") / "stamp")
