"""What-if stress. Proposed trades move the worst points, so the search is made again on the book with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from risk.book import Book, BookTree
from risk.kernel.arrays import Array
from risk.market.history import History
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Books
from risk.valuation.revaluation import profit_and_loss
from scenarios.stress.holdings import holders
from scenarios.stress.losses import PartBarriers, StressPoints, moved_factors, search
from scenarios.stress.plan import StressPlan, plan_stress
from scenarios.stress.settings import StressSections


@dataclass(eq=False)
class WhatIfStress:
    """A book's stress scenarios and its `stored` P&L at their points, kept for one proposal after another."""

    stored: Mapping[str, pd.DataFrame]
    book: Book
    priceable: Callable[[], Book]
    history: History
    config: StressSections
    folder: Path
    own_plan: Callable[[], StressPlan]

    def plan_with(self, trades: Book) -> tuple[StressPlan, bool]:
        """The scenarios of the book and the trades together, and whether those are just the book's own."""
        is_own = set(trades.factors).issubset(self.book.factors)
        if is_own and self.config.evt and not self.config.evt.underlyings:  # a book is stressed in what it holds
            added = holders([trades], self.history.layout)
            is_own = all(nodes <= self._holders.get(name, set()) for name, nodes in added.items())
        plan = self.own_plan() if is_own else plan_stress(self.history, self.config, self.folder, [self.book, trades])
        return plan, is_own

    def with_trades(self, trades: Book, plan: StressPlan, *, is_own: bool) -> pd.DataFrame:
        """The table `stress` with proposed trades. `book` is repriced only at points that its stored run lacks."""
        if not plan.scenarios:
            return self.stored["stress"]
        known = self._own if is_own else _KnownStress(self, plan)
        return search(_JointPoints(known, trades, plan), plan, self.config.stress.steps)[0]

    @cached_property
    def _own(self) -> "_KnownStress":
        return _KnownStress(self, self.own_plan())

    @cached_property
    def _holders(self) -> dict[str, set[str]]:
        return holders([self.book], self.history.layout)


@dataclass(eq=False)
class _KnownStress:
    """What is known of the book under one plan: its P&L by the factors' changes, and where its barriers are reached."""

    held: WhatIfStress
    plan: StressPlan
    barriers: list[PartBarriers] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        stored, nodes = self.held.stored, self.held.book.tree.nodes
        self.factors = moved_factors(self.held.history, self.plan)
        changes = stored["stress_grid"].reindex(columns=self.factors, fill_value=0.0).to_numpy(float)
        by_point = stored["stress_points"]["pnl"].to_numpy().reshape(len(nodes), len(changes)).T
        self.pnl = {row.tobytes(): pnl for row, pnl in zip(changes, by_point, strict=True)}


class _JointPoints(StressPoints):
    """The points of the book and the proposed trades together. The book's P&L comes from the stored run if it can."""

    def __init__(self, known: _KnownStress, trades: Book, plan: StressPlan) -> None:
        super().__init__(trades, known.held.history, known.factors, plan.scenarios)
        self.known, self.held = known, known.held
        self.nodes = BookTree([*self.held.book.tree.leaves, *trades.tree.leaves]).nodes
        self.rows = [pd.Index(self.nodes).get_indexer(book.tree.nodes) for book in (self.held.book, trades)]
        self.pnl = np.zeros((len(self.nodes), 0))

    def barriers(self, book: Books, ends: Mapping[str, Array]) -> list[PartBarriers]:
        if self.known.barriers is None:
            self.known.barriers = super().barriers(self.held.book, ends)
        return [*self.known.barriers, *super().barriers(book, ends)]

    def pnl_at(self, shocks: ScenarioSet) -> Array:
        keys, stored = [row.tobytes() for row in self.changes(shocks)], self.known.pnl
        if new := [point for point, key in enumerate(keys) if key not in stored]:
            priced = profit_and_loss(self.held.priceable(), self.history.today, shocks.take(np.array(new))).to_numpy()
            stored |= {keys[point]: pnl for point, pnl in zip(new, priced, strict=True)}
        pnl = np.zeros((len(self.nodes), len(keys)))
        pnl[self.rows[0]] = np.column_stack([stored[key] for key in keys])
        pnl[self.rows[1]] += super().pnl_at(shocks)
        return pnl
