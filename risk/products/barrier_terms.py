"""Barrier levels, windows and monitoring dates: the terms that `barrier`, `digital` and `touch` share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.dates import Days, as_days, month_end, years_between
from risk.pricing.monte_carlo.settings import MOST_STEPS
from risk.products.contract import Dated, Trades
from risk.products.simulation import SIMULATION_COLUMNS, whole_numbers
from risk.tables import Table

COLUMNS = (
    *("barrier_type", "barrier", "barrier_low", "barrier_high", "rebate", "window_start", "window_end"),
    *("monitoring", "touched", "t_start", "t_end", "n_fixings", "mixing", *SIMULATION_COLUMNS),
)
KINDS = ("up_out", "up_in", "down_out", "down_in", "double_out", "double_in")
UP, DOWN, DOUBLE = range(3)  # a barrier's side: its place in KINDS // 2
KIND_SPELLINGS = {kind: number for number, kind in enumerate(KINDS)}
KIND_SPELLINGS |= {kind.replace("_", "_and_"): number for number, kind in enumerate(KINDS[:4])} | {"none": -1}
MONITORING = ("continuous", "daily", "weekly", "monthly")
MONITORING_SPELLINGS = {name: number for number, name in enumerate(MONITORING)}
CONTINUOUS, DAILY, WEEKLY, MONTHLY = range(4)
MONITORING_DATES_A_YEAR = np.array([0, 252, 52, 12])  # for the calculator, whose rows have no dates
SAME_TIME = 1e-9  # years


@dataclass(eq=False)
class Barriers:
    """Each trade's barriers. Times are years from the as-of date, and monitoring up to expiry ends at infinity."""

    kind: NDArray[Any]
    low: Array  # 0 if there is none
    high: Array  # infinite if there is none
    monitoring: NDArray[Any]
    start: Array
    end: Array
    monitoring_count: NDArray[Any]  # how many are left; 0 for continuous monitoring
    monitoring_times: NDArray[Any]  # in a book, an array of years for each trade with monitoring dates
    first_day: Days  # NaT if not known
    last_day: Days

    @property
    def side(self) -> NDArray[Any]:
        return self.kind // 2

    @property
    def knocks_in(self) -> Mask:
        return (self.kind >= 0) & (self.kind % 2 == 1)

    @property
    def monitored_now(self) -> Mask:
        return (self.kind >= 0) & (self.start <= 0) & (self.end >= 0)

    def schedules(self, trades: Trades, dated: Dated) -> Iterator[tuple[Indices, Days]]:
        return schedules(trades, dated, self.monitoring, self.first_day, self.last_day)


def read_barriers(trades: Trades, *, optional: bool = False) -> Barriers:
    """Read and check each trade's barriers. With `optional`, a trade may have none."""
    table, count = trades.table, len(trades)
    kind = table.choice("barrier_type", KIND_SPELLINGS, -1)
    levels = {column: table.numbers(column) for column in ("barrier", "barrier_low", "barrier_high")}
    given = {column: np.nan_to_num(level) != 0 for column, level in levels.items()}
    needed = np.any(list(given.values()), axis=0) | (not optional)
    table.refuse((kind < 0) & needed, "barrier_type", f"is missing; write one of {', '.join(KINDS)}")
    side = kind // 2
    in_own_column = (side == UP) & given["barrier_high"] | (side == DOWN) & given["barrier_low"]
    level = trades.level("barrier", np.isin(side, (UP, DOWN)) & ~in_own_column)
    low, high = (trades.level(column, side == DOUBLE) for column in ("barrier_low", "barrier_high"))
    for column, other in (("barrier_low", UP), ("barrier_high", DOWN)):
        table.refuse(given[column] & (side == other), column, "is not used by this barrier_type; correct one of them")
    low = np.where(side == DOWN, np.where(given["barrier_low"], low, level), np.where(side == DOUBLE, low, 0.0))
    high = np.where(side == UP, np.where(given["barrier_high"], high, level), np.where(side == DOUBLE, high, np.inf))
    third = given["barrier"] & (side >= 0) & (level != low) & (level != high) & ~np.isnan(low + high)
    table.refuse(third, "barrier", "differs from barrier_low and barrier_high; keep just the levels that apply")
    table.refuse(
        low >= high, "barrier_low", lambda row: f"{low[row]:g} must be below barrier_high, {high[row]:g}; swap them"
    )
    monitoring = table.choice("monitoring", MONITORING_SPELLINGS, CONTINUOUS)
    unmonitored = (kind < 0) & ~needed & (monitoring != CONTINUOUS) & bool(trades.dated)
    table.refuse(unmonitored, "monitoring", "needs a barrier; clear it or give barrier_type")
    monitoring = np.where(kind < 0, CONTINUOUS, monitoring)
    undated = np.full(count, np.datetime64("NaT", "D"))
    barriers = Barriers(
        kind=kind, low=low, high=high, monitoring=monitoring, start=np.zeros(count), end=np.full(count, np.inf),
        monitoring_count=np.zeros(count, int), monitoring_times=np.full(count, None),
        first_day=undated, last_day=undated,
    )  # fmt: skip
    if trades.dated:
        _read_dates(trades, trades.dated, barriers)
    else:
        _read_times(trades, barriers)
    too_many = f"makes more than {MOST_STEPS:,} monitoring dates, which is the limit; write continuous"
    table.refuse(barriers.monitoring_count > MOST_STEPS, "monitoring", too_many)
    return barriers


