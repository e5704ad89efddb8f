"""Fit a smile of four coefficients to ATM, risk reversal and butterfly quotes, for many scenarios at once in SIMD.

Strikes are ln(strike / forward). Deltas, ATM strikes and the market strangle are as in Reiswich and Wystup (2010),
FX Volatility Smile Construction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_row, if_any
from risk.kernel.maths import NORMAL_PEAK, Number, exp, exp_in_range, log, maximum, minimum, where
from risk.kernel.simd import LANES, KernelArray, Lanes, traced
from risk.kernel.simd_functions import tail_fraction
from risk.market.conventions import SmileConvention
from risk.pricing.black_scholes import FARTHEST, black
from risk.pricing.slices import USUAL_TERMS, bounded_moneyness, log_vol_ratio

MOST_STEPS = 40
SMILE_DELTAS = np.array([0.25, 0.10])
# A smile's four points are the 25-delta call and put, then the 10-delta ones.
SIGNS, PAIR_OF = (1.0, -1.0, 1.0, -1.0), (0, 0, 1, 1)
# Rows of the quotes' table. After the first they come in pairs, by delta.
ATM, RISK_REVERSAL, STRANGLE, DELTA, QUANTILE = 0, 1, 3, 5, 7


class SmileQuotes(NamedTuple):
    """Quotes as total vols: vol x sqrt(years). Arrays are (cases,), or (deltas, cases) with 25 delta first."""

    atm: Array
    risk_reversal: Array
    strangle: Array
    delta: Array  # as forward delta: a spot delta divided by the base currency's discount factor
    atm_shift: float
    premium_adjusted: bool
    market_strangle: bool

    def table(self) -> Array:
        """The rows that kernels read. Without 10-delta quotes, the 25-delta ones are repeated."""
        pairs = self.risk_reversal, self.strangle, self.delta, ndtri(self.delta)
        return np.array([self.atm, *(pair[row] if len(pair) else self.atm for pair in pairs for row in (0, -1))], float)


class Smile(NamedTuple):
    """One pillar's fitted smile."""

    total_vol: float  # at the money
    coefficients: Array

    @property
    def is_usual(self) -> bool:
        """Whether four coefficients were enough, in which case every quote is repriced exactly."""
        return not self.coefficients[USUAL_TERMS:].any()


def total_vol_at(strike: Number, atm: Number, atm_shift: Number, coefficients: Number) -> Number:
    """The smile's total vol at a log strike. `atm` is the ATM total vol."""
    return atm * exp(log_vol_ratio(_moneyness(strike, atm, atm_shift), coefficients))


def option_value(strike: Number, total_vol: Number, sign: Number) -> Number:
    """Black's undiscounted value as a share of the forward."""
    return black(1.0, exp_in_range(strike), -strike, total_vol, 1.0 / total_vol, sign)


def fit(levels: Array, rows: Indices, roots: Array, deltas: Array, how: SmileConvention, smiles: Array) -> None:
    """Write into `smiles` each pillar's ATM total vol and the four coefficients that reprice every quote.

    Those are NaN where none are found, and they may hold arbitrage. `levels` is quotes x cases, in whole lanes. For
    each pillar, `rows` has the places there of its ATM, RR25, BF25, RR10 and BF10, or -1; `roots` the root of its
    years; and `deltas` its two forward deltas. A pillar with no wing quotes keeps its coefficients.
    """
    terms = np.column_stack([roots, deltas, ndtri(deltas)])
    _solve(levels, rows, terms, smiles, float(how.atm_shift), float(how.premium_adjusted), float(how.market_strangle))


def _misses(misses: Sequence[Lanes], atm: Lanes) -> Lanes:
    """Whether the smile misprices a market strangle, or there is no smile."""
    allowed = 1e-13 * atm + 2e-15
    return ~((abs(misses[0]) <= allowed) & (abs(misses[1]) <= allowed))


@kernel
def _solve(
    levels: Array, rows: Indices, terms: Array, smiles: Array, atm_shift: float, adjusted: float, market: float
) -> None:
    for at in range(len(rows)):
        for case in range(levels.shape[1]):
            smiles[at, 0, case] = levels[rows[at, 0], case] * terms[at, 0]
        has_ten = rows[at, 3] >= 0
        for first in range(0, levels.shape[1] if rows[at, 1] >= 0 else 0, LANES):
            _solve_lanes(levels, rows, terms, smiles, at, first, int(has_ten), atm_shift, adjusted, market)


