"""What TARFs and accumulators share. A ticket is one leg for its open fixings, and one for each that has fixed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from risk.codes import for_each
from risk.kernel.arrays import Array, Mask
from risk.market.contracts import FRONT, SPOT
from risk.market.conventions import Conventions
from risk.market.dates import years_between
from risk.pricing.linear import DELIVERED, Exchange
from risk.pricing.target_redemption.routines import FLAT_VOL, LOCAL_VOL
from risk.pricing.target_redemption.terms import is_inside, redemption_terms
from risk.products.cash_settlement import read_settlement
from risk.products.commodity_terms import has_futures, read_price, typed_units, usual_price
from risk.products.contract import Dated, Trades
from risk.products.expiry import settle
from risk.products.fixing_schedule import MOST_FIXINGS, SCHEDULE_COLUMNS, FixingSchedule, last_of, read_schedule
from risk.products.redemption_checks import check_past
from risk.products.redemption_past import replay
from risk.products.redemption_terms import DealTerms, read_deal
from risk.products.simulation import SIMULATION_COLUMNS, simulation_terms, whole_numbers
from risk.products.splitting import LEG, TICKET_PRODUCT, TicketRows
from risk.statuses import KNOCKED_OUT, REDEEMED
from risk.tables import Table
from risk.tickets import FIXING, OPEN, is_fixing_leg

OF_EVERY_FIXING = ("strike", "call_put", "settlement_ccy")
SHARED_COLUMNS = (
    *(*OF_EVERY_FIXING, "strikes", "leverage", "past_fixings", "n_fixings"),
    *(*SCHEDULE_COLUMNS, *SIMULATION_COLUMNS),
)
TARGET_COLUMNS = (
    *("target", "target_type", "final_payment", "accrued", "accrued_date", "inverted"),
    *("knock_in", "pivot", "upper_strike", "upper_knock_in"),
)
KNOCK_OUT_COLUMNS = ("barrier_type", "barrier", "knock_out", "guaranteed_fixings", "touched", "knock_out_date")
OPTIONAL_LEVELS = ("knock_in", "pivot", "upper_strike", "upper_knock_in", "barrier")
MODELS = ("local_vol", "monte_carlo")


def split(tickets: TicketRows) -> None:
    """Make a leg for the open fixings, and one for each past fixing that delivers.

    Missing fixings are refused in `build`, which sees only the tickets that still have risk.
    """
    table, history = tickets.table, tickets.history
    schedule = read_schedule(table, history.layout, tickets.underlying)
    with np.errstate(all="ignore"):
        deal = _read_booked_deal(table, history.layout.conventions, tickets.underlying, schedule)
        past = replay(table, history, _closes(tickets, schedule), schedule, deal)
    rows = np.flatnonzero(schedule.count > 0)
    expiry, delivery = (last_of(days, schedule.count)[rows] for days in (schedule.fixes, schedule.settles))
    tickets.add_leg(OPEN, rows, expiry=expiry, delivery=delivery, strike=deal.strikes[rows, 0])

    rows, places = np.nonzero(past.units * ~table.refused[:, None])
    days, own = schedule.fixes[rows, places], (*SHARED_COLUMNS, *TARGET_COLUMNS, *KNOCK_OUT_COLUMNS, "model")
    cells: dict[str, Any] = {name: "" for name in own if name in table and name not in OF_EVERY_FIXING}
    cells |= {"fixing_dates": days.astype(str), "past_fixings": past.rates[rows, places].astype(str), "expiry": days}
    cells |= {"strike": past.strikes[rows, places], "delivery": schedule.settles[rows, places]}
    cells["call_put"] = np.where(np.asarray(deal.rules.sign)[rows] < 0, "put", "call")
    tickets.add_leg(np.strings.add(f"{FIXING} ", days.astype(str)), rows, weight=past.units[rows, places], **cells)


def _read_booked_deal(
    table: Table, conventions: Conventions, underlying: NDArray[np.str_], schedule: FixingSchedule
) -> DealTerms:
    """`read_deal` with the notionals and currencies that only a book has."""
    quotes = for_each(underlying, lambda name: name[3:] if conventions.is_pair(name) else "", object)
    in_quote = (table.text("notional_ccy").str.upper().to_numpy(object) == quotes) & (quotes != "")
    multiplier = table.numbers("multiplier")
    notional = np.abs(table.numbers("notional")) * np.where(multiplier > 0, multiplier, 1.0)
    deal = read_deal(table, schedule.count, notional, in_quote)
    converted = (deal.target_unit != 1) & (typed_units(table) != "")
    table.refuse(converted, "target_type", "a cash target needs a notional in the price's own unit; clear the unit")
    is_inverted = np.asarray(deal.rules.is_inverted) > 0
    table.refuse(is_inverted & (quotes == "") & (underlying != ""), "inverted", "is for a currency pair; clear it")
    return deal


def _closes(tickets: TicketRows, schedule: FixingSchedule) -> NDArray[np.str_]:
    """The name of each ticket's past prices. All its fixings read one price, so a contract may not roll."""
    layout, closes = tickets.history.layout, tickets.underlying.astype(object)
    names = [name for name in np.unique(tickets.underlying).tolist() if name]
    pairs = [name for name in names if layout.conventions.is_pair(name)]
    unquoted = [name for name in pairs if np.isnan(usual_price(tickets.history, name))]
    closes[np.isin(tickets.underlying, unquoted) | (schedule.count == 0)] = ""
    contract = read_price(tickets, among=~np.isin(tickets.underlying, ["", *pairs]))[1]
    for name in set(names) - set(pairs):
        rows, (months, last_days) = closes == name, layout.calendars.contracts(name)
        is_front = rows & ((contract == FRONT) | (contract == "") & has_futures(layout, name))
        first, last = (
            np.searchsorted(last_days, days) for days in (schedule.fixes[:, 0], last_of(schedule.fixes, schedule.count))
        )
        rolls = "the front month changes between the fixings; name the one contract that they all read, or write SPOT"
        tickets.table.refuse(is_front & (first != last), "contract", rolls)
        month = np.where(is_front, np.append(months, "")[last], np.where(contract == SPOT, "", contract))
        closes[rows] = np.strings.rstrip(np.strings.add(f"{name}.", month[rows]), ".")
    return closes.astype(str)


