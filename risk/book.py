"""A book of trades as columns, each tied to the slice of the market that prices it; and the tree of books."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from risk.codes import members
from risk.kernel.arrays import Array, Indices
from risk.market.grid import Grid
from risk.pricing.models import Model
from risk.tickets import Tickets, ticket_rows

TOTAL = "ALL"


def book_spellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """One spelling for each name. Paths that differ only in case or in spaces are one book, at every level.

    A level is spelt as in `known`. Otherwise mixed case comes before capitals, whatever the order of the names.
    """
    paths = {name: _levels(name) for name in names}
    chosen: dict[tuple[str, ...], str] = {}
    for path in map(_levels, (TOTAL, *known)):
        for depth, level in enumerate(path, 1):
            chosen.setdefault(_caseless(path[:depth]), level)
    stems = {tuple(path[:depth]) for path in paths.values() for depth in range(1, len(path) + 1)}
    for stem in sorted(stems, key=lambda stem: (stem[-1].islower(), stem[-1].isupper(), stem[-1])):
        chosen.setdefault(_caseless(stem), stem[-1])
    return {
        name: "/".join(chosen[_caseless(path[:depth])] for depth in range(1, len(path) + 1))
        for name, path in paths.items()
    }


def _levels(name: str) -> list[str]:
    return [" ".join(level.split()) for level in name.split("/") if level.strip()]


def _caseless(path: Sequence[str]) -> tuple[str, ...]:
    return tuple(normalize("NFKC", level).casefold() for level in path)


@dataclass(frozen=True, eq=False)
class ModelGroup:
    """Trades that one model prices, each once, sorted by slice. A trade may be in several, and is their sum."""

    model: Model
    trades: Indices
    terms: Mapping[str, NDArray[Any]]

    def take(self, which: Any) -> "ModelGroup":
        return ModelGroup(self.model, self.trades[which], {name: column[which] for name, column in self.terms.items()})

    def with_terms(self, **terms: Any) -> "ModelGroup":
        """The group with some terms replaced or added, each by one value or by one for each trade."""
        columns = {name: np.full(len(self.trades), term) for name, term in terms.items()}
        return replace(self, terms={**self.terms, **columns})


@dataclass(frozen=True, eq=False)
class BookTree:
    """The books that hold trades (`leaves`), and every level above them (`nodes`, with the total first)."""

    leaves: Sequence[str]

    @cached_property
    def nodes(self) -> list[str]:
        paths = {tuple(leaf.split("/")[: depth + 1]) for leaf in self.leaves for depth in range(leaf.count("/") + 1)}
        return [TOTAL, *("/".join(path) for path in sorted(paths))]

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Nodes x leaves: 1 where the leaf lies under the node."""
        number = {node: position for position, node in enumerate(self.nodes)}
        cells = [
            (number["/".join(leaf.split("/")[:depth]) or TOTAL], position)
            for position, leaf in enumerate(self.leaves)
            for depth in range(leaf.count("/") + 2)
        ]
        rows, columns = np.array(cells, dtype=int).reshape(-1, 2).T
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.nodes), len(self.leaves)))

    def roll_up(self, by_leaf: NDArray[Any]) -> Array:
        """Rows by leaf to rows by node."""
        return self.membership @ by_leaf


