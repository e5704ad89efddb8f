"""`mrisk backtest`: VaR against P&L."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reports import store
from reports.arguments import DateLike, as_date, load_setup, should_write, with_methods
from reports.config.loading import ConfigSource, Setup
from reports.day import Day, MarketFrames, Positions, bridged_note, folder_for, market_manifest, open_day, open_history
from reports.jobs.backtest import verdicts
from reports.jobs.backtest.page import backtest_page
from reports.jobs.backtest.stored_runs import StoredRuns, read_actual
from reports.result import Result
from risk import cluster
from risk.kernel.threads import limited_to
from risk.problems import InputError, first_few
from risk.tables import ReadOptions
from scenarios.backtest.exceptions import is_exception
from scenarios.backtest.replay import Replay
from scenarios.backtest.statistics import BASEL_DAYS, summary
from scenarios.var.methods import refuse_too_many_paths
from scenarios.var.settings import PARAMETRIC

MOST_NAMED = 10


def backtest(
    config: ConfigSource | None = None,
    *,
    days: int | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    methods: str | list[str] | None = None,
    actual: Path | str | pd.DataFrame | None = None,
    stored: bool = False,
    options: ReadOptions | None = None,
    as_of: DateLike | None = None,
    out: Path | str | None = None,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    write: bool | None = None,
) -> Result:
    """One-day VaR against the next day's P&L, over the last `days` (250) up to `end`, or from `start` to `end`.

    By default on today's book held still. With `actual` (a table of P&L) or `stored`, on the stored runs.
    """
    if days is not None and (start is not None or days < 1):
        raise InputError("give either --from, or --days with a number above zero")
    setup = with_methods(load_setup(config, as_of, has_market=market is not None), methods)
    period = days or BASEL_DAYS, as_date(start, "--from") if start else None, as_date(end, "--to") if end else None
    with limited_to(threads), cluster.using(scheduler):
        if stored or actual is not None:
            table, manifest = _of_stored_runs(setup, market, actual, options, bool(methods), *period)
        else:
            table, manifest = _of_todays_book(open_day(setup, positions=positions, market=market), *period)
    table.insert(5, "exception", is_exception(table["pnl"], table["var"]))
    is_static = not stored and actual is None
    # On a book held still, full revaluation gives both P&Ls of the attribution test, so it could never fail.
    modelled = table["risk_theoretical"].where(table["method"].isin(PARAMETRIC) | (not is_static))
    tests = summary(table.assign(risk_theoretical=modelled), setup.config.var.es_confidence[0])
    manifest["warnings"] += verdicts.warnings(tests)
    manifest["not_run"] = verdicts.not_run(tests, is_static=is_static)
    manifest["period"] = [f"{table['date'].min():%Y-%m-%d}", f"{table['date'].max():%Y-%m-%d}"]
    result = Result(
        {"backtest": table, "backtest_tests": tests}, manifest, [*_missing(table), *verdicts.findings(tests)]
    )
    if not should_write(write, config, out):
        return result
    folder = folder_for(setup, "backtest", manifest["as_of"], out)
    return store.publish(result, folder, {"backtest.html": backtest_page(result).render()})


def _of_todays_book(
    day: Day, days: int, start: datetime.date | None, end: datetime.date | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    settings, end = day.config.var, end or day.as_of
    if end > day.as_of:
        raise InputError(f"--to {end} is after the as-of date, {day.as_of}; give an earlier day")
    quoted = day.history.scenario_days[day.history.scenario_days <= np.datetime64(end)]
    count = int((quoted >= np.datetime64(start)).sum()) if start else days
    if not count or not len(quoted):
        raise InputError(f"no day {f'from {start} ' if start else ''}up to {end} is a scenario day; change the period")
    refuse_too_many_paths(day.book, settings)
    if (most := len(quoted) - 1 - settings.window) < count and settings.methods != ["stressed"]:
        day.history.window(day.book.factors, settings.window + 1)
        raise InputError(
            f"the history is too short to test {count:,} days: it has {len(quoted):,} up to {end}, and the window of "
            f"{settings.window:,} leaves {max(most, 0):,}. Test fewer days, shorten var.window, or add history"
        )
    replay = Replay.of(day.book, day.history, settings, count, quoted[-1])
    table = replay.table(day.config.backtest.refit_days)
    seeds = {"var": settings.monte_carlo.seed} if "monte_carlo" in settings.methods else {}
    manifest = day.manifest("backtest", basis="today's book held still", seeds=seeds)
    manifest["warnings"] += bridged_note(day.history.bridged_quotes(day.book.factors, quoted[-len(replay.daily) - 1 :]))
    return table, manifest


def _of_stored_runs(
    setup: Setup,
    market: MarketFrames | None,
    source: Path | str | pd.DataFrame | None,
    options: ReadOptions | None,
    only_named_methods: bool,
    days: int,
    start: datetime.date | None,
    end: datetime.date | None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    history, settings = open_history(setup, market), setup.config.var
    if history.quotes.problems:
        raise InputError(history.quotes.problems)
    end = end or as_date(str(history.as_of), "as_of")
    runs = StoredRuns(setup.output, end, setup.config.currency)
    actual = None if source is None else read_actual(source, runs.books, options)
    calendar = runs.calendar(history, actual, end)
    calendar = calendar[calendar["date"] >= pd.Timestamp(start)] if start else calendar.tail(days)
    table = runs.rows(calendar, actual, settings.es_confidence[0])
    table = table[table["method"].isin(settings.methods)].reset_index(drop=True) if only_named_methods else table
    if table.empty:
        span = f"{min(runs.runs):%Y-%m-%d} to {max(runs.runs):%Y-%m-%d}"
        raise InputError(f"no day of the period has a stored VaR of these methods before it; the runs go from {span}")
    complete = all(runs.runs[day].manifest["complete"] for day in {*calendar["run"], *calendar["date"]} & {*runs.runs})
    basis = f"stored runs against {'actual' if actual else 'their hypothetical'} P&L"
    manifest = market_manifest(setup, history, "backtest", complete=complete, basis=basis)
    manifest["warnings"][:0] = runs.warnings
    if not start and len(calendar) < days:
        manifest["warnings"].append(f"the stored runs cover {len(calendar):,} of the {days:,} days")
    if actual:
        manifest["inputs"][actual.table.name] = actual.table.sha256
        manifest["warnings"] += actual.table.notes
        if untested := [book for book in runs.books if book not in actual.pnl]:
            manifest["warnings"].append(f"not tested, as {actual.table.name} has no P&L for: {', '.join(untested)}")
        # A day without hypothetical P&L is an exception only between the first and the last day that have one.
        kept = table["date"].where(table["hypothetical"].notna()).groupby(table["book"])
        is_due = table["date"].between(kept.transform("min"), kept.transform("max"))
        table["hypothetical_exception"] = is_exception(table["hypothetical"], table["var"]) & is_due
    return table, manifest


def _missing(table: pd.DataFrame) -> list[str]:
    """Findings for days without P&L or VaR. Books that lack the same days share one finding."""
    findings = []
    for column, what in (("pnl", "P&L is missing on"), ("var", "No VaR was stored for the day before")):
        lacking = table.loc[table[column].isna(), ["book", "date"]].drop_duplicates().sort_values("date", kind="stable")
        books: dict[tuple[str, ...], list[str]] = {}
        for book, dates in lacking.groupby("book", sort=False)["date"]:
            books.setdefault(tuple(dates.dt.strftime("%Y-%m-%d")), []).append(book)
        for dates, names in books.items():
            when, whose = first_few(dates, MOST_NAMED), first_few(names, MOST_NAMED)
            findings.append(f"{what} {when} for {whose}; each such day counts as an exception")
    return findings
