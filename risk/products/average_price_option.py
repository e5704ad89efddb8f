"""A call or put on the daily average of a rolling futures contract. An `asian` with `contract: front` becomes one.

It has a leg for each contract, which ends with that contract's last fixing. The last leg holds the value, and is paid.
"""

import numpy as np
import pandas as pd

from risk.codes import for_each
from risk.kernel.arrays import Array, Indices
from risk.market.contracts import FRONT
from risk.market.dates import Days, years_between
from risk.pricing.baskets.rolling_average import NORMAL_ROLLING_AVERAGE, ROLLING_AVERAGE
from risk.pricing.linear import DELIVERED, Exchange
from risk.products.asian_strips import is_monthly_strip
from risk.products.averaging import (
    Periods,
    business_days,
    by_contract,
    contract_of_day,
    no_later_than,
    past_fixings,
    read_window,
    roll_days,
)
from risk.products.baskets import BasketLegs, quoted_correlation, state_correlation
from risk.products.commodity_terms import read_price
from risk.products.contract import Dated, Product, Trades
from risk.products.expiry import settle
from risk.products.splitting import TicketRows

MOST_FIXINGS = 800


def split(tickets: TicketRows) -> None:
    table, (commodity, contract) = tickets.table, read_price(tickets)
    table.refuse(~np.isin(contract, ["", FRONT]), "contract", "must be front; an average of one contract is an asian")
    is_strip = is_monthly_strip(table)
    tickets.add_leg("", is_strip, product="asian", contract=FRONT)  # which comes back here month by month
    first, last = read_window(table, ~is_strip)
    rows = np.flatnonzero(~np.isnat(first) & (commodity != ""))
    runs = by_contract(tickets, commodity, np.full(len(table), FRONT), Periods(rows, first[rows], last[rows]))
    rows = rows[runs.of]
    is_last, delivery = np.diff(rows, append=-1) != 0, table.dates("delivery")
    paid = np.where(np.isnat(delivery), np.fmax(table.dates("expiry"), last), delivery)
    tickets.add_leg(
        runs.contract,
        rows,
        underlying=commodity[rows],
        contract=runs.contract,
        window_end=last[rows],
        expiry=runs.last,
        delivery=np.where(is_last, paid[rows], runs.last),
        **no_later_than(table, rows, runs.last),
    )


def build(trades: Trades) -> None:
    table, dated = trades.table, trades.dated
    if dated is None:
        return trades.refuse_product("a rolling average needs a calendar; book it in the positions")
    strike, sign, as_of = trades.level("strike"), trades.sign(), dated.history.as_of
    sound = dated.is_bound & ~table.refused
    is_open = sound & (dated.expiry > as_of)
    open_legs = BasketLegs.of(trades, is_open)
    schedule = _LegFixings(trades, dated, sound)
    # Today's close is a fixing. It belongs to the first contract that is still live, whose leg may have ended with it.
    live = BasketLegs.of(trades, sound)
    known = (schedule.past_sum + np.where(schedule.fixes_today, trades.spot[live.legs[:, 0]], 0.0)) / schedule.count
    fixed_share = 1 - schedule.open_count / schedule.count
    trades.extra |= {"fixed_share": fixed_share, "average_so_far": known / fixed_share}
    payout = np.where(sound & (schedule.open_count == 0), np.maximum(sign * (known - strike), 0.0), 0.0)
    if trades.has_expired:
        settle(trades, np.zeros(len(trades)), payout)
        return
    trades.price_with(DELIVERED, ~is_open, Exchange(asset=0.0, cash=payout))
    trades.status[schedule.open_count == 0] = "fixed"
    lacks_leg = is_open & (schedule.owners.max(axis=1) + 1 != open_legs.count) & dated.is_bound.all()
    table.refuse(lacks_leg, "leg", "is one leg of an average without the others; book the option as one row")
    ends = schedule.contract_years[open_legs.legs] - schedule.contract_years[open_legs.legs[:, :1]]
    correlation = _correlation(trades, dated, ends[:, -1], is_open & (open_legs.count > 1))
    terms = open_legs.terms(trades) | {
        "holds_value": open_legs.place == open_legs.count - 1,
        "times": schedule.times,
        "owners": np.minimum(schedule.owners, open_legs.count[:, None] - 1),
        "fixings": schedule.open_count,
        "weight": 1 / schedule.count,
        "lives": trades.years[open_legs.legs],
        "positions": ends / np.maximum(ends[:, -1:], 1e-9),
        "correlation": correlation,
        "strike": strike - known,
        "sign": sign,
    }
    trades.extra["notional_multiple"] = 1.0 * (is_open & terms["holds_value"])
    trades.price_with(ROLLING_AVERAGE, is_open & ~trades.is_normal, terms)
    trades.price_with(NORMAL_ROLLING_AVERAGE, is_open & trades.is_normal, terms)


