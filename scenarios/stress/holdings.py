"""Which pairs and commodities each book holds, with a pair and its inverse under one name."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from risk.book import Book
from risk.market.conventions import METALS
from risk.market.factors import inverted
from risk.market.kinds import Kind
from risk.market.layout import Layout, other_currency
from risk.market.market import currency_rank, junior_currency
from risk.portfolio import Books, Portfolio

QUOTED_IN_DOLLARS = {"EUR", "GBP", "AUD", "NZD"}


def holders(books: Iterable[Books], layout: Layout) -> dict[str, set[str]]:
    """By underlying, the nodes of the book tree that trade it, or whose value is converted through it."""
    found: dict[str, set[str]] = defaultdict(set)
    for held in (held for book in books for held in Portfolio.of(book).map(_nodes_by_underlying)):
        for underlying, nodes in held.items():
            names = [underlying, conversion_pair(underlying, layout)]
            if layout.conventions.is_pair(underlying) and junior_currency(underlying) == layout.currency:
                # All such pairs move by the reporting currency, which would leave the others in step.
                names += [other_currency(underlying, layout.currency) + anchor_currency(layout)]
            for name in filter(None, names):
                if name[:3] != name[3:]:
                    found[usual_name(name, layout)].update(nodes)
    return dict(sorted(found.items()))


def _nodes_by_underlying(book: Book) -> dict[str, list[str]]:
    tree = book.tree
    counts = {name: np.bincount(book.leaf_of[own], None, len(tree.leaves)) for name, own in book.by_underlying.items()}
    return {name: [tree.nodes[node] for node in np.flatnonzero(tree.roll_up(own))] for name, own in counts.items()}


def quoted_underlyings(layout: Layout) -> list[str]:
    return [*layout.links.values(), *layout.subjects(Kind.COMMODITY)]


def anchor_currency(layout: Layout) -> str:
    """USD, or in a market without it the most senior currency."""
    linked = (code for pair in layout.links.values() for code in (pair[:3], pair[3:]))
    return min([layout.currency, *linked], key=currency_rank)


def usual_name(underlying: str, layout: Layout) -> str:
    """A pair the way round that the market data has it, or else the way that dealers quote it."""
    if not layout.conventions.is_pair(underlying):
        return underlying
    junior = junior_currency(underlying)
    senior = other_currency(underlying, junior)
    is_base = junior in METALS or (junior in QUOTED_IN_DOLLARS and senior == "USD")
    usual = junior + senior if is_base else senior + junior
    is_inverted = layout.named(Kind.FX_SPOT, inverted(usual)) and not layout.named(Kind.FX_SPOT, usual)
    return inverted(usual) if is_inverted else usual


def conversion_pair(underlying: str, layout: Layout) -> str:
    """The rate to the reporting currency that a trade's value depends on even while its underlying stands still.

    There is none for a pair with the reporting currency, or a commodity that is priced in it.
    """
    if layout.conventions.is_pair(underlying):
        currencies = [other_currency(underlying, junior_currency(underlying)), junior_currency(underlying)]
    else:
        currencies = [layout.conventions.quote_currency(underlying)]
    return "" if layout.currency in currencies else currencies[0] + layout.currency
