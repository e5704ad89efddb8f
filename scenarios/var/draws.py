"""Monte Carlo VaR's random moves. A seed gives the same ones under every release of NumPy, which its own do not.

Each factor has a stream of its own, so that a trade in a new factor leaves the others' draws as they were.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from risk import threads
from risk.pricing.compiling import kernel
from risk.pricing.jets import Array
from risk.pricing.lane_maths import quantile
from risk.pricing.lanes import WIDTH, Table, floats_from, traced
from risk.pricing.vector import ONE_BITS
from scenarios.var.settings import MonteCarlo

PATHS_A_TASK = 2048
STEP = 0x9E3779B97F4A7C15  # of SplitMix64's counter


def drawn_shocks(factors: Sequence[str], root: Array, settings: MonteCarlo) -> Array:
    """Factors x paths, with covariance `root` times its transpose."""
    shocks, seeds = np.empty((len(factors), settings.paths)), [stream_seed(settings.seed, name) for name in factors]
    scales = _student_scales(settings) if settings.distribution == "student_t" else None

    def fill(first: int) -> None:
        paths = shocks[:, first : first + PATHS_A_TASK]
        unit = normals(seeds, first, paths.shape[1])
        if scales is not None:
            unit *= scales[first : first + PATHS_A_TASK]
        np.matmul(root, unit, out=paths)

    with threads.without_blas_threads():
        list(threads.in_order(fill, range(0, settings.paths, PATHS_A_TASK)))
    return shocks


def stream_seed(seed: int, factor: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {factor}".encode()).digest()[:8], "big")


def normals(seeds: Sequence[int], first: int, count: int) -> Array:
    """Streams x `count`: the standard normal quantiles of each stream's numbers, after the `first` so many."""
    found = np.empty((len(seeds), count + -count % WIDTH))
    steps = np.arange(first + 1, first + 1 + found.shape[1], dtype=np.uint64) * np.uint64(STEP)
    _fill(np.array(seeds, np.uint64), steps, found)
    return found[:, :count]


def _student_scales(settings: MonteCarlo) -> Array:
    """One for all the factors of a path; they keep the variance at 1. Unlike `Generator`, `RandomState` is frozen."""
    freedom, random = settings.degrees_of_freedom, np.random.RandomState(np.random.PCG64(settings.seed))
    return np.sqrt((freedom - 2) / random.chisquare(freedom, settings.paths))


@traced
def _draw(seeds: Table, steps: Table, found: Table, row: int, column: int) -> None:
    """SplitMix64 (Steele, Lea and Flood 2014): a number depends only on its place, so lanes and tasks can share out."""
    word = seeds[row] + steps.run(column)
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    below = floats_from((word ^ word >> 31) >> 12 | ONE_BITS) - (1.0 - 2.0**-53)  # the middle of its cell, never 0 or 1
    found[row, column] = quantile(below, 1.0 - below)


@kernel
def _fill(seeds: NDArray[np.uint64], steps: NDArray[np.uint64], found: Array) -> None:
    for row in range(len(seeds)):
        for column in range(0, len(steps), WIDTH):
            _draw(seeds, steps, found, row, column)
