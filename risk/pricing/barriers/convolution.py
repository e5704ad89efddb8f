"""Discretely monitored barriers by convolution: the surviving density is carried from date to date on a lattice.

Greeks are finite differences of this value, as second differences of a simulation are mostly noise near a barrier. The
method is the quadrature of Andricopoulos, Widdicks, Duck and Newton (2003), run forwards in time.

The trapezoid rule is almost exact for a smooth density, and only the cut at a barrier spoils it. So the barrier lies on
a node, and the nodes on both sides of it have corrected weights. The last step is integrated in closed form.
"""

from functools import cache, partial

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.maths import exp_in_range, maximum
from risk.kernel.simd import LANES, KernelArray, Lanes, broadcast, load, store, sum_lanes, traced
from risk.kernel.simd_functions import NORMAL_PEAK
from risk.kernel.simd_normal import normal_cdf_pdf
from risk.pricing.path_payoff import HIGH, LOW, SURVIVAL, SURVIVING, TIMING, Claim, Curves, TerminalPayoff
from risk.pricing.timelines import increments

CELLS = 1.7  # to a standard deviation of the narrowest integrand
REACH = 7.0  # total vols; 1e-12 of the mass lies further out
EDGE = 8  # nodes on each side of a barrier that have special weights
# A step has at least these shares of the mean variance between dates and of the whole, which bounds the work. That
# matters only where the ATM variance stops growing with time.
SHORTEST_OF_USUAL, SHORTEST_OF_ALL = 1 / 144, 1e-7
LEAST_VARIANCE = 1e-26
NOWHERE = 2.0**60  # the node of a barrier that is not there
NARROWEST = 1e-3  # cells; no path stays in a corridor this narrow
RAMP = np.arange(float(LANES))


def survivors(claim: Claim, curves: Curves, monitoring_count: int) -> Array:
    """The claim's expectations x scenarios, of which SURVIVING, SURVIVAL and TIMING are filled in."""
    variances, whole = increments(curves.variance), np.maximum(curves.variance[-1], LEAST_VARIANCE)
    usual = (
        (curves.variance[monitoring_count - 1] - curves.variance[0]) / (monitoring_count - 1)
        if monitoring_count > 1
        else whole / LANES**2
    )
    variances = np.maximum(variances, np.maximum(SHORTEST_OF_USUAL * usual, SHORTEST_OF_ALL * whole))
    variances *= whole / variances.cumsum(axis=0)[-1]

    low, high = claim.table[:, LOW], claim.table[:, HIGH]
    cell = ((1.0 / variances[1:] + 1.0 / variances[:-1]).max(axis=0, initial=0.0) + 1.0 / whole) ** -0.5 / CELLS
    on_lattice, zero = partial(_on_lattice, claim, curves, monitoring_count, variances), np.zeros(len(cell))
    if low[0] == -np.inf:
        return on_lattice(high, cell, zero - NOWHERE, zero)
    if high[0] == np.inf:
        return on_lattice(low, cell, zero, zero + NOWHERE)
    # A corridor holds a whole number of cells. Blending two such numbers leaves no jump where the number changes.
    width = np.maximum(high - low, NARROWEST * cell)
    share, cells = np.modf(width / cell + 1.0)
    coarser, finer = (on_lattice(low, width / count, zero, count) for count in (cells, cells + 1.0))
    return coarser + share * (finer - coarser)


def _on_lattice(
    claim: Claim,
    curves: Curves,
    monitoring_count: int,
    variances: Array,
    origin: Array,
    cell: Array,
    low: Array,
    high: Array,
) -> Array:
    """`survivors` on one lattice: node i is at log price origin + i x cell; the barriers are nodes `low` and `high`."""
    so_far, mean_steps = variances.cumsum(axis=0), increments(curves.mean)
    centres, step_vols = (curves.mean - origin) / cell, np.sqrt(variances) / cell
    shifts, reach = increments(centres), REACH * np.sqrt(so_far) / cell
    first = np.maximum(np.floor(centres - reach), low - EDGE)
    last = np.minimum(centres + reach + so_far / cell, high + EDGE)  # further, as the payoff may grow with the price
    first_tap, last_tap = np.floor(shifts - REACH * step_vols), shifts + REACH * step_vols + variances / cell
    nodes = np.array([first, np.maximum(last - first + 1, 0), first_tap, last_tap - first_tap + 1])
    discount_falls = np.zeros(variances.shape)
    if claim.is_timed:
        discount_falls[: monitoring_count - 1] = -np.diff(np.exp(curves.log_discount[:monitoring_count]), axis=0)
    steps = np.array([shifts, 1.0 / step_vols, discount_falls]).T.copy()

    bounds = (
        claim.table[:, LOW : HIGH + 1].T if monitoring_count == len(variances) else np.outer([-np.inf, np.inf], cell)
    )
    start = origin * (len(variances) > 1)  # with one step, the mass is still at spot
    ending = np.array([start + mean_steps[-1], cell, np.sqrt(variances[-1]), *bounds]).T.copy()
    node_table, edges = (table.T.astype(np.intp, order="C") for table in (nodes, np.array([low, high])))
    found, masses = np.zeros((TIMING + 1, len(cell))), np.zeros((2, int(nodes[1, :-1].max(initial=0)) + 4 * LANES))
    _convolve(
        found, node_table, edges, steps, ending, claim.table, _edge_weights(), RAMP, masses, np.empty(masses.size)
    )
    return found


