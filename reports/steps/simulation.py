"""Notes on trades priced by Monte Carlo: the seed, missed error targets, and the sampling error in the VaR tail."""

import numpy as np
import pandas as pd

from reports.day import Day
from reports.result import Result
from reports.steps.var import VarRun
from risk.book import TOTAL
from risk.greeks.sampling import pnl_errors, short_of_target, simulated_trades
from risk.problems import first_few
from scenarios.var.attribution import NOT_ATTRIBUTED

TAIL_SCENARIOS = 5


def add(result: Result, day: Day, var: VarRun) -> None:
    if not (count := day.portfolio.sum(lambda book: simulated_trades(book).sum())):
        return
    result.manifest["seeds"]["pricing"] = day.config.monte_carlo.seed
    if len(short := day.portfolio.sum(lambda book: [*book.trades["trade_id"][short_of_target(book, day.market)]])):
        named = first_few(short)
        result.findings.append(f"{len(short):,} simulated trades miss their target error ({named}): give them `paths`")
    note = f"{count:,} trades are simulated, on the same paths in every scenario."
    plan, pnl = var.plans[0], var.headline_pnl[:, 0]
    plan, pnl = plan.of_book(TOTAL), pnl[plan.rows(TOTAL)]
    if plan.method not in NOT_ATTRIBUTED:
        worst = np.argsort(pnl, kind="stable")[:TAIL_SCENARIOS]
        tail = plan.scenarios.take(worst)
        errors = pnl_errors(day.portfolio, day.market, tail)
        columns = {"scenario": pd.Index(tail.labels).astype("str"), "pnl": pnl[worst], "std_error": errors}
        result.tables["simulation_errors"] = pd.DataFrame(columns)
        note += (
            f" In the {len(worst)} worst, sampling moves the P&L by about {errors.mean():,.0f} {day.config.currency}."
        )
    result.manifest["assumptions"]["Simulation"] = note
