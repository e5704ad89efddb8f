"""The Monte Carlo sampling error in a book's values and P&L."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from risk.book import Book
from risk.greeks.units import Marks
from risk.kernel.arrays import Array
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Books, Portfolio
from risk.pricing.monte_carlo.engine import MOST_PATHS_TO_A_TARGET
from risk.valuation.revaluation import revalue, standard_errors

REPEATS = 6


def simulated_trades(book: Book) -> NDArray[np.bool_]:
    found = np.zeros(len(book), dtype=bool)
    for group in book.model_groups:
        found[group.trades] |= "seed" in group.terms
    return found


def short_of_target(book: Book, market: Market) -> NDArray[np.bool_]:
    """The trades that ran out of paths before their standard error fell to its target."""
    allowed = np.full(len(book), np.inf)
    for group in (group for group in book.model_groups if "seed" in group.terms):
        capped = group.take(np.flatnonzero(group.terms["paths"] == MOST_PATHS_TO_A_TARGET))
        allowed[capped.trades] = capped.terms["target_error"] * np.abs(book.quantity[capped.trades])
    if (short := np.isfinite(allowed)).any():
        part = book.take(short)
        short[short] = standard_errors(part, market) > allowed[short] * Marks.of(part, market).spot
    return short


def pnl_errors(book: Books, market: Market, scenarios: ScenarioSet) -> Array:
    """The standard error of the whole book's P&L in each scenario, from its spread under other seeds."""
    return Portfolio.of(book).sum(lambda part: _pnl_by_seed(part, market, scenarios)).std(axis=0, ddof=1)


def _pnl_by_seed(book: Book, market: Market, scenarios: ScenarioSet) -> Array:
    part, model_groups = book.take(simulated_trades(book)), []
    if not len(part):
        return np.zeros((REPEATS, len(scenarios)))
    for group in (group for group in part.model_groups if "seed" in group.terms):
        rows, repeat = np.divmod(np.arange(REPEATS * len(group.trades)), REPEATS)
        copies = group.take(rows)
        reseeded = copies.with_terms(seed=copies.terms["seed"] + repeat)
        model_groups.append(replace(reseeded, trades=REPEATS * copies.trades + repeat))
    rows, repeat = np.divmod(np.arange(REPEATS * len(part)), REPEATS)
    # One book, so that one revaluation serves all seeds.
    copied = replace(replace(part, model_groups=[]).take(rows), model_groups=model_groups)
    and_today = ScenarioSet(scenarios.factors, scenarios.kinds, np.pad(scenarios.shocks, ((0, 0), (0, 1))))
    values = revalue(copied, market, and_today, by=repeat)
    return values[:, :-1] - values[:, -1:]
