"""Values and Greeks, and their checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from reports.day import Day
from reports.result import Result
from risk.book import Book
from risk.greeks import tables
from risk.greeks.buckets import sensitivities
from risk.greeks.cash_flows import cash_flows
from risk.greeks.trades import TradeRisk, greek_checks, trade_risk
from risk.greeks.valuations import valuation_tables
from risk.market.market import Market
from risk.market.surfaces import smile_table
from risk.portfolio import Piece, added_up
from risk.spill import Kept
from risk.workspace import Workspace

SMILE_ASSUMPTIONS = {
    "sticky_delta": "Sticky delta: the smile moves with the forward, in Greeks and scenarios alike.",
    "sticky_strike": "Sticky strike: each strike keeps its vol as spot moves, in Greeks and scenarios alike.",
}
# The tables that are sums over trades, each with the columns that tell its rows apart.
SUMS = {
    "greeks": ["book", "underlying"],
    "sensitivities": ["book", "factor"],
    "sensitivity_checks": ["book", "factor"],
    "exposures": ["book", "currency"],
    "cash_flows": ["book", "currency", "date"],
    "ladders": ["underlying", "book", "spot_move", "vol_move"],
}

Risks: TypeAlias = Sequence[Kept[TradeRisk]]  # one for each part


class _ValuedPart(NamedTuple):
    risk: Kept[TradeRisk]
    sums: dict[str, pd.DataFrame]
    pieces: dict[str, Piece]
    failed_checks: int


def _of_part(book: Book, market: Market, space: Workspace) -> _ValuedPart:
    risk = trade_risk(book, market)
    buckets, bucket_checks = sensitivities(risk, market)
    by_trade = valuation_tables(risk, market)
    by_trade |= {"greek_checks": greek_checks(risk, market), "deltas": tables.delta_conventions(risk, market)}
    sums = {
        "greeks": tables.book_greeks(risk),
        "sensitivities": buckets,
        "sensitivity_checks": bucket_checks,
        "exposures": tables.exposures(risk, market),
        "cash_flows": cash_flows(risk, market),
        "ladders": tables.ladders(book, market),
    }
    pieces = {name: Piece.of(table, space) for name, table in by_trade.items()}
    # `replace` drops the book's cached properties, which would double the file.
    kept = space.keep(risk if space.folder is None else replace(risk, book=replace(book), by_quantity=np.zeros(0)))
    return _ValuedPart(kept, sums, pieces, int((~by_trade["greek_checks"]["passed"]).sum()))


def add(result: Result, day: Day) -> Risks:
    portfolio, space = day.portfolio, day.portfolio.space
    orders, parts, sums = {"book": portfolio.tree.nodes, "factor": portfolio.factors}, [], dict[str, pd.DataFrame]()
    for part in portfolio.map(partial(_of_part, market=day.market, space=space)):
        sums = {name: added_up([sums[name], part.sums[name]], SUMS[name], orders) for name in sums} or part.sums
        parts.append(part._replace(sums={}))
    for name in dict.fromkeys(name for part in parts for name in part.pieces):
        result.put(name, [part.pieces[name] for part in parts if name in part.pieces], space)
    result.tables |= sums | {"smiles": smile_table(day.market, portfolio.factors)}
    checks = sums["sensitivity_checks"]
    checks["passed"] = (checks["value"] - checks["finite_difference"]).abs() <= checks["tolerance"]
    failures = {
        "greek_checks": sum(part.failed_checks for part in parts),
        "sensitivity_checks": int((~checks["passed"]).sum()),
    }
    result.manifest["failed_checks"] = failures
    for name, what in (("greek_checks", "Greeks"), ("sensitivity_checks", "sensitivities")):
        if failed := failures[name]:
            result.findings.append(f"{failed:,} {what} differ from finite differences: see {name}.parquet")
    result.manifest["assumptions"]["Smile"] = SMILE_ASSUMPTIONS[day.config.smile]
    for currency, pair in day.market.layout.implied.items():
        result.manifest["assumptions"][f"{currency} curve"] = f"Implied from the forward points of {pair}."
    return [part.risk for part in parts]
