"""The random moves of Monte Carlo VaR. Unlike with NumPy's generator, a seed gives the same ones in every release.

The draws are made for the whole market, so a trade in a new factor leaves the others' shocks as they were. Any path can
be drawn without the others, so the shocks of all the paths are never held at once.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.kernel import threads
from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.simd import LANES, KernelArray, floats_from, traced
from risk.kernel.simd_functions import ONE_BITS
from risk.kernel.simd_normal import inverse_normal_cdf
from risk.market.scenario_set import ScenarioSet
from scenarios.var.settings import MonteCarlo

PATHS_A_TASK = 512
STEP = 0x9E3779B97F4A7C15  # of SplitMix64's counter


class Draws:
    """Monte Carlo `Scenarios` for the factors of `daily`. A day's covariance is `root` times its transpose.

    Each column of `root` has a stream of random numbers, which is seeded by its name in `streams`.
    """

    weights, roll_days = None, 0.0

    def __init__(
        self,
        daily: ScenarioSet,
        root: Array,
        streams: Sequence[str],
        horizon: int,
        settings: MonteCarlo,
    ) -> None:
        self.daily, self.root, self.horizon = daily, root * horizon**0.5, horizon
        self.labels = pd.RangeIndex(1, settings.paths + 1)
        self.seeds = [stream_seed(settings.seed, name) for name in streams]
        self.scales = _student_scales(settings) if settings.distribution == "student_t" else None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, which: Any) -> ScenarioSet:
        labels = self.labels[which]
        paths, shocks = labels.to_numpy() - 1, np.empty((len(self.root), len(labels)))

        def fill(first: int) -> None:
            these = slice(first, first + PATHS_A_TASK)
            unit = normals(self.seeds, paths[these])
            if self.scales is not None:
                unit *= self.scales[paths[these]]
            np.matmul(self.root, unit, out=shocks[:, these])

        with threads.without_blas_threads():
            list(threads.in_order(fill, range(0, len(paths), PATHS_A_TASK)))
        return replace(self.daily, shocks=shocks, labels=labels, horizon=self.horizon)


def stream_seed(seed: int, factor: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {factor}".encode()).digest()[:8], "big")


def normals(seeds: Sequence[int], places: NDArray[np.intp]) -> Array:
    """Streams x places: the standard normal quantiles of the numbers at these places in each stream."""
    steps = np.append(places + 1, np.zeros(-len(places) % LANES, np.intp)).astype(np.uint64) * np.uint64(STEP)
    found = np.empty((len(seeds), len(steps)))
    _fill(np.array(seeds, np.uint64), steps, found)
    return found[:, : len(places)]


def _student_scales(settings: MonteCarlo) -> Array:
    """The multipliers that turn normal draws into Student's t with variance 1, one for all the factors of a path.

    They come from `RandomState`, whose stream NumPy has frozen, unlike that of `Generator`.
    """
    freedom, random = settings.degrees_of_freedom, np.random.RandomState(np.random.PCG64(settings.seed))
    return np.sqrt((freedom - 2) / random.chisquare(freedom, settings.paths))


@traced
def _draw(seeds: KernelArray, steps: KernelArray, found: KernelArray, row: int, column: int) -> None:
    """SplitMix64 (Steele, Lea and Flood 2014): a number depends only on its place, so lanes and tasks can share out."""
    word = seeds[row] + steps.run(column)
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    below = floats_from((word ^ word >> 31) >> 12 | ONE_BITS) - (1.0 - 2.0**-53)  # the middle of its cell, never 0 or 1
    found[row, column] = inverse_normal_cdf(below, 1.0 - below)


@kernel
def _fill(seeds: NDArray[np.uint64], steps: NDArray[np.uint64], found: Array) -> None:
    for row in range(len(seeds)):
        for column in range(0, len(steps), LANES):
            _draw(seeds, steps, found, row, column)
