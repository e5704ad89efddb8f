"""The Black-Scholes formula on a forward (Black-76, Garman-Kohlhagen), and Bachelier's for normal vols.

Values are undiscounted, in the quote currency per unit of the underlying. `sign` is +1 for a call and -1 for a put. The
total vol is vol x sqrt(years).
"""

from collections.abc import Callable
from typing import NamedTuple

from risk.kernel.maths import (
    NORMAL_PEAK,
    Number,
    absolute,
    exp_in_range,
    maximum,
    minimum,
    scaled_tail,
    scaled_tails,
    where,
)
from risk.pricing.slices import SMALLEST_TOTAL_VOL, Slice, smile_total_vol

FARTHEST = 35.0  # total vols; beyond it the tail is under 1e-266, and further on it would be denormal
LEAST_EXPONENT = -0.5 * FARTHEST**2
HUGE = 1e15  # total vols; the tails' polynomials overflow soon after
TIE_BREAK = 1e-30  # in log price


class BlackTerm(NamedTuple):
    """One term asset N(d1) + cash N(d2) of a formula, with the pieces from which its vega, vanna and volga follow."""

    value: Number
    asset_value: Number
    signed_d2: Number  # sign x d2
    signed_vol: Number  # sign x total vol
    jump: Number  # the payoff at the level x exp(-d2^2 / 2)
    cash: Number  # its cash alone, likewise


def floored_exp(exponent: Number) -> Number:
    """exp, with the exponent floored so that the result does not underflow."""
    return exp_in_range(maximum(exponent, LEAST_EXPONENT))


def two_normal_cdfs(
    x: Number, x_tail: Number, x_whole: Number, y: Number, y_tail: Number, y_whole: Number
) -> tuple[Number, Number]:
    """x_whole N(x) and y_whole N(y).

    The caller gives x_tail = x_whole exp(-x^2 / 2), and y_tail likewise, which stay finite where the weights overflow.
    """
    first, second = scaled_tails(minimum(absolute(x), HUGE), minimum(absolute(y), HUGE))
    first, second = first * x_tail, second * y_tail
    return where(x > 0.0, x_whole - first, first), where(y > 0.0, y_whole - second, second)


def normal_band(low: Number, low_tail: Number, high: Number, high_tail: Number, whole: Number) -> Number:
    """whole (N(high) - N(low)), with tails as in `two_normal_cdfs`."""
    below, up_to = two_normal_cdfs(low, low_tail, 0.0, high, high_tail, 0.0)
    return up_to - below + where((low <= 0.0) & (high > 0.0), whole, 0.0)


def black_term(
    signed_d2: Number, signed_vol: Number, asset_tail: Number, asset: Number, cash_tail: Number, cash: Number
) -> BlackTerm:
    """asset N(d1) + cash N(d2), where d1 = `signed_d2` + `signed_vol`. The tails are as in `two_normal_cdfs`."""
    asset_value, cash_value = two_normal_cdfs(signed_d2 + signed_vol, asset_tail, asset, signed_d2, cash_tail, cash)
    return BlackTerm(asset_value + cash_value, asset_value, signed_d2, signed_vol, asset_tail + cash_tail, cash_tail)


def black_scholes(
    asset: Number, asset_at_strike: Number, cash: Number, gain: Number, total_vol: Number, inverse: Number, sign: Number
) -> BlackTerm:
    """The value of some units of the underlying plus `cash`, paid if spot ends on the `sign` side of a strike.

    The units are worth `asset` at the forward and `asset_at_strike` at the strike. `gain` is sign x ln(forward /
    strike), and `inverse` is 1 / `total_vol`. One exponential serves both terms, as F n(d1) = K n(d2). The value
    keeps its digits far out of the money.
    """
    signed_vol = sign * total_vol
    signed_d2 = gain * inverse - 0.5 * signed_vol
    density = where(total_vol > 0.0, floored_exp(-0.5 * signed_d2 * signed_d2), 0.0)
    return black_term(signed_d2, signed_vol, asset_at_strike * density, asset, cash * density, cash)


def black(
    forward: Number, strike: Number, log_moneyness: Number, total_vol: Number, inverse: Number, sign: Number
) -> Number:
    """A call or put: Black (1976); with the FX forward, Garman and Kohlhagen (1983).

    `log_moneyness` is ln(forward / strike). At expiry a tie counts as below the strike, so deltas keep parity.
    """
    gain = sign * log_moneyness - sign * TIE_BREAK
    return black_scholes(sign * forward, sign * strike, -sign * strike, gain, total_vol, inverse, sign).value


def asset_and_cash(asset: Number, cash: Number, d1: Number, d2: Number, cdf: Callable[[Number], Number]) -> Number:
    """asset N(d1) + cash N(d2), for an integrand that has its own limits d1 and d2, and chooses its normal `cdf`."""
    return asset * cdf(d1) + cash * cdf(d2)


def flat_vanilla(market: Slice, strike: Number, log_strike: Number, sign: Number) -> Number:
    """A call or put at the ATM vol."""
    moneyness = market.log_forward - log_strike
    return black(market.forward, strike, moneyness, market.total_vol, market.inverse_total_vol, sign)


def smile_vanilla(market: Slice, strike: Number, log_strike: Number, sign: Number) -> Number:
    """A call or put at the smile's vol for its strike."""
    total_vol = smile_total_vol(market, log_strike)
    inverse = 1.0 / maximum(total_vol, SMALLEST_TOTAL_VOL)
    return black(market.forward, strike, market.log_forward - log_strike, total_vol, inverse, sign)


def bachelier(forward: Number, strike: Number, total_vol: Number, inverse: Number, sign: Number) -> Number:
    """Bachelier (1900). `total_vol` is the normal vol, in price units, x sqrt(years)."""
    gain = sign * (forward - strike)
    size = minimum(absolute(gain) * inverse, FARTHEST)
    time_value = total_vol * exp_in_range(-0.5 * size * size) * (NORMAL_PEAK - size * scaled_tail(size))
    return where(gain > 0.0, gain, 0.0) + where(total_vol > 0.0, time_value, 0.0)
