import numba
import numpy as np
import pytest
from scipy import special

from risk.kernel import maths, simd_normal
from risk.kernel.simd import KernelArray, Lanes, from_lanes, in_lanes, load, sum_lanes, traced, where


@traced
def _all_functions(found: KernelArray, given: KernelArray, chunk: int) -> None:
    x, chance = given[chunk, 0], given[chunk, 1]
    results = *simd_normal.normal_cdf_pdf(x), simd_normal.fast_normal_cdf(x)
    for row, lanes in enumerate(
        [*results, simd_normal.inverse_normal_cdf(chance, 1.0 - chance), maths.clip(x, -1.0, 2.0)]
    ):
        found[chunk, row] = lanes


@numba.njit
def _on_chunks(found, given):
    for chunk in range(len(given)):
        _all_functions(found, given, chunk)


def on_lanes(*rows):
    given = in_lanes(np.array(rows))
    found = np.empty((len(given), 5, given.shape[2]))
    _on_chunks(found, given)
    return from_lanes(found, len(rows[0]))


def test_the_functions_are_as_accurate_as_they_say():
    x, chance = np.linspace(-36, 36, 2001), np.geomspace(1e-17, 0.499, 2001)
    cdf, density, quick, quantile, clipped = on_lanes(x, chance)
    np.testing.assert_allclose([cdf, density], [special.ndtr(x), np.exp(-x * x / 2) / (2 * np.pi) ** 0.5], rtol=5e-13)
    np.testing.assert_allclose(quick, special.ndtr(x), rtol=0, atol=2e-10)
    np.testing.assert_allclose(quantile, special.ndtri(chance), rtol=1e-9)
    assert (clipped == np.clip(x, -1, 2)).all()


def test_a_nan_comes_through():
    assert np.isnan(on_lanes(*[[np.nan]] * 2)).all()


def test_lanes_take_arithmetic_in_a_kernel_but_no_branch():
    @traced
    def larger(x: Lanes, y: Lanes) -> Lanes:
        return x if x > y else y

    @traced
    def positive(x: Lanes) -> Lanes:
        return where(x > 0.0, x, 0.0)

    numbers = np.arange(-9.0, 11.0)
    found = numba.njit(lambda table: sum_lanes(positive(1.0 - load(table, 3) / 2.0) * load(table, 0)))(numbers)
    assert found == np.maximum(1 - numbers[3:19] / 2, 0) @ numbers[:16]
    with pytest.raises((TypeError, numba.errors.LoweringError), match="cannot branch"):
        numba.njit(lambda table: sum_lanes(larger(load(table, 0), 1.0)))(numbers)
