"""Discretely monitored barriers, by conditional Monte Carlo (Glasserman 2004, chapter 7).

A path is a Brownian bridge plus one normal variate Z, which shifts the log price at each date by `loading` x Z. Given
the bridge, the path survives for an interval of Z, and the payoff's integral over that interval has a closed form.
"""

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.maths import maximum, minimum
from risk.kernel.simd import KernelArray, Lanes, broadcast, load, traced, where
from risk.kernel.simd_normal import fast_normal_cdf
from risk.pricing.monte_carlo.draws import Design, SobolPaths
from risk.pricing.monte_carlo.engine import Sampler, add_to
from risk.pricing.path_payoff import (
    HIGH,
    LOW,
    SIGN,
    SURVIVAL,
    SURVIVING,
    TIMING,
    TINY_VARIANCE,
    VANILLA,
    WEIGHT,
    Claim,
    Curves,
    TerminalPayoff,
)
from risk.pricing.timelines import increments

# The log price is mean + bridge + loading x Z. The last two are the Z that meets each barrier where the bridge is zero.
TOTAL_VOL, INVERSE_LOADING, TO_LOW, TO_HIGH = range(4)
REACHES = (0.5, 1.4)  # total vols from spot to the barrier
HALF_LIVES = (0.1, 0.5, np.inf)  # of Z's share in a step's variance, for each reach; in shares of the window
WIDE = (1.6, 1.3, 1.3)
TAIL_WEIGHT = 0.1  # of the unmonitored step to expiry


def design(points: Array, monitoring_count: int, reach: int, is_timed: bool) -> Design:
    """Choose how much of each step's variance Z carries.

    It carries most where a hit is likeliest, so in the early steps if the barrier is near. If the barrier is far, the
    bridge is importance sampled so that more paths reach it.
    """
    starts = np.concatenate([[0.0], points[:-1]])
    clock = np.maximum(points - starts, 1e-9) / (
        1.0 + starts / points[max(monitoring_count - 1, 0)] / HALF_LIVES[reach]
    )
    clock[monitoring_count:] *= TAIL_WEIGHT
    widths = (1.0,) * int(is_timed) + WIDE if reach == len(REACHES) else ()
    return Design((clock / clock.sum()).tobytes(), int(is_timed), widths)


def sampler(claim: Claim, curves: Curves, design: Design, monitoring_count: int) -> Sampler:
    """One trade's sampler. The first `monitoring_count` time points are monitoring dates; expiry may follow them."""
    total_vol = np.sqrt(np.maximum(increments(curves.variance), TINY_VARIANCE))
    inverse_loading = 1.0 / (total_vol * np.sqrt(np.frombuffer(design.clock))[:, None]).cumsum(axis=0)
    levels = [(claim.table[:, side] - curves.mean) * inverse_loading for side in (LOW, HIGH)]
    levels[0][monitoring_count:], levels[1][monitoring_count:] = -np.inf, np.inf
    steps, last_mean = np.array([total_vol, inverse_loading, *levels]).T.copy(), curves.mean[-1]
    discount_falls = (
        -np.diff(np.exp(curves.log_discount[:monitoring_count].T), axis=1).copy() if claim.is_timed else steps
    )

    def add(sums: Array, draws: SobolPaths) -> None:
        _add_paths(sums, draws.normals, draws.weights, steps, claim.table, last_mean, claim.pays, claim.has_cash_legs)
        if claim.is_timed and monitoring_count > 1:
            _add_timing(sums, *draws, steps, discount_falls)

    return Sampler(design, add)


@traced
def _walk(
    normals: KernelArray, steps: KernelArray, point: int, case: int, step: int, *state: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Advance one step. Returns the bridge, and the lowest and highest Z for which the path has survived."""
    bridge, lowest, highest = state
    bridge = bridge + steps[case, step, TOTAL_VOL] * normals[point, step]
    low, high = (steps[case, step, side] - bridge * steps[case, step, INVERSE_LOADING] for side in (TO_LOW, TO_HIGH))
    return bridge, maximum(low, lowest), minimum(high, highest)


@traced
def _survival(lowest: Lanes, highest: Lanes) -> Lanes:
    return fast_normal_cdf(maximum(highest, lowest)) - fast_normal_cdf(lowest)


@traced
def _paid_beyond(claims: KernelArray, case: int, centre: Lanes, loading: float, level: Lanes) -> Lanes:
    return TerminalPayoff(claims, case, centre, loading).beyond(level)


@traced
def _levels(
    claims: KernelArray, case: int, centre: Lanes, loading: float, *bounds: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    ending = TerminalPayoff(claims, case, centre, loading)
    return ending.strike, *ending.ends(*bounds)


@kernel
def _add_paths(
    sums: Array, normals: Array, weights: Array, steps: Array, claims: Array, last_mean: Array, pays: bool, cash: bool
) -> None:
    """Add the paths' payoffs and survival probabilities. A side without a barrier is skipped."""
    count, has_low, has_high = steps.shape[1], claims[0, LOW] > -np.inf, claims[0, HIGH] < np.inf
    has_start, has_end = (has_low, has_high) if claims[0, SIGN] > 0 else (has_high, has_low)
    for point in range(len(normals)):
        weight = load(weights, point)
        for case in range(len(claims)):
            bridge, lowest, highest = broadcast(0.0), broadcast(-np.inf), broadcast(np.inf)
            if has_low:
                for step in range(count):
                    bridge, lowest, _ = _walk(normals, steps, point, case, step, bridge, lowest, highest)
            if has_high or not has_low:
                bridge = broadcast(0.0)
                for step in range(count):
                    bridge, _, highest = _walk(normals, steps, point, case, step, bridge, lowest, highest)
            if pays:
                centre, loading = bridge + last_mean[case], 1.0 / steps[case, count - 1, INVERSE_LOADING]
                strike, start, end = _levels(claims, case, centre, loading, lowest, highest)
                whole = _paid_beyond(claims, case, centre, loading, strike)
                part = _paid_beyond(claims, case, centre, loading, start) if has_start else whole
                if has_end:
                    part -= _paid_beyond(claims, case, centre, loading, end)
                add_to(sums, VANILLA, case, weight * whole)
                add_to(sums, SURVIVING, case, weight * part)
            if cash:
                add_to(sums, WEIGHT, case, weight)
                add_to(sums, SURVIVAL, case, weight * _survival(lowest, highest))


@traced
def _kept_if_past(past: Lanes, new: Lanes, old: Lanes) -> Lanes:
    return where(past < 0.0, old, new)


@kernel
def _add_timing(
    sums: Array, normals: Array, uniforms: Array, weights: Array, steps: Array, discount_falls: Array
) -> None:
    """Add TIMING, for a payment at the hit. Each path samples one interval between monitoring dates at random."""
    gaps = float(discount_falls.shape[1])
    for point in range(len(normals)):
        for case in range(len(steps)):
            bridge, fall, lowest, highest = broadcast(0.0), broadcast(0.0), broadcast(-np.inf), broadcast(np.inf)
            for step in range(discount_falls.shape[1]):
                to_go = load(uniforms, point, 0) * gaps - float(step)
                bridge, low, high = _walk(normals, steps, point, case, step, bridge, lowest, highest)
                lowest, highest = _kept_if_past(to_go, low, lowest), _kept_if_past(to_go, high, highest)
                fall = _kept_if_past(to_go, broadcast(discount_falls[case, step]), fall)
            add_to(sums, TIMING, case, load(weights, point) * _survival(lowest, highest) * fall * gaps)
