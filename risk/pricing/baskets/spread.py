"""A call or put on the difference of two prices, each at its ATM vol.

Terms: `weights` (options x 2), `strike`, `sign` and `correlation`. A call pays the first weight times the
first price, less the second times the second, less the strike.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from risk.kernel.arrays import Array, Mask
from risk.kernel.compiling import kernel
from risk.kernel.maths import NORMAL_PEAK, exp, log
from risk.kernel.simd import LANES, Lanes, broadcast, load, sum_lanes, traced
from risk.pricing.baskets.legs import Terms, basket_routine
from risk.pricing.black_scholes import bachelier, black
from risk.pricing.slices import SMALLEST_TOTAL_VOL, Slice

REACH = 7.5  # standard deviations on either side
STEP = 0.8  # as a share of the integrand's narrowest feature; the rule then errs by about exp(-2 pi^2 / STEP^2)
MOST_NODES = 4000  # on either side. It binds only at a correlation of nearly 1 or -1, where the error stays under 1e-6
NARROW = 0.2  # the spread's standard deviation, as a share of its wider side's, below which Greeks' steps shrink
SHORTEST_STEP = 0.01  # of the usual one
HALVINGS = 40  # the value errs by the square of the error in an end of the interval


def spread_values(
    first: Array, second: Array, first_vol: Array, second_vol: Array, strike: Array, correlation: Array, sign: Array
) -> Array:
    """Undiscounted values on two lognormal forwards with these total vols.

    Given the second price the option is Black's on the first, which leaves one integral (Ravindran 1993; Carmona and
    Durrleman 2003, Pricing and hedging spread options). The trapezoid rule takes it to about ten digits.
    """
    # With a negative strike, a call is a put on the reversed spread, whose strike is positive.
    is_reversed = strike < 0
    pairs = (first, second), (second, first), (first_vol, second_vol), (second_vol, first_vol), (sign, -sign)
    inputs = np.broadcast_arrays(
        *(np.where(is_reversed, other, own) for own, other in pairs), np.abs(strike), correlation
    )
    columns = np.array(inputs, float).reshape(len(inputs), -1)
    has_one_driver = (np.abs(columns[-1]) == 1) & ~np.isnan(columns).any(axis=0)
    values, integrals = np.empty(len(has_one_driver)), np.empty(np.count_nonzero(~has_one_driver))
    _integrate(np.compress(~has_one_driver, columns, axis=1), np.arange(float(LANES)), integrals)
    values[~has_one_driver] = integrals
    if has_one_driver.any():
        values[has_one_driver] = _with_one_driver(columns[:, has_one_driver])
    return values.reshape(inputs[0].shape)


def _with_one_driver(inputs: Array) -> Array:
    """The values where one normal draw moves both prices, so that the integrand has kinks.

    The log moneyness is concave in the draw, so a call is exercised on one interval around its peak.
    """
    first, second, first_vol, second_vol, sign, strike, correlation = inputs
    shared = correlation * first_vol
    reach = REACH + np.maximum(first_vol, second_vol)

    def price(forward: Array, vol: Array, draw: Array) -> Array:
        return forward * np.exp(vol * (draw - 0.5 * vol))

    def rises(draw: Array) -> Mask:
        return shared * strike > (second_vol - shared) * price(second, second_vol, draw)

    def is_exercised(draw: Array) -> Mask:
        return price(first, shared, draw) > price(second, second_vol, draw) + strike

    def last_where(holds: Callable[[Array], Mask], inner: Array, outer: Array) -> Array:
        for _ in range(HALVINGS):
            is_inside = holds(middle := 0.5 * (inner + outer))
            inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
        return inner

    low, high = last_where(is_exercised, last_where(rises, -reach, reach), np.array([-reach, reach]))
    amounts, vols = np.array([first, -second, -strike]), np.array([shared, second_vol, 0 * shared])
    below, above = ndtr(low - vols), ndtr(vols - high)
    return (amounts * np.where(sign > 0, ndtr(high - vols) - below, -below - above)).sum(axis=0)


@kernel
def _integrate(inputs: Array, ramp: Array, out: Array) -> None:
    """The trapezoid rule over the second price's normal draw, for each column of `inputs`. The lanes are nodes."""
    for at in range(len(out)):
        first, second, first_vol, second_vol, sign, strike, correlation = inputs[:, at]
        if not first + second + first_vol + second_vol > 0.0:
            out[at] = np.nan
            continue
        shared, own = correlation * first_vol, max(first_vol * math.sqrt(1.0 - correlation**2), SMALLEST_TOTAL_VOL)
        steepest = 0.0  # the slope of the log moneyness in the second price's draw
        for draw in (-4.0, 4.0):
            paid = second * math.exp(second_vol * draw)
            steepest = max(steepest, abs(shared - second_vol * paid / (paid + strike)))
        step = STEP / math.sqrt(1.0 + (steepest / own) ** 2 + second_vol**2)
        reach = REACH + max(abs(shared), second_vol)
        step, total = max(step, reach / MOST_NODES), broadcast(0.0)
        last = int(reach / step)
        for node in range(-last, last + 1, LANES):
            draws = (load(ramp, 0) + float(node)) * step
            total += _given_second(draws, first, second, shared, own, second_vol, sign, strike)
        out[at] = sum_lanes(total) * step


