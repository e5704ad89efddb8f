"""Stochastic-local vol: a few vol states that the market jumps between, times a leverage that reprices the vanillas.

In state j the variance is leverage(spot, time) x exp(spread x LEVELS[j]). The state is drawn afresh at a rate
that gives it the memory of a mean-reverting diffusion. It is independent of spot, so the leverage carries the skew. At
a mixing of one the spread explains all the convexity of the local variance, as in Heston's model; `mixing` scales it,
as it scales the vol of vol there. The leverage is the local variance over E[state's factor | spot] (Gyongy 1986), found
from the forward equation as in Ren, Madan and Qian (2007), Calibrating and pricing with embedded local volatility
models.
"""

from typing import Any

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_index, if_any
from risk.kernel.maths import exp, sqrt, where
from risk.kernel.pointers import aligned
from risk.kernel.simd import LANES, KernelArray, Lanes, Traced, traced
from risk.pricing.pde.vol_table import LEAST_VARIANCE, MONEYNESS, NODES, VARIANCE, VolTable

LEVELS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
CHANCES, STATES = _WEIGHTS / _WEIGHTS.sum(), len(LEVELS)
REVERSION = 1.0  # a year
SUBSTEPS = 24  # of the forward equation, between two of the table's times
CONVEXITY_NODES = (NODES // 2 - 8, NODES // 2 - 1)  # about one total vol below the forward, and next to it
WIDEST_SPREAD = 2.5
DENSITY, LEVEL, FACTOR, RATIO, SWEPT = ROWS = range(5)  # of the work space


def memory(early: Lanes, late: Lanes) -> Lanes:
    """The chance that the state is not drawn afresh between two times: an Ornstein-Uhlenbeck process's correlation."""
    variances = [1.0 - exp(-2.0 * REVERSION * years) + 1e-15 for years in (early, late)]
    return exp(REVERSION * (early - late)) * sqrt(variances[0] / variances[1])


def state_average(values: KernelArray, columns: int, states: Traced, column: int, node: Traced) -> Lanes:
    """A column's value before the state is known. `values` has `columns` rows for each state."""
    average = Variable(states, values[column, node])
    with if_any(states > 1.0):
        average.set(sum(chance * values[columns * state + column, node] for state, chance in enumerate(CHANCES)))
    return average.get()


def mix_states(values: KernelArray, columns: int, states: Traced, nodes: Traced, early: Lanes, late: Lanes) -> None:
    """Take values back over the jumps between states from `late` to `early` years."""
    with if_any(states > 1.0):
        kept = memory(early, late)
        with each_index(nodes) as node:
            for column in range(columns):
                average = state_average(values, columns, states, column, node)
                for row in range(column, columns * STATES, columns):
                    values[row, node] = average + kept * (values[row, node] - average)


def with_vol_states(table: VolTable, mixing: float) -> VolTable:
    """The table of each state's variances, calibrated in each scenario to the local vols of `table`."""
    chunks, times, _, columns, _ = table.sums.shape
    sums = aligned(chunks, times, STATES, columns, LANES)
    sums[:] = table.sums
    edges = np.concatenate([MONEYNESS[:1], 0.5 * (MONEYNESS[1:] + MONEYNESS[:-1]), MONEYNESS[-1:]])
    nodes = np.column_stack([MONEYNESS, np.diff(edges), np.diff(MONEYNESS, append=np.inf), edges[1:]])
    _calibrate(table.sums, table.years, nodes, float(mixing), aligned(len(ROWS), STATES, NODES, LANES), sums)
    return VolTable(table.years, sums)


@kernel
def _calibrate(local: Array, years: Array, nodes: Array, mixing: float, space: Array, sums: Array) -> None:
    for chunk in range(len(local)):
        _start(nodes, space, NODES)
        for time in range(1, len(years) - 1):
            _advance(local, years, nodes, mixing, space, sums, chunk, time, NODES)


@traced
def _start(nodes: KernelArray, space: KernelArray, count: int) -> None:
    with each_index(count) as node:
        for state, chance in enumerate(CHANCES):
            space[DENSITY, state, node] = chance * exp(-0.5 * nodes[node, 0] * nodes[node, 0]) + 1e-30


def _log_variance_stdev(variance_at: list[Lanes]) -> Lanes:
    """The standard deviation of log variance at which stochastic vol alone has this convex a local variance."""
    wings, centre = variance_at[0] + variance_at[1], variance_at[2] + variance_at[3]
    outer, inner = (MONEYNESS[node] ** 2 for node in CONVEXITY_NODES)
    convexity = (wings / centre - 1.0) * (1.0 / (outer - inner))
    squared = 4.0 * convexity * convexity / sqrt(convexity * convexity + 1e-4)
    squared = where(convexity > 0.0, squared, 0.0)
    return sqrt(squared / (1.0 + squared * (1.0 / WIDEST_SPREAD**2)))


@traced
def _advance(
    local: KernelArray, years: KernelArray, nodes: KernelArray, mixing: Lanes, space: KernelArray, sums: KernelArray,
    chunk: int, time: int, count: Any,
) -> None:  # fmt: skip
    """Take the states' densities on to the table's next time, and add the variances of that stretch to `sums`."""

    def added(node: Traced | int) -> Lanes:
        return local[chunk, time + 1, 0, node] - local[chunk, time, 0, node] + LEAST_VARIANCE

    spread = mixing * _log_variance_stdev([added(node) for low in CONVEXITY_NODES for node in (low, NODES - 1 - low)])
    centre = 0.5 * (added(NODES // 2 - 1) + added(NODES // 2))
    with each_index(count) as node:
        # As for a square-root process, the log of a high variance varies less; that of a low one at most twice as much.
        here = spread * sqrt(2.0 * centre / (added(node) + centre))
        for state, level in enumerate(LEVELS):
            space[LEVEL, state, node] = exp(here * float(level))
            sums[chunk, time + 1, state, node] = sums[chunk, time, state, node]
    span, early = years[time + 1] - years[time], local[chunk, time, 0, VARIANCE]
    growth = (local[chunk, time + 1, 0, VARIANCE] - early) * (1.0 / SUBSTEPS)
    with each_index(SUBSTEPS, count) as substep:
        start = years[time] + span * (1.0 / SUBSTEPS) * substep
        kept, variance = memory(start, start + span * (1.0 / SUBSTEPS)), early + growth * (substep + 0.5)
        with each_index(count) as node:
            densities = [space[DENSITY, state, node] for state in range(STATES)]
            total, factors = sum(densities), [space[LEVEL, state, node] for state in range(STATES)]
            densities = [
                kept * own + (1.0 - kept) * chance * total for own, chance in zip(densities, CHANCES, strict=True)
            ]
            # The densities are known before the step's jumps and after them; the mean of the two is second order.
            expected = sum(
                0.5 * (own + space[DENSITY, state, node]) * factors[state] for state, own in enumerate(densities)
            )
            leverage = added(node) * (1.0 / SUBSTEPS) * total / expected
            for state, own in enumerate(densities):
                space[DENSITY, state, node], space[FACTOR, state, node] = own, leverage * factors[state] / variance
                sums[chunk, time + 1, state, node] = sums[chunk, time + 1, state, node] + leverage * factors[state]
        with each_index(STATES, count) as each_state:
            _diffuse(nodes, space, each_state, count, 0.5 * growth / variance, sqrt(variance))


def _diffuse(nodes: KernelArray, space: KernelArray, state: Traced, count: Traced, shrink: Lanes, vol: Lanes) -> None:
    """One implicit step of a state's forward equation, in log moneyness over the total vol `vol`.

    That scale grows by `shrink` in the step, so the density hardly moves. Fluxes are central, with diffusion added
    where drift is so strong that the density would go negative.
    """
    carried = Variable(vol, (0.0, 0.0, 0.0, 0.0))
    with each_index(count) as node:
        from_below, to_below, ratio, swept = carried.get()
        width, gap, edge = (nodes[node, column] for column in (1, 2, 3))
        is_top = node + 2 > count
        here = space[FACTOR, state, node]
        above = where(is_top, here, space[FACTOR, state, node + 1])
        peclet = where(is_top, 0.0, gap * (shrink * edge * (1.0 / here + 1.0 / above) + vol))
        squared = 0.25 * peclet * peclet
        upwards = sqrt(sqrt(1.0 + squared * squared)) - 0.5 * peclet
        to_above, from_above = 0.5 * here * upwards / gap, 0.5 * above * (upwards + peclet) / gap
        scale = 1.0 / (width + to_above + to_below - from_below * ratio)
        ratio, swept = from_above * scale, (width * space[DENSITY, state, node] + from_below * swept) * scale
        space[RATIO, state, node], space[SWEPT, state, node] = ratio, swept
        carried.set((to_above, from_above, ratio, swept))
    density = Variable(vol, 0.0)
    with each_index(count) as step:
        node = count - 1 - step
        density.set(space[SWEPT, state, node] + space[RATIO, state, node] * density.get())
        space[DENSITY, state, node] = density.get() + 1e-100
