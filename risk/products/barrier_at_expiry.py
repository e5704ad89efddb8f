"""A barrier that is monitored only at expiry. No path matters, so digitals replicate it exactly on the smile."""

from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Mask
from risk.kernel.maths import Number, exp
from risk.market.dates import years_between
from risk.pricing.models import Formula
from risk.pricing.payoffs import OWED, EuropeanPayoff, Owed, smile_european
from risk.pricing.slices import Slice
from risk.products.barrier_terms import SAME_TIME, Barriers
from risk.products.contract import Trades
from risk.products.splitting import FromColumn, TicketRows
from risk.tables.names import name_key

SPELLINGS = ("expiry", "atexpiry", "european")


class GapOption(NamedTuple):
    """`weight` times a gap option, which pays `asset` units and `cash` if spot ends beyond its strike."""

    asset: Number
    cash: Number
    strike: Number
    log_strike: Number
    sign: Number
    weight: Number
    discounted: Number  # the share of the time to delivery that passes before it is paid


def _value(market: Slice, terms: GapOption) -> Number:
    return (
        terms.weight * exp(terms.discounted * market.log_discount) * smile_european(market, EuropeanPayoff(*terms[:5]))
    )


GAP_OPTION = Formula("closed_form", _value, GapOption)


def split_at_expiry(tickets: TicketRows) -> None:
    """`monitoring: expiry` is a window that opens on the expiry day."""
    table = tickets.table
    codes, texts = table.codes("monitoring")
    if (rows := np.array([name_key(text) in SPELLINGS for text in texts], bool)[codes]).any():
        for column in ("window_start", "window_end"):
            other = rows & ~table.blank(column) & (table.dates(column) != table.dates("expiry"))
            table.refuse(other, column, "a barrier that is monitored at expiry has no window; clear the cell")
        tickets.add_leg("", rows, monitoring="", window_start=FromColumn("expiry"))


def is_monitored_at_expiry(trades: Trades, barriers: Barriers) -> Mask:
    return (barriers.start > 0) & (barriers.start >= trades.years - SAME_TIME)


def replicate(
    trades: Trades,
    which: Mask,
    barriers: Barriers,
    payoff: EuropeanPayoff,
    at_hit: Array,
    if_hit: Array,
    if_missed: Array,
) -> None:
    """Price the payoff, the cash paid at a hit, and the cash paid on delivery after a hit or a miss."""
    if not which.any():
        return
    low, high, sign, knocks_in = barriers.low, barriers.high, payoff.sign, barriers.knocks_in
    has_payoff = which & ((payoff.asset != 0) | (payoff.cash != 0))
    # A knock-out pays between two levels. A knock-in pays the rest.
    near = np.where(sign > 0, np.maximum(low, payoff.strike), np.minimum(high, payoff.strike))
    far = np.where(sign > 0, np.maximum(high, payoff.strike), np.minimum(low, payoff.strike))
    way = np.where(knocks_in, -1.0, 1.0)
    for level, weight in ((payoff.strike, 1.0 * knocks_in), (near, way), (far, -way)):
        gap = GapOption(payoff.asset, payoff.cash, level, np.log(level), sign, weight, 1.0)
        trades.price_with(GAP_OPTION, has_payoff & (weight != 0) & np.isfinite(gap.log_strike), gap)
    delivery = years_between(trades.dated.history.as_of, trades.dated.delivery) if trades.dated else trades.years
    for level, side in ((low, -1.0), (high, 1.0)):
        for amount, discounted in ((at_hit, trades.years / delivery), (if_hit - if_missed, 1.0)):
            gap = GapOption(0.0, 1.0, level, np.log(level), side, amount, discounted)
            trades.price_with(GAP_OPTION, which & (amount != 0) & np.isfinite(gap.log_strike), gap)
    trades.price_with(OWED, which & (if_missed != 0), Owed(0.0, 0.0, if_missed))
