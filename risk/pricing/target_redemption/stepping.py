"""Values back from the last fixing to just after the first, in SIMD code. The lanes are scenarios.

Each level of the target is a pricing equation of its own between fixings, as in Luo and Shevchenko (2015), Pricing TARN
using a finite difference method. Time steps are those of `pde/stepping.py`. Payments are discounted, so values are not.
"""

from typing import Any

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_index
from risk.kernel.maths import maximum, only_if
from risk.kernel.simd import LANES, KernelArray, Lanes, traced
from risk.kernel.simd_tables import row_count
from risk.pricing.pde.stepping import IMPLICIT, ONCE, TWICE
from risk.pricing.pde.vol_table import LEAST_VARIANCE, Moment, StepVariance
from risk.pricing.target_redemption.mesh import BEND, MASS, RATIO, SLOPE

LOG_FORWARD, VARIANCE = range(2)  # of a time point
PER_VARIANCE, LOWER, UPPER = range(3, 6)  # of a node's work space, after the three weights of its right-hand side
WORK_ROWS = 6
MOST_TILT = 0.25  # the share of the diffusion that drift at neighbouring nodes may add or take away


@kernel
def roll_back(
    splines: Array, values: Array, chunk: int, late: int, early: int, maps: Array, map_of: Indices, points: Array,
    factors: Array, fixing_at: Indices, stencils: Array, log_prices: Array, befores: Indices, shares: Array,
    sums: Array, by_scenario: Array, spare: Array, work: Array, space: Array,
) -> None:  # fmt: skip
    """Take one chunk of scenarios' `values` from the point `late` back to `early`.

    At the first point, fill `splines` (levels x lanes x coefficients).
    `points` start at the first fixing, and `fixing_at` is the fixing at each, or -1. Without `sums` the vol is flat.
    `values`, `spare` and `work` have a row of zeros before the first node and after the last.
    """
    for node in range(len(values) if late == len(fixing_at) - 1 else 0):
        for level in range(values.shape[1]):
            for lane in range(LANES):
                values[node, level, lane] = 0.0
    for point in range(late, early, -1):
        fixing = fixing_at[point]
        if fixing >= 0:
            _fix(values, spare, maps, map_of[fixing], factors, chunk, fixing, values.shape[1])
        if len(sums):
            _local_variances(work, points, chunk, point, log_prices, befores, shares, sums, by_scenario, space, 0)
        else:
            _flat_variances(work, points, chunk, point, len(stencils))
        _factorise(work, stencils, points, chunk, point)
        _step(values, spare, work, len(stencils), values.shape[1])
    if early > 0:
        return
    _fit_splines(values, spare, len(stencils), values.shape[1])
    last = len(stencils) + 1
    for level in range(values.shape[1]):
        for lane in range(LANES):
            for node in range(1, last):
                splines[level, lane, node] = values[node, level, lane]
            splines[level, lane, 0] = 2.0 * values[1, level, lane] - values[2, level, lane]
            splines[level, lane, last] = 2.0 * values[last - 1, level, lane] - values[last - 2, level, lane]


@traced
def _fix(
    values: KernelArray, spare: KernelArray, maps: KernelArray, which: int, factors: KernelArray, chunk: int,
    fixing: int, levels: int,
) -> None:  # fmt: skip
    """Turn the values just after a fixing into those just before it, by its `fixing_map`."""
    discount, growth = factors[chunk, fixing, 0], factors[chunk, fixing, 1]
    with each_index(row_count(values) - 2) as node:
        with each_index(levels) as level:
            paid = discount * maps[which, node, level, levels] + growth * maps[which, node, level, levels + 1]
            total = Variable(discount, paid)
            with each_index(levels) as after:
                total.set(total.get() + maps[which, node, level, after] * values[node + 1, after])
            spare[1, level] = total.get()
        with each_index(levels) as level:
            values[node + 1, level] = spare[1, level]


@traced
def _flat_variances(work: KernelArray, points: KernelArray, chunk: int, point: int, nodes: int) -> None:
    inverse = 1.0 / maximum(points[chunk, point, VARIANCE] - points[chunk, point - 1, VARIANCE], LEAST_VARIANCE)
    with each_index(nodes) as node:
        work[node + 1, PER_VARIANCE] = inverse


