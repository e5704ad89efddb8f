"""`mrisk run --from --to`: the daily run for each of many past days."""

import datetime
import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from reports import store
from reports.arguments import DateLike, as_date, with_settings
from reports.config.loading import ConfigSource, Setup, load_config
from reports.day import Day, is_in_parts, open_history
from reports.jobs.run.job import publish_with_report
from reports.result import Result
from reports.steps.daily import ValuedDay, open_checked_day, run_steps, steps_after_earlier_days, steps_of_one_day
from risk import cluster, progress
from risk.kernel.threads import limited_to
from risk.market.history import History
from risk.market.sources.files import ReadOnce, reading_once
from risk.problems import InputError, Problem
from scenarios.stress.plan import StressPlan

MOST_REFUSED_IN_A_ROW = 10

Outcome = TypeVar("Outcome")


def backfill(
    config: ConfigSource = "config.yaml",
    *,
    start: DateLike,
    end: DateLike | None = None,
    out: Path | str | None = None,
    rerun: bool = False,
    allow_partial: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run and store each scenario day, oldest first, just as `run` would with that `as_of`.

    The table `days` says what became of each weekday with a quote: written, kept (stored already), unquoted (no
    scenario day) or refused. A stored day that is damaged is run again. A refused day stops no other, and is among
    the findings. `out` replaces the config's output folder.
    """
    setup = load_config(config)
    setup = with_settings(setup, output=Path(out).resolve()) if out else setup
    first, last = as_date(start, "--from"), as_date(end, "--to") if end else setup.config.as_of
    read: ReadOnce = {}
    with reading_once(read):
        history = _history_to(setup, last)
    last = last or as_date(str(history.as_of), "as_of")
    if any("{as_of}" in str(source.file) for source in setup.config.market):  # so no day sees how far the market goes
        setup = replace(setup, positions_day=last)
    weekdays = [day for day in history.days[np.is_busday(history.days)].tolist() if first <= day <= last]
    dates = sorted({*weekdays} & {*history.scenario_days.tolist(), *store.days(setup.output)})
    if not dates:
        raise InputError(f"the market has no scenario day from {first} to {last}; change --from and --to")
    kept, warnings = ({}, []) if rerun else _whole_days(setup.output, dates)
    outcomes = dict[datetime.date, Result | InputError]()
    with (
        limited_to(threads),
        cluster.using(scheduler),
        reading_once(read),
        progress.task("Running past days", len(dates)) as advance,
    ):
        runs = _runs(setup, [date for date in dates if date not in kept], allow_partial)
        for date in dates:
            recent = list(outcomes.values())[-MOST_REFUSED_IN_A_ROW:]
            if len(recent) == MOST_REFUSED_IN_A_ROW and all(isinstance(one, InputError) for one in recent):
                break
            outcomes[date] = kept[date] if date in kept else next(runs)
            gc.collect()  # reference cycles hold a day's arrays, and are too few objects to set off the collector
            advance()
    table, findings = _days(outcomes, {*weekdays} - {*dates}, kept)
    if len(outcomes) < len(dates):
        findings.insert(
            0, f"Stopped before {dates[len(outcomes)]}, after {MOST_REFUSED_IN_A_ROW} refused days in a row"
        )
    source = setup.config.positions
    if source and "{as_of}" not in str(source.file):
        warnings.append(f"{source.file} served for every day; put {{as_of}} in its path for each day's own positions")
    return Result({"days": table}, {"currency": setup.config.currency, "warnings": warnings}, findings, setup.output)


def _whole_days(output: Path, dates: list[datetime.date]) -> tuple[dict[datetime.date, Result], list[str]]:
    """Those of `dates` that are stored and can be read, and a note on each that cannot."""
    whole, notes = {}, []
    for date in sorted({*dates} & {*store.days(output)}):
        try:
            store.check_whole(output / str(date))
            whole[date] = store.load(output / str(date), ["var"])
        except InputError as error:
            notes.append(f"the stored day {date} is not kept, as {error.problems[0].file} could not be read")
    return whole, notes


def _history_to(setup: Setup, last: datetime.date | None) -> History:
    """The market history that decides which days to run.

    It is cut at `last` only if the market's paths hold `{as_of}`, since `last` may be a holiday with no quotes.
    """
    is_dated = any("{as_of}" in str(source.file) for source in setup.config.market)
    return open_history(with_settings(setup, as_of=last if is_dated else None))


def _runs(setup: Setup, dates: list[datetime.date], allow_partial: bool) -> Iterator[Result | InputError]:
    """Run and store each day, in order.

    A cluster takes the parts of one day side by side. If the positions are one file it takes several days instead, up
    to the steps that need the day before.
    """

    def opened(date: datetime.date, cleanup: ExitStack | None = None) -> tuple[Day, StressPlan]:
        return open_checked_day(with_settings(setup, as_of=date), allow_partial=allow_partial, cleanup=cleanup)

    def here(date: datetime.date) -> Result:
        with ExitStack() as cleanup:
            day, stress_plan = opened(date, cleanup)
            return _stored(run_steps(day, stress_plan), day)

    def finished(valued: ValuedDay) -> Result:
        return _stored(steps_after_earlier_days(valued), valued.day)

    if not cluster.is_in_use() or any(is_in_parts(setup, date) for date in dates):
        return map(partial(_unless_refused, here), dates)
    days = map(partial(_unless_refused, opened), dates)
    valued_days = cluster.in_order(partial(_unless_refused, lambda day: steps_of_one_day(*day)), days)
    return map(partial(_unless_refused, finished), valued_days)


def _unless_refused(step: Callable[[Any], Outcome], given: Any) -> Outcome | InputError:
    """The step's outcome; or its refusal, or that of an earlier step."""
    try:
        return given if isinstance(given, InputError) else step(given)
    except InputError as error:
        return error


def _stored(result: Result, day: Day) -> Result:
    result = publish_with_report(result, day)
    return Result({"var": result["var"]}, result.manifest, result.findings)


def _days(
    outcomes: dict[datetime.date, Result | InputError],
    unquoted: Collection[datetime.date],
    kept: Collection[datetime.date],
) -> tuple[pd.DataFrame, list[str]]:
    """The table of what became of each day, and a finding for each that was refused."""
    if not any(isinstance(outcome, Result) for outcome in outcomes.values()):
        date, error = next(reversed(outcomes.items()))
        assert isinstance(error, InputError)
        raise InputError(
            [Problem(f"every day that was tried is refused; these are the problems of {date}"), *error.problems]
        )
    rows = [(date, "unquoted", np.nan, 0, "is no scenario day") for date in unquoted]
    findings = []
    for date, outcome in outcomes.items():
        if isinstance(outcome, Result):
            status = "kept" if date in kept else "written"
            rows.append((date, status, outcome["var"]["value"].iloc[0], len(outcome.findings), ""))
        else:
            rows.append((date, "refused", np.nan, 0, str(outcome)))
            more = f" (and {len(outcome.problems) - 1:,} more problems)" if len(outcome.problems) > 1 else ""
            findings.append(f"{date} is refused: {outcome.problems[0]}{more}")
    table = pd.DataFrame(sorted(rows), columns=["date", "status", "var", "findings", "problems"])
    return table.astype({"date": "datetime64[s]"}), findings
