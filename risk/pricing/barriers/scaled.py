"""The terms of a double or window barrier, and their scaling to the units in which all its methods work."""

from typing import Any, NamedTuple

import numpy as np

from risk.kernel.maths import Number, absolute, maximum, minimum, sqrt, where
from risk.pricing.barriers.hedge_dual import HedgeDual
from risk.pricing.barriers.vanna_volga import Charges, hedge_cost, smile_charges
from risk.pricing.payoffs import ROUNDING, EuropeanPayoff, european
from risk.pricing.slices import Slice

INSTANT = 1e-30  # the least share of the variance that a stretch of time is given
OUT_OF_REACH = 9.0  # total vols
NEGLIGIBLE = 36.0  # minus the log of a term's weight
NARROWEST = 0.35  # total vols; the chance of staying in a narrower corridor is under 1e-17

# The terms of the method of images, outwards from spot. Each has its side (+1 above), the number of corridor widths by
# which it is shifted, and 1 if it is also reflected in that side's barrier. A reflected term is subtracted.
IMAGES = np.array([(side, image // 2, image % 2) for image in range(28) for side in (-1, 1)][1:]).T


class BarrierTerms(NamedTuple):
    """The terms of a double or window barrier. The `at_` amounts are rebates or touch payments, per unit."""

    asset: Number  # this and the next four fields are a `EuropeanPayoff`
    cash: Number
    strike: Number
    log_strike: Number
    sign: Number
    log_low: Number
    log_high: Number
    window_start: Number  # this and the next are years from the scenario's day
    window_end: Number
    knocks_in: Number
    at_hit: Number
    at_expiry_if_hit: Number
    at_expiry_if_missed: Number
    smiles: Number  # 1 if the trade takes the vanna-volga adjustment

    @property
    def payoff(self) -> EuropeanPayoff:
        return EuropeanPayoff(*self[: len(EuropeanPayoff._fields)])


class WindowMarket(NamedTuple):
    """The term structures at the opening and at the closing of the monitoring window."""

    opening_log_forward: Number
    opening_variance: Number  # this and the closing's are cut off at that to expiry
    opening_log_discount: Number
    closing_log_forward: Number
    closing_variance: Number
    closing_log_discount: Number


class ScaledBarrier(NamedTuple):
    """A barrier trade in one scenario, scaled so that the variance to the window's closing is 1.

    Levels are log distances from spot, in total vols to the closing. A put is mirrored into a call.
    """

    hit: Any  # spot is a hit now
    undecided: Any  # a hit is possible and not certain
    low: Number  # a missing or remote barrier stands where no path gets
    high: Number
    opening_carry: Number
    carry: Number  # to the closing
    before: Number  # this and the next are shares of the variance to the closing
    during: Number
    after: Number  # the total vol from the closing to expiry
    unit: Number  # the total vol to the closing; negative if mirrored
    strike: Number  # measured from the forward
    asset: Number  # times the forward
    asset_at_strike: Number  # times the strike
    cash: Number
    charges: Charges
    vanilla: HedgeDual  # just its value and its cost
    needs_survival: Any  # the probability of no hit is read

    @property
    def has_payoff(self) -> Any:
        return absolute(self.asset) + absolute(self.cash) > 0.0

    @property
    def is_double(self) -> Any:
        """Whether both barriers are within reach."""
        return maximum(*self._distances()) < OUT_OF_REACH + absolute(self.unit)

    @property
    def side(self) -> Number:
        """+1 if the nearer barrier is above spot, else -1."""
        below, above = self._distances()
        return where(below < above, -1.0, 1.0)

    @property
    def level(self) -> Number:
        """The nearer barrier."""
        return where(self.side > 0.0, self.high, self.low)

    def _distances(self) -> tuple[Number, Number]:
        """The distances from the forward to the lower and the upper barrier, at their least in the window."""
        return minimum(self.opening_carry, self.carry) - self.low, self.high - maximum(self.opening_carry, self.carry)


def scale_barrier(terms: BarrierTerms, market: Slice, window: WindowMarket) -> ScaledBarrier:
    """Scale a trade's terms by the market of one scenario."""
    variance = market.total_vol * market.total_vol
    opening, closing = minimum(window.opening_variance, variance), minimum(window.closing_variance, variance)
    low, high = terms.log_low - market.log_spot, terms.log_high - market.log_spot
    hit = (
        ((terms.window_start <= 0.0) | (closing <= 0.0))
        & (terms.window_end >= 0.0)
        & ((low >= -ROUNDING) | (high <= ROUNDING))
    )
    scale = 1.0 / sqrt(closing)
    before = maximum(minimum(opening / closing, 1.0), INSTANT)
    during, per_unit = maximum(1.0 - before, INSTANT), terms.sign * scale
    opening_carry = (window.opening_log_forward - market.log_spot) * per_unit
    carry = (window.closing_log_forward - market.log_spot) * per_unit
    reach = 2.0 * OUT_OF_REACH + absolute(opening_carry) + absolute(carry) + closing * scale
    charges = smile_charges(market)
    vanilla = european(market, terms.payoff, market.total_vol, market.inverse_total_vol)
    return ScaledBarrier(
        hit,
        ~hit & (closing > 0.0),
        maximum(where(terms.sign > 0.0, low, high) * per_unit, -reach),
        minimum(where(terms.sign > 0.0, high, low) * per_unit, reach),
        opening_carry,
        carry,
        before,
        during,
        where(closing < variance, sqrt(absolute(variance - closing)) * scale, 0.0),
        closing * per_unit,
        (terms.log_strike - market.log_forward) * per_unit,
        terms.asset * market.forward,
        terms.asset * terms.strike,
        terms.cash,
        charges._replace(vanna=terms.sign * charges.vanna),
        HedgeDual.of(vanilla.value, cost=hedge_cost(vanilla, terms.sign, charges)),
        terms.smiles + absolute(terms.at_expiry_if_hit - terms.at_expiry_if_missed) > 0.0,
    )


def may_matter(widths: Number, reflected: Number, width: Number, variance: Number) -> Any:
    """Whether this term of the method of images, or a later one, can weigh anything for a path in the corridor."""
    return 2.0 * widths * (widths + reflected - 1.0) * (width * width) < NEGLIGIBLE * variance
