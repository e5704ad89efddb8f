"""Risk from another system. `notional` is the P&L, in the reporting currency, of a rise in one risk factor.

The rise is a basis point of a rate, a vol point, or 1% of a price. The row is worth nothing today, and is linear.
"""

from typing import NamedTuple

import numpy as np

from risk.kernel.maths import Number
from risk.market.factors import factor
from risk.pricing.models import Formula
from risk.pricing.slices import Slice
from risk.products.contract import Product, Trades


class LinearTerms(NamedTuple):
    """A factor's level today, and the P&L per unit of its change, by where the slice holds it."""

    level: Number
    by_spot: Number
    by_rate: Number  # or by a risk reversal or butterfly
    by_vol: Number
    per_level: Number  # 1 / level if the pair's base is the reporting currency, so that converting does not bend it


def linear(market: Slice, terms: LinearTerms) -> Number:
    move = market.spot - terms.level
    in_spot = terms.by_spot * move * (1.0 + terms.per_level * move)
    return (
        in_spot + terms.by_rate * (-market.log_discount - terms.level) + terms.by_vol * (market.total_vol - terms.level)
    )


IMPORTED = Formula("imported", linear, LinearTerms)


def build(trades: Trades) -> None:
    table, dated = trades.table, trades.dated
    if dated is None:
        return trades.refuse_product("a sensitivity has no price; book it in the positions")
    assert dated.risk_factor is not None
    market, terms = dated.history.today, LinearTerms(*np.zeros((5, len(trades))))
    for name in np.unique(dated.risk_factor[dated.is_bound]).tolist():
        these, quoted = (dated.risk_factor == name) & dated.is_bound, factor(name)
        slope = 1 / quoted.rules.sensitivity.size
        if quoted.is_price:
            spot, currency = trades.spot[these], market.layout.conventions.quote_currency(quoted.subject)
            table.take(these).refuse(
                spot == 0, "underlying", "is at zero, so 1% of it is no move; book a future instead"
            )
            terms.level[these] = spot
            terms.by_spot[these] = slope / np.abs(spot) / market.todays_rate(currency, market.layout.currency)
            terms.per_level[these] = (quoted.currencies[:1] == [market.layout.currency]) / spot
        else:
            terms.level[these] = market.levels[name]
            (terms.by_vol if quoted.is_atm_vol else terms.by_rate)[these] = slope
    trades.price_with(IMPORTED, True, terms)


PRODUCT = Product("sensitivity", "factor", (), build, converts_notional=False, is_margined=True, settles_in_cash=True)