@traced
def _local_variances(
    work: KernelArray, points: KernelArray, chunk: Any, point: int, log_prices: KernelArray, befores: KernelArray,
    shares: KernelArray, sums: KernelArray, by_scenario: KernelArray, space: KernelArray, state: Any,
) -> None:  # fmt: skip
    start, end = (Moment(sums, by_scenario, chunk, befores.item(at), shares[at]) for at in (point - 1, point))
    variance = StepVariance(start, end, state, shares[point] < -1.0, space)  # no step is the solver's first
    log_forward = 0.5 * (points[chunk, point - 1, LOG_FORWARD] + points[chunk, point, LOG_FORWARD])
    with each_index(row_count(log_prices)) as node:
        work[node + 1, PER_VARIANCE] = variance.inverse(log_prices[node] - log_forward)


def _stable_masses(masses: list[Lanes], ratios: list[Lanes], carry: Lanes) -> list[Lanes]:
    """The weights of a node and its two neighbours, moved towards the node where they would make the step unstable.

    That is where drift outweighs diffusion and local vol changes sharply across a cell, as when a stress cuts the vol
    far below the one that the mesh was laid for. With all weight on the node, the scheme is central differences.
    """
    below, own, above = masses
    tilt = carry * sum(masses[side] * ratios[side] * (ratios[side] - 1.0) for side in (0, 2))

    def moved() -> tuple[Lanes, Lanes, Lanes]:
        kept = MOST_TILT / abs(tilt)
        return kept * below, own + (1.0 - kept) * (below + above), kept * above

    return list(only_if(abs(tilt) > MOST_TILT, moved, (below, own, above)))


@traced
def _factorise(work: KernelArray, stencils: KernelArray, points: KernelArray, chunk: int, point: int) -> None:
    """Thomas's factors of mass - IMPLICIT x generator, and the mass that makes the right-hand side."""
    carry = points[chunk, point, LOG_FORWARD] - points[chunk, point - 1, LOG_FORWARD]
    with each_index(row_count(stencils)) as node:
        masses = [stencils[node, MASS, side] * work[node + side, PER_VARIANCE] for side in range(3)]
        masses = _stable_masses(masses, [stencils[node, RATIO, side] for side in range(3)], carry)
        drifts = [carry * mass * stencils[node, RATIO, side] for side, mass in enumerate(masses)]
        bend = 1.0 + sum(drifts[side] * (stencils[node, RATIO, side] - 1.0) for side in (0, 2))
        lower, own, upper = (
            mass - IMPLICIT * (bend * stencils[node, BEND, side] + sum(drifts) * stencils[node, SLOPE, side])
            for side, mass in enumerate(masses)
        )
        scale = 1.0 / (own - lower * work[node, UPPER])
        for row, lanes in zip((0, 1, 2, LOWER, UPPER), (*masses, lower, upper), strict=True):
            work[node + 1, row] = lanes * scale


@traced
def _step(values: KernelArray, spare: KernelArray, work: KernelArray, nodes: int, levels: int) -> None:
    """One time step at every target level: two tridiagonal solves."""
    for is_second in (False, True):
        with each_index(nodes) as node:
            masses, lower = [work[node + 1, side] for side in range(3)], work[node + 1, LOWER]
            with each_index(levels) as level:
                below, own, above = (mass * values[node + side, level] for side, mass in enumerate(masses))
                spare[node + 1, level] = below + own + above - lower * spare[node, level]
        with each_index(nodes) as count:
            node = nodes - count
            upper = work[node, UPPER]
            with each_index(levels) as level:
                spare[node, level] = solved = spare[node, level] - upper * spare[node + 1, level]
                values[node, level] = solved if is_second else ONCE * values[node, level] + TWICE * solved


@traced
def _fit_splines(values: KernelArray, spare: KernelArray, nodes: int, levels: int) -> None:
    """Turn values into the B-spline coefficients of their natural cubic spline."""
    pivot = Variable(values[0, 0], 0.0)
    with each_index(nodes - 2) as inner:
        pivot.set(1.0 / (4.0 - pivot.get()))
        spare[inner + 2, 0] = pivot.get()
        with each_index(levels) as level:
            values[inner + 2, level] = (6.0 * values[inner + 2, level] - values[inner + 1, level]) * pivot.get()
    with each_index(nodes - 2) as count, each_index(levels) as level:
        node = nodes - 1 - count
        values[node, level] -= spare[node, 0] * values[node + 1, level]
