"""The smile's fitting error on each quote, and its gradient in the unknowns."""

import math

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.maths import NORMAL_PEAK
from risk.market.nearest_smile.problem import (
    MEANS,
    MISS,
    QUOTE_ROWS,
    SHAPES,
    UNKNOWNS,
    SearchCase,
    compiled,
)
from risk.market.smile import ATM, DELTA, QUANTILE, RISK_REVERSAL, STRANGLE
from risk.pricing.slices import SMILE_TERMS, SMILE_WIDTH

LEAST_STRANGLE_VOL = 0.05  # as a share of the ATM vol


@compiled
def _normal(x: float) -> tuple[float, float]:
    return 0.5 * math.erfc(-x * math.sqrt(0.5)), NORMAL_PEAK * math.exp(-0.5 * x * x)


@compiled
def _strike(total_vol: float, sign: float, delta: float, quantile: float, is_adjusted: bool) -> tuple[float, float]:
    """The log strike at this delta, and its slope in the total vol.

    A premium-adjusted call's delta has a peak, which a huge vol takes below `delta`. A strike near it stands in.
    """
    strike = total_vol * (0.5 * total_vol - sign * quantile)
    if not is_adjusted:
        return strike, total_vol - sign * quantile
    for _ in range(60):
        d2 = -strike / total_vol - 0.5 * total_vol
        probability, density = _normal(sign * d2)
        slope = 1.0 - sign * density / (probability * total_vol)
        if not sign * slope < 0.0:
            break
        step = (strike + math.log(probability / delta)) / slope
        strike -= step
        if abs(step) < 1e-8 * total_vol:
            d2 = -strike / total_vol - 0.5 * total_vol
            probability, density = _normal(sign * d2)
            return strike, (d2 + total_vol) * density / (sign * probability * total_vol - density)
    return 0.5 * total_vol * total_vol - 1.0, total_vol


@compiled
def _log_vol(at: Array, strike: float, shift: float, scale: float, row: Array) -> tuple[float, float]:
    """ln(total vol) at a strike, and its slope in the strike. Adds `scale` x its slopes in the unknowns to `row`."""
    atm = math.exp(at[0])
    x = strike / atm - shift * atm
    squeeze = 1.0 / math.sqrt(SMILE_WIDTH + x * x)
    z, level, slope = x * squeeze, 0.0, 0.0
    for n in range(SMILE_TERMS):
        value = by_z = 0.0
        for power in range(n, -1, -1):
            value += SHAPES[power, n]
            value, by_z = value * z, by_z * z + value
        level, slope = level + at[1 + n] * value, slope + at[1 + n] * by_z
        row[1 + n] += scale * value
    slope *= SMILE_WIDTH * squeeze**3
    row[0] += scale * (1.0 - slope * (x + 2.0 * shift * atm))
    return at[0] + level, slope / atm


@compiled
def _option(strike: float, total_vol: float, sign: float) -> tuple[float, float]:
    """Black's undiscounted value and its vega in total vol, as shares of the forward."""
    d1 = 0.5 * total_vol - strike / total_vol
    probability, vega = _normal(sign * d1)
    return sign * (probability - math.exp(strike) * _normal(sign * (d1 - total_vol))[0]), vega


@compiled
def quote_rows(problem: SearchCase, at: Array, rows: Array) -> float:
    """Write each quote's gradient and then its error, as a share of the vol. Gives the sum of squared errors."""
    quotes, how = problem.quotes, problem.how
    for number in range(QUOTE_ROWS):
        for n in range(UNKNOWNS + 1):
            rows[number, n] = 0.0
    atm, shift = quotes[ATM], how.atm_shift
    rows[0, 0], rows[0, MISS] = 1.0, at[0] - math.log(atm)
    for pair in range(how.deltas):
        half, delta, quantile = 0.5 * quotes[RISK_REVERSAL + pair], quotes[DELTA + pair], quotes[QUANTILE + pair]
        product = math.exp(2.0 * at[MEANS + pair])
        mean = math.sqrt(half * half + product)  # so both vols are positive, and differ by the risk reversal
        one_vol, strangle = max(atm + quotes[STRANGLE + pair], LEAST_STRANGLE_VOL * atm), rows[1 + 3 * pair]
        vegas = 0.0
        for side in range(2):
            sign, row = 1.0 - 2.0 * side, rows[2 + 3 * pair + side]
            total_vol = mean + sign * half
            strike, moves = _strike(total_vol, sign, delta, quantile, how.premium_adjusted)
            log_vol, slope = _log_vol(at, strike, shift, 1.0, row)
            row[MEANS + pair] = (slope * moves - 1.0 / total_vol) * product / mean
            row[MISS] = log_vol - np.log(total_vol)
            if how.market_strangle:
                strike = _strike(one_vol, sign, delta, quantile, how.premium_adjusted)[0]
                ours = math.exp(_log_vol(at, strike, shift, 0.0, strangle)[0])
                (value, vega), (quoted, quoted_vega) = _option(strike, ours, sign), _option(strike, one_vol, sign)
                _log_vol(at, strike, shift, vega * ours, strangle)
                strangle[MISS] += value - quoted
                vegas += quoted_vega
        if not how.market_strangle:
            strangle[MEANS + pair], strangle[MISS], vegas = product / mean, mean - one_vol, 1.0
        for n in range(UNKNOWNS + 1):
            strangle[n] /= vegas * atm
    total = 0.0
    for number in range(QUOTE_ROWS):
        total += rows[number, MISS] ** 2
    return total
