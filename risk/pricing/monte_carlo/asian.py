"""Asian options by simulation, with Curran's lower bound as the exact part.

Z is the normal variate that moves the average most. Exercising whenever the average's mean given Z is beyond the strike
has an exact value (Curran 1994; Rogers and Shi 1995), a little below the option's. The gap is nearly a multiple of the
average's conditional variance, which is exact too and serves as a control variate. Only the rest of the gap is
simulated, on fixings that are pooled into a few groups. A fixing's loading is the covariance of its log with Z.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.maths import clip, exp_in_range, log, maximum
from risk.kernel.pointers import aligned_zeros
from risk.kernel.simd import (
    LANES,
    KernelArray,
    Lanes,
    broadcast,
    from_lanes,
    in_lanes,
    load,
    sqrt,
    sum_lanes,
    traced,
    where,
)
from risk.kernel.simd_normal import normal_cdf_pdf
from risk.pricing.asian import Fixings
from risk.pricing.models import Batch
from risk.pricing.monte_carlo.draws import SCRAMBLES, Design, SobolPaths
from risk.pricing.monte_carlo.engine import Estimate, Sampler, Simulation, Terms, add_to, mean_of, simulated
from risk.pricing.path_payoff import TINY_VARIANCE

POOLS, PATHS_A_POOLING = 24, 2**14  # more paths get more pools, so that pooling errs by less than sampling
FIRST_PATHS = 256
WIDTHS = (1.7, 1.5, 1.5)
FARTHEST_Z = 20.0
NOTHING = 1e-200  # what a fixing without weight is worth, so that it has a logarithm
WIDEST_CONTROLLED = 1.0  # total vol at expiry; beyond it the control variate is wilder than the gap
WIDEST_IN_A_SCENARIO = 6.5  # total vol at expiry; beyond it the series is cut too short, so the scenario is refused
FINER = 1 / 400  # of the usual target, since accuracy comes cheap here
GAUSS_SHARES, GAUSS_WEIGHTS = (0.5 - 0.15**0.5, 0.5, 0.5 + 0.15**0.5), (5 / 18, 8 / 18, 5 / 18)
NEWTON_STEPS, MOST_ORDERS = 7, 100
TOTAL_VOL, LOADING, PART, POWER, GROWTH = range(5)  # of each fixing
Z, SCALE, CURVATURE, KNOWN = range(4)  # of each trade
STRIKE, SIGN, CONTROLLED = range(3)


class _Pools(NamedTuple):
    """A schedule of fixings, and its groups. `roots` are the square roots of each step's share of Z's variance."""

    roots: Array  # by fixing
    firsts: Indices  # the first fixing of each pool
    counts: Array
    pooled_roots: Array
    design: Design


@lru_cache(maxsize=1024)
def _pools(schedule: bytes, most: int) -> _Pools:
    def clock(shares: Array, counts: Array) -> Array:
        """A step's length times the square of the weight that it moves."""
        lengths = np.maximum(np.diff(shares, prepend=0.0), 1e-9) * np.cumsum(counts[::-1])[::-1] ** 2
        return lengths / lengths.sum()

    shares = np.frombuffer(schedule)
    pools, ones = min(most, len(shares)), np.ones(len(shares))
    firsts = np.arange(pools) * len(shares) // pools
    counts = np.add.reduceat(ones, firsts)
    pooled = clock(np.add.reduceat(shares, firsts) / counts, counts)
    return _Pools(np.sqrt(clock(shares, ones)), firsts, counts, np.sqrt(pooled), Design(pooled.tobytes(), 0, WIDTHS))


