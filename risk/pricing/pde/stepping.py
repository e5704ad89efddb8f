"""One step back in time of the pricing equation, in SIMD code. It knows no product.

Values are undiscounted. With x log spot, v the local variance and c the carry, each over the step, the step is
exp(v/2 d2/dx2 + (c - v/2) d/dx) by central differences. The exponential is the L-stable, second-order fraction of
Alexander (1977), Diagonally implicit Runge-Kutta methods for stiff ODEs: two solves with one tridiagonal matrix. Unlike
Crank-Nicolson it does not ring after a jump in the values, so any step may follow a fixing or a monitoring date.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from risk.kernel.control_flow import Variable, each_index
from risk.kernel.maths import maximum, minimum, where
from risk.kernel.simd import KernelArray, Lanes, Traced
from risk.pricing.pde.mesh import Mesh
from risk.pricing.pde.vol_table import StepVariance

IMPLICIT = 1.0 - math.sqrt(0.5)  # the share of the step in the matrix
ONCE, TWICE = 2.0 - 1.0 / IMPLICIT, 1.0 / IMPLICIT - 1.0  # the weights of the values after one solve and after two
OWN, LOWER, UPPER = ROWS = range(3)  # of a matrix, once it is factorised


class ValueRow(NamedTuple):
    """A row of the table of values. Nodes at or beyond `low` and `high` keep their values, as do the mesh's ends.

    `matrix` is where its matrix is kept. Columns with the same `low` and `high` may share one, which spares the cache.
    """

    row: Traced
    matrix: Traced
    low: Lanes
    high: Lanes


class Stepper:
    """Takes several rows of `values` (rows x nodes x lanes) one time step back, on the same local vols.

    `matrices` is matrices x `ROWS` x nodes x lanes, and `swept` columns x nodes x lanes. A step is `start` or
    `start_again`, and then `finish`.
    """

    def __init__(
        self, mesh: Mesh, values: KernelArray, columns: Sequence[ValueRow], matrices: KernelArray, swept: KernelArray
    ) -> None:
        self.mesh, self.values, self.columns, self.matrices, self.swept = mesh, values, columns, matrices, swept

    def start(self, variance: StepVariance, log_forward: Lanes, carry: Lanes, steps: Lanes) -> None:
        """Start the first of `steps` equal steps, which together have this variance and carry.

        `log_forward` is ln(forward / spot) in the middle of them.
        """
        mesh, first, zeros = self.mesh, 0 * self.mesh.last, (0.0,) * len(self.columns)
        bottom, top = mesh.position(first), mesh.position(mesh.last)
        ends = [(maximum(column.low, bottom), minimum(column.high, top)) for column in self.columns]

        def place(node: Traced) -> Lanes:
            return variance.place(mesh.position(node) - log_forward)

        # The variances are found two nodes ahead, in stages, so that the processor has other work while it divides.
        ahead = Variable(carry, (variance.inverse_at(place(first)), place(first + 1)))
        # Thomas's algorithm. It carries 1 - UPPER, and so subtracts nothing: cells may be tiny beside a barrier.
        slack, swept, per_share = Variable(carry, zeros), Variable(carry, zeros), steps * (1.0 / IMPLICIT)
        with each_index(mesh.last + 1) as node:
            at, (below, above), (per_variance, next_place) = mesh.position(node), mesh.gaps(node), ahead.get()
            ahead.set((variance.inverse_at(next_place), place(node + 2)))
            drift = per_variance * carry - 0.5
            own = per_variance * per_share * below * above * (below + above)
            to_lower, to_upper = above * (1.0 - drift * above), below * (1.0 + drift * below)
            slacks, sweeps = [], []
            for number, (column, (low, high)) in enumerate(zip(self.columns, ends, strict=True)):
                lower, upper = (where((at > low) & (at < high), weight, 0.0) for weight in (to_lower, to_upper))
                kept = own + lower * slack.get()[number]
                scale = 1.0 / (kept + upper)
                slacks.append(kept * scale)
                sweeps.append(lower * scale * swept.get()[number] + own * scale * self.values[column.row, node])
                self.swept[number, node] = sweeps[-1]
                for row, weight in zip(ROWS, (own, lower, upper), strict=True):
                    self.matrices[column.matrix, row, node] = weight * scale
            slack.set(tuple(slacks))
            swept.set(tuple(sweeps))

    def start_again(self) -> None:
        """Start a step with the matrices of the last one."""
        self._upwards(lambda number, node: self.values[self.columns[number].row, node])

    def finish(self) -> None:
        """End the first tridiagonal solve, and do the second."""

        def mixed(number: int, node: Traced, solved: Lanes) -> None:
            self.swept[number, node] = ONCE * self.values[self.columns[number].row, node] + TWICE * solved

        def stored(number: int, node: Traced, solved: Lanes) -> None:
            self.values[self.columns[number].row, node] = solved

        self._downwards(mixed)
        self._upwards(lambda number, node: self.swept[number, node])
        self._downwards(stored)

    def _upwards(self, given: Callable[[int, Traced], Lanes]) -> None:
        """The forward sweep of Thomas's algorithm."""
        sweeps = [Variable(self.mesh.levels[0], 0.0) for _ in self.columns]
        with each_index(self.mesh.last + 1) as node:
            for number, (column, sweep) in enumerate(zip(self.columns, sweeps, strict=True)):
                own, lower = (self.matrices[column.matrix, row, node] for row in (OWN, LOWER))
                sweep.set(lower * sweep.get() + own * given(number, node))
                self.swept[number, node] = sweep.get()

    def _downwards(self, keep: Callable[[int, Traced, Lanes], None]) -> None:
        """The back substitution of Thomas's algorithm."""
        sweeps = [Variable(self.mesh.levels[0], 0.0) for _ in self.columns]
        with each_index(self.mesh.last + 1) as count:
            node = self.mesh.last - count
            for number, (column, sweep) in enumerate(zip(self.columns, sweeps, strict=True)):
                sweep.set(self.swept[number, node] + self.matrices[column.matrix, UPPER, node] * sweep.get())
                keep(number, node, sweep.get())


def extrapolated(fine: Lanes, coarse: Lanes) -> Lanes:
    """Richardson's extrapolation, from a solve and one with half the cells and half the steps."""
    return fine + (fine - coarse) * (1.0 / 3.0)
