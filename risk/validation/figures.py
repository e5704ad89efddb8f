"""Some trades' values and Greeks on one set of inputs, each worked out when it is first asked for."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks.differences import for_greeks
from risk.greeks.tickets import IN_BASE_CURRENCY
from risk.greeks.trades import TradeRisk, trade_risk
from risk.greeks.units import BASIS_POINT, GREEKS, PERCENT, Marks
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.dates import DAYS_A_YEAR
from risk.market.kinds import Kind
from risk.market.layout import Missing
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.products import has_trait
from risk.validation.repricing import Changes
from risk.valuation.revaluation import local_values, revalue

VALUES = ("pv", "pv_local")
MEASURES = (*VALUES, *GREEKS)
IN_REPORTING_CURRENCY = ("pv", "vega", "theta", "rho_dom", "rho_for", "volga")

STEP_ERROR = 5e-4  # of a simulated Greek, from the size of the step that it is a difference over

Moved = Literal["spot", "vol", "domestic", "foreign"]
BUMPS: dict[Moved, tuple[float, ...]] = {
    "spot": (0.01, 0.005, 0.0025, 0.001, 0.0001),
    "vol": (0.01, 0.005, 0.001),
    "domestic": (0.01, 0.001, 0.0001),
    "foreign": (0.01, 0.001, 0.0001),
}


@dataclass(eq=False)
class Figures:
    """Values and Greeks of some trades.

    Arrays have one entry per trade. A trade that has expired is worth zero, and one that is refused NaN.
    """

    book: Book
    market: Market
    changes: Changes
    yesterday: Callable[[], Market]
    rates: dict[Hashable, float]  # shared by all figures
    known: dict[Hashable, Array] = field(default_factory=dict)  # a cache; tuple keys do not scale with the notional

    def __len__(self) -> int:
        return len(self.book)

    def on(self, book: Book, market: Market, changes: Changes) -> "Figures":
        return replace(self, book=book, market=market, changes=changes, known={})

    def take(self, which: Indices) -> "Figures":
        if len(which) == len(self):
            return self
        known = {key: values[..., which] for key, values in self.known.items()}
        return replace(self, book=self.book.take(which), known=known)

    def scaled(self, ratio: Array) -> "Figures":
        """These figures with each trade's notional multiplied by `ratio`."""
        known = {key: values if isinstance(key, tuple) else values * ratio for key, values in self.known.items()}
        return replace(self, book=replace(self.book, quantity=self.book.quantity * ratio), known=known)

    def _once(self, key: Hashable, work: Callable[[], object]) -> Array:
        if key not in self.known:
            self.known[key] = np.asarray(work())
        return self.known[key]

    def learn(self, risk: TradeRisk) -> "Figures":
        """Keep values and Greeks that are already worked out."""
        self.known.update(risk.greeks.items())
        self.known |= {("marks",): np.array(risk.marks), "local": risk.pv_local, "error": risk.local_error}
        return self

    @cached_property
    def marks(self) -> Marks:
        """Today's market as each trade sees it, with ones for a trade that is not priced."""
        marks = np.nan_to_num(self._once(("marks",), lambda: Marks.of(self.book, self.market)), nan=1.0)
        return Marks(*marks)._replace(is_normal=marks[-1] > 0)

    @property
    def grid(self) -> Any:
        return getattr(self.book.grid, "unshifted", self.book.grid)

    @property
    def local(self) -> Array:
        """The value in the quote currency."""
        return self._valued("local")

    def _valued(self, key: Literal["local", "error"]) -> Array:
        """The values and their standard errors, from one simulation."""
        if key not in self.known:
            self.known["local"], self.known["error"] = local_values(self.book, self.market)
        return self.known[key]

    def column(self, name: str) -> pd.api.extensions.ExtensionArray:
        whole, rows = self.book.details[name].array, self.book.detail_rows
        return whole if rows is None else whole.take(rows)

    @property
    def strike(self) -> Array:
        return self._once(("strike",), lambda: self.column("strike"))

    def __getitem__(self, measure: str) -> Array:
        if measure == "pv":
            values = self.local * self.marks.fx_rate
        elif measure == "pv_local":
            values = self.local / np.where(
                has_trait(pd.Series(self.column("product")), "is_cash"), self.todays_rate, 1.0
            )
        else:
            if measure not in self.known:
                self.learn(trade_risk(self.book, self.market))
            values = self.known[measure]
        return np.where(self._once(("refused",), self._refused), np.nan, values)

    def _refused(self) -> Mask:
        unpriced = self.book.slice_of < 0
        return self.column("status") == "refused" if unpriced.any() else unpriced

    def readings(self, measure: str) -> Array:
        """The ways to read a measure: ours, and for rho under other rate conventions also per quoted rate."""
        ours, changes = self[measure], self.changes
        other_accrual = (changes.rate_basis, changes.compounding) != (DAYS_A_YEAR, "continuous")
        if not measure.startswith("rho") or not (
            other_accrual or changes.swapped_rates or changes.discount_to != "as_of"
        ):
            return ours[None]
        grid, quoted = self.grid, ours
        delivery, spot = (np.append(years, 0.0)[self.book.slice_of] for years in (grid.delivery_years, grid.spot_years))
        if changes.discount_to != "as_of" and measure == "rho_dom":
            quoted = quoted + BASIS_POINT * self["pv"] * (spot if changes.discount_to == "spot" else delivery)
        if other_accrual:
            slope = np.ones(len(grid) + 1)
            for number, wiring in enumerate(grid.wirings):
                if curve := wiring.domestic if measure == "rho_dom" else wiring.foreign:
                    slices = np.flatnonzero(grid.subject == number)
                    slope[slices] = wiring.growth(curve, grid.delivery_years[slices])[1]
            quoted = quoted * slope[self.book.slice_of]
        if changes.swapped_rates:
            quoted = self["rho_for" if measure == "rho_dom" else "rho_dom"]
        return np.array([ours, quoted])

    def error(self, measure: str) -> Array:
        """One Monte Carlo standard error. A Greek's is estimated from the value's, divided by the size of its bump.

        The multiples were measured against QuantLib and quadrature, on simulated barriers, digitals and touches.
        Where our own Greeks come from the lattice, this is left as room for a vendor's simulation.
        """
        error, marks = np.abs(self._valued("error")), self.marks
        if measure in VALUES or not error.any():
            return error * marks.fx_rate if measure == "pv" else error
        monitoring_count = np.ones(len(self))
        for group in (group for group in self.book.model_groups if "monitoring_count" in group.terms):
            monitoring_count[group.trades] = np.maximum(group.terms["monitoring_count"], 1)
        total_vol, years = np.maximum(marks.total_vol, 1e-4), np.maximum(marks.years, 1 / DAYS_A_YEAR)
        spot, rough = 3 / total_vol, monitoring_count**0.25
        vol, day = 3 * rough * PERCENT * np.sqrt(years) * spot, 4 * rough**2 / (DAYS_A_YEAR * years)
        per_move = {"delta": spot, "gamma": 3 * rough * PERCENT * spot**2, "vega": vol, "theta": day}
        per_move |= dict.fromkeys(["rho_dom", "rho_for"], BASIS_POINT * years * spot)
        per_move |= {"volga": 3 * vol * vol, "vanna": 3 * spot * vol, "charm": 3 * spot * day}
        in_units = 1 / marks.spot if measure in IN_BASE_CURRENCY else marks.fx_rate
        return error * per_move[measure] * in_units + STEP_ERROR * np.abs(self[measure]) * (error > 0)

    @cached_property
    def _smooth(self) -> Book:
        return for_greeks(self.book)

    @cached_property
    def _unmoved(self) -> Array:
        return self.local if self._smooth is self.book else local_values(self._smooth, self.market)[0]

    def bumped(self, moved: Moved, size: float) -> Array:
        """The change in value when spot moves by this share of itself, or vols or a curve by this much."""
        sizes = np.array([*BUMPS[moved], *(-size for size in BUMPS[moved])])

        def work() -> Array:
            values = np.zeros((len(sizes), len(self)))
            for underlying, rows in self.book.by_underlying.items():
                shocks = np.log1p(sizes) if moved == "spot" else sizes
                scenarios = self.market.bumps(underlying, **{moved: shocks})  # type: ignore[arg-type]
                values[:, rows] = revalue(self._smooth.take(rows), self.market, scenarios, by="trade", local=True).T
            return values - self._unmoved

        return self._once(moved, work)[sizes.tolist().index(size)]

    def rolled(self, days: int) -> Array:
        """The change in value as these days pass."""
        later = partial(
            revalue, self._smooth, self.market, ScenarioSet.unchanged(roll_days=days), by="trade", local=True
        )
        return self._once(days, lambda: later()[:, 0] - self._unmoved)

    def _by_underlying(self, key: Hashable, level: Callable[[str, str], float]) -> Array:
        """`level(base, quote)` for each trade; a commodity's base is ""."""

        def of(base: str, quote: str) -> float:
            if (known := (self.market, key, base, quote)) not in self.rates:
                try:
                    self.rates[known] = level(base, quote)
                except Missing:
                    self.rates[known] = np.nan
            return self.rates[known]

        def work() -> Array:
            levels = [of(w.subject.underlying[:3] * (not w.subject.contract), w.quote) for w in self.grid.wirings]
            return np.append(np.array(levels)[self.grid.subject], 1.0)[self.book.slice_of]

        return self._once((key,), work)

    @property
    def is_pair(self) -> Mask:
        return self._by_underlying("is_pair", lambda base, quote: base not in ("", quote)) > 0

    @property
    def todays_rate(self) -> Array:
        """Quote currency per unit of the base, for settlement today."""
        return self._by_underlying("rate", lambda base, quote: self.market.todays_rate(base, quote) if base else np.nan)

    @property
    def to_spot_date(self) -> Array:
        """The quote currency's discount factor to the spot date."""

        def discount(base: str, quote: str) -> float:
            years = self.market.layout.spot_years(base + quote) if base else 0.0
            return float(np.exp(-self.market.accrued(quote, np.array([years]))[0])) if years else 1.0

        return self._by_underlying("to_spot_date", discount)

    def conversion(self, currency: str | None, at: Literal["today", "spot", "yesterday"]) -> Array:
        """Units of `currency`, by default the reporting one, per unit of the quote currency."""
        market = self.yesterday() if at == "yesterday" else self.market
        currency = currency or market.layout.currency

        def rate(_: str, quote: str) -> float:
            if at != "spot":
                return market.todays_rate(quote, currency)
            legs = market.layout.route(quote, currency).items()
            return float(np.prod([market.levels[Kind.FX_SPOT.factor(pair)] ** power for pair, power in legs]))

        return self._by_underlying((currency, at), rate)

    def notional(self, measure: str) -> Array:
        """Each trade's notional, in the currency of the measure."""
        worth = (
            1.0
            if measure in IN_BASE_CURRENCY
            else self.marks.spot * (self.marks.fx_rate if measure != "pv_local" else 1)
        )
        return np.abs(self.book.quantity * worth)

    def at_stake(self, measure: str) -> Array:
        """Money per unit of the measure: for a 1% move in spot, a vol point, a day or a basis point."""
        if measure not in IN_BASE_CURRENCY:
            return self.marks.fx_rate if measure == "pv_local" else np.ones(len(self))
        return PERCENT * np.abs(self.marks.spot) * self.marks.fx_rate * (0.5 if measure == "gamma" else 1.0)
