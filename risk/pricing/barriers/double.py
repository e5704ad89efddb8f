"""Two barriers, monitored continuously until expiry: Kunitomo and Ikeda (1992), and Hui (1996).

The first is the method of images, which converges fast in a wide corridor. The second is a Fourier sine series, which
does so in a narrow one. Each scenario sums only the terms that can matter. Units are those of `ScaledBarrier`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from risk.kernel.control_flow import Variable, each_row, if_any
from risk.kernel.maths import Number, absolute, clip, exp_in_range, maximum, minimum, sqrt, where
from risk.pricing.barriers.hedge_dual import ZERO, HedgeDual, from_greeks
from risk.pricing.barriers.scaled import IMAGES, NARROWEST, NEGLIGIBLE, ScaledBarrier, may_matter
from risk.pricing.black_scholes import floored_exp, normal_band
from risk.pricing.slices import polynomial

WIDEST_FOR_SINES = 12.0  # total vols; in a wider corridor images are less work
MOST_LOST = 5.0  # the log of the factor by which the sines' terms may exceed their sum
WAVES = np.arange(1, 40)  # more than the widest corridor needs
TAYLOR = [(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(22)]  # of cos(pi x) and sin(pi x)


class Angle(NamedTuple):
    """An angle as its sine and cosine, so that its multiples need no trigonometric function."""

    sine: Number
    cosine: Number

    def after(self, other: "Angle") -> "Angle":
        """The sum of the two angles."""
        return Angle(
            self.sine * other.cosine + self.cosine * other.sine, self.cosine * other.cosine - self.sine * other.sine
        )


class Damping(NamedTuple):
    """The decay in time of one term of the sine series."""

    factor: Number  # exp(-frequency^2 / 2)
    fall: Number  # the next wave's over this one's


def add_double_barrier(at: ScaledBarrier, which: Any, values: Variable, survivals: Variable) -> None:
    """Add the undiscounted knock-out and the probability of no hit, in the lanes `which`."""
    width, strike = at.high - at.low, clip(at.strike + at.carry, at.low, at.high)
    drift, away = at.carry - 0.5 * at.unit, maximum(strike - at.carry, 0.0)
    # The sines' error is absolute, so a strong drift, which magnifies them, or a far strike would leave too few digits.
    magnified = maximum(drift * at.high, drift * at.low) - 0.5 * drift * drift + absolute(at.unit) * width
    suits_sines = (width < 2.0) | (width < WIDEST_FOR_SINES) & (magnified + 0.5 * away * away < MOST_LOST)
    which = which & (width > NARROWEST)
    with if_any(by_sines := which & suits_sines):
        last_frequency = where(by_sines, sqrt(2.0 * (NEGLIGIBLE + maximum(magnified, 0.0))), 0.0)
        value, survival = _sine_series(at, strike, last_frequency)
        values.set(value, by_sines & (strike < at.high))
        survivals.set(survival, by_sines)
    with if_any(by_images := which & ~suits_sines):
        _add_images(at, strike, by_images, values, survivals)


def _sine_series(at: ScaledBarrier, strike: Number, last_frequency: Number) -> tuple[HedgeDual, HedgeDual]:
    """The knock-out and the probability of no hit, by Hui's series.

    Each term is integrated up to the strike and up to each barrier. Drift enters as a Girsanov weight on those levels.
    """
    per_width = 1.0 / (at.high - at.low)
    spot_turn, strike_turn = _sin_cos_pi(-at.low * per_width), _sin_cos_pi((strike - at.low) * per_width)
    lowest = math.pi * per_width
    first_damping = floored_exp(-0.5 * lowest * lowest)
    asset_at_strike, asset_at_high = (at.asset * exp_in_range(at.unit * (z - at.carry)) for z in (strike, at.high))
    drift = from_greeks(at.charges, at.carry - 0.5 * at.unit, -2.0 * at.carry, 4.0 * at.carry, 0.0, 0.0)
    asset_drift = drift + at.unit
    at_spot, at_strike, damping = (
        Variable(at.unit, spot_turn),
        Variable(at.unit, strike_turn),
        Variable(at.unit, Damping(1.0, first_damping)),
    )
    sums = [Variable(at.unit, ZERO) for _ in range(4)]
    with each_row(at.unit, WAVES, (-1.0) ** WAVES) as (number, parity, go_on_if):
        frequency, spot, turn, (factor, fall) = number * lowest, at_spot.get(), at_strike.get(), damping.get()
        go_on_if(counts := frequency < last_frequency)
        factor, square = where(counts, factor * fall, 0.0), frequency * frequency
        size, delta = factor * spot.sine, factor * spot.cosine * frequency
        wave = from_greeks(at.charges, size, -square * size, square * (square - 2.0) * size, delta, -square * delta)
        (cash, cash_at_barrier), (asset, asset_at_barrier) = (
            _integrals(s, frequency, turn) for s in (drift, asset_drift)
        )
        at_low, at_high = wave * cash_at_barrier, wave * asset_at_barrier * parity
        for total, term in zip(
            sums, (wave * (asset * asset_at_strike + cash * at.cash), at_high, at_low * parity, at_low), strict=True
        ):
            total.set(total.get() + term)
        at_spot.set(spot.after(spot_turn))
        at_strike.set(turn.after(strike_turn))
        damping.set(Damping(factor, where(counts, fall * (first_damping * first_damping), 0.0)))
    unpaid, asset, cash, below = (total.get() for total in sums)
    to_strike, to_high, to_low = (_drift_weight(at, level, 2.0 * per_width) for level in (strike, at.high, at.low))
    return to_high * (asset * asset_at_high + cash * at.cash) - to_strike * unpaid, to_high * cash - to_low * below


def _sin_cos_pi(share: Number) -> Angle:
    """The angle pi x `share`, for a share from 0 to 1, by Taylor series."""
    x = share - 0.5
    return Angle(polynomial(x * x, TAYLOR[::2]), -x * polynomial(x * x, TAYLOR[1::2]))


def _integrals(slope: HedgeDual, frequency: Number, turn: Angle) -> tuple[HedgeDual, HedgeDual]:
    """The antiderivative of exp(slope z) sin(frequency z), over exp(slope z): at the angle `turn`, and at angle 0."""
    inverse, twice = 1.0 / (slope.value * slope.value + frequency * frequency), 2.0 * slope.value
    value, at_start = (slope.value * turn.sine - frequency * turn.cosine) * inverse, -frequency * inverse
    change, change_at_start = (turn.sine - twice * value) * inverse, -twice * at_start * inverse
    return (
        slope.chain(value, change, (value + twice * change) * (-2.0 * inverse)),
        slope.chain(at_start, change_at_start, (at_start + twice * change_at_start) * (-2.0 * inverse)),
    )


def _drift_weight(at: ScaledBarrier, level: Number, scale: Number) -> HedgeDual:
    """Girsanov's factor for paths that end on this level, times `scale`."""
    drift, pull, fall = at.carry - 0.5 * at.unit, at.carry * (level - 0.5 * at.carry), 0.125 * at.unit * at.unit
    weight = scale * floored_exp(drift * (level - 0.5 * drift))
    log_weight = from_greeks(at.charges, 0.0, -2.0 * (pull + fall), 4.0 * (pull - fall), -drift, 2.0 * at.carry)
    return log_weight.chain(weight, weight, weight)


