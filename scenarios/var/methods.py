"""The VaR methods. Each is a set of scenarios to revalue, and a way to read a distribution from their P&L.

P&L adds up over trades, so the same plan serves a book, a part of it, or stored vectors plus new trades.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk.book import Book
from risk.kernel.arrays import Array, Indices
from risk.market.history import History
from risk.market.market import Market
from risk.market.scenario_set import Scenarios, ScenarioSet
from risk.portfolio import Books, Portfolio
from risk.problems import InputError
from risk.valuation.revaluation import SCENARIOS_A_ROUND, Grouping, profit_and_loss, revalue
from scenarios.var import generators
from scenarios.var.distributions import Distribution, Empirical, ParetoTail, covariance_error
from scenarios.var.draws import Draws
from scenarios.var.filtering import VarianceRecursion, filtered, fit_garch
from scenarios.var.measures import Losses
from scenarios.var.parametric import DeltaGamma, TaylorExpansion
from scenarios.var.settings import PARAMETRIC, Method, VarSettings
from scenarios.var.stressed import search_start, worst_windows

MOST_NUMBERS = 50_000_000  # paths x books: 400 MB
MOST_SHOCKS = 500_000_000  # paths x factors; only the tail's are held
ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class VarPlan:
    """The scenarios that one VaR method revalues, and how their P&L becomes a distribution.

    `read` takes the scenarios' P&L and the names of its columns. Its figures are then multiplied by `multiplier`.

    With `windows`, each book is measured on its own run of the scenarios.
    """

    method: Method
    horizon: int
    scenarios: ScenarioSet | Draws
    read: Callable[[Array, Sequence[str]], Distribution]
    scaling: str = "none"
    windows: Mapping[str, slice] = field(default_factory=dict)

    def rows(self, book: str) -> slice:
        """The scenarios that count for this book."""
        return self.windows.get(book, slice(None))

    def of_book(self, book: str) -> "VarPlan":
        """The plan with only the scenarios that count for this book."""
        return replace(self, scenarios=self.scenarios.take(self.rows(book)), windows={}) if self.windows else self

    def distribution(self, pnl: Array, books: Sequence[str]) -> Distribution:
        """These books' P&L distribution, from their P&L in all the scenarios (rows)."""
        if self.windows:
            pnl = np.column_stack([pnl[self.rows(book), column] for column, book in enumerate(books)])
        return self.read(pnl, books)

    @property
    def shocks_key(self) -> int:
        """A key that is equal for plans with the same shocks, which can share one revaluation."""
        return id(getattr(self.scenarios, "shocks", self.scenarios))

    @property
    def multiplier(self) -> float:
        return math.sqrt(self.horizon) if self.scaling == "root_time" else 1.0


def daily_moves(history: History, factors: Sequence[str], settings: VarSettings, more_days: int = 0) -> ScenarioSet:
    """The daily moves that the methods need, today and on each of `more_days` earlier days. Refuses too few."""
    longer = max(settings.horizon) - 1 if settings.scaling == "overlapping" else 0
    count = settings.window + longer + more_days
    if "stressed" not in settings.methods:
        return history.moves(factors, count)
    days, start = history.scenario_days, search_start(history, settings)
    searched, needed = int((days >= start).sum()) - 1, settings.stressed.window + longer + more_days
    if settings.stressed.start and searched < needed:
        raise InputError(f"the stressed window needs {needed:,} days after {start}; set var.stressed.start earlier")
    try:
        return history.moves(factors, max(count, needed, searched))
    except InputError as error:
        history.moves(factors, max(count, needed))
        remedy = f". Stressed VaR searches every day from {start}; var.stressed.start sets a later one"
        raise InputError(replace(one, message=one.message + remedy) for one in error.problems) from None


def market_moves(history: History, settings: VarSettings, more_days: int = 0) -> ScenarioSet | None:
    """The whole market's daily moves, if Monte Carlo needs them."""
    return history.market_moves(settings.window + more_days) if "monte_carlo" in settings.methods else None