@traced
def _solve_lanes(
    levels: KernelArray, rows: KernelArray, terms: KernelArray, smiles: KernelArray, at: int, first: int, has_ten: int,
    shift: Lanes, adjusted: Lanes, market: Lanes,
) -> None:  # fmt: skip
    """Find the smile strangles at which the smile prices the brokers' one-vol strangles right, by Broyden's method.

    A case stops changing once it has converged, so that it does not depend on the other SIMD lanes.
    """
    atm, is_market, both = smiles.run(at, 0, first), market > 0.0, has_ten * 1.0 > 0.0
    # Without 10-delta quotes, the 25-delta ones are repeated.
    reversals, butterflies = (
        [levels.run(rows.item(at, place), first) * terms[at, 0] for place in (row, 2 * has_ten + row)] for row in (1, 2)
    )
    deltas, quantiles = ([terms[at, place] for place in (row, has_ten + row)] for row in (1, 3))
    points = _DeltaPoints([deltas[pair] for pair in PAIR_OF], [quantiles[pair] for pair in PAIR_OF], adjusted > 0.0)
    one_vols = [atm + butterflies[pair] for pair in PAIR_OF]
    quoted = points.strikes(one_vols, is_market)
    wanted = [option_value(*point) for point in zip(quoted, one_vols, SIGNS, strict=True)]
    vegas = [NORMAL_PEAK * exp(-0.5 * (d1 := 0.5 * v - k / v) * d1) for k, v in zip(quoted, one_vols, strict=True)]
    strangles, inverse_jacobian = Variable(atm, tuple(butterflies)), Variable(atm, (1.0, 0.0, 0.0, 1.0))
    last_step, last_misses = Variable(atm, (0.0, 0.0)), Variable(atm, (0.0, 0.0))
    with each_row(atm, range(MOST_STEPS + 1)) as (turn, go_on_if):
        sides = zip(PAIR_OF, SIGNS, strict=True)
        total_vols = [atm + strangles.get()[pair] + 0.5 * sign * reversals[pair] for pair, sign in sides]
        shape = _through_points(points.strikes(total_vols, turn >= 0.0), total_vols, atm, shift, both)
        values = [option_value(k, total_vol_at(k, atm, shift, shape), s) for k, s in zip(quoted, SIGNS, strict=True)]
        misses = [
            where(counts, (values[c] - wanted[c] + (values[c + 1] - wanted[c + 1])) / (vegas[c] + vegas[c + 1]), 0.0)
            for c, counts in ((0, is_market), (2, is_market & both))
        ]
        for row, lanes in enumerate(shape):
            smiles[at, 1 + row, first] = where(_misses(misses, atm), np.nan, lanes)
        goes_on = _misses(misses, atm) & (abs(misses[0] + misses[1]) >= 0.0)  # a NaN ends it
        go_on_if(goes_on)
        changes = [now - before for now, before in zip(misses, last_misses.get(), strict=True)]
        inverse_jacobian.set(_broyden(inverse_jacobian.get(), last_step.get(), changes), turn > 0.0)
        with if_any(turn < 1.0):
            # A higher vol moves a point's strike outwards, so the smile at a fixed strike rises by less.
            lags = [_elasticity(_moneyness(strike, atm, shift), shape) for strike in quoted]
            near, far = (1.0 / maximum(1.0 - 0.5 * (lags[c] + lags[c + 1]), 0.5) for c in (0, 2))
            inverse_jacobian.set((near, 0.0, 0.0, far))
        step = tuple(where(goes_on, -change, 0.0) for change in _times(inverse_jacobian.get(), misses))
        strangles.set(tuple(strangle + change for strangle, change in zip(strangles.get(), step, strict=True)))
        last_step.set(step)
        last_misses.set(tuple(misses))


def _elasticity(z: Lanes, shape: list[Lanes]) -> Lanes:
    """d ln(vol) / d ln(distance from the ATM strike), at this bounded moneyness."""
    return (1.0 - z * z) * log_vol_ratio(z, [(power + 1.0) * term for power, term in enumerate(shape)])


def _times(matrix: Sequence[Lanes], vector: Sequence[Lanes]) -> tuple[Lanes, Lanes]:
    return matrix[0] * vector[0] + matrix[1] * vector[1], matrix[2] * vector[0] + matrix[3] * vector[1]


def _broyden(inverse: Sequence[Lanes], step: Sequence[Lanes], change: Sequence[Lanes]) -> tuple[Lanes, ...]:
    """Broyden's update of the 2 x 2 inverse Jacobian, by rows, so that it takes this change to this step."""
    expected, weights = _times(inverse, change), _times([inverse[at] for at in (0, 2, 1, 3)], step)
    scale = 1.0 / (step[0] * expected[0] + step[1] * expected[1])
    return tuple(inverse[2 * i + j] + (step[i] - expected[i]) * scale * weights[j] for i in (0, 1) for j in (0, 1))


