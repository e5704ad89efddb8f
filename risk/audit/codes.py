"""Rows as whole-number codes."""

from collections.abc import Sequence

import numpy as np


def combined(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One code for each distinct combination."""
    key = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        count = int(codes.max(initial=0)) + 1
        if (int(key.max(initial=0)) + 1) * count > 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * count + codes
    return np.unique(key, return_inverse=True)[1]  # sorting outruns a hash table once that outgrows the cache


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each code that occurs, in order of the codes, which are not negative."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")  # short codes sort in one pass
    return np.split(order, np.cumsum(counts[counts > 0]))[:-1]
