"""An outright forward: the purchase of the underlying at `strike` on `delivery`."""

from risk.pricing.linear import DELIVERED, Exchange
from risk.products.contract import Product, Trades


def build(trades: Trades) -> None:
    trades.price_with(DELIVERED, True, Exchange(asset=1.0, cash=-trades.level("strike")))


PRODUCT = Product("forward", "forward", ("strike",), build, payoff="linear")
