"""VaR and ES by each method at every level of the book tree, and what drives the headline figure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reports.day import Day, bridged_note
from reports.result import Result
from reports.steps.values import Risks
from risk import progress
from risk.kernel.arrays import Array
from risk.market.checks import doubtful_bridges
from risk.market.dates import Days
from scenarios.var import attribution, tables
from scenarios.var.each_book import BookTails, KnownComponents, book_attribution
from scenarios.var.grouped_pnl import GroupedPnl
from scenarios.var.imported import imported_tables
from scenarios.var.methods import Forecaster, VarPlan, daily_moves, each_pnl, refuse_too_many_paths, scenario_pnl
from scenarios.var.settings import Method
from scenarios.var.tail_scenarios import TailScenarios


@dataclass(frozen=True, eq=False)
class VarRun:
    """The scenarios behind the table `var`, and their P&L.

    There is one plan for each method and horizon, the headline's first. Each has an array of scenarios x books.
    """

    day: Day
    forecaster: Forecaster
    plans: list[VarPlan]
    pnls: list[Array]
    known: list[KnownComponents]  # for each part; empty if nothing was attributed

    @property
    def headline_pnl(self) -> Array:
        return self.pnls[0]

    def tail(self, node: str, row: pd.Series) -> TailScenarios:
        """The scenarios that make up a row of the table `var`, for the book `node`.

        A method that cannot be attributed gets those of historical VaR.
        """
        book, market = self.day.portfolio, self.day.market
        method: Method = "historical" if row["method"] in attribution.NOT_ATTRIBUTED else row["method"]
        plan = self.forecaster.plan(method, row["horizon"])
        known = (pnl for other, pnl in zip(self.plans, self.pnls, strict=True) if other.scenarios is plan.scenarios)
        if (pnl := next(known, None)) is None:
            pnl = scenario_pnl(book, market, plan.scenarios)
        pnl = pnl[plan.rows(node), [book.tree.nodes.index(node)]]
        return TailScenarios.of(plan.of_book(node), pnl, [(row["measure"], row["confidence"])])


def check(day: Day) -> None:
    daily_moves(day.history, day.portfolio.factors, day.config.var)
    refuse_too_many_paths(day.portfolio, day.config.var)
    attribution.refuse_unknown_names(day.portfolio, day.intake.tags, day.config.attribution)


def add(result: Result, day: Day) -> VarRun:
    settings, split = day.config.var, day.config.attribution
    book, market, nodes = day.portfolio, day.market, day.portfolio.tree.nodes
    forecaster = Forecaster.of(book, day.history, settings)
    plans = forecaster.plans()
    chosen = next((plan for plan in plans if split.books and plan.method not in attribution.NOT_ATTRIBUTED), None)

    known: list[KnownComponents] = []

    def price(plan: VarPlan) -> Array:
        if chosen is None or plan.shocks_key != chosen.shocks_key:
            return scenario_pnl(book, market, plan.scenarios)
        revalued = GroupedPnl.of(book, market, chosen, day.intake.tags, split)
        with progress.task("Attributing VaR and ES"):
            books = [attribution.Attribution(n, book, market, chosen, revalued, settings, split) for n in split.books]
            result.tables |= attribution.attribution_tables(books)
            result.put("trade_attribution", attribution.trade_attribution(books), book.space)
        for at, pnl in enumerate(revalued.by_leg):
            known.append(KnownComponents({one.node: (one.parts[at].by_leg, one.scale[1, 0]) for one in books}, pnl))
        return revalued.by_node

    pnls = each_pnl(plans, price)
    result.tables["var"] = table = tables.var_table(plans, pnls, nodes, settings)
    result.tables["pnl"] = tables.pnl_table(plans, pnls, nodes)
    result.manifest["assumptions"] |= tables.in_words(plans, settings)
    if imported := imported_tables(book, market, plans[0], pnls[0], settings.confidence[0]):
        result.tables |= imported
        firm = imported["imported"].iloc[0]
        result.manifest["assumptions"]["Imported risk"] = (
            f"{firm['rows']:,} sensitivities come from other systems. They are linear, have no value and are not "
            f"checked. Alone, their VaR is {firm['imported_var']:,.0f}."
        )
    days = day.history.scenario_days[-len(forecaster.daily) - 1 :]
    result.tables["bridged"] = bridged = day.history.bridged_quotes(book.factors, days)
    result.manifest["history"] = _history(day, days, bridged)
    result.manifest["warnings"] += bridged_note(bridged)
    result.findings += doubtful_bridges(day.history, bridged, days)
    if "monte_carlo" in settings.methods:
        result.manifest["seeds"]["var"] = settings.monte_carlo.seed
    if split.books and chosen is None:
        result.manifest["warnings"].append("delta_gamma and evt cannot be attributed; add another method for that")
    for name in table.loc[table["value"].isna(), "book"].unique():
        result.findings.append(f"The EVT tail of {name} is too heavy to have a mean, so its ES is left empty")
    return VarRun(day, forecaster, plans, pnls, known)


def add_each_book(result: Result, day: Day, run: VarRun, risks: Risks) -> None:
    """Split every book's own ES, by the method of the table `attribution`."""
    if not run.known or not day.config.attribution.each_book:
        return
    at = next(at for at, plan in enumerate(run.plans) if plan.method not in attribution.NOT_ATTRIBUTED)
    plan = run.plans[at]
    with progress.task("Attributing each book's ES"):
        tails = BookTails.of(plan, run.pnls[at], day.portfolio.tree.nodes, day.config.var.es_confidence[0])
        table = book_attribution(day.portfolio, day.market, tails, run.known, result["sensitivities"], risks)
    run.known.clear()  # to free its memory
    table.insert(0, "method", plan.method)
    result.tables["book_attribution"] = table


def _history(day: Day, days: Days, bridged: pd.DataFrame) -> dict[str, Any]:
    """The manifest's record of the VaR window: its days, its gaps and skipped weekdays, and a hash of its quotes."""
    quoted, quotes = day.history.days[day.history.days >= days[0]], day.history.quotes
    skipped = np.setdiff1d(quoted[np.is_busday(quoted)], days)
    return {
        "first_day": str(days[0]),
        "moves": len(days) - 1,
        "bridged": len(bridged),
        "skipped_days": len(skipped),
        "skipped": skipped.astype(str).tolist(),
        "gaps": int((np.busday_count(days[:-1], days[1:]) > 1).sum()),
        "longest_gap_days": int(np.diff(days).max().astype(int)),
        "sha256": quotes.digest(quotes.table.iloc[-1].dropna().index, str(days[0]), str(day.as_of)),
    }
