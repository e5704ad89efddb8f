"""Stressed VaR: the search for each book's worst window of consecutive days in the history."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from risk.kernel.arrays import Array
from risk.market.dates import as_days
from risk.market.history import History
from scenarios.var.measures import expected_shortfall, value_at_risk
from scenarios.var.settings import VarSettings

BASEL_START = np.datetime64("2007-01-01")  # MAR33.7: the search must go back to 2007 at least


def search_start(history: History, settings: VarSettings) -> np.datetime64:
    """The first day of the search for the stressed window.

    By default it is the first day on which the whole market has a history, but no later than 2007. So no trade can
    shorten the search: a factor that starts later needs a proxy.
    """
    if settings.stressed.start:
        return np.datetime64(settings.stressed.start)
    quotes, grace = history.quotes, history.settings.history.max_gap_days
    lenders = {quotes.proxies.get(name, name) for name in quotes.table if name not in quotes.fixed}
    firsts = as_days([history.quoted(name)[0][0] for name in lenders])
    latest = max(BASEL_START, history.scenario_days[0])
    if (firsts > latest + grace).any():  # a holiday on the first day is no late start
        return firsts[firsts <= latest + grace].max(initial=latest)
    return firsts.max(initial=history.scenario_days[0])


def worst_windows(pnl: Array, settings: VarSettings) -> Sequence[int]:
    """Where each column's window with the largest VaR starts. Ties go to the larger ES, then to the later window."""
    firsts = []
    for vector in pnl.T:
        runs = sliding_window_view(vector, settings.stressed.window).T
        var = value_at_risk(runs, settings.confidence[0], settings.quantile)
        tied = np.flatnonzero(var == var.max())[::-1]
        shortfalls = expected_shortfall(runs[:, tied], settings.es_confidence[0], settings.shortfall)
        firsts.append(int(tied[shortfalls.argmax()]))
    return firsts