def window_in_years(trades: Trades) -> tuple[Array, Array]:
    """The calculator's `t_start` and `t_end`. A blank start is 0, and a blank end is NaN."""
    table, life = trades.table, trades.years
    for column, instead in (("window_start", "t_start"), ("window_end", "t_end")):
        table.refuse(~table.blank(column), column, f"the calculator has no dates; give {instead} in years")
    start, end = np.nan_to_num(table.numbers("t_start")), table.numbers("t_end")
    for column, times in (("t_start", start), ("t_end", end)):
        outside = (times < 0) | (times > life + SAME_TIME)
        table.refuse(outside, column, "is outside the trade's life; give years from 0 to t_years")
    table.refuse(start > end + SAME_TIME, "t_start", "is after t_end; swap them")
    return np.fmin(start, end), end


def window_dates(table: Table, expiry: Days) -> tuple[Days, Days]:
    """`window_start` and `window_end`, neither of which may be after the expiry; NaT where blank."""
    opens, closes = table.dates("window_start"), table.dates("window_end")
    for column, days in (("window_start", opens), ("window_end", closes)):
        table.refuse(days > expiry, column, lambda row: f"is after the expiry, {expiry[row]}; correct one of them")
    return opens, closes


def _read_times(trades: Trades, barriers: Barriers) -> None:
    table, life, (start, end) = trades.table, trades.years, window_in_years(trades)
    monitoring_count = whole_numbers(table, "n_fixings", 0, MOST_STEPS)
    by_name = np.maximum(np.round(MONITORING_DATES_A_YEAR[barriers.monitoring] * (np.fmin(end, life) - start)), 1)
    monitoring_count = np.where(
        np.isnan(monitoring_count), np.where(barriers.monitoring == CONTINUOUS, 0, by_name), monitoring_count
    )
    barriers.monitoring_count = np.where(barriers.kind < 0, 0, np.nan_to_num(monitoring_count)).astype(int)
    barriers.start, barriers.end = np.minimum(start, life), np.where(end < life - SAME_TIME, end, np.inf)


def _read_dates(trades: Trades, dated: Dated, barriers: Barriers) -> None:
    table, as_of, expiry, traded = trades.table, dated.history.as_of, dated.expiry, dated.trade_date
    for column, instead in (("t_start", "window_start"), ("t_end", "window_end"), ("n_fixings", "monitoring")):
        table.refuse(~table.blank(column), column, f"is for the calculator; in a book give {instead}")
    opens, closes = window_dates(table, expiry)
    for column, days in (("window_start", opens), ("window_end", closes)):
        table.refuse(days < traded, column, lambda row: f"is before the trade_date, {traded[row]}; correct one of them")
        table.refuse(~np.isnat(days) & (barriers.kind < 0), column, "needs a barrier; clear it or give barrier_type")
    table.refuse(opens > closes, "window_start", lambda row: f"is after window_end, {closes[row]}; swap them")
    barriers.first_day = np.where(np.isnat(opens), traded, opens)
    barriers.last_day = last = np.fmin(closes, expiry)
    if dated.has_expired:  # whenever monitoring began, it took in the expiry day
        barriers.first_day = np.where(np.isnat(barriers.first_day) & (last == expiry), expiry, barriers.first_day)
    barriers.start = np.fmax(years_between(as_of, opens), 0.0)
    barriers.end = np.where((closes < expiry) | dated.has_expired, years_between(as_of, last), np.inf)
    for rows, days in barriers.schedules(trades, dated):
        how_often = MONITORING[barriers.monitoring[rows[0]]]
        empty = f"no {how_often} monitoring date falls on a business day in the window; widen it"
        table.take(rows).refuse(
            (len(days) == 0) & (opens[rows] > as_of) & (opens[rows] <= last[rows]), "monitoring", empty
        )
        times = years_between(as_of, days[days >= as_of])
        barriers.monitoring_count[rows] = len(times)
        barriers.start[rows], barriers.end[rows] = (times[0], times[-1]) if len(times) else (0.0, -1.0)
        barriers.monitoring_times[rows] = np.fromiter([times], object)


def schedules(
    trades: Trades, dated: Dated, frequency: Indices, first_day: Days, last_day: Days
) -> Iterator[tuple[Indices, Days]]:
    """The trades that have the same monitoring dates, and those dates, past ones included.

    Weeks and months count back from the window's last day, and a holiday gives way to the business day before it.
    """
    rows = np.flatnonzero((frequency != CONTINUOUS) & np.isfinite(trades.spot))
    first_day = np.where(np.isnat(first_day), dated.history.as_of, first_day)
    keys = [first_day[rows].view(int), last_day[rows].view(int), frequency[rows], dated.underlying[rows]]
    for (_, _, monitoring, underlying), within in pd.Series(rows).groupby(keys).indices.items():
        first, last = first_day[rows[within[0]]], last_day[rows[within[0]]]
        if monitoring == MONTHLY:
            months = as_days(np.arange(first.astype("M8[M]"), last.astype("M8[M]") + 1))
            days = np.minimum(months + (last - as_days(last.astype("M8[M]"))), month_end(months))
        else:
            days = np.arange(last, first - 1, -7 if monitoring == WEEKLY else -1)
        good = dated.history.layout.calendars.business_days(underlying)
        days = np.unique(np.busday_offset(days, 0, "backward", busdaycal=good))
        yield rows[within], days[days >= first]
