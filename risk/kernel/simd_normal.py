"""The standard normal distribution as SIMD code, for simulation: its density, its CDF and the CDF's inverse."""

from collections.abc import Sequence

from risk.kernel.maths import clip, exp_in_range, minimum
from risk.kernel.simd import Lanes, sqrt, where
from risk.kernel.simd_functions import NORMAL_PEAK, log_in_range, tail_fraction

# Our own fits, highest power first.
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


def split_horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """Horner's rule, highest power first. Even and odd terms are summed apart, so that they run in parallel."""
    square, chains = x * x, list(coefficients[:2])
    for coefficient in coefficients[2:]:
        chains = [chains[1], chains[0] * square + coefficient]
    return chains[0] * x + chains[1]


def normal_cdf_pdf(x: Lanes) -> tuple[Lanes, Lanes]:
    """N(x) and the density n(x), from one exponential; accurate far into the lower tail."""
    size = minimum(abs(x), 37.0)
    gaussian, (top, bottom) = exp_in_range(-0.5 * size * size), tail_fraction(size)
    tail = gaussian * top / bottom
    return where(x > 0.0, 1.0 - tail, tail), NORMAL_PEAK * gaussian


def fast_normal_cdf(x: Lanes) -> Lanes:
    """N(x) to 2e-10, at half the cost: the tail's sixteenth root is nearly a polynomial."""
    tail = split_horner(minimum(abs(x), 8.3), TAIL_ROOT)
    for _ in range(4):
        tail = tail * tail
    return where(x > 0.0, 1.0 - tail, tail)


def inverse_normal_cdf(below: Lanes, above: Lanes) -> Lanes:
    """The x with N(x) = `below` and 1 - N(x) = `above`, to 1e-9 relative for probabilities down to 1e-18."""
    s = sqrt(2.0 - log_in_range(clip(4.0 * below * above, 1e-18, 1.0))) - 2.0
    return (below - above) * split_horner(s, QUANTILE_TOP) / split_horner(s, QUANTILE_BOTTOM)