def refuse_too_many_paths(book: Books, settings: VarSettings) -> None:
    most = min(MOST_SHOCKS // max(len(book.factors), 1), MOST_NUMBERS // len(book.tree.nodes))
    if "monte_carlo" in settings.methods and settings.monte_carlo.paths > most:
        sizes = f"{len(book.factors):,} factors and {len(book.tree.nodes):,} books"
        raise InputError(f"with {sizes}, var.monte_carlo.paths may be at most {most:,}; lower it")


def scenario_pnl(book: Books, market: Market, scenarios: Scenarios, by: Grouping = "book") -> Array:
    """The P&L of scenarios x groups. If they are few, the unchanged market is valued in the same call."""
    if isinstance(book, Portfolio):
        return book.sum(lambda part: scenario_pnl(part, market, scenarios, by))
    if not isinstance(scenarios, ScenarioSet) or len(scenarios) > SCENARIOS_A_ROUND:
        return profit_and_loss(book, market, scenarios, by=by).to_numpy()
    values = revalue(book, market, scenarios.and_unchanged(), by=by)
    pnl = values.ravel()[: len(values) * len(scenarios)].reshape(len(values), len(scenarios))
    for rows in (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(values), ROWS_AT_ONCE)):
        pnl[rows] = values[rows, :-1] - values[rows, -1:]  # in the values' own memory, as they may be one for each leg
    return pnl.T


def ticket_pnl(book: Book, market: Market, scenarios: Scenarios, tickets: Indices) -> Array:
    """The P&L of scenarios x these tickets, whose places must ascend."""
    legs = book.tickets.legs_of(tickets)
    return scenario_pnl(book.take(legs), market, scenarios, np.searchsorted(tickets, book.tickets.of_leg[legs]))


