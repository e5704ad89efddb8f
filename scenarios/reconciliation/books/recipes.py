"""The method choices behind a VaR figure or a P&L vector, their alternatives, and the P&L under each."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from risk.book import Book
from risk.kernel.arrays import Array, Mask
from risk.market.factors import matches
from risk.market.history import History
from risk.market.kinds import Kind, patterns_of
from risk.market.scenario_set import Scenarios, ScenarioSet, in_parts
from risk.problems import InputError
from risk.valuation.revaluation import SCENARIOS_A_ROUND, Grouping, revalue
from scenarios.reconciliation.trades.causes import GROSS, SUBTLE
from scenarios.var.generators import overlapping
from scenarios.var.measures import QUANTILE_RULES, SHORTFALL_RULES
from scenarios.var.methods import Forecaster, VarPlan, daily_moves, market_moves, scenario_pnl
from scenarios.var.settings import Method, VarSettings, in_percent

# The windows that vendors use, in days, the likeliest first.
WINDOWS = (
    250, 500, 252, 260, 251, 261, 249, 253, 255, 100, 125, 300, 365, 499, 501, 504, 520, 521, 522,
    750, 756, 1000, 1250, 1260,
)  # fmt: skip
PRICES, VOLS, RATES = patterns_of("fx", "commodity"), patterns_of("vol"), patterns_of("rates")
UNIT_SLOTS = ["sign", "size"]
PAIR_RELIEF = 3.0  # two causes together bear their two burdens less this


@dataclass(frozen=True)
class Recipe:
    """All the choices that go into a VaR figure or a P&L vector.

    `kinds` gives patterns of factors another kind of shock, `still` has patterns of factors that are not shocked, and
    `skip` is the number of latest days left out of the window.
    """

    method: Method
    window: int
    horizon: int
    scaling: str
    quantile: str
    shortfall: str
    skip: int = 0
    kinds: tuple[tuple[str, str], ...] = ()
    still: tuple[str, ...] = ()
    returns: str = "log"
    roll_days: float = 0.0
    times: float = 1.0
    root_days: int = 1
    confidence: float | None = None
    measure: str | None = None
    centred: bool = False
    summed: bool = False
    label_shift: int = 0
    newest_first: bool = False

    @property
    def days(self) -> int:
        """The number of days that each scenario's move spans."""
        return 1 if self.scaling == "root_time" else self.horizon

    @property
    def moves(self) -> tuple[Any, ...]:
        """The parts of the recipe that decide a scenario's P&L. Recipes that agree on them share a revaluation."""
        return self.kinds, self.still, self.returns, self.roll_days, self.days


class MethodChoice(NamedTuple):
    """One way in which a vendor's recipe may differ from ours.

    Two choices with the same `slot` cannot both hold. A `costly` one needs another revaluation.
    """

    key: str
    words: str
    slot: str
    changes: dict[str, Any]
    measures: tuple[str, ...] = ("var", "es", "pnl")
    burden: float = SUBTLE
    costly: bool = False


def _shock_type(key: str, words: str, **changes: Any) -> MethodChoice:
    return MethodChoice(key, f"shock type: {words}", "shocks", changes, costly=True)


def _as(kind: str, *patterns: str) -> tuple[tuple[str, str], ...]:
    return tuple((pattern, kind) for pattern in patterns)


def _scaling(key: str, words: str, measures: tuple[str, ...], **changes: Any) -> MethodChoice:
    return MethodChoice(key, f"scaling{words}", "scaling", changes, measures, costly=True)


