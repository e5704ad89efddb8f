"""An Asian option: a call or put on the arithmetic or geometric average of equally weighted fixings."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Mask
from risk.market.dates import Days, years_between
from risk.pricing.asian import CONTINUOUS_SHARES, GEOMETRIC_ASIAN, NORMAL_ASIAN
from risk.pricing.monte_carlo.asian import ARITHMETIC_ASIAN
from risk.pricing.monte_carlo.asian_smile import SMILE_ARITHMETIC_ASIAN, SMILE_GEOMETRIC_ASIAN
from risk.pricing.monte_carlo.average import SIMULATED_GEOMETRIC_ASIAN
from risk.pricing.monte_carlo.settings import MOST_STEPS
from risk.products.asian_strips import IN_THE_CALCULATOR, split_averages
from risk.products.averaging import no_fixing
from risk.products.barrier_terms import (
    CONTINUOUS,
    DAILY,
    MONITORING_DATES_A_YEAR,
    MONITORING_SPELLINGS,
    SAME_TIME,
    schedules,
    window_dates,
    window_in_years,
)
from risk.products.contract import Dated, Product, Trades
from risk.products.european import mark_expiry_kink
from risk.products.expiry import settle
from risk.products.simulation import SIMULATION_COLUMNS, simulation_terms, whole_numbers

AVERAGES = {"arithmetic": False, "geometric": True}
IN_A_BOOK = ("window_start", "window_end")
WIDEST_TOTAL_VOL = 2.0
NO_FIXING = np.zeros(1)  # a fixing time without weight, for an average whose fixings are all past


class AsianSchedule(NamedTuple):
    """The fixings of each average: those to come, and the share and average of the past ones.

    Today's fixing is not yet past, so it moves with spot.
    """

    fixing_shares: NDArray[Any]  # the times of the fixings to come, as shares of the time to expiry
    fixed_share: Array
    fixed_average: Array


def build(trades: Trades) -> None:
    table, strike, sign = trades.table, trades.level("strike"), trades.sign()
    geometric, simulation = table.choice("average", AVERAGES, False).astype(bool), simulation_terms(trades)
    monitoring = table.choice("monitoring", MONITORING_SPELLINGS, -1)
    given = trades.level("average_so_far", needed=False)
    if trades.dated:
        shares, fixed_share, average = _dated_schedule(trades, trades.dated, monitoring, given, geometric)
    else:
        shares, fixed_share, average = _timed_schedule(trades, monitoring, given)
    table.refuse((fixed_share == 0) & ~np.isnan(given), "average_so_far", "is given, but no fixing is past; clear it")
    if trades.has_expired:
        settle(trades, np.zeros(len(trades)), np.maximum(sign * (average - strike), 0.0))
        trades.extra |= {"fixed_share": fixed_share, "average_so_far": average}
        return
    arithmetic, asked = ~geometric & ~trades.is_normal, ~table.blank("model")
    table.refuse(geometric & trades.is_normal, "average", "cannot be geometric where prices may be negative")
    inexact = "an arithmetic average has no closed form; write monte_carlo or nothing"
    table.refuse(arithmetic & asked & (trades.model == "closed_form"), "model", inexact)
    exact = "an average of normal prices has an exact value; write closed_form or nothing"
    table.refuse(trades.is_normal & asked & (trades.model == "monte_carlo"), "model", exact)
    too_wide = f"vol x sqrt(years) is over {WIDEST_TOTAL_VOL:g}, the limit for an arithmetic average; check the vol"
    table.refuse(arithmetic & (trades.total_vol > WIDEST_TOTAL_VOL), "product", too_wide)

    open_share = 1.0 - fixed_share
    fixed = np.where(fixed_share > 0, fixed_share * np.where(geometric, np.log(average), average), 0.0)
    break_even = np.where(geometric, np.exp((np.log(strike) - fixed) / open_share), (strike - fixed) / open_share)
    terms = {"strike": strike, "sign": sign, "fixed": fixed, "open_share": open_share, "fixing_shares": shares}
    terms |= {"life": trades.years, "vol_step": np.nan_to_num(table.numbers("vol_step"))}
    terms["smile_strike"] = np.fmin(np.fmax(break_even, 1e-9), 1e15)
    terms["is_geometric"] = geometric
    on_smile = trades.has_smile & ~trades.is_normal & (trades.total_vol > 0) & (open_share > 0) & (break_even > 0)
    on_smile &= ~geometric | (trades.model != "closed_form")
    simulated = geometric & (trades.model == "monte_carlo") & ~on_smile
    trades.price_with(SMILE_ARITHMETIC_ASIAN, arithmetic & on_smile, terms | simulation)
    trades.price_with(SMILE_GEOMETRIC_ASIAN, geometric & on_smile, terms | simulation)
    trades.price_with(ARITHMETIC_ASIAN, arithmetic & ~on_smile, terms | simulation)
    trades.price_with(SIMULATED_GEOMETRIC_ASIAN, simulated, terms | simulation)
    trades.price_with(GEOMETRIC_ASIAN, geometric & ~simulated & ~on_smile, terms)
    trades.price_with(NORMAL_ASIAN, ~geometric & trades.is_normal, terms)
    mark_expiry_kink(trades, np.isfinite(break_even) & ((break_even > 0) | trades.is_normal), break_even)
    trades.status[open_share == 0] = "fixed"
    if trades.dated:
        trades.extra |= {"fixed_share": fixed_share, "average_so_far": average}


def _timed_schedule(trades: Trades, monitoring: NDArray[Any], average: Array) -> AsianSchedule:
    """The calculator's schedule: `n_fixings` from `t_start` to `t_end` inclusive, or continuous averaging.

    `t_elapsed` years of averaging have already passed.
    """
    table, life = trades.table, trades.years
    start, end = window_in_years(trades)
    end = np.where(np.isnan(end), life, end)
    elapsed, step = (np.nan_to_num(table.numbers(column)) for column in ("t_elapsed", "vol_step"))
    table.refuse(elapsed < 0, "t_elapsed", "is negative; give the years that have been averaged")
    table.refuse((elapsed > 0) & np.isnan(average), "average_so_far", "is missing; give the average over t_elapsed")
    count = whole_numbers(table, "n_fixings", 0, MOST_STEPS)
    named = np.isnan(count) & (monitoring > CONTINUOUS)
    count = np.nan_to_num(np.where(named, np.round(MONITORING_DATES_A_YEAR[monitoring] * (end - start)) + 1, count))
    table.refuse(count > MOST_STEPS, "monitoring", f"makes more than {MOST_STEPS:,} fixings; write continuous")
    table.refuse((step != 0) & (count == 0), "vol_step", "needs n_fixings; give it, or clear this cell")
    negative = (life > 0) & (step * (count - 1) * np.sqrt(life) > trades.total_vol)
    table.refuse(negative, "vol_step", "makes the first fixing's vol negative; it is a decimal, such as 0.005")

    shares, sound = np.full(len(trades), None), np.flatnonzero(~table.refused)
    spans = [np.clip(np.divide(times, life, out=np.ones(len(life)), where=life > 0), 0, 1) for times in (start, end)]
    for rows in _groups(sound, *spans, count):
        first, last, fixings = spans[0][rows[0]], spans[1][rows[0]], int(count[rows[0]])
        times = np.linspace(last, first, fixings)[::-1] if fixings else first + (last - first) * CONTINUOUS_SHARES
        shares[rows] = np.fromiter([times], object)
    fixed_share = np.divide(elapsed, elapsed + end - start, out=np.zeros(len(life)), where=elapsed > 0)
    return AsianSchedule(shares, np.minimum(fixed_share, 1.0), average)


def _dated_schedule(
    trades: Trades, dated: Dated, monitoring: NDArray[Any], given: Array, geometric: Mask
) -> AsianSchedule:
    """A book's schedule: the fixing dates of each window, and the average of the closes on the past ones."""
    table, history, expiry = trades.table, dated.history, dated.expiry
    for column in IN_THE_CALCULATOR:
        instead = "is for the calculator; in a book give window_start, window_end and monitoring"
        table.refuse(~table.blank(column), column, instead)
    table.refuse(monitoring == CONTINUOUS, "monitoring", "an average is of fixings; write daily, weekly or monthly")
    opens, closes = window_dates(table, expiry)
    first, last = np.where(np.isnat(opens), dated.trade_date, opens), np.fmin(closes, expiry)
    table.refuse(np.isnat(first), "window_start", "is missing; give the first day of the average, or a trade_date")
    table.refuse(first > last, "window_start", lambda row: f"{first[row]} is after window_end, {last[row]}; correct it")
    monitoring = np.where(table.refused, CONTINUOUS, np.maximum(monitoring, DAILY))

    shares, fixed_share, average = np.full(len(trades), None), np.full(len(trades), np.nan), given.copy()
    closes_of = cache(history.quoted_closes)
    for on_schedule, days in schedules(trades, dated, monitoring, first, last):
        if not 0 < len(days) <= MOST_STEPS:
            unfit = f"the window holds {len(days):,} fixings on business days; it needs from 1 to {MOST_STEPS:,}"
            table.take(on_schedule).refuse(np.ones(len(on_schedule), bool), "window_start", unfit)
            continue
        past, ahead = days[days < history.as_of], years_between(history.as_of, days[days >= history.as_of])
        fixed_share[on_schedule] = len(past) / len(days)
        for rows in _groups(on_schedule, trades.years):
            times = ahead / max(trades.years[rows[0]], SAME_TIME) if len(ahead) else NO_FIXING
            shares[rows] = np.fromiter([times], object)
        _refuse_rolls(trades, dated, on_schedule, days)
        unknown = on_schedule[np.isnan(given[on_schedule])] if len(past) else on_schedule[:0]
        for name in np.unique(dated.closes[unknown]).tolist():
            rows, prices = unknown[dated.closes[unknown] == name], closes_of(name).reindex(past).to_numpy()
            trades.check_closes(name, zip(past, past, strict=True))
            if len(lacking := past[np.isnan(prices)]):
                missing = f"{no_fixing(name, lacking)}; add it, or give the average"
                table.take(rows).refuse(np.ones(len(rows), bool), "average_so_far", missing)
            table.take(rows).refuse(geometric[rows] & (prices <= 0).any(), "average", "a past fixing is not above zero")
            average[rows] = np.where(geometric[rows], np.exp(np.log(prices).mean()), prices.mean())
    return AsianSchedule(shares, fixed_share, average)


