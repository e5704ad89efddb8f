"""Splits scenarios by risk class and by currency, for attribution. The parts' shocks add up to the whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from risk.book import Book
from risk.kernel import threads
from risk.kernel.arrays import Array
from risk.market.factors import factor
from risk.market.kinds import Kind
from risk.market.layout import Layout, other_currency
from risk.market.market import Market
from risk.market.scenario_set import Scenarios, ScenarioSet, in_parts
from risk.portfolio import Books, Portfolio
from risk.valuation.revaluation import SCENARIOS_A_ROUND
from scenarios.var.generators import with_shocks
from scenarios.var.methods import scenario_pnl

Name = TypeVar("Name")

MOST_DRIVERS_NAMED = 3
SHOCKS_AT_ONCE = 2_000_000  # factors x scenarios


def by_risk_class(market: Market, scenarios: ScenarioSet) -> dict[str, ScenarioSet]:
    return by_owner(scenarios, [factor(name).risk_class for name in scenarios.factors])


def by_currency(market: Market, scenarios: ScenarioSet) -> dict[str, ScenarioSet]:
    """Split scenarios by currency.

    A currency's part is its move against the reporting currency, its curve, and the vols of that pair.

    A commodity, and the vols of a cross, have a part of their own.
    """
    layout = market.layout
    is_spot = [factor(name).is_fx_spot for name in scenarios.factors]
    parts = by_owner(scenarios, ["" if factor(n).is_fx_spot else _owner(layout, n) for n in scenarios.factors])
    pairs = {scenarios.factors[row][3:]: row for row in np.flatnonzero(is_spot).tolist()}
    for currency, move in currency_moves(market, scenarios).items():
        shocks = parts[currency].shocks if currency in parts else np.zeros_like(scenarios.shocks)
        for pair, row in pairs.items():
            size = move * ((pair[:3] == currency) - (pair[3:] == currency))
            shocks[row] = (
                size if scenarios.kinds[row] == "log" else market.levels[Kind.FX_SPOT.factor(pair)] * np.expm1(size)
            )
        parts[currency] = replace(scenarios, shocks=shocks)
    return parts


SPLITS: dict[str, Callable[[Market, ScenarioSet], dict[str, ScenarioSet]]] = {
    "risk_class": by_risk_class,
    "currency": by_currency,
}


def currency_moves(market: Market, scenarios: ScenarioSet) -> dict[str, Array]:
    """Each currency's log move against the reporting currency."""
    layout, names = market.layout, [name for name in scenarios.factors if factor(name).is_fx_spot]
    logs = np.log(market.shocked(scenarios, names) / market.levels[names].to_numpy()[:, None])
    moves = {name[3:]: move for name, move in zip(names, logs, strict=True)}
    currencies = dict.fromkeys(code for pair in moves for code in (pair[:3], pair[3:]) if code != layout.currency)
    still = np.zeros(len(scenarios))
    return {
        code: sum(
            (power * moves.get(pair, still) for pair, power in layout.route(code, layout.currency).items()), still
        )
        for code in currencies
    }


def _routes_home(layout: Layout, names: Sequence[str]) -> list[str]:
    """The spots that lead from the currencies of the spots among `names` to the reporting currency."""
    codes = {code for one in map(factor, names) if one.is_fx_spot for code in one.currencies}
    return [Kind.FX_SPOT.factor(pair) for code in codes for pair in layout.route(code, layout.currency)]


def _owner(layout: Layout, name: str) -> str:
    """The currency, commodity or cross under which a factor other than an FX spot is attributed."""
    kind, subject = factor(name)[:2]
    if kind == Kind.FORWARD_POINTS:
        return next(code for code, pair in layout.implied.items() if pair == subject)
    if layout.conventions.is_pair(subject) and layout.currency in (subject[:3], subject[3:]):
        return other_currency(subject, layout.currency)
    return subject


