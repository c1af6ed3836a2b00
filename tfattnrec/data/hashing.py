"""Hashes that are the same in every process, for grouping and for repeatable draws."""

import numpy as np
import pandas as pd


def hash_text(values: pd.Series) -> np.ndarray:
    return pd.util.hash_pandas_object(values, index=False).to_numpy().view(np.int64)


def mix(first: np.ndarray, *others: np.ndarray | int) -> np.ndarray:
    """One hash of several arrays of whole numbers, which broadcast against each other."""
    mixed = np.zeros(1, np.int64)
    for part in (first, *others):
        combined = mixed + np.asarray(part, np.int64) + 0x1E3779B97F4A7C15
        mixed = pd.util.hash_array(combined.ravel()).view(np.int64).reshape(combined.shape)
    return mixed
