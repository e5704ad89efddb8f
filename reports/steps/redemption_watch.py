"""The TARFs and accumulators that are still running, today and under the EVT moves."""

import pandas as pd

from reports.day import Day
from reports.result import Result
from reports.steps.values import Risks
from risk.greeks.redemption_watch import open_fixing_legs, redemption_watch
from risk.portfolio import stacked
from scenarios.stress.plan import StressPlan
from scenarios.stress.scenario import scenario_set

MODELS = (
    "Where a smile is quoted they are priced under local vol, with no mixing weight; pv_flat is at ATM vols. "
    "Today's close counts as a fixing that is known. They are not in the model risk tables."
)


def add(result: Result, day: Day, risks: Risks, plan: StressPlan) -> None:
    if not day.portfolio.sum(lambda book: len(open_fixing_legs(book))):
        return
    moves = {
        (one.underlying, one.direction): scenario_set(day.history, pd.DataFrame([one.alone], [one.name]))
        for one in plan.extremes
    }
    parts = day.portfolio.space.map(lambda risk: redemption_watch(risk, day.market, moves), risks)
    result.tables["redemption_watch"] = stacked(parts, "remaining_value", ascending=False)
    result.manifest["assumptions"]["TARFs and accumulators"] = MODELS
