"""From quotes to the levels of risk factors: par yields, deposits and forward points become zero rates."""

from collections.abc import Mapping, Sequence

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.market.curves import accrued, zeros_from_deposits, zeros_from_par
from risk.market.dates import Days, add_tenor, years_between
from risk.market.factors import by_tenor, factor
from risk.market.kinds import Kind, ShockKind
from risk.market.layout import Layout, Missing, other_currency, tenor_of
from risk.market.market import spot_weights
from risk.market.quotes import Quotes

ANCHOR_MARGIN = 15 / 365  # a tenor's length in days varies by up to this with weekends and holidays


class Levels:
    """Turns quotes into levels. `quoted` has each factor's quote on each of `days`; zero curves are built on demand."""

    def __init__(self, quotes: Quotes, layout: Layout, days: Days, quoted: Mapping[str, Array]) -> None:
        self.quotes, self.layout, self.days, self.quoted = quotes, layout, days, quoted
        self._bootstrapped: dict[str, Array] = {}  # days x tenors, by the longest one

    def _matrix(self, names: Sequence[str], rows: Indices) -> Array:
        levels = self.on(names, rows)
        return np.reshape([levels[name] for name in names], (len(names), len(rows))).T

    def on(self, names: Sequence[str], rows: Indices) -> dict[str, Array]:
        """The levels on these rows of `days`; NaN where a quote is missing."""
        columns = {name: self.quoted[name][rows] for name in names}
        curves: dict[tuple[str, str], list[str]] = {}
        for name in names:
            if factor(name).is_forward_points or (factor(name).is_rate and self.quotes.source(name).quotes != "zero"):
                curves.setdefault(factor(name)[:2], []).append(name)
        for (kind, subject), wanted in curves.items():
            convert = self._implied_rates if kind == Kind.FORWARD_POINTS else self._zero_rates
            columns |= convert(subject, by_tenor(wanted), rows)
        return columns

    def _zero_rates(self, currency: str, names: list[str], rows: Indices) -> dict[str, Array]:
        source = self.quotes.source(names[0])
        if source.quotes == "deposit":
            day_count = source.day_count or self.quotes.conventions.currencies[currency].day_count
            years = {
                name: years_between(self.layout.as_of, add_tenor(self.layout.as_of, tenor_of(name))) for name in names
            }
            return {name: zeros_from_deposits(self.quoted[name][rows], years[name], day_count) for name in names}
        curve = by_tenor(self.layout.named(Kind.RATE, currency))
        curve = curve[: curve.index(names[-1]) + 1]
        if curve[-1] not in self._bootstrapped:
            self._bootstrapped[curve[-1]] = np.full((len(self.days), len(curve)), np.nan)
        zeros = self._bootstrapped[curve[-1]]
        if len(new := rows[np.isnan(zeros[rows]).all(axis=1)]):
            yields = np.column_stack([self.quoted[name][new] for name in curve])
            tenors, as_of = list(map(tenor_of, curve)), self.layout.as_of
            zeros[new] = zeros_from_par(yields, tenors, as_of, source.coupons_per_year, source.day_count)
        return {name: zeros[rows, curve.index(name)] for name in names}

    def _implied_rates(self, pair: str, names: list[str], rows: Indices) -> dict[str, Array]:
        """The zero rates at which covered interest parity gives the quoted points, on each day's own dates."""
        days, calendars, point = self.days[rows], self.layout.calendars, self.quotes.conventions.point(pair)
        try:
            implied, anchors = self._anchors(names[-1])
            spot, lags = self.spot(pair)[rows], self._lag_weights(pair)
        except Missing:
            point = None
        if point is None:  # `checks` says why, if the book needs these points
            return dict.fromkeys(names, np.full(len(rows), np.nan))
        pillars = self.layout.curve(other_currency(pair, implied)).years[: len(anchors)]
        rates, to_spot = self._matrix(anchors, rows), years_between(days, calendars.spot(pair, days))
        sign, first = -1.0 if implied == pair[:3] else 1.0, self.layout.curve(implied).names[0]

        def from_spot(name: str, spot: Array) -> tuple[Array, Array]:
            """The implied currency's rate x time from the spot date to this pillar, and the pillar's time."""
            years = years_between(days, calendars.delivery(pair, days, tenor_of(name)))
            with np.errstate(invalid="ignore"):
                growth = sign * np.log1p(self.quoted[name][rows] * point / spot)
            return accrued(pillars, rates, years) - accrued(pillars, rates, to_spot) + growth, years

        # A cross whose legs settle on other days than it does has a spot that depends, a little, on the rate sought.
        others = [name for name in lags if name != first]
        spot = spot * np.exp(self._matrix(others, rows) @ np.array([lags[name] for name in others]))
        shortest = np.zeros(len(rows))
        for _ in range(4 if first in lags else 1):
            accrual, years = from_spot(first, spot * np.exp(lags.get(first, 0.0) * shortest))
            shortest = accrual / (years - to_spot)
        found = {name: from_spot(name, spot * np.exp(lags.get(first, 0.0) * shortest)) for name in names}
        return {name: (accrual + shortest * to_spot) / years for name, (accrual, years) in found.items()}

    def _lag_weights(self, pair: str) -> dict[str, float]:
        return {name: weight for name, weight in spot_weights(self.layout, pair).items() if not factor(name).is_price}

    def _anchors(self, points: str) -> tuple[str, list[str]]:
        """The currency that these points imply a rate for, and the other currency's rates that it is implied from."""
        pair = factor(points).subject
        for implied in (code for code, used in self.layout.implied.items() if used == pair):
            own = self.layout.curve(implied)
            years = own.years[own.names.index(points)]
            return implied, self.layout.curve(other_currency(pair, implied)).up_to(years + ANCHOR_MARGIN)
        raise Missing(f"other forward points already decide both curves of {pair}")

    def spot(self, pair: str) -> Array:
        with np.errstate(divide="ignore"):
            legs = [
                self.quoted[Kind.FX_SPOT.factor(leg)] ** power
                for leg, power in self.layout.route(pair[:3], pair[3:]).items()
            ]
        return np.prod([np.ones(len(self.days)), *legs], axis=0)

    def inputs(self, name: str) -> list[str]:
        """The quotes that a factor's level is made from."""
        if not factor(name).is_forward_points:
            return [name]
        pair, (implied, anchors) = factor(name).subject, self._anchors(name)
        spots = (Kind.FX_SPOT.factor(leg) for leg in self.layout.route(pair[:3], pair[3:]))
        rates = (
            rate for rate in (*anchors, *self._lag_weights(pair)) if factor(rate)[:2] != (Kind.FORWARD_POINTS, pair)
        )
        behind = (quote for rate in rates for quote in self.inputs(rate))
        return list(dict.fromkeys([name, self.layout.curve(implied).names[0], *spots, *behind]))

    def moves(self, name: str, levels: Array, days: Days, kind: ShockKind) -> Array:
        """A factor's move from each of `days` to the next, given its `levels` on them. A futures roll is not a move."""
        before, after = self._same_contract(name, days) if factor(name).is_nearby else (levels[:-1], levels[1:])
        if kind == "absolute":
            return after - before
        return np.log(np.where(after > 0, after, np.nan) / np.where(before > 0, before, np.nan))

    def _same_contract(self, name: str, days: Days) -> tuple[Array, Array]:
        """A nearby contract's price before and after each move.

        Across a roll, today's M1 was yesterday's M2. The last quoted nearby has no such past, so it takes the move of
        the farthest contract that has one, or else the spot price's.
        """
        commodity, place = factor(name).subject, int(factor(name).tenor[1:])
        rows, nowhere = np.searchsorted(self.days, days), np.full(len(self.days), np.nan)
        rolls = np.diff(np.searchsorted(self.layout.calendars.contracts(commodity)[1], days))
        before, after = self.quoted[name][rows[:-1]], self.quoted[name][rows[1:]]
        for count in np.unique(rolls[rolls > 0]):
            rolled = np.flatnonzero(rolls == count)
            before[rolled] = np.nan
            choices = [(f".M{nearby + count}", f".M{nearby}") for nearby in range(place, 0, -1)]
            for was, now in [*choices, ("", "")]:
                rolled = rolled[np.isnan(before[rolled] + after[rolled])]
                before[rolled] = self.quoted.get(Kind.COMMODITY.factor(f"{commodity}{was}"), nowhere)[rows[rolled]]
                after[rolled] = self.quoted.get(Kind.COMMODITY.factor(f"{commodity}{now}"), nowhere)[rows[rolled + 1]]
        return before, after
