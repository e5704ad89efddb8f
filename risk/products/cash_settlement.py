"""What NDFs and cash-settled options share: the currency that they pay in, and the date of the rate that fixes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Mask
from risk.market.dates import years_between
from risk.products.contract import Dated, Trades


class Settlement(NamedTuple):
    in_base: Mask
    carry_share: Array  # of the carry to delivery, the share that accrues by the fixing's spot date


def read_settlement(trades: Trades, which: Mask | bool = True) -> Settlement:
    """Read `settlement_ccy`. Blank is USD if the pair has it, and else the base currency."""
    assert trades.dated
    table, dated, conventions = trades.table, trades.dated, trades.dated.history.quotes.conventions
    given = table.text("settlement_ccy").str.upper().mask(table.blank("settlement_ccy"), "").to_numpy()
    in_base, carry_share = np.zeros(len(trades), bool), np.ones(len(trades))
    currency, bound = np.full(len(trades), None), which & np.isfinite(trades.spot)
    for name in np.unique(dated.underlying[bound]).tolist():
        these, quote = (dated.underlying == name) & bound, conventions.quote_currency(name)
        allowed = [name[:3], quote] if conventions.is_pair(name) else [quote]
        foreign = these & ~np.isin(given, ["", *allowed])
        table.refuse(foreign, "settlement_ccy", f"must be {' or '.join(allowed)}; a third currency is not supported")
        if conventions.is_pair(name):
            in_base[these] = (given[these] == name[:3]) | (given[these] == "") & (quote != "USD")
            carry_share[these] = _carry_share(dated, name, these)
        currency[these] = np.where(in_base[these], name[:3], quote)
    trades.extra["settlement_ccy"] = pd.array(currency, "str")
    return Settlement(in_base, carry_share)


def _carry_share(dated: Dated, pair: str, these: Mask) -> Array:
    """The years from today's spot date to the fixing's, over those to delivery; 1 if `expiry` is blank."""
    calendars, expiry, delivery = dated.history.layout.calendars, dated.expiry[these], dated.delivery[these]
    spot = calendars.spot(pair, dated.history.as_of)
    settles = np.where(np.isnat(expiry), delivery, calendars.spot(pair, np.where(np.isnat(expiry), delivery, expiry)))
    whole = years_between(spot, delivery)
    return np.divide(years_between(spot, settles), whole, out=np.ones(len(whole)), where=whole != 0)
