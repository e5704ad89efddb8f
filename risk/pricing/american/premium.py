"""American options: the European value plus the early-exercise premium (Kim 1990).

The premium uses flat rates and the strike's own vol. Values are in the quote currency per unit of the underlying.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.maths import exp_in_range, minimum
from risk.kernel.pointers import aligned_zeros
from risk.kernel.simd import LANES, KernelArray, Lanes, broadcast, in_lanes, load, sqrt, store, traced
from risk.kernel.simd_normal import normal_cdf_pdf
from risk.pricing.american.exercise_boundary import LOWER, NODES, TO_SERIES, UPPER, boundary, time_quadrature
from risk.pricing.black_scholes import asset_and_cash, bachelier, black
from risk.pricing.models import Batch, Routine
from risk.pricing.slices import SMALLEST_TOTAL_VOL, smile_total_vol

TIMES, WEIGHTS = time_quadrature(56, crowding=1.5)  # crowded towards now, for gamma beside the boundary
LEAST_INTEREST = 1e-13
LEAST_TOTAL_VOL = 1e-5
NEARLY_NORMAL = 1e-4  # a lognormal total vol whose skew no longer shows
SETTLING_TIMES = 10.0  # after this many time constants a boundary has reached its perpetual level
CLOSING_ROUNDS = 8


def _value(batch: Batch, is_normal: bool) -> tuple[Array, Array]:
    """Present values. Terms: `strike`, `sign`, and the years to `delivery` and from exercise to settlement (`lag`)."""
    market = batch.market
    strike, sign, lag, delivery = (batch.terms[name][:, None] for name in ("strike", "sign", "lag", "delivery"))
    total_vol = market.total_vol if is_normal else smile_total_vol(market, np.log(strike))
    inverse = 1.0 / np.maximum(total_vol, SMALLEST_TOTAL_VOL)
    # A call is a put with spot and strike, and the two rates, exchanged (McDonald and Schroder 1998).
    if is_normal:
        european = bachelier(market.forward, strike, total_vol, inverse, sign)
        unit, total_vol = (
            np.maximum(total_vol, SMALLEST_TOTAL_VOL) / NEARLY_NORMAL,
            np.where(total_vol > 0, NEARLY_NORMAL, 0.0),
        )
        log_spot = np.log1p(np.maximum(sign * (strike - market.spot) / unit, -0.5))
    else:
        european = black(market.forward, strike, market.log_forward - np.log(strike), total_vol, inverse, sign)
        unit, log_spot = np.where(sign > 0, market.spot, strike), sign * (np.log(strike) - market.log_spot)
    share = (lag / np.maximum(delivery - batch.elapsed, np.maximum(lag, 1e-12)))[:, 0]
    settlement = batch.along(np.arange(len(share)), share * batch.years)
    waiting = settlement.log_discount[settlement.row]
    alive = batch.years[:, None] > 0
    interest = alive * (waiting - market.log_discount)
    income = interest - alive * (market.log_forward - market.log_spot)
    rates = np.where(sign > 0, income, interest), np.where(sign > 0, interest, income)
    premium, exercised = put_premium(
        np.array([log_spot, *rates, np.maximum(total_vol, LEAST_TOTAL_VOL)]).reshape(4, -1)
    )
    held = market.discount * european + np.exp(waiting) * unit * premium.reshape(european.shape)
    values = np.where(exercised.reshape(held.shape), np.exp(waiting) * sign * (market.spot - strike), held)
    return values, np.zeros_like(values)


def put_premium(cases: Array) -> tuple[Array, Array]:
    """The early-exercise premium of a put whose strike and life are 1, and whether to exercise it now.

    The rows of `cases` are log spot, the interest rate, the asset's yield (`payout`) and the total vol.
    """
    _, rate, payout, total_vol = cases
    premium, exercised = np.zeros(len(rate)), np.zeros(len(rate), dtype=bool)
    pays = (rate > LEAST_INTEREST) | (payout < np.minimum(rate, 0.0) - LEAST_INTEREST)
    # Between two negative rates that nearly agree, exercise pays so little and so briefly that rounding hides it.
    excess = rate - payout
    between = pays & (rate < 0) & (excess**3 > LEAST_INTEREST * (rate * total_vol) ** 2)
    for which, sides in ((pays & (rate >= 0), (UPPER,)), (between, (UPPER, LOWER))):
        if count := np.count_nonzero(which):
            found = _premium(in_lanes(cases[:, which]), sides)
            premium[which], exercised[which] = (table.ravel()[:count] for table in found)
    return premium, exercised


def _premium(puts: Array, sides: tuple[float, ...]) -> tuple[Array, Array]:
    """`put_premium` for puts in lanes. Two negative rates give two boundaries (Andersen and Lake 2021)."""
    log_spot, rate, payout, total_vol = puts.swapaxes(0, 1)

    def solved(span: Array, chunks: Any = ...) -> list[tuple[Array, Array]]:
        scaled = (rate * span)[chunks], (payout * span)[chunks], (total_vol * np.sqrt(span))[chunks]
        return [boundary(*scaled, side) for side in sides]

    decay = rate + 0.5 * ((rate - payout) / total_vol - 0.5 * total_vol) ** 2
    span = settled = 1.0 / np.maximum(decay / SETTLING_TIMES, 1.0)
    if LOWER in sides:
        gap = np.log(payout / rate)
        span = np.minimum(settled, (gap / (8.0 * total_vol)) ** 2)
        for _ in range(CLOSING_ROUNDS):
            growing = span < settled
            some = growing.any(axis=1)
            closed = np.exp([logs[:, -1] for _, logs in solved(span, some)]).sum(axis=0)
            span[some] = np.where(
                growing[some], np.minimum(settled[some], span[some] * (gap[some] / closed) ** 2), span[some]
            )
    reach = np.where(span < settled, span, 1.0)  # the most time left at which exercise can pay

    premium, exercised = np.zeros(rate.shape), reach == 1.0
    for side, (start, logs) in zip(sides, solved(span), strict=True):
        cases = np.array([log_spot, rate, payout, total_vol, start, span, reach])
        _add_premium(premium, cases, logs, side, TIMES, WEIGHTS, TO_SERIES, aligned_zeros(NODES, LANES))
        exercised &= side * (log_spot - start) <= -np.exp(logs[:, -1])
    return premium, exercised


@traced
def _gain(cases: KernelArray, series: KernelArray, chunk: int, side: float, share: float) -> Lanes:
    """The premium's integrand: the expected rate of gain from having exercised, at this share of the time `reach`.

    The boundary's Chebyshev series is summed by Clenshaw's rule.
    """
    log_spot, rate, payout, total_vol, start, span, reach = (cases[row, chunk] for row in range(7))
    time, root = 1.0 - reach + reach * share, sqrt(minimum(reach * (1.0 - share) / span, 1.0))
    x, nearer, further = 2.0 * root - 1.0, series[NODES - 1], 0.0
    for order in range(NODES - 2, 0, -1):
        nearer, further = series[order] + 2.0 * x * nearer - further, nearer
    move, vol_to_then = root * exp_in_range(series[0] + x * nearer - further), total_vol * sqrt(time)
    d1 = (log_spot - start + side * move + (rate - payout) * time) / vol_to_then + 0.5 * vol_to_then
    on_strike, on_asset = rate * exp_in_range(-rate * time), payout * exp_in_range(log_spot - payout * time)
    return side * reach * asset_and_cash(-on_asset, on_strike, -d1, vol_to_then - d1, lambda d: normal_cdf_pdf(d)[0])


@kernel
def _add_premium(
    premium: Array,
    cases: Array,
    logs: Array,
    side: float,
    times: Array,
    weights: Array,
    to_series: Array,
    series: Array,
) -> None:
    """Add one boundary's premium, by Gauss-Legendre quadrature over time."""
    for chunk in range(len(premium)):
        for order in range(len(series)):
            coefficient = broadcast(0.0)
            for node in range(len(series)):
                coefficient += to_series[order, node] * load(logs, chunk, node)
            store(coefficient, series, order)
        gains = load(premium, chunk)
        for point in range(len(times)):
            gains += weights[point] * _gain(cases, series, chunk, side, times[point])
        store(gains, premium, chunk)


AMERICAN = Routine("closed_form", partial(_value, is_normal=False), step=1e-3, tolerance=2e-3, trades_a_task=32)
NORMAL_AMERICAN = replace(AMERICAN, value=partial(_value, is_normal=True))
