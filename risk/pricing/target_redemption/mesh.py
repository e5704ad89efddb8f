"""A trade's mesh in price and in what is left of its target, and what a fixing does to values on it.

The mesh is laid on today's market and does not move with a scenario. So a fixing is the same linear map in all of
them, and a value is smooth in the market however its payoff jumps.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.maths import Number, log, minimum, sqrt
from risk.kernel.threads import without_blas_threads
from risk.pricing.target_redemption.terms import FINAL_PAYMENTS, Rules, is_inside, settle

CELL = 0.45  # at the centre, in standard deviations of the move between two fixings
FEWEST_PERIODS, MOST_PERIODS = 12, 400  # that a trade's life is taken to have, in sizing its cells
REACH_IN_VOLS, REACH_FOR_SCENARIOS = 6.0, 4.0  # added up, in log price
FEWEST_CELLS, LEAST_TOTAL_VOL = 24, 1e-3
FEWEST_LEVELS, LEVELS_A_STDEV, MOST_LEVELS = 5, 1.3, 40
LEVELS_WITH_A_PIVOT = 2.0  # times as many
# For each standard deviation that a fixing is in the money; measured to keep the error of a jump near one pip.
LEVELS_FOR_A_JUMP, MOST_LEVELS_FOR_JUMPS = 4.5, 256
# Interpolating between target levels can amplify an error by 11% at each fixing, so longer trades are projected.
MOST_INTERPOLATED_FIXINGS = 26
SAMPLES_A_LEVEL = 2  # in a projection; with 1.5, aliasing can still amplify errors
CARRY_A_REFINEMENT, MOST_REFINEMENT = 1.0, 8.0  # steps grow with the carry in total vols, and cells with its root
UNEVEN = 1.7  # the ratio of neighbouring cells beyond which the compact scheme gives way to central differences
NO_TARGET = 1e30
BEYOND = 3  # cells past each end, whose payoffs reach the end nodes
MASS, RATIO, SLOPE, BEND = range(4)
_gauss_legendre = cache(legendre.leggauss)  # each strike's map needs the same rule
POINTS, WEIGHTS = _gauss_legendre(3)


class SinhMesh(NamedTuple):
    """Node j has the log price centre + width x sinh(first + j x cell).

    What is left of the target is interpolated by one polynomial in ln(1 + left / scale), on Chebyshev points.
    """

    centre: Number
    width: Number
    first: Number
    cell: Number
    cells: Number
    scale: Number
    levels: Number
    refinement: Number
    fixings: Number  # how many are open today

    def log_prices(self, places: Number) -> Array:
        return self.centre + self.width * np.sinh(self.first + self.cell * places)

    def place(self, log_price: Number) -> Number:
        """The inverse of `log_prices`."""
        away = (log_price - self.centre) / self.width
        return (log(away + sqrt(1.0 + away * away)) - self.first) / self.cell

    def height(self, left: Number) -> Number:
        """The coordinate in which what is left of the target is interpolated."""
        return log(1.0 + minimum(left, NO_TARGET) / self.scale)


def mesh_for(
    rules: Rules,
    times: Array,
    strike: float,
    soonest: float,
    steepness: float,
    spot: float,
    carry: float,
    total_vol: float,
) -> SinhMesh:
    """The mesh on today's market; `carry` and `total_vol` are those to the last fixing.

    It resolves local vols from `soonest` years on: the sooner, the more sharply they turn about the forward.
    `steepness` is the least refinement, which a steep smile raises above one.
    """
    total_vol, periods = max(total_vol, LEAST_TOTAL_VOL), _periods(times)
    refinement = np.clip(abs(carry) / total_vol / CARRY_A_REFINEMENT, steepness, MOST_REFINEMENT)
    width, reach = total_vol + 0.5 * abs(carry), REACH_IN_VOLS * total_vol + abs(carry) + REACH_FOR_SCENARIOS
    with np.errstate(divide="ignore"):
        limits = np.log([rules.knock_out_low, rules.knock_out_high] if rules.is_continuous else [0.0, np.inf])
    centre = np.clip(np.log(spot) + 0.5 * carry, *limits)
    first, last = np.arcsinh(np.clip(limits - centre, -reach, reach) / width)
    resolved = np.clip(max(periods, 0.5 * times[-1] / soonest), FEWEST_PERIODS, MOST_PERIODS)
    cell = CELL * total_vol / width / np.sqrt(resolved * refinement)
    cells = max(np.ceil((last - first) / cell), FEWEST_CELLS)

    points_a_move = 1.0 / spot if rules.is_inverted else spot
    fixing_stdev = points_a_move * total_vol / np.sqrt(periods)
    gain = points_a_move * max(rules.sign * np.log(spot / strike), rules.sign * (np.log(spot / strike) + carry), 0.0)
    scale = 0.5 * len(times) * (fixing_stdev + gain)
    if np.isinf(rules.target):
        levels = 1.0
    elif rules.counts_gains:
        levels = np.ceil(rules.target)
    else:
        stdevs = scale * np.log1p(rules.target / scale) / fixing_stdev
        # A pivot caps each gain, so the value bends at every multiple of that cap.
        share = LEVELS_WITH_A_PIVOT if np.isfinite(rules.pivot) else 1.0
        levels = min(np.ceil(share * (FEWEST_LEVELS + LEVELS_A_STDEV * stdevs)), MOST_LEVELS)
    return SinhMesh(centre, width, first, (last - first) / cells, cells, scale, levels, refinement, len(times))


def _periods(times: Array) -> float:
    """The trade's life, in usual gaps between two fixings."""
    usual_gap = np.median(np.diff(times, prepend=0.0))
    return np.clip(times[-1] / max(usual_gap, 1e-9), 1.0, MOST_PERIODS)


