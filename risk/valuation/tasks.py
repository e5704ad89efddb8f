"""A revaluation cut into tasks for threads or workers, and how one task is valued."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.kernel.pointers import aligned_zeros
from risk.market.dates import DAYS_A_YEAR
from risk.market.grid import Grid
from risk.market.kinds import ShockKind
from risk.market.scenario_set import ScenarioSet
from risk.pricing.models import Formula, Model, Path, Routine
from risk.pricing.slices import QUANTITIES, Linear, Slice, make_slice
from risk.valuation import slice_engine

# Sums run in an order that these sizes fix, so the number of threads or workers cannot change a result.
TRADES_A_TASK = 4096
VALUATIONS_A_TASK = 8_000_000
FEWEST_SCENARIOS_A_TASK = 512
ROUTINE_COST = 2000  # roughly, in valuations by formula


class MarketLike(Protocol):
    """What valuation needs of a market: a `Market`, the calculator's own quotes, or a stack of states."""

    @property
    def sticky_strike(self) -> bool: ...
    @property
    def with_other_smile(self) -> "MarketLike": ...

    def filled_rows(self, names: Sequence[str]) -> Indices:
        """The rows of the state that these risk factors fill, in order."""

    def compact_state(self, scenarios: ScenarioSet, names: Sequence[str], out: Array | None = None) -> Array:
        """Only those rows, with a column for each scenario. So a small book is quick on a wide market."""

    def bumps(
        self,
        underlying: str,
        *,
        spot: Array | float = ...,
        vol: Array | float = ...,
        domestic: Array | float = ...,
        foreign: Array | float = ...,
        spot_kind: ShockKind = ...,
    ) -> ScenarioSet: ...


class Task(NamedTuple):
    """Some trades of one model, in some of a round's scenarios. It holds all that it needs of the book."""

    model: Model
    trades: Indices
    terms: Mapping[str, np.ndarray]
    slices: Indices
    quantity: Array
    groups: Indices  # each trade's place in `rows`
    rows: Indices  # of the result
    scenarios: slice
    mix: Array | None = None  # weights, figures x scenarios: return weighted sums of P&L against the last scenario
    mix_rows: Indices | None = None  # figures x `rows`, if each group has rows of `mix` of its own

    @property
    def cost(self) -> int:
        valuations = len(self.trades) * (self.scenarios.stop - self.scenarios.start)
        return valuations if _formula(self.model) else ROUTINE_COST * valuations


# Each round's scenarios, which are made only when their turn comes, and its tasks.
Rounds = Sequence[tuple[Callable[[], ScenarioSet], list[Task]]]


def _formula(model: Model) -> Formula | None:
    return model if isinstance(model, Formula) else model.formula


def tasks_of(
    book: Book, groups: Indices, scenarios: int, most: int | None = None, *, whole: bool = False
) -> Iterator[Task]:
    """Cut a revaluation into tasks.

    With `whole`, a few trades' scenarios stay in one task, for callers that have other work to run in parallel.
    """
    most = most or TRADES_A_TASK
    for model_group in book.model_groups:
        model = model_group.model
        size = most if isinstance(model, Formula) or model.formula else model.trades_a_task
        for first in range(0, len(model_group.trades), size):
            part = model_group.take(slice(first, first + size))
            places, rows = pd.factorize(groups[part.trades])
            own = book.slice_of[part.trades], book.quantity[part.trades], places, rows
            span = slice_engine.BLOCK
            span = span if span * len(part.trades) <= VALUATIONS_A_TASK else span // 2
            span = scenarios if whole and scenarios * len(part.trades) <= 2 * VALUATIONS_A_TASK else span
            span = span if _formula(model) else FEWEST_SCENARIOS_A_TASK
            for start in range(0, scenarios, span):
                yield Task(model, part.trades, part.terms, *own, slice(start, min(start + span, scenarios)))


