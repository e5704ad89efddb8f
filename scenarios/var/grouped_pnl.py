"""Scenario P&L summed by book, underlying, product and tag, in the one revaluation that VaR needs anyway."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.market.market import Market
from risk.portfolio import Portfolio
from risk.spill import Kept
from scenarios.var.methods import VarPlan, scenario_pnl
from scenarios.var.settings import AttributionSettings

NUMBERS_AT_ONCE = 2_000_000  # groups x scenarios
MOST_NUMBERS_BY_LEG = 12_000_000  # legs x scenarios: about 100 MB
MOST_TAG_VALUES = 200
NO_VALUE = "(none)"


def _grouped_by(book: Book, name: str) -> pd.Series:
    """Each leg counts under its own underlying and tags, but under the product of its ticket."""
    return book.ticket_rows[name].take(book.tickets.of_leg) if name == "product" else book.trades[name]


class TradeCells:
    """Cells of trades with the same book, underlying, product and tags. P&L is held by cell, not by trade.

    A key that would make too many cells is left out of them. With `are_legs` each leg is a cell.
    """

    def __init__(
        self, book: Book, tags: Sequence[str], settings: AttributionSettings, scenarios: int, are_legs: bool
    ) -> None:
        self.book, self.groups = book, dict[str, tuple[Indices, pd.Index]]()
        self.of_trade, self.within_cells = pd.factorize(book.leaf_of)[0], set[str]()
        for name in _keys(tags, settings):
            codes, values = pd.factorize(_grouped_by(book, name))
            if _is_shown(name, len(values), tags, settings):
                self.groups[name] = codes, pd.Index(values).astype("str").where(values != "", NO_VALUE)
                finer, cells = pd.factorize(self.of_trade * len(values) + codes)
                if len(cells) * scenarios <= 5 * NUMBERS_AT_ONCE:
                    self.of_trade = finer
                    self.within_cells.add(name)
        if are_legs:
            self.of_trade, self.within_cells = np.arange(len(book)), set(self.groups)
        self.first_trade = np.unique(self.of_trade, return_index=True)[1]

    def summed(self, pnl: Array, group_of_trade: Indices, count: int, trades: np.ndarray) -> Array:
        """Add up P&L from scenarios x cells to scenarios x groups, over the cells that hold `trades` (a mask)."""
        cells = np.flatnonzero(trades[self.first_trade])
        members = np.ones(len(cells)), (group_of_trade[self.first_trade[cells]], cells)
        return (sparse.csr_array(members, shape=(count, pnl.shape[1])) @ pnl.T).T

    def by_node(self, pnl: Array, trades: np.ndarray) -> Array:
        tree = self.book.tree
        return tree.roll_up(self.summed(pnl, self.book.leaf_of, len(tree.leaves), trades).T).T

    def by_key(self, pnl: Array, node: str) -> dict[str, pd.DataFrame]:
        """For each key, the P&L (values x scenarios) of the trades under `node`; NaN for a key not in the cells."""
        within, found = self.book.in_book(node), {}
        for name, (codes, values) in self.groups.items():
            is_known = name in self.within_cells
            found[name] = pd.DataFrame(
                self.summed(pnl, codes, len(values), within).T if is_known else {0: np.nan}, values
            )
        return found


def _keys(tags: Sequence[str], settings: AttributionSettings) -> list[str]:
    return ["underlying", "product", *(tags if settings.tags is None else settings.tags)]


def _is_shown(name: str, values: int, tags: Sequence[str], settings: AttributionSettings) -> bool:
    return values <= MOST_TAG_VALUES or name not in tags or bool(settings.tags)


def added_by_key(first: Mapping[str, pd.DataFrame], second: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Add two parts' sums by key and value. A key that either part left out is left out."""
    both = {name: pd.concat([first[name], second[name]]) for name in first if name in second}
    return {name: sums.groupby(level=0, sort=False).sum(skipna=False) for name, sums in both.items()}


class GroupedPnl(NamedTuple):
    """A portfolio's P&L in one plan's scenarios: by node, and within each attributed book by the values of each key.

    For each part, `groups` has each leg's value of each key, and `by_leg` the legs' own P&L if the firm is small.
    """

    by_node: Array
    by_key: dict[str, dict[str, pd.DataFrame]]
    groups: list[Kept[dict[str, tuple[Indices, pd.Index]]]]
    by_leg: list[Kept[Array | None]]

    @classmethod
    def of(
        cls, portfolio: Portfolio, market: Market, plan: VarPlan, tags: Sequence[str], settings: AttributionSettings
    ) -> "GroupedPnl":
        scenarios, keep = plan.scenarios, portfolio.space.keep
        # Keeping each leg's P&L spares repricing each book's tail.
        are_legs = settings.each_book and len(portfolio) * len(scenarios) <= MOST_NUMBERS_BY_LEG

        def of_part(book: Book) -> GroupedPnl:
            cells = TradeCells(book, tags, settings, len(scenarios), are_legs)
            pnl = scenario_pnl(book, market, scenarios, cells.of_trade)
            by_key = {node: cells.by_key(pnl[plan.rows(node)], node) for node in settings.books}
            by_node = cells.by_node(pnl, np.ones(len(book), bool))
            return GroupedPnl(by_node, by_key, [keep(cells.groups)], [keep(pnl if are_legs else None)])

        def plus(first: GroupedPnl, second: GroupedPnl) -> GroupedPnl:
            by_key = {
                node: {
                    name: sums
                    for name, sums in added_by_key(own, second.by_key[node]).items()
                    if _is_shown(name, len(sums), tags, settings)
                }
                for node, own in first.by_key.items()
            }
            kept = first.groups + second.groups, first.by_leg + second.by_leg
            return GroupedPnl(first.by_node + second.by_node, by_key, *kept)

        return reduce(plus, portfolio.map(of_part))