def _has_target_in_points(rules: Rules) -> bool:
    """Whether the trade has a target, and it is a sum of gains and not a count of them."""
    return bool(np.isfinite(rules.target) and not rules.counts_gains)


def levels_for_jumps(rules: Rules, times: Array, strikes: Array, spot: Array, carry: Array, total_vol: Array) -> Array:
    """The number of target levels that resolves the value's jumps, in each scenario.

    Unless the last gain is cut to the target, the value jumps wherever one more fixing is needed to reach it. Deep in
    the money those jumps are a gain apart, and only as wide as the standard deviation between two fixings.
    """
    is_cut = rules.final_payment == FINAL_PAYMENTS["exact"]
    if is_cut or not _has_target_in_points(rules) or len(times) < 2:
        return np.zeros(len(spot))
    forwards = spot * np.exp(np.outer(times / max(times[-1], 1e-9), carry))
    gains = rules.target - settle(forwards, strikes[:, :1], strikes[:, 1:], rules.target, rules).left
    is_reached = gains.cumsum(axis=0) - gains < rules.target
    # Levels crowd towards both ends of the target, so a gain of nearly all of it needs few.
    widest = (is_reached * gains * np.sqrt(1.0 - gains / rules.target)).max(axis=0)
    points_a_move = 1.0 / spot if rules.is_inverted else spot
    fixing_stdev = points_a_move * np.maximum(total_vol, LEAST_TOTAL_VOL) / np.sqrt(_periods(times))
    return np.minimum(np.ceil(LEVELS_FOR_A_JUMP * widest / fixing_stdev), MOST_LEVELS_FOR_JUMPS)


def target_levels(mesh: SinhMesh, rules: Rules) -> tuple[Array, Array]:
    """What is left at each level; and two rows, of their heights and barycentric weights (Berrut, Trefethen 2004)."""
    count = int(mesh.levels)
    if np.isinf(rules.target):
        return np.array([NO_TARGET]), np.array([[0.0], [1.0]])
    if rules.counts_gains:
        left: Array = np.arange(1.0, count + 1.0)
    else:
        left = mesh.scale * np.expm1(mesh.height(rules.target) * np.sin(np.linspace(0.0, 0.5 * np.pi, count)) ** 2)
    weights = (-1.0) ** np.arange(count)
    weights[[0, -1]] *= 0.5
    return left, np.array([mesh.height(left), weights])


def _is_projected(mesh: SinhMesh, rules: Rules) -> bool:
    """Whether interpolating along the target is unsafe: over many fixings, or across jumps that no mesh resolves."""
    is_unsafe = mesh.fixings > MOST_INTERPOLATED_FIXINGS or mesh.levels >= MOST_LEVELS_FOR_JUMPS
    return is_unsafe and _has_target_in_points(rules)


def _projection(mesh: SinhMesh, heights: Array) -> tuple[Array, Array]:
    """What is left of the target at Gauss-Legendre points, and the matrix from values there to values at the levels.

    The matrix is Galerkin's projection on Legendre polynomials. A gain shifts values along the target, which cannot
    raise their mean square, and nor can a projection. So errors do not grow from fixing to fixing.
    """
    degree, top = len(heights) - 1, heights[-1]
    points, weights = _gauss_legendre(SAMPLES_A_LEVEL * len(heights))
    coefficients = (np.arange(degree + 1)[:, None] + 0.5) * legendre.legvander(points, degree).T * weights
    left = mesh.scale * np.expm1(0.5 * top * (1.0 + points))
    return left, legendre.legvander(2.0 * heights / top - 1.0, degree) @ coefficients


def stencils(mesh: SinhMesh) -> Array:
    """Nodes x (`MASS`, `RATIO`, `SLOPE`, `BEND`) x the node below, itself and the one above.

    They are in each node's own price S: neighbours' prices over S, and the weights of S dV/dS and S^2 d2V/dS2. `MASS`
    holds Numerov's weights on uneven cells, which make the scheme fourth order, times 2 / `RATIO`^2.
    """
    logs = mesh.log_prices(np.arange(-1.0, mesh.cells + 2))
    down, up = -np.expm1(logs[:-2] - logs[1:-1]), np.expm1(logs[2:] - logs[1:-1])
    span, is_even = down + up, (up < UNEVEN * down) & (down < UNEVEN * up)
    below = is_even * (down * span - up * up) / (6.0 * down * span)
    above = is_even * (up * span - down * down) / (6.0 * up * span)
    ratio = np.array([1.0 - down, np.ones(len(up)), 1.0 + up])
    mass = 2.0 * np.array([below, 1.0 - below - above, above]) / ratio**2
    slope = np.array([-up / (down * span), (up - down) / (up * down), down / (up * span)])
    bend = np.array([2.0 / (down * span), -2.0 / (up * down), 2.0 / (up * span)])
    table = np.array([mass, ratio, slope, bend]).transpose(2, 0, 1).copy()
    table[[0, -1], MASS], table[[0, -1], SLOPE:] = (0.0, 1.0, 0.0), 0.0  # the end nodes keep their values
    return table


