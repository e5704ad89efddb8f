"""A book in parts, of which only one need be in memory. A book that is whole is the case of one part."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from risk.book import TOTAL, Book, BookTree, book_spellings
from risk.spill import Kept
from risk.workspace import Workspace

Outcome = TypeVar("Outcome")

HASHES_AT_ONCE = 4_000_000


class KeptBook(NamedTuple):
    """One part, with what is known of it without opening it."""

    book: Kept[Book]
    leaves: Sequence[str]
    factors: dict[str, int]  # each with its place in the market
    legs: int

    @classmethod
    def of(cls, book: Book, space: Workspace) -> "KeptBook":
        factors = {name: book.grid.layout.position[name] for name in book.factors}  # type: ignore[attr-defined]
        return cls(space.keep(book), book.tree.leaves, factors, len(book))


class Piece(NamedTuple):
    """One part's rows of a table that has a row for each trade."""

    frame: Kept[pd.DataFrame]
    rows: int

    @classmethod
    def of(cls, frame: pd.DataFrame, space: Workspace) -> "Piece":
        return cls(space.keep(frame), len(frame))


@dataclass(frozen=True, eq=False)
class Portfolio:
    """Parts that share one market and one tree of books. No ticket is in two of them.

    Like a `Book` it has a `tree`, `factors` and a length. Sums are taken in the order of the parts, so they are the
    same to the bit wherever the parts were valued.
    """

    books: Sequence[Kept[Book]]
    tree: BookTree
    factors: list[str]
    legs: int
    space: Workspace

    @classmethod
    def of(cls, book: "Books") -> "Portfolio":
        if isinstance(book, Portfolio):
            return book
        return cls([Kept(book)], book.tree, book.factors, len(book), Workspace())

    @classmethod
    def of_parts(cls, parts: Sequence[KeptBook], space: Workspace) -> "Portfolio":
        leaves = sorted(set(book_spellings({leaf for part in parts for leaf in part.leaves}).values()))
        places = {name: place for part in parts for name, place in part.factors.items()}
        factors = sorted(places, key=places.__getitem__)
        return cls([part.book for part in parts], BookTree(leaves), factors, sum(part.legs for part in parts), space)

    def __len__(self) -> int:
        return self.legs

    def map(self, work: Callable[..., Outcome], *columns: Iterable[object]) -> Iterator[Outcome]:
        """`work(book, ...)` for each part, with that part's entry in each of `columns`. See `Workspace.map`."""
        tree = self.tree
        return self.space.map(lambda book, *own: work(_in_tree(book, tree), *own), self.books, *columns)

    def sum(self, work: Callable[..., Outcome], *columns: Iterable[object]) -> Outcome:
        return reduce(add, self.map(work, *columns))

    def changed(self, change: Callable[[Book], Book]) -> "Portfolio":
        """The portfolio of `change(book)` for each part."""
        space = self.space
        parts = list(self.map(lambda book: KeptBook.of(change(book), space)))
        return replace(Portfolio.of_parts(parts, space), tree=self.tree)

    def under(self, node: str) -> "Portfolio":
        """The trades under this node of the tree, which stays whole."""
        return self if node == TOTAL else self.changed(lambda book: book.take(book.in_book(node)))


Books: TypeAlias = Book | Portfolio


def _in_tree(book: Book, tree: BookTree) -> Book:
    """The book with the tree of the whole portfolio, whose spelling it takes."""
    if book.tree.leaves == tree.leaves:
        return book
    spelt = book_spellings(book.tree.leaves, tree.leaves)
    place = pd.Index(tree.leaves).get_indexer([spelt[leaf] for leaf in book.tree.leaves])
    names = pd.Categorical.from_codes(place[book.details["book"].cat.codes], tree.leaves)
    return replace(book, tree=tree, leaf_of=place[book.leaf_of], details=book.details.assign(book=names))


def added_up(
    tables: Sequence[pd.DataFrame], keys: Sequence[str], orders: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """The parts' tables as one, with a row for each value of `keys`. Numbers are summed, and texts kept.

    Rows are sorted by `keys`: as in `orders`, where that lists a key's values.
    """
    if len(filled := [table for table in tables if len(table)] or tables[:1]) == 1:
        return filled[0]
    table, orders = pd.concat(filled, ignore_index=True), orders or {}
    groups, numbers = table.groupby(list(keys), sort=False, observed=True, dropna=False), table.select_dtypes("number")
    sums = groups[[name for name in numbers if name not in keys]].sum(skipna=False)

    def rank(column: pd.Series) -> pd.Series:
        return pd.Series(pd.Index(orders[column.name]).get_indexer(column)) if column.name in orders else column

    table = groups.head(1).reset_index(drop=True).assign(**{name: sums[name].to_numpy() for name in sums})
    return table.sort_values(list(keys), key=rank, kind="stable", ignore_index=True)


def stacked(tables: Iterable[pd.DataFrame], by: str | None = None, *, ascending: bool = True) -> pd.DataFrame:
    """The parts' rows in one table. Each part's are sorted `by` a column already, and so is the whole."""
    given = list(tables)
    filled = [table for table in given if len(table)] or given[:1]
    if len(filled) <= 1:
        return filled[0] if filled else pd.DataFrame()
    table = pd.concat(filled, ignore_index=True)
    if "leg" in table:  # a part without tickets of several legs has no such column
        table["leg"] = table["leg"].astype("str").fillna("")
    return table if by is None else table.sort_values(by, ascending=ascending, kind="stable", ignore_index=True)


def hashes_of(texts: ArrayLike) -> np.ndarray:
    """64 bits for each text, the same in every process."""
    return pd.util.hash_array(np.asarray(texts, object), categorize=False)


def repeated(hashes: Sequence[Kept[np.ndarray]], count: int, space: Workspace, most: int | None = None) -> np.ndarray:
    """The 64-bit hashes that occur more than once among about `count`. Each part's are sorted.

    A task takes one range of values from all parts, so its memory does not grow with the book. It returns no more
    than `most` of them.
    """
    shares = count // HASHES_AT_ONCE + 1

    def within(share: int) -> np.ndarray:
        low, high = np.uint64(2**64 * share // shares), np.uint64(2**64 * (share + 1) // shares - 1)
        parts = (kept.get() for kept in hashes)
        values = np.concatenate([own[own.searchsorted(low) : own.searchsorted(high, "right")] for own in parts])
        values.sort()
        return np.unique(values[1:][values[1:] == values[:-1]])[:most]

    return np.concatenate(list(space.map(within, range(shares))))
