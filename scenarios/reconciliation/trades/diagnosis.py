"""Search for the causes of breaks: cheap and simple causes first, each only on trades that are still unexplained."""

from collections.abc import Callable

import numpy as np

from risk import progress
from risk.kernel.arrays import Indices
from scenarios.reconciliation.trades.comparison import Comparison
from scenarios.reconciliation.trades.fits import CLEAR, Fits
from scenarios.reconciliation.trades.implied import try_notional, try_shifts
from scenarios.reconciliation.trades.inputs import INPUTS
from scenarios.reconciliation.trades.mixing import try_mixing
from scenarios.reconciliation.trades.pairs import try_pairs
from scenarios.reconciliation.trades.search import Search
from scenarios.reconciliation.trades.systematic import adopt_systematic
from scenarios.reconciliation.trades.verdict import Verdicts, judge

MANY, SAMPLE = 8000, 1500  # where so many trades break, what holds for whole groups is first learnt on a sample
MOST_ROUNDS = 5


def diagnose(comparison: Comparison) -> tuple[Verdicts, set[str]]:
    """Explain the breaks that remain under the adopted rules. Also gives the causes that could not be tried."""
    everything, untried = np.arange(len(comparison.trades)), set[str]()
    sample = np.sort(np.random.default_rng(0).permutation(everything)[:SAMPLE])
    with progress.task("Looking for causes"):
        if comparison.broken.any(axis=0).sum() > MANY:
            _learn(comparison, sample, untried)
        return _learn(comparison, everything, untried).run(_try_the_rest), untried


def _learn(comparison: Comparison, among: Indices, untried: set[str]) -> "_SearchRound":
    """Search and adopt rules in turn until no new rule is found, and return the last search."""
    for rounds_left in reversed(range(MOST_ROUNDS)):
        round_ = _SearchRound(comparison, among, Fits(untried))
        if not (rounds_left and round_.finds_rule()):
            round_.run(try_pairs)
            if not (rounds_left and round_.finds_rule()):
                break
    return round_


class _SearchRound:
    """One search among some trades, during which no rule changes. It starts with quoting and single input causes."""

    def __init__(self, comparison: Comparison, among: Indices, fits: Fits) -> None:
        self.comparison, self.among, self.fits, self.broken = comparison, among, fits, comparison.broken
        self.rows = self.open = among[self.broken[:, among].any(axis=0)]
        self.searches = [Search(comparison, inputs, rows, fits) for inputs, rows in comparison.by_inputs(self.rows)]
        self.verdicts = self._searched(lambda search, _: search.try_quotings())
        self.run(_try_inputs)

    def run(self, stage: Callable[[Search, Indices], None]) -> Verdicts:
        if len(self.open):
            self.verdicts = self._searched(stage)
        return self.verdicts

    def _searched(self, stage: Callable[[Search, Indices], None]) -> Verdicts:
        for search in self.searches:
            if len(rows := np.intersect1d(search.rows, self.open)):
                stage(search, rows)
        verdicts = judge(self.comparison, self.fits.frame(), self.broken, self.rows)
        explained, left = verdicts.explained, self.broken.copy()
        left[explained["measure"], explained["trade"]] = False
        surest = explained.groupby("trade")["strength"].max().reindex(self.rows).to_numpy()
        self.open = self.rows[left[:, self.rows].any(axis=0) | ~(surest >= CLEAR)]
        return verdicts

    def finds_rule(self) -> bool:
        return adopt_systematic(self.comparison, self.verdicts, self.among, self.fits)


def _try_the_rest(search: Search, rows: Indices) -> None:
    for cause in (cause for cause in INPUTS if cause.after in search.effects):
        search.try_input(cause, rows)
    try_mixing(search, rows)
    try_shifts(search, rows)


def _try_inputs(search: Search, rows: Indices) -> None:
    try_notional(search, search.trial((), rows, search.base.take(search.place(rows))))
    for cause in (cause for cause in INPUTS if not cause.after):
        if trial := search.try_input(cause, rows):
            try_notional(search, trial)