@dataclass(eq=False)
class Forecaster:
    """Makes the VaR plans of one day. `daily` ends on that day, so there is no look-ahead.

    `fitted` keeps the GARCH fits and stressed windows, and may be handed to a later day. Monte Carlo draws from the
    moves of the `whole_market`, so that a book's draws do not depend on the factors that other books bring.
    """

    book: Books
    market: Market
    daily: ScenarioSet
    settings: VarSettings
    fitted: dict[str, Any] = field(default_factory=dict)
    whole_market: ScenarioSet | None = None
    _made: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, book: Books, history: History, settings: VarSettings) -> "Forecaster":
        """The forecaster for the history's last day."""
        daily = daily_moves(history, book.factors, settings)
        return cls(book, history.today, daily, settings, whole_market=market_moves(history, settings))

    def plans(self) -> list[VarPlan]:
        return [self.plan(method, horizon) for method in self.settings.methods for horizon in self.settings.horizon]

    def plan(self, method: Method, horizon: int) -> VarPlan:
        """The plan of one method. Plans that need the same scenarios share one object, so that it is revalued once."""
        if horizon > 1 and self.settings.scaling == "root_time":
            return replace(self.plan(method, 1), horizon=horizon, scaling="root_time")
        plan = _once(self._made, (method, horizon), lambda: self._plan(method, horizon))
        is_normal = method in (*PARAMETRIC, "monte_carlo")
        return replace(plan, scaling="scaled_covariance" if is_normal else "overlapping") if horizon > 1 else plan

    def _plan(self, method: Method, horizon: int) -> VarPlan:
        settings = self.settings
        if method in PARAMETRIC:
            root, days = self._covariance
            expansion = TaylorExpansion.of(self.daily, root, with_gamma=method == "delta_gamma")
            bumps = _once(self._made, method, lambda: expansion.bumps(self.daily))
            return VarPlan(
                method, horizon, bumps, lambda p, _: DeltaGamma(expansion, p, horizon, covariance_error(days))
            )
        scenarios: ScenarioSet | Draws
        windows, input_error = dict[str, slice](), 0.0
        if is_drawn := method == "monte_carlo":
            root, streams, days = self._root_for_draws
            draws = Draws(self.daily, root, streams, horizon, settings.monte_carlo)
            input_error = covariance_error(days)
            scenarios = draws if len(draws) > SCENARIOS_A_ROUND else draws.take(slice(None))
        elif method == "stressed":
            scenarios, windows = self._stressed(horizon)
        else:
            scenarios = self._scenarios(method, horizon)

        def read(pnl: Array, names: Sequence[str]) -> Distribution:
            losses = Losses(pnl, scenarios.weights, overlap=1 if is_drawn else horizon)
            sample = Empirical(losses, settings, input_error)
            return ParetoTail(sample, list(names)) if method == "evt" else sample

        return VarPlan(method, horizon, scenarios, read, windows=windows)

    def _scenarios(self, method: Method, horizon: int) -> ScenarioSet:
        settings = self.settings
        window = self.daily.take(slice(-(settings.window + horizon - 1), None))
        if method in ("filtered_ewma", "filtered_garch"):
            recursion = VarianceRecursion.ewma(settings.filtered.decay)
            if method == "filtered_garch":
                recursion = _once(self.fitted, "garch", lambda: fit_garch(self._window))
            return generators.overlapping(filtered(window, recursion, horizon, settings.filtered), horizon)
        moves = _once(self._made, horizon, lambda: generators.overlapping(window, horizon))
        if method == "age_weighted":
            return replace(moves, weights=generators.declining_weights(len(moves), settings.age_weighted.decay))
        return moves

    def _stressed(self, horizon: int) -> tuple[ScenarioSet, dict[str, slice]]:
        """The moves that lie in some book's stressed window, and each book's slice of them."""
        length, moves = self.settings.stressed.window, self._searched(horizon)
        starts = _once(self.fitted, stressed_key(horizon), lambda: self.stressed_starts(horizon))
        firsts = moves.labels.searchsorted(list(starts.values()))
        rows = np.unique(np.unique(firsts)[:, None] + np.arange(length))
        places = np.searchsorted(rows, firsts).tolist()
        return moves.take(rows), {book: slice(at, at + length) for book, at in zip(starts, places, strict=True)}

    def stressed_starts(self, horizon: int) -> dict[str, str]:
        """The first scenario of each book's worst window."""
        moves = self._searched(horizon)
        firsts = worst_windows(scenario_pnl(self.book, self.market, moves), self.settings)
        return dict(zip(self.book.tree.nodes, moves.labels[firsts], strict=True))

    def _searched(self, horizon: int) -> ScenarioSet:
        start = self.settings.stressed.start
        first = self.daily.labels.searchsorted(str(start), "right") if start else 0
        return generators.overlapping(self.daily.take(slice(first, None)), horizon)

    @cached_property
    def _window(self) -> ScenarioSet:
        return self.daily.take(slice(-self.settings.window, None))

    @cached_property
    def _covariance(self) -> tuple[Array, float]:
        return generators.covariance_root(self._window.shocks, self.settings.covariance)

    @cached_property
    def _root_for_draws(self) -> tuple[Array, Sequence[str], float]:
        """The book's rows of the whole market's covariance root, its columns' names, and its independent days."""
        market = (self.whole_market or self._window).take(slice(-self.settings.window, None))
        shocks, rows = market.shocks.copy(), pd.Index(market.factors).get_indexer(self.daily.factors)
        shocks[rows] = self._window.shocks
        root, days = generators.covariance_root(shocks, self.settings.covariance)
        return root[rows], list(market.labels) if len(shocks) >= len(market) else market.factors, days


def stressed_key(horizon: int) -> str:
    """The key under which `Forecaster.fitted` holds the first scenario of each book's stressed window."""
    return f"stressed {horizon}"


def each_pnl(plans: Sequence[VarPlan], price: Callable[[VarPlan], Array]) -> list[Array]:
    """Each plan's P&L; `price` is called once for plans with the same shocks."""
    found: dict[int, Array] = {}
    return [_once(found, plan.shocks_key, lambda: price(plan)) for plan in plans]  # noqa: B023


def _once(kept: dict[Any, Any], key: Any, make: Callable[[], Any]) -> Any:
    if key not in kept:
        kept[key] = make()
    return kept[key]
