"""A futures contract. Without a `strike` it has been margined up to today's price, and is worth nothing today."""

import numpy as np

from risk.pricing.linear import MARGINED, Exchange
from risk.products.contract import Product, Trades


def build(trades: Trades) -> None:
    traded = trades.level("strike", needed=False)
    trades.table.refuse(
        (traded == 0) & bool(trades.dated) & ~np.asarray(trades.accepted),
        "strike",
        "0 may stand for no price; clear the cell or, if it is right, name the trade under `accept` in the config",
    )
    trades.price_with(MARGINED, True, Exchange(asset=1.0, cash=-np.where(np.isnan(traded), trades.forward, traded)))


PRODUCT = Product("future", "forward", ("strike",), build, is_margined=True, payoff="linear", settles_in_cash=True)
