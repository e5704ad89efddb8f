"""The value of one unit paid at the first hit of a double or window barrier, by the method of images.

Each image is a one-touch of Reiner and Rubinstein (1991). A window that opens later needs a quadrature over log spot at
its opening; spot beyond a barrier then is a hit.
"""

from risk.kernel.control_flow import Variable, each_row, if_any
from risk.kernel.maths import NORMAL_PEAK, Number, absolute, exp_in_range, maximum, minimum, sqrt, where
from risk.pricing.barriers.quadrature import TAIL, boundary_layer, each_node
from risk.pricing.barriers.scaled import (
    IMAGES,
    INSTANT,
    NARROWEST,
    NEGLIGIBLE,
    OUT_OF_REACH,
    ScaledBarrier,
    WindowMarket,
)
from risk.pricing.barriers.single import touch_value
from risk.pricing.black_scholes import floored_exp, normal_band


def first_touch(at: ScaledBarrier, window: WindowMarket) -> Number:
    """The present value of one unit, in the lanes where a hit is still uncertain."""
    total = Variable(at.unit, 0.0)
    mean, spread, scale = at.opening_carry - 0.5 * at.unit * at.before, sqrt(at.before), 1.0 / sqrt(at.during)
    drift = (at.carry - 0.5 * at.unit - mean) * scale
    interest = window.opening_log_discount - window.closing_log_discount
    pays, later = at.undecided, at.before > INSTANT
    with if_any(pays & ~later):
        _add_images(total, at.high * scale, -at.low * scale, drift, interest, where(pays & ~later, 1.0, 0.0))
    with if_any(later := pays & later):
        low, high, ratio = (at.low - mean) / spread, (at.high - mean) / spread, spread * scale
        zones = [
            boundary_layer(low, 1.0 / ratio, -drift, drift, 1.0, 1.0),
            boundary_layer(high, -1.0 / ratio, drift, -drift, 1.0, 1.0),
        ]
        total.set(
            (1.0 - normal_band(low, floored_exp(-0.5 * low * low), high, floored_exp(-0.5 * high * high), 1.0)), later
        )
        with each_node(maximum(low, -TAIL), where(later, minimum(high, TAIL), -TAIL), zones) as (z, weight):
            chance = NORMAL_PEAK * weight * floored_exp(-0.5 * z * z)
            _add_images(total, (high - z) * ratio, (z - low) * ratio, drift, interest, chance)
    return total.get() * exp_in_range(interest + window.closing_log_discount)


def _add_images(total: Variable, up: Number, down: Number, drift: Number, interest: Number, weight: Number) -> None:
    """Add `weight` x the value. `up` and `down` are the distances to the barriers, in total vols over the window."""
    reach = 2.0 * OUT_OF_REACH + absolute(drift)
    up, down = minimum(up, reach), minimum(down, reach)
    # In a narrow corridor the hit is certain long before the closing, so an earlier one gives the same value.
    shrink = minimum((up + down) * (1.0 / NARROWEST), 1.0)
    up, down, drift, interest = up * (1.0 / shrink), down * (1.0 / shrink), drift * shrink, interest * shrink * shrink
    _, widths, reflected = IMAGES[:, IMAGES[0] > 0]
    with each_row(up, (1.0, -1.0)) as (side, _), each_row(up, widths, reflected) as (widths, reflected, go_on_if):
        near, other, towards = where(side > 0.0, up, down), where(side > 0.0, down, up), side * drift
        distance = near + 2.0 * (widths * (near + other) + reflected * other)
        matters = (weight > 0.0) & (near - maximum(towards, 0.0) < OUT_OF_REACH)
        go_on_if(matters := matters & ((distance - near) * (distance + near) < 2.0 * NEGLIGIBLE))
        log_weight = towards * (near - distance)
        density = floored_exp(log_weight - 0.5 * (distance - towards) * (distance - towards) - interest)
        value = (1.0 - 2.0 * reflected) * weight * touch_value(distance, towards, interest, log_weight, density)
        total.set(total.get() + value, matters)
