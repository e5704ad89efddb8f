"""Try every quoting cause of one measure at once, in a table of causes x trades."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from risk.kernel.arrays import Array, Indices, Mask
from risk.validation.figures import Figures
from scenarios.reconciliation.trades.causes import InputCause
from scenarios.reconciliation.trades.comparison import Comparison
from scenarios.reconciliation.trades.fits import CLEAR, NEAR, NUMBER, Fits
from scenarios.reconciliation.trades.quoting import QUOTINGS

CELLS_AT_ONCE = 200_000


@dataclass(eq=False)
class QuotingSearch:
    """One measure restated under each quoting cause.

    Causes that need further valuations are tried only on the trades marked `costly` that no other cause fits.
    """

    comparison: Comparison
    fits: Fits
    inputs: tuple[InputCause, ...]
    figures: Figures
    m: int
    rows: Indices
    costly: Any = True

    def __post_init__(self) -> None:
        c = self.comparison
        self.causes = [cause for cause in QUOTINGS if c.measures[self.m] in cause.measures]
        self.numbers, self.vendor = np.array([NUMBER[cause] for cause in self.causes]), c.vendor[self.m, self.rows]
        self.readings, self.times = c.stated(self.figures, self.m, self.rows)
        self.add, self.factor = np.full((2, len(self.causes), len(self.rows)), np.nan)
        self._try(np.arange(len(self.rows)), costly=False)
        exact = (self.closes & (self.distance <= self.guess.precision) & (self.evidence > 3 * CLEAR)).any(axis=0)
        if any(cause.is_costly for cause in self.causes) and len(wanted := np.flatnonzero(self.costly & ~exact)):
            self._try(wanted, costly=True)
        self.is_closed: Mask = (self.closes & (self.evidence > 2 * CLEAR)).any(axis=0)

    def _try(self, k: Indices, *, costly: bool) -> None:
        """Restate the figures at places `k` under the cheap causes, or under the `costly` ones."""
        c, m, rows, figures = self.comparison, self.m, self.rows, self.figures.take(k)
        standing = list(c.standing(m, rows))
        with np.errstate(all="ignore"):
            for n, cause in enumerate(self.causes):
                if cause.is_costly == costly:
                    with self.fits.attempt(*self.inputs, cause):
                        self.add[n, k], self.factor[n, k] = cause.restate(figures, c.measures[m])
                    for _, holds in (each for each in standing if not cause.goes_with(each[0])):
                        self.factor[n, holds] = np.nan
            self.guess = c.guess(self.figures, m, rows, self.readings[:, None] + self.add, self.times * self.factor)
        # A vendor's zero is no evidence for a unit so large that everything rounds to it.
        left = np.abs(self.vendor - self.readings * self.times).min(axis=0)
        closes, self.evidence = c.judged(m, rows, self.guess, np.minimum(np.abs(self.vendor), left))
        self.changes = np.abs(self.guess.value - self.readings[0] * self.times) > self.guess.precision
        worth = (self.evidence > 0) | np.array(["size" in cause.slots for cause in self.causes])[:, None]
        self.closes, self.distance = closes & self.changes & worth, np.abs(self.guess.value - self.vendor)

    def note(self, without_inputs: Array | None = None, **by_trade: Array) -> None:
        """Record the quoting causes that close a break.

        `without_inputs` is `distance` before the trial's input causes. Only the improvement on it is evidence for them.
        """
        n, k = np.nonzero(self.closes)
        columns = {name: values[k] for name, values in by_trade.items()}
        if without_inputs is not None:
            left = np.maximum(self.distance[n, k], self.guess.precision[n, k])
            columns["extra"] = np.log(np.maximum(np.nan_to_num(without_inputs[n, k], nan=np.inf) / left, 1.0))
        found = {"quoting": self.numbers[n], "value": self.guess.value[n, k], "evidence": self.evidence[n, k]}
        found["is_exact"] = self.distance[n, k] <= self.guess.precision[n, k]
        self.fits.add(self.inputs, self.rows[k], measure=self.m, **found, **columns)

    def note_near_misses(self) -> None:
        """For each break that no quoting cause closes, record the one that comes nearest."""
        evidence = np.where(self.changes, self.evidence, 0.0)
        k = np.flatnonzero(~self.closes.any(axis=0) & (evidence.max(axis=0) > NEAR))
        burdens = np.array([cause.burden for cause in self.causes])
        n = np.where(evidence[:, k] > NEAR, evidence[:, k] - burdens[:, None], -np.inf).argmax(axis=0)
        found = {"quoting": self.numbers[n], "value": self.guess.value[n, k], "evidence": evidence[n, k]}
        self.fits.add(self.inputs, self.rows[k], measure=self.m, closes=False, **found)

    def note_pairs(self) -> None:
        """For each break that no single quoting cause closes, record the pairs of them that do."""
        c, m, add, factor = self.comparison, self.m, self.add, np.where(self.changes, self.factor, np.nan)
        pairs = combinations(range(len(self.causes)), 2)
        first, second = np.array([(i, j) for i, j in pairs if self.causes[i].goes_with(self.causes[j])]).T
        unclosed = np.flatnonzero(~self.is_closed)
        for k in np.array_split(unclosed, 1 + len(unclosed) * len(first) // CELLS_AT_ONCE):
            adds, factors = add.take(k, axis=1), factor.take(k, axis=1)
            with np.errstate(all="ignore"):
                both = (self.readings[0, k] + adds)[first] + adds[second]
                both *= (factors * (self.times[k] / self.vendor[k]))[first]
                both *= factors[second]
                n, near = np.nonzero((both > 0.95) & (both < 1.05))
            k, i, j = k[near], first[n], second[n]
            readings, times = self.readings[:1, k] + add[i, k] + add[j, k], self.times[k] * factor[i, k] * factor[j, k]
            guess = c.guess(self.figures, m, self.rows[k], readings, times, at=k)
            width = np.min([np.abs(self.vendor[k]), self.distance[i, k], self.distance[j, k]], axis=0)
            closes, evidence = c.judged(m, self.rows[k], guess, width)
            f = closes & (evidence > 0)
            found = {"quoting": self.numbers[i[f]], "quoting_2": self.numbers[j[f]], "value": guess.value[f]}
            found["is_exact"] = (np.abs(guess.value - self.vendor[k]) <= guess.precision)[f]
            self.fits.add((), self.rows[k[f]], measure=m, evidence=evidence[f], **found)
            self.is_closed[k[f & (evidence > 3 * CLEAR)]] = True
