"""Window barriers: one or two barriers, monitored between two dates, by quadrature over log spot at the closing.

Given that spot, the probability of no hit follows from the Brownian bridge (Glasserman 2004, Monte Carlo Methods in
Financial Engineering, 6.4), and the rest of the option's life from Black-Scholes. The variable z is the distance from
the forward to the closing, in the units of `ScaledBarrier`.
"""

from typing import Any

from risk.kernel.control_flow import Variable, each_row, if_any
from risk.kernel.maths import NORMAL_PEAK, Number, absolute, exp_in_range, maximum, minimum, sqrt, where
from risk.pricing.barriers.hedge_dual import ZERO, HedgeDual, from_greeks, power_of_vol
from risk.pricing.barriers.quadrature import TAIL, Zone, boundary_layer, each_node, zone
from risk.pricing.barriers.scaled import IMAGES, NARROWEST, ScaledBarrier, may_matter
from risk.pricing.black_scholes import black_scholes, floored_exp, normal_band, two_normal_cdfs

FARTHEST_STRIKE = 12.0  # total vols; a vanilla beyond it is too small for the knock-out's share of it to matter


def add_window(at: ScaledBarrier, which: Any, values: Variable, survivals: Variable) -> None:
    """Add the undiscounted knock-out and the probability of no hit, in the lanes `which`."""
    which = which & (at.high - at.low > NARROWEST * sqrt(at.during))
    is_double, has_payoff = at.is_double, at.has_payoff
    reach, smoothed = TAIL + 0.5 * absolute(at.unit), at.after * (TAIL + 0.5 * absolute(at.unit) * at.after)
    start = maximum(maximum(at.low - at.carry, -reach), where(at.needs_survival, -reach, at.strike - smoothed))
    strike = zone(
        where(has_payoff, at.strike, -reach), where(has_payoff, smoothed, 0.0), where(has_payoff, at.after, 0.0)
    )
    zones = [_boundary_layer(at, at.low, -1.0), _boundary_layer(at, at.high, 1.0), strike]
    # The smile scales the value up by its share of the vanilla, so a far strike needs its digits too.
    likeliest = minimum(maximum(at.strike, 0.0) / (1.0 + at.after * at.after), FARTHEST_STRIKE)
    end = minimum(at.high - at.carry, sqrt(reach * reach + likeliest * likeliest))
    with each_node(start, where(which, end, start), zones) as (z, weight):
        counts, asset, chance = which & (weight > 0.0), at.asset * exp_in_range(at.unit * z), Variable(at.unit, ZERO)
        with if_any(single := counts & ~is_double):
            chance.set(_survival_of_one_barrier(at, z), single)
        with if_any(double := counts & is_double), each_row(at.unit, *IMAGES) as (side, widths, reflected, go_on_if):
            go_on_if(matters := double & may_matter(widths, reflected, at.high - at.low, at.during))
            chance.set(chance.get() + _image(at, z, side, widths, reflected), matters)
        paid = Variable(at.unit, HedgeDual.of(where(z > at.strike, asset + at.cash, 0.0)))
        with if_any(closes_early := counts & has_payoff & (at.after > 0.0)):
            paid.set(_rest_of_life(at, z, asset), closes_early)
        alive = chance.get() * _density(at, z, weight)
        values.set(values.get() + alive * paid.get(), counts)
        survivals.set(survivals.get() + alive, counts)


def _boundary_layer(at: ScaledBarrier, level: Number, side: float) -> Zone:
    """The range of z near this barrier in which the probability of no hit changes quickly."""
    last = level - at.carry
    room = side * (level - at.opening_carry - at.before * last)  # at the opening, for a path that ends on the barrier
    return boundary_layer(last, -side, -room / at.before, room, at.before * at.during, at.during)


