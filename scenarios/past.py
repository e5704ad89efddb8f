"""The market as it stood on earlier days."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.history import History
from risk.market.market import Market
from risk.pricing.jets import Array


def history_until(history: History, day: np.datetime64, quotes: pd.Series | None = None) -> History:
    """Without the later days. `quotes`, such as those that a run used, come before the history's own for that day."""
    table = history.quotes.table.loc[: pd.Timestamp(day)]
    if quotes is not None:
        own = table.reindex([pd.Timestamp(day)]).iloc[0]
        table = table.copy()
        table.loc[pd.Timestamp(day)] = quotes.reindex(table.columns).fillna(own)
    return History(replace(history.quotes, table=table))


def past_levels(history: History, names: Sequence[str], since: np.datetime64) -> tuple[Days, Array]:
    """The quoted days from `since` on, and levels (days x factors). Where a proxy stands in, its moves lead back."""
    days = history.quoted_days(names)
    days = days[days >= since]
    levels = history.levels(names, days).to_numpy(copy=True)
    for column in np.flatnonzero(np.isnan(levels).any(axis=0)).tolist():
        steps, own = history.steps([names[column]], days).to_numpy()[:, 0], levels[:, column]
        is_log = history.shock_kind(names[column]) == "log"
        for day in np.flatnonzero(np.isnan(own[:-1]))[::-1]:
            own[day] = own[day + 1] * np.exp(-steps[day]) if is_log else own[day + 1] - steps[day]
    return days, levels


def levels_in(other: Market, market: Market, names: Sequence[str]) -> Array:
    """The other day's levels of `market`'s factors. A contract is followed across a roll; what has no quote stays."""
    there = {name: name for name in names}
    for commodity in {factor(name).subject for name in names if factor(name).is_nearby}:
        then = other.layout.contract_factors(commodity)
        there |= {name: then.get(month, "") for month, name in market.layout.contract_factors(commodity).items()}
    levels = other.levels.reindex([there[name] for name in names]).to_numpy()
    return np.where(np.isnan(levels), market.levels[list(names)].to_numpy(), levels)
