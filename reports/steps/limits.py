"""Limits: their use, their days in breach and the trades that drive them."""

from functools import partial

import pandas as pd

from reports.day import Day
from reports.result import Result
from reports.steps.period_pnl import PeriodPnl
from reports.steps.values import Risks
from reports.steps.var import VarRun
from reports.store.earlier_days import ConsecutiveDays
from reports.wording import limit_on
from risk.market.history import History
from risk.market.kinds import Kind
from risk.problems import InputError
from scenarios.limits.drivers import limit_drivers
from scenarios.limits.gaps import material_gaps
from scenarios.limits.identity import with_definitions
from scenarios.limits.in_force import clashes, lapsed_limits, thresholds_afterwards
from scenarios.limits.usage import days_in_breach, limit_problems, measure_limits
from scenarios.stress.coverage import Coverage
from scenarios.stress.plan import StressPlan

MOST_DRIVERS_NAMED = 3
APPROVAL = dict.fromkeys(["from", "until"], "datetime64[s]") | {"threshold_after": "float64"}
APPROVAL |= dict.fromkeys(["approved_by", "comment"], "str")
REMEDIES = {
    "stress": "Add the underlying to evt.underlyings, a scenario under `stress`, or history or a proxy for a replay",
    "stop_loss": "Run its days, and the last one before it, with `mrisk run --from DATE --rerun`",
}


def check(day: Day, plan: StressPlan | None) -> None:
    """`plan` is None if the stress settings were refused; the scenarios that limits name are then not checked."""
    var, families = day.config.var, None if plan is None else plan.families
    reported: dict[str, dict[str, list]] = {
        measure: {"method": var.methods, "confidence": levels, "horizon": var.horizon}
        for measure, levels in (("var", var.confidence), ("es", var.es_confidence))
    }
    is_quoted, books = partial(_is_quoted, day.history), day.portfolio.tree.nodes
    problems = limit_problems(
        day.limits, books=books, families=families, market=day.market, is_quoted=is_quoted,
        explains=day.config.explain.in_run, reported=reported,
    )  # fmt: skip
    if problems := problems + clashes(day.config.limits, var):
        raise InputError(problems)


def add(result: Result, day: Day, risks: Risks, var: VarRun, coverage: Coverage | None) -> None:
    limits, period_pnl = day.limits, PeriodPnl(day, result)
    period_pnl.add_table()
    gaps = material_gaps(limits, coverage)
    table = measure_limits(limits, result, day.market, gaps, complete=day.complete)
    earlier = ConsecutiveDays(day.output, day.as_of, result.manifest["warnings"])
    today = with_definitions(table, result.manifest["settings"])
    table["days_in_breach"] = days_in_breach(today, earlier)
    # A breach that reaches back to a damaged day may be older still, so its count says "or later".
    longer = days_in_breach(today, [*earlier, today]) if earlier.ended_at else table["days_in_breach"]
    or_later = (table["days_in_breach"] < longer).map({True: " or later", False: ""})
    tight = [limit for limit, used in zip(limits, table["utilisation"], strict=True) if used >= limit.warning]
    drivers = limit_drivers(tight, result, day.portfolio, risks, day.market, var.tail, period_pnl.by_trade)
    result.tables |= {"limits": table.join(_approvals(day)), "limit_drivers": drivers}
    for row in table[table["status"] == "breach"].sort_values("utilisation", ascending=False).itertuples():
        trades = drivers.loc[(drivers["book"] == row.book) & (drivers["limit"] == row.limit), "trade_id"]
        result.findings.append(
            f"Limit breached, day {row.days_in_breach}{or_later[row.Index]}: {limit_on(row.limit, row.book)} "
            f"is {row.value:,.0f} against {row.threshold:,.0f}. Largest parts: {', '.join(trades[:MOST_DRIVERS_NAMED])}"
        )
    for row in table[table["value"].isna()].itertuples():
        result.findings.append(f"The limit {limit_on(row.limit, row.book)} could not be measured: {row.detail}")
    result.findings += gap_findings(table)
    result.manifest["warnings"] += [
        f"The limit {limit_on(limit.label, limit.book)} ended on {limit.until}, and none has replaced it"
        for limit in lapsed_limits(day.config.limits, day.as_of, day.config.var)
    ]


def _approvals(day: Day) -> pd.DataFrame:
    """For each limit in force: its dates, who approved it and why, and the threshold that follows its last day."""
    afterwards = thresholds_afterwards(day.config.limits, day.as_of, day.config.var)
    rows = [
        (limit.first_day, limit.until, afterwards.get(limit.key), limit.approved_by or "", limit.comment or "")
        for limit in day.limits
    ]
    return pd.DataFrame(rows, columns=list(APPROVAL)).astype(APPROVAL)


def gap_findings(table: pd.DataFrame) -> list[str]:
    """A finding for each limit that misses a material risk of its book, or a part of its period."""
    return [
        f"Limit incomplete: {limit_on(row.limit, row.book)} does not cover {row.uncovered}. {REMEDIES[row.measure]}"
        for row in table[(table["status"] == "incomplete") & (table["uncovered"] != "")].itertuples()
    ]


def _is_quoted(history: History, name: str) -> bool:
    """Whether the market has this currency, pair or commodity."""
    layout = history.layout
    linked = {layout.currency, *(code for pair in layout.links.values() for code in (pair[:3], pair[3:]))}
    return name in linked or {name[:3], name[3:]} <= linked or bool(layout.named(Kind.COMMODITY, name))
