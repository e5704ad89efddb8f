"""The levels and daily moves of risk factors on past days."""

import datetime
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from risk.market.conventions import Conventions
from risk.market.curves import accrued, zeros_from_deposits, zeros_from_par
from risk.market.dates import Days, add_tenor, as_days, years_between
from risk.market.factors import ShockKind, by_tenor, face_each_other, factor, matches
from risk.market.layout import Layout, Missing, other_currency, tenor_of
from risk.market.market import Market, spot_weights
from risk.market.quotes import Quotes, read_quotes
from risk.market.settings import MarketSettings
from risk.pricing.jets import Array
from risk.problems import InputError, Problem
from risk.scenario_set import ScenarioSet

ANCHOR_MARGIN = 15 / 365  # a tenor's length in days varies by up to this with weekends and holidays


def load_history(
    settings: MarketSettings,
    *,
    as_of: datetime.date | None = None,
    folder: Path = Path(),
    frames: Sequence[pd.DataFrame] = (),
) -> "History":
    """Read the market. Faults in single quotes are in `quotes.problems`, so that they can be listed with others."""
    return History(read_quotes(Conventions(settings), as_of, folder, frames))


def _frame(columns: dict[str, Array], index: pd.Index, names: Sequence[str]) -> pd.DataFrame:
    values = np.reshape([columns[name] for name in names], (len(names), len(index)))
    return pd.DataFrame(values.T, index, list(names), copy=False)


