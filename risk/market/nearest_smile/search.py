"""The arbitrage-free smile that is nearest to a pillar's quotes, for quotes that the usual four terms cannot serve.

It minimises the sum of three things: the squared misses of the quotes, with a very large weight; the curvature that the
further terms add; and a penalty that is zero away from arbitrage and infinite at it. All three are zero for a usual
smile, so the result is continuous in the quotes. The search starts from a smile without arbitrage and cannot cross the
penalty, so it ends on one whatever the quotes (Nocedal and Wright 2006, Numerical Optimization, chapters 15 and 19).
"""

import math

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.market.nearest_smile.barrier import LEAST_GROWTH, barrier, evaluate_smile
from risk.market.nearest_smile.newton import minimise
from risk.market.nearest_smile.problem import (
    MEANS,
    MEASURES,
    QUOTE_ROWS,
    SHAPES,
    STRIKES,
    TO_WEIGHTS,
    UNKNOWNS,
    SearchCase,
    SearchSetup,
    compiled,
)
from risk.market.smile import ATM, SmileQuotes
from risk.pricing.slices import SMILE_TERMS

QUOTE_WEIGHTS = (3.0, 20.0, 150.0, 1000.0, 5000.0)  # on a miss as a share of the ATM vol; raised step by step


def nearest(quotes: SmileQuotes, wanted: Array, earlier: Array, time_share: float) -> Array:
    """`wanted` if it keeps its distance from arbitrage, and otherwise the nearest smile that has none.

    Smiles hold the ATM total vol and then the coefficients (rows), by case. `wanted` is NaN where no usual smile
    fits; for a pillar with no wing quotes, it is the shape to stay near. `earlier` is the pillar before, with a total
    vol of zero if there is none. `time_share` is 1 - earlier / later time, or zero to leave the calendar alone.
    """
    count, given, found = len(quotes.delta), np.array(quotes.table().T, order="C"), np.array(wanted.T, order="C")
    how = SearchSetup(
        count, float(quotes.atm_shift), quotes.premium_adjusted, quotes.market_strangle, float(time_share)
    )
    _search_all(given, how, np.array(earlier.T, order="C"), found)
    return found.T


@kernel
def _search_all(given: Array, how: SearchSetup, earlier: Array, found: Array) -> None:
    most_rows = QUOTE_ROWS + MEASURES * STRIKES
    curves, before, measures = np.zeros((6, STRIKES)), np.zeros((6, STRIKES)), np.zeros((MEASURES, STRIKES))
    rows, near = np.zeros((most_rows, UNKNOWNS + 2)), np.zeros(most_rows, np.intp)
    trial, spare = np.zeros((QUOTE_ROWS + 1, UNKNOWNS + 2)), np.zeros((5, UNKNOWNS))
    at, start, prior = np.zeros(UNKNOWNS), np.zeros(UNKNOWNS), np.zeros(UNKNOWNS)
    for case in range(len(given)):
        quotes, atm_before = given[case], earlier[case, 0]
        _to_unknowns(earlier[case], start)
        evaluate_smile(start, before)
        _to_unknowns(found[case], at)
        for n in range(UNKNOWNS):
            prior[n] = 0.0 if how.deltas else at[n]
        problem = SearchCase(quotes, how, atm_before, before, prior, curves, measures, near, rows, trial, spare, 0.0)
        if barrier(problem, at) == 0.0:
            continue
        # The earlier pillar's shape is free of arbitrage at a total vol just above its own, and so is a flat one.
        least = math.log(atm_before) if atm_before > 0.0 else math.log(quotes[ATM])
        gap = max(math.log(quotes[ATM]) - least, 0.1 * how.time_share if how.time_share else -np.inf)
        for halving in range(40):
            start[0] = least + gap * 0.5**halving
            if barrier(problem, start) < np.inf:
                break
        else:
            start[0] = least
        start[MEANS] = start[MEANS + 1] = math.log(quotes[ATM])
        for weight in QUOTE_WEIGHTS:
            minimise(problem, start, weight, weight == QUOTE_WEIGHTS[-1])
            if weight == QUOTE_WEIGHTS[0]:  # the start may have had next to no growth in variance
                stricter = SearchCase(*problem[:-1], LEAST_GROWTH)
                problem = stricter if barrier(stricter, start) < np.inf else problem
        found[case, 0] = math.exp(start[0])
        for power in range(SMILE_TERMS):
            found[case, 1 + power] = 0.0
            for n in range(SMILE_TERMS):
                found[case, 1 + power] += SHAPES[power, n] * start[1 + n]


@compiled
def _to_unknowns(smile: Array, at: Array) -> None:
    at[0] = np.log(smile[0])
    for n in range(SMILE_TERMS):
        at[1 + n] = 0.0
        for power in range(SMILE_TERMS):
            at[1 + n] += TO_WEIGHTS[n, power] * smile[1 + power]
