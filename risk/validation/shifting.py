"""Give each trade a spot or a vol of its own, so that one revaluation can imply them from a vendor's values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from risk.book import Book, ModelGroup
from risk.kernel.arrays import Array, Indices
from risk.market.factors import factor
from risk.market.grid import Entries, MarketGrid
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.pricing.slices import LOG_FX, LOG_SPOT, VARIANCE
from risk.validation.repricing import on_new_grid

VOL_NODE = 0.1  # of the ATM vols: the spacing of the three markets between which a trade's own vol is interpolated


@dataclass(eq=False, kw_only=True)
class ShiftedGrid(MarketGrid):
    """One slice for each trade, with a spot and a vol of its own. It reads the state of a `ShiftedMarket`."""

    unshifted: MarketGrid
    log_spot: Array  # added to the log of spot, or to a price that may be negative
    log_fx: Array
    vol_nodes: Array  # the shift of the ATM vols, in nodes

    def entries(self, slices: Indices, years: Array, forward_years: Array, discount_years: Array) -> Entries:
        size, x = self.unshifted.state_rows, self.vol_nodes[slices]
        lagrange = 1 - x * x, 0.5 * x * (x + 1), 0.5 * x * (x - 1)  # exact for the variance, which is quadratic
        for quantity, where, rows, weights in self.unshifted.entries(slices, years, forward_years, discount_years):
            if quantity < VARIANCE or not x.any():
                yield quantity, where, rows, weights
            else:
                yield from ((quantity, where, rows + n * size, weights * lagrange[n][where]) for n in range(3))
        yield LOG_SPOT, np.arange(len(slices)), 3 * size, self.log_spot[slices]
        yield LOG_FX, np.arange(len(slices)), 3 * size, self.log_fx[slices]

    def path_matrix(self, slices: Indices, years: Array, roll_days: float) -> sparse.csr_array:
        return type(self.unshifted).path_matrix(self, slices, years, roll_days)

    def pillars(self, one_slice: int) -> Array:
        return self.unshifted.pillars(one_slice)

    def factors(self, slices: Indices) -> list[str]:
        return self.unshifted.factors(slices)

    def underlying(self, slices: Indices) -> NDArray[np.str_]:
        return self.unshifted.underlying(slices)


@dataclass(frozen=True, eq=False)
class ShiftedMarket(Market):
    """A market whose state stacks today's, the same with ATM vols a step higher and lower, and a row of ones."""

    nodes: Sequence[Market] = ()

    def filled_rows(self, names: Sequence[str]) -> Indices:
        rows, size = super().filled_rows(names), self.layout.state.rows
        return np.concatenate([rows, rows + size, rows + 2 * size, [3 * size]])

    def compact_state(self, scenarios: ScenarioSet, names: Sequence[str], out: Array | None = None) -> Array:
        states = [node.compact_state(scenarios, names) for node in self.nodes]
        return np.concatenate([*states * (3 // len(states)), np.ones((1, len(scenarios)))], out=out)


class Shifter:
    """A book of priced trades in which each can be given its own spot, or its own parallel shift of the ATM vols."""

    def __init__(self, book: Book, market: Market, what: Literal["spot", "vol"]) -> None:
        grid, self.what = book.grid, what
        assert isinstance(grid, MarketGrid)
        self.order = np.argsort(book.slice_of, kind="stable")
        reads_others = any("reads" in group.terms for group in book.model_groups)
        others = book.slices_read[: None if reads_others else 0]  # never shifted
        slices, slice_of = np.append(book.slice_of[self.order], others), np.argsort(self.order)
        self.grid = type(grid).of(
            grid.layout, grid.wirings, grid.subject[slices], grid.years[slices], grid.delivery_years[slices]
        )
        model_groups: list[ModelGroup] = [group.take(np.argsort(slice_of[group.trades])) for group in book.model_groups]
        self.book = replace(
            book, slice_of=slice_of, model_groups=on_new_grid(model_groups, others, len(book), slice_of)
        )
        vols = market.levels[[name for name in book.factors if factor(name).is_atm_vol]]
        subjects = pd.Index([factor(name).subject for name in vols.index])
        nodes = VOL_NODE * vols.groupby(subjects).min()
        steps = nodes[subjects].to_numpy()
        moved = [market.with_levels(vols + side * steps) for side in (1, -1)] if what == "vol" else []
        self.market = ShiftedMarket(market.layout, market.numbers, market.sticky_strike, [market, *moved])
        self._node = np.array([nodes.get(w.surface.subject, 1.0) if w.surface else 1.0 for w in grid.wirings])
        self.node = self._node[grid.subject[book.slice_of]]
        self._is_base = np.array([w.subject.underlying[:3] == grid.layout.currency != w.quote for w in grid.wirings])

    def shifted(self, shifts: Array) -> Book:
        """The book with each trade's own shift. A base that is the reporting currency converts at the shifted spot."""
        grid, by_slice = self.grid, np.pad(shifts[self.order], (0, len(self.grid) - len(shifts)))
        spot, vol = by_slice * (self.what == "spot"), by_slice * (self.what == "vol")
        same: dict[str, Any] = {f.name: getattr(grid, f.name) for f in fields(grid) if f.init}
        same |= {"subject": np.arange(len(grid)), "state_rows": 3 * grid.state_rows + 1}
        shifted = ShiftedGrid(
            **same,
            unshifted=grid,
            log_spot=spot,
            log_fx=-spot * self._is_base[grid.subject],
            vol_nodes=vol / self._node[grid.subject],
        )
        return replace(self.book, grid=shifted)
