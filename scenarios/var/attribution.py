"""VaR and ES attribution: component, standalone and incremental figures by book, trade, tag and risk factor.

A component is a part's mean loss in the scenarios that make up the figure, so components add up to it (Euler's rule;
Tasche 2008). A standalone figure is the part's own, and an incremental one is what the figure would fall by without it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.market.market import Market
from risk.portfolio import Books, Piece, Portfolio
from risk.problems import InputError, Problem
from risk.spill import Kept
from risk.valuation.revaluation import weighted_pnl
from risk.workspace import Workspace
from scenarios.var import drivers
from scenarios.var.grouped_pnl import NUMBERS_AT_ONCE, GroupedPnl, added_by_key
from scenarios.var.methods import VarPlan, ticket_pnl
from scenarios.var.settings import AttributionSettings, VarSettings
from scenarios.var.tables import headline
from scenarios.var.tail_scenarios import TailScenarios

NOT_ATTRIBUTED = ("delta_gamma", "evt")  # their figures are no mean of scenarios
FIGURES = [f"{kind}_{measure}" for kind in ("component", "standalone", "incremental") for measure in ("var", "es")]
CROSS_EFFECTS = "(cross effects)"


def refuse_unknown_names(book: Books, tags: Sequence[str], settings: AttributionSettings) -> None:
    """Refuse books and tags under `attribution` that the positions do not have."""
    asked = ("books", settings.books, book.tree.nodes), ("tags", settings.tags or [], tags)
    problems = [
        Problem(f"attribution.{key}: the positions have no {name}; choose from {', '.join(known[:20]) or 'none'}")
        for key, names, known in asked
        for name in names
        if name not in known
    ]
    if problems:
        raise InputError(problems)


class _Components(NamedTuple):
    """One part's components of VaR and ES (rows, or columns of a frame), before `TailScenarios.scale`."""

    by_leg: Kept[Array]
    by_leaf: Array
    by_key: dict[str, pd.DataFrame]
    largest: pd.Series  # the sizes of the largest tickets' ES, by their place


def _components(
    book: Book, groups: Mapping[str, tuple[Indices, pd.Index]], known: Array | None, node: str, rows: slice,
    market: Market, tail: TailScenarios, most: int, space: Workspace,
) -> _Components:  # fmt: skip
    """`known` is the P&L of all scenarios x legs, if it was kept, and `rows` are the node's scenarios in it."""
    within = book.in_book(node)
    own = book.take(within)
    if known is None or tail.places is None:
        by_leg = weighted_pnl(own, market, tail.scenarios, tail.weights)
    else:
        by_leg = np.einsum("fs,ls->fl", tail.weights, np.ascontiguousarray(known[rows][tail.places][:, within].T))

    def summed(codes: Indices, count: int) -> Array:
        return np.array([np.bincount(codes, row, count) for row in by_leg], float)

    by_key = {
        name: pd.DataFrame(summed(codes[within], len(values)).T, values).iloc[
            np.flatnonzero(np.bincount(codes[within]))
        ]
        for name, (codes, values) in groups.items()
    }
    largest = pd.Series(np.abs(own.tickets.sum(by_leg[1]))).nlargest(most)
    return _Components(space.keep(by_leg), summed(own.leaf_of, len(book.tree.leaves)), by_key, largest)


