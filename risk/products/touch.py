"""A one-touch (the `_in` types) or no-touch (the `_out` types): a fixed payout that depends only on barriers."""

import numpy as np
import pandas as pd

from risk.pricing.payoffs import NO_STRIKE, EuropeanPayoff
from risk.products.barrier_at_expiry import split_at_expiry
from risk.products.barrier_legs import MODELS, Payments, price_barriers
from risk.products.barrier_terms import COLUMNS, read_barriers
from risk.products.contract import Product, Trades
from risk.products.digital import read_payout
from risk.statuses import TOUCHED

PAY_AT = ("expiry", "hit")


def build(trades: Trades) -> None:
    table, barriers = trades.table, read_barriers(trades)
    asset, cash = read_payout(trades)
    early, one_touch = table.choice("pay_at", {"expiry": False, "hit": True}, False), barriers.knocks_in
    table.refuse(
        early & ~one_touch & (barriers.kind >= 0),
        "pay_at",
        "an _out touch pays at expiry if there is no hit; for a one-touch write an _in barrier_type",
    )
    table.refuse(np.nan_to_num(table.numbers("rebate")) != 0, "rebate", "a touch has none; give its payout under cash")
    strike, late = NO_STRIKE * trades.spot, cash * ~early
    payoff = EuropeanPayoff(asset * ~early, np.zeros(len(trades)), strike, np.log(strike), np.ones(len(trades)))
    payments = Payments((asset + cash) * early, early & (asset > 0), late * one_touch, late * ~one_touch)
    touched = price_barriers(trades, barriers, payoff, payments, is_vanilla=False)
    if not trades.has_expired:
        trades.status[touched] = TOUCHED
    trades.extra["pay_at"] = pd.Categorical.from_codes(1 * early, PAY_AT)


PRODUCT = Product(
    "touch",
    "option",
    ("payout", "cash", "pay_at", *COLUMNS),
    build,
    MODELS,
    converts_notional=False,
    payoff="touch",
    settles_in_cash=True,
    split=split_at_expiry,
)
