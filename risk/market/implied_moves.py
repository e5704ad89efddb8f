"""The move that related quotes imply for one that is missing, by regression on the most correlated of them."""

import math

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel

REGRESSORS = 4  # the most correlated quotes that a missing move is regressed on
FEWEST_DAYS = 15  # in common, for a regression
SIGNIFICANCE = 3.0  # standard errors by which a correlation must differ from zero
# A regressor's move counts up to so many of its vols over sqrt(1 - correlation^2). So a peg follows its anchor through
# any jump, while a devaluation elsewhere does not pass to a currency that is loosely related to it.
LARGEST_MOVE = 6.0
RIDGE = 1e-6  # quotes that always move together make the regression singular
TARGETS_AT_ONCE = 512  # so that no square of factors is held


def imply_moves(
    sample: Array, targets: NDArray[np.intp], is_wanted: NDArray[np.bool_], moves: Array, errors: Array
) -> None:
    """Fill `moves` (factors x days) in place, for the `targets` in turn, where `is_wanted` (targets x days).

    `sample` (factors x earlier days) gives the correlations. A move that is filled serves the later targets, so
    quotes that are missing together stay together. `errors` has each move's standard error in units of its factor's
    vol: zero for a real move, and one where nothing is related.
    """
    is_known = ~np.isnan(sample := np.ascontiguousarray(sample))
    counts, sample = is_known.sum(axis=1).astype(np.float32), np.where(is_known, sample, 0.0)
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    vols = lengths / np.sqrt(np.maximum(counts, 1))
    sample /= np.where(vols > 0, vols, 1.0)[:, None]
    narrow, scratch = sample.astype(np.float32), np.zeros((REGRESSORS + 4, REGRESSORS + 1))
    chosen = np.zeros((2, REGRESSORS + 1), np.intp)
    for first in range(0, len(targets), TARGETS_AT_ONCE):
        these = slice(first, first + TARGETS_AT_ONCE)
        shared = np.minimum(counts[targets[these], None], counts)
        correlations = narrow[targets[these]] @ narrow.T / np.maximum(shared, 1)
        correlations[(correlations**2 * shared < SIGNIFICANCE**2) | (shared < FEWEST_DAYS)] = 0.0
        # Rounded, so that the last bits of a matrix product never decide between equal candidates.
        correlations = correlations.round(4)
        _imply(sample, is_known, vols, correlations, targets[these], is_wanted[these], moves, errors, chosen, scratch)


@kernel
def _imply(
    sample: Array,
    is_known: NDArray[np.bool_],
    vols: Array,
    correlations: NDArray[np.float32],
    targets: NDArray[np.intp],
    is_wanted: NDArray[np.bool_],
    moves: Array,
    errors: Array,
    chosen: NDArray[np.intp],
    scratch: Array,
) -> None:
    regressors, fitted_to, slopes, related = chosen[0], chosen[1], scratch[-1], scratch[-2]
    for row, target in enumerate(targets):
        fitted, unexplained, used = -1, 1.0, 0
        for day in range(moves.shape[1]):
            if not is_wanted[row, day]:
                continue
            count = _most_correlated(correlations[row], moves[:, day], regressors)
            is_new = count != fitted
            for at in range(count):
                is_new |= regressors[at] != fitted_to[at]
                fitted_to[at] = regressors[at]
            if is_new:
                fitted, used, unexplained = count, count + 1, -1.0
                while unexplained < 0:
                    used -= 1
                    unexplained = _regress(sample, is_known, target, regressors, used, scratch)
            move = inherited = 0.0
            for at in range(used):
                other = regressors[at]
                most = LARGEST_MOVE / math.sqrt(max(1 - related[at] ** 2, RIDGE))
                move += slopes[at] * min(max(moves[other, day] / vols[other], -most), most)
                inherited += slopes[at] * related[at] * errors[other, day]
            moves[target, day] = move * vols[target]
            errors[target, day] = math.sqrt(min(max(unexplained, RIDGE) + inherited**2, 1.0))


@register_jitable
def _most_correlated(correlations: NDArray[np.float32], moves: Array, best: NDArray[np.intp]) -> int:
    """Write the most correlated factors that have a move into `best`, in order, and give their number."""
    count, least = 0, 0.0
    for other in range(len(correlations)):
        size = abs(correlations[other])
        if size > least and not math.isnan(moves[other]):
            at = count
            while at > 0 and abs(correlations[best[at - 1]]) < size:
                best[at] = best[at - 1]
                at -= 1
            best[at], count = other, min(count + 1, REGRESSORS)
            least = abs(correlations[best[count - 1]]) if count == REGRESSORS else 0.0
    return count


@register_jitable(error_model="numpy")
def _regress(
    sample: Array, is_known: NDArray[np.bool_], target: int, regressors: NDArray[np.intp], count: int, scratch: Array
) -> float:
    """Least squares through the origin, on the days when all are known. Gives the share of variance that is left.

    That is -1 if there are too few such days. The slopes go into the last row of `scratch`, and each regressor's
    correlation with the target into the row before.
    """
    if count == 0:
        return 1.0
    sums, values, related, slopes = scratch, scratch[-3], scratch[-2], scratch[-1]
    for i in range(count + 1):
        for j in range(i, count + 1):
            sums[i, j] = 0.0
    days = 0
    for day in range(sample.shape[1]):
        all_known, values[count] = is_known[target, day], sample[target, day]
        for i in range(count):
            all_known &= is_known[regressors[i], day]
            values[i] = sample[regressors[i], day]
        if all_known:
            days += 1
            for i in range(count + 1):
                for j in range(i, count + 1):
                    sums[i, j] += values[i] * values[j]
    total = sums[count, count]
    if days < FEWEST_DAYS or total == 0:
        return -1.0
    for i in range(count):
        sums[i, i] += RIDGE * days
        related[i] = sums[i, count] / math.sqrt(sums[i, i] * total)
    for i in range(count):  # Gaussian elimination of the normal equations
        for j in range(i + 1, count + 1):
            for k in range(j, count + 1):
                sums[j, k] -= sums[i, j] * sums[i, k] / sums[i, i]
    for i in range(count - 1, -1, -1):
        slopes[i] = sums[i, count]
        for j in range(i + 1, count):
            slopes[i] -= sums[i, j] * slopes[j]
        slopes[i] /= sums[i, i]
    return max(sums[count, count], 0.0) / total