class _LegFixings:
    """Each leg's view of its whole option's fixings: those before today, and those after it (trades x fixings)."""

    def __init__(self, trades: Trades, dated: Dated, sound: np.ndarray) -> None:
        table, layout, as_of = trades.table, dated.history.layout, dated.history.as_of
        first, last, given = (
            table.dates("window_start"),
            table.dates("window_end"),
            trades.level("average_so_far", False),
        )
        self.count, self.open_count = np.ones(len(trades), np.intp), np.zeros(len(trades), np.intp)
        self.past_sum, self.contract_years = np.zeros((2, len(trades)))
        self.fixes_today, ahead = np.zeros(len(trades), bool), list[tuple[Indices, Array, Indices]]()
        cases = pd.DataFrame({"name": dated.underlying, "early": roll_days(table)})[sound]
        for (name, early), within in cases.groupby(list(cases)).indices.items():
            rows, (months, last_days) = np.flatnonzero(sound)[within], layout.calendars.contracts(name)
            days = business_days(layout, name, first[rows].min(), last[rows].max())
            places = contract_of_day(layout, name, days, 1, early)
            start, stop = np.searchsorted(days, first[rows]), np.searchsorted(days, last[rows], "right")
            today, opens = np.clip(np.searchsorted(days, [[as_of], [as_of + 1]]), start, stop)
            self.count[rows], self.open_count[rows], self.fixes_today[rows] = stop - start, stop - opens, opens > today
            self.contract_years[rows] = years_between(
                as_of, last_days[places[np.searchsorted(days[:-1], dated.expiry[rows])]]
            )
            table.take(rows).refuse(
                (today == start) & ~np.isnan(given[rows]), "average_so_far", "is given, but no fixing is past; clear it"
            )
            self.past_sum[rows] = np.nan_to_num(given[rows]) * (today - start)
            for place in np.unique(places[days < as_of]).tolist():
                own, these = days[places == place], rows[np.isnan(given[rows])]
                if len(these := these[(first[these] <= own[-1]) & (last[these] >= own[0])]):
                    span: tuple[Days, Days] = np.maximum(first[these], own[0]), np.minimum(last[these], own[-1])
                    self.past_sum[these] += past_fixings(
                        trades, these, f"{name}.{months[place]}", *span, ", give average_so_far"
                    )
            at = np.minimum(opens[:, None] + np.arange(min((stop - opens).max(), MOST_FIXINGS)), stop[:, None] - 1)
            ahead.append((rows, years_between(as_of, days)[at], places[at] - places[at][:, :1]))
        too_long = (
            f"leaves more than {MOST_FIXINGS} fixings in one average; for one option a month, write strip: monthly"
        )
        table.refuse(self.open_count > MOST_FIXINGS, "window_end", too_long)
        shape = len(trades), int(np.clip(self.open_count.max(), 1, MOST_FIXINGS))
        self.times, self.owners = np.zeros(shape), np.zeros(shape, np.intp)
        for rows, times, owners in ahead:
            self.times[rows, : times.shape[1]], self.owners[rows, : owners.shape[1]] = times, owners


def _correlation(trades: Trades, dated: Dated, years_apart: Array, matters: np.ndarray) -> Array:
    """The correlation of each average's first and last open contract: as quoted, or by the commodity's decay."""
    quoted, conventions = quoted_correlation(trades), dated.history.layout.conventions
    trades.table.refuse(quoted <= 0, "correlation", "must be above zero between contracts of one commodity; correct it")
    decay = for_each(dated.underlying, lambda name: conventions.commodity(name).correlation_decay)
    correlation = np.where(np.isnan(quoted), np.exp(-decay * years_apart), quoted)
    state_correlation(trades, matters, correlation, np.where(np.isnan(quoted), "from correlation_decay", "quoted"))
    return correlation


COLUMNS = ("strike", "call_put", "window_start", "window_end", "average_so_far", "roll_days", "correlation", "strip")
PRODUCT = Product(
    "average_price_option",
    "option",
    COLUMNS,
    build,
    takes_normal_vols=True,
    payoff="average",
    settles_in_cash=True,
    split=split,
)
