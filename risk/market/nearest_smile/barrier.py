"""The interior-point penalty of the smile fit: zero outside a margin, and infinite just short of arbitrage.

A measure is a density or a forward variance at one strike and time, which must stay positive.
"""

import math

import numpy as np

from risk.kernel.arrays import Array
from risk.market.arbitrage import LOW_WING, density, forward_variance
from risk.market.nearest_smile.problem import (
    CALENDAR,
    CALENDARS,
    DENSITIES,
    MEANS,
    MEASURES,
    STEADY,
    STRIKES,
    TABLES,
    VOL,
    SearchCase,
    X,
    compiled,
)
from risk.pricing.slices import SMILE_TERMS

MARGIN, LEAST_DENSITY, LEAST_GROWTH = 0.06, 0.015, 0.006  # where the penalty starts, and where it is infinite
BARRIER = 0.3


@compiled
def evaluate_smile(at: Array, curves: Array) -> None:
    """Write ln(vol / ATM vol) at each strike, its first two derivatives, and vol / ATM vol."""
    for order in range(3):
        for i in range(STRIKES):
            curves[order, i] = 0.0
        for n in range(SMILE_TERMS):
            weight = at[1 + n]
            for i in range(STRIKES):
                curves[order, i] += weight * TABLES[order, n, i]
    for i in range(STRIKES):
        curves[3, i] = math.exp(curves[0, i])


@compiled
def _between(atm: float, atm_before: float, measure: int) -> tuple[float, float, float]:
    """At a measure's time: this pillar's weight in the smile, the ATM total vol, and d ln(that) / d ln(`atm`)."""
    share = 1.0 - (measure / DENSITIES if measure < DENSITIES else (measure - CALENDAR) / (CALENDARS - 1))
    if atm_before == 0.0:
        return 1.0, atm * (1.0 - measure / (DENSITIES - 1)), 1.0
    variance = 1.0 / (share / (atm * atm) + (1.0 - share) / (atm_before * atm_before))
    return share, math.sqrt(variance), share * variance / (atm * atm)


@compiled
def barrier(problem: SearchCase, at: Array) -> float:
    """The penalty; infinite on arbitrage. `near` gets the count and indices of the measures inside the margin."""
    _, how, atm_before, before, _, curves, measures, near = problem[:8]
    evaluate_smile(at, curves)
    atm, shift, time_share = math.exp(at[0]), how.atm_shift, how.time_share
    for i in range(STRIKES):
        curves[4, i] = curves[3, i] * curves[3, i]
        curves[5, i] = math.sqrt(math.sqrt(before[3, i] / curves[3, i])) if atm_before > 0.0 else 1.0
    for measure in range(DENSITIES):
        share, total_vol, _ = _between(atm, atm_before, measure)
        for i in range(STRIKES):
            square = curves[4, i]
            curves[4, i] *= curves[5, i]  # an eighth of the way to the earlier pillar's square
            slope = share * curves[1, i] + (1.0 - share) * before[1, i]
            curvature = share * curves[2, i] + (1.0 - share) * before[2, i]
            measures[measure, i] = density(X[i], total_vol, shift, square, slope, curvature)
    for i in range(STRIKES):
        measures[VOL, i] = MARGIN / LOW_WING * curves[3, i]
        measures[STEADY, i] = forward_variance(X[i], atm, shift, curves[1, i], 1.0, 0.0)
    kept, taken = (atm_before / atm) ** 2, MEASURES if time_share > 0.0 and atm_before > 0.0 else CALENDAR
    for measure in range(CALENDAR, taken):
        share, total_vol, _ = _between(atm, atm_before, measure)
        growth, weight = (1.0 - kept) / time_share, (1.0 - share + share * kept) / time_share
        for i in range(STRIKES):
            slope, rise = share * curves[1, i] + (1.0 - share) * before[1, i], curves[0, i] - before[0, i]
            measures[measure, i] = forward_variance(X[i], total_vol, shift, slope, growth, weight * rise)
    cost, count = 0.0, 0
    for measure in range(taken):
        inside = 0  # counted first, as that loop is vectorised and most measures have none
        for i in range(STRIKES):
            inside += not measures[measure, i] >= MARGIN
        for i in range(STRIKES if inside else 0):
            if not measures[measure, i] >= MARGIN:
                count += 1
                near[count] = measure * STRIKES + i
                cost += penalty_of(problem, measures[measure, i], measure)[0] ** 2
    near[0] = count
    return cost


@compiled
def penalty_of(problem: SearchCase, value: float, measure: int) -> tuple[float, float, float]:
    """The square root of one measure's penalty, and its first two derivatives."""
    least = LEAST_DENSITY if measure < CALENDAR else problem.least_growth
    per = 1.0 / (MARGIN - least)
    room = (value - least) * per
    if not room > 0.0:
        return np.inf, 0.0, 0.0
    return BARRIER * (1.0 - room) ** 2 / room, BARRIER * per * (1.0 - room**-2), 2.0 * BARRIER * per * per / room**3


@compiled
def measure_row(problem: SearchCase, at: Array, place: int, row: Array) -> None:
    """The gradient of one measure in the unknowns."""
    how, atm_before, before = problem.how, problem.atm_before, problem.before
    measure, i = divmod(place, STRIKES)
    atm, shift, x = math.exp(at[0]), how.atm_shift, X[i]
    level = slope = curvature = by_curvature = 0.0
    for n in range(SMILE_TERMS):
        level += at[1 + n] * TABLES[0, n, i]
        slope += at[1 + n] * TABLES[1, n, i]
        curvature += at[1 + n] * TABLES[2, n, i]
    if measure < DENSITIES:
        share, total_vol, follows = _between(atm, atm_before, measure)
        square = math.exp(2.0 * (share * level + (1.0 - share) * before[0, i]))
        slope, curvature = (
            share * slope + (1.0 - share) * before[1, i],
            share * curvature + (1.0 - share) * before[2, i],
        )
        lean, tilt = 1.0 - (x + shift * total_vol) * slope, 0.5 * total_vol * square * slope
        by_level, by_curvature = (
            share * (2.0 * square * (curvature + slope * slope) - 4.0 * tilt * tilt),
            share * square,
        )
        by_slope = share * (2.0 * (square * slope - lean * (x + shift * total_vol)) - tilt * total_vol * square)
        row[0] = -2.0 * follows * (lean * shift * total_vol * slope + tilt * tilt)
    elif measure == VOL:
        row[0], by_level, by_slope = 0.0, MARGIN / LOW_WING * math.exp(level), 0.0
    elif measure == STEADY:
        row[0], by_level, by_slope = -2.0 * shift * atm * slope, 0.0, -(x + 2.0 * shift * atm)
    else:
        share, total_vol, follows = _between(atm, atm_before, measure)
        kept, slope = (atm_before / atm) ** 2, share * slope + (1.0 - share) * before[1, i]
        by_level = 2.0 * (1.0 - share + share * kept) / how.time_share
        by_slope = -share * (1.0 - kept) * (x + 2.0 * shift * total_vol) / how.time_share
        by_growth = forward_variance(x, total_vol, shift, slope, 1.0, share * (before[0, i] - level))
        row[0] = 2.0 * (kept * by_growth - (1.0 - kept) * shift * total_vol * follows * slope) / how.time_share
    for n in range(SMILE_TERMS):
        row[1 + n] = by_level * TABLES[0, n, i] + by_slope * TABLES[1, n, i] + by_curvature * TABLES[2, n, i]
    row[MEANS] = row[MEANS + 1] = 0.0
