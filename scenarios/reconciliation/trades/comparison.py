"""Our figures and the vendor's, trade by trade, and the rules under which ours are restated.

A rule comes from the vendor's profile, or is found by the search to hold for a whole group of trades.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks.trades import trade_risk
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.kinds import patterns_of
from risk.market.market import Market
from risk.validation.figures import VALUES, Figures
from risk.validation.repricing import Changes, Repricer
from scenarios.reconciliation.profile import BY_KEY, Convention, VendorProfile
from scenarios.reconciliation.trades.causes import InputCause, QuotingCause, together
from scenarios.reconciliation.trades.tickets import by_ticket, leading_legs

DUST = 1e-10  # of the notional: the floating-point error in a figure that should be zero
EXACT = 1e-7  # two programs that work out the same Greek agree to about this share, and values far better


@dataclass(eq=False)
class Rule:
    """A cause that is taken to hold for some figures, which `cells` marks (measures x trades)."""

    cause: InputCause | QuotingCause
    convention: Convention
    cells: Mask
    is_given: bool = False  # by the profile
    rivals: list[str] = field(default_factory=list)
    moved: Any = None  # the cells whose figure it changes
    exceptions: Any = False  # the cells within its scope that agree without it


class Expected(NamedTuple):
    """The figure that we expect from the vendor under some causes. `precision` is how near an exact match would be."""

    value: Array
    tolerance: Array
    precision: Array


@dataclass(eq=False)
class Comparison:
    """The figures of the trades that both sides have, as tables of measures x trades.

    `expected` holds our figures restated under all the rules.
    """

    repricer: Repricer
    profile: VendorProfile
    measures: list[str]
    vendor: Array
    rounding: Array
    rules: list[Rule] = field(default_factory=list)

    def __post_init__(self) -> None:
        book, market = self.repricer.book, self.repricer.history.today
        self.legs_of = book.tickets.legs_of
        self._unaltered = Figures(book, market, Changes(), self._yesterday, {})
        self.base = by_ticket(self._unaltered)
        if set(self.measures) - set(VALUES):
            self.base.learn(trade_risk(book, market))
        self.trades, self.tolerances = leading_legs(self.repricer), list(map(self.profile.tolerance, self.measures))
        self.restated = np.full((3, *self.vendor.shape), np.nan)
        self._applies: dict[InputCause, Mask] = {}
        self._restate(np.arange(len(self.trades)), range(len(self.measures)))
        for convention in self.profile.conventions:
            cause = BY_KEY[convention.cause]
            self.adopt(Rule(cause, convention, self.scope(convention), is_given=True))
        self.ours, self.own_tolerance, self.own_scale = self.restated.copy()
        self.matched = self.agrees

    def _yesterday(self) -> Market:
        return self.repricer.market(Changes(stale=patterns_of("fx", "commodity")))

    @property
    def expected(self) -> Array:
        return self.restated[0]

    @property
    def tolerance(self) -> Array:
        return self.restated[1]

    @property
    def scale(self) -> Array:
        """How many of the vendor's units make one of ours, for each figure."""
        return self.restated[2]

    @property
    def agrees(self) -> Mask:
        return np.abs(self.vendor - self.expected) <= self.tolerance

    @property
    def broken(self) -> Mask:
        return (np.abs(self.vendor - self.expected) > self.tolerance) & ~self.matched

    def applies(self, cause: InputCause) -> Mask:
        if cause not in self._applies:
            self._applies[cause] = np.broadcast_to(np.asarray(cause.applies(self.trades), bool), len(self.trades))
        return self._applies[cause]

    def scope(self, convention: Convention) -> Mask:
        """The figures (measures x trades) that a convention applies to."""
        cause, trades = BY_KEY[convention.cause], np.ones(len(self.trades), bool)
        for column in ("underlying", "product", "book"):
            if chosen := getattr(convention, column):
                names = self.trades[column].cat.categories
                inside = [any(f"{name}/".startswith(f"{each}/") for each in chosen) for name in names]
                trades &= self.trades[column].isin(names[inside]).to_numpy()
        cells = np.zeros(self.vendor.shape, bool)
        if isinstance(cause, InputCause):
            cells[:] = trades & self.applies(cause)
        else:
            measures = set(convention.measures or cause.measures) & set(cause.measures)
            cells[[name in measures for name in self.measures]] = trades
        return cells

    def adopt(self, rule: Rule) -> None:
        """Add a rule and restate our figures. A rule that the search found skips figures that already agree."""
        agreed, before = self.agrees, self.restated.copy()
        self.restated = self.under(rule)
        rule.moved = rule.cells & (np.abs(self.expected - before[0]) > 0.5 * self.tolerance)
        if not rule.is_given:
            spared = agreed & ~self.agrees
            spared = np.broadcast_to(spared.any(axis=0), spared.shape) if isinstance(rule.cause, InputCause) else spared
            rule.exceptions, rule.cells, rule.moved = spared, rule.cells & ~spared, rule.moved & ~spared
            self.restated[:, spared] = before[:, spared]
        self.rules.append(rule)

    def under(self, rule: Rule) -> Array:
        """What `restated` would be if this rule were added. An earlier rule that conflicts with it gives way."""
        for other in (other for other in self.rules if not other.cause.goes_with(rule.cause)):
            rule.cells &= ~other.cells
        trial = copy(self)
        trial.rules, trial.restated = [*self.rules, rule], self.restated.copy()
        trial._restate(np.flatnonzero(rule.cells.any(axis=0)), np.flatnonzero(rule.cells.any(axis=1)))
        return trial.restated

    def _restate(self, rows: Indices, measures: Iterable[int]) -> None:
        for inputs, these in self.by_inputs(rows):
            figures = self.figures(inputs, these)
            for m in measures:
                value, times = self.stated(figures, m, these)
                self.restated[:, m, these] = *self.guess(figures, m, these, value, times)[:2], np.abs(times)

    def by_inputs(self, rows: Indices) -> Iterator[tuple[tuple[InputCause, ...], Indices]]:
        """These trades, in groups that have the same input rules."""
        rules = [rule for rule in self.rules if isinstance(rule.cause, InputCause)]
        keys = pd.factorize(sum((rule.cells[0, rows] * 2.0**n for n, rule in enumerate(rules)), 0.0 * rows))[0]
        for key in range(keys.max(initial=-1) + 1):
            these = rows[keys == key]
            yield tuple(rule.cause for rule in rules if rule.cells[0, these[0]]), these  # type: ignore[misc]

    def figures(self, inputs: Sequence[InputCause], rows: Indices) -> Figures:
        """These tickets' figures, repriced under some input causes."""
        if not inputs:
            return self.base.take(rows)
        changes = together(inputs)
        return self.on(*self.repricer.altered(changes, self.legs_of(rows)), changes)

    def on(self, book: Book, market: Market, changes: Changes) -> Figures:
        """The figures of a book's tickets."""
        return by_ticket(self._unaltered.on(book, market, changes))

    def standing(self, m: int, rows: Indices) -> Iterator[tuple[QuotingCause, Mask]]:
        """The quoting rules that hold for some of these figures, each with a mask of them."""
        for rule in self.rules:
            if isinstance(rule.cause, QuotingCause) and rule.cells[m, rows].any():
                yield rule.cause, rule.cells[m, rows]

    def stated(self, figures: Figures, m: int, rows: Indices) -> tuple[Array, Array]:
        """Our readings of a measure (rows; a rho has several) under the quoting rules, and their multiplier."""
        value, times = figures.readings(self.measures[m]), np.ones(len(rows))
        for cause, holds in self.standing(m, rows):
            with np.errstate(all="ignore"):
                restated = cause.restate(figures, self.measures[m])
            holds = holds & np.isfinite(restated.add + restated.times)
            value, times = value + np.where(holds, restated.add, 0.0), times * np.where(holds, restated.times, 1.0)
        return value, times

    def guess(
        self, figures: Figures, m: int, rows: Indices, readings: Array, times: Array, slack: Any = 0.0, at: Any = ...
    ) -> Expected:
        """Of the ways to read our figure, the one nearest to the vendor's.

        `slack` is an extra uncertainty in our figure, in our units. `at` gives the places of `rows` among the figures.
        """
        measure, vendor, rounding = self.measures[m], self.vendor[m, rows], self.rounding[m, rows]
        absolute, relative = self.tolerances[m]
        exact = EXACT / 100 if measure in VALUES else EXACT
        with np.errstate(all="ignore"):
            value = readings[0] * times
            for other in readings[1:]:
                value = np.where(np.abs(other * times - vendor) < np.abs(value - vendor), other * times, value)
            value = np.where(np.isinf(value), np.nan, value)
            slack = slack + DUST * figures.notional(measure)[at]
            error, times, size = figures.error(measure)[at], np.abs(times), np.abs(value)
            tolerance = rounding + times * (absolute + slack + self.profile.standard_errors * error) + relative * size
            return Expected(value, tolerance, rounding + times * (slack + error) + exact * size + 1e-12)

    def judged(self, m: int, rows: Indices, guess: Expected, width: Any = np.inf) -> tuple[Mask, Array]:
        """Whether the expected figure closes the break, and its evidence. `width` caps the difference before it."""
        vendor = self.vendor[m, rows]
        left, width = np.abs(guess.value - vendor), np.fmin(np.abs(vendor - self.expected[m, rows]), width)
        return left <= guess.tolerance, log_odds(width, left, guess.precision)


def log_odds(gap: Array, left: Array, precision: Array) -> Array:
    """The evidence for a cause that shrinks a difference from `gap` to `left`: the log odds against chance."""
    with np.errstate(all="ignore"):
        return np.log(np.fmax(gap / np.maximum(left, precision), 1.0))
