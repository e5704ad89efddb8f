"""Extreme moves, and the P&L of every book in every stress scenario."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reports.day import Day
from reports.jobs.evt.tails import move_format
from reports.result import Result
from reports.wording import first_phrases
from risk.book import TOTAL
from risk.market.history import History
from risk.problems import InputError
from scenarios.evt.evidence import evidence
from scenarios.evt.levels import level_table, warnings_of
from scenarios.stress.correlations import correlation_tables
from scenarios.stress.coverage import Coverage
from scenarios.stress.extremes import drift
from scenarios.stress.losses import stress_tables
from scenarios.stress.plan import StressPlan, plan_stress
from scenarios.stress.reverse import reverse_problems, reverse_stress

CORRELATIONS = (
    "Spreads and rolling averages keep today's correlation in VaR and in stress scenarios, and it is stressed apart. "
    "A spread takes each price's ATM vol."
)


def check(day: Day) -> None:
    if problems := reverse_problems(day.portfolio, day.history, day.config.evt, day.config.stress.reverse):
        raise InputError(problems)


def plan_for(day: Day) -> StressPlan:
    """Fit the tails and build the scenarios for the day's book. It prices nothing, and refuses bad settings."""
    return plan_stress(day.history, day.config, day.setup.folder, [day.portfolio])


def add(result: Result, day: Day, plan: StressPlan) -> Coverage | None:
    """Add the stress and EVT tables. Return which risks the scenarios cover, or None if there is no scenario."""
    evt, settings, warnings = day.config.evt, day.config.stress, result.manifest["warnings"]
    result.tables |= stress_tables(day.portfolio, day.history, plan, settings.steps)
    coverage = add_coverage(result, result, day.history, plan)
    result.manifest["inputs"] |= plan.hashes
    warnings += [*plan.warnings, *unmoved_warnings(result["stress_scenarios"])]
    if evt and plan.fits:
        result.tables |= {"evt": level_table(plan.fits, evt), **evidence(plan.fits, evt, brief=True)}
        warnings += warnings_of(result["evt"])
    if evt and settings.reverse:
        result.tables["reverse_stress"] = reverse_stress(day.portfolio, day.history, plan, evt, settings.reverse)
    if approved := settings.approved:
        result.manifest["assumptions"]["Extreme moves"] = f"Frozen as approved from the study of {approved.fitted}."
    if evt and plan.fits and approved and approved.answers(evt):
        result.tables["evt_drift"] = drift(approved, result["evt"], settings.drift)
        result.findings += drift_findings(result["evt_drift"])
    if correlations := correlation_tables(day.portfolio, day.market):
        result.tables |= correlations
        result.manifest["assumptions"]["Correlations"] = CORRELATIONS
    return coverage


def add_coverage(
    result: Result, risks: Mapping[str, pd.DataFrame], history: History, plan: StressPlan
) -> Coverage | None:
    """Add what the scenarios leave unmoved to the result's stress tables. `risks` has the book's Greeks and ladders."""
    coverage = Coverage(risks, history, plan) if plan.families else None
    result["stress"]["unmoved_share"] = coverage.unmoved_shares(result["stress"]) if coverage else 1.0
    if coverage:
        result.tables["stress_gaps"] = coverage.gap_table()
    return coverage


def unmoved_warnings(scenarios: pd.DataFrame) -> list[str]:
    flat = scenarios[scenarios["unmoved"] != ""]
    if flat.empty:
        return []
    factors = list(flat["unmoved"].str.split(", ").explode().unique())
    where = first_phrases(list(flat["scenario"]))
    return [
        f"Factors with no history then ({first_phrases(factors)}) stay flat in {where}. "
        "stress_scenarios.parquet names them all"
    ]


def drift_findings(table: pd.DataFrame) -> list[str]:
    return [
        f"{row.underlying} {row.direction}: today's fit of {move_format(row.kind)(row.refit)} has drifted "
        f"{row.drift:+.0%} from the approved {move_format(row.kind)(row.approved)}; review it with `mrisk evt`"
        for row in table[table["drifted"]].itertuples()
    ]


def appetite_findings(stress: pd.DataFrame, appetite: float | None) -> list[str]:
    """A finding if the firm loses more than its appetite in any scenario."""
    beyond = stress[(stress["book"] == TOTAL) & (-stress["worst_pnl"] > (appetite or np.inf))].sort_values("worst_pnl")
    if beyond.empty:
        return []
    losses = [f"{-row.worst_pnl:,.0f} in {row.scenario}" for row in beyond.itertuples()]
    return [f"Beyond the appetite of {appetite:,.0f}: {TOTAL} would lose {first_phrases(losses)}"]
