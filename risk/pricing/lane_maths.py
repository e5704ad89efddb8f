"""Elementary and normal functions for `traced` code. They give up the last digits of `vector`'s for speed."""

import math
from collections.abc import Sequence

from risk.pricing.lanes import Lanes, bits_of, floats_from, sqrt, where
from risk.pricing.vector import LOG2_E, NORMAL_PEAK, ROOT_HALF_BITS, ROUNDER, ROUNDER_BITS, tail_fraction

ONE_BITS = 1023 << 52
# Our own fits, highest power first.
EXP = (
    2.7632642126375148e-06, 2.488446163856036e-05, 0.00019841192908229906, 0.0013888804236758135,
    0.008333333363234996, 0.04166666699569589, 0.16666666666634014, 0.49999999999640693, 1.0, 1.0,
)  # fmt: skip
TAIL_ROOT = (
    1.0137241871749174e-10, -3.880699332644176e-09, 6.385895964780707e-08, -6.14473066810679e-07, 4.150908429210701e-06,
    -2.0311393861618198e-05, 2.0630861812889628e-05, 0.000560131209629554, -0.0012442917109548707,
    -0.017860253179774983, -0.04775355346789585, 0.9576032806985737,
)  # fmt: skip
QUANTILE_TOP = (
    0.005114717016275071, 0.03078133625851549, 0.11221047909196294, 0.30324338899939984, 0.7078351314777426,
    1.2347530019149018, 1.9532395998912353, 1.8096675979750054, 1.9476764289943533,
)  # fmt: skip
QUANTILE_BOTTOM = (
    2.9389754206226784e-06, 0.0035275540873742255, 0.01582562787826574, 0.04852672556306798, 0.15640358770894955,
    0.18641954713729159, 0.6965850845921451, 0.20371250645899455, 1.0,
)  # fmt: skip


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Even and odd terms apart: two short chains of dependent operations run faster than one long one."""
    square, chains = x * x, list(coefficients[:2])
    for coefficient in coefficients[2:]:
        chains = [chains[1], chains[0] * square + coefficient]
    return chains[0] * x + chains[1]


def at_least(x: Lanes, floor: Lanes) -> Lanes:
    """A NaN in `x` comes through."""
    return where(x < floor, floor, x)


def at_most(x: Lanes, cap: Lanes) -> Lanes:
    return where(x > cap, cap, x)


def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return at_most(at_least(x, low), high)


def exp(x: Lanes) -> Lanes:
    """For x from -708 to 709, to about 1e-13."""
    rounded = x * LOG2_E + (ROUNDER + 1023.0)
    return polynomial(x - (rounded - (ROUNDER + 1023.0)) * math.log(2.0), EXP) * floats_from(bits_of(rounded) << 52)


def log(x: Lanes) -> Lanes:
    """k ln(2) + 2 atanh((m - 1) / (m + 1)), with m near 1. For normal floats; NaN unless x is above zero."""
    biased = (bits_of(x) + (ONE_BITS - ROOT_HALF_BITS)) >> 52
    mantissa = floats_from(bits_of(x) - (biased << 52) + ONE_BITS)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    exponent = floats_from(biased + ROUNDER_BITS) - (ROUNDER + 1023.0)
    series = polynomial(s * s, [2.0 / power for power in range(17, 0, -2)])
    return where(x > 0.0, exponent * math.log(2.0) + s * series, math.nan)


def normal(x: Lanes) -> tuple[Lanes, Lanes]:
    """N(x) and its density, with the relative accuracy of `exp` far into the lower tail."""
    size = at_most(abs(x), 37.0)
    bell, (top, bottom) = exp(-0.5 * size * size), tail_fraction(size)
    tail = bell * top / bottom
    return where(x > 0.0, 1.0 - tail, tail), NORMAL_PEAK * bell


def quick_cdf(x: Lanes) -> Lanes:
    """N(x) to 2e-10, at half the cost: the tail's sixteenth root is nearly a polynomial."""
    tail = polynomial(at_most(abs(x), 8.3), TAIL_ROOT)
    for _ in range(4):
        tail = tail * tail
    return where(x > 0.0, 1.0 - tail, tail)


def quantile(below: Lanes, above: Lanes) -> Lanes:
    """The normal variate with these probabilities on each side, to 1e-9 relative out to 1e-18."""
    s = sqrt(2.0 - log(clip(4.0 * below * above, 1e-18, 1.0))) - 2.0
    return (below - above) * polynomial(s, QUANTILE_TOP) / polynomial(s, QUANTILE_BOTTOM)
