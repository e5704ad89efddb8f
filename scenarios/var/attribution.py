"""What drives VaR and ES.

A component is a part's mean loss in the scenarios that make up the figure, so components add up to it (Euler's rule;
Tasche 2008). A standalone figure is the part's own, and an incremental one is what the figure would fall by without it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Books, Piece, Portfolio
from risk.problems import InputError, Problem
from risk.spill import Kept
from risk.valuation.revaluation import weighted_pnl
from risk.workspace import Workspace
from scenarios.var import drivers
from scenarios.var.distributions import Sample, standard_normal
from scenarios.var.generators import with_shocks
from scenarios.var.measures import Measure
from scenarios.var.methods import VarPlan, scenario_pnl, ticket_pnl
from scenarios.var.parametric import Quadratic
from scenarios.var.settings import AttributionSettings, VarSettings
from scenarios.var.tables import headline

NOT_ATTRIBUTED = ("delta_gamma", "evt")  # their figures are no mean of scenarios
NUMBERS_AT_ONCE = 2_000_000  # groups x scenarios
MOST_NUMBERS_BY_LEG = 12_000_000  # legs x scenarios: about 100 MB
MOST_TAG_VALUES = 200
WORST_SHOWN = 10
NUDGE = 0.01  # of delta-normal's most likely loss scenario: small enough to be linear
FIGURES = [f"{kind}_{measure}" for kind in ("component", "standalone", "incremental") for measure in ("var", "es")]
CROSS_EFFECTS, NO_VALUE = "(cross effects)", "(none)"


def refuse_unknown_names(book: Books, tags: Sequence[str], settings: AttributionSettings) -> None:
    asked = ("books", settings.books, book.tree.nodes), ("tags", settings.tags or [], tags)
    problems = [
        Problem(f"attribution.{key}: the positions have no {name}; choose from {', '.join(known[:20]) or 'none'}")
        for key, names, known in asked
        for name in names
        if name not in known
    ]
    if problems:
        raise InputError(problems)


class Repricing(NamedTuple):
    """A few scenarios, and weights (figures x scenarios) that turn their P&L into the `totals`.

    They begin with the worst scenarios, whose places in the plan are `worst`.
    """

    scenarios: ScenarioSet
    weights: Array
    totals: Array
    worst: Indices
    places: Indices | None = None  # of all the scenarios, if they are the plan's

    @classmethod
    def of(cls, plan: VarPlan, pnl: Array, levels: Sequence[tuple[Measure, float]]) -> "Repricing":
        distribution = plan.read(pnl, ())
        totals = plan.multiplier * np.array([distribution.value(*level)[0] for level in levels])
        if isinstance(distribution, Quadratic):
            towards = distribution.root @ (distribution.root.T @ distribution.delta[0])
            nudge = NUDGE * towards / (distribution.linear_vol[0] or 1.0)
            sizes = [plan.multiplier * standard_normal(*level) / (2 * NUDGE) for level in levels]
            assert isinstance(plan.scenarios, ScenarioSet)
            nudges = with_shocks(plan.scenarios, np.outer(nudge, [1, -1]))
            return cls(nudges, np.outer(sizes, [1, -1]), totals, np.zeros(0, np.intp))
        assert isinstance(distribution, Sample)
        weights, ranked = np.zeros((len(levels), len(pnl))), distribution.losses.order[:, 0]
        for row, level in zip(weights, levels, strict=True):
            tail = distribution.tail(*level)
            np.add.at(row, ranked[tail.places[:, 0]], -plan.multiplier * tail.weights[:, 0])
        rows = ranked[weights[:, ranked].any(axis=0) | (np.arange(len(ranked)) < WORST_SHOWN)]
        return cls(plan.scenarios.take(rows), weights[:, rows], totals, ranked[:WORST_SHOWN], rows)

    def scale(self, sums: Array) -> Array:
        """What each figure's components are multiplied by, given their `sums` over the whole book.

        Delta-normal's total and its components are two finite differences, which differ in about the fifth digit.
        """
        return np.divide(self.totals, sums, out=np.ones_like(sums), where=(sums != 0) & (not len(self.worst)))


def _grouped_by(book: Book, name: str) -> pd.Series:
    """Each leg counts under its own underlying and tags, but under the product of its ticket."""
    return book.ticket_rows[name].take(book.tickets.of_leg) if name == "product" else book.trades[name]


class Cells:
    """Groups of trades with the same book and attribution keys, as far as memory allows. The run sums P&L by cell.

    With `are_legs` each leg is a cell.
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
        """For each key, the P&L (values x scenarios) of the trades under `node`; NaN if the cells do not tell it."""
        within, found = self.book.in_book(node), {}
        for name, (codes, values) in self.groups.items():
            is_told = name in self.within_cells
            found[name] = pd.DataFrame(
                self.summed(pnl, codes, len(values), within).T if is_told else {0: np.nan}, values
            )
        return found