def build(trades: Trades) -> None:
    trades.level("strike", needed=trades.table.blank("strikes"))
    for column in OPTIONAL_LEVELS:
        trades.level(column, needed=False)
    if trades.dated:
        _build_in_a_book(trades, trades.dated)
    else:
        _build_in_the_calculator(trades)


def _build_in_the_calculator(trades: Trades) -> None:
    """`n_fixings` are equally spaced, the last at `t_years`, and each pays at once."""
    table, given = trades.table, whole_numbers(trades.table, "n_fixings", 1, MOST_FIXINGS)
    for column in (*SCHEDULE_COLUMNS, "past_fixings", "accrued_date", "knock_out_date"):
        table.refuse(~table.blank(column), column, "the calculator has no dates; give n_fixings, t_years and accrued")
    table.refuse(np.isnan(given), "n_fixings", "is missing; give the number of fixings that are left")
    count = np.nan_to_num(given).astype(np.intp)
    deal = read_deal(table, count, np.full(len(trades), np.nan), np.zeros(len(trades), bool))
    accrued, numbers = np.nan_to_num(table.numbers("accrued")), np.arange(1, deal.strikes.shape[1] + 1)
    table.refuse(accrued < 0, "accrued", "is negative; give the sum of the gains, as losses do not count")
    reached = "has already reached the target, so the trade is over; drop the row, or correct one of the two"
    table.refuse(accrued >= deal.rules.target, "accrued", reached)
    is_hit = (deal.rules.is_continuous > 0) & ~is_inside(trades.spot, deal.rules)
    has_ended = is_hit | (table.flags("touched") == 1) & deal.has_barrier
    times = trades.years[:, None] * (numbers / count[:, None])
    is_open = (numbers <= count[:, None]) & (
        ~has_ended[:, None] | (numbers <= np.asarray(deal.rules.guaranteed)[:, None])
    )
    _price(trades, deal, is_open, (times, times, times), accrued, has_ended)