def method_choices(window: int) -> Iterator[MethodChoice]:
    """The method choices to try against a VaR whose own window has this length."""
    figures, var, es, pnl = ("var", "es"), ("var",), ("es",), ("pnl",)
    yield MethodChoice("sign", "opposite sign", "sign", {"times": -1.0}, burden=GROSS)
    yield MethodChoice("thousands", "units of thousands", "size", {"times": 1e-3}, burden=GROSS)
    yield MethodChoice("millions", "units of millions", "size", {"times": 1e-6}, burden=GROSS)
    for name, (text, _) in QUANTILE_RULES.items():
        words = f"quantile rule: rank {text.replace(' + ', '+')} ({name})"
        yield MethodChoice(f"quantile_{name}", words, "rule", {"quantile": name}, var)
    for rule, (text, _) in SHORTFALL_RULES.items():
        words = f"quantile rule: ES over the worst {text}"
        yield MethodChoice(f"shortfall_{rule}", words, "rule", {"shortfall": rule}, es)
    for place, n in enumerate(dict.fromkeys([*WINDOWS, window - 1, window + 1])):
        words, needed = f"window of {n:,} days", SUBTLE + 0.02 * place
        yield MethodChoice(f"window_{n}", words, "window", {"window": n}, figures, needed, costly=n > window + 1)
    yield MethodChoice("window_ends_yesterday", "window ends a day earlier", "end", {"skip": 1}, figures)
    for level in 0.95, 0.975, 0.99, 0.995, 0.999:
        words = f"confidence of {in_percent(level)}"
        yield MethodChoice(f"confidence_{100 * level:g}", words, "level", {"confidence": level}, figures)
    yield MethodChoice("es_for_var", "ES given for VaR", "measure", {"measure": "es"}, var)
    for days in 10, 5, 2, 3, 20:
        words = f"scaling by the square root of {days} days"
        yield MethodChoice(f"root_{days}", words, "scaling", {"root_days": days}, burden=GROSS + 1)
    yield from [
        _scaling("root_time", " by the square root of time, not overlapping moves", figures, scaling="root_time"),
        _scaling("overlapping", " by overlapping moves, not the square root of time", figures, scaling="overlapping"),
        _scaling("horizon_1", ": a horizon of one day", figures + pnl, horizon=1),
        _scaling("horizon_10", ": overlapping moves of 10 days", figures + pnl, horizon=10, scaling="overlapping"),
        MethodChoice("centred", "mean P&L taken off", "mean", {"centred": True}),
        MethodChoice(
            "summed", "sum of the sub-books' figures, without diversification", "sum", {"summed": True}, figures
        ),
        MethodChoice(
            "first_day_labels", "scenarios dated by the first day of their move", "labels", {"label_shift": 1}, pnl
        ),
        MethodChoice("next_day_labels", "scenarios dated a day later", "labels", {"label_shift": -1}, pnl),
        MethodChoice("newest_first", "scenarios numbered from the newest", "labels", {"newest_first": True}, pnl),
        _shock_type("absolute_prices", "absolute moves of spot, not relative", kinds=_as("absolute", *PRICES)),
        _shock_type("absolute_vols", "absolute moves of vols, not relative", kinds=_as("absolute", *VOLS)),
        _shock_type("absolute_all", "absolute moves of spot and vols, not relative", kinds=_as("absolute", "*")),
        _shock_type("relative_prices", "relative moves of every price, not absolute", kinds=_as("log", *PRICES)),
        _shock_type("relative_rates", "relative moves of rates, not absolute", kinds=_as("log", Kind.RATE.factor("*"))),
        _shock_type("log_as_simple", "log returns applied as simple returns", returns="log_as_simple"),
        _shock_type("simple_as_log", "simple returns applied as log returns", returns="simple_as_log"),
        _shock_type("still_vols", "vols are not shocked", still=VOLS),
        _shock_type(
            "still_smile",
            "risk reversals and butterflies are not shocked",
            still=(Kind.VOL.factor("*", "RR*"), Kind.VOL.factor("*", "BF*")),
        ),
        _shock_type("still_rates", "rates are not shocked", still=RATES),
        _shock_type("spot_only", "only spot is shocked", still=VOLS + RATES),
        MethodChoice("with_theta", "a day's time decay is included", "roll", {"roll_days": 1.0}, costly=True),
    ]
    for method in "historical", "age_weighted", "filtered_ewma", "delta_normal":
        yield MethodChoice(f"method_{method}", f"method: {method}", "method", {"method": method}, figures, costly=True)


def altered(recipe: Recipe, chosen: Sequence[MethodChoice]) -> Recipe:
    changes = {name: value for choice in chosen for name, value in choice.changes.items()}
    times = recipe.times * math.prod(choice.changes.get("times", 1.0) for choice in chosen)
    return replace(replace(recipe, **changes), times=times)


def candidates(recipe: Recipe, offered: Sequence[MethodChoice], *, costly: bool) -> Iterator[tuple[MethodChoice, ...]]:
    """The choices to try: either those that need one more revaluation, or the free ones.

    They come singly, in pairs, and as a window and a quantile rule in another sign or unit.
    """
    other = [choice for choice in offered if altered(recipe, [choice]) != recipe]
    pairs = (pair for pair in combinations(other, 2) if pair[0].slot != pair[1].slot)
    windows, rules, units = (
        [choice for choice in other if choice.slot in slots] for slots in (["window"], ["rule"], UNIT_SLOTS)
    )
    for chosen in (*((choice,) for choice in other), *pairs, *product(units, rules, windows)):
        slots = {choice.slot for choice in chosen}
        needs_two = "method" in slots and slots & {"window", "end"}
        if sum(choice.costly for choice in chosen) == costly and not needs_two:
            yield chosen