def _keys(tags: Sequence[str], settings: AttributionSettings) -> list[str]:
    return ["underlying", "product", *(tags if settings.tags is None else settings.tags)]


def _is_shown(name: str, values: int, tags: Sequence[str], settings: AttributionSettings) -> bool:
    return values <= MOST_TAG_VALUES or name not in tags or bool(settings.tags)


def _plus(first: Mapping[str, pd.DataFrame], second: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Add two parts' sums by key and value. A key that either part left out is left out."""
    both = {name: pd.concat([first[name], second[name]]) for name in first if name in second}
    return {name: sums.groupby(level=0, sort=False).sum(skipna=False) for name, sums in both.items()}


class Revalued(NamedTuple):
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
    ) -> "Revalued":
        scenarios, keep = plan.scenarios, portfolio.space.keep
        # That spares repricing each book's tail.
        are_legs = settings.each_book and len(portfolio) * len(scenarios) <= MOST_NUMBERS_BY_LEG

        def of_part(book: Book) -> Revalued:
            cells = Cells(book, tags, settings, len(scenarios), are_legs)
            pnl = scenario_pnl(book, market, scenarios, cells.of_trade)
            by_key = {node: cells.by_key(pnl[plan.rows(node)], node) for node in settings.books}
            by_node = cells.by_node(pnl, np.ones(len(book), bool))
            return Revalued(by_node, by_key, [keep(cells.groups)], [keep(pnl if are_legs else None)])

        def plus(first: Revalued, second: Revalued) -> Revalued:
            by_key = {
                node: {
                    name: sums
                    for name, sums in _plus(own, second.by_key[node]).items()
                    if _is_shown(name, len(sums), tags, settings)
                }
                for node, own in first.by_key.items()
            }
            kept = first.groups + second.groups, first.by_leg + second.by_leg
            return Revalued(first.by_node + second.by_node, by_key, *kept)

        return reduce(plus, portfolio.map(of_part))


class _Components(NamedTuple):
    """One part's components of VaR and ES (rows, or columns of a frame), before `Repricing.scale`."""

    by_leg: Kept[Array]
    by_leaf: Array
    by_key: dict[str, pd.DataFrame]
    largest: pd.Series  # the sizes of the largest tickets' ES, by their place


def _components(
    book: Book, groups: Mapping[str, tuple[Indices, pd.Index]], known: Array | None, node: str, rows: slice,
    market: Market, tail: Repricing, most: int, space: Workspace,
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
    revalued: Revalued
    var: VarSettings
    settings: AttributionSettings

    def __post_init__(self) -> None:
        node, market, most, space = self.node, self.market, self.settings.largest_trades, self.portfolio.space
        rows = self.plan.rows(node)
        self.plan, self.by_node = self.plan.of_book(node), self.revalued.by_node[rows]
        self.pnl = self.by_node[:, [self.portfolio.tree.nodes.index(node)]]
        self.tail = tail = Repricing.of(self.plan, self.pnl, list(headline(self.var).items()))
        work = partial(_components, node=node, rows=rows, market=market, tail=tail, most=most, space=space)
        self.parts = list(self.portfolio.map(work, self.revalued.groups, self.revalued.by_leg))
        self.by_leaf = reduce(np.add, (part.by_leaf for part in self.parts))
        self.scale = tail.scale(self.by_leaf.sum(axis=1))[:, None]

    def _measured(self, pnl: Array) -> Array:
        """VaR and ES (rows) of each column."""
        distribution = self.plan.read(pnl, ())
        return self.plan.multiplier * np.array([distribution.value(*level) for level in headline(self.var).items()])

    def _figures(self, components: Array, alone: Array | None, without: Array | None = None) -> dict[str, Array]:
        others = np.full((4, components.shape[1]), np.nan)
        if alone is not None and alone.shape[1]:
            rest = self._measured(self.pnl - alone if without is None else without)
            others[:, : alone.shape[1]] = np.vstack([self._measured(alone), self.tail.totals[:, None] - rest])
        return dict(zip(FIGURES, np.vstack([components, others]), strict=True))

    def groups(self) -> pd.DataFrame:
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
        components = reduce(_plus, (part.by_key for part in self.parts))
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
