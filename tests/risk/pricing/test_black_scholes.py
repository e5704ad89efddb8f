"""The one Black-Scholes formula, far out of the money and at expiry."""

import mpmath
import numpy as np
import pytest

from risk.kernel.autodiff import Dual
from risk.pricing.black_scholes import black
from risk.pricing.slices import SMALLEST_TOTAL_VOL


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("total_vols_out", [0.0, 3.0, 10.0, 30.0])
def test_a_far_strike_keeps_its_digits(sign, total_vols_out):
    total_vol = 0.125
    log_strike = sign * total_vols_out * total_vol
    with mpmath.workdps(60):
        d1 = mpmath.mpf(-log_strike / total_vol + total_vol / 2)
        exact = sign * (mpmath.ncdf(sign * d1) - mpmath.exp(log_strike) * mpmath.ncdf(sign * (d1 - total_vol)))
    found = black(1.0, np.exp(log_strike), np.array(-log_strike), total_vol, 1 / total_vol, sign)
    assert found == pytest.approx(float(exact), rel=1e-12, abs=0.0)


def test_deltas_keep_parity_on_the_strike_at_expiry():
    forward = Dual(np.ones(1), np.ones((1, 1)), np.zeros((1, 1)), ([0], [0]))
    call, put = (black(forward, 1.0, forward - 1.0, 0.0, 1 / SMALLEST_TOTAL_VOL, sign) for sign in (1.0, -1.0))
    assert (call.value, put.value, call.first - put.first) == (0.0, 0.0, 1.0)
