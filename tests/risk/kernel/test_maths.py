import mpmath
import numpy as np
import pytest
from numba import njit

from risk.kernel import maths
from risk.kernel.autodiff import Dual
from risk.kernel.compiling import OPTIONS
from risk.kernel.simd import KernelArray, from_lanes, in_lanes, traced

GRID = np.random.default_rng(0).uniform(-1, 1, 400)


def exact_scaled_tail(x):
    return mpmath.ncdf(-x) * mpmath.exp(x * x / 2)


CASES = {
    "exp": (maths.exp, mpmath.exp, np.r_[GRID, 700 * GRID], 5e-16),
    "exp_in_range": (maths.exp_in_range, mpmath.exp, 6 * GRID, 5e-16),
    "exp_in_range_far": (maths.exp_in_range, mpmath.exp, 700 * GRID, 700 * 2.0**-53),
    "log": (maths.log, mpmath.log, np.exp(np.r_[GRID / 100, GRID, 700 * GRID]), 6e-16),
    "scaled_tail": (maths.scaled_tail, exact_scaled_tail, np.abs(np.r_[0, 3 * GRID, 39 * GRID]), 5e-15),
    "scaled_tail_far": (maths.scaled_tail, exact_scaled_tail, 39 * np.exp(12 * np.abs(GRID)), 5e-15),
    "normal_cdf": (maths.normal_cdf, mpmath.ncdf, 5 * GRID, 8e-15),
    "normal_cdf_far": (maths.normal_cdf, mpmath.ncdf, 37 * GRID, 2e-13),
}


def compiled(function):
    @traced
    def apply(table: KernelArray, chunk: int) -> None:
        table[chunk, 0] = function(table[chunk, 0])

    @njit(**OPTIONS)
    def each_chunk(table):
        for chunk in range(len(table)):
            apply(table, chunk)

    def on_lanes(points):
        each_chunk(table := in_lanes(points[None]))
        return from_lanes(table, len(points))[0]

    return on_lanes


@pytest.mark.parametrize("case", CASES)
def test_compiled_and_python_versions_agree_with_mpmath(case):
    function, exact, points, tolerance = CASES[case]
    with mpmath.workdps(60):
        expected = [float(exact(mpmath.mpf(x))) for x in points]
    np.testing.assert_allclose(compiled(function)(points), expected, rtol=tolerance)
    np.testing.assert_allclose(function(points), expected, rtol=tolerance)


@pytest.mark.parametrize(
    ("function", "points", "expected"),
    [
        (maths.exp, [np.nan, -np.inf, -800, 800], [np.nan, 0, 0, np.inf]),
        (maths.log, [np.nan, -1, 0, np.inf], [np.nan, np.nan, -np.inf, np.inf]),
        (maths.normal_cdf, [np.nan, -np.inf, np.inf, 0], [np.nan, 0, 1, 0.5]),
    ],
)
def test_kernels_keep_nan_and_infinity(function, points, expected):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(compiled(function)(np.array(points, float)), expected)


@pytest.mark.parametrize("x", [0.0, 0.3, -2.0, 40.0])
def test_autodiff_gives_the_derivatives_that_mpmath_finds(x):
    dual = Dual(np.array([x]), np.ones((1, 1)), np.zeros((1, 1)), ([0], [0]))
    ours = maths.normal_cdf(dual) * maths.log(3 + dual) / maths.sqrt(4 + dual) - maths.scaled_tail(2 + dual)

    def exact(x):
        return mpmath.ncdf(x) * mpmath.log(3 + x) / mpmath.sqrt(4 + x) - exact_scaled_tail(2 + x)

    with mpmath.workdps(40):
        expected = [float(mpmath.diff(exact, x, order)) for order in range(3)]
    np.testing.assert_allclose([ours.value[0], ours.first[0, 0], ours.second[0, 0]], expected, rtol=1e-9)
