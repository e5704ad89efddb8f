"""Check TARFs and accumulators by the other method: solved values by simulation, and simulated ones by the solver.

Both run on the whole market, smile and term structures included. The schedule and the past are taken from our book.
"""

from collections.abc import Iterator

import numpy as np

from risk.book import Book
from risk.greeks.redemption_watch import open_fixing_legs, with_routine
from risk.greeks.units import Marks
from risk.market.market import Market
from risk.validation.local_vol import PATHS, STANDARD_ERRORS, Opinion
from risk.valuation.revaluation import local_values

BOTH_METHODS = "solver and simulation"
# What the solver's mesh and the paths' steps may cost, as a share of a standard deviation of the remaining notional.
METHOD_ERROR = 2e-3


def redemption_opinions(whole: Book, market: Market) -> Iterator[Opinion]:
    if not len(rows := open_fixing_legs(whole)):
        return
    book = whole.take(rows)
    marks, is_simulated = Marks.of(book, market), (book.trades["model"] == "monte_carlo").to_numpy()
    remaining = np.abs(book.quantity) * book.trades["notional_multiple"].to_numpy() * marks.spot
    allowed, (ours, errors) = METHOD_ERROR * remaining * marks.total_vol, local_values(book, market)

    def opinion(these: np.ndarray, engine: str, other: Book) -> Opinion:
        values, noise = local_values(other, market)
        tolerance, rate = STANDARD_ERRORS * (errors[these] + noise) + allowed[these], marks.fx_rate[these]
        return Opinion(rows[these], engine, ours[these] * rate, values * rate, tolerance * rate)

    if len(these := np.flatnonzero(is_simulated)):
        yield opinion(these, "finite differences", with_routine(book.take(these), market, "value"))
    these = np.flatnonzero(~is_simulated)
    for seed, paths in enumerate((4 * PATHS[0], PATHS[1])):  # one that seems to fail is simulated again
        if len(these):
            simulated = with_routine(book.take(these), market, "second_opinion", paths=paths, seed=seed)
            found = opinion(these, f"{paths:,} paths", simulated)
            last = (np.abs(found.ours - found.reference) <= found.tolerance) | (paths == PATHS[1])
            yield Opinion(
                found.rows[last], found.engine, found.ours[last], found.reference[last], found.tolerance[last]
            )
            these = these[~last]
