"""The calendar of a commodity's average: its months, the contract that each day reads, and the fixings so far."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.contracts import FRONT, SPOT
from risk.market.dates import FIRST_DAY, LAST_DAY, Days, as_days, month_end
from risk.market.layout import Layout
from risk.products.commodity_terms import has_futures
from risk.products.contract import Trades
from risk.products.simulation import whole_numbers
from risk.products.splitting import TicketRows
from risk.tables import Table

LONGEST_WINDOW_DAYS = 31 * 366
MOST_ROLL_DAYS = 15
WEEKEND_SLACK = 4  # days by which an expiry may differ from the window's end, as when it is the last business day


class Periods(NamedTuple):
    """Averaging periods. `of` has the row that each belongs to."""

    of: Indices
    first: Days
    last: Days


class ContractRuns(NamedTuple):
    """Runs of business days that fix on one contract. Each has `share` of the fixings of the period `of`."""

    of: Indices
    first: Days
    last: Days
    contract: NDArray[np.str_]
    share: Array


def read_window(table: Table, among: Mask) -> tuple[Days, Days]:
    """The first and last day of each average; NaT where it is refused. `expiry` stands in for a blank `window_end`."""
    first, closes, expiry = (table.dates(column) for column in ("window_start", "window_end", "expiry"))
    last = np.where(np.isnat(closes), expiry, closes)
    table.refuse(among & np.isnat(first), "window_start", "is missing; give the first day of the average")
    table.refuse(among & np.isnat(last), "window_end", "is missing; give the last day of the average")
    table.refuse(
        among & (first > last), "window_start", lambda row: f"{first[row]} is after window_end, {last[row]}; correct it"
    )
    is_absurd = (first < FIRST_DAY + 400) | (last > LAST_DAY - 800) | (last > first + LONGEST_WINDOW_DAYS)
    table.refuse(
        among & is_absurd, "window_end", "makes a window of over 30 years, or outside 1971 to 2097; check the years"
    )
    differs = (expiry > last + WEEKEND_SLACK) | (expiry < last - WEEKEND_SLACK)
    table.refuse(
        among & differs, "expiry", "is not the end of the window; clear it, and give a payment's date as delivery"
    )
    is_sound = among & (first <= last) & ~is_absurd
    return np.where(is_sound, first, np.datetime64("NaT", "D")), np.where(is_sound, last, np.datetime64("NaT", "D"))


def roll_days(table: Table) -> Indices:
    """By how many business days each average leaves a contract early. With 0 it reads it on its last trading day."""
    return np.nan_to_num(whole_numbers(table, "roll_days", 0, MOST_ROLL_DAYS)).astype(np.intp)


def _expanded(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes, laid end to end: each item's group, and its place within the group."""
    of = np.repeat(np.arange(len(counts)), counts)
    return of, np.arange(len(of)) - (np.cumsum(counts) - counts)[of]


def by_month(tickets: TicketRows, names: NDArray[np.str_], first: Days, last: Days) -> tuple[Periods, Days]:
    """Cut windows at the ends of calendar months, and give the day on which each month is paid.

    That is `payment_days` business days after its end; or, where `delivery` is given, as long after as the last one is.
    A month without a business day is left out.
    """
    layout, delivery = tickets.history.layout, tickets.table.dates("delivery")
    rows = np.flatnonzero(~np.isnat(first) & (names != ""))
    start = first[rows].astype("datetime64[M]")
    of, place = _expanded((last[rows].astype("datetime64[M]") - start).astype(np.intp) + 1)
    opens, of = as_days(start[of] + place), rows[of]
    opens, closes = np.maximum(opens, first[of]), np.minimum(month_end(opens), last[of])
    paid, fixes, is_open = closes.copy(), closes.copy(), np.zeros(len(of), bool)
    for name in np.unique(names[rows]).tolist():
        these, calendar = (names == name)[of], layout.calendars.business_days(name)
        fixes[these] = np.busday_offset(closes[these], 0, "backward", busdaycal=calendar)
        own, is_pair = of[these], layout.conventions.is_pair(name)
        given, end = delivery[own], np.busday_offset(last[own], 0, "backward", busdaycal=calendar)
        usual = layout.conventions.spot_lag(name) if is_pair else layout.conventions.commodity(name).payment_days
        lag = np.where(np.isnat(given), usual, np.busday_count(end, np.fmax(given, end), busdaycal=calendar))
        paid[these] = np.where(
            (fixes[these] == end) & ~np.isnat(given), given, np.busday_offset(fixes[these], lag, busdaycal=calendar)
        )
        is_open[these] = fixes[these] >= opens[these]
    refuse_empty(tickets.table, rows, of[is_open])
    return Periods(of[is_open], opens[is_open], fixes[is_open]), paid[is_open]


def refuse_empty(table: Table, rows: Indices, with_fixings: Indices) -> None:
    empty = np.setdiff1d(rows, with_fixings)
    table.take(empty).refuse(np.ones(len(empty), bool), "window_start", "the window holds no business day; widen it")