def _groups(trades: NDArray[np.intp], *keys: Array) -> list[NDArray[np.intp]]:
    """The trades, split so that each part agrees in every key."""
    table = np.array([key[trades] for key in keys], dtype=float)
    order = np.lexsort(table)
    changes = np.flatnonzero(np.diff(table[:, order]).any(axis=0))
    return np.split(trades[order], changes + 1) if len(trades) else []


def _refuse_rolls(trades: Trades, dated: Dated, rows: NDArray[np.intp], days: Days) -> None:
    """Refuse an average across a futures roll. Averaging just the last front month instead would be a silent error."""
    underlying = str(dated.underlying[rows[0]])
    on_futures = dated.closes[rows] != underlying
    if on_futures.any():
        last_days = dated.history.layout.calendars.contracts(underlying)[1]
        rolls = np.searchsorted(last_days, days[0]) != np.searchsorted(last_days, dated.expiry[rows])
        table = trades.table.take(rows)
        message = (
            "the front month changes between the first fixing and expiry, and a rolling average must say so; "
            "write front, name the one contract to average, or write SPOT"
        )
        table.refuse(on_futures & rolls & table.blank("contract"), "contract", message)


COLUMNS = (
    "strike",
    "call_put",
    "average",
    "average_so_far",
    "monitoring",
    "strip",
    "roll_days",
    "correlation",
    *IN_A_BOOK,
    *IN_THE_CALCULATOR,
)
PRODUCT = Product(
    "asian",
    "option",
    (*COLUMNS, *SIMULATION_COLUMNS),
    build,
    ("closed_form", "monte_carlo"),
    takes_normal_vols=True,
    payoff="average",
    settles_in_cash=True,
    split=split_averages,
)