def by_owner(scenarios: ScenarioSet, owners: Sequence[str]) -> dict[str, ScenarioSet]:
    """For each owner, the scenarios in which only its factors move."""
    of_row = np.array(owners)[:, None]
    return {
        name: replace(scenarios, shocks=scenarios.shocks * (of_row == name)) for name in dict.fromkeys(owners) if name
    }


def pnl_of_parts(book: Books, market: Market, scenarios: Scenarios, rest: bool = False) -> dict[str, dict[str, Array]]:
    """For each of the `SPLITS`, the book's P&L under each part, or under the `rest` of the moves without that part."""

    def all_parts(some: ScenarioSet) -> dict[tuple[str, str], ScenarioSet]:
        return {(by, name): part for by, cut in SPLITS.items() for name, part in cut(market, some).items()}

    sample = scenarios.take(slice(1))
    names, size = list(all_parts(sample)), min(SHOCKS_AT_ONCE // max(len(sample.factors), 1), SCENARIOS_A_ROUND)

    def split(some: ScenarioSet, factors: Sequence[str]) -> dict[tuple[str, str], ScenarioSet]:
        parts = all_parts(own := some.only({*factors, *_routes_home(market.layout, factors)}))
        if rest:
            return {
                name: replace(own, shocks=own.shocks - parts[name].shocks) if name in parts else own for name in names
            }
        return parts

    def of_book(own: Book) -> Array:
        return np.hstack(
            [pnl_under(own, market, names, partial(split, some), len(some)) for some in in_parts(scenarios, size)]
        )

    found = dict(zip(names, Portfolio.of(book).sum(of_book), strict=True))
    return {by: {name: pnl for (its_split, name), pnl in found.items() if its_split == by} for by in SPLITS}


def pnl_under(
    book: Book,
    market: Market,
    names: Sequence[Name],
    split: Callable[[list[str]], Mapping[Name, ScenarioSet]],
    count: int,
) -> Array:
    """The P&L (names x `count` scenarios) under each part of the moves, which `split` makes for any list of factors.

    An underlying's trades are repriced only under the parts that move their own factors.
    """
    pnl, row_of = np.zeros((len(names), count)), {name: row for row, name in enumerate(names)}

    def of_underlying(some: Book) -> tuple[list[int], Array]:
        parts = {row_of[name]: part for name, part in split(some.factors).items() if part.shocks.any()}
        if not parts:
            return [], pnl[:0]
        together = with_shocks(parts[min(parts)], np.hstack([part.shocks for part in parts.values()]))
        return list(parts), scenario_pnl(some, market, together, np.zeros(len(some), np.intp)).reshape(-1, count)

    books = list(book.parts.values())
    for rows, found in threads.if_even(of_underlying, books, list(map(len, books))):
        pnl[rows] += found
    return pnl


def in_words(market: Market, scenarios: ScenarioSet, pnl: Mapping[str, Array]) -> list[str]:
    """For each scenario, the currencies' largest losses with their price moves: "EUR -1.9%: -512,000; ..."."""
    moves = {name: np.char.mod(" %+.1f%%", 100 * np.expm1(x)) for name, x in currency_moves(market, scenarios).items()}
    for name, kind, shocks in zip(scenarios.factors, scenarios.kinds, scenarios.shocks, strict=True):
        if factor(name).is_commodity:
            shown = (" %+.1f%%", 100 * np.expm1(shocks)) if kind == "log" else (" %+.2f", shocks)
            moves.setdefault(factor(name).subject, np.char.mod(*shown))
    texts = []
    for at in range(len(scenarios)):
        losers = sorted((its_own[at], name) for name, its_own in pnl.items() if its_own[at] <= -0.5)
        causes = {name: moves[name][at] if name in moves else " rates and vols" for _, name in losers}
        texts.append("; ".join(f"{name}{causes[name]}: {loss:,.0f}" for loss, name in losers[:MOST_DRIVERS_NAMED]))
    return texts
