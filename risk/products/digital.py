"""A digital (binary) option: a fixed payout if spot ends beyond the strike, with or without barriers."""

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.pricing.payoffs import EuropeanPayoff
from risk.products.barrier_at_expiry import split_at_expiry
from risk.products.barrier_legs import MODELS, price_barriers, read_rebate
from risk.products.barrier_terms import COLUMNS, read_barriers
from risk.products.contract import Product, Trades

PAYOUTS = ("cash", "asset")
PAYOUT_SPELLINGS = {"cash": 0, "quote": 0, "domestic": 0, "asset": 1, "base": 1, "foreign": 1}
LARGEST_CASH, LARGEST_COUNT = 100.0, 1000.0  # times spot, and units: above both, one amount was typed twice


def build(trades: Trades) -> None:
    strike, barriers = trades.level("strike"), read_barriers(trades, optional=True)
    asset, cash = read_payout(trades)
    payoff = EuropeanPayoff(asset, cash, strike, np.log(strike), trades.sign())
    early = trades.table.choice("pay_at", {"expiry": False, "hit": True}, False)
    trades.table.refuse(early, "pay_at", "a digital pays at expiry; for a payout at the hit, book a touch")
    rebate = read_rebate(trades, barriers, np.maximum(trades.spot, cash))
    price_barriers(trades, barriers, payoff, rebate, is_vanilla=False)


def read_payout(trades: Trades) -> tuple[Array, Array]:
    """What each unit of notional pays: units of the underlying, and quote currency. `notional_ccy` may say which."""
    table, dated = trades.table, trades.dated
    chosen, cash = table.choice("payout", PAYOUT_SPELLINGS, -1), table.numbers("cash")
    in_quote = dated.in_quote_currency if dated else np.zeros(len(trades), bool)
    in_base = ~in_quote & ~table.blank("notional_ccy") & bool(dated)
    in_asset, has_amount = (chosen == 1) | (chosen < 0) & in_base & np.isnan(cash), np.nan_to_num(cash) != 0
    table.refuse(~in_asset & (cash <= 0), "cash", "must be above zero; for a sale use buy_sell or the notional's sign")
    table.refuse(in_asset & has_amount & (cash != 1), "cash", "an asset payout is one unit; clear the cell")
    table.refuse(in_asset & in_quote, "notional_ccy", "an asset payout is in the base currency; correct one of them")
    table.refuse(in_quote & has_amount & (cash != 1), "cash", "the notional is the payout here; clear the cell")
    table.refuse(
        ~in_asset & in_base & np.isnan(cash),
        "cash",
        "is missing; give the quote currency paid per unit of notional, or make notional_ccy the quote currency",
    )
    table.refuse(
        (cash > LARGEST_CASH * trades.spot) & (np.abs(trades.quantity) > LARGEST_COUNT) & ~np.asarray(trades.accepted),
        "cash",
        "is paid per unit of notional, and both look like the whole payout; clear this cell",
    )
    cash = np.where(in_asset, 0.0, np.where(np.isnan(cash), 1.0, cash))
    trades.extra |= {"payout": pd.Categorical.from_codes(1 * in_asset, PAYOUTS), "cash": cash}
    return 1.0 * in_asset, cash


PRODUCT = Product(
    "digital",
    "option",
    ("strike", "call_put", "fixing", "payout", "cash", "pay_at", *COLUMNS),
    build,
    MODELS,
    converts_notional=False,
    payoff="digital",
    settles_in_cash=True,
    split=split_at_expiry,
)
