"""Options that have expired but not yet settled: each is the forward or the cash that it has become."""

import numpy as np

from risk.kernel.arrays import Array, Mask
from risk.market.dates import as_days
from risk.pricing.linear import DELIVERED, Exchange
from risk.pricing.payoffs import ROUNDING
from risk.products.contract import Dated, Trades

SETTLING = "settling"


def closes_around_expiry(dated: Dated) -> tuple[Array, Array, Array]:
    """Each trade's last close up to its expiry, its first from then on, and its latest; NaN where there is none."""
    before, after, latest = np.full((3, len(dated.expiry)), np.nan)
    for name in np.unique(dated.closes[dated.is_bound]).tolist():
        rows, closes = dated.is_bound & (dated.closes == name), dated.history.quoted_closes(name)
        days, prices = as_days(closes.index), np.append(closes.to_numpy(), np.nan)
        before[rows] = prices[np.searchsorted(days, dated.expiry[rows], "right") - 1]
        after[rows], latest[rows] = prices[np.searchsorted(days, dated.expiry[rows])], prices[len(days) - 1]
    return before, after, latest


def ended_in_the_money(trades: Trades, strike: Array, sign: Array, needed: Mask | bool = True) -> Mask:
    """Whether each option expired in the money, by its `fixing` or else that day's close. At the strike it did not.

    If that day has no close, those on either side of it must agree.
    """
    assert trades.dated
    fixing, (before, after, _) = trades.level("fixing", needed=False), closes_around_expiry(trades.dated)
    first, second = (sign * (np.where(np.isnan(fixing), close, fixing) - strike) for close in (before, after))
    paid, least = trades.dated.exercised, ROUNDING * np.abs(strike)
    unclear = np.isnan(first + second) | ((first > least) != (second > least))
    expiry = trades.dated.expiry
    trades.check_expiry_closes(np.isnan(fixing) & needed & ~paid & trades.dated.is_bound)
    trades.table.refuse(
        unclear & needed & ~paid & trades.dated.is_bound & ~np.isnan(strike + sign),
        "fixing",
        lambda row: f"the option expired on {expiry[row]}, and the market has no close that day; give the price here",
    )
    return paid | (first > least)


def fixing_at_expiry(trades: Trades, needed: Mask) -> Array:
    """Each trade's `fixing`, or else the close of its expiry day. No other day's close can stand in for it."""
    assert trades.dated
    dated, fixing = trades.dated, trades.level("fixing", needed=False)
    looked_up = needed & np.isnan(fixing) & dated.is_bound
    for name in np.unique(dated.closes[looked_up]).tolist():
        these = looked_up & (dated.closes == name)
        fixing[these] = dated.history.quoted_closes(name).reindex(dated.expiry[these]).to_numpy()
    trades.check_expiry_closes(looked_up)
    trades.table.refuse(
        looked_up & np.isnan(fixing),
        "fixing",
        lambda row: f"the trade fixed on {dated.expiry[row]}, and the market has no close that day; give it here",
    )
    return fixing


def settle(trades: Trades, asset: Array, cash: Array) -> None:
    """Value expired options as what a unit is owed on delivery: `asset` units, and `cash` in the quote currency."""
    assert trades.dated
    if (stopped := trades.dated.has_stopped_trading & (asset != 0)).any():  # so its last price is final
        latest = closes_around_expiry(trades.dated)[2]
        trades.table.refuse(stopped & np.isnan(latest), "contract", "has no last price in the market; add it")
        asset, cash = np.where(stopped, 0.0, asset), np.where(stopped, cash + asset * latest, cash)
    is_owed = (asset != 0) | (cash != 0)
    trades.status = np.where(is_owed, SETTLING, "expired").astype(object)
    trades.price_with(DELIVERED, is_owed, Exchange(asset, cash))
    trades.extra |= {"asset_due": asset + 0.0, "cash_due": cash + 0.0}


def settle_vanillas(trades: Trades, strike: Array, sign: Array) -> None:
    units = sign * ended_in_the_money(trades, strike, sign)
    settle(trades, units, -units * strike)
