"""The levels and daily moves of risk factors on past days."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from risk.kernel.arrays import Array, Indices
from risk.market import gaps
from risk.market.bad_ticks import bad_ticks
from risk.market.bridging import Bridge
from risk.market.conventions import Conventions
from risk.market.dates import Days, as_days
from risk.market.factors import face_each_other, factor, matches
from risk.market.kinds import Kind, ShockKind
from risk.market.layout import Layout, Missing
from risk.market.levels import Levels
from risk.market.market import Market
from risk.market.quotes import Quotes, read_quotes
from risk.market.scenario_days import is_closed, scenario_days
from risk.market.scenario_set import ScenarioSet
from risk.market.settings import MarketSettings
from risk.problems import InputError, Problem


def load_history(
    settings: MarketSettings,
    *,
    as_of: datetime.date | None = None,
    folder: Path = Path(),
    frames: pd.DataFrame | pd.Series | Sequence[pd.DataFrame | pd.Series] = (),
) -> "History":
    """Read the market. Faults in single quotes are in `quotes.problems`, so that they can be listed with others."""
    quotes = read_quotes(Conventions(settings), as_of, folder, _as_frames(frames))
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the files' text
    return History(quotes)


def _as_frames(given: object) -> list[pd.DataFrame]:
    """The market that a caller passed, as a list of DataFrames. A Series is one factor, under the Series' name."""
    frames = list(given) if isinstance(given, list | tuple) else [given]
    for frame in frames:
        if not isinstance(frame, pd.DataFrame | pd.Series):
            remedy = "pass DataFrames, or name its files in the config, under `market`"
            raise InputError(f"the market cannot be read from a {type(frame).__name__}; {remedy}")
        if isinstance(frame, pd.Series) and frame.name is None:
            raise InputError("a Series of the market has no name; name it after its risk factor, such as FX.EURUSD")
    return [frame.to_frame() if isinstance(frame, pd.Series) else frame for frame in frames]


def _frame(columns: dict[str, Array], index: pd.Index, names: Sequence[str]) -> pd.DataFrame:
    values = np.reshape([columns[name] for name in names], (len(names), len(index)))
    return pd.DataFrame(values.T, index, list(names), copy=False)


