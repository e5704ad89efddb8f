"""The Black-Scholes value of the payoff that options and digitals share: `asset` x spot + `cash` beyond a strike.

`sign` is +1 if it is paid above the strike. A call has asset 1 and cash -strike; a cash-or-nothing digital has no asset
(Reiner and Rubinstein 1991, Unscrambling the Binary Code). Functions give undiscounted values in the quote currency per
unit; the two `Formula`s give present values.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from risk.kernel.maths import (
    NORMAL_PEAK,
    Number,
    absolute,
    exp_in_range,
    maximum,
    minimum,
    only_if,
    scaled_tails,
    sqrt,
    where,
)
from risk.pricing.black_scholes import FARTHEST, SMALLEST_TOTAL_VOL
from risk.pricing.models import Formula
from risk.pricing.slices import SMILE_WIDTH, Slice, log_vol_ratio, polynomial, smile_terms

ROUNDING = 1e-13  # a log distance this small is no distance
LEAST_EXPONENT = -0.5 * FARTHEST**2
NO_STRIKE = 1e-30  # times spot: what is paid wherever spot ends is a call struck at nothing
HUGE = 1e15  # total vols; the tails' polynomials overflow soon after


class EuropeanPayoff(NamedTuple):
    """Pays `asset` x spot + `cash` at expiry, if spot ends on the `sign` side of the strike."""

    asset: Number
    cash: Number
    strike: Number
    log_strike: Number
    sign: Number


class Owed(NamedTuple):
    """The fixed amounts that a trade still pays once its barrier event is decided."""

    asset_now: Number
    cash_now: Number
    cash_at_expiry: Number


class BlackTerm(NamedTuple):
    """One term asset N(d1) + cash N(d2) of a formula, with the pieces from which its vega, vanna and volga follow."""

    value: Number
    asset_value: Number
    signed_d2: Number  # sign x d2
    spread: Number  # sign x total vol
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


def part(
    signed_d2: Number, spread: Number, asset_tail: Number, asset: Number, cash_tail: Number, cash: Number
) -> BlackTerm:
    """asset N(d1) + cash N(d2), where d1 = `signed_d2` + `spread`. The tails are as in `two_normal_cdfs`."""
    asset_value, cash_value = two_normal_cdfs(signed_d2 + spread, asset_tail, asset, signed_d2, cash_tail, cash)
    return BlackTerm(asset_value + cash_value, asset_value, signed_d2, spread, asset_tail + cash_tail, cash_tail)


def european(market: Slice, payoff: EuropeanPayoff, total_vol: Number, inverse: Number) -> BlackTerm:
    """The payoff's Black-Scholes value, without a barrier. At expiry, spot on the strike pays nothing."""
    spread = payoff.sign * total_vol
    gain = payoff.sign * (market.log_forward - payoff.log_strike)
    signed_d2 = where(total_vol > 0.0, gain * inverse - 0.5 * spread, where(gain > ROUNDING, 1.0, -1.0))
    density = where(total_vol > 0.0, floored_exp(-0.5 * signed_d2 * signed_d2), 0.0)
    asset, cash = payoff.asset, payoff.cash
    return part(signed_d2, spread, asset * payoff.strike * density, asset * market.forward, cash * density, cash)


def smile_european(market: Slice, payoff: EuropeanPayoff) -> Number:
    """The payoff's value at its strike's own vol. A digital is a tight call spread, so the smile's slope enters too."""
    moneyness = (payoff.log_strike - market.log_atm_strike) * market.inverse_total_vol
    squeeze = 1.0 / sqrt(SMILE_WIDTH + moneyness * moneyness)
    z = moneyness * squeeze
    ratio = exp_in_range(log_vol_ratio(z, smile_terms(market)))
    slope = polynomial(z, [power * term for power, term in enumerate(smile_terms(market), start=1)])
    slope = ratio * slope * SMILE_WIDTH * squeeze * squeeze * squeeze  # of the total vol, in log strike
    total_vol = market.total_vol * ratio
    at_own_vol = european(market, payoff, total_vol, 1.0 / maximum(total_vol, SMALLEST_TOTAL_VOL))
    value = maximum(at_own_vol.value - payoff.sign * NORMAL_PEAK * at_own_vol.jump * slope, 0.0)
    # A smile with arbitrage in it could price a digital above its payout.
    payout = payoff.asset * market.forward + payoff.cash
    return where((payoff.asset * payoff.cash >= 0.0) & (value > payout), payout, value)


def between_levels(
    value: Callable[[EuropeanPayoff], Number], payoff: EuropeanPayoff, log_low: Number, log_high: Number
) -> Number:
    """The `value` of the payoff if it is paid only where spot ends between two levels, which may be infinite.

    That is a knock-out's replication at expiry. No model can make the knock-out worth more.
    """
    sign, is_call = payoff.sign, payoff.sign > 0.0
    near, far = where(is_call, log_low, log_high), where(is_call, log_high, log_low)
    near = where(sign * (near - payoff.log_strike) > 0.0, near, payoff.log_strike)

    def beyond(level: Number) -> Number:
        return value(payoff._replace(strike=exp_in_range(level), log_strike=level))

    has_far = sign * far < np.inf
    found = beyond(near) - only_if(has_far, lambda: beyond(where(has_far, far, near)))
    return where(sign * (far - near) > 0.0, maximum(found, 0.0), 0.0)


def always_paid(market: Slice, cash: Number) -> EuropeanPayoff:
    """Cash that is paid wherever spot ends."""
    return EuropeanPayoff(
        0.0 * market.spot, cash, NO_STRIKE * market.spot, market.log_spot + math.log(NO_STRIKE), 1.0 + 0.0 * market.spot
    )


def _present_value(market: Slice, payoff: EuropeanPayoff) -> Number:
    return market.discount * smile_european(market, payoff)


def _owed(market: Slice, terms: Owed) -> Number:
    return terms.asset_now * market.spot + terms.cash_now + market.discount * terms.cash_at_expiry


DIGITAL = Formula("closed_form", _present_value, EuropeanPayoff)
OWED = Formula("closed_form", _owed, Owed)
