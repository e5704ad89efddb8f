"""Every method is a set of scenarios to revalue, and a way to read a distribution from their P&L.

P&L adds up over trades, so the same plan serves a book, a part of it, or stored vectors plus new trades.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from risk.book import Book
from risk.market.history import History
from risk.market.market import Market
from risk.pricing.jets import Array
from risk.problems import InputError
from risk.scenario_set import Scenarios, ScenarioSet
from risk.valuation import SCENARIOS_A_ROUND, Grouping, profit_and_loss, revalue
from scenarios.var import generators
from scenarios.var.distributions import Distribution, ParetoTail, Sample, covariance_error
from scenarios.var.draws import Draws
from scenarios.var.filtering import Recursion, filtered, fit_garch
from scenarios.var.measures import Losses
from scenarios.var.parametric import Expansion, Quadratic
from scenarios.var.settings import PARAMETRIC, Method, VarSettings

MOST_NUMBERS = 50_000_000  # paths x books: 400 MB
MOST_SHOCKS = 500_000_000  # paths x factors; only the tail's are held


@dataclass(frozen=True, eq=False)
class Plan:
    """`read` takes the scenarios' P&L and the names of its columns. Its figures are then multiplied by `multiplier`."""

    method: Method
    horizon: int
    scenarios: ScenarioSet | Draws
    read: Callable[[Array, Sequence[str]], Distribution]
    scaling: str = "none"
    mended_smiles: Collection[int] = ()  # the scenarios' places; draws add theirs as they are revalued

    @property
    def shocks_key(self) -> int:
        """The same for plans with the same shocks, which need one revaluation between them."""
        return id(getattr(self.scenarios, "shocks", self.scenarios))

    @property
    def multiplier(self) -> float:
        return math.sqrt(self.horizon) if self.scaling == "root_time" else 1.0


def daily_moves(history: History, factors: Sequence[str], settings: VarSettings, more_days: int = 0) -> ScenarioSet:
    """The daily moves that the methods need, today and on each of `more_days` earlier days. Refuses too few."""
    longer = max(settings.horizon) - 1 if settings.scaling == "overlapping" else 0
    count = settings.window + longer + more_days
    if "stressed" in settings.methods:
        days, start = history.quoted_days(factors), settings.stressed.start
        searched = len(days) - 1 - (int(np.searchsorted(days, np.datetime64(start))) if start else 0)
        needed = settings.stressed.window + longer + more_days
        if start and searched < needed:
            raise InputError(f"the stressed window needs {needed:,} days after {start}; set var.stressed.start earlier")
        count = max(count, needed, searched)
    return history.moves(factors, count)


