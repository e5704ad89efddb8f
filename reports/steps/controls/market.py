"""Doubtful quotes, each with its effect on value and historical VaR."""

from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from reports.day import Day
from reports.rows import rows_with
from risk import statuses
from risk.book import TOTAL, Book
from risk.controls.market import QuoteFault, market_faults, mended, moved_by, with_old_bridges
from risk.market.factors import factor
from risk.market.history import History
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import KeptBook, Portfolio
from risk.positions.loading import read_book
from risk.problems import InputError, Problem, first_few
from risk.tables import Table
from scenarios.mending import Valued, mended_pnl, on_mended_levels
from scenarios.var.measures import value_at_risk
from scenarios.var.methods import Forecaster, scenario_pnl

MOST_PRICED = 30
MOST_REAL_JUMPS = 3  # priced: each takes a revaluation, and a crisis has many
MOST_NAMED = 3
BY_URGENCY = "jump", "spike", "gap", "stale"


class Effect(NamedTuple):
    """A doubtful quote's effect: the whole book's value and VaR, less what they would be with it corrected."""

    value_effect: float = np.nan
    var_effect: float = np.nan


def market_rows(day: Day, forecaster: Forecaster, pnl: pd.DataFrame) -> pd.DataFrame:
    """A row of the table `controls` for each doubtful quote. `pnl` is the run's table of scenario P&L."""
    history, settings = day.history, day.config.var
    since = history.scenario_days[-settings.window - max(settings.horizon) :][0]
    faults = market_faults(history, day.portfolio.factors, since)
    faults.sort(key=lambda fault: (bool(fault.excuse), BY_URGENCY.index(fault.check), history.as_of - fault.first))
    unpriced = [fault for fault in faults if fault.excuse and fault.check == "jump"][MOST_REAL_JUMPS:]
    priced = [fault for fault in faults if fault not in unpriced][:MOST_PRICED]
    effects = _effects(day, forecaster, pnl, priced) if priced else {}
    rows = []
    for fault in faults:
        name, others = fault.factors[0], fault.factors[1:]
        place = history.quotes.problem(name, "", fault.first)
        detail = fault.detail + f"; likewise {first_few(others, MOST_NAMED)}" * bool(others)
        rows.append(
            {
                "check": fault.check,
                "status": "market move" if fault.excuse else "unconfirmed" if fault.is_unsure else "suspect",
                "subject": name,
                "start": fault.first,
                "end": fault.last,
                "detail": f"{detail}; but {fault.excuse}" if fault.excuse else detail,
                **effects.get(fault, Effect())._asdict(),
                "file": place.file,
                "row": place.row,
            }
        )
    return pd.DataFrame(rows)


def _effects(
    day: Day, forecaster: Forecaster, table: pd.DataFrame, faults: list[QuoteFault]
) -> dict[QuoteFault, Effect]:
    settings, given = forecaster.settings, Valued(day.portfolio, day.market)
    plan = forecaster.plan("historical", settings.horizon[0])
    moves = plan.scenarios
    assert isinstance(moves, ScenarioSet)
    stored = rows_with(table, book=TOTAL, horizon=moves.horizon, method="historical")
    pnl = stored["pnl"].to_numpy() if len(stored) else scenario_pnl(*given, moves)[:, 0]
    variants, values, vectors = {}, {}, {}
    for fault in faults:
        with suppress(InputError):  # a correction that leaves the history unusable has no VaR to compare
            history, changed = mended(day.history, fault), moved_by(day.history, fault, day.portfolio.factors)
            if (today := _mended_today(day, history, fault, changed)) is not None:
                known = set(day.portfolio.factors)  # an option that is no longer knocked out needs its vols
                changed += [name for name in today.portfolio.factors if name not in known]
            if today is not None and today.portfolio is not day.portfolio and history.bridged_today:
                # A closed centre's level follows the prices that are quoted, the doubtful one among them.
                differs = day.market.levels_of(day.portfolio.factors) != today.market.levels_of(day.portfolio.factors)
                changed = list(dict.fromkeys([*changed, *compress(day.portfolio.factors, differs)]))
            else:
                history = with_old_bridges(day.history, history, fault)
            variant = history.moves(changed, len(moves), moves.horizon)
            if not pd.Index(variant.labels).equals(pd.Index(moves.labels)):
                variant = history.moves(day.portfolio.factors, len(moves), moves.horizon)
            if today is None:
                variants[fault] = variant
            else:
                values[fault], vectors[fault] = on_mended_levels(given, today, changed, moves, variant, pnl)
                for book in today.portfolio.books if today.portfolio is not day.portfolio else ():
                    book.discard()
    if variants:
        vectors |= dict(zip(variants, mended_pnl(*given, moves, pnl, list(variants.values())), strict=True))
    var = value_at_risk(np.transpose([pnl, *vectors.values()]), settings.confidence[0], settings.quantile)
    effects = plan.multiplier * (var[0] - var[1:])
    return {fault: Effect(values.get(fault, np.nan), effect) for fault, effect in zip(vectors, effects, strict=True)}


def _mended_today(day: Day, history: History, fault: QuoteFault, changed: list[str]) -> Valued | None:
    """Today's book and market with the fault corrected, or None if the fault changes only the past moves.

    A price can knock an option or fix an average, so the trades are read again. A stale quote gives None, as its
    true level is unknown.
    """
    is_price = factor(fault.factors[0]).is_price
    if fault.check == "jump" and not is_price:
        return Valued(day.portfolio, day.market.at_levels(changed, history.today.levels_of(changed)))
    if fault.check == "jump" or (
        fault.check == "spike" and is_price and any(day.portfolio.map(lambda book: _may_have_knocked(book, day, fault)))
    ):
        space = day.portfolio.space
        space.share(history)

        def read_again(booked: Table) -> tuple[KeptBook, list[Problem]]:
            loaded = read_book(booked, history, day.config)
            return KeptBook.of(loaded.book, space), loaded.trade_problems

        books, problems = zip(*space.map(read_again, day.parts.booked), strict=True)
        if sum(map(len, problems)) > len(day.intake.trade_problems):
            raise InputError(problem for own in problems for problem in own)
        return Valued(Portfolio.of_parts(books, space), history.today)
    return None


def _may_have_knocked(book: Book, day: Day, fault: QuoteFault) -> bool:
    """Whether the doubtful price could have knocked a barrier or been a TARF's fixing, on a trade dealt by then."""
    trades, subjects = book.trades, {factor(name).subject for name in fault.factors}
    pairs = set(filter(day.history.quotes.conventions.is_pair, subjects))
    codes = {code for pair in pairs for code in (pair[:3], pair[3:])} - {"USD"}
    has_past = (
        trades["status"].isin(statuses.KNOCKED) | trades.reindex(columns=["open_fixings"])["open_fixings"].notna()
    )
    touched = trades.loc[has_past & ~(trades["trade_date"] > fault.last), "underlying"].unique()
    return any(name in subjects or not codes.isdisjoint([name[:3], name[3:]]) for name in touched)