@dataclass(frozen=True, eq=False)
class Book:
    """One entry per trade in each array. Expired, cancelled and refused trades are kept, and no model prices them.

    Each leg of a ticket is a trade here, with its own underlying, dates and slice. `tickets` adds them up.
    """

    grid: Grid
    tree: BookTree
    model_groups: Sequence[ModelGroup]
    slice_of: Indices  # -1 for a trade that no model prices
    leaf_of: Indices
    quantity: Array  # signed units of the underlying
    low_edge: Array  # the value is smooth in spot between these two, which are its barriers; else -inf and inf
    high_edge: Array
    details: pd.DataFrame = field(repr=False)
    detail_rows: Indices | None = field(default=None, repr=False)
    ticket_of: Indices | None = field(default=None, repr=False)  # None if the positions have no legs

    def __len__(self) -> int:
        return len(self.quantity)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """What was read and resolved: id, book, product, underlying, dates, status, reason, model and tags."""
        return self.details if self.detail_rows is None else self.details.iloc[self.detail_rows].reset_index(drop=True)

    @property
    def table_rows(self) -> Indices:
        """Each trade's place in the table of legs that the book was read from."""
        return np.arange(len(self)) if self.detail_rows is None else self.detail_rows

    @cached_property
    def tickets(self) -> Tickets:
        if self.ticket_of is None:
            return Tickets(np.arange(len(self)))
        return Tickets(np.cumsum(np.bincount(self.ticket_of) > 0)[self.ticket_of] - 1)

    @cached_property
    def ticket_rows(self) -> pd.DataFrame:
        """As `trades`, with one row for each ticket."""
        if self.ticket_of is None:
            return self.trades
        return ticket_rows(self.trades, self.tickets, self.slice_of >= 0, self.is_cash)

    @cached_property
    def is_cash(self) -> NDArray[np.bool_]:
        """Which trades are an amount of one currency. Only they have the same underlying as local currency."""
        underlying, currency = self.trades["underlying"].array, self.trades["local_ccy"].array
        return currency.categories.get_indexer(underlying.categories)[underlying.codes] == currency.codes

    @cached_property
    def priced(self) -> Indices:
        return np.flatnonzero(self.slice_of >= 0)

    @cached_property
    def factors(self) -> list[str]:
        """The risk factors that the book's value depends on."""
        return self.grid.factors(self.slices_read)

    @cached_property
    def slices_read(self) -> Indices:
        """The trades' own slices, and the others that options on several prices list in their term `reads`."""
        others = (group.terms["reads"].ravel() for group in self.model_groups if "reads" in group.terms)
        return np.flatnonzero(np.bincount(np.concatenate([self.slice_of[self.priced], *others])))

    def take(self, which: Any) -> "Book":
        """Some of the trades, by positions (each once) or mask. The tree stays whole."""
        positions = np.arange(len(self))[which]
        if len(positions) == len(self) and (positions[1:] > positions[:-1]).all():
            return self
        is_kept, renumbered = np.zeros(len(self), bool), np.empty(len(self), np.intp)
        is_kept[positions], renumbered[positions] = True, np.arange(len(positions))
        kept = (group.take(np.flatnonzero(is_kept.take(group.trades))) for group in self.model_groups)
        return replace(
            self,
            model_groups=[replace(group, trades=renumbered[group.trades]) for group in kept if len(group.trades)],
            slice_of=self.slice_of[positions],
            leaf_of=self.leaf_of[positions],
            quantity=self.quantity[positions],
            low_edge=self.low_edge[positions],
            high_edge=self.high_edge[positions],
            detail_rows=positions if self.detail_rows is None else self.detail_rows[positions],
            ticket_of=None if self.ticket_of is None else self.ticket_of[positions],
        )

    def in_book(self, node: str) -> NDArray[np.bool_]:
        """Which trades lie under this node of the tree."""
        return self.tree.membership[[self.tree.nodes.index(node)]].toarray()[0][self.leaf_of] > 0

    @cached_property
    def by_underlying(self) -> dict[str, Indices]:
        """The priced trades of each underlying. Cash stands under its pair with the reporting currency."""
        names, of_slice = np.unique(self.grid.underlying(np.arange(len(self.grid))), return_inverse=True)
        numbers = of_slice[self.slice_of[self.priced]]
        return {str(names[numbers[own[0]]]): self.priced[own] for own in members(numbers)}

    @cached_property
    def parts(self) -> dict[str, "Book"]:
        """The trades of `by_underlying`, as books."""
        return {underlying: self.take(trades) for underlying, trades in self.by_underlying.items()}
