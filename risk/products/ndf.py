"""A non-deliverable forward: it fixes on `expiry` and pays the difference on `delivery`, in one currency."""

import numpy as np

from risk.codes import for_each
from risk.pricing.linear import CASH_SETTLED, DELIVERED, Exchange, Fixing
from risk.products.cash_settlement import read_settlement
from risk.products.contract import Product, Trades
from risk.products.expiry import fixing_at_expiry


def build(trades: Trades) -> None:
    strike, table, dated = trades.level("strike"), trades.table, trades.dated
    if dated is None:
        trades.price_with(DELIVERED, True, Exchange(asset=1.0, cash=-strike))
        return
    history, (in_base, carry_share) = dated.history, read_settlement(trades)
    is_pair, is_priced = for_each(dated.underlying, history.quotes.conventions.is_pair, bool), np.isfinite(trades.spot)
    table.refuse(is_priced & ~is_pair, "underlying", "an ndf needs a currency pair; book a commodity as a forward")
    fixing = fixing_at_expiry(trades, is_priced & is_pair & (dated.expiry < history.as_of))
    table.refuse(~(dated.expiry <= history.as_of) & ~np.isnan(fixing), "fixing", "is given before its date; clear it")
    fixed = ~np.isnan(fixing)
    trades.status[fixed] = "fixed"
    gain = fixing - strike
    trades.price_with(DELIVERED, fixed, Exchange(np.where(in_base, gain / fixing, 0.0), np.where(in_base, 0.0, gain)))
    trades.price_with(DELIVERED, ~fixed & (carry_share == 1), Exchange(asset=1.0, cash=-strike))
    trades.price_with(CASH_SETTLED, ~fixed & (carry_share != 1), Fixing(strike, carry_share, in_base))


PRODUCT = Product(
    "ndf",
    "forward",
    ("strike", "settlement_ccy", "fixing"),
    build,
    has_fixing=True,
    payoff="linear",
    settles_in_cash=True,
)
