"""The early-exercise boundaries of a put with a strike and a life of one; rates and variance are totals over that life.

A boundary solves the smooth-pasting integral equation (Kim 1990). As in Andersen, Lake and Offengenden (2015) it is a
polynomial in the root of time, found by collocation; here by Newton's method, so that it is smooth in its inputs.
"""

import numpy as np
from numpy.polynomial import chebyshev, legendre

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.maths import clip, exp_in_range, log, maximum, minimum
from risk.kernel.pointers import aligned_zeros
from risk.kernel.simd import LANES, KernelArray, Lanes, broadcast, load, sqrt, store, sum_lanes, traced, where
from risk.kernel.simd_normal import normal_cdf_pdf

UPPER, LOWER = 1.0, -1.0  # exercise lies below the upper boundary, and above the lower one if there is one
NODES, POINTS_A_NODE = 12, 12
CONVERGED = 1e-6  # a Newton step, relatively; what is left after it is about its square
MOST_ITERATIONS = 30
RATE, PAYOUT, TOTAL_VOL, START, FLOW = range(5)  # of a case; PAYOUT is the asset's yield, and FLOW rate / exp(START)
TIME, WEIGHT, INVERSE_ROOT, ROOT_LEFT, SHARES = range(5)  # of a point; from SHARES on, each node's share in it


def time_quadrature(points: int, crowding: float = 1.0) -> tuple[Array, Array]:
    """Times in (0, 1) and their weights, for integrands that go as a square root at both ends."""
    nodes, weights = legendre.leggauss(points)
    share = 0.5 * (nodes + 1.0)
    angle = 0.5 * np.pi * share**crowding
    return np.sin(angle) ** 2, 0.25 * np.pi * weights * crowding * share ** (crowding - 1.0) * np.sin(2.0 * angle)


ROOTS = 0.5 * (1.0 - np.cos(np.pi * (np.arange(NODES) + 0.5) / (NODES - 0.5)))  # of the time left at each node
TO_SERIES: Array = np.linalg.inv(chebyshev.chebvander(2.0 * ROOTS - 1.0, NODES - 1)).astype(float)


def _points() -> Array:
    """The quadrature table: collocation nodes x their quadrature points x the columns from TIME on."""
    times, weights = (np.outer(ROOTS**2, column) for column in time_quadrature(POINTS_A_NODE))
    left = np.sqrt(ROOTS[:, None] ** 2 - times)
    return np.dstack([times, weights, times**-0.5, left, chebyshev.chebvander(2.0 * left - 1.0, NODES - 1) @ TO_SERIES])


POINTS = _points()


def boundary(rate: Array, payout: Array, total_vol: Array, side: float) -> tuple[Array, Array]:
    """Solve for one boundary. Returns `start`, its log at expiry, and `logs`, its shape at the collocation nodes.

    With time t left, the log boundary is start - side x sqrt(t) exp(logs). `rate` is the interest on the strike and
    `payout` the yield of the asset, as chunks x lanes. The logs are chunks x nodes x lanes, and NaN where Newton's
    method does not converge, which `revalue` refuses.
    """
    ratio = np.divide(rate, payout, out=np.ones_like(rate), where=(payout > rate) | (side == LOWER))
    cases = np.array([rate, payout, total_vol, np.log(ratio), rate / ratio]).swapaxes(0, 1).copy()
    logs = aligned_zeros(len(cases), NODES, LANES)
    _solve(
        logs, cases, side, ROOTS, POINTS, aligned_zeros(NODES, NODES + 1, LANES), aligned_zeros(POINTS_A_NODE, 4, LANES)
    )
    return cases[:, START], logs


def _columns(cases: KernelArray, chunk: int) -> list[Lanes]:
    return [cases[chunk, column] for column in range(FLOW + 1)]


@traced
def _first_guess(cases: KernelArray, chunk: int, side: float, root: float) -> Lanes:
    """Newton's starting point. A boundary leaves the strike as sqrt(-t ln t), and any other start as 0.6 sqrt(t)."""
    rate, payout, total_vol, start, flow = _columns(cases, chunk)
    gain = abs(flow - payout) * root / total_vol + abs(flow) * root * root
    steep = sqrt(log(2.0 + 1.0 / (16.0 * gain * gain))) - 0.6
    distance = 0.6 + where(side > 0.0, steep * exp_in_range(clip(start / (total_vol * root * steep), -700.0, 0.0)), 0.0)
    return log(total_vol * distance / (1.0 + abs(rate - payout) * root / total_vol))


@traced
def _log_distance(logs: KernelArray, chunk: int, node: int, root: float) -> Lanes:
    """The log distance of the boundary at this node from its start."""
    return root * exp_in_range(logs[chunk, node])


@traced
def _integrands(
    slopes: KernelArray,
    logs: KernelArray,
    cases: KernelArray,
    points: KernelArray,
    chunk: int,
    node: int,
    point: int,
    side: float,
    own: Lanes,
) -> tuple[Lanes, Lanes]:
    """One quadrature point's terms of the equation's two integrals. Their derivatives are stored in `slopes`."""
    rate, payout, total_vol, _, flow = _columns(cases, chunk)
    time, weight, inverse_root, root_left = (points[node, point, column] for column in range(SHARES))
    parts = [logs[chunk, other] * points[node, point, SHARES + other] for other in range(NODES)]
    move, per_total_vol = (
        root_left * exp_in_range(sum(parts[2::2], parts[0]) + sum(parts[3::2], parts[1])),
        inverse_root / total_vol,
    )
    d = (move - own + side * (rate - payout + 0.5 * total_vol * total_vol) * time) * per_total_vol
    weight, (chance, density) = weight * exp_in_range(-payout * time), normal_cdf_pdf(d)
    density, signed = weight * density * per_total_vol, side * move
    net = flow - payout + flow * where(abs(signed) < 1e-8, signed, exp_in_range(minimum(signed, 700.0)) - 1.0)
    slopes[point, 0], slopes[point, 1] = abs(payout) * density, -net * d * per_total_vol * density
    slopes[point, 2], slopes[point, 3] = side * (net + payout) * density, move
    return abs(payout) * weight * chance, net * density


