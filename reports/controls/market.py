"""Doubtful quotes, each with its effect on historical VaR."""

from contextlib import suppress

import numpy as np
import pandas as pd

from reports.day import Day
from reports.pages.tables import rows_with
from risk.audit.market import Fault, market_faults, mended
from risk.book import TOTAL
from risk.problems import InputError
from risk.scenario_set import ScenarioSet
from scenarios.mending import mended_pnl
from scenarios.var.measures import value_at_risk
from scenarios.var.methods import Forecaster, scenario_pnl

MOST_PRICED = 30
MOST_NAMED = 3
BY_URGENCY = "jump", "spike", "gap", "stale"


def market_rows(day: Day, forecaster: Forecaster, pnl: pd.DataFrame) -> pd.DataFrame:
    """`pnl` is the run's table of that name."""
    history, settings = day.history, day.config.var
    since = history.quoted_days(day.book.factors)[-settings.window - max(settings.horizon) :][0]
    faults = market_faults(history, day.book.factors, since)
    faults.sort(key=lambda fault: (bool(fault.excuse), BY_URGENCY.index(fault.check), history.as_of - fault.first))
    effects = _var_effects(day, forecaster, pnl, faults[:MOST_PRICED], since) if faults else {}
    rows = []
    for fault in faults:
        name, others = fault.factors[0], fault.factors[1:]
        place = history.quotes.problem(name, "", fault.first)
        detail = fault.detail
        if others:
            more = f" and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
            detail += f"; likewise {', '.join(others[:MOST_NAMED])}{more}"
        rows.append(
            {
                "check": fault.check,
                "status": "market move" if fault.excuse else "unconfirmed" if fault.is_unsure else "suspect",
                "subject": name,
                "start": fault.first,
                "end": fault.last,
                "detail": f"{detail}; but {fault.excuse}" if fault.excuse else detail,
                "var_effect": effects.get(fault, np.nan),
                "file": place.file,
                "row": place.row,
            }
        )
    return pd.DataFrame(rows)


def _var_effects(
    day: Day, forecaster: Forecaster, table: pd.DataFrame, faults: list[Fault], since: np.datetime64
) -> dict[Fault, float]:
    """The whole book's VaR, less its VaR with that one fault mended."""
    settings, book = forecaster.settings, day.book
    plan, variants = forecaster.plan("historical", settings.horizon[0]), {}
    moves = plan.scenarios
    assert isinstance(moves, ScenarioSet)
    for fault in faults:
        with suppress(InputError):  # a mend that leaves the history unusable has no VaR to compare
            variants[fault] = mended(day.history, fault, since).moves(book.factors, len(moves), moves.horizon)
    if not variants:
        return {}
    stored = rows_with(table, book=TOTAL, horizon=moves.horizon, method="historical")
    pnl = stored["pnl"].to_numpy() if len(stored) else scenario_pnl(book, day.market, moves)[:, 0]
    vectors = [pnl, *mended_pnl(book, day.market, moves, pnl, list(variants.values()))]
    var = plan.multiplier * value_at_risk(np.transpose(vectors), settings.confidence[0], settings.quantile)
    return dict(zip(variants, var[0] - var[1:], strict=True))
