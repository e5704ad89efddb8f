"""The trades that use most of a limit."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from risk.book import TOTAL, Book, book_spellings
from risk.greeks.trades import TradeRisk
from risk.kernel.arrays import Array, Indices
from risk.market.factors import factor
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Portfolio
from risk.spill import Kept
from risk.valuation.revaluation import profit_and_loss, weighted_pnl
from scenarios.limits.settings import Limit, Period
from scenarios.limits.usage import IN_MONEY, Usage, usages
from scenarios.stress.losses import point_shocks
from scenarios.stress.shocks import currency_move
from scenarios.var.tail_scenarios import TailScenarios

MOST_DRIVERS = 10
SMALL_MOVE = 1e-7
PILLAR_STEP = 1e-3  # of the move that a sensitivity is for
COLUMNS = {"book": "str", "limit": "str", "trade_id": "str", "trade_book": "str", "contribution": float, "share": float}


def limit_drivers(
    limits: Sequence[Limit],
    tables: Mapping[str, pd.DataFrame],
    portfolio: Portfolio,
    risks: Sequence[Kept[TradeRisk]],
    market: Market,
    var_tail: Callable[[str, pd.Series], TailScenarios],
    pnl_by_trade: Callable[[Period], pd.DataFrame],
) -> pd.DataFrame:
    """The largest contributions to each of these limits. Over all of a book's trades they add up to the value.

    `risks` has an entry for each part, and `var_tail` gives the scenarios behind a row of the table `var`.
    `pnl_by_trade` gives `trade_id`, `book` and `pnl` over a stop-loss's period, with the trades that have since gone.
    """
    found = [pd.DataFrame(columns=list(COLUMNS))]
    for limit, usage in zip(limits, usages(limits, tables, market), strict=True):
        if usage.source is None or not usage.value > 0:
            continue
        if limit.measure == "stop_loss":
            trades = _in_book(pnl_by_trade(usage.source), limit.book)
            found.append(_largest(limit, usage, trades, pd.Series(-trades["pnl"].to_numpy())))
            continue
        if limit.measure == "stress" and isinstance(usage.source, str):
            options = _in_book(tables["correlations"], limit.book)
            found.append(_largest(limit, usage, options, pd.Series(-options[usage.source].to_numpy())))
            continue
        source = usage.source
        if limit.measure == "stress":
            source = point_shocks(tables["stress_grid"].iloc[[source["point"]]])
        elif limit.measure in ("var", "es"):
            source = var_tail(limit.book, source)
        parts = list(portfolio.map(partial(_of_part, limit=limit, source=source, market=market), risks))
        scale = (
            source.scale(np.array([sum(whole for _, whole in parts)]))[0] if isinstance(source, TailScenarios) else 1.0
        )
        trades = pd.concat([largest for largest, _ in parts], ignore_index=True)
        found.append(_largest(limit, usage, trades, scale * trades["part"]))
    return pd.concat(found, ignore_index=True).astype(COLUMNS)


def _of_part(book: Book, risk: TradeRisk, limit: Limit, source: Any, market: Market) -> tuple[pd.DataFrame, float]:
    """The tickets of one part of the portfolio that use most of a limit, and what all its tickets use."""
    rows = np.flatnonzero(book.in_book(limit.book))
    if not len(rows):
        parts = np.zeros(0)
    elif limit.is_by_pillar:
        parts = _by_pillar(limit, source, risk, market, rows)
    elif limit.measure == "stress":
        parts = -profit_and_loss(book.take(rows), market, source, by=np.arange(len(rows))).to_numpy()[0]
    elif limit.measure == "open_position":
        move = _small_move(market, source)
        parts = profit_and_loss(book.take(rows), market, move, by=np.arange(len(rows))).to_numpy()[0] / SMALL_MOVE
    elif limit.measure in ("var", "es"):
        parts = weighted_pnl(book.take(rows), market, source.scenarios, source.weights)[0]
    else:
        parts = _greeks(limit, source, risk)[rows]
    top = pd.Series(np.bincount(book.tickets.of_leg[rows], parts), dtype=float).nlargest(MOST_DRIVERS)
    named = book.ticket_rows[["trade_id", "book"]].iloc[top.index].astype("str")
    return named.assign(part=top.to_numpy()), float(parts.sum())


def _largest(limit: Limit, usage: Usage, trades: pd.DataFrame, parts: pd.Series) -> pd.DataFrame:
    """The rows of one limit. `parts` is indexed by the row numbers of `trades`."""
    top = parts.nlargest(MOST_DRIVERS).loc[lambda parts: parts > 0]
    trades = trades.iloc[top.index]
    columns = limit.book, limit.label, trades["trade_id"], trades["book"], top.array, top.array / usage.value
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def _in_book(trades: pd.DataFrame, node: str) -> pd.DataFrame:
    books = trades["book"].map(book_spellings(trades["book"].unique(), [node])).astype("str")
    return trades if node == TOTAL else trades[(books + "/").str.startswith(f"{node}/")]


def _by_pillar(limit: Limit, signs: Mapping[str, float], risk: TradeRisk, market: Market, rows: Indices) -> Array:
    """Each trade's sensitivity to these factors together, by a central difference."""
    names = list(signs)
    sizes = np.array([sign * factor(name).rules.sensitivity.size for name, sign in signs.items()])
    if limit.measure == "delta":
        sizes *= 100 * np.abs(market.levels[names].to_numpy())
    moves = ScenarioSet(names, ["absolute"] * len(names), PILLAR_STEP * np.outer(sizes, [1, -1]))
    up, down = profit_and_loss(risk.book.take(rows), market, moves, by=np.arange(len(rows))).to_numpy()
    return (up - down) / (2 * PILLAR_STEP) * (risk.marks.vol_scale[rows] if limit.measure == "vega" else 1.0)


def _small_move(market: Market, signs: Mapping[str, float]) -> ScenarioSet:
    """A small move of each of these currencies in the direction that gains, so that P&L is proportional to position."""
    moves = pd.DataFrame([currency_move(market, currency) for currency in signs]).mul(list(signs.values()), axis=0)
    return ScenarioSet.from_frame(SMALL_MOVE * moves.sum().to_frame().T)


def _greeks(limit: Limit, signs: Mapping[str, float], risk: TradeRisk) -> Array:
    """Each leg's part of a limit on a Greek, with the sign that its underlying counts with."""
    parts = np.zeros(len(risk.book))
    unit = risk.marks.spot * risk.marks.fx_rate if limit.measure in IN_MONEY else np.ones(len(parts))
    for underlying, rows in risk.book.by_underlying.items():
        parts[rows] = signs.get(underlying, 0.0) * (risk.greeks[limit.greek_of(underlying)][rows] * unit[rows])
    return parts
