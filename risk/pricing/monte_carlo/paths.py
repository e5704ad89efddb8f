"""The simulation's one loop: it runs any payoff along the paths of any process."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, update_wrapper
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import each_index, if_any
from risk.kernel.pointers import aligned
from risk.kernel.simd import LANES, KernelArray, Lanes, traced
from risk.kernel.simd_tables import row_count
from risk.pricing.monte_carlo.draws import Design, SobolPaths
from risk.pricing.monte_carlo.engine import Sampler
from risk.pricing.monte_carlo.step import Move, Step
from risk.pricing.monte_carlo.time_grid import TimeGrid

WEIGHT = "weight"  # may be summed like a field of the state: the importance weights alone
ROOT, ARRIVES = range(2)
POINTS_AT_ONCE = 16
POSITION, STATE = 0, len(Move._fields)  # a path's work space: its `Move`, which starts at its position, then its state

Stages: TypeAlias = tuple[Callable[..., tuple[Lanes, ...]], ...]


class Process(NamedTuple):
    """How a batch's prices move. `move` has the stages that find the `Move` from a time point to the next.

    The first is `stage(table, case, point, position)`. Each gives the position and up to three more numbers, which the
    next takes in their place; the last gives the `Move`.
    The points are those of the batch's `Timelines`: trade after trade, each from `starts[trade]`.
    """

    move: Stages
    table: Array  # scenarios x points x the process's own numbers
    log_discount: Array  # scenarios x points
    starts: Indices


class Payoff(NamedTuple):
    """`advance(state, step, terms)` takes one `Step`, and returns the position that it ends at and the new state.

    `start` is the first state, a NamedTuple of floats. `terms` and `date` are the NamedTuple classes of a trade's
    numbers and of each date's. All three, and `advance`, are defined at the top level of a module.
    """

    advance: Callable[[Any, Step, Any], tuple[Lanes, Any]]
    start: Any
    terms: Any
    date: Any


class Pass(NamedTuple):
    """One run of a trade's payoff along a process's paths."""

    process: Process
    payoff: Payoff
    terms: Any  # a `payoff.terms`, of numbers or arrays by scenario
    dates: Any  # a `payoff.date`, of arrays by date or of dates x scenarios
    sums: Mapping[str, int]  # the quantity to which each of these fields of the last state is added


def path_design(
    grid: TimeGrid, *, importance: Array | float = 1.0, widths: tuple[float, ...] = (), has_uniform: bool = False
) -> Design:
    """The draws for a grid. Steps of greater `importance` get more of the best Sobol dimensions."""
    clock = grid.lengths * importance
    return Design((clock / clock.sum()).tobytes(), 1 + has_uniform, widths)


def path_sampler(
    trade: int, grid: TimeGrid, design: Design, passes: Sequence[Pass], read: int | None = None
) -> Sampler:
    """The sampler that runs all of a trade's passes on the same draws, in the first `read` scenarios or in all."""
    steps, calls = np.column_stack([np.sqrt(np.frombuffer(design.clock)), grid.progress == 1.0]), []
    for process, payoff, terms, dates, sums in passes:
        cases = len(process.table)
        by_case, by_date = np.empty((cases, len(terms))), np.empty((cases, grid.date[-1] + 1, len(dates)))
        for table, columns in ((by_case, terms), (by_date, dates)):
            for number, column in enumerate(columns):
                table[..., number] = np.transpose(column)
        into = np.array([sums.get(name, -1) for name in (*payoff.start._fields, WEIGHT)], np.intp)
        market = process.table, process.log_discount, int(process.starts[trade])
        space = aligned(POINTS_AT_ONCE, STATE + len(payoff.start), LANES)
        calls.append((_kernel(process.move, payoff), (steps, grid.date, by_case[:read], by_date, into, *market, space)))

    def add(sums: Array, draws: SobolPaths) -> None:
        for run, tables in calls:
            run(sums, draws.normals, draws.uniforms[:, -1].copy(), draws.weights, *tables)

    return Sampler(design, add)


@cache
def _kernel(move: Stages, payoff: Payoff) -> Callable[..., None]:
    """The compiled loop for one process and one payoff."""
    simulate = traced(update_wrapper(partial(_simulate, move, payoff), _simulate))

    def run(
        sums: Array, normals: Array, uniforms: Array, weights: Array, steps: Array, date_of: Indices, terms: Array,
        dates: Array, into: Indices, table: Array, log_discount: Array, first: int, space: Array,
    ) -> None:  # fmt: skip
        for case in range(len(terms)):
            for start in range(0, len(normals), POINTS_AT_ONCE):
                simulate(sums, normals, uniforms, weights, steps, date_of, terms, dates, into, table, log_discount,
                         first, space, case, start, min(POINTS_AT_ONCE, len(normals) - start))  # fmt: skip

    run.__qualname__ = (
        f"{payoff.advance.__module__}.{payoff.advance.__name__}.{move[-1].__name__}"  # names its cache file
    )
    return kernel(run, move[-1].__module__, payoff.advance.__module__, payoff.terms.__module__, payoff.date.__module__)


def _simulate(
    move: Stages, payoff: Payoff, sums: KernelArray, normals: KernelArray, uniforms: KernelArray,
    weights: KernelArray, steps: KernelArray, date_of: KernelArray, terms: KernelArray, dates: KernelArray,
    into: KernelArray, table: KernelArray, log_discount: KernelArray, first: Any, space: KernelArray, case: Any,
    start: Any, points: Any,
) -> None:  # fmt: skip
    """Add the weighted last states of some points' paths to `sums`. The lanes are the scrambles of one Sobol point.

    A step is one long chain of operations. So the points take each stage of it in turn, which lets the processor
    overlap them, and `space` holds them in between.
    """
    count, fields = row_count(steps), range(len(payoff.start))
    its_terms = payoff.terms._make(terms[case, number] for number in range(len(payoff.terms._fields)))
    with each_index(points) as path:
        for row, number in zip((POSITION, *(STATE + field for field in fields)), (0.0, *payoff.start), strict=True):
            space[path, row] = number
    with each_index(count) as at:
        parts: list[Lanes] = []
        for stage in move:
            with each_index(points) as path:
                found = stage(table, case, first + at, *(space[path, row] for row in range(max(len(parts), 1))))
                parts = [lanes for lanes in found if lanes is not None]
                for row, lanes in enumerate(parts[1:], 1):
                    space[path, row] = lanes
        date = payoff.date._make(dates[case, date_of.item(at), n] for n in range(len(payoff.date._fields)))
        discounts = log_discount[case, first + at], log_discount[case, first + at + 1]
        with each_index(points) as path:
            z = normals[start + path, at] + steps[at, ROOT] * normals[start + path, count + 1]
            its_move = Move(*(space[path, row] for row in range(len(parts))))
            step = Step(its_move, z, uniforms[start + path], discounts, date, steps[at, ARRIVES] > 0.0)
            state = payoff.start._make(space[path, STATE + field] for field in fields)
            space[path, POSITION], after = payoff.advance(state, step, its_terms)
            for field in fields:
                space[path, STATE + field] = after[field]
    with each_index(points) as path:
        for number, amount in enumerate((*(space[path, STATE + field] for field in fields), 1.0)):
            with if_any(into.item(number) >= 0.0):
                sums[into.item(number), case] += weights[start + path] * amount
