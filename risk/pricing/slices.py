"""The `Slice`: the market for one underlying and one expiry, which is all that a formula sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from risk.kernel.maths import Number, exp_in_range, maximum, sqrt, where

SMALLEST_TOTAL_VOL = 2.0**-166  # about 1e-50; the root of its square is exact
SMILE_WIDTH = 3.0  # in squared standard deviations: how soon the smile's wings level off
SMILE_TERMS, USUAL_TERMS = 8, 4  # of the smile's polynomial; only a steep smile has more than the usual ones
STEEP_SKEW = 0.35  # about a risk reversal of a quarter of the ATM vol


class Slice(NamedTuple):
    """Prices are in the quote currency per unit. Time appears only inside these numbers.

    Over the vol time the carry is `log_forward - log_spot`, the variance `total_vol` squared, and the interest
    `-log_discount`. For an underlying whose price may be negative, `log_spot` and `log_forward` hold the prices
    themselves and `total_vol` is in price units.
    """

    spot: Number
    log_spot: Number
    forward: Number
    log_forward: Number
    discount: Number  # from delivery to the as-of date
    log_discount: Number
    total_vol: Number  # ATM vol x sqrt(years); zero on the expiry day
    inverse_total_vol: Number  # 1 / total_vol, huge but finite on the expiry day
    log_atm_strike: Number  # only where a smile is quoted
    skew: Number  # this and the rest are the smile's coefficients; all zero where none is quoted
    smile: Number
    wing_skew: Number
    wing_smile: Number
    fifth_term: Number = 0.0
    sixth_term: Number = 0.0
    seventh_term: Number = 0.0
    eighth_term: Number = 0.0


def bounded_moneyness(moneyness: Number) -> Number:
    """Map the distance from the ATM strike, in total vols, into (-1, 1)."""
    return moneyness / sqrt(SMILE_WIDTH + moneyness * moneyness)


def smile_terms(market: Slice) -> list[Number]:
    """The smile's coefficients, lowest power first."""
    return [getattr(market, name) for name in Slice._fields[-SMILE_TERMS:]]


def vol_step_share(terms: Sequence[Number]) -> Number:
    """The share of its usual size that a vol bump takes. A steep smile's shape changes quickly with its quotes."""
    return where((abs(terms[0]) > STEEP_SKEW) | (terms[USUAL_TERMS] != 0.0), 1 / 32, 1.0)


def polynomial(z: Number, coefficients: Sequence[Number]) -> Number:
    """c0 + c1 z + c2 z^2 + ..., by Horner's rule."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = coefficient + z * total
    return total


def log_vol_ratio(z: Number, coefficients: Sequence[Number]) -> Number:
    """ln(vol / ATM vol), a polynomial in bounded moneyness z. Vols are thus positive and level off in both wings.

    After the polynomial-in-delta smile of Clark (2011), Foreign Exchange Option Pricing, with a cheaper delta.
    """
    return z * polynomial(z, coefficients)


def smile_total_vol(market: Slice, log_strike: Number) -> Number:
    """The total vol, vol x sqrt(years), that the smile gives this strike."""
    z = bounded_moneyness((log_strike - market.log_atm_strike) * market.inverse_total_vol)
    return market.total_vol * exp_in_range(log_vol_ratio(z, smile_terms(market)))


class Linear(NamedTuple):
    """The quantities behind a slice. Each is a weighted sum of the market's state, which makes scenarios cheap."""

    log_spot: Number
    log_fx: Number  # reporting currency per unit of the quote currency
    carry: Number  # ln(forward / spot)
    log_discount: Number
    variance: Number
    skew: Number  # this and the rest are multiplied by the variance
    smile: Number
    wing_skew: Number
    wing_smile: Number
    fifth_term: Number = 0.0
    sixth_term: Number = 0.0
    seventh_term: Number = 0.0
    eighth_term: Number = 0.0


QUANTITIES = len(Linear._fields)
LOG_SPOT, LOG_FX, CARRY, LOG_DISCOUNT, VARIANCE, SKEW = range(6)


def make_slice(given: Linear, log_anchor: Number, atm_shift: Number, is_normal: Any) -> Slice:
    """Build a slice from its linear quantities.

    `log_anchor` is the log forward on which the smile is centred: the scenario's, or today's under sticky strike.
    """
    log_forward = given.log_spot + given.carry
    root = sqrt(maximum(given.variance, SMALLEST_TOTAL_VOL * SMALLEST_TOTAL_VOL))
    inverse = 1.0 / root
    per_variance = inverse * inverse
    return Slice(
        where(is_normal, given.log_spot, exp_in_range(given.log_spot)),
        given.log_spot,
        where(is_normal, log_forward, exp_in_range(log_forward)),
        log_forward,
        exp_in_range(given.log_discount),
        given.log_discount,
        root - SMALLEST_TOTAL_VOL,
        inverse,
        log_anchor + atm_shift * given.variance,
        *(term * per_variance for term in given[SKEW:]),
    )
