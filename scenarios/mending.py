"""What value and historical VaR would be if suspect quotes were corrected ("mended"). Only what differs is repriced."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import Book
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Books, Portfolio
from risk.statuses import KNOCKED
from risk.valuation.revaluation import prepared, revalue
from scenarios.var.generators import with_shocks
from scenarios.var.methods import scenario_pnl

MOST_VALUATIONS = 20_000_000  # beyond this, only the scenarios near the tail and the most changed are priced again
NEAR_TAIL = 0.04  # the share of the scenarios, from the worst, that a mend of ordinary size might make the VaR
LARGEST_CHANGES = 2  # the scenarios that each mend changes most


class Valued(NamedTuple):
    """A book, and the market that it was read against."""

    portfolio: Portfolio
    market: Market


def mended_pnl(
    book: Books, market: Market, moves: ScenarioSet, pnl: np.ndarray, variants: Sequence[ScenarioSet]
) -> list[np.ndarray]:
    """The book's P&L under each corrected history in `variants`. `pnl` is its P&L in the uncorrected `moves`.

    A variant holds the factors that differ; or all of them, if its days differ.
    Where that would slow a large run, a scenario far from the tail keeps its P&L unless it is among the most changed.
    """
    scale = moves.shocks.std(axis=1, keepdims=True) + 1e-12
    before = [pd.Index(moves.labels).get_indexer(variant.labels) for variant in variants]
    rows = [pd.Index(moves.factors).get_indexer(variant.factors) for variant in variants]
    changes = []
    for variant, own, at in zip(variants, rows, before, strict=True):
        differences = np.abs(variant.shocks - moves.shocks[np.ix_(own, at)]) / scale[own]
        changes.append(np.where(at < 0, np.inf, differences.max(axis=0, initial=0.0)))
    chosen = [change > 1e-9 for change in changes]
    if len(book) * np.sum(chosen) > MOST_VALUATIONS:
        near_tail = pnl <= np.quantile(pnl, NEAR_TAIL)
        for mask, change, at in zip(chosen, changes, before, strict=True):
            mask &= near_tail[at] | (change >= np.sort(change)[-LARGEST_CHANGES:][0])
    parts = []
    for variant, own, at, mask in zip(variants, rows, before, chosen, strict=True):
        parts.append(moves.shocks[:, at[mask]])
        parts[-1][own] = variant.shocks[:, mask]
    shocks = np.hstack(parts)
    mended = np.array([pnl[at] for at in before])
    mended[np.array(chosen)] = scenario_pnl(book, market, with_shocks(moves, shocks, moves.horizon))[:, 0]
    return list(mended)


def on_mended_levels(
    given: Valued, mended: Valued, changed: Collection[str], moves: ScenarioSet, variant: ScenarioSet, pnl: np.ndarray
) -> tuple[float, np.ndarray]:
    """The book's value less its mended value, and its mended P&L in `variant`. `pnl` is the given P&L in `moves`.

    Every scenario starts from today's levels, so all are priced again, for the trades that read a `changed` factor.
    """
    completed = _completed(moves, variant).and_unchanged()

    def of_part(book: Book, mended_book: Book) -> np.ndarray:
        before, after = _affected(book, mended_book, changed)
        was = revalue(before, given.market, moves.and_unchanged())[0]
        return np.array([was, revalue(prepared(after, mended.market), mended.market, completed)[0]])

    was, now = given.portfolio.sum(of_part, mended.portfolio.books)
    return float(was[-1] - now[-1]), pnl - (was[:-1] - was[-1]) + (now[:-1] - now[-1])


def _affected(given: Book, mended: Book, changed: Collection[str]) -> list[Book]:
    """Both books, cut down to the tickets that read a `changed` factor or whose status differs."""
    books = given, mended  # they have the same tickets, but a mended fixing can add or remove a leg
    has_ended = [book.tickets.sum(book.trades["status"].isin(KNOCKED).to_numpy(float)) for book in books]
    is_affected = given.ticket_rows["status"].to_numpy(str) != mended.ticket_rows["status"].to_numpy(str)
    is_affected |= has_ended[0] != has_ended[1]
    for book in books:
        for underlying, part in book.parts.items():
            if not set(changed).isdisjoint(part.factors):
                is_affected[book.tickets.of_leg[book.by_underlying[underlying]]] = True
    return [book.take(is_affected[book.tickets.of_leg]) for book in books]


def _completed(moves: ScenarioSet, variant: ScenarioSet) -> ScenarioSet:
    """The variant's shocks, completed with those of every other factor on the same days from `moves`."""
    added = np.flatnonzero(~pd.Index(moves.factors).isin(variant.factors)).tolist()
    shocks = moves.shocks[np.ix_(added, pd.Index(moves.labels).get_indexer(variant.labels))]
    return replace(
        variant,
        factors=[*variant.factors, *(moves.factors[row] for row in added)],
        kinds=[*variant.kinds, *(moves.kinds[row] for row in added)],
        shocks=np.vstack([variant.shocks, shocks]),
    )