class History:
    """Everything up to and including the as-of date. Par yields and forward points become zero rates on demand."""

    def __init__(self, quotes: Quotes) -> None:
        self.quotes, self.as_of, self.settings = quotes, quotes.as_of, quotes.conventions.settings
        self._bootstrapped: dict[str, Array] = {}  # days x tenors, by the longest one
        self.layout = Layout(list(quotes.table), self.as_of, quotes.conventions)
        self.days: Days = as_days(quotes.table.index)
        self._raw = dict(zip(quotes.table, quotes.table.to_numpy().T, strict=True))
        self._prices: dict[str, pd.Series] = {}

    @cached_property
    def today(self) -> Market:
        levels = self.levels(self.layout.names, self.days[-1:]).to_numpy(float)[0]
        return Market(self.layout, levels, self.settings.smile == "sticky_strike")

    def shock_kind(self, name: str) -> ShockKind:
        chosen = [kind for pattern, kind in self.settings.shocks.items() if matches(name, pattern)]
        return chosen[-1] if chosen else factor(name).default_shock

    def quoted(self, name: str, start: int = 0) -> tuple[Days, Array]:
        """The days on which a factor is quoted, from this position in `days`, and those quotes."""
        given = ~np.isnan(self._raw[name][start:])
        return self.days[start:][given], self._raw[name][start:][given]

    def levels(self, names: Sequence[str], days: Any) -> pd.DataFrame:
        """Levels as `Market` holds them, on some of `self.days`; NaN where a factor has no quote."""
        rows = np.searchsorted(self.days, as_days(days))
        return _frame(self._levels(names, rows), self.quotes.table.index[rows], names)

    def _levels(self, names: Sequence[str], rows: Any) -> dict[str, Array]:
        columns = {name: self._raw[name][rows] for name in names}
        curves: dict[tuple[str, str], list[str]] = {}
        for name in names:
            if factor(name).kind == "FWD" or (factor(name).kind == "IR" and self.quotes.source(name).quotes != "zero"):
                curves.setdefault(factor(name)[:2], []).append(name)
        for (kind, subject), wanted in curves.items():
            convert = self._implied_rates if kind == "FWD" else self._zero_rates
            columns |= convert(subject, by_tenor(wanted), rows)
        return columns

    def _zero_rates(self, currency: str, names: list[str], rows: Any) -> dict[str, Array]:
        source = self.quotes.source(names[0])
        if source.quotes == "deposit":
            day_count = self.quotes.conventions.currencies[currency].day_count
            years = {name: years_between(self.as_of, add_tenor(self.as_of, tenor_of(name))) for name in names}
            return {name: zeros_from_deposits(self._raw[name][rows], years[name], day_count) for name in names}
        curve = by_tenor(self.layout.named("IR", currency))
        curve = curve[: curve.index(names[-1]) + 1]
        if curve[-1] not in self._bootstrapped:
            self._bootstrapped[curve[-1]] = np.full((len(self.days), len(curve)), np.nan)
        zeros = self._bootstrapped[curve[-1]]
        if len(new := rows[np.isnan(zeros[rows]).all(axis=1)]):
            yields = np.column_stack([self._raw[name][new] for name in curve])
            zeros[new] = zeros_from_par(yields, list(map(tenor_of, curve)), self.as_of, source.coupons_per_year)
        return {name: zeros[rows, curve.index(name)] for name in names}

    def _implied_rates(self, pair: str, names: list[str], rows: Any) -> dict[str, Array]:
        """The zero rates at which covered interest parity gives the quoted points, on each day's own dates."""
        days, calendars, point = self.days[rows], self.layout.calendars, self.quotes.conventions.point(pair)
        try:
            implied, anchors = self._anchors(names[-1])
            spot, lags = self._spot(pair)[rows], self._lag_weights(pair)
        except Missing:
            point = None
        if point is None:  # `checks` says why, if the book needs these points
            return dict.fromkeys(names, np.full(len(rows), np.nan))
        pillars = self.layout.curve(other_currency(pair, implied)).years[: len(anchors)]
        rates, to_spot = self.levels(anchors, days).to_numpy(), years_between(days, calendars.spot(pair, days))
        sign, first = -1.0 if implied == pair[:3] else 1.0, self.layout.curve(implied).names[0]

        def from_spot(name: str, spot: Array) -> tuple[Array, Array]:
            """The implied currency's rate x time from the spot date to this pillar, and the pillar's time."""
            years = years_between(days, calendars.delivery(pair, days, tenor_of(name)))
            with np.errstate(invalid="ignore"):
                growth = sign * np.log1p(self._raw[name][rows] * point / spot)
            return accrued(pillars, rates, years) - accrued(pillars, rates, to_spot) + growth, years

        # A cross whose legs settle on other days than it does has a spot that depends, a little, on the rate sought.
        others = [name for name in lags if name != first]
        spot = spot * np.exp(self.levels(others, days).to_numpy() @ np.array([lags[name] for name in others]))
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

    def _spot(self, pair: str) -> Array:
        with np.errstate(divide="ignore"):
            legs = [self._raw[f"FX.{leg}"] ** power for leg, power in self.layout.route(pair[:3], pair[3:]).items()]
        return np.prod([np.ones(len(self.days)), *legs], axis=0)

    def inputs(self, name: str) -> list[str]:
        """The quotes that a factor's level is made from."""
        if factor(name).kind != "FWD":
            return [name]
        pair, (implied, anchors) = factor(name).subject, self._anchors(name)
        spots = (f"FX.{leg}" for leg in self.layout.route(pair[:3], pair[3:]))
        rates = (rate for rate in (*anchors, *self._lag_weights(pair)) if factor(rate)[:2] != ("FWD", pair))
        behind = (quote for rate in rates for quote in self.inputs(rate))
        return list(dict.fromkeys([name, self.layout.curve(implied).names[0], *spots, *behind]))

    def prices(self, underlying: str) -> pd.Series:
        """The closes of a pair, crossed if need be, or of a commodity factor such as WTI or WTI.2026-03.

        A commodity with no spot price, or a nearby contract, gives a series with the rolls taken out.
        """
        if underlying not in self._prices:
            self._prices[underlying] = self._closes(underlying)
        return self._prices[underlying].copy(deep=False)

    def _closes(self, underlying: str) -> pd.Series:
        try:
            if self.quotes.conventions.is_pair(underlying):
                return pd.Series(self._spot(underlying), self.quotes.table.index, name=underlying).dropna()
        except Missing as cause:
            raise InputError(str(cause)) from None
        name = next((name for name in (f"CMD.{underlying}", f"CMD.{underlying}.M1") if name in self._raw), None)
        if name is None:
            raise InputError(f"the market has no prices of {underlying}; add them, or check the name")
        closes = self.quotes.table[name].dropna().rename(underlying)
        if factor(name).is_nearby:
            steps = self.steps([name], closes.index)[name].to_numpy()
            back = np.append(np.cumsum(steps[::-1])[::-1], 0.0)
            last = closes.iloc[-1]
            closes[:] = last * np.exp(-back) if self.shock_kind(name) == "log" else last - back
        return closes.dropna()

    def quoted_closes(self, name: str) -> pd.Series:
        """Like `prices`, but a contract's come from its own column, or else from the nearby that it was on each day."""
        if self.quotes.conventions.is_pair(name):
            return self.prices(name)
        commodity, _, contract = name.partition(".")
        quoted = self.quotes.table
        months, last_days = self.layout.calendars.contracts(commodity)
        if contract.startswith("M"):
            place = np.searchsorted(last_days, self.as_of) + int(contract[1:]) - 1
            contract = str(months[place]) if place < len(months) else "none"
        own = quoted.get(f"CMD.{commodity}.{contract}".rstrip("."), pd.Series(np.nan, quoted.index))
        if contract in months:
            nearby = np.searchsorted(months, contract) + 1 - np.searchsorted(last_days, self.days)
            for column in self.layout.named("CMD", commodity):
                if factor(column).is_nearby:
                    own = own.fillna(quoted[column].where(nearby == int(factor(column).tenor[1:])))
        return own.dropna()

    def steps(self, names: Sequence[str], days: Any) -> pd.DataFrame:
        """Each factor's move, in its kind of shock, from each of `days` to the next; NaN where it has none.

        A fixed factor does not move, a proxy fills what its owner lacks, and a contract roll is no move.
        """
        days, proxies = as_days(days), self.quotes.proxies
        rows, steps = np.searchsorted(self.days, days), {}
        levels = self._levels(
            list(dict.fromkeys([*names, *(proxies[name] for name in names if name in proxies)])), rows
        )
        for name in names:
            steps[name] = self._moves(name, levels[name], days, self.shock_kind(name))
            if name in proxies:
                theirs = levels[proxies[name]]
                if face_each_other(name, proxies[name]):
                    theirs = 1 / theirs if factor(name).is_price else -theirs
                lent = self._moves(proxies[name], theirs, days, self.shock_kind(name))
                own = ~np.isnan(levels[name])
                steps[name] = np.where(own[1:] & own[:-1], steps[name], lent)
            if name in self.quotes.fixed:
                steps[name] = np.zeros(len(days) - 1)
        return _frame(steps, self.quotes.table.index[rows[1:]], names)

    def _moves(self, name: str, levels: Array, days: Days, kind: ShockKind) -> Array:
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
        before, after = self._raw[name][rows[:-1]], self._raw[name][rows[1:]]
        for count in np.unique(rolls[rolls > 0]):
            rolled = np.flatnonzero(rolls == count)
            before[rolled] = np.nan
            choices = [(f".M{nearby + count}", f".M{nearby}") for nearby in range(place, 0, -1)]
            for was, now in [*choices, ("", "")]:
                rolled = rolled[np.isnan(before[rolled] + after[rolled])]
                before[rolled] = self._raw.get(f"CMD.{commodity}{was}", nowhere)[rows[rolled]]
                after[rolled] = self._raw.get(f"CMD.{commodity}{now}", nowhere)[rows[rolled + 1]]
        return before, after

    def is_quoted(self, names: Sequence[str]) -> pd.DataFrame:
        """On each day, whether each quote that these factors' moves are made from is there."""
        moving = (self.quotes.proxies.get(name, name) for name in names if name not in self.quotes.fixed)
        inputs = dict.fromkeys(
            quote for name in moving for quote in self.inputs(name) if quote not in self.quotes.fixed
        )
        quoted = np.reshape([~np.isnan(self._raw[quote]) for quote in inputs], (len(inputs), len(self.days)))
        return pd.DataFrame(quoted.T.astype(bool, copy=False), self.quotes.table.index, list(inputs), copy=False)

    def quoted_days(self, names: Sequence[str]) -> Days:
        """The days that count: those on which every one of these factors is quoted."""
        return self.days[self.is_quoted(names).to_numpy().all(axis=1)]

    def moves(self, names: Sequence[str], count: int, horizon: int = 1) -> ScenarioSet:
        """The last `count` moves over `horizon` quoted days, overlapping, each labelled with its last day."""
        days = self.window(names, count + horizon)
        steps = self.steps(names, days)
        self.refuse_missing(steps, days)
        shocks = np.lib.stride_tricks.sliding_window_view(steps.to_numpy().T, horizon, axis=1).sum(axis=2)
        labels = pd.Index(days[horizon:].astype(str))
        return ScenarioSet(list(names), [self.shock_kind(name) for name in names], shocks, labels, horizon=horizon)

    def window(self, names: Sequence[str], count: int) -> Days:
        """The last `count` quoted days. Refuses a history that is too short or too full of holes."""
        quoted, limits = self.is_quoted(names), self.settings.history
        days = self.days[quoted.to_numpy().all(axis=1)][-count:]
        remedy = "add history, or name the factor under `proxies` or `fixed` in the config"
        if len(days) < count:
            counts = quoted.sum().sort_values(kind="stable")
            short = f"the history is too short: {count:,} days are needed, and {len(days):,} have every quote"
            problems = [
                self.quotes.problem(name, f"{short}; {name} has {counts[name]:,}. Shorten the window, {remedy}")
                for name in counts.index[: max(1, (counts < count).sum())]
            ]
            raise InputError(problems or f"{short}; shorten the window")
        problems = []
        for at in np.flatnonzero(np.diff(days).astype(int) > limits.max_gap_days):
            name = quoted.loc[days[at] : days[at + 1]].sum().idxmin() if len(quoted.columns) else ""
            message = f"{name} has a gap from {days[at]} to {days[at + 1]}; {remedy}, or raise history.max_gap_days"
            problems.append(self.quotes.problem(name, message, days[at]))
        spanning = np.unique(np.searchsorted(days, self.skipped_days(names, days[0])))
        if len(spanning) > max(limits.max_skipped_share * count, 3):
            name = quoted.loc[days[0] :].sum().idxmin()
            message = f"{len(spanning)} of the {count - 1} daily moves span a day without a quote, mostly of {name}"
            problems.append(self.quotes.problem(name, f"{message}; {remedy}, or raise history.max_skipped_share"))
        if len(days) > 20 and np.median(np.diff(days).astype(int)) > 1 and not problems:
            problems.append(Problem("the history is not daily, so its moves are not one-day moves; give daily quotes"))
        if problems:
            raise InputError(problems)
        return days

    def skipped_days(self, names: Sequence[str], since: np.datetime64) -> Days:
        """Weekdays on which some of these factors are quoted, but not all."""
        quoted = self.is_quoted(names).to_numpy()
        return self.days[quoted.any(axis=1) & ~quoted.all(axis=1) & (self.days >= since) & np.is_busday(self.days)]

    def refuse_missing(self, steps: pd.DataFrame, days: Days) -> None:
        """Raise InputError, with the cause, for each factor of `self.steps(..., days)` that lacks a move."""
        problems = []
        for name in compress(steps.columns, np.isnan(steps.to_numpy()).any(axis=0)):
            at, quoted = int(np.argmax(steps[name].isna())), factor(name)
            relatives = self.layout.named(quoted.kind, quoted.subject) if quoted.is_nearby else [name]
            near = self.quotes.table.loc[days[at] : days[at + 1], [*relatives, self.quotes.proxies.get(name, name)]]
            day, message = days[at + 1], f"{name} cannot be made from the quotes of that day; check them"
            if self.shock_kind(name) == "log" and (near <= 0).any(axis=None):
                day = as_days(near.index[(near <= 0).any(axis=1)])[0]
                message = (
                    f"{name} is {near.min(axis=None):g} on {day}, so it has no log move; if that is right, "
                    f"set `shocks: {{{quoted.kind}.{quoted.subject}*: absolute}}` in the config"
                )
            elif quoted.is_nearby:
                message = f"the move of {name} across the roll before {day} needs the next nearby contract; add it"
            problems.append(self.quotes.problem(name, message, day))
        if problems:
            raise InputError(problems)