@cache
def _edge_weights() -> Array:
    """The quadrature weights around a lower barrier, padded with `LANES` more on each side.

    For a wave of w radians a cell the trapezoid rule lacks i (1 / w - cot(w / 2) / 2). An odd stencil makes that up, by
    least squares over the integrands' spectrum.
    """
    waves = np.linspace(0.01, np.pi, 64)
    spectrum = np.exp(-0.5 * (CELLS * waves) ** 2)
    stencil = 2.0 * np.sin(np.outer(waves, np.arange(1, EDGE + 1))) * spectrum[:, None]
    extra = np.linalg.lstsq(stencil, (1.0 / waves - 0.5 / np.tan(0.5 * waves)) * spectrum)[0]
    return np.concatenate([np.zeros(LANES), -extra[::-1], [0.5], 1.0 + extra, np.ones(LANES)])


@traced
def _transition_density(ramp: KernelArray, offset: float, inverse: float) -> Lanes:
    """The normal density of one step, at consecutive nodes from `offset`. `inverse` is 1 / its total vol in cells."""
    z = (ramp.run(0) + offset) * inverse
    return NORMAL_PEAK * inverse * exp_in_range(maximum(-0.5 * z * z, -300.0))


@traced
def _at_expiry(
    claims: KernelArray, ending: KernelArray, ramp: KernelArray, case: int, node: int
) -> tuple[Lanes, Lanes]:
    """From the nodes that start at `node`: the expected payoff with no hit in the last step, and its probability."""
    start, cell, total_vol, low, high = (ending[case, column] for column in range(5))
    centre = start + (ramp.run(0) + node) * cell
    lowest, highest = (low - centre) / total_vol, (high - centre) / total_vol
    paid = TerminalPayoff(claims, case, centre, total_vol, lambda z: normal_cdf_pdf(z)[0]).between(lowest, highest)
    return paid, normal_cdf_pdf(highest)[0] - normal_cdf_pdf(lowest)[0]


@kernel
def _convolve(
    found: Array, nodes: Indices, edges: Indices, steps: Array, ending: Array, claims: Array, edge_weights: Array,
    ramp: Array, masses: Array, transition: Array,
) -> None:  # fmt: skip
    """Convolve the density with each step's transition density, and cut it at the barriers.

    `nodes` holds each step's first node and node count, then the same for its transition density. The two rows of
    `masses` hold the old and the new density in turn, each with `LANES` zeros before and after its nodes.
    """
    middle, top = EDGE + LANES, len(edge_weights) - LANES
    for case in range(len(claims)):
        old, old_first, old_count, timing = 0, 0, 1, broadcast(0.0)
        store(broadcast(0.0), masses, 0, LANES)
        masses[0, LANES] = 1.0
        for step in range(steps.shape[1] - 1):
            first, count, first_tap = nodes[case, step, 0], nodes[case, step, 1], nodes[case, step, 2]
            least = max(first_tap, first - old_first - old_count + 1)
            taps = min(first_tap + nodes[case, step, 3], first + count + LANES - old_first) - least
            for tap in range(0, taps, LANES):
                store(
                    _transition_density(ramp, least + tap - steps[case, step, 0], steps[case, step, 1]), transition, tap
                )
            done = 0
            while done < count:
                node, mass = first + done, broadcast(0.0)
                source = node - least - old_first
                for tap in range(max(source - old_count + 1, 0), min(source + LANES, taps)):
                    mass += transition[tap] * load(masses, old, LANES + source - tap)
                above_low = load(edge_weights, min(max(node - edges[case, 0] + middle, 0), top))
                mass *= above_low - load(edge_weights, min(max(node - edges[case, 1] + middle, 0), top))
                timing += mass * steps[case, step, 2]
                done += LANES
                store(mass, masses, 1 - old, done)
            old, old_first, old_count = 1 - old, first, done
            store(broadcast(0.0), masses, old, LANES + done)
        surviving, survival = broadcast(0.0), broadcast(0.0)
        for done in range(0, old_count, LANES):
            paid, chance = _at_expiry(claims, ending, ramp, case, old_first + done)
            surviving += paid * load(masses, old, LANES + done)
            survival += chance * load(masses, old, LANES + done)
        found[SURVIVING, case], found[SURVIVAL, case] = sum_lanes(surviving), sum_lanes(survival)
        found[TIMING, case] = sum_lanes(timing)
