"""Partial-time barriers, monitored from now until a date or from a date until expiry: Heynen and Kat (1994).

Spot and its reflection in the barrier each give a bivariate normal probability: of being on the live side on that date,
and of ending above a level. Units are those of `ScaledBarrier`.
"""

import math
from typing import Any

import numpy as np

from risk.kernel.control_flow import Variable, each_row, if_any
from risk.kernel.maths import NORMAL_PEAK, Number, absolute, exp_in_range, minimum, sqrt, where
from risk.pricing.barriers.hedge_dual import HedgeDual, from_greeks
from risk.pricing.barriers.scaled import INSTANT, ScaledBarrier
from risk.pricing.black_scholes import floored_exp, two_normal_cdfs

NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)
HIGH = 0.7043  # near sqrt(1/2), but not on it: for a date at half the life, rounding would choose the rule
# The probabilities' error is absolute, so these limits keep their digits.
SHORTEST = 1e-4  # the share of the variance on either side of the date
HEAVIEST = 3.0  # the log of the image's weight


class BivariateNormal:
    """The CDF of two standard normal variables whose correlation is plus or minus `size`.

    It is Plackett's (1954) integral over the correlation, by Gauss-Legendre quadrature in the tangent of half its
    angle. A correlation above `HIGH` is first exchanged for sqrt(1 - correlation^2), by cutting a quadrant out of the
    region.
    """

    def __init__(self, size: Number) -> None:
        self.size, self.rest, self.is_high = size, sqrt(1.0 - size * size), size > HIGH
        half = 0.5 * where(self.is_high, self.rest, size) / (1.0 + where(self.is_high, size, self.rest))
        self.nodes = []
        for node, weight in zip(NODES + 1.0, WEIGHTS / math.pi, strict=True):
            t = half * node
            square, less, more = 1.0 + t * t, (1.0 - t) * (1.0 - t), (1.0 + t) * (1.0 + t)
            shared = 1.0 / (square * less * more)
            factor = -0.25 * square * square * shared
            self.nodes.append((factor * more, factor * less, half * weight * less * more * shared))

    def below(self, limit_a: HedgeDual, limit_b: HedgeDual, sign: Number) -> HedgeDual:
        """The probability that both variables lie below these limits, where their correlation has this sign."""
        a, b, correlation, is_high = limit_a.value, limit_b.value, sign * self.size, self.is_high
        a_given_b, b_given_a = (a - correlation * b) * (1.0 / self.rest), (b - correlation * a) * (1.0 / self.rest)
        a_gaussian, b_gaussian, given_gaussian = (floored_exp(-0.5 * x * x) for x in (a, b, a_given_b))
        a_alone, b_alone = two_normal_cdfs(a, a_gaussian, 1.0, b, b_gaussian, 1.0)
        # 1 - a_alone would lose a far strike's digits.
        not_a = two_normal_cdfs(-a, a_gaussian, 1.0, b, b_gaussian, 1.0)[0]
        a_if_b, not_a_if_b = two_normal_cdfs(a_given_b, given_gaussian, 1.0, -a_given_b, given_gaussian, 1.0)
        other = where(is_high, a_given_b, sign * b)
        apart, together = minimum((a - other) * (a - other), 400.0), minimum((a + other) * (a + other), 400.0)
        wedge = sum(weight * exp_in_range(x * apart + y * together) for x, y, weight in self.nodes)
        cut = a_if_b * b_alone + where(sign > 0.0, not_a_if_b * a_alone, -a_if_b * not_a)
        value = where(is_high, cut - sign * wedge, a_alone * b_alone + sign * wedge)

        joint_gaussian = b_gaussian * given_gaussian
        by_a = NORMAL_PEAK * two_normal_cdfs(b_given_a, joint_gaussian, a_gaussian, b_given_a, 0.0, 0.0)[0]
        by_b, by_both = NORMAL_PEAK * b_gaussian * a_if_b, joint_gaussian * (NORMAL_PEAK * NORMAL_PEAK / self.rest)
        found = limit_a.chain(value, by_a, -a * by_a - correlation * by_both)
        found = found + limit_b.chain(0.0, by_b, -b * by_b - correlation * by_both)
        crossed = limit_a.first[0] * limit_b.first[1] + limit_a.first[1] * limit_b.first[0]
        return HedgeDual.of(found.value, found.first[0], found.first[1], found.cost + by_both * crossed)


def _mirror(at: ScaledBarrier) -> tuple[Number, Number]:
    """The carry per unit of variance in the window, and half the distance from spot's mean to its reflection's."""
    carry = (at.carry - at.opening_carry) / at.during
    return carry, at.level - at.opening_carry + carry * at.before


