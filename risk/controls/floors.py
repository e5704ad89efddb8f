"""Amounts that are listed only from some size up, as in a council's payments over 500.

Benford's law holds where the density of log amounts is smooth. A floor is a jump in it, which makes the floor's own
digits and the next ones too common, with nothing wrong in any amount.
"""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import solve

ROUND_NUMBERS = 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7.5  # times a power of ten
BAND = 1.25  # the amounts within this factor of a floor, on each side, are compared
LEAST_JUMP = 4  # the band above a floor holds so many times the distinct amounts of the band below
LEAST_IN_BAND, LEAST_SHARE_IN_BAND = 15, 0.02
# A share of the fullest band. Amounts drawn evenly from a range thin out towards its start, and that is no floor.
LEAST_OF_PEAK = 0.25
MOST_BELOW = 0.3  # a share of amounts: the lines of an invoice that is over the floor may each be under it
MOST_DECADES = 12
SMOOTHING, NEWTON_STEPS = 1.0, 50


def find_floor(sizes: np.ndarray, also: float = 0.0) -> float:
    """The round size, or `also`, at which positive amounts begin abruptly; 0 if there is none.

    The jump is in distinct amounts, so that a standing payment is not taken for a floor.
    """
    sizes = np.sort(sizes)
    distinct = np.unique(sizes)
    if len(distinct) < LEAST_IN_BAND:
        return 0.0
    lowest, highest = np.floor(np.log10(sizes[[0, int(MOST_BELOW * len(sizes))]])).astype(int)
    floors = np.array([also, *(float(f"{n}e{power}") for power in range(lowest, highest + 1) for n in ROUND_NUMBERS)])
    start, at, near, end = (np.searchsorted(distinct, floors * ratio) for ratio in (1 / BAND, 1, BAND**0.5, BAND))
    jump = (end - at) / (at - start + 1)
    below, through = np.searchsorted(sizes, [floors, floors * BAND])
    peak = np.unique(np.floor(np.log(sizes) / np.log(BAND)), return_counts=True)[1].max()
    fits = (end - at >= LEAST_IN_BAND) & (below <= MOST_BELOW * len(sizes))
    fits &= through - below >= max(LEAST_SHARE_IN_BAND * len(sizes), LEAST_OF_PEAK * peak)
    fits &= (jump >= LEAST_JUMP) & (near - at >= (end - at) / 4)  # amounts start at the floor, not somewhere above it
    return float(floors[np.argmax(jump * fits)]) if fits.any() else 0.0


def pair_shares_above(sizes: np.ndarray, floor: float) -> np.ndarray:
    """The expected shares of the first two digits, 10 to 99, among amounts that are `floor` or more.

    The log of the density of log amounts is fitted as a quadratic spline, by Poisson regression on counts (Lindsey's
    method, with the penalty of Eilers and Marx 1996). Its knots are a power of ten apart, so it follows the fall from
    the floor but cannot follow any pattern in the digits, which repeats with each power of ten.
    """
    logs, start = np.log10(sizes) + 1e-12, np.log10(floor)
    decades = int(np.clip(np.ceil(logs.max() - start), 1, MOST_DECADES))
    powers = np.arange(np.floor(start), start + decades + 1)
    edges = (powers[:, None] + np.log10(np.arange(10, 100) / 10)).ravel()
    edges = np.append(edges, powers[-1] + 1).clip(start, min(start + decades, max(logs.max(), start + 1)))
    used = np.flatnonzero(np.diff(edges) > 1e-9)
    low, high = edges[used], edges[used + 1]
    counts = np.histogram(logs, np.append(low, high[-1] + 1e-9))[0]
    basis = BSpline.design_matrix((low + high) / 2 - start, np.arange(-2.0, decades + 3), 2).toarray()
    bends = np.diff(np.eye(basis.shape[1]), 2, axis=0)
    penalty = SMOOTHING * bends.T @ bends
    weights = np.full(basis.shape[1], np.log(len(sizes) / decades))
    for _ in range(NEWTON_STEPS):
        expected = (high - low) * np.exp(basis @ weights)
        curvature = (basis.T * expected) @ basis + penalty + 1e-6 * np.eye(len(weights))
        step = solve(curvature, basis.T @ (counts - expected) - penalty @ weights, assume_a="pos")
        weights += step / max(np.abs(step).max(), 1)
    shares = np.bincount(used % 90, expected, 90) + 1e-9
    return shares / shares.sum()
