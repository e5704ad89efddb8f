"""Helpers for grouping rows by integer codes."""

from collections.abc import Callable, Sequence
from typing import Any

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


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable `argsort` of codes from -1 up. NumPy sorts short integers by radix, which is ten times faster."""
    return np.argsort(codes.astype(np.min_scalar_type(-int(codes.max(initial=0)) - 1)), kind="stable")


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The positions of each code that occurs, in order of the codes, which are not negative."""
    counts = np.bincount(codes)
    return np.split(stable_order(codes), np.cumsum(counts[counts > 0]))[:-1]


def for_each(texts: np.ndarray, look_up: Callable[[str], Any], dtype: Any = None) -> np.ndarray:
    """`look_up` of each text, called once for each distinct one."""
    distinct, codes = np.unique(texts, return_inverse=True)
    return np.array([look_up(text) for text in distinct.tolist()], dtype)[codes]
