"""Backward quadrature for barriers with monitoring dates, and for Asians. It shares no code with our pricing."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq
from scipy.special import ndtr

from risk.kernel.arrays import Array
from risk.validation.engines import Engine, TradeRow
from risk.validation.markets import Inputs

POINTS = 2**13
REACH = 9.0  # standard deviations either side of today's spot
AVERAGE_CELL = 0.7  # of a step's total vol: the trapezoid rule is then out by about exp(-pi^2 / 0.7^2), or 2e-9


def discrete_barrier(trade: TradeRow, today: Inputs) -> Engine:
    """The engine for a barrier with monitoring dates.

    Between two dates the value is convolved, by FFT, with a normal density. A cell that a barrier or the strike cuts
    counts by its share on each side, so the error is of second order.
    """
    half = REACH * today.total_vol + abs(math.log(today.forward / today.spot))
    cell = 2 * half / POINTS
    logs = math.log(today.spot) + cell * (np.arange(POINTS) - POINTS // 2)
    prices, frequencies = np.exp(logs), 2 * np.pi * rfftfreq(POINTS, cell)

    def above(level: float) -> Array | float:
        return np.clip((logs - math.log(level)) / cell + 0.5, 0.0, 1.0) if 0 < level < math.inf else 1.0 * (level <= 0)

    inside, pays = above(trade.low) - above(trade.high), prices if trade.payout == "asset" else trade.cash + 0 * prices
    if trade.payoff == "touch":
        early = trade.pay_at == "hit"
        payoff, at_hit, if_missed = pays * (not early), pays * early, 0.0
    else:
        payoff = np.maximum(trade.sign * (prices - trade.strike), 0.0)
        if trade.payoff == "digital":
            payoff = pays * (above(trade.strike) if trade.sign > 0 else 1 - above(trade.strike))
        at_hit, if_missed = trade.rebate * (not trade.knocks_in), trade.rebate * trade.knocks_in

    outside = 1 - inside

    @cache  # a bump in spot changes none of these
    def todays_spectrum(drift: float, variance: float, discount: float, ticks_passed: float) -> np.ndarray:
        ticks = [ticks_passed, *(tick for tick in trade.monitoring_ticks if tick > 0), trade.ticks]
        exponent = 1j * frequencies * drift - 0.5 * frequencies**2 * variance + math.log(discount)
        over = cache(lambda length: np.exp(exponent * (length / (trade.ticks - ticks_passed))))
        if_hit = rfft(payoff * trade.knocks_in)
        spectrum = rfft(if_missed + payoff * (not trade.knocks_in))
        for later, tick in pairwise(reversed(ticks)):
            spectrum = spectrum * over(later - tick)
            if tick > ticks_passed:
                hit = irfft(if_hit := if_hit * over(later - tick)) if trade.knocks_in else 0.0
                spectrum = rfft(inside * irfft(spectrum) + outside * (hit + at_hit))
        return spectrum

    def price(i: Inputs) -> float:
        drift = round(math.log(i.forward / i.spot), 14) - 0.5 * i.total_vol**2
        spectrum = todays_spectrum(drift, i.total_vol**2, i.discount, i.ticks_passed)
        return float(irfft(spectrum * np.exp(1j * frequencies * math.log(i.spot / today.spot)))[POINTS // 2])

    return Engine("quadrature", price, 1e-5, 5e-3, 0.01)


def average_option(side: float, strike: float, times: Array, drift: float, total_vol: float) -> float:
    """The undiscounted value of an option on the mean of lognormal fixings, in units of spot.

    `times` ascend, as shares of the life, over which the log forward grows by `drift`. With R(k) the log return up to
    fixing k, the log of the sum is Y(1), where Y(k) = R(k) + log(1 + exp Y(k+1)) (Carverhill and Clewlow, 1990). Each
    density is integrated by the trapezoid rule, which is all but exact for normals; the last step is Black's formula.
    """
    steps = np.diff(times, prepend=0.0)
    is_new = steps > 0
    steps, counts = steps[is_new], np.bincount(np.cumsum(is_new) - 1)  # fixings may share a day
    means, step_vols = (drift - 0.5 * total_vol**2) * steps, total_vol * np.sqrt(steps)
    logs, weights = np.log(counts[-1:]), np.ones(1)
    for k in range(len(steps) - 1, 0, -1):
        centre = weights @ logs
        spread = math.sqrt(weights @ (logs - centre) ** 2 + step_vols[k] ** 2)
        cell = AVERAGE_CELL * min(step_vols[k - 1 : k + 1])
        half = math.ceil((REACH + spread) * spread / cell)
        nodes = centre + cell * np.arange(-half, half + 1)
        density = np.exp(-0.5 * ((nodes[:, None] - logs) / step_vols[k]) ** 2) @ weights
        logs, weights = np.log(counts[k - 1] + np.exp(nodes + means[k])), density / density.sum()
    forwards, first_vol = np.exp(logs + drift * steps[0]) / len(times), step_vols[0]
    d1 = np.log(forwards / strike) / first_vol + 0.5 * first_vol
    return float(side * weights @ (forwards * ndtr(side * d1) - strike * ndtr(side * (d1 - first_vol))))
