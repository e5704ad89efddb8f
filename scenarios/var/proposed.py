"""What-if VaR and ES: the proposed trades' P&L in the run's own scenarios is added to the stored vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import Book
from risk.kernel.arrays import Array
from risk.market.history import History
from risk.market.scenario_set import ScenarioSet
from scenarios.var.methods import Forecaster, VarPlan, daily_moves, each_pnl, market_moves, scenario_pnl, stressed_key
from scenarios.var.settings import VarSettings
from scenarios.var.tables import var_table


class _Planned(NamedTuple):
    plans: list[VarPlan]
    pnls: list[Array]  # the book's, for each plan: scenarios x nodes


@dataclass(eq=False)
class WhatIfVar:
    """A book's scenarios and its P&L in them, from the `stored` table `pnl`, kept for one proposal after another."""

    stored: pd.DataFrame
    book: Book
    priceable: Callable[[], Book]
    history: History
    settings: VarSettings

    def with_trades(self, trades: Book) -> tuple[pd.DataFrame, list[str]]:
        """The rows of the table `var` for the books that hold the trades, and the methods that repriced `book`.

        The parametric ones do, as no vectors are stored for them. A book that was there keeps its stressed window.
        """
        plans, pnls = self._planned_for(trades)
        nodes, held = trades.tree.nodes, self._nodes.get_indexer(trades.tree.nodes)
        added = each_pnl(plans, lambda plan: scenario_pnl(trades, self.history.today, plan.scenarios))
        after = [np.where(held >= 0, pnl[:, held], 0.0) + more for pnl, more in zip(pnls, added, strict=True)]
        repriced = [plan.method for plan in plans if (plan.method, plan.scenarios.horizon) not in self._vectors]
        return var_table(plans, after, nodes, self.settings), list(dict.fromkeys(repriced))

    def _planned_for(self, trades: Book) -> _Planned:
        """The book's own plans serve unless the trades bring a factor, or a book that needs a stressed window."""
        brings_factors = not self._factors.issuperset(trades.factors)
        needs_window = self._stressed_starts and not set(trades.tree.nodes).issubset(self.book.tree.nodes)
        if not brings_factors and not needs_window:
            return self._own
        daily = self._daily(trades.factors)
        alone = Forecaster(trades, self.history.today, daily, self.settings)
        starts = {days: alone.stressed_starts(days) | held for days, held in self._stressed_starts.items()}
        return self._planned(daily, starts)

    @cached_property
    def _own(self) -> _Planned:
        return self._planned(self._daily([]), self._stressed_starts)

    def _planned(self, daily: ScenarioSet, starts: dict[int, dict[str, str]]) -> _Planned:
        fitted = {stressed_key(days): by_book for days, by_book in starts.items()}
        plans = Forecaster(self.book, self.history.today, daily, self.settings, fitted, self._whole_market).plans()
        return _Planned(plans, each_pnl(plans, self._pnl))

    def _daily(self, more: Sequence[str]) -> ScenarioSet:
        factors = sorted(self._factors.union(more), key=self.history.layout.position.__getitem__)
        return daily_moves(self.history, factors, self.settings)

    def _pnl(self, plan: VarPlan) -> Array:
        rows, nodes = self._vectors.get((plan.method, plan.scenarios.horizon)), self.book.tree.nodes
        if rows is None:
            return scenario_pnl(self.priceable(), self.history.today, plan.scenarios)
        pnl = np.zeros((len(nodes), len(plan.scenarios)))
        for row, name, vector in zip(pnl, nodes, np.split(rows["pnl"].to_numpy(), len(pnl)), strict=True):
            row[plan.rows(name)] = vector
        return pnl.T

    @cached_property
    def _vectors(self) -> dict[tuple, pd.DataFrame]:
        return dict(iter(self.stored.groupby(["method", "horizon"])))

    @cached_property
    def _stressed_starts(self) -> dict[int, dict[str, str]]:
        """By horizon, the first scenario of each book's stored window."""
        return {
            days: rows.drop_duplicates("book").set_index("book")["scenario"].to_dict()
            for (method, days), rows in self._vectors.items()
            if method == "stressed"
        }

    @cached_property
    def _whole_market(self) -> ScenarioSet | None:
        return market_moves(self.history, self.settings)

    @cached_property
    def _factors(self) -> frozenset[str]:
        return frozenset(self.book.factors)

    @cached_property
    def _nodes(self) -> pd.Index:
        return pd.Index(self.book.tree.nodes)