def _arithmetic(batch: Batch, terms: Terms) -> Simulation:
    """The exact part on all fixings, and the samplers of the remaining gap on pooled ones."""
    due, discount = Fixings(batch), batch.market.discount
    lines, count = due.lines, discount.shape[1]
    most = np.where(terms["controlled"], POOLS * np.maximum(terms["paths"] // PATHS_A_POOLING, 1), len(lines.trade))
    pools = [_pools(shares.tobytes(), int(n)) for shares, n in zip(terms["fixing_shares"], most.tolist(), strict=True)]
    amounts, starts = due.weight[lines.trade] * np.exp(lines.log_forward) + NOTHING, lines.starts
    contracts = np.array([terms["strike"] - terms["fixed"], terms["sign"], terms["controlled"]]).T.copy()
    steps, found = _conditioned(amounts, lines.variance, [its.roots for its in pools], starts, contracts)
    known = np.where(batch.market.total_vol > WIDEST_IN_A_SCENARIO, np.nan, from_lanes(found[:, :, KNOWN], count))
    if any(len(its.firsts) < len(its.roots) for its in pools):
        firsts = np.concatenate([its.firsts + start for its, start in zip(pools, starts, strict=False)])
        variance = np.add.reduceat(lines.variance, firsts) / np.concatenate([its.counts for its in pools])[:, None]
        starts, roots = np.searchsorted(firsts, starts), [its.pooled_roots for its in pools]
        steps, found = _conditioned(np.add.reduceat(amounts, firsts), variance, roots, starts, contracts)

    def add(trade: int, sums: Array, draws: SobolPaths) -> None:
        _add_gaps(sums, draws.normals, draws.weights, steps, found, starts, trade)

    def estimate(means: Array) -> Estimate:
        gap, residuals = mean_of(means[0])
        return Estimate(discount * (known + gap), discount[..., None] * residuals)

    samplers = [Sampler(its.design, partial(add, trade)) for trade, its in enumerate(pools)]
    return Simulation(samplers, np.zeros((len(pools), 1, count, SCRAMBLES)), estimate)


def _conditioned(
    amounts: Array, variance: Array, roots: list[Array], starts: Indices, contracts: Array
) -> tuple[Array, Array]:
    """Condition each average on the Z at which its mean is the strike. `amounts` are the fixings' weighted forwards.

    Returns a table by fixing and one by trade, for each chunk of scenarios. KNOWN is the bound plus the control's mean.
    """
    amounts, variance = in_lanes(amounts), in_lanes(variance)
    steps, found = (
        aligned_zeros(*amounts.shape[:2], GROWTH + 1, LANES),
        np.empty((len(amounts), len(roots), KNOWN + 1, LANES)),
    )
    _condition(steps, found, amounts, variance, np.concatenate(roots), starts, contracts)
    return steps, found


@traced
def _add_loading(steps: KernelArray, chunk: int, at: int, variance: Lanes, root: float, loading: Lanes) -> Lanes:
    steps[chunk, at, TOTAL_VOL] = total_vol = sqrt(abs(variance) + TINY_VARIANCE)
    steps[chunk, at, LOADING] = loading = loading + total_vol * root
    return loading


@traced
def _given_z(
    steps: KernelArray, amounts: KernelArray, chunk: int, at: int, z: Lanes, mean: Lanes, moment: Lanes
) -> tuple[Lanes, Lanes]:
    """Add one fixing to the average's mean given Z, and to that mean's derivative in Z."""
    loading = steps[chunk, at, LOADING]
    steps[chunk, at, PART] = part = amounts[chunk, at] * exp_in_range(loading * (z - 0.5 * loading))
    return mean + part, moment + part * loading


@traced
def _newton_step(z: Lanes, mean: Lanes, moment: Lanes, strike: float) -> Lanes:
    """One Newton step for Z, on the log of the conditional mean, which is convex and nearly linear."""
    return clip(z - (log(mean) - log(maximum(strike, 1e-3 * NOTHING))) * (mean / moment), -FARTHEST_Z, FARTHEST_Z)


@traced
def _exercised(
    steps: KernelArray,
    amounts: KernelArray,
    variance: KernelArray,
    chunk: int,
    at: int,
    z: Lanes,
    mean: Lanes,
    sign: float,
) -> Lanes:
    """One fixing's term of Curran's bound. Also stores what the control variate and the paths need of it."""
    loading, share = steps[chunk, at, LOADING], steps[chunk, at, PART] / mean
    steps[chunk, at, POWER], steps[chunk, at, GROWTH] = share, exp_in_range(variance[chunk, at])
    steps[chunk, at, PART] = share * exp_in_range(0.5 * (loading * loading - variance[chunk, at]))
    return amounts[chunk, at] * normal_cdf_pdf(sign * (loading - z))[0]


@traced
def _series_term(steps: KernelArray, chunk: int, at: int, term: Lanes, later: Lanes) -> tuple[Lanes, Lanes]:
    """Add one fixing to a term of the series for the control variate's mean."""
    power = steps[chunk, at, POWER]
    steps[chunk, at, POWER] = power * steps[chunk, at, LOADING]
    return term + power * steps[chunk, at, GROWTH] * (2.0 * later + power), later + power


@traced
def _zero_if_negligible(term: Lanes) -> Lanes:
    return where(abs(term) > 1e-17, term, 0.0)


@traced
def _finish(found: KernelArray, contracts: KernelArray, chunk: int, trade: int, *sums: Lanes) -> None:
    z, mean, moment, exercised, spread = sums
    sign, (chance, density) = contracts[trade, SIGN], normal_cdf_pdf(-contracts[trade, SIGN] * z)
    scale, curvature = mean * density, 0.5 * contracts[trade, CONTROLLED] / maximum(moment / mean, 1e-6)
    known = sign * (exercised - contracts[trade, STRIKE] * chance) + scale * curvature * spread
    for column, lanes in ((Z, z), (SCALE, scale), (CURVATURE, curvature), (KNOWN, known)):
        found[chunk, trade, column] = lanes


@kernel
def _condition(
    steps: Array, found: Array, amounts: Array, variance: Array, roots: Array, starts: Indices, contracts: Array
) -> None:
    """The kernel of `_conditioned`. The control variate is curvature x (average / mean - 1)^2.

    Its mean is a double sum over fixings, which is expanded as a series of single sums.
    """
    for chunk in range(len(steps)):
        for trade in range(len(contracts)):
            first, end = starts[trade], starts[trade + 1]
            loading = before = z = mean = moment = exercised = broadcast(0.0)
            for at in range(first, end):
                loading = _add_loading(steps, chunk, at, load(variance, chunk, at) - before, roots[at], loading)
                before = load(variance, chunk, at)
            for _ in range(NEWTON_STEPS):
                mean = moment = broadcast(0.0)
                for at in range(first, end):
                    mean, moment = _given_z(steps, amounts, chunk, at, z, mean, moment)
                z = _newton_step(z, mean, moment, contracts[trade, STRIKE])
            for at in range(first, end):
                exercised += _exercised(steps, amounts, variance, chunk, at, z, mean, contracts[trade, SIGN])
            spread, factor = broadcast(-1.0), contracts[trade, CONTROLLED]
            for order in range(1, MOST_ORDERS):
                term = later = broadcast(0.0)
                for back in range(end - first):
                    term, later = _series_term(steps, chunk, end - 1 - back, term, later)
                term = _zero_if_negligible(term * factor)
                if sum_lanes(term) == 0.0:
                    break
                spread, factor = spread + term, -factor / order
            _finish(found, contracts, chunk, trade, z, mean, moment, exercised, spread)


@traced
def _fix(
    steps: KernelArray, chunk: int, at: int, lane: int, draw: Lanes, *sums: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Advance the bridge to the next fixing, and add its price times loading^0 to loading^3 to the four sums."""
    total_vol, loading, part = (steps[chunk, at, column, lane] for column in (TOTAL_VOL, LOADING, PART))
    bridge = sums[0] + total_vol * draw
    price = part * exp_in_range(bridge)
    once = price * loading
    twice = once * loading
    return bridge, sums[1] + price, sums[2] + once, sums[3] + twice, sums[4] + twice * loading


@traced
def _gap(found: KernelArray, chunk: int, trade: int, lane: int, m0: Lanes, m1: Lanes, m2: Lanes, m3: Lanes) -> Lanes:
    """One path's gap between the option and the bound, less the control variate.

    The gap is the integral of (average - strike) n(Z) from the path's exercise point to the bound's. There the log of
    the average is nearly a cubic in Z, whose coefficients are the cumulants of the loadings.
    """
    z, scale, curvature = (found[chunk, trade, column, lane] for column in (Z, SCALE, CURVATURE))
    inverse = 1.0 / m0
    k0, k1 = log(m0), m1 * inverse
    k2 = 0.5 * (m2 * inverse - k1 * k1)
    k3 = (m3 * inverse - k1 * k1 * k1) * (1 / 6) - k1 * k2
    reach = clip(-k0 / k1, -5.0, 5.0)
    for _ in range(2):
        slope = maximum(k1 + reach * (2.0 * k2 + 3.0 * reach * k3), 0.25 * k1)
        reach = clip(reach - (k0 + reach * (k1 + reach * (k2 + reach * k3))) / slope, -5.0, 5.0)
    gap = -curvature * (m0 - 1.0) * (m0 - 1.0)
    for share, weight in zip(GAUSS_SHARES, GAUSS_WEIGHTS, strict=True):
        move = reach * share
        excess = exp_in_range(k0 + move * (k1 + move * (k2 + move * k3))) - 1.0
        gap = gap - weight * reach * excess * exp_in_range(-move * (z + 0.5 * move))
    return scale * gap


@kernel
def _add_gaps(
    sums: Array, normals: Array, weights: Array, steps: Array, found: Array, starts: Indices, trade: int
) -> None:
    first = starts[trade]
    for case in range(sums.shape[1]):
        chunk, lane = case // LANES, case % LANES
        for point in range(len(normals)):
            bridge = m0 = m1 = m2 = m3 = broadcast(0.0)
            for step in range(starts[trade + 1] - first):
                draw = load(normals, point, step)
                bridge, m0, m1, m2, m3 = _fix(steps, chunk, first + step, lane, draw, bridge, m0, m1, m2, m3)
            add_to(sums, 0, case, load(weights, point) * _gap(found, chunk, trade, lane, m0, m1, m2, m3))


def _choose(batch: Batch) -> Terms:
    controlled = batch.market.total_vol[:, 0] < WIDEST_CONTROLLED
    return {"error_scale": np.where(controlled, FINER, 1.0) * batch.market.spot[:, 0], "controlled": controlled}


ARITHMETIC_ASIAN = simulated(_arithmetic, _choose, FIRST_PATHS)
