"""A risk reversal: a bought call at `call_strike` and a sold put at `put_strike`. To sell it is to sell the call."""

from functools import partial

from risk.products import strangle
from risk.products.contract import Product

PRODUCT = Product("risk_reversal", "option", strangle.COLUMNS, split=partial(strangle.split, put_weight=-1.0))