class History:
    """The market up to and including the as-of date. `days` have some quote; `scenario_days` are those that count.

    Levels and moves have their short holes bridged. `quotes`, `quoted` and `prices` hold only what was really quoted.
    """

    def __init__(self, quotes: Quotes) -> None:
        self.quotes, self.as_of, self.settings = quotes, quotes.as_of, quotes.conventions.settings
        self.layout = Layout(list(quotes.table), self.as_of, quotes.conventions)
        self.days: Days = as_days(quotes.table.index)
        self._table = quotes.table.to_numpy().T
        self._given = self._levels_from(self._table)
        self._prices: dict[str, pd.Series] = {}
        self._later: dict[np.datetime64, History] = {}
        self._bad_ticks: dict[str, list[tuple[np.datetime64, Problem]]] = {}

    def _levels_from(self, table: Array, first: int = 0) -> Levels:
        return Levels(self.quotes, self.layout, self.days[first:], dict(zip(self.layout.names, table, strict=True)))

    @cached_property
    def scenario_days(self) -> Days:
        """The days that scenarios are made from. They come from the market and the config, never from positions."""
        return scenario_days(self.quotes)

    @cached_property
    def bridge(self) -> Bridge:
        is_log = [factor(name).default_shock == self.shock_kind(name) == "log" for name in self.layout.names]
        return Bridge(self.layout, self._table, self.days, self.scenario_days, np.array(is_log))

    @cached_property
    def _bridged(self) -> Levels:
        return self._levels_from(self.bridge.table)

    def _with_holes_bridged(self, rows: Indices) -> Levels:
        if not np.isnan(self._table[:, rows]).any():
            return self._given
        self.bridge.fill(rows)
        return self._bridged

    @cached_property
    def bridged_today(self) -> dict[str, float]:
        """The quotes that stand in today for those of a closed centre: the last one, moved as related quotes imply.

        On a day in the past, any short hole is bridged.
        """
        found = {}
        for name in compress(self.layout.names, np.isnan(self._table[:, -1])):
            missed = self.scenario_days[self.scenario_days > self.quoted(name)[0].max(initial=self.days[0])]
            closed = is_closed(self.layout, name, missed)
            if self.quotes.is_past or (closed[-1:].any() and (~closed).sum() <= 1):
                found[name] = float(self._with_holes_bridged(np.array([len(self.days) - 1])).quoted[name][-1])
        return {name: quote for name, quote in found.items() if not np.isnan(quote)}

    @cached_property
    def today(self) -> Market:
        names = self.layout.names
        quotes = [self.bridged_today.get(name, quote) for name, quote in zip(names, self._table[:, -1], strict=True)]
        levels = self._levels_from(np.array(quotes)[:, None], -1).on(names, np.zeros(1, np.intp))
        return Market(
            self.layout, np.array([levels[name][0] for name in names]), self.settings.smile == "sticky_strike"
        )

    def shock_kind(self, name: str) -> ShockKind:
        chosen = [kind for pattern, kind in self.settings.shocks.items() if matches(name, pattern)]
        return chosen[-1] if chosen else factor(name).default_shock

    def quoted(self, name: str, start: int = 0) -> tuple[Days, Array]:
        """The days on which a factor is quoted, from this position in `days`, and those quotes."""
        given = ~np.isnan(self._given.quoted[name][start:])
        return self.days[start:][given], self._given.quoted[name][start:][given]

    def quoted_days(self, names: Sequence[str]) -> Days:
        """The days on which every quote behind these factors, or behind their proxies, is really there."""
        return self.days[~np.isnan(self._table[self._places(self.quotes_behind(names))]).any(axis=0)]

    def _places(self, names: Sequence[str]) -> Indices:
        return np.array([self.layout.position[name] for name in names], np.intp)

    def inputs(self, name: str) -> list[str]:
        """The quotes that a factor's level is made from."""
        return self._given.inputs(name)

    def quotes_behind(self, names: Sequence[str]) -> list[str]:
        """The quotes whose history these factors' moves need. For a factor with a proxy, those are the proxy's."""
        fixed = self.quotes.fixed
        moving = (self.quotes.proxies.get(name, name) for name in names if name not in fixed)
        return list(dict.fromkeys(quote for name in moving for quote in self.inputs(name) if quote not in fixed))

    def levels(self, names: Sequence[str], days: ArrayLike) -> pd.DataFrame:
        """Levels as `Market` holds them, on some of `self.days`; NaN before a factor's history and in a long hole."""
        rows = np.searchsorted(self.days, as_days(days))
        return _frame(self._with_holes_bridged(rows).on(names, rows), self.quotes.table.index[rows], names)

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
                return pd.Series(self._given.spot(underlying), self.quotes.table.index, name=underlying).dropna()
        except Missing as cause:
            raise InputError(str(cause)) from None
        spot_and_front = Kind.COMMODITY.factor(underlying), Kind.COMMODITY.factor(underlying, "M1")
        name = next((name for name in spot_and_front if name in self._given.quoted), None)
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
        own = quoted.get(Kind.COMMODITY.factor(commodity, contract), pd.Series(np.nan, quoted.index))
        if contract in months:
            nearby = np.searchsorted(months, contract) + 1 - np.searchsorted(last_days, self.days)
            for column in self.layout.named(Kind.COMMODITY, commodity):
                if factor(column).is_nearby:
                    own = own.fillna(quoted[column].where(nearby == int(factor(column).tenor[1:])))
        return own.dropna()

    def extended_to(self, day: np.datetime64) -> "History":
        """The history read again up to a later day; this one if the market cannot be read for that day."""
        if day > self.as_of and day not in self._later and self.quotes.read_until:
            with suppress(InputError):
                self._later[day] = History(self.quotes.read_until(day.astype(datetime.date)))
        return self._later.get(day, self)

    def steps(self, names: Sequence[str], days: ArrayLike) -> pd.DataFrame:
        """Each factor's move, in its kind of shock, from each of `days` to the next; NaN where it has none.

        A fixed factor does not move, a proxy fills what its owner lacks, and a contract roll is no move.
        """
        days = as_days(days)
        rows = np.searchsorted(self.days, days)
        source, proxies = self._with_holes_bridged(rows), self.quotes.proxies
        levels = source.on([name for name in names if name not in proxies], rows)
        steps = {name: source.moves(name, own, days, self.shock_kind(name)) for name, own in levels.items()}
        steps |= {name: self._proxied_steps(name, days) for name in names if name in proxies}
        steps |= {name: np.zeros(len(days) - 1) for name in names if name in self.quotes.fixed}
        return _frame(steps, self.quotes.table.index[rows[1:]], names)

    def own_levels(self, name: str, days: Days) -> Array:
        """One factor's levels, with NaN wherever it is not itself quoted."""
        rows = np.searchsorted(self.days, days)
        levels = self._with_holes_bridged(rows).on([name], rows)[name]
        return np.where(np.isnan(self._given.quoted[name][rows]), np.nan, levels)

    def _own_steps(self, name: str, days: Days) -> Array:
        source = self._with_holes_bridged(np.searchsorted(self.days, days))
        levels = self.own_levels(name, days)
        is_quoted = ~np.isnan(levels[1:] + levels[:-1])
        return np.where(is_quoted, source.moves(name, levels, days, self.shock_kind(name)), np.nan)

    def lent_steps(self, name: str, days: Days, proxy: str | None = None) -> Array:
        """The moves of the factor's proxy, or of `proxy`, reversed if that is quoted the other way round."""
        proxy, rows = proxy or self.quotes.proxies[name], np.searchsorted(self.days, days)
        source = self._with_holes_bridged(rows)
        levels = source.on([proxy], rows)[proxy]
        if face_each_other(name, proxy):
            levels = 1 / levels if factor(name).is_price else -levels
        return source.moves(proxy, levels, days, self.shock_kind(name))

    def _proxied_steps(self, name: str, days: Days) -> Array:
        """The proxy's moves across a hole, shifted evenly so that they add up to the factor's own move."""
        is_quoted = ~np.isnan(self._given.quoted[name][np.searchsorted(self.days, days)])
        is_own = is_quoted[1:] & is_quoted[:-1]
        if is_own.all():
            return self._own_steps(name, days)
        quoted = np.intersect1d(self.quoted(name)[0], self.scenario_days)
        places, shift = np.searchsorted(self.scenario_days, quoted), np.zeros(len(self.scenario_days))
        is_read = (np.diff(places) > 1) & (quoted[1:] > days.min()) & (quoted[:-1] < days.max())
        if is_read.any():
            starts, ends = places[:-1][is_read], places[1:][is_read]
            span = self.scenario_days[starts[0] : ends[-1] + 1]
            lent = self.lent_steps(name, span)
            own = self._own_steps(name, self.scenario_days[np.column_stack([starts, ends]).ravel()])[::2]
            for start, end, move in zip(starts, ends, own, strict=True):
                shift[start + 1 : end + 1] = (move - lent[start - starts[0] : end - starts[0]].sum()) / (end - start)
        # Where the proxy has a hole of its own, nothing can be matched; a move that it lacks is still NaN.
        shifts = np.nancumsum(shift)[np.searchsorted(self.scenario_days, days, "right") - 1]
        return np.where(is_own, self._own_steps(name, days), self.lent_steps(name, days) + np.diff(shifts))

    def known_on(self, day: np.datetime64) -> "History":
        """The history as known on a past scenario day, for `steps` and `levels`. A hole may then still be open."""
        row, known = int(np.searchsorted(self.days, day)), copy(self)
        known.days, known._table = self.days[: row + 1], self._table[:, : row + 1]
        known.scenario_days = self.scenario_days[self.scenario_days <= day]
        known.bridge, known._bad_ticks = self.bridge.until(day), {}
        known._given, known._bridged = known._levels_from(known._table), known._levels_from(known.bridge.table)
        return known

    def with_proxies(self, proxies: Mapping[str, str]) -> "History":
        """The same history and today's market, with these proxies in place of the config's."""
        other = copy(self)
        other.quotes, other.today, other.bridge = replace(self.quotes, proxies=dict(proxies)), self.today, self.bridge
        return other

    def moves(self, names: Sequence[str], count: int, horizon: int = 1) -> ScenarioSet:
        """The last `count` moves over `horizon` scenario days, overlapping, each labelled with its last day."""
        days = self.window(names, count + horizon)
        if problems := self.bad_ticks(names, days[0], days[-1]):
            raise InputError(problems)
        steps = self.steps(names, days)
        gaps.refuse_missing_moves(self, steps, days)
        shocks = np.lib.stride_tricks.sliding_window_view(steps.to_numpy().T, horizon, axis=1).sum(axis=2)
        labels = pd.Index(days[horizon:].astype(str))
        return ScenarioSet(list(names), [self.shock_kind(name) for name in names], shocks, labels, horizon=horizon)

    def market_moves(self, count: int) -> ScenarioSet:
        """The last `count` daily moves of every factor that can be used, with zeros where it has none."""
        names, days = [], self.scenario_days[-count - 1 :]
        for name in sorted(self.layout.names):
            with suppress(Missing):
                self.quotes_behind([name]), self.inputs(name)
                names.append(name)
        shocks = np.nan_to_num(self.steps(names, days).to_numpy().T)
        return ScenarioSet(names, [self.shock_kind(name) for name in names], shocks, pd.Index(days[1:].astype(str)))

    def window(self, names: Sequence[str], count: int) -> Days:
        """The last `count` scenario days. Refuses a history that is too short, or has holes too long or too many."""
        days, behind = self.scenario_days[-count:], self.quotes_behind(names)
        rows = np.searchsorted(self.days, days)
        is_quoted = ~np.isnan(self._table[np.ix_(self._places(behind), rows)])
        problems = gaps.in_days(self, behind, is_quoted, days, count)
        if not problems and not is_quoted.all():
            filled = self._with_holes_bridged(rows).quoted
            for name, its_own in compress(zip(behind, is_quoted, strict=True), ~is_quoted.all(axis=1)):
                problems += gaps.in_quotes(self, name, days, its_own, np.isnan(filled[name][rows]))
        if problems:
            raise InputError(problems)
        return days

    def bridged_quotes(self, names: Sequence[str], days: Days) -> pd.DataFrame:
        """Each quote behind these factors that is bridged on these days: `factor`, `date` and `level`."""
        quotes, rows = self.quotes_behind(names), np.searchsorted(self.days, days)
        cells = np.ix_(self._places(quotes), rows)
        which, when = np.nonzero(np.isnan(self._table[cells]))
        self._with_holes_bridged(rows)
        levels = self.bridge.table[cells][which, when] if len(which) else np.zeros(0)
        return pd.DataFrame({"factor": pd.array(quotes, dtype="str").take(which), "date": days[when], "level": levels})

    def bad_ticks(self, names: Sequence[str], first: ArrayLike | datetime.date, last: ArrayLike) -> list[Problem]:
        """Quotes behind these factors and their proxies, between two days, that cannot be right.

        Each job asks about just the days that it reads, so a bad tick stops only the work that it would spoil.
        """
        lenders = [self.quotes.proxies[name] for name in names if name in self.quotes.proxies]
        read = dict.fromkeys(quote for name in (*names, *lenders) for quote in self.inputs(name))
        for name in read:
            if name not in self._bad_ticks:
                self._bad_ticks[name] = list(bad_ticks(self.quotes, name, *self.quoted(name)))
        first, last = as_days(first), as_days(last)
        found = ([problem for day, problem in self._bad_ticks[name] if first <= day <= last] for name in read)
        return [problem for its_own in found for problem in its_own[-5:]]
