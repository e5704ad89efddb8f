"""The unknowns and the work space of the search for the nearest smile.

The unknowns are ln(ATM total vol), the weights of the `SHAPES`, and by delta the mean log vol of its call and put.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.polynomial import Legendre, Polynomial

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import OPTIONS
from risk.market.arbitrage import strike_tables
from risk.pricing.slices import SMILE_TERMS

STRIKES = 129  # odd, so that the ATM strike is one
MEANS, UNKNOWNS = 1 + SMILE_TERMS, 3 + SMILE_TERMS
# The measures at each strike. The first are the density, at the pillar and at seven times before it. Then come the vol
# itself, the forward variance under a constant shape, and the forward variance at five times up to the pillar.
DENSITIES, CALENDARS = 8, 5
VOL, STEADY, CALENDAR, MEASURES = DENSITIES, DENSITIES + 1, DENSITIES + 2, DENSITIES + 2 + CALENDARS
QUOTE_ROWS, MISS, FORCE = 7, UNKNOWNS, UNKNOWNS + 1

compiled = register_jitable(**OPTIONS)

# Column n has the coefficients of a shape: the skew, then those whose second derivatives are Legendre's polynomials.
# These are orthogonal, so the curvature that the further shapes add is the sum of their squared weights.
SHAPES = np.eye(SMILE_TERMS)
for _n in range(SMILE_TERMS - 1):
    SHAPES[: _n + 2, _n + 1] = Legendre([0.0] * _n + [math.sqrt(2 * _n + 1)]).convert(kind=Polynomial).integ(2).coef[1:]
TO_WEIGHTS = np.triu(np.linalg.inv(SHAPES))
X, _TABLES = strike_tables(STRIKES)
TABLES = np.ascontiguousarray(SHAPES.T @ _TABLES)


class SearchSetup(NamedTuple):
    """The quoting conventions that all of a pillar's scenarios share."""

    deltas: int  # how many are quoted
    atm_shift: float
    premium_adjusted: bool
    market_strangle: bool
    time_share: float


class SearchCase(NamedTuple):
    """One case of the search, and its work space."""

    quotes: Array
    how: SearchSetup
    atm_before: float
    before: Array  # the earlier pillar's curves, as `evaluate_smile` gives them
    prior: Array  # the unknowns that cost nothing
    curves: Array
    measures: Array
    near: Indices  # how many measures are inside the margin, and then their places
    rows: Array  # for each quote and each of those measures: its slopes in the unknowns, its miss, and its force
    trial: Array  # the quotes' rows at some other point, and one for a measure
    spare: Array
    least_growth: float