@traced
def _residual(
    system: KernelArray,
    cases: KernelArray,
    chunk: int,
    node: int,
    side: float,
    root: float,
    own: Lanes,
    held: Lanes,
    flows: Lanes,
) -> tuple[Lanes, Lanes, Lanes]:
    """Write the node's residual into its row of the Newton system.

    Returns the residual's derivatives by the two integrals and by the node's own `_log_distance`.
    """
    rate, payout, total_vol, start, _ = _columns(cases, chunk)
    time, per_total_vol = root * root, 1.0 / (total_vol * root)
    chance, density = normal_cdf_pdf(
        (start - own + (rate - payout + 0.5 * total_vol * total_vol) * time) * per_total_vol
    )
    at_expiry, is_plus = where(side > 0.0, exp_in_range(-payout * time), 0.0), side * payout > 0.0
    plus, minus = at_expiry * chance + where(is_plus, held, 0.0), flows + where(is_plus, 0.0, held)
    for other in range(NODES):
        system[node, other] = 0.0
    system[node, NODES] = -log(plus / minus)
    return (
        where(is_plus, 1.0, -1.0) / where(is_plus, plus, minus),
        -1.0 / minus,
        -at_expiry * density * per_total_vol / plus,
    )


@traced
def _add_to_jacobian(
    system: KernelArray, slopes: KernelArray, points: KernelArray, node: int, point: int, by_held: Lanes, by_flow: Lanes
) -> Lanes:
    """Add one quadrature point's terms to the Jacobian's row. Returns the derivative by the node's `_log_distance`."""
    slope = by_held * slopes[point, 0] + by_flow * slopes[point, 1]
    by_log = slopes[point, 3] * (slope + by_flow * slopes[point, 2])
    for other in range(NODES):
        system[node, other] += by_log * points[node, point, SHARES + other]
    return -slope


@traced
def _rotate(system: KernelArray, pivot: int, row: int) -> None:
    """A Givens rotation that clears this row's entry under the pivot. Lanes could not share a search for a pivot."""
    top, bottom = system[pivot, pivot], system[row, pivot]
    inverse = 1.0 / sqrt(maximum(top * top + bottom * bottom, 1e-300))
    cosine, sine = top * inverse, bottom * inverse
    for column in range(NODES + 1):
        top, bottom = system[pivot, column], system[row, column]
        system[pivot, column], system[row, column] = cosine * top + sine * bottom, cosine * bottom - sine * top


@traced
def _step(logs: KernelArray, chunk: int, node: int, step: Lanes, moving: Lanes, still: Lanes) -> Lanes:
    """Take the Newton step in the lanes still `moving`. Returns 1 where this node or an earlier has not converged."""
    logs[chunk, node] += where(moving > 0.0, log(1.0 + clip(step, -0.4, 0.6)), 0.0)
    return where(abs(step) < CONVERGED, still, moving)


@traced
def _nan_where(unconverged: Lanes, lanes: Lanes) -> Lanes:
    """NaN in the lanes that have not converged."""
    return where(unconverged > 0.0, np.nan, lanes)


@kernel
def _solve(logs: Array, cases: Array, side: float, roots: Array, points: Array, system: Array, slopes: Array) -> None:
    """Newton's method. A lane stops once it has converged, so it does not depend on the others.

    With b the boundary at a node, B that at a time t later and d the usual d1 of b against B over t, the equation is
    exp(-q) N(d1 against the strike) [upper only] + integral of exp(-q t) (q N(side d) - side (r / B - q) n(d) /
    (total_vol sqrt(t))) dt = 0. The residual is the log ratio of its positive and negative terms, and nearly linear.
    """
    nodes = len(roots)
    for chunk in range(len(cases)):
        for node in range(nodes):
            store(_first_guess(cases, chunk, side, roots[node]), logs, chunk, node)
        moving = broadcast(1.0)
        for _ in range(MOST_ITERATIONS):
            for node in range(nodes):
                own = _log_distance(logs, chunk, node, roots[node])
                held = flows = broadcast(0.0)
                for point in range(len(slopes)):
                    more_held, more_flows = _integrands(slopes, logs, cases, points, chunk, node, point, side, own)
                    held, flows = held + more_held, flows + more_flows
                by_held, by_flow, by_own = _residual(system, cases, chunk, node, side, roots[node], own, held, flows)
                for point in range(len(slopes)):
                    by_own += _add_to_jacobian(system, slopes, points, node, point, by_held, by_flow)
                store(load(system, node, node) + by_own * own, system, node, node)
                for pivot in range(node):
                    _rotate(system, pivot, node)
            still = broadcast(0.0)
            for back in range(nodes):
                node = nodes - 1 - back
                step = load(system, node, nodes) / load(system, node, node)
                for row in range(node):
                    store(load(system, row, nodes) - step * load(system, row, node), system, row, nodes)
                still = _step(logs, chunk, node, step, moving, still)
            moving = still
            if sum_lanes(moving) == 0.0:
                break
        store(_nan_where(moving, load(logs, chunk, nodes - 1)), logs, chunk, nodes - 1)
