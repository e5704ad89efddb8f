"""Deltas on a smile: the strike that has a delta, and the quotes that a smile implies.

Strikes are ln(strike / forward) and deltas are forward deltas, as in Reiswich and Wystup (2010).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from risk.kernel.arrays import Array, Mask
from risk.kernel.maths import NORMAL_PEAK
from risk.market.smile import option_value

TRIAL_STRIKES = np.sinh(np.linspace(5.5, -5.5, 221))  # in ATM total vols, from far out of the money to far in it
FARTHEST, HALVINGS = 50.0, 52


def bisect(is_past: Callable[[Array], Mask], before: Array, past: Array) -> Array:
    """Bisection for many cases at once: where `is_past` turns true between two bounds."""
    for _ in range(HALVINGS):
        middle = 0.5 * (before + past)
        turned = is_past(middle)
        before, past = np.where(turned, before, middle), np.where(turned, middle, past)
    return 0.5 * (before + past)


def strike_at_delta(total_vol_at: Callable[[Array], Array], delta: Array, premium_adjusted: bool) -> Array:
    """The strikes at which options on a smile have these deltas, negative for puts; NaN where none has.

    A call's premium-adjusted delta is met twice, and the higher strike is the one meant.
    """
    sign = np.sign(delta)

    def is_reached(strike: Array) -> Mask:
        total_vol = total_vol_at(strike)
        d1 = 0.5 * total_vol - strike / total_vol
        return (np.exp(strike) * ndtr(sign * (d1 - total_vol)) if premium_adjusted else ndtr(sign * d1)) >= abs(delta)

    strikes = np.multiply.outer(TRIAL_STRIKES, sign * total_vol_at(np.zeros(np.shape(delta)))).clip(-FARTHEST, FARTHEST)
    first = is_reached(strikes).argmax(axis=0)[None]
    before, past = (np.take_along_axis(strikes, at, axis=0)[0] for at in (first - 1, first))
    return np.where(first[0] > 0, bisect(is_reached, before, past), np.nan)


def strangle_miss(
    total_vol_at: Callable[[Array], Array], one_vol: Array, delta: Array, premium_adjusted: bool
) -> Array:
    """The smile's price of a market strangle less its price at `one_vol`, divided by vega to give a total vol."""
    signs = np.array([[1.0], [-1.0]])
    strikes = strike_at_delta(lambda _: one_vol, signs * delta, premium_adjusted)
    miss = option_value(strikes, total_vol_at(strikes), signs) - option_value(strikes, one_vol, signs)
    return miss.sum(axis=0) / (NORMAL_PEAK * np.exp(-0.5 * (0.5 * one_vol - strikes / one_vol) ** 2)).sum(axis=0)
