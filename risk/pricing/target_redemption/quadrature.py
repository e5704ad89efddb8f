"""The expectation over one fixing's price, whose density its smile gives exactly. The lanes are scenarios.

It prices the fixings that are sure to be paid, and the next one, however soon that is: no mesh need resolve it.
"""

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_index, if_any, only_if
from risk.kernel.maths import NORMAL_PEAK, clip, exp_in_range, log, maximum, minimum, sqrt, where
from risk.kernel.simd import LANES, KernelArray, Lanes, traced
from risk.kernel.simd_tables import cubic_spline, row_count
from risk.pricing.slices import SMILE_TERMS, bounded_moneyness, log_vol_ratio
from risk.pricing.target_redemption.mesh import SinhMesh
from risk.pricing.target_redemption.terms import Rules, is_inside, settle

LOG_SPOT, LOG_FORWARD, TOTAL_VOL, ATM, DISCOUNT, GROWTH, LEFT, SMILE = range(8)  # ATM is a moneyness
GAUSS = np.array(np.polynomial.legendre.leggauss(40)).T.copy()
REACH, CORE = 8.0, 1.5  # total vols; points are Gauss's in asinh(moneyness / CORE)
STRIKE_STEP, LEAST_TOTAL_VOL = 0.02, 1e-12  # five points on a wide step keep rounding out of the Greeks


class _FixingSmile:
    """One fixing's smile, in moneyness z: the log of price over forward, in ATM total vols."""

    def __init__(self, fixings: KernelArray, chunk: int, fixing: int) -> None:
        self.log_spot, self.log_forward, self.total_vol, self.atm = (fixings[chunk, fixing, n] for n in range(DISCOUNT))
        self.terms = [fixings[chunk, fixing, SMILE + n] for n in range(SMILE_TERMS)]

    def moneyness(self, log_price: Lanes) -> Lanes:
        return (log_price - self.log_forward) / maximum(self.total_vol, LEAST_TOTAL_VOL)

    def log_ratio(self, z: Lanes) -> Lanes:
        """ln(vol / ATM vol)."""
        return log_vol_ratio(bounded_moneyness(z - self.atm), self.terms)

    def density(self, z: Lanes) -> tuple[Lanes, Lanes]:
        """Breeden and Litzenberger's, as in Gatheral (2006), The Volatility Surface; and the vol over the ATM vol."""
        lowest, below, own, above, highest = (self.log_ratio(z + side * STRIKE_STEP) for side in range(-2, 3))
        slope = (8.0 * (above - below) - (highest - lowest)) * (1 / (12 * STRIKE_STEP))
        bend = (16.0 * (above + below) - (highest + lowest) - 30.0 * own) * (1 / (12 * STRIKE_STEP**2))
        ratio = exp_in_range(own)
        tilt, half = 1.0 - z * slope, 0.5 * self.total_vol * ratio
        shape = tilt * tilt + ratio * ratio * (bend + slope * slope * (1.0 - half * half))
        d2 = z / ratio + half
        return NORMAL_PEAK * shape * exp_in_range(maximum(-0.5 * d2 * d2, -700.0)) / ratio, ratio

    def stays_clear(self, z: Lanes, ratio: Lanes, rules: Rules) -> Lanes:
        """The chance that the path to z touches no barrier: a Brownian bridge's, with distances in implied vols."""
        start, chance = self.moneyness(self.log_spot), 1.0
        for side, level in ((-1.0, rules.knock_out_low), (1.0, rules.knock_out_high)):
            barrier = self.moneyness(log(clip(level, 1e-300, 1e300)))
            first = side * (barrier - start) * exp_in_range(-self.log_ratio(barrier))
            gaps = maximum(first, 0.0) * maximum(first - side * (z - start) / ratio, 0.0)
            chance = chance * (1.0 - exp_in_range(maximum(-2.0 * gaps, -700.0)))
        return chance


@kernel
def add_fixings(
    out: Array, chunk: int, count: int, fixings: Array, strikes: Array, breaks: Array, rules: Array, mesh: Array,
    levels: Array, splines: Array, offsets: Array, gauss: Array,
) -> None:  # fmt: skip
    """Add to `out[chunk]` the first `count` fixings' payments and, if there are `levels`, the value that follows."""
    for fixing in range(count):
        _add_fixing(out, chunk, fixing, fixings, strikes, breaks, rules, mesh, levels, splines, offsets, gauss,
                    breaks.shape[2] - 1, levels.shape[1])  # fmt: skip


@traced
def _add_fixing(
    out: KernelArray, chunk: int, fixing: int, fixings: KernelArray, strikes: KernelArray, breaks: KernelArray,
    its_rules: KernelArray, its_mesh: KernelArray, levels: KernelArray, splines: KernelArray, offsets: KernelArray,
    gauss: KernelArray, pieces: int, level_count: int,
) -> None:  # fmt: skip
    """Gauss-Legendre quadrature over one fixing's density, piece by piece between the `breaks` of its payoff."""
    rules = Rules._make(its_rules[n] for n in range(len(Rules._fields)))
    mesh, smile = (
        SinhMesh._make(its_mesh[n] for n in range(len(SinhMesh._fields))),
        _FixingSmile(fixings, chunk, fixing),
    )
    wings = (smile.log_ratio(smile.atm + side * REACH) for side in (-1.0, 1.0))
    widest = exp_in_range(maximum(maximum(*wings), 0.0))
    reach = widest * (REACH + widest * smile.total_vol)

    def following(log_price: Lanes, left: Lanes) -> Lanes:
        beyond = LANES * (mesh.cells + 3.0)  # every lane's place is rounded at this size, so that lanes agree exactly
        place = (clip(mesh.place(log_price), 0.0, mesh.cells - 1e-9) + beyond) + (offsets.run(0) - beyond)
        height = mesh.height(left)
        sums = Variable(place, (0.0, 1e-300))
        with each_index(level_count) as level:
            gap = height - levels[0, level]
            weight = levels[1, level] / where(abs(gap) > 0.0, gap, 1e-100)
            total, weights = sums.get()
            sums.set((total + weight * cubic_spline(splines, (level, 0, 0), place), weights + weight))
        return sums.get()[0] / sums.get()[1]

    with each_index(pieces) as piece:
        ends = (
            clip(smile.moneyness(breaks[chunk, fixing, piece + side]), -reach, reach) * (1 / CORE) for side in (0, 1)
        )
        low, high = (log(end + sqrt(1.0 + end * end)) for end in ends)
        with if_any(high > low), each_index(row_count(gauss)) as point:
            half = 0.5 * (high - low)
            grown = exp_in_range(low + half * (1.0 + gauss[point, 0]))
            z, width = 0.5 * CORE * (grown - 1.0 / grown), 0.5 * CORE * (grown + 1.0 / grown) * half * gauss[point, 1]
            (density, ratio), log_price = smile.density(z), minimum(smile.log_forward + smile.total_vol * z, 300.0)
            price = exp_in_range(log_price)
            outcome = settle(price, strikes[fixing, 0], strikes[fixing, 1], fixings[chunk, fixing, LEFT], rules)
            value = fixings[chunk, fixing, DISCOUNT] * outcome.paid + fixings[chunk, fixing, GROWTH] * outcome.in_base
            value += only_if(~outcome.redeems, lambda: following(log_price, outcome.left))
            value *= only_if(rules.is_continuous > 0.0, lambda: smile.stays_clear(z, ratio, rules), 1.0)
            out[chunk] += where(is_inside(price, rules), width * density * value, 0.0)