def _add_images(at: ScaledBarrier, strike: Number, which: Any, values: Variable, survivals: Variable) -> None:
    """Add the knock-out and the probability of no hit, by Kunitomo and Ikeda's series."""
    with each_row(at.unit, *IMAGES) as (side, widths, reflected, go_on_if):
        go_on_if(which & may_matter(widths, reflected, at.high - at.low, 1.0))
        mirror = side * widths * (at.high - at.low) + reflected * where(side > 0.0, at.high, at.low)
        drift = at.carry + 0.5 * side * absolute(at.unit)
        peak = clip(drift + 2.0 * mirror, at.low, at.high)  # of the image's density in the corridor
        matters = 0.5 * (peak - drift) * (peak - drift) + 2.0 * mirror * (mirror - peak) < NEGLIGIBLE
        with if_any(counts := which & matters & may_matter(widths, reflected, at.high - at.low, 1.0)):
            asset, cash = (_image_band(at, strike, mirror, reflected, is_asset) for is_asset in (1.0, 0.0))
            count = 1.0 - 2.0 * reflected
            values.set(values.get() + asset * (count * at.asset) + cash * (count * at.cash), counts)
            survivals.set(survivals.get() + _image_band(at, at.low, mirror, reflected, 0.0) * count, counts)


def _image_band(at: ScaledBarrier, start: Number, mirror: Number, reflected: Number, is_asset: float) -> HedgeDual:
    """One image's weight times its probability of ending between `start` and the upper barrier.

    `is_asset` is 1 for the measure with the asset as numeraire, and 0 for the risk-neutral one.
    """
    tilt, pull, by_spot = (is_asset - 0.5) * at.unit, 2.0 * mirror * at.carry, 2.0 * reflected - 1.0
    drift = at.carry + tilt
    below, above = start - 2.0 * mirror - drift, at.high - 2.0 * mirror - drift
    low_tail, high_tail = (
        floored_exp(minimum(-0.5 * (z - drift) * (z - drift) - 2.0 * mirror * (mirror - z), 0.0))
        for z in (start, at.high)
    )
    value = normal_band(below, low_tail, above, high_tail, floored_exp(minimum(2.0 * mirror * drift, 0.0)))
    lower, upper = (from_greeks(at.charges, x, -x - 2.0 * tilt, x, by_spot, -by_spot) for x in (below, above))
    delta = is_asset * at.unit - 2.0 * reflected * drift
    log_weight = from_greeks(at.charges, 0.0, -2.0 * pull, 4.0 * pull, delta, 4.0 * reflected * at.carry)
    return (upper.normal_cdf(value, high_tail) - lower.normal_cdf(0.0, low_tail)).weighted(log_weight)