@dataclass(eq=False)
class Attribution:
    """Splits one book's headline VaR and ES."""

    node: str
    portfolio: Portfolio
    market: Market
    plan: VarPlan
    revalued: GroupedPnl
    var: VarSettings
    settings: AttributionSettings

    def __post_init__(self) -> None:
        node, market, most, space = self.node, self.market, self.settings.largest_trades, self.portfolio.space
        rows = self.plan.rows(node)
        self.plan, self.by_node = self.plan.of_book(node), self.revalued.by_node[rows]
        self.pnl = self.by_node[:, [self.portfolio.tree.nodes.index(node)]]
        self.tail = tail = TailScenarios.of(self.plan, self.pnl, list(headline(self.var).items()))
        work = partial(_components, node=node, rows=rows, market=market, tail=tail, most=most, space=space)
        self.parts = list(self.portfolio.map(work, self.revalued.groups, self.revalued.by_leg))
        self.by_leaf = reduce(np.add, (part.by_leaf for part in self.parts))
        self.scale = tail.scale(self.by_leaf.sum(axis=1))[:, None]

    def _measured(self, pnl: Array) -> Array:
        """VaR and ES (rows) of each column."""
        distribution = self.plan.read(pnl, ())
        return self.plan.multiplier * np.array([distribution.value(*level) for level in headline(self.var).items()])

    def _figures(self, components: Array, alone: Array | None, without: Array | None = None) -> dict[str, Array]:
        """The columns `FIGURES`, from each group's P&L `alone` and the book's P&L `without` it."""
        others = np.full((4, components.shape[1]), np.nan)
        if alone is not None and alone.shape[1]:
            rest = self._measured(self.pnl - alone if without is None else without)
            others[:, : alone.shape[1]] = np.vstack([self._measured(alone), self.tail.totals[:, None] - rest])
        return dict(zip(FIGURES, np.vstack([components, others]), strict=True))

    def groups(self) -> pd.DataFrame:
        """This book's rows of the table `attribution`."""
        parts = [self._books(), *self._trade_groups(), *self._factor_groups()]
        return pd.concat(parts, ignore_index=True).pipe(self._keyed)

    def _books(self) -> pd.DataFrame:
        """The attribution to the book and its sub-books. The components of sub-books add up to their parent's."""
        tree = self.portfolio.tree
        components = self.scale * tree.roll_up(self.by_leaf.T).T
        table = pd.DataFrame({"by": "book", "group": tree.nodes, **self._figures(components, self.by_node)})
        is_under = (table["group"] + "/").str.startswith(f"{self.node}/") | (self.node == tree.nodes[0])
        return table[is_under]

    def _trade_groups(self) -> Iterator[pd.DataFrame]:
        components = reduce(added_by_key, (part.by_key for part in self.parts))
        for name, pnl in self.revalued.by_key[self.node].items():
            pnl = pnl[pnl.index.isin(components[name].index)]
            own = components[name].groupby(level=0).sum().reindex(pnl.index).to_numpy().T
            figures = self._figures(self.scale * own, None if pnl.isna().any(axis=None) else pnl.to_numpy().T)
            table = pd.DataFrame(
                {"by": f"tag_{name}" if name in drivers.SPLITS else name, "group": pnl.index, **figures}
            )
            yield table.sort_values("component_es", ascending=False, kind="stable")

    @cached_property
    def _own(self) -> Portfolio:
        return self.portfolio.under(self.node)

    @cached_property
    def _tail_by_factors(self) -> dict[str, dict[str, Array]]:
        return drivers.pnl_of_parts(self._own, self.market, self.tail.scenarios)

    def _factor_groups(self) -> Iterator[pd.DataFrame]:
        """The attribution to groups of factors, each moved alone. The cross effect of joint moves is shown apart."""
        scenarios, rests = self.plan.scenarios, (False, True) if self.settings.standalone_factors else ()
        standalone = [drivers.pnl_of_parts(self._own, self.market, scenarios, rest) for rest in rests]
        for by, parts in self._tail_by_factors.items():
            components = self.tail.weights @ _columns(parts, len(self.tail.scenarios))
            components = np.column_stack([components, self.tail.totals - components.sum(axis=1)])
            alone, without = [_columns(pnl[by], len(scenarios)) for pnl in standalone] or (None, None)
            figures = self._figures(components, alone, without)
            table = pd.DataFrame({"by": by, "group": [*parts, CROSS_EFFECTS], **figures})
            yield pd.concat([table[:-1].sort_values("component_es", ascending=False, kind="stable"), table[-1:]])

    def largest(self) -> list[Indices]:
        """For each part, the places of its tickets that are among the whole book's largest."""
        sizes = pd.concat(dict(enumerate(part.largest.sort_index() for part in self.parts)))
        chosen = sizes.nlargest(self.settings.largest_trades).sort_index().index
        part, place = (chosen.get_level_values(level).to_numpy(np.intp) for level in (0, 1))
        return [place[part == number] for number in range(len(self.parts))]

    def trades(self, whole: Book, by_leg: Array, largest: Indices) -> pd.DataFrame:
        """One part's tickets with their components, from the largest ES down, and the other figures of `largest`."""
        book = whole.take(within := whole.in_book(self.node))
        tickets = book.tickets
        components = self.scale * tickets.sum(by_leg)
        figures = np.vstack([components, np.full((4, len(tickets)), np.nan)])
        size = max(NUMBERS_AT_ONCE // len(self.plan.scenarios), 1)
        for first in range(0, len(largest), size):
            these = largest[first : first + size]
            alone = ticket_pnl(book, self.market, self.plan.scenarios, these)
            figures[:, these] = list(self._figures(components[:, these], alone).values())
        order = np.argsort(-components[1], kind="stable")
        order = order[tickets.any(book.slice_of >= 0)[order]]
        names = whole.ticket_rows[["trade_id", "book", "product", "underlying"]]
        table = names.iloc[np.flatnonzero(whole.tickets.any(within))[order]].rename(columns={"book": "trade_book"})
        return self._keyed(table.reset_index(drop=True).assign(**dict(zip(FIGURES, figures[:, order], strict=True))))

    def worst_scenarios(self) -> pd.DataFrame:
        """The worst scenarios, each with the currencies and commodities that lost most in it, and their moves."""
        scenarios = self.plan.scenarios.take(self.tail.worst)
        by_currency = {name: pnl[: len(scenarios)] for name, pnl in self._tail_by_factors["currency"].items()}
        columns = {
            "rank": np.arange(len(scenarios)) + 1,
            "scenario": scenarios.labels.astype("str")[: len(scenarios)],
            "pnl": self.pnl[self.tail.worst, 0],
            "drivers": pd.array(drivers.in_words(self.market, scenarios, by_currency), dtype="str"),
        }
        return self._keyed(pd.DataFrame(columns))

    def scenario_moves(self) -> pd.DataFrame:
        """Every factor's shock in the worst scenarios."""
        scenarios = self.plan.scenarios.take(self.tail.worst)
        scenario, row = np.indices(scenarios.shocks.T.shape).reshape(2, -1)
        columns = {
            "scenario": scenarios.labels.astype("str")[scenario],
            "factor": pd.Index(scenarios.factors, dtype="str")[row],
            "kind": pd.Index(scenarios.kinds, dtype="str")[row],
            "shock": scenarios.shocks[row, scenario],
        }
        return self._keyed(pd.DataFrame(columns))

    def _keyed(self, table: pd.DataFrame) -> pd.DataFrame:
        table.insert(0, "method", self.plan.method)
        table.insert(1, "book", self.node)
        return table


def _columns(vectors: Mapping[str, Array], length: int) -> Array:
    return np.array(list(vectors.values())).reshape(len(vectors), length).T


def attribution_tables(books: Sequence[Attribution]) -> dict[str, pd.DataFrame]:
    return {
        "attribution": pd.concat([book.groups() for book in books], ignore_index=True),
        "worst_scenarios": pd.concat([book.worst_scenarios() for book in books], ignore_index=True),
        "scenario_moves": pd.concat([book.scenario_moves() for book in books], ignore_index=True),
    }


def trade_attribution(books: Sequence[Attribution]) -> list[Piece]:
    """The table `trade_attribution`, in a piece for each part of the portfolio."""
    portfolio = books[0].portfolio

    def of_part(book: Book, own: Sequence[tuple[_Components, Indices]]) -> Piece:
        tables = (one.trades(book, part.by_leg.get(), at) for one, (part, at) in zip(books, own, strict=True))
        return Piece.of(pd.concat(tables, ignore_index=True), portfolio.space)

    by_book = (zip(one.parts, one.largest(), strict=True) for one in books)
    return list(portfolio.map(of_part, zip(*by_book, strict=True)))
