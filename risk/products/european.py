"""A call or put, exercised at expiry. With a `settlement_ccy` it pays its gain in cash.

It is priced by Black-Scholes (Garman-Kohlhagen for FX, Black-76 for a commodity), or by Bachelier on normal vols.
"""

import numpy as np

from risk.kernel.arrays import Array, Mask
from risk.pricing.cash_settled import FLAT_PAID_LATE, SMILE_PAID_LATE, PaidLate
from risk.pricing.vanilla import FLAT_VANILLA, NORMAL_VANILLA, SMILE_VANILLA, Vanilla
from risk.products.cash_settlement import read_settlement
from risk.products.contract import Product, Trades
from risk.products.expiry import ended_in_the_money, fixing_at_expiry, settle, settle_vanillas


def build(trades: Trades, *, always_in_cash: bool = False) -> None:
    strike, sign = trades.level("strike"), trades.sign()
    in_cash = (~trades.table.blank("settlement_ccy") | always_in_cash) & bool(trades.dated)
    if in_cash.any():
        _build_with_cash_settled(trades, strike, sign, in_cash)
    elif trades.has_expired:
        settle_vanillas(trades, strike, sign)
    else:
        price_vanillas(trades, True, strike, sign)


def _build_with_cash_settled(trades: Trades, strike: Array, sign: Array, in_cash: Mask) -> None:
    """Build Europeans of which some settle in cash. Paid on the fixing's spot date, they are worth the same."""
    in_base, carry_share = read_settlement(trades, in_cash)
    if trades.has_expired:
        units = sign * ended_in_the_money(trades, strike, sign)
        fixing = fixing_at_expiry(trades, in_cash & (units != 0))
        gain = np.where(units != 0, np.maximum(sign * (fixing - strike), 0.0), 0.0)
        asset = np.where(in_cash, np.where(in_base & (gain > 0), gain / fixing, 0.0), units)
        settle(trades, asset, np.where(in_cash, gain * ~in_base, -units * strike))
        return
    is_late, terms = carry_share != 1, PaidLate(strike, np.log(strike), sign, carry_share, in_base)
    price_vanillas(trades, ~is_late, strike, sign)
    trades.price_with(SMILE_PAID_LATE, is_late & trades.has_smile, terms)
    trades.price_with(FLAT_PAID_LATE, is_late & ~trades.has_smile, terms)
    mark_expiry_kink(trades, is_late, strike * (trades.forward / trades.spot) ** (1 - carry_share))


def price_vanillas(trades: Trades, which: Mask | bool, strike: Array, sign: Array) -> None:
    """Price these trades as European options. Other products use it too, as for a knock-in that has been touched."""
    terms = Vanilla(strike, np.log(np.where(trades.is_normal, 1.0, strike)), sign)
    trades.price_with(NORMAL_VANILLA, which & trades.is_normal, terms)
    trades.price_with(SMILE_VANILLA, which & trades.has_smile, terms)
    trades.price_with(FLAT_VANILLA, which & ~trades.is_normal & ~trades.has_smile, terms)
    mark_expiry_kink(trades, which, strike)


def mark_expiry_kink(trades: Trades, which: Mask | bool, strike: Array) -> None:
    """Mark the spot at which the value bends or jumps on the expiry day, so that no finite difference crosses it."""
    kinked = which & (trades.total_vol == 0)
    level = np.where(trades.is_normal, strike, strike * trades.spot / trades.forward)
    above = strike >= trades.forward
    trades.high_edge = np.where(kinked & above, np.minimum(level, trades.high_edge), trades.high_edge)
    trades.low_edge = np.where(kinked & ~above, np.maximum(level, trades.low_edge), trades.low_edge)


PRODUCT = Product(
    "european",
    "option",
    ("strike", "call_put", "fixing", "settlement_ccy"),
    build,
    takes_normal_vols=True,
    payoff="vanilla",
)
