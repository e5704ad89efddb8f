"""An American call or put, which may be exercised on any day up to expiry."""

import numpy as np

from risk.market.dates import years_between
from risk.pricing.american.premium import AMERICAN, NORMAL_AMERICAN
from risk.products.contract import Product, Trades
from risk.products.european import mark_expiry_kink
from risk.products.expiry import settle_vanillas

WIDEST_TOTAL_VOL = 3.0


def build(trades: Trades) -> None:
    strike, dated = trades.level("strike"), trades.dated
    if trades.has_expired:
        settle_vanillas(trades, strike, trades.sign())
        return
    delivery, lag = trades.years, np.zeros(len(trades))
    if dated:
        layout = dated.history.layout
        delivery, lag = years_between(layout.as_of, dated.delivery), years_between(dated.expiry, dated.delivery)
        for pair in filter(layout.conventions.is_pair, np.unique(dated.underlying[np.isfinite(trades.spot)]).tolist()):
            lag[dated.underlying == pair] = layout.spot_years(pair)
    too_wide = f"vol x sqrt(years) is over {WIDEST_TOTAL_VOL:g}, the limit for an american; check the vol"
    trades.table.refuse(~trades.is_normal & (trades.total_vol > WIDEST_TOTAL_VOL), "product", too_wide)
    terms = {"strike": strike, "sign": trades.sign(), "lag": lag, "delivery": delivery}
    trades.price_with(AMERICAN, ~trades.is_normal, terms)
    trades.price_with(NORMAL_AMERICAN, trades.is_normal, terms)
    mark_expiry_kink(trades, True, strike)


PRODUCT = Product(
    "american",
    "option",
    ("strike", "call_put", "fixing"),
    build,
    takes_normal_vols=True,
    payoff="vanilla",
    exercises_early=True,
)