def burden(chosen: Sequence[MethodChoice]) -> float:
    """The evidence that these choices need together.

    Every system has some window and some quantile rule, so the two differing together is no coincidence: beside a
    window, a rule costs only the choice among the rules.
    """
    others = [choice for choice in chosen if choice.slot != "rule"]
    if len(others) < len(chosen) and any(choice.slot == "window" for choice in others):
        return burden(others) + math.log(len(QUANTILE_RULES))
    return sum(choice.burden for choice in chosen) - PAIR_RELIEF * (len(chosen) - 1)


@dataclass(eq=False)
class PnlVectors:
    """P&L vectors (scenarios x groups) for any recipe. A scenario is revalued once, however many windows hold it."""

    book: Book
    history: History
    settings: VarSettings
    trades: Mask | None = None  # a mask: the groups are then these trades, on the whole book's days
    _made: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def longest(self) -> int:
        """The number of daily moves that the history has."""
        days = self.history.scenario_days
        firsts = [self.history.quoted(name)[0][0] for name in self.history.quotes_behind(self.book.factors)]
        return int((days >= max(firsts, default=days[0])).sum()) - 1

    def _daily(self, recipe: Recipe, count: int | None) -> ScenarioSet:
        history = copy(self.history)
        history.settings = history.settings.model_copy(update={"shocks": history.settings.shocks | dict(recipe.kinds)})
        factors = self.book.factors
        daily = history.moves(factors, count) if count else daily_moves(history, factors, self._settings(recipe), 1)
        moving = np.array([not any(matches(name, pattern) for pattern in recipe.still) for name in factors])
        shocks, is_log = daily.shocks * moving[:, None], np.array(daily.kinds) == "log"
        if recipe.returns != "log":
            with np.errstate(invalid="ignore"):
                shocks[is_log] = (np.log1p if recipe.returns == "log_as_simple" else np.expm1)(shocks[is_log])
        return replace(daily, shocks=shocks)

    def _pnl(self, scenarios: Scenarios, recipe: Recipe) -> Array:
        book, market = self.book if self.trades is None else self.book.take(self.trades), self.history.today
        by: Grouping = "book" if self.trades is None else book.tickets.of_leg
        if not recipe.roll_days:
            return scenario_pnl(book, market, scenarios, by)
        parts = in_parts(scenarios, SCENARIOS_A_ROUND)
        rolled = [revalue(book, market, replace(part, roll_days=recipe.roll_days), by=by) for part in parts]
        return (np.hstack(rolled) - revalue(book, market, by=by)).T

    def _settings(self, recipe: Recipe) -> VarSettings:
        own = {"methods": [recipe.method], "window": recipe.window, "horizon": [recipe.horizon]}
        return self.settings.model_copy(
            update=own | {name: getattr(recipe, name) for name in ("scaling", "quantile", "shortfall")}
        )

    def _once(self, key: Any, make: Any) -> Any:
        if key not in self._made:
            try:
                self._made[key] = make()
            except InputError as error:
                self._made[key] = error
        if isinstance(self._made[key], InputError):
            raise self._made[key]
        return self._made[key]

    def historical(self, recipe: Recipe) -> tuple[Any, Array]:
        """The window's labels and P&L. Raises InputError where the history or the market cannot give them."""
        count = recipe.window + recipe.skip
        usual = self.settings.window + 2
        most = min(usual if count <= usual else max(*WINDOWS, count) + 1, self.longest - recipe.days + 1)

        def make(most: int) -> tuple[Any, Array]:
            moves = overlapping(self._daily(recipe, most + recipe.days - 1), recipe.days)
            return moves.labels, self._pnl(moves, recipe)

        try:
            labels, pnl = self._once((recipe.moves, max(most, count)), lambda: make(max(most, count)))
        except InputError:  # a hole further back than this window reaches
            labels, pnl = self._once((recipe.moves, count), lambda: make(count))
        rows = slice(len(pnl) - count, len(pnl) - recipe.skip)
        return labels[rows], pnl[rows]

    def planned(self, recipe: Recipe) -> tuple[VarPlan, Array]:
        """The plan of any method, and its P&L."""
        key = recipe.moves, recipe.method, recipe.window
        daily = self._once(
            ("daily", *key),
            lambda: self._daily(recipe, None if recipe.method == "stressed" else recipe.window + recipe.days - 1),
        )
        fitted = self._once(("fitted", *key), dict)
        settings = self._settings(recipe)
        whole_market = market_moves(self.history, settings)
        forecaster = Forecaster(self.book, self.history.today, daily, settings, fitted, whole_market)
        plan = forecaster.plan(recipe.method, recipe.days)
        return plan, self._once(("pnl", *key), lambda: self._pnl(plan.scenarios, recipe))