def is_partial(at: ScaledBarrier) -> Any:
    """Whether the trade is a partial-time barrier for which these formulas keep their accuracy."""
    early = (at.before <= INSTANT) & (at.after * at.after > SHORTEST) & (at.after * at.after * SHORTEST < 1.0)
    late = (at.after <= 0.0) & (minimum(at.before, at.during) > SHORTEST)
    carry, mirror = _mirror(at)
    is_light = 2.0 * carry * mirror + absolute(at.unit * mirror) < HEAVIEST
    return (early | late) & ~at.is_double & is_light


def add_partial(at: ScaledBarrier, which: Any, values: Variable, survivals: Variable) -> None:
    """Add the undiscounted knock-out and the probability of no hit, in the lanes `which`."""
    side, late, life, (carry, mirror) = at.side, at.after <= 0.0, sqrt(1.0 + at.after * at.after), _mirror(at)
    to_date, barrier = where(late, sqrt(at.before), 1.0), at.level - at.carry
    strike = where(late, side * minimum(side * at.strike, side * barrier), at.strike)
    capped = late & (side > 0.0)  # nothing above the barrier is paid
    pays, both = which & at.has_payoff & ~(capped & (strike >= barrier)), BivariateNormal(to_date / life)

    values.set(at.vanilla, from_vanilla := pays & ~(late & (side * at.strike > side * barrier)))

    def limit(fixed: Number, growing: Number, by_spot: Number) -> HedgeDual:
        """A limit of N: a part `fixed` that goes as 1 / vol, plus a part `growing` that goes as vol."""
        return from_greeks(at.charges, fixed + growing, growing - fixed, fixed + growing, by_spot, -by_spot)

    def inside(reflected: Number, tilt: Number) -> HedgeDual:
        room = where(
            late, at.level - at.opening_carry + 2.0 * reflected * carry * at.before, barrier - 2.0 * reflected * mirror
        )
        facing, per_date = side - 2.0 * side * reflected, 1.0 / to_date
        growing = -tilt * where(late, facing * to_date, side)
        return limit(side * room * per_date, growing, -where(late, side * per_date, facing))

    def weighted(chance: HedgeDual, reflected: Number, tilt: Number, by_spot: Number) -> HedgeDual:
        pull, drift = 2.0 * reflected * carry * mirror, 2.0 * reflected * (carry + tilt)
        log_weight = from_greeks(at.charges, 0.0, -2.0 * pull, 4.0 * pull, by_spot - drift, 4.0 * reflected * carry)
        return chance.weighted(log_weight) * ((1.0 - 2.0 * reflected) * floored_exp(drift * mirror))

    with each_row(at.unit, (0, 1)) as (reflected, _):
        with each_row(at.unit, (1, 0, 1, 0), (0, 0, 1, 1)) as (is_asset, at_barrier, _):
            for_value = pays & (capped | (at_barrier <= 0.0))
            for_survival = which & late & at.needs_survival & (at_barrier > is_asset)
            with if_any(for_value | for_survival):
                tilt, level = (is_asset - 0.5) * at.unit, where(at_barrier > 0.0, barrier, strike)
                above = limit(
                    (2.0 * reflected * mirror - level) * (1.0 / life), tilt * life, 1.0 - reflected * (2.0 / life)
                )
                # Where a chance is nearly that of one event alone, its small complement is taken, to keep the digits.
                # What that leaves over is the vanilla, or else cancels between the two levels.
                first = where(from_vanilla & (reflected + at_barrier <= 0.0), -1.0, 1.0)
                second = where(capped & (reflected > 0.0), -1.0, 1.0)
                sign = first * second * where(late & (reflected > 0.0), side, -side)
                chance = both.below(inside(reflected, tilt) * first, above * second, sign) * (first * second)
                chance = weighted(chance, reflected, tilt, is_asset * at.unit * life)
                amount = where(is_asset > 0.0, at.asset, at.cash) * (1.0 - 2.0 * at_barrier)
                values.set(values.get() + chance * amount, for_value)
                survivals.set(survivals.get() - chance * side, for_survival)
        with if_any(counts := which & at.needs_survival & (capped & (reflected <= 0.0) | ~late)):
            room = inside(reflected, -0.5 * at.unit)
            gaussian = floored_exp(-0.5 * room.value * room.value)
            chance = room.normal_cdf(two_normal_cdfs(room.value, gaussian, 1.0, room.value, 0.0, 0.0)[0], gaussian)
            survivals.set(survivals.get() + weighted(chance, reflected, -0.5 * at.unit, 0.0), counts)