def _survival_of_one_barrier(at: ScaledBarrier, z: Number) -> HedgeDual:
    """The probability of no hit on one barrier, given z.

    It is E[1 - exp(-slope y); y > 0], where y is the normally distributed distance from the barrier at the opening.
    """
    side, level, smoothing, by_spot = at.side, at.level, sqrt(at.before * at.during), -at.side * at.during
    room, slope = side * (level - at.opening_carry - at.before * z), (level - at.carry - z) * (2.0 * side / at.during)
    inside = power_of_vol(at.charges, -1.0, room * (1.0 / smoothing), by_spot / smoothing)
    outside = power_of_vol(at.charges, -1.0, inside.value - slope * smoothing, by_spot / smoothing)
    log_weight = power_of_vol(
        at.charges, -2.0, slope * (slope * (0.5 * smoothing * smoothing) - room), -slope * by_spot
    )
    tail, whole = floored_exp(-0.5 * inside.value * inside.value), floored_exp(minimum(log_weight.value, 0.0))
    opened, returned = two_normal_cdfs(inside.value, tail, 1.0, outside.value, tail, whole)
    return inside.normal_cdf(opened, tail) - outside.normal_cdf(returned, tail).weighted(log_weight)


def _image(at: ScaledBarrier, z: Number, side: Number, widths: Number, reflected: Number) -> HedgeDual:
    """One image's term in the probability of no hit on two barriers, given z.

    It is E[exp(slope (y - zero)); low < y < high], where y is log spot at the opening.
    """
    level, shift = where(side > 0.0, at.high, at.low), side * widths * (at.high - at.low)
    mean, smoothing = at.opening_carry + at.before * z, sqrt(at.before * at.during)
    slope = where(reflected > 0.0, level - at.carry + shift - z, -shift) * (2.0 / at.during)
    zero = where(reflected > 0.0, level + shift, z + at.carry - shift)
    below, above = (at.low - mean) * (1.0 / smoothing), (at.high - mean) * (1.0 / smoothing)
    low_tail = floored_exp(minimum(slope * (at.low - zero) - 0.5 * below * below, 0.0))
    high_tail = floored_exp(minimum(slope * (at.high - zero) - 0.5 * above * above, 0.0))
    log_weight = power_of_vol(
        at.charges, -2.0, slope * (mean - zero + slope * (0.5 * smoothing * smoothing)), slope * at.during
    )
    lower, upper = (
        power_of_vol(at.charges, -1.0, x - slope * smoothing, -at.during / smoothing) for x in (below, above)
    )
    value = normal_band(lower.value, low_tail, upper.value, high_tail, floored_exp(minimum(log_weight.value, 0.0)))
    return (upper.normal_cdf(value, high_tail) - lower.normal_cdf(0.0, low_tail)).weighted(log_weight) * (
        1.0 - 2.0 * reflected
    )


def _rest_of_life(at: ScaledBarrier, z: Number, asset: Number) -> HedgeDual:
    """The payoff's undiscounted Black-Scholes value at the closing. `asset` includes the forward from there.

    The vanna hedge moves spot against the barriers by the total vol to the closing, and against the strike by that to
    expiry. Otherwise a short window's vanna would be charged for the trade's whole life.
    """
    # `unit` stands for the sign, as it also turns the scaled total vol `after` into a real one.
    term = black_scholes(asset, at.asset_at_strike, at.cash, z - at.strike, at.after, 1.0 / at.after, at.unit)
    signed_d2, signed_vol, further = term.signed_d2, term.signed_vol, sqrt(1.0 + at.after * at.after) - 1.0
    by_spot = further / at.after
    signed_d1 = from_greeks(at.charges, signed_d2 + signed_vol, -signed_d2, signed_d2 + signed_vol, by_spot, -by_spot)
    cash_d2 = from_greeks(at.charges, signed_d2, -signed_d2 - signed_vol, signed_d2, by_spot, -by_spot)
    growth = from_greeks(at.charges, 0.0, 0.0, 0.0, at.unit * further, 0.0)
    in_asset = signed_d1.normal_cdf(term.asset_value, term.jump - term.cash).weighted(growth)
    return in_asset + cash_d2.normal_cdf(term.value - term.asset_value, term.cash)


def _density(at: ScaledBarrier, z: Number, weight: Number) -> HedgeDual:
    """The normal density of z, times the quadrature weight."""
    fall, away = 0.25 * at.unit * at.unit, z + 0.5 * at.unit
    density = NORMAL_PEAK * weight * exp_in_range(-0.5 * away * away)
    log_density = from_greeks(at.charges, 0.0, z * z - (fall + 1.0), -2.0 * (z * z + fall), away, -2.0 * z)
    return log_density.chain(density, density, density)