@traced
def _given_second(
    draw: Lanes, first: float, second: float, shared: float, own: float, second_vol: float, sign: float, strike: float
) -> Lanes:
    """The integrand: Black's value given the second price's normal draw, times that draw's density.

    The first price's total vol has a part that is `shared` with that draw, and its `own` part.
    """
    forward = first * exp(shared * (draw - 0.5 * shared))
    paid = second * exp(second_vol * (draw - 0.5 * second_vol)) + strike
    return black(forward, paid, log(forward / paid), own, 1.0 / own, sign) * NORMAL_PEAK * exp(-0.5 * draw * draw)


def _weighted(market: Slice, terms: Terms) -> tuple[Array, Array]:
    return market.forward[:, 0] * terms["weights"][:, :1], market.forward[:, 1] * terms["weights"][:, 1:]


def _lognormal(market: Slice, terms: Terms, _elapsed: Array) -> Array:
    strike, correlation, sign = (terms[name][:, None] for name in ("strike", "correlation", "sign"))
    vols = market.total_vol[:, 0], market.total_vol[:, 1]
    return spread_values(*_weighted(market, terms), *vols, strike, correlation, sign)


def _spread_stdev(of_sides: Array, correlation: Array) -> Array:
    """The standard deviation of the difference, from those of its sides (options x 2 x scenarios)."""
    one, two = np.moveaxis(of_sides, 1, 0)
    return np.sqrt((one - two) ** 2 + 2 * (1 - correlation) * one * two)


def _step_share(is_normal: bool, market: Slice, terms: Terms) -> Array:
    """Greeks take shorter steps where the spread moves much less than its sides do."""
    of_sides = market.total_vol * terms["weights"][:, :, None] * (1.0 if is_normal else market.forward)
    wider = np.maximum(of_sides.max(axis=1), SMALLEST_TOTAL_VOL)
    share = _spread_stdev(of_sides, terms["correlation"][:, None]) / wider
    return np.clip(share[:, 0] / NARROW, SHORTEST_STEP, 1.0)


def _normal(market: Slice, terms: Terms, _elapsed: Array) -> Array:
    """The difference of two normal prices is normal, so Bachelier's formula prices it."""
    strike, correlation, sign = (terms[name][:, None] for name in ("strike", "correlation", "sign"))
    total_vol = _spread_stdev(market.total_vol * terms["weights"][:, :, None], correlation)
    first, second = _weighted(market, terms)
    return bachelier(first - second, strike, total_vol, 1.0 / np.maximum(total_vol, SMALLEST_TOTAL_VOL), sign)


LOGNORMAL_SPREAD = basket_routine("closed_form", _lognormal, partial(_step_share, False))
NORMAL_SPREAD = basket_routine("closed_form", _normal, partial(_step_share, True))
