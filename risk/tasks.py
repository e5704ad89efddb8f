"""A revaluation cut into tasks, and how one task is done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from risk.book import Book
from risk.market.dates import DAYS_A_YEAR
from risk.market.grid import Grid, Positions
from risk.pricing import engine
from risk.pricing.jets import Array
from risk.pricing.models import Formula, Model, Path
from risk.pricing.pointers import LANES, aligned_zeros
from risk.pricing.slices import LOG_FX, QUANTITIES, Linear, Slice, make_slice
from risk.scenario_set import ScenarioSet

# Sums run in an order that these sizes fix, so the number of threads or workers cannot change a result.
TRADES_A_TASK = 4096
VALUATIONS_A_TASK = 4_000_000
ROUTINE_COST = 2000  # roughly, in valuations by formula


class Levels(Protocol):
    """A `Market`, or the calculator's stand-in for one."""

    @property
    def sticky_strike(self) -> bool: ...
    def state(self, scenarios: ScenarioSet, names: Any, out: Array | None = None) -> Array: ...
    def bumps(self, underlying: str, *, spot: Any = ..., vol: Any = ...) -> ScenarioSet: ...


class Task(NamedTuple):
    """Some trades of one model, in some of a round's scenarios. It holds all that it needs of the book."""

    model: Model
    trades: Positions
    terms: Any
    slices: Positions
    quantity: Array
    groups: Positions
    scenarios: slice

    @property
    def cost(self) -> int:
        valuations = len(self.trades) * (self.scenarios.stop - self.scenarios.start)
        return valuations if isinstance(self.model, Formula) else ROUTINE_COST * valuations


def tasks_of(book: Book, groups: Positions, scenarios: int) -> Iterator[Task]:
    for leg in book.legs:
        size = TRADES_A_TASK if isinstance(leg.model, Formula) else leg.model.trades_a_task
        for first in range(0, len(leg.trades), size):
            part = leg.take(slice(first, first + size))
            own = book.slice_of[part.trades], book.quantity[part.trades], groups[part.trades]
            blocks = min(VALUATIONS_A_TASK // (engine.BLOCK * len(part.trades)) + 1, 4)
            span = engine.BLOCK * (blocks if isinstance(leg.model, Formula) else 1)
            for start in range(0, scenarios, span):
                yield Task(leg.model, part.trades, part.terms, *own, slice(start, min(start + span, scenarios)))


def on_todays_levels(grid: Grid, factors: Sequence[str], market: Levels, roll_days: float) -> Linear:
    state = market.state(ScenarioSet.unchanged(), factors)[:, 0]
    return Linear(*(grid.matrix(roll_days) @ state).reshape(-1, QUANTITIES).T)


@dataclass(frozen=True)
class Round:
    """The market in a run of scenarios, which all tasks on them share."""

    grid: Grid
    padded_state: Array
    scenarios: int
    anchor: Array  # by slice: the log forward that the smile sticks to, or NaN if it follows each scenario's
    roll_days: float
    local: bool

    @classmethod
    def of(cls, grid: Grid, factors: Sequence[str], market: Levels, scenarios: ScenarioSet, local: bool) -> "Round":
        grid.matrix(scenarios.roll_days)  # built here once, not by each thread
        anchor = np.full(len(grid), np.nan)
        if market.sticky_strike:
            today = on_todays_levels(grid, factors, market, scenarios.roll_days)
            anchor = today.log_spot + today.carry
        padded = engine.empty_state(grid.state_rows, len(scenarios))
        market.state(scenarios, factors, padded[:, : len(scenarios)])
        return cls(grid, padded, len(scenarios), anchor, scenarios.roll_days, local)

    @cached_property
    def state(self) -> Array:
        return self.padded_state[:, : self.scenarios].copy()

    def batch(self, task: Task) -> "RoutineBatch":
        return RoutineBatch(self, task.terms, task.slices, self.state[:, task.scenarios])

    def run(self, task: Task) -> tuple[Positions, Array]:
        """The groups that the task's trades belong to, and their sums."""
        rows, groups = np.unique(task.groups, return_inverse=True)
        grid, start, stop = self.grid, task.scenarios.start, task.scenarios.stop
        sums = aligned_zeros(len(rows), -(-(stop - start) // LANES) * LANES)
        if isinstance(task.model, Formula):
            terms = np.column_stack([task.terms[name] for name in task.model.terms._fields])
            matrix = grid.matrix(self.roll_days)
            engine.accumulator(task.model)(
                self.padded_state, start, matrix.indptr, matrix.indices, matrix.data, grid.subject, grid.is_normal,
                grid.has_smile, grid.atm_shift, self.anchor, self.local, task.slices, terms, task.quantity, groups,
                sums,
            )  # fmt: skip
        else:
            batch = self.batch(task)
            values = task.model.value(batch)[0] * task.quantity[:, None]
            np.add.at(sums[:, : stop - start], groups, values if self.local else values * np.exp(batch.given[LOG_FX]))
        return rows, sums[:, : stop - start]


@dataclass
class RoutineBatch:
    """The `Batch` that routines are given."""

    round: Round
    terms: Any
    slices: Positions
    state: Array

    @property
    def elapsed(self) -> float:
        return self.round.roll_days / DAYS_A_YEAR

    @cached_property
    def years(self) -> Array:
        return self.round.grid.rolled(self.slices, self.round.roll_days)[0]

    @cached_property
    def given(self) -> Linear:
        rows = (QUANTITIES * self.slices[:, None] + np.arange(QUANTITIES)).ravel()
        return self._quantities(self.round.grid.matrix(self.round.roll_days)[rows])

    @cached_property
    def market(self) -> Slice:
        grid, anchor = self.round.grid, self.round.anchor[self.slices, None]
        anchor = np.where(np.isnan(anchor), self.given.log_spot + self.given.carry, anchor)
        with np.errstate(over="ignore"):
            return make_slice(self.given, anchor, grid.atm_shift[self.slices, None], grid.is_normal[self.slices, None])

    def along(self, trades: Positions, years: Array) -> Path:
        points, row = np.unique(self.slices[trades] + 1j * years, return_inverse=True)
        matrix = self.round.grid.path_matrix(points.real.astype(np.intp), points.imag.copy(), self.round.roll_days)
        given = self._quantities(matrix)
        tables = given.log_spot + given.carry, given.variance, given.log_discount
        return Path(row, *map(np.ascontiguousarray, tables))

    def _quantities(self, matrix: Any) -> Linear:
        return Linear(*(matrix @ self.state).reshape(-1, QUANTITIES, self.state.shape[1]).swapaxes(0, 1))