def _build_in_a_book(trades: Trades, dated: Dated) -> None:
    table, history, as_of = trades.table, dated.history, dated.history.as_of
    table.refuse(~table.blank("n_fixings"), "n_fixings", "is for the calculator; in a book give fixing_frequency")
    is_fixed = is_fixing_leg(table.text(LEG)) & ~table.blank(TICKET_PRODUCT)
    schedule = read_schedule(table, history.layout, dated.underlying)
    deal = _read_booked_deal(table, history.layout.conventions, dated.underlying, schedule)
    is_sound = dated.is_bound & ~table.refused
    past = replay(table, history, np.where(is_sound, dated.closes, ""), schedule, deal)
    check_past(trades, dated, schedule, deal, past, is_sound & ~is_fixed)

    in_cash, strike, rate = ~table.blank("settlement_ccy"), deal.strikes[:, 0], past.rates[:, 0]
    in_base = read_settlement(trades, in_cash).in_base
    is_owed = is_fixed & ~np.isnan(rate)  # on an earlier day, it is still one of the open fixings
    asset = np.where(in_cash, in_base * (1 - strike / rate), 1.0)
    settle(
        trades,
        np.where(is_owed, asset, 0.0),
        np.where(is_owed, np.where(in_cash, ~in_base * (rate - strike), -strike), 0.0),
    )
    if trades.has_expired:
        return
    has_ended, numbers = ~np.isnat(past.ended_on), np.arange(schedule.fixes.shape[1])
    is_open = (schedule.fixes > as_of) & ~is_fixed[:, None]
    is_open &= ~has_ended[:, None] | (numbers < np.asarray(deal.rules.guaranteed)[:, None])
    trades.status[~is_fixed] = np.select(
        [is_open.any(axis=1), has_ended & deal.has_target, has_ended], ["live", REDEEMED, KNOCKED_OUT], "fixed"
    )[~is_fixed]
    units = np.where(deal.rules.is_inverted, strike, 1.0)  # the routines' unit is then one of the quote currency
    spot_dates = schedule.settles.copy()
    for name in np.unique(dated.underlying[is_sound]).tolist():
        these = is_open & (is_sound & (dated.underlying == name))[:, None]
        spot_dates[these] = history.layout.calendars.spot(name, schedule.fixes[these])
    times = [years_between(as_of, days) for days in (schedule.fixes, spot_dates, schedule.settles)]
    deal = replace(deal, rules=deal.rules._replace(is_cash_in_base=1.0 * in_base))
    _price(trades, deal, is_open, times, past.accrued, has_ended, ~is_fixed, units)
    sizes = np.where(np.asarray(deal.rules.is_inverted)[:, None], strike[:, None] / deal.strikes, 1.0)
    following = np.where(is_open, schedule.fixes, np.datetime64("NaT", "D"))
    trades.extra |= {
        "open_fixings": np.where(is_fixed, np.nan, is_open.sum(axis=1)),
        "next_fixing": np.fmin.reduce(following, axis=1),
        "ended_on": past.ended_on,
        "accrued": np.where(deal.has_target, past.accrued * deal.target_unit, np.nan),
        "target": np.where(deal.has_target, deal.rules.target * deal.target_unit, np.nan),
        "leverage": np.where(is_fixed, np.nan, deal.rules.leverage),
        "notional_multiple": np.sum(is_open * sizes, axis=1) * np.maximum(deal.rules.leverage, 1.0),
    }


def _price(
    trades: Trades,
    deal: DealTerms,
    is_open: Mask,
    times: Sequence[Array],
    accrued: Array,
    has_ended: Mask,
    among: Mask | bool = True,
    units: Array | float = 1.0,
) -> None:
    """Give the open fixings their model. `times` has the years to the fixings, their spot dates and payments.

    A trade that has knocked out keeps its guaranteed fixings, and has no barrier left.
    """
    count, rules = is_open.sum(axis=1), deal.rules
    rules = rules._replace(
        target=rules.target - accrued,
        guaranteed=np.where(has_ended, 0.0, np.maximum(rules.guaranteed - is_open.argmax(axis=1), 0.0)),
        knock_out_low=np.where(has_ended, 0.0, rules.knock_out_low),
        knock_out_high=np.where(has_ended, np.inf, rules.knock_out_high),
    )
    fixings, spot_dates, payments = times
    tables = fixings, payments, deal.strikes, deal.upper_strikes, spot_dates
    fixes, paid, lower, upper, valued = (np.split(column[is_open], np.cumsum(count)[:-1]) for column in tables)
    delivery = years_between(trades.dated.history.as_of, trades.dated.delivery) if trades.dated else trades.years
    others = {"units": units, "delivery_time": delivery, **rules._asdict(), **simulation_terms(trades)}
    terms = redemption_terms(fixes, paid, lower, upper, valued, **others)
    is_simulated = trades.model == "monte_carlo"
    for routines, these in ((FLAT_VOL, ~trades.has_smile), (LOCAL_VOL, trades.has_smile)):
        trades.price_with(routines.value, these & (count > 0) & ~is_simulated, terms)
        trades.price_with(routines.second_opinion, these & (count > 0) & is_simulated, terms)
    trades.price_with(DELIVERED, among & (count == 0), Exchange(asset=0.0, cash=0.0))
    is_monitored = (rules.is_continuous > 0) & (count > 0) & ~has_ended
    trades.low_edge = np.where(is_monitored & (rules.knock_out_low > 0), rules.knock_out_low, trades.low_edge)
    trades.high_edge = np.where(is_monitored, rules.knock_out_high, trades.high_edge)
