"""The market as it stood on earlier days."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.factors import factor
from risk.market.history import History
from risk.market.market import Market


def history_until(history: History, day: np.datetime64, quotes: pd.Series | None = None) -> History:
    """The history up to a day. `quotes`, such as those that a run used, replace the history's own on that day."""
    table = history.quotes.table.loc[: pd.Timestamp(day)]
    if quotes is not None:
        own = table.reindex([pd.Timestamp(day)]).iloc[0]
        table = table.copy()
        table.loc[pd.Timestamp(day)] = quotes.reindex(table.columns).fillna(own)
    return History(replace(history.quotes, table=table, is_past=True))


def levels_in(other: Market, market: Market, names: Sequence[str]) -> Array:
    """`market`'s factors at the `other` day's levels. A nearby keeps its contract; an unquoted factor, its level."""
    there = {name: name for name in names}
    for name in (name for name in names if factor(name).is_nearby):
        if month := market.layout.contract_of(name):
            there[name] = other.layout.contract_factors(factor(name).subject).get(month, "")
    levels = other.levels.reindex([there[name] for name in names]).to_numpy()
    return np.where(np.isnan(levels), market.levels[list(names)].to_numpy(), levels)


def with_expired_nearbies_moved(levels: Array, names: Sequence[str], market: Market, later: History) -> Array:
    """`levels`, in which a nearby whose contract has expired since `market` takes the move that VaR gives it."""
    levels = levels.copy()
    for row, name in ((row, name) for row, name in enumerate(names) if factor(name).is_nearby):
        months, last_days = market.layout.calendars.contracts(factor(name).subject)
        if market.layout.contract_of(name) in months[last_days < later.as_of] and name in later.layout.position:
            move, level = later.steps([name], [market.as_of, later.as_of])[name].item(), market.levels[name]
            if np.isfinite(move):
                levels[row] = level * np.exp(move) if later.shock_kind(name) == "log" else level + move
    return levels