class _DeltaPoints:
    """The strikes that have the four points' forward deltas, at total vols that change from call to call.

    A premium-adjusted delta is strike / forward x N(u), where u is d2 for a call and -d2 for a put. Halley's method
    finds u. Neither N(u) nor its derivatives depend on the vol, so the last ones found serve the next call too.
    """

    def __init__(self, deltas: list[Lanes], quantiles: list[Lanes], is_adjusted: Lanes) -> None:
        self.deltas, self.quantiles, self.is_adjusted = deltas, quantiles, is_adjusted
        hazards = (NORMAL_PEAK * exp_in_range(-0.5 * u * u) / delta for u, delta in zip(quantiles, deltas, strict=True))
        # u, ln(N(u) / delta), and its derivative
        self.known = [Variable(u, (u, 0.0, hazard)) for u, hazard in zip(quantiles, hazards, strict=True)]

    def strikes(self, total_vols: list[Lanes], which: Lanes) -> list[Lanes]:
        """NaN where no strike has the delta. A call's is met twice, and the higher strike is taken."""
        points = zip(total_vols, SIGNS, self.quantiles, strict=True)
        strikes = [Variable(which, vol * (0.5 * vol - sign * d1)) for vol, sign, d1 in points]
        which = which & self.is_adjusted
        with if_any(which), each_row(which, range(MOST_STEPS)) as (_, go_on_if):
            steps = [_halley_step(*point) for point in zip(self.known, total_vols, SIGNS, strict=True)]
            for strike, vol, sign, (u, is_open) in zip(strikes, total_vols, SIGNS, steps, strict=True):
                strike.set(where(is_open, np.nan, -vol * (sign * u + 0.5 * vol)), which)
            go_on_if(which & (steps[0][1] | steps[1][1] | steps[2][1] | steps[3][1]))
            for known, delta, (u, is_open) in zip(self.known, self.deltas, steps, strict=True):
                size = minimum(abs(u), FARTHEST)
                gaussian, (top, bottom) = exp_in_range(-0.5 * size * size), tail_fraction(size)
                probability = where(u > 0.0, bottom - gaussian * top, gaussian * top)  # times `bottom`
                known.set(
                    (u, log(probability / (bottom * delta)), NORMAL_PEAK * gaussian * bottom / probability),
                    which & is_open,
                )
        return [strike.get() for strike in strikes]


def _halley_step(known: Variable, total_vol: Lanes, sign: float) -> tuple[Lanes, Lanes]:
    """The next u, and whether it needs another step. The error is about the cube of this one."""
    u, excess, hazard = known.get()
    miss, slope = excess - total_vol * (sign * u + 0.5 * total_vol), hazard - sign * total_vol
    bend, square = -0.5 * miss * hazard * (u + hazard), slope * slope
    step = miss * slope / (square - where(abs(bend) < 0.25 * square, bend, 0.0))
    step = where(slope <= 0.0, 0.5, maximum(minimum(step, 1.0), -1.0))  # past the peak of a call's delta, go back
    return u - step, abs(step) > 4e-5 * minimum(slope, 1.0)


def _moneyness(strike: Number, atm: Number, atm_shift: Number) -> Number:
    return bounded_moneyness(strike * (1.0 / atm) - atm_shift * atm)


def _through_points(
    strikes: Sequence[Lanes], total_vols: Sequence[Lanes], atm: Lanes, atm_shift: Lanes, all_four: Lanes
) -> list[Lanes]:
    """The smile's coefficients through the quoted points.

    ln(vol / ATM vol) is zero at z = 0, so dividing by z leaves a polynomial with as many terms as there are points.
    It is found by Newton's divided differences, multiplied out.
    """
    z = [_moneyness(strike, atm, atm_shift) for strike in strikes]
    terms = [log(total_vol / atm) / its_z for total_vol, its_z in zip(total_vols, z, strict=True)]
    for order in range(1, 4):
        terms[order:] = [(terms[at] - terms[at - 1]) / (z[at] - z[at - order]) for at in range(order, 4)]
    terms[2:] = [where(all_four, term, 0.0) for term in terms[2:]]
    for order in range(2, -1, -1):
        terms[order:3] = [terms[at] - z[order] * terms[at + 1] for at in range(order, 3)]
    in_order = (z[0] > 0.0) & (z[1] < 0.0) & (~all_four | (z[2] > z[0]) & (z[3] < z[1]))
    return [where(in_order, term, np.nan) for term in terms]