def _todays_state(grid: Grid, factors: Sequence[str], market: MarketLike) -> Array:
    """The whole state with no shock, as one column."""
    state = np.zeros((grid.state_rows, 1))
    state[market.filled_rows(factors)] = market.compact_state(ScenarioSet.unchanged(), factors)
    return state


def on_todays_levels(grid: Grid, factors: Sequence[str], market: MarketLike, roll_days: float) -> Linear:
    """Each slice's log spot, carry, log discount factor, variance and smile terms with no shock."""
    state = _todays_state(grid, factors, market)[:, 0]
    return Linear(*(grid.matrix(roll_days) @ state).reshape(-1, QUANTITIES).T)


@dataclass(frozen=True)
class Round:
    """The market's state in one block of scenarios, shared by all tasks on that block."""

    grid: Grid
    state: Array  # with a spare row and columns
    place_of: Indices  # by row of the grid's state: its row here, or the spare one
    anchor: Array  # by slice: the log forward that the smile sticks to, or NaN if it follows each scenario's
    roll_days: float
    local: bool
    sticky_state: Array | None = None  # today's, if the smile sticks to today's forwards

    @classmethod
    def of(cls, grid: Grid, factors: Sequence[str], market: MarketLike, scenarios: ScenarioSet, local: bool) -> "Round":
        grid.terms(scenarios.roll_days)  # built here once, not by each thread
        anchor, sticky_state = np.full(len(grid), np.nan), None
        if market.sticky_strike:
            sticky_state = _todays_state(grid, factors, market)
            today = on_todays_levels(grid, factors, market, scenarios.roll_days)
            anchor = today.log_spot + today.carry
        rows = market.filled_rows(factors)
        state, place_of = slice_engine.empty_state(len(rows), len(scenarios)), np.full(grid.state_rows, len(rows))
        place_of[rows] = np.arange(len(rows))
        market.compact_state(scenarios, factors, state[:-1, : len(scenarios)])
        return cls(grid, state, place_of, anchor, scenarios.roll_days, local, sticky_state)

    def batch(self, task: Task) -> "RoutineBatch":
        return RoutineBatch(self, task.terms, task.slices, task.scenarios)

    def run(self, task: Task) -> tuple[Indices, Array]:
        """The groups that the task's trades belong to, and their sums."""
        rows, sums = self._sums(task)
        if task.mix is None:
            return rows, sums
        changes = sums[:, :-1] - sums[:, -1:]
        if task.mix_rows is None:
            return rows, np.einsum("gs,fs->gf", changes, task.mix)
        return rows, np.column_stack([np.einsum("gs,gs->g", changes, task.mix[own]) for own in task.mix_rows])

    def _sums(self, task: Task) -> tuple[Indices, Array]:
        groups, rows = task.groups, task.rows
        if formula := _formula(task.model):
            terms = np.column_stack([task.terms[name] for name in formula.terms._fields])
            sums = aligned_zeros(len(rows), slice_engine.padded_width(task.scenarios))
            self.drive(
                slice_engine.accumulator(formula), task.scenarios, task.slices, terms, task.quantity, groups, sums
            )
            return rows, sums[:, : task.scenarios.stop - task.scenarios.start]
        assert isinstance(task.model, Routine)
        count, most = task.scenarios.stop - task.scenarios.start, task.model.values_at_once
        size, values = max(most // count, 1) if most else len(groups), np.empty((len(groups), count))
        for lot in (slice(first, first + size) for first in range(0, len(groups), size)):
            own = {name: column[lot] for name, column in task.terms.items()}
            batch = RoutineBatch(self, own, task.slices[lot], task.scenarios)
            values[lot] = task.model.value(batch)[0] * task.quantity[lot, None]
            if not self.local:
                values[lot] *= batch.fields[slice_engine.FX_ROW]
        if len(rows) == len(groups):
            return rows, values
        order = np.argsort(groups, kind="stable")
        return rows, np.add.reduceat(values[order], np.searchsorted(groups[order], np.arange(len(rows))))

    def drive(self, kernel: Callable[..., None], scenarios: slice, *trades: np.ndarray) -> None:
        """Call the slice engine's kernel on this round's state, for these trades."""
        grid = self.grid
        kernel(
            self.state, self.place_of, scenarios.start, *grid.terms(self.roll_days), grid.subject, grid.is_normal,
            grid.has_smile, grid.atm_shift, self.anchor, self.local, *trades,
        )  # fmt: skip


@dataclass
class RoutineBatch:
    """The `Batch` of trades and scenarios that a simulation or a solver is given."""

    round: Round
    terms: Mapping[str, np.ndarray]
    slices: Indices
    scenarios: slice

    @property
    def elapsed(self) -> float:
        return self.round.roll_days / DAYS_A_YEAR

    @cached_property
    def years(self) -> Array:
        return self.round.grid.rolled(self.slices, self.round.roll_days)[0]

    @property
    def spot_years(self) -> Array:
        return self.round.grid.spot_years[self.slices]

    @cached_property
    def fields(self) -> Array:
        """The fields of each trade's slice, then its rate to the reporting currency, each as trades x scenarios."""
        count = len(self.slices)
        rows = np.empty(((slice_engine.FX_ROW + 1) * count, slice_engine.padded_width(self.scenarios)))
        apart = np.full((count, 1), float(count * rows.shape[1]))
        self.round.drive(
            slice_engine.copier(), self.scenarios, self.slices, apart, np.ones(count), np.arange(count), rows
        )
        used = rows[:, : self.scenarios.stop - self.scenarios.start]
        return np.ascontiguousarray(used).reshape(slice_engine.FX_ROW + 1, count, -1)

    @cached_property
    def market(self) -> Slice:
        return Slice(*self.fields[: slice_engine.FX_ROW])

    @cached_property
    def scenarios_read(self) -> Indices:
        first, count = self.scenarios.start, self.market.log_forward.shape[1]
        return np.clip(self.terms.get("scenarios_read", np.full(len(self.slices), first + count)) - first, 0, count)

    def _of_state(self, matrix: sparse.csr_array) -> Array:
        """The matrix times the state in these scenarios, of which only the rows that it reads are copied."""
        is_read = np.zeros(matrix.shape[1], bool)
        is_read[matrix.indices] = True
        rows, places = np.flatnonzero(is_read), np.cumsum(is_read, dtype=matrix.indices.dtype) - 1
        narrow = sparse.csr_array((matrix.data, places[matrix.indices], matrix.indptr), (matrix.shape[0], len(rows)))
        return narrow @ self.round.state[self.round.place_of[rows], self.scenarios]

    def of_slices(self, slices: Indices) -> Slice:
        return RoutineBatch(self.round, {}, slices, self.scenarios).market

    def along(self, trades: Indices, years: Array) -> Path:
        row, matrix = self.round.grid.path(self.slices[trades], years, self.round.roll_days)
        return Path(row, *self._of_state(matrix).reshape(3, -1, self.scenarios.stop - self.scenarios.start))

    def smiles(self, trades: Indices, years: Array) -> Slice:
        grid, slices = self.round.grid, self.slices[trades]
        matrix = grid.smile_matrix(slices, years, self.round.roll_days)
        given = self._moved(trades, _by_quantity(self._of_state(matrix)))
        centred = given if self.round.sticky_state is None else _by_quantity(matrix @ self.round.sticky_state)
        with np.errstate(over="ignore"):
            return make_slice(given, centred.log_spot + centred.carry, grid.atm_shift[slices, None], np.False_)

    def _moved(self, trades: Indices, given: Linear) -> Linear:
        """A hook for subclasses that shift each trade's market by its own amounts."""
        return given

    def pillars(self, trade: int) -> Array:
        return self.round.grid.pillars(self.slices[trade])

    @property
    def surfaces(self) -> Indices:
        return self.round.grid.surfaces(self.slices)


def _by_quantity(rows: Array) -> Linear:
    return Linear(*rows.reshape(-1, QUANTITIES, rows.shape[1]).swapaxes(0, 1))