def contract_of_day(layout: Layout, commodity: str, days: Days, nearby: int, early: int) -> Indices:
    """The place in `Calendars.contracts` of the contract that is this nearby on each business day."""
    days = np.busday_offset(days, early, busdaycal=layout.calendars.business_days(commodity))
    return np.searchsorted(layout.calendars.contracts(commodity)[1], days) + nearby - 1


def business_days(layout: Layout, name: str, first: np.datetime64, last: np.datetime64) -> Days:
    days = np.arange(first, last + 1)
    return days[np.is_busday(days, busdaycal=layout.calendars.business_days(name))]


def by_contract(
    tickets: TicketRows, commodity: NDArray[np.str_], contract: NDArray[np.str_], periods: Periods
) -> ContractRuns:
    """Cut periods where the contract changes. `front` and nearbies roll; a blank is `front`, or else spot."""
    table, layout, early = tickets.table, tickets.history.layout, roll_days(tickets.table)
    parts = [ContractRuns(periods.of[:0], periods.first[:0], periods.last[:0], contract[:0], np.zeros(0))]
    cases = pd.DataFrame({"commodity": commodity, "contract": contract, "early": early}).take(periods.of)
    for (name, typed, days_early), these in cases.groupby(list(cases)).indices.items():
        if not name:
            continue
        rows = np.unique(periods.of[these])
        days = business_days(layout, name, periods.first[these].min(), periods.last[these].max())
        start, stop = np.searchsorted(days, periods.first[these]), np.searchsorted(days, periods.last[these], "right")
        refuse_empty(table, rows, np.setdiff1d(rows, periods.of[these[stop == start]]))
        these, start, stop = these[stop > start], start[stop > start], stop[stop > start]
        months, last_days = layout.calendars.contracts(name)
        typed = {FRONT: "M1", "": "M1" if has_futures(layout, name) else SPOT}.get(typed, typed)
        if nearby := re.fullmatch(r"M(\d+)", typed):
            places = contract_of_day(layout, name, days, int(nearby[1]), days_early)
        else:
            for last_day in last_days[months == typed]:
                late = f"is after the last trading day of {name} {typed}, {last_day}; name a later contract, or front"
                table.take(periods.of[these]).refuse(days[stop - 1] > last_day, "window_end", late)
            table.take(rows).refuse(early[rows] > 0, "roll_days", "is for a rolling contract; write front, or clear it")
            months, places = np.array([typed]), np.zeros(len(days), np.intp)
        unlisted = (
            f"no {name} contract is known for the window; give an expiry_rule or expiries under commodities.{name}"
        )
        table.take(periods.of[these]).refuse(places[stop - 1] >= len(months), "contract", unlisted)
        of, step = _expanded(np.where(places[stop - 1] < len(months), places[stop - 1] - places[start] + 1, 0))
        place = places[start[of]] + step
        opens = np.maximum(start[of], np.searchsorted(places, place))
        closes = np.minimum(stop[of], np.searchsorted(places, place, "right"))
        parts.append(
            ContractRuns(these[of], days[opens], days[closes - 1], months[place], (closes - opens) / (stop - start)[of])
        )
    joined = ContractRuns(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.of, kind="stable")
    return ContractRuns._make(column[order] for column in joined)


def no_later_than(table: Table, rows: Indices, last: Days) -> dict[str, Any]:
    """The `trade_date` cells for legs of these rows, at most `last`: a ticket may be dealt after a leg has fixed."""
    return {"trade_date": np.minimum(table.dates("trade_date")[rows], last)} if "trade_date" in table else {}


def no_fixing(name: str, days: Days) -> str:
    """The start of the message for past fixings that the market lacks."""
    return f"the market has no fixing of {name} on {days[0]}" + f" and {len(days) - 1:,} more days" * (len(days) > 1)


def past_fixings(trades: Trades, rows: Indices, name: str, first: Days, last: Days, remedy: str = "") -> Array:
    """The sum of the closes of `name`, such as WTI.2026-03, on the business days of each span that are before today.

    The row of a span with a missing close is refused.
    """
    assert trades.dated
    history, commodity = trades.dated.history, name.partition(".")[0]
    days = business_days(history.layout, commodity, first.min(), min(last.max(), history.as_of - 1))
    if not len(days):
        return np.zeros(len(rows))
    prices = history.quoted_closes(name).reindex(days).to_numpy()
    start, stop = np.searchsorted(days, first), np.searchsorted(days, last, "right")
    spans = np.unique(np.column_stack([start, stop])[stop > start], axis=0)
    trades.check_closes(name, ((days[opens], days[closes - 1]) for opens, closes in spans))
    sums, holes = (np.append(0, np.cumsum(column)) for column in (np.nan_to_num(prices), np.isnan(prices)))

    def missing(at: int) -> str:
        lacking = days[start[at] : stop[at]][np.isnan(prices[start[at] : stop[at]])]
        shut = f"if the exchange was shut, list the day under commodities.{commodity}.holidays"
        return f"{no_fixing(name, lacking)}; add it{remedy}, or {shut}"

    trades.table.take(rows).refuse(holes[stop] > holes[start], "window_start", missing)
    return sums[stop] - sums[start]
