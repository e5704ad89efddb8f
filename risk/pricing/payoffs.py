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
    exp_in_range,
    maximum,
    only_if,
    sqrt,
    where,
)
from risk.pricing.black_scholes import SMALLEST_TOTAL_VOL, BlackTerm, black_scholes
from risk.pricing.models import Formula
from risk.pricing.slices import SMILE_WIDTH, Slice, log_vol_ratio, polynomial, smile_terms

ROUNDING = 1e-13  # a log distance this small is no distance
NO_STRIKE = 1e-30  # times spot: what is paid wherever spot ends is a call struck at nothing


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


def european(market: Slice, payoff: EuropeanPayoff, total_vol: Number, inverse: Number) -> BlackTerm:
    """The payoff's Black-Scholes value, without a barrier. At expiry, spot on the strike pays nothing."""
    gain = payoff.sign * (market.log_forward - payoff.log_strike) - where(total_vol > 0.0, 0.0, ROUNDING)
    asset, asset_at_strike = payoff.asset * market.forward, payoff.asset * payoff.strike
    return black_scholes(asset, asset_at_strike, payoff.cash, gain, total_vol, inverse, payoff.sign)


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


def smile_digital(market: Slice, level: Number, log_level: Number, sign: Number) -> Number:
    """One unit of the quote currency, paid if spot ends on the `sign` side of the level. The smile may be flat."""
    return smile_european(market, EuropeanPayoff(0.0 * market.spot, 1.0, level, log_level, sign))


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
