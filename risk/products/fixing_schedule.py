"""The fixing and settlement dates of TARFs and accumulators, and cells that list a value for each fixing.

Tables here are trades x fixings. A trade with fewer fixings than the longest has NaT or NaN after its last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.dates import FIRST_DAY, LAST_DAY, Days, as_days, month_end
from risk.market.layout import Layout
from risk.products.simulation import whole_numbers
from risk.tables import Table
from risk.tables.names import quoted

SCHEDULE_COLUMNS = ("fixing_frequency", "window_start", "fixing_dates", "settlement_days", "settlement_dates")
DAYS_APART = {"daily": 1, "weekly": 7, "biweekly": 14, "fortnightly": 14, "monthly": 30, "quarterly": 91}
DAYS_A_MONTH = 365.25 / 12
MOST_FIXINGS, LONGEST_LAG = 1000, 260
NEVER = np.datetime64("NaT", "D")


@dataclass(frozen=True)
class FixingSchedule:
    """Fixing and settlement dates. A trade whose schedule is refused has none."""

    fixes: Days
    settles: Days

    @property
    def count(self) -> Indices:
        return np.sum(~np.isnat(self.fixes), axis=1)


def listed_numbers(table: Table, column: str) -> tuple[Array, Indices]:
    """The numbers in cells such as 1.17;1.18, and how many entries each cell has. An empty entry is NaN."""

    def read(texts: pd.Series) -> Array:
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    return _listed(table, column, read, np.nan, "numbers, such as 1.17;1.18")


def listed_dates(table: Table, column: str) -> tuple[Days, Indices]:
    def read(texts: pd.Series) -> Days:
        days = as_days(pd.to_datetime(texts.str.removesuffix(" 00:00:00"), format="%Y-%m-%d", errors="coerce"))
        return np.where(_is_plausible(days), days, NEVER)

    days, count = _listed(table, column, read, NEVER, "dates, such as 2026-01-15;2026-02-16")
    table.refuse(np.sum(~np.isnat(days), axis=1) < count, column, "has an empty entry; give every date")
    return days, count


def _listed(
    table: Table, column: str, read: Callable[[pd.Series], Any], blank: Any, example: str
) -> tuple[NDArray[Any], Indices]:
    texts = table.text(column).reset_index(drop=True)[~table.blank(column)]
    entries = texts.str.rstrip("; ").str.split(";").explode().astype("str").str.strip()
    of, place = entries.index.to_numpy(np.intp), entries.groupby(level=0).cumcount().to_numpy()
    values, count = read(entries), np.bincount(of, minlength=len(table))
    unreadable = entries[pd.isna(values) & (entries != "").to_numpy()].groupby(level=0).first()
    table.refuse(
        np.isin(np.arange(len(table)), unreadable.index),
        column,
        lambda row: f"{quoted(unreadable[row])} cannot be read; put semicolons between {example}",
    )
    cells = np.full((len(table), count.max(initial=1)), blank)
    cells[of, place] = values
    return cells, count


def with_width(cells: NDArray[Any], width: int) -> NDArray[Any]:
    """The table, cut or padded to this many fixings."""
    padded = np.full((len(cells), width), NEVER if cells.dtype.kind == "M" else np.nan, cells.dtype)
    padded[:, : cells.shape[1]] = cells[:, :width]
    return padded


def last_of(cells: NDArray[Any], count: Indices) -> NDArray[Any]:
    return cells[np.arange(len(cells)), np.maximum(count - 1, 0)]


def _is_plausible(days: Days) -> Mask:
    return (days > FIRST_DAY + 400) & (days < LAST_DAY - 800)


def read_schedule(table: Table, layout: Layout, underlying: NDArray[np.str_]) -> FixingSchedule:
    """Read `fixing_dates`, or else make them from `fixing_frequency`; and give each its settlement date."""
    (listed, count), expiry = listed_dates(table, "fixing_dates"), table.dates("expiry")
    apart, is_listed = table.choice("fixing_frequency", DAYS_APART, 0), count > 0
    remedy = "write daily, weekly, biweekly, monthly or quarterly, or list the fixing_dates"
    table.refuse(~is_listed & (apart == 0), "fixing_frequency", f"is missing; {remedy}")
    is_unordered = np.asarray((listed[:, 1:] <= listed[:, :-1]).any(axis=1))
    table.refuse(is_unordered, "fixing_dates", "must rise; put each in once, in order")
    for column, own in (("window_start", listed[:, 0]), ("expiry", last_of(listed, count))):
        given = table.dates(column)
        differs = ~np.isnat(given) & ~np.isnat(own) & (given != own)
        table.refuse(differs, column, "is not at that end of the fixing_dates; correct it or clear it")
    regular = _regular_dates(table, layout, underlying, np.where(is_listed, 0, apart), expiry)
    width = max(listed.shape[1], regular.shape[1])
    fixes = np.where(is_listed[:, None], with_width(listed, width), with_width(regular, width))
    fixes[(underlying == "") | (np.sum(~np.isnat(listed), axis=1) < count)] = NEVER
    dealt = table.dates("trade_date")
    table.refuse(
        fixes[:, 0] < dealt,
        "trade_date",
        lambda row: f"is after the first fixing, {fixes[row, 0]}; correct one of them",
    )
    too_many = f"lists over {MOST_FIXINGS:,} fixings, which is the limit; check it"
    table.refuse(count > MOST_FIXINGS, "fixing_dates", too_many)
    return FixingSchedule(fixes, _settlement_dates(table, layout, underlying, fixes))


def _regular_dates(table: Table, layout: Layout, underlying: NDArray[np.str_], apart: Indices, expiry: Days) -> Days:
    """Whole periods from `window_start`, which fixes, or else from `trade_date`, which does not. The last is `expiry`.

    A holiday gives way to the next business day; in a monthly schedule, to the one before if the month ends first.
    """
    first, wanted = table.dates("window_start"), (apart > 0) & (underlying != "")
    start = np.where(np.isnat(first), table.dates("trade_date"), first)
    table.refuse(wanted & np.isnat(start), "window_start", "is missing; give the first fixing's date, or a trade_date")
    table.refuse(wanted & np.isnat(expiry), "expiry", "is missing; give the last fixing's date")
    table.refuse(
        wanted & (start > expiry),
        "expiry",
        lambda row: f"the schedule ends on {expiry[row]}, before it starts on {start[row]}; correct one of the dates",
    )
    wanted &= start <= expiry
    period = np.where(apart >= DAYS_APART["monthly"], np.round(apart / DAYS_A_MONTH) * DAYS_A_MONTH, apart)
    periods = np.rint(np.where(wanted, (expiry - start).astype(float), 0) / np.maximum(period, 1)).astype(np.intp)
    is_long = wanted & ((periods > MOST_FIXINGS * np.where(apart == 1, 1.4, 1)) | ~_is_plausible(start))
    is_long |= wanted & ~_is_plausible(expiry)
    table.refuse(
        is_long, "expiry", f"makes over {MOST_FIXINGS:,} fixings, or lies outside 1971 to 2097; check the years"
    )
    wanted &= ~is_long
    steps = np.arange(periods[wanted].max(initial=0) + 1)
    days = np.full((len(table), len(steps)), NEVER)
    for name in np.unique(underlying[wanted]).tolist():
        these, calendar = wanted & (underlying == name), layout.calendars.business_days(name)
        opens, gap, last = start[these, None], apart[these, None], expiry[these, None]
        month = opens.astype("M8[M]")
        months = as_days(month + steps * np.rint(gap / DAYS_A_MONTH).astype(int))
        is_monthly = gap >= DAYS_APART["monthly"]
        monthly = np.minimum(months + (opens - as_days(month)), month_end(months))
        own = np.where(
            is_monthly,
            np.busday_offset(monthly, 0, "modifiedfollowing", busdaycal=calendar),
            np.busday_offset(opens + steps * gap, 0, "following", busdaycal=calendar),
        )
        is_kept = (steps < periods[these, None]) & (own < last) & (~np.isnat(first[these, None]) | (own > opens))
        is_kept[:, 0] = ~np.isnat(first[these]) & (own[:, 0] < last[:, 0])
        is_kept[:, 1:] &= own[:, 1:] != np.where(is_kept[:, :-1] | (steps[1:] > 1), own[:, :-1], NEVER)
        own = np.sort(np.column_stack([np.where(is_kept, own, NEVER), last]), axis=1)  # NaT goes last
        days = with_width(days, own.shape[1])
        days[these] = own
    return days[:, : np.sum(~np.isnat(days), axis=1).max(initial=1)]


def _settlement_dates(table: Table, layout: Layout, underlying: NDArray[np.str_], fixes: Days) -> Days:
    """Each fixing's settlement date.

    It comes from `settlement_dates`, or else `settlement_days`, or else the lag of `delivery`, or else the spot lag.
    """
    (listed, listed_count), count = listed_dates(table, "settlement_dates"), np.sum(~np.isnat(fixes), axis=1)
    lag, delivery = whole_numbers(table, "settlement_days", 0, LONGEST_LAG), table.dates("delivery")
    table.refuse(
        (listed_count > 0) & (count > 0) & (listed_count != count),
        "settlement_dates",
        lambda row: f"lists {listed_count[row]} dates for {count[row]} fixings; give one for each",
    )
    settles, last = np.full(fixes.shape, NEVER), last_of(fixes, count)
    follows_delivery = np.isnan(lag) & (listed_count == 0) & (delivery >= last) & _is_plausible(delivery)
    for name in np.unique(underlying[count > 0]).tolist():
        own, calendar = (underlying == name) & (count > 0), layout.calendars.settlement_days(name)
        late = own & follows_delivery
        late[late] = delivery[late] != layout.calendars.spot(name, last[late])
        lag[late] = np.busday_count(last[late] + 1, delivery[late] + 1, busdaycal=calendar)
        these = own[:, None] & ~np.isnat(fixes)
        days, lags = fixes[these], np.broadcast_to(lag[:, None], fixes.shape)[these]
        lagged = np.busday_offset(days, np.nan_to_num(lags).astype(int), "backward", busdaycal=calendar)
        settles[these] = np.where(np.isnan(lags), layout.calendars.spot(name, days), np.maximum(lagged, days))
    settles[follows_delivery, count[follows_delivery] - 1] = delivery[follows_delivery]
    settles = np.where(((listed_count == count) & (count > 0))[:, None], with_width(listed, fixes.shape[1]), settles)
    is_early = np.asarray((settles < fixes).any(axis=1) | (settles[:, 1:] < settles[:, :-1]).any(axis=1))
    table.refuse(is_early, "settlement_dates", "must be in order, and none before its fixing; correct them")
    final = last_of(settles, count)
    table.refuse(
        ~np.isnat(delivery) & (count > 0) & (delivery != final),
        "delivery",
        lambda row: f"is not the last fixing's settlement date, {final[row]}; correct it or clear it",
    )
    return settles
