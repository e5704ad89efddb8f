"""P&L explain: why value and VaR moved since the last stored day. It also keeps today's inputs for tomorrow."""

import pandas as pd

from reports.day import Day
from reports.jobs.explain.two_days import KEPT_TABLES, TwoDays, chosen_figures, keep_inputs, stored_date
from reports.result import Result
from reports.steps.values import Risks
from reports.steps.var import VarRun
from reports.store.earlier_days import last_stored_before, name_damaged_days
from risk.problems import InputError


def add(result: Result, day: Day, risks: Risks, var: VarRun) -> None:
    keep_inputs(result, day)
    notes = result.manifest["warnings"]
    name_damaged_days(day.output, day.as_of, notes)
    stored = last_stored_before(day.output, day.as_of, KEPT_TABLES, notes) if day.config.explain.in_run else None
    if stored is None:
        return
    settings = day.config.var
    settings = settings.model_copy(update={"methods": settings.methods[:1], "horizon": settings.horizon[:1]})
    plan = var.forecaster.plan(settings.methods[0], settings.horizon[0])
    known = pd.DataFrame(var.headline_pnl, plan.scenarios.labels)
    try:  # a fault in an earlier day must not hold up today's figures
        days = TwoDays.from_store(day, stored, risks, result.frames("booked", day.portfolio.space))
        days.add_values(result)
        result.manifest["since"] = days.since
        notes += days.warnings()
        now = chosen_figures(result["var"], settings)
        result.tables |= days.var_tables(settings, now, known)
        notes += days.var_warnings(result["var_change"])
    except InputError as error:
        what, since = "VaR" if "explain" in result else "value and VaR", stored_date(stored)
        notes.append(f"the change in {what} since {since} is not explained: {error.problems[0]}")