def refuse_too_many_paths(book: Book, settings: VarSettings) -> None:
    most = min(MOST_SHOCKS // max(len(book.factors), 1), MOST_NUMBERS // len(book.tree.nodes))
    if "monte_carlo" in settings.methods and settings.monte_carlo.paths > most:
        sizes = f"{len(book.factors):,} factors and {len(book.tree.nodes):,} books"
        raise InputError(f"with {sizes}, var.monte_carlo.paths may be at most {most:,}; lower it")


def scenario_pnl(book: Book, market: Market, scenarios: Scenarios, by: Grouping = "book") -> Array:
    """Scenarios x groups. Among few, the unchanged market rides along as one more scenario, which saves a call."""
    if not isinstance(scenarios, ScenarioSet) or len(scenarios) > SCENARIOS_A_ROUND:
        return profit_and_loss(book, market, scenarios, by=by).to_numpy()
    values = revalue(book, market, scenarios.and_unchanged(), by=by)
    return (values[:, :-1] - values[:, -1:]).T


@dataclass(eq=False)
class Forecaster:
    """Plans for one day. `daily` ends on that day, so nothing later can be seen.

    `fitted` keeps what is slow to find, and may be handed to a later day's forecaster.
    """

    book: Book
    market: Market
    daily: ScenarioSet
    settings: VarSettings
    fitted: dict[str, Any] = field(default_factory=dict)
    _made: dict[Any, Any] = field(default_factory=dict, init=False)

    def plans(self) -> list[Plan]:
        return [self.plan(method, horizon) for method in self.settings.methods for horizon in self.settings.horizon]

    def plan(self, method: Method, horizon: int) -> Plan:
        """Plans that need the same scenarios hold the same object, so that those are revalued once."""
        if horizon > 1 and self.settings.scaling == "root_time":
            return replace(self.plan(method, 1), horizon=horizon, scaling="root_time")
        plan = _once(self._made, (method, horizon), lambda: self._plan(method, horizon))
        is_normal = method in (*PARAMETRIC, "monte_carlo")
        return replace(plan, scaling="scaled_covariance" if is_normal else "overlapping") if horizon > 1 else plan

    def _plan(self, method: Method, horizon: int) -> Plan:
        settings = self.settings
        if method in PARAMETRIC:
            root, days = self._covariance
            expansion = Expansion.of(self.daily, root, with_gamma=method == "delta_gamma")
            bumps = _once(self._made, method, lambda: expansion.bumps(self.daily))
            return Plan(method, horizon, bumps, lambda p, _: Quadratic(expansion, p, horizon, covariance_error(days)))
        scenarios: ScenarioSet | Draws
        if is_drawn := method == "monte_carlo":
            draws = Draws(self.market, self.daily, self._covariance[0], horizon, settings.monte_carlo)
            scenarios, mended = draws if len(draws) > SCENARIOS_A_ROUND else draws.take(slice(None)), draws.mended
        else:
            scenarios = self._scenarios(method, horizon)
            mended = generators.mend_smiles(self.market, scenarios) if method.startswith("filtered") else set()

        def read(pnl: Array, names: Sequence[str]) -> Distribution:
            losses = Losses(pnl, scenarios.weights, overlap=1 if is_drawn else horizon)
            sample = Sample(losses, settings, covariance_error(self._covariance[1]) if is_drawn else 0.0)
            return ParetoTail(sample, list(names)) if method == "evt" else sample

        return Plan(method, horizon, scenarios, read, mended_smiles=mended)

    def _scenarios(self, method: Method, horizon: int) -> ScenarioSet:
        settings = self.settings
        if method == "stressed":
            return self._stressed(horizon)
        window = self.daily.take(slice(-(settings.window + horizon - 1), None))
        if method in ("filtered_ewma", "filtered_garch"):
            recursion = Recursion.ewma(settings.filtered.decay)
            if method == "filtered_garch":
                recursion = _once(self.fitted, "garch", lambda: fit_garch(self._window))
            return generators.overlapping(filtered(window, recursion, horizon, settings.filtered), horizon)
        moves = _once(self._made, horizon, lambda: generators.overlapping(window, horizon))
        if method == "age_weighted":
            return replace(moves, weights=generators.declining_weights(len(moves), settings.age_weighted.decay))
        return moves

    def _stressed(self, horizon: int) -> ScenarioSet:
        """One window, the worst for the whole book, serves every part of it."""
        settings, daily = self.settings, self.daily
        if start := settings.stressed.start:
            daily = daily.take(slice(daily.labels.searchsorted(str(start), "right"), None))
        moves = generators.overlapping(daily, horizon)

        def search() -> str:
            pnl = scenario_pnl(self.book, self.market, moves, np.zeros(len(self.book), np.intp))[:, 0]
            return moves.labels[generators.worst_window(pnl, settings)]

        first = moves.labels.searchsorted(_once(self.fitted, stressed_key(horizon), search))
        return moves.take(slice(first, first + settings.stressed.window))

    @cached_property
    def _window(self) -> ScenarioSet:
        return self.daily.take(slice(-self.settings.window, None))

    @cached_property
    def _covariance(self) -> tuple[Array, float]:
        return generators.covariance_root(self._window.shocks, self.settings.covariance)


def stressed_key(horizon: int) -> str:
    """Under which `Forecaster.fitted` holds the first scenario of the stressed window."""
    return f"stressed {horizon}"


def each_pnl(plans: Sequence[Plan], price: Callable[[Plan], Array]) -> list[Array]:
    """Each plan's P&L; `price` is called once for plans with the same shocks."""
    found: dict[int, Array] = {}
    return [_once(found, plan.shocks_key, lambda: price(plan)) for plan in plans]  # noqa: B023


def _once(kept: dict[Any, Any], key: Any, make: Callable[[], Any]) -> Any:
    if key not in kept:
        kept[key] = make()
    return kept[key]
