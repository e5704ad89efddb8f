"""Scrambled Sobol points, turned into the steps of Brownian paths by Brownian bridge construction.

A point of the sequence gives one path under each scramble, and those paths are a kernel's SIMD lanes.
"""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import QuantLib as ql
from numpy.typing import NDArray
from scipy.special import ndtr

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.maths import exp_in_range
from risk.kernel.pointers import aligned_zeros
from risk.kernel.simd import LANES, KernelArray, Lanes, broadcast, floats_from, load, reversed_bits, store, traced
from risk.kernel.simd_functions import ONE_BITS
from risk.kernel.simd_normal import inverse_normal_cdf
from risk.pricing.monte_carlo.settings import MOST_PATHS

SCRAMBLES = LANES
BITS = (MOST_PATHS // SCRAMBLES - 1).bit_length()
SHARE, TOTAL_VOL, TILT = range(3)

Words = NDArray[np.int64]


class Design(NamedTuple):
    """The random inputs of a path: a Brownian bridge, and `extra` further normals that get the best Sobol dimensions.

    `clock` holds the lengths of the bridge's steps, as the bytes of floats. For importance sampling, the first variates
    have the standard deviations `widths` and are weighted back, so that rare paths are drawn more often.
    """

    clock: bytes
    extra: int = 0
    widths: tuple[float, ...] = ()

    @property
    def steps(self) -> int:
        return len(self.clock) // 8


class SobolPaths(NamedTuple):
    """The random numbers and importance weights of a run of Sobol points."""

    normals: Array
    """Points x rows x scrambles. The first rows are the bridge's steps over the roots of their lengths: adding
    sqrt(length / total) Z to each, for one more standard normal Z, makes them independent standard normals.
    The last rows are the extra normals."""
    uniforms: Array  # the extra ones, as probabilities
    weights: Array  # points x scrambles


@lru_cache(maxsize=48)
def draw(design: Design, seed: int, first_point: int, points: int) -> SobolPaths:
    """The paths of `points` Sobol points, starting at `first_point`."""
    rows, bridge, scales, widening = _bridge_plan(design)
    normals, weights = aligned_zeros(points, design.steps + 1 + design.extra, SCRAMBLES), np.empty((points, SCRAMBLES))
    words = _sobol(max(1 << len(rows).bit_length(), 64), first_point, points)
    _build(normals, weights, rows, bridge, scales, widening, words, _keys(len(rows), seed))
    return SobolPaths(normals, ndtr(normals[:, design.steps + 1 :]), weights)


@lru_cache(maxsize=1024)
def _bridge_plan(design: Design) -> tuple[NDArray[np.intp], Array, Array, float]:
    """The order in which the bridge is built. Returns four things.

    For each Sobol dimension: the rows (left, new, right); and the right row's share, the conditional standard deviation
    and the log weight of a squared variate. Then each step's scale, and the importance weight that all paths share.
    """
    times = np.concatenate([[0.0], np.cumsum(np.frombuffer(design.clock))])
    middles, spans = (times[:-1] + times[1:]).tolist(), [(0, design.steps)]
    at = times.tolist()
    rows, bridge = [(0, design.steps + 1 + number, 0) for number in range(design.extra)], [(0.0, 1.0)] * design.extra
    for left, right in spans:  # breadth first, as the list grows
        if right - left > 1:
            new = bisect_left(middles, at[left] + at[right] - 1e-12, left + 1, right - 1)
            share = (at[new] - at[left]) / (at[right] - at[left])
            rows.append((left, new, right))
            bridge.append((share, math.sqrt(share * (at[right] - at[new]))))
            spans += (left, new), (new, right)
    widths = np.array((design.widths + (1.0,) * len(rows))[: len(rows)])
    shares, step_vols = np.reshape(bridge, (-1, 2)).T
    table = np.column_stack([shares, step_vols * widths, 0.5 * (1.0 - widths**2)])
    return np.array(rows, np.intp).reshape(-1, 3), table, 1.0 / np.sqrt(np.diff(times)), float(widths.prod())


@lru_cache(maxsize=48)
def _sobol(dimensions: int, first: int, points: int) -> Words:
    """Points x dimensions with their bits reversed, in Gray code order: each differs from the last by one direction."""
    directions, later = _directions(dimensions), np.arange(first + 1, first + points)
    start = np.bitwise_xor.reduce(directions * ((first ^ first >> 1) >> np.arange(BITS)[:, None] & 1))
    return np.bitwise_xor.accumulate(np.vstack([start, directions[np.bitwise_count(later ^ later - 1) - 1]]))


@lru_cache
def _directions(dimensions: int) -> Words:
    """Joe and Kuo's (2008) numbers, as bits x dimensions. SciPy has them too, but takes longer to load."""
    numbers = np.empty((BITS, dimensions), dtype=">u4")
    for bit in range(BITS):
        sequence = ql.SobolRsg(dimensions, 1, ql.SobolRsg.JoeKuoD7)
        sequence.skipTo(2 ** (bit + 1) - 2)  # the point whose Gray code has only this bit
        numbers[bit] = sequence.nextInt32Sequence()
    turned = np.packbits(np.unpackbits(numbers.view(np.uint8), axis=1), axis=1, bitorder="little")
    return turned.view("<u4").astype(np.int64)


@lru_cache(maxsize=512)
def _keys(dimensions: int, seed: int) -> Words:
    keys = np.random.default_rng(seed).integers(2**32, size=(dimensions, SCRAMBLES, 4), dtype=np.uint32)
    return keys.swapaxes(1, 2).astype(np.int64, order="C")


@traced
def _variate(words: KernelArray, keys: KernelArray, point: int, dimension: int) -> Lanes:
    """A standard normal under each scramble. Owen's nested scramble is done by a hash (Laine and Karras 2011)."""
    shift, even, odd, other = (keys[dimension, part] for part in range(4))
    word = words[point, dimension] + shift
    word = (word ^ word * (even << 1)) * (odd | 1) + (even << 1)
    word = (word ^ word * (other << 1)) & 2**32 - 1 | 2**32  # the extra bit centres it in its cell
    below = floats_from(reversed_bits(word) >> 12 | ONE_BITS) - 1.0
    return inverse_normal_cdf(below, 1.0 - below)


@traced
def _place(
    normals: KernelArray, bridge: KernelArray, point: int, dimension: int, left: int, new: int, right: int, z: Lanes
) -> Lanes:
    """Set one point of the bridge between its neighbours. Returns the variate's term of the log importance weight."""
    share, total_vol, tilt = (bridge[dimension, column] for column in (SHARE, TOTAL_VOL, TILT))
    normals[point, new] = normals[point, left] * (1.0 - share) + normals[point, right] * share + total_vol * z
    return tilt * z * z


@traced
def _weigh(weights: KernelArray, point: int, log_weight: Lanes, widening: float) -> None:
    weights[point] = widening * exp_in_range(log_weight)


@kernel
def _build(
    normals: Array,
    weights: Array,
    rows: Words,
    bridge: Array,
    scales: Array,
    widening: float,
    words: Words,
    keys: Words,
) -> None:
    """Fill `normals` by Brownian bridge construction, and `weights` with the importance weights."""
    for point in range(len(normals)):
        for dimension in range(len(rows)):  # apart, so that the processor overlaps these long chains
            store(_variate(words, keys, point, dimension), normals, point, rows[dimension, 1])
        log_weight = broadcast(0.0)
        store(log_weight, normals, point, 0)
        store(log_weight, normals, point, len(scales))
        for dimension in range(len(rows)):
            left, new, right = rows[dimension, 0], rows[dimension, 1], rows[dimension, 2]
            log_weight += _place(normals, bridge, point, dimension, left, new, right, load(normals, point, new))
        _weigh(weights, point, log_weight, widening)
        for step in range(len(scales)):
            store((load(normals, point, step + 1) - load(normals, point, step)) * scales[step], normals, point, step)
