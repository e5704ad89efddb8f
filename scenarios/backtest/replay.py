"""Backtest today's book, with today's times to expiry, on each past day's quotes.

A day's forecaster is given that day's levels and the moves up to it, and nothing else.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk import cluster, progress
from risk.book import Book
from risk.kernel import threads
from risk.kernel.arrays import Array
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.history import History
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.problems import InputError
from risk.valuation.revaluation import SCENARIOS_A_ROUND, revalue
from scenarios.backtest.known_moves import KnownMoves
from scenarios.var.generators import with_shocks
from scenarios.var.measures import Measure
from scenarios.var.methods import MOST_NUMBERS, Forecaster, VarPlan, daily_moves, market_moves, scenario_pnl
from scenarios.var.parametric import DeltaGamma
from scenarios.var.settings import PARAMETRIC, VarSettings

READ_DAY_BY_DAY = (*PARAMETRIC, "evt", "stressed")


class Forecasts(NamedTuple):
    """The forecasts and P&L of a run of consecutive days."""

    values: Array  # books x days
    figures: Array  # methods x (VaR at each level, ES, its VaR, modelled next P&L) x books x days


@dataclass(frozen=True, eq=False)
class Replay:
    """A book's backtest over past days. `moves` has the days of the forecasts, and then the day of the last P&L."""

    book: Book
    today: Market
    settings: VarSettings
    moves: KnownMoves
    whole_market: KnownMoves | None
    levels: Array
    next_moves: Array

    @classmethod
    def of(cls, book: Book, history: History, settings: VarSettings, count: int, end: np.datetime64) -> "Replay":
        settings, earlier = settings.model_copy(update={"horizon": [1]}), history.known_on(end)
        days, whole_market = earlier.scenario_days[-count - 1 :], market_moves(earlier, settings, count)
        moves = KnownMoves.of(earlier, daily_moves(earlier, book.factors, settings, more_days=count), days)
        known_market = KnownMoves.of(earlier, whole_market, days) if whole_market else None
        return cls(book, history.today, settings, moves, known_market, moves.levels(history), moves.next_moves())

    @property
    def days(self) -> Days:
        return self.moves.days

    @property
    def daily(self) -> ScenarioSet:
        return self.moves.daily

    def table(self, refit_days: int) -> pd.DataFrame:
        """Each method's VaR and ES on each day, beside the P&L to the next day."""
        count, fits, forecasts = len(self.days) - 1, list[dict[str, Any]](), list[Forecasts]()
        scenarios = 0
        with progress.task("Fitting the models", -(-count // refit_days)) as advance:
            for day in range(0, count, refit_days):
                fits.append({})
                with self._naming(day):
                    plans = self._forecaster(day, fits[-1]).plans()
                scenarios = max(scenarios, sum(len(plan.scenarios) for plan in plans))
                advance()
        size = max(
            min(SCENARIOS_A_ROUND // (scenarios + 2), MOST_NUMBERS // (scenarios * len(self.book.tree.nodes))), 1
        )
        # The days of a task have equally many scenarios, and the stressed windows of a new search may hold more.
        period = refit_days if "stressed" in self.settings.methods else count
        firsts = [first for first in range(count) if first % period % size == 0]
        tasks = [{day: fits[day // refit_days] for day in range(*ends)} for ends in pairwise([*firsts, count])]
        with progress.task(f"Backtesting {count:,} days", len(tasks)) as advance:
            spread: Any = cluster.in_order if cluster.is_in_use() else threads.in_order
            for some in spread(self._forecasts, tasks):
                forecasts.append(some)
                advance()
        values = np.vstack([*(some.values.T for some in forecasts), self._value(self.levels[-1])])
        pnl = self._values_next_day(values[1:]) - values[:-1]
        pnl[np.abs(pnl) <= 1e-14 * np.abs(values[1:])] = 0.0  # rounding is no exception for a book without risk
        return self._rows(np.concatenate([some.figures for some in forecasts], axis=3), pnl)

    @contextmanager
    def _naming(self, day: int) -> Iterator[None]:
        """Add the day to any error in the block."""
        try:
            yield
        except InputError as error:
            placed = (replace(one, message=f"on {self.days[day]}, {one.message}") for one in error.problems)
            raise InputError(placed) from None

    def _forecaster(self, day: int, fitted: dict[str, Any]) -> Forecaster:
        whole_market = self.whole_market.until(day) if self.whole_market else None
        return Forecaster(self.book, self._market(day), self.moves.until(day), self.settings, fitted, whole_market)

    def _market(self, day: int) -> Market:
        return self.today.at_levels(self.book.factors, self.levels[day])

    def _value(self, levels: Array) -> Array:
        return revalue(self.book, self.today.at_levels(self.book.factors, levels))[:, 0]

    def _values_next_day(self, values: Array) -> Array:
        """The book's value on the next day's market.

        A futures roll is not P&L, so across one the nearby keeps its level and takes the move of a single contract.
        """
        rows = [row for row, name in enumerate(self.book.factors) if factor(name).is_nearby]
        before, steps = self.levels[:-1, rows], self.next_moves[rows].T
        is_log = np.array(self.daily.kinds)[rows] == "log"
        held, values = self.levels[1:].copy(), values.copy()
        held[:, rows] = np.where(is_log, before * np.exp(steps * is_log), before + steps)
        for day in np.flatnonzero(~np.isclose(held, self.levels[1:], rtol=1e-12, atol=0).all(axis=1)):
            values[day] = self._value(held[day])
        return values

    def _forecasts(self, fits: dict[int, dict[str, Any]]) -> Forecasts:
        days, plans = list(fits), [self._forecaster(day, fitted).plans() for day, fitted in fits.items()]
        values = self._revalued_together(days, plans)
        if values is None:
            values = np.stack([self._revalued(day, its) for day, its in zip(days, plans, strict=True)], axis=1)
        ends = np.cumsum([len(one) for one in _held(plans[0]).values()], dtype=np.intp)
        today = values[:, :, -1].copy()
        values -= today[:, :, None]
        *parts, modelled = np.split(values, ends, axis=2)
        pnls, figures = dict(zip(_held(plans[0]), parts, strict=True)), []
        for by_day in zip(*plans, strict=True):
            if (pnl := pnls.get(by_day[0].shocks_key)) is None:
                pnl = np.stack([self._drawn_pnl(day, plan) for day, plan in zip(days, by_day, strict=True)], axis=1)
            figures.append(self._measured(days, by_day, pnl, modelled[:, :, 0]))
        return Forecasts(today, np.array(figures))

    def _drawn_pnl(self, day: int, plan: VarPlan) -> Array:
        with self._naming(day):
            return scenario_pnl(self.book, self._market(day), plan.scenarios).T

    def _shocks(self, day: int, plans: list[VarPlan]) -> list[Array]:
        """The shocks to revalue in one call. The next day's move is included only for the P&L attribution test."""
        next_move = self.next_moves[:, [day]]
        return [*(one.shocks for one in _held(plans).values()), next_move, np.zeros_like(next_move)]

    def _revalued(self, day: int, plans: list[VarPlan]) -> Array:
        held = (one.labels.to_numpy(object) for one in _held(plans).values())
        labels = np.concatenate([*held, ["next day", "unchanged"]])
        scenarios = replace(self.daily, shocks=np.hstack(self._shocks(day, plans)), labels=pd.Index(labels, object))
        with self._naming(day):
            return revalue(self.book, self._market(day), scenarios)

    def _revalued_together(self, days: list[int], plans: list[list[VarPlan]]) -> Array | None:
        """Value many days in one call (books x days x scenarios), as shocks from a market of ones and zeros.

        This cannot serve a smile, which is tied to its own day's forwards and rates, nor name the day of a failure.
        """
        if self.book.grid.has_smile.any():
            return None
        is_log = np.array(self.daily.kinds, dtype=str) == "log"
        shocks = np.hstack([part for day, its in zip(days, plans, strict=True) for part in self._shocks(day, its)])
        by_day = shocks.reshape(len(shocks), len(days), shocks.shape[1] // len(days))
        by_day += np.log(self.levels[days], out=self.levels[days], where=is_log).T[:, :, None]
        moved = with_shocks(self.daily, shocks)
        try:
            values = revalue(self.book, self.today.at_levels(self.book.factors, 1.0 * is_log), moved)
        except InputError:
            return None
        return values.reshape(len(values), len(days), -1)

    def _measured(self, days: list[int], plans: Sequence[VarPlan], pnl: Array, modelled: Array) -> Array:
        """One method's figures x books x days, from its plan on each day."""
        settings, nodes = self.settings, self.book.tree.nodes
        levels: list[tuple[Measure, float]] = [("var", confidence) for confidence in settings.confidence]
        levels += [("es", settings.es_confidence[0]), ("var", settings.es_confidence[0])]
        if plans[0].method not in READ_DAY_BY_DAY:  # so each book on each day is just one more column
            distribution = plans[0].read(pnl.reshape(-1, pnl.shape[2]).T, ())
            return np.array([*(distribution.value(*level).reshape(modelled.shape) for level in levels), modelled])
        figures = np.empty((len(levels) + 1, *modelled.shape))
        for at, (day, plan) in enumerate(zip(days, plans, strict=True)):
            with self._naming(day):
                its = plan.distribution(pnl[:, at].T, nodes)
                figures[:-1, :, at] = [its.value(*level) for level in levels]
                figures[-1, :, at] = its.at(self.next_moves[:, day]) if isinstance(its, DeltaGamma) else modelled[:, at]
        return figures

    def _rows(self, figures: Array, pnl: Array) -> pd.DataFrame:
        nodes, dates, parts = self.book.tree.nodes, self.days[1:], []
        keys = {"book": pd.array(nodes, dtype="str").repeat(len(dates)), "date": np.tile(dates, len(nodes))}
        for method, its_own in zip(self.settings.methods, figures, strict=True):
            *var, es, threshold, modelled = its_own.reshape(len(its_own), -1)
            for confidence, level in zip(self.settings.confidence, var, strict=True):
                measured = {"var": level, "pnl": pnl.T.ravel(), "confidence": confidence, "es": es}
                more = {"es_threshold": threshold, "hypothetical": measured["pnl"], "risk_theoretical": modelled}
                parts.append(pd.DataFrame({"method": method, **keys, **measured, **more}))
        return pd.concat(parts, ignore_index=True)


def _held(plans: list[VarPlan]) -> dict[int, ScenarioSet]:
    """The plans' distinct sets of shocks, leaving out Monte Carlo draws that are too many to hold in memory."""
    return {plan.shocks_key: plan.scenarios for plan in plans if isinstance(plan.scenarios, ScenarioSet)}
