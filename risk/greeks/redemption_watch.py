"""How long each TARF and accumulator is likely to run, and what it holds: today, and after an extreme move."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks.differences import for_greeks
from risk.greeks.trades import TradeRisk
from risk.greeks.units import Marks
from risk.kernel.arrays import Array, Indices
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.pricing.models import Model
from risk.pricing.target_redemption.routines import FLAT_VOL, LOCAL_VOL, Routines
from risk.valuation.revaluation import prepared, revalue

DIRECTIONS = ("down", "up")
MOVED = ("spot", "pnl", "delta", "expected_life", "ends_next")
SPOT_STEP = 1e-3  # of spot, either way, for the delta after a move
FAMILY_OF: dict[Model, Routines] = {
    model: family for family in (FLAT_VOL, LOCAL_VOL) for model in (family.value, family.second_opinion)
}


def open_fixing_legs(book: Book) -> Indices:
    """The legs that hold the open fixings of a TARF or an accumulator."""
    own = [group.trades for group in book.model_groups if group.model in FAMILY_OF]
    return np.unique(np.concatenate([np.zeros(0, np.intp), *own]))


def with_routine(
    book: Book,
    market: Market,
    routine: Literal["value", "second_opinion", "expected_life", "ends_next", "ends"],
    **terms: float,
) -> Book:
    """A book of `open_fixing_legs` legs under another of their routines, with some of its terms replaced."""
    numbers = {name: float(term) for name, term in terms.items()}
    groups = [
        replace(group.with_terms(**numbers), model=getattr(FAMILY_OF[group.model], routine))
        for group in book.model_groups
    ]
    return prepared(replace(book, model_groups=groups), market)


def redemption_watch(risk: TradeRisk, market: Market, moves: Mapping[tuple[str, str], ScenarioSet]) -> pd.DataFrame:
    """One row for each trade with open fixings, the largest first. docs/tarfs.md defines the columns.

    `moves` has one scenario for an underlying and a direction. A trade without one has NaN in that move's columns.
    """
    if not len(rows := open_fixing_legs(risk.book)):
        return pd.DataFrame()
    book, marks = risk.book.take(rows), risk.marks
    named = ["trade_id", "leg", "book", "product", "underlying", "next_fixing", "open_fixings", "accrued", "target"]
    remaining = np.abs(book.quantity) * book.trades["notional_multiple"].to_numpy()
    table = book.trades[named].assign(
        remaining_notional=remaining,
        remaining_value=remaining * marks.spot[rows] * marks.fx_rate[rows],
        pv=risk.pv[rows],
        spot=marks.spot[rows],
        delta=risk.greeks["delta"][rows],
        **_life(book, market, ScenarioSet.unchanged()),
    )
    moved = {f"{name}_{direction}": np.full(len(book), np.nan) for direction in DIRECTIONS for name in MOVED}
    for (underlying, direction), move in moves.items():
        if (these := book.by_underlying.get(underlying)) is not None:
            figures = _after(book.take(these), market, underlying, move)
            figures["pnl"] = figures.pop("pv") - risk.pv[rows[these]]
            for name, column in figures.items():
                moved[f"{name}_{direction}"][these] = column
    return table.assign(**moved).sort_values("remaining_value", ascending=False, kind="stable", ignore_index=True)


def _life(book: Book, market: Market, move: ScenarioSet) -> dict[str, Array]:
    """Each trade's expected life in years after the move, and the chance that it ends at the next fixing."""
    units = replace(book, quantity=np.ones(len(book)))
    life, chance = (
        revalue(with_routine(units, market, name), market, move, by="trade", local=True)[:, 0]
        for name in ("expected_life", "ends_next")
    )
    return {"expected_life": life, "ends_next": np.clip(chance, 0.0, 1.0)}


def _after(book: Book, market: Market, underlying: str, move: ScenarioSet) -> dict[str, Array]:
    """Value, delta and life after a move. Delta is taken on the moved market, as the next day's run would take it."""
    moved = market.at_levels(book.factors, market.shocked(move, book.factors)[:, 0])
    spot = Marks.of(book, moved).spot
    bumps = moved.bumps(underlying, spot=[SPOT_STEP, -SPOT_STEP])
    up, down = revalue(for_greeks(book), moved, bumps, by="trade", local=True).T
    figures = {"spot": spot, "delta": (up - down) / (2 * spot * np.sinh(SPOT_STEP))}
    return figures | {"pv": revalue(book, market, move, by="trade")[:, 0], **_life(book, market, move)}
