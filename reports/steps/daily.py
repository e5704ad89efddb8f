"""The daily run's checks and steps, in their order."""

import datetime
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from reports.config.loading import Setup
from reports.day import Day, MarketFrames, Positions, Problems, accept_day, folder_for, read_day
from reports.result import Result
from reports.steps import (
    barrier_watch,
    controls,
    explain,
    limits,
    model_risk,
    morning_attention,
    redemption_watch,
    simulation,
    stress,
    values,
    var,
)
from risk.market.checks import undeclared_rates
from risk.market.surfaces import missed_quotes
from risk.workspace import Workspace, workspace_near
from scenarios.stress.coverage import Coverage
from scenarios.stress.plan import StressPlan


def open_checked_day(
    setup: Setup,
    *,
    positions: Positions | None = None,
    market: MarketFrames | None = None,
    allow_partial: bool = False,
    pricing: bool = True,
    cleanup: ExitStack | None = None,
    out: Path | str | None = None,
) -> tuple[Day, StressPlan]:
    """The day and its stress scenarios, or one InputError with every problem of the inputs and the settings.

    With `cleanup`, positions in several files stay in parts, in a temporary folder that `cleanup` deletes on exit.
    """

    def workspace(as_of: datetime.date) -> Workspace:
        assert cleanup is not None
        return cleanup.enter_context(workspace_near(folder_for(setup, "run", as_of, out)))

    problems = Problems()
    day = read_day(setup, problems, positions=positions, market=market, workspace=workspace if cleanup else None)
    problems.attempt(var.check, day)
    problems.attempt(stress.check, day)
    stress_plan = problems.attempt(stress.plan_for, day)
    problems.attempt(limits.check, day, stress_plan)
    day = accept_day(day, problems, allow_partial=allow_partial, pricing=pricing)
    assert stress_plan is not None
    return day, stress_plan


class ValuedDay(NamedTuple):
    """A day after the steps that read no earlier day."""

    day: Day
    result: Result
    risk: values.Risks
    var_run: var.VarRun
    coverage: Coverage | None


def run_steps(day: Day, stress_plan: StressPlan) -> Result:
    """Every table of the daily run."""
    return steps_after_earlier_days(steps_of_one_day(day, stress_plan))


def steps_of_one_day(day: Day, stress_plan: StressPlan) -> ValuedDay:
    """The steps that read no earlier day, so that a cluster can run them for many days at once."""
    result = new_result(day)
    risk = values.add(result, day)
    barrier_watch.add(result, day, risk)
    model_risk.add(result, day, risk)
    var_run = var.add(result, day)
    var.add_each_book(result, day, var_run, risk)
    simulation.add(result, day, var_run)
    coverage = stress.add(result, day, stress_plan)
    redemption_watch.add(result, day, risk, stress_plan)
    return ValuedDay(day, result, risk, var_run, coverage)


def steps_after_earlier_days(valued: ValuedDay) -> Result:
    """The steps that compare the day with stored ones, so the day before must be stored first."""
    day, result, risk, var_run, coverage = valued
    explain.add(result, day, risk, var_run)
    limits.add(result, day, risk, var_run, coverage)  # after `explain`, whose P&L the stop-loss limits watch
    controls.add(result, day, risk, var_run)
    morning_attention.add(result)
    return result


def new_result(day: Day) -> Result:
    """A result with no table yet: the manifest, and the findings on the inputs."""
    result = Result({}, day.manifest("run", assumptions={}, seeds={}), list(day.intake.findings))
    result.findings += undeclared_rates(day.history, day.portfolio.factors)
    result.findings += missed_quotes(day.market, day.portfolio.factors)
    if not day.complete:
        refused = result.manifest["trades"]["refused"]
        result.findings.insert(
            0, f"INCOMPLETE: {refused:,} refused trades are in no figure; valuations.parquet says why"
        )
    return result
