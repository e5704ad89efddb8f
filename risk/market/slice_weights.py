"""A grid's sparse matrix, arranged so that the revaluation kernel needs fewer multiplications.

Two things save four of the ten products in a pair's slice. The log discount factor is added to the carry's rows, where
it cancels the domestic curve, and the kernel subtracts it again. And the carry's small terms, those of the spot lag,
come last: they are the same in slice after slice, so the kernel reuses their sum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from risk.kernel.arrays import Array
from risk.pricing.slices import CARRY, LOG_DISCOUNT, QUANTITIES

# How many terms of each quantity are read while a slice is built. Any more are summed beforehand.
READS = (0, 0) + (2,) * (QUANTITIES - CARRY)


class SliceWeights(NamedTuple):
    """The matrix in CSR form. Row `QUANTITIES x slice + quantity` has the entries from its start to the next row's."""

    starts: NDArray[np.int64]
    state_rows: NDArray[np.int64]
    weights: Array


def arranged(matrix: sparse.csr_array) -> SliceWeights:
    rows = np.arange(matrix.shape[0] + 1)
    discounts = rows[LOG_DISCOUNT::QUANTITIES]
    to_carry = np.ones(len(discounts)), discounts, (rows + QUANTITIES - 1 - CARRY) // QUANTITIES
    summed = matrix + sparse.csr_array(to_carry, shape=(len(rows) - 1,) * 2) @ matrix
    summed.sort_indices()  # without a carry, both rows then add up in one order and cancel exactly
    counts = np.diff(summed.indptr)
    is_sorted = (counts.reshape(-1, QUANTITIES) > READS) & np.isin(range(QUANTITIES), (CARRY, LOG_DISCOUNT))
    terms, order = np.flatnonzero(np.repeat(is_sorted.ravel(), counts)), np.arange(summed.nnz)
    row_of = np.repeat(np.arange(is_sorted.sum()), counts[is_sorted.ravel()])
    order[terms] = terms[np.lexsort((-np.abs(summed.data[terms]), row_of))]
    return SliceWeights(summed.indptr.astype(np.int64), summed.indices[order].astype(np.int64), summed.data[order])