def log_breaks(rules: Rules, strikes: Array, second_strikes: Array, left: Array) -> Array:
    """The log prices at which a fixing's outcome jumps or bends, in order along a new last axis."""
    sides = [(rules.sign, strikes)] + [(-rules.sign, second_strikes)] * int(np.isfinite(rules.pivot))
    fixed = rules.knock_in, rules.second_knock_in, rules.pivot, rules.knock_out_low, rules.knock_out_high
    breaks = [level for level in fixed if 0.0 < level < np.inf] + [strike for _, strike in sides]
    for side, strike in sides if _has_target_in_points(rules) else ():
        reached = 1.0 / np.maximum(1.0 / strike - side * left, 1e-300) if rules.is_inverted else strike + side * left
        breaks.append(np.maximum(reached, 1e-300))
    return np.sort(np.log(np.stack(np.broadcast_arrays(left, *breaks)[1:], axis=-1)))


def fixing_map(mesh: SinhMesh, rules: Rules, strike: float, second_strike: float) -> Array:
    """Nodes x levels x (levels + 2): the weights of the values after a fixing in those before, `paid` and `in_base`.

    Each is integrated against the node's cubic interpolating function, piece by piece between the breaks, so the error
    does not depend on where they fall (the smoothing of Kreiss, Thomee and Widlund 1970).
    """
    (left, levels), cells = target_levels(mesh, rules), int(mesh.cells)
    count = len(left)
    left, projection = _projection(mesh, levels[0]) if _is_projected(mesh, rules) else (left, None)
    whole = np.arange(-BEYOND, cells + BEYOND + 1.0)
    breaks = log_breaks(rules, np.array(strike), np.array(second_strike), left)
    breaks = mesh.place(np.clip(breaks, *mesh.log_prices(whole[[0, -1]])))
    edges = np.sort(np.hstack([np.broadcast_to(whole, (len(left), len(whole))), np.clip(breaks, whole[0], whole[-1])]))
    halves = 0.5 * np.diff(edges)[..., None]
    places, weights = (edges[:, :-1, None] + halves * (1.0 + POINTS)).reshape(len(left), -1), halves * WEIGHTS
    prices = np.exp(mesh.log_prices(places))
    outcome = settle(prices, strike, second_strike, left[:, None], rules)
    weights = weights.reshape(places.shape) * is_inside(prices, rules)
    margin = BEYOND + 2
    table, below = np.zeros((cells + 1 + 2 * margin, len(left), count + 2)), np.floor(places)
    amounts = weights * np.array([outcome.paid, outcome.in_base]), weights * ~outcome.redeems, mesh.height(outcome.left)
    _add_to_map(table, below.astype(np.intp) + margin, places - below, *amounts, levels, np.empty(count + 2))
    for end, inward, level in ((margin, 1, rules.knock_out_low), (margin + cells, -1, rules.knock_out_high)):
        if rules.is_continuous and level > 0.0 and abs(np.log(level) - mesh.log_prices(end - margin)) < 1e-9:
            # Values are odd about a monitored barrier, so what lies beyond it is mirrored.
            table[end + inward] += table[end - inward] * np.append(np.ones(count), [-1.0, -1.0])
            table[end] = 0.0
    if projection is None:
        return table[margin:-margin]
    with without_blas_threads():
        return projection @ table[margin:-margin]


@kernel
def _add_to_map(
    table: Array, nodes: Indices, shares: Array, paid: Array, going_on: Array, heights: Array, levels: Array, row: Array
) -> None:
    """Add each quadrature point to its four nearest nodes, with barycentric weights over the target levels."""
    count = levels.shape[1]
    for level in range(len(nodes)):
        for point in range(nodes.shape[1]):
            total = 0.0
            for after in range(count):
                gap = heights[level, point] - levels[0, after]
                row[after] = levels[1, after] / (gap if gap != 0.0 else 1e-100)
                total += row[after]
            for after in range(count):
                row[after] *= going_on[level, point] / total
            row[count], row[count + 1], s = paid[0, level, point], paid[1, level, point], shares[level, point]
            inner, outer = 0.5 * (s + 1.0) * (s - 2.0), s * (s - 1.0) / 6.0
            cubic = (outer * (2.0 - s), inner * (s - 1.0), -inner * s, outer * (s + 1.0))
            for side in range(4):
                for after in range(count + 2):
                    table[nodes[level, point] + side - 1, level, after] += cubic[side] * row[after]
