"""Value each group of trades under scenarios of its own, in one revaluation.

Greeks move one underlying at a time, by steps that differ from trade to trade. A `revalue` for each group would
spend its time on setting up. So the groups' states are stacked into one, and each group gets a copy of its slices.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from risk.book import Book, ModelGroup
from risk.codes import combined, stable_order
from risk.kernel.arrays import Array, Indices
from risk.market.grid import Entries, Grid
from risk.market.scenario_set import ScenarioSet
from risk.pricing.slices import QUANTITIES
from risk.valuation.tasks import MarketLike

BY_SLICE = "years", "delivery_years", "spot_years", "has_carry", "is_normal", "has_smile", "atm_shift"


class Cases(NamedTuple):
    """Priced trades, which may repeat, and sets (runs) of scenarios end to end. `run_of` gives each trade its set."""

    trades: Indices
    scenarios: ScenarioSet
    run_of: Indices


class Stack(NamedTuple):
    """The three arguments of `revalue`. The book has the trades of the cases, in their order."""

    book: Book
    market: "StackedMarket"
    scenarios: ScenarioSet


def stacked(book: Book, market: MarketLike, all_cases: Iterable[Cases], labels: pd.Index) -> Stack:
    """Stack these cases, each of whose runs has one scenario for each label."""
    grid, count, first_run = book.grid, len(labels), 0
    trades, runs, keys, states = [], [], [], []
    for cases in all_cases:
        factors = book.take(np.unique(cases.trades)).factors
        rows, state = market.filled_rows(factors), market.compact_state(cases.scenarios.and_unchanged(), factors)
        is_used, own_runs = state.any(axis=1), len(cases.scenarios) // count
        columns = np.column_stack([np.arange(own_runs * count).reshape(own_runs, count), np.full(own_runs, -1)])
        states.append(state[is_used][:, columns].swapaxes(0, 1).reshape(-1, count + 1))
        keys.append(((first_run + np.arange(own_runs))[:, None] * grid.state_rows + rows[is_used]).ravel())
        trades.append(cases.trades)
        runs.append(first_run + cases.run_of)
        first_run += own_runs
    numbers = ScenarioSet(["column"], ["absolute"], np.arange(count, dtype=float)[None], labels)
    stacked_book = _stacked_book(book, *map(np.concatenate, (trades, runs, keys)))
    return Stack(stacked_book, StackedMarket(np.vstack(states), market), numbers)


@dataclass(frozen=True, eq=False)
class StackedMarket:
    """A precomputed state. A scenario's one shock is the number of its column; the last column is today's."""

    columns: Array
    base: MarketLike

    @property
    def sticky_strike(self) -> bool:
        return self.base.sticky_strike

    @property
    def with_other_smile(self) -> "StackedMarket":
        return replace(self, base=self.base.with_other_smile)

    def filled_rows(self, names: Sequence[str]) -> Indices:
        return np.arange(len(self.columns))

    def compact_state(self, scenarios: ScenarioSet, names: Sequence[str], out: Array | None = None) -> Array:
        numbers = scenarios.shocks[0].astype(np.intp) if len(scenarios.factors) else np.full(len(scenarios), -1)
        return self.columns.take(numbers, axis=1, out=out)

    def bumps(self, underlying: str, **sizes: object) -> ScenarioSet:
        raise TypeError("a stacked market has only the scenarios that it was made with")


@dataclass(eq=False, kw_only=True)
class StackedGrid(Grid):
    """Copies of the slices of `base`, which read their own run's rows of the stacked state."""

    base: Grid
    origin: Indices  # each slice's number in `base`
    run: Indices
    keys: Indices  # of each stacked row: its run x the base's rows + its row there. A row of zeros is left out

    def entries(self, slices: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        raise TypeError("a stacked grid takes whole matrices from its base")

    def matrix(self, roll_days: float = 0.0) -> sparse.csr_array:
        if roll_days not in self._matrices:
            rows = (QUANTITIES * self.origin[:, None] + np.arange(QUANTITIES)).ravel()
            self._matrices[roll_days] = self._restacked(self.base.matrix(roll_days)[rows], self.run)
        return self._matrices[roll_days]

    def path_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        return self._restacked(self.base.path_matrix(self.origin[slices], years, roll_days), self.run[slices])

    def smile_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        return self._restacked(self.base.smile_matrix(self.origin[slices], years, roll_days), self.run[slices])

    def surfaces(self, slices: Indices) -> Indices:
        return combined([self.base.surfaces(self.origin[slices]), self.run[slices]])

    def pillars(self, one_slice: int) -> Array:
        return self.base.pillars(self.origin[one_slice])

    def factors(self, slices: Indices) -> list[str]:
        return []

    def underlying(self, slices: Indices) -> NDArray[np.str_]:
        return self.base.underlying(self.origin[slices])

    def _restacked(self, matrix: sparse.csr_array, runs: Indices) -> sparse.csr_array:
        wanted = (runs * self.base.state_rows).repeat(np.diff(matrix.indptr[::QUANTITIES])) + matrix.indices
        columns = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
        weights = np.where(self.keys[columns] == wanted, matrix.data, 0.0)
        found = sparse.csr_array((weights, columns, matrix.indptr.copy()), (matrix.shape[0], self.state_rows))
        found.eliminate_zeros()
        return found


def _stacked_book(book: Book, trades: Indices, runs: Indices, keys: Indices) -> Book:
    base, model_groups = book.grid, []
    own, read = runs * len(base) + book.slice_of[trades], []
    for group in book.model_groups:
        place = np.full(len(book), -1)
        place[group.trades] = np.arange(len(group.trades))
        members = np.flatnonzero(place[trades] >= 0)
        if len(members := members[stable_order(own[members])]):
            terms = dict(group.take(place[trades[members]]).terms)
            if "reads" in terms:
                terms["reads"] = runs[members, None] * len(base) + terms["reads"]
                read.append(terms["reads"].ravel())
            model_groups.append((group.model, members, terms))
    slices = np.unique(np.concatenate([own, *read]))
    for *_, terms in model_groups:
        if "reads" in terms:
            terms["reads"] = np.searchsorted(slices, terms["reads"])
    run, origin = np.divmod(slices, len(base))
    grid = StackedGrid(
        base=base, origin=origin, run=run, keys=keys, state_rows=len(keys),
        subject=pd.factorize(run * (base.subject.max() + 1) + base.subject[origin])[0],
        **{name: getattr(base, name)[origin] for name in BY_SLICE},
    )  # fmt: skip
    return replace(
        book,
        grid=grid,
        model_groups=[ModelGroup(*group) for group in model_groups],
        slice_of=np.searchsorted(slices, own),
        detail_rows=book.table_rows[trades],
        ticket_of=None,
        **{name: getattr(book, name)[trades] for name in ("leaf_of", "quantity", "low_edge", "high_edge")},
    )
