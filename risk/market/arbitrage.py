"""Test many smiles at once for butterfly and calendar arbitrage.

The two conditions are those of Gatheral and Jacquier (2014), Arbitrage-free SVI volatility surfaces. Here x is the
distance from the ATM strike in ATM total vols, and `level`, `slope` and `curvature` are ln(vol / ATM vol) and its first
two derivatives in x. Dupire's local variance is in proportion to `forward_variance` over `density`.
"""

import numpy as np
from numba.extending import register_jitable

from risk.kernel.arrays import Array, Indices, Mask
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_row
from risk.kernel.maths import Number, exp_in_range, maximum, minimum, sqrt, where
from risk.kernel.simd import LANES, KernelArray, Lanes, traced
from risk.pricing.slices import SMILE_TERMS, SMILE_WIDTH, USUAL_TERMS

CLEAR = 0.12  # a smile that keeps both measures above this at a few strikes is far from arbitrage at all strikes
LOW_WING = 0.4  # of the ATM vol; a polynomial can send a wing towards zero, where no market has it
FEW_STRIKES = 20


def strike_tables(count: int) -> tuple[Array, Array]:
    """x at `count` strikes from wing to wing, and what each coefficient adds to level, slope and curvature there.

    The second table is 3 x coefficients x strikes.
    """
    z = np.sin(np.pi * ((np.arange(count) + 0.5) / count - 0.5))
    power, rest = np.arange(1, SMILE_TERMS + 1)[:, None], 1.0 - z * z
    by_z, by_z_twice = power * z ** (power - 1), power * (power - 1) * z ** np.maximum(power - 2, 0)
    slopes, bends = by_z * rest**1.5 / np.sqrt(SMILE_WIDTH), (by_z_twice * rest - 3 * z * by_z) * rest**2 / SMILE_WIDTH
    return z * np.sqrt(SMILE_WIDTH / rest), np.array([z**power, slopes, bends])


@register_jitable
def density(x: Number, atm: Number, atm_shift: Number, square: Number, slope: Number, curvature: Number) -> Number:
    """The density of spot over the lognormal one at this strike's vol. Below zero, a butterfly has a negative price.

    `atm` is the ATM total vol and `square` is (vol / ATM vol) squared.
    """
    lean, tilt = 1.0 - (x + atm_shift * atm) * slope, 0.5 * atm * square * slope
    return lean * lean + square * (curvature + slope * slope) - tilt * tilt


@register_jitable
def forward_variance(x: Number, atm: Number, atm_shift: Number, slope: Number, growth: Number, rise: Number) -> Number:
    """How fast total variance grows at some time between two pillars. Below zero is calendar arbitrage.

    `growth` is 1 - earlier / later ATM variance. `rise` is the later level less the earlier, times the earlier ATM
    variance over that at this time.
    """
    return growth * (1.0 - (x + 2.0 * atm_shift * atm) * slope) + 2.0 * rise


def is_clear(smiles: Array, earlier: Indices, time_shares: Array, atm_shift: float) -> Mask:
    """Whether each smile, and the surface back to the pillar before it, is far from arbitrage (pillars x cases).

    `smiles` is pillars x (ATM total vol, then the coefficients) x cases, padded to whole SIMD lanes. Only the first
    four coefficients are read. `earlier` has the index of the pillar before, or -1. A time share is 1 - earlier / own
    time, or zero if calendar arbitrage is not to be tested.
    """
    found = np.empty((len(smiles), smiles.shape[2]))
    _screen(smiles, found, earlier, time_shares, float(atm_shift))
    return found > 0.0


@kernel
def _screen(smiles: Array, found: Array, earlier: Indices, time_shares: Array, atm_shift: float) -> None:
    for at in range(len(earlier)):
        # A first pillar's shape holds all the way back to today, where the total vol is zero.
        before, scale = (at, 1e-6) if earlier[at] < 0 else (earlier[at], 1.0)
        for first in range(0, smiles.shape[2], LANES):
            _screen_lanes(smiles, found, at, before, first, scale, atm_shift, time_shares[at])


@traced
def _screen_lanes(
    smiles: KernelArray, found: KernelArray, at: int, earlier: int, first: int,
    scale: Lanes, shift: Lanes, time_share: Lanes,
) -> None:  # fmt: skip
    (atm, *shape), (atm_before, *shape_before) = (
        [smiles.run(pillar, term, first) for term in range(1 + USUAL_TERMS)] for pillar in (at, earlier)
    )
    atm_before = scale * atm_before
    kept = atm_before * atm_before / (atm * atm)
    atm_between, clear = atm_before * sqrt(2.0 / (1.0 + kept)), Variable(atm, 1.0)
    xs, tables = strike_tables(FEW_STRIKES)
    with each_row(atm, xs, *tables[:, :USUAL_TERMS].reshape(-1, FEW_STRIKES)) as (x, *weights, _):
        now, before = (
            [sum(weights[USUAL_TERMS * order + n] * its[n] for n in range(USUAL_TERMS)) for order in range(3)]
            for its in (shape, shape_before)
        )
        ratio, ratio_before = (exp_in_range(maximum(minimum(its[0], 50.0), -50.0)) for its in (now, before))
        slope, curvature, rise = 0.5 * (now[1] + before[1]), 0.5 * (now[2] + before[2]), now[0] - before[0]
        least = CLEAR * time_share
        butterflies = (density(x, atm, shift, ratio * ratio, now[1], now[2]) > CLEAR) & (
            density(x, atm_between, shift, ratio * ratio_before, slope, curvature) > CLEAR
        )
        calendars = (forward_variance(x, atm, shift, now[1], 1.0 - kept, kept * rise) > least) & (
            forward_variance(x, atm_before, shift, before[1], 1.0 - kept, rise) > least
        )
        calendars &= forward_variance(x, atm_between, shift, slope, 1.0 - kept, 0.5 * (1.0 + kept) * rise) > least
        leans = forward_variance(x, atm, shift, now[1], 1.0, 0.0) > CLEAR
        leans &= ratio > 1.1 * LOW_WING
        clear.set(where(butterflies & leans & (calendars | (time_share <= 0.0)), clear.get(), 0.0))
    found[at, first] = clear.get()
