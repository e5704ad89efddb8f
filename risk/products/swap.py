"""A commodity swap: each month, the average price against `strike`. With a second price, a spread's average.

An average is linear, so a month is one leg for each contract that it reads, weighted by that contract's share of days.
"""

import numpy as np

from risk.market.dates import month_end
from risk.market.kinds import Kind
from risk.pricing.linear import DELIVERED, Exchange
from risk.products.averaging import by_contract, by_month, no_later_than, past_fixings, read_window
from risk.products.commodity_terms import SPREAD_COLUMNS, is_spread, read_sides, unit_cells
from risk.products.contract import Product, Trades
from risk.products.splitting import TicketRows


def split(tickets: TicketRows) -> None:
    table, spreads = tickets.table, is_spread(tickets.table)
    sides, strike = read_sides(tickets, spreads), table.numbers("strike")
    first, last = read_window(table, np.ones(len(table), bool))
    months, paid = by_month(tickets, sides[0].commodity, first, last)
    # Each side fixes on its own exchange's days, which may go on after the first side's last.
    ends = np.minimum(np.minimum(month_end(months.last), last[months.of]), paid)
    units = unit_cells(table, spreads)
    for side, sign, label in zip(sides, (1.0, -1.0), ("", " less"), strict=True):
        runs = by_contract(tickets, side.commodity, side.contract, months._replace(last=ends))
        rows = months.of[runs.of]
        month = months.first[runs.of].astype("datetime64[M]").astype(str)
        tickets.add_leg(
            np.strings.add(np.strings.add(month, f"{label} on "), runs.contract),
            rows,
            weight=sign * side.weight[rows] * runs.share,
            underlying=side.commodity[rows],
            contract=runs.contract,
            strike=(strike / side.weight)[rows] if sign > 0 else 0.0,
            window_start=runs.first,
            window_end=runs.last,
            expiry=runs.last,
            delivery=paid[runs.of],
            **{name: cells[rows] for name, cells in units.items()},
            **no_later_than(table, rows, runs.last),
        )


def build(trades: Trades) -> None:
    """Price legs, each on one contract. Today's close is a fixing, so it no longer moves."""
    table, dated = trades.table, trades.dated
    if dated is None:
        return trades.refuse_product("a swap needs a calendar and a curve; book it in the positions")
    as_of, first, last = dated.history.as_of, table.dates("window_start"), dated.expiry
    fixed, open_share = np.zeros(len(trades)), np.zeros(len(trades))
    sound = dated.is_bound & ~table.refused
    for name in np.unique(dated.closes[sound]).tolist():
        rows = np.flatnonzero((dated.closes == name) & sound)
        layout, commodity = dated.history.layout, str(dated.underlying[rows[0]])
        calendar, month = layout.calendars.business_days(commodity), layout.contract_of(Kind.COMMODITY.factor(name))
        opens, stops = first[rows], last[rows] + 1
        count, ahead = (
            np.busday_count(np.clip(day, opens, stops), stops, busdaycal=calendar) for day in (opens, as_of + 1)
        )
        fixes_today = (opens <= as_of) & (as_of < stops) & np.is_busday(as_of, busdaycal=calendar)
        known = past_fixings(trades, rows, f"{commodity}.{month}".rstrip("."), opens, last[rows]) + np.where(
            fixes_today, trades.spot[rows], 0.0
        )
        fixed[rows], open_share[rows] = known / count, ahead / count
    # A spread's strike is no price level, and a contract that has stopped trading has no price to hold one against.
    trades.accepted = trades.accepted | is_spread(table) | dated.has_stopped_trading
    trades.is_normal = np.ones(len(trades), bool)
    trades.price_with(DELIVERED, True, Exchange(asset=open_share, cash=fixed - trades.level("strike")))
    trades.status[open_share == 0] = "fixed"
    average = np.divide(fixed, 1 - open_share, out=np.full(len(trades), np.nan), where=open_share < 1)
    trades.extra |= {"fixed_share": 1 - open_share, "average_so_far": average}


COLUMNS = ("strike", "window_start", "window_end", "roll_days", *SPREAD_COLUMNS)
PRODUCT = Product("swap", "forward", COLUMNS, build, payoff="average", settles_in_cash=True, split=split)
