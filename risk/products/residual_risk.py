"""Which trades bear FRTB's residual risk add-on (RRAO, MAR23), and on what notional."""

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Mask
from risk.products import has_trait, registry
from risk.products.contract import Product, ResidualRisk
from risk.products.splitting import LEG
from risk.statuses import KNOCKED_IN
from risk.tickets import NEVER_IN


def residual_risk_of(product: Product, *, early_exercise: bool) -> ResidualRisk:
    """The class that the product declares, or else `other` for any option that vanillas cannot replicate."""
    if product.residual_risk:
        return product.residual_risk
    is_vanilla = product.payoff == "vanilla" and not product.has_barriers
    return "none" if product.is_linear or (is_vanilla and not (early_exercise and product.exercises_early)) else "other"


def is_presumed(product: Product) -> bool:
    """Whether the product is charged only because it declares neither its payoff nor its residual risk."""
    return product.is_option and product.payoff == "other" and not (product.residual_risk or product.has_barriers)


def still_exotic(trades: pd.DataFrame) -> Mask:
    """The trades that have not yet become a vanilla, a known payment or nothing."""
    vanillas = [name for name, product in registry().items() if product.payoff == "vanilla"]
    is_knocked_in = (trades["status"] == KNOCKED_IN) & ~trades["product"].isin(vanillas)
    return ((trades["status"] == "live") | is_knocked_in).to_numpy()


def may_have_fixings(trades: pd.DataFrame) -> Mask:
    """The trades that may fix on many dates. Those may be counted from `trade_date`, which is then one of the terms."""
    others = [name for name, product in registry().items() if product.payoff == "other"]
    return has_trait(trades["product"], "is_average") | trades["product"].isin(others).to_numpy()


def gross_notionals(trades: pd.DataFrame, price: Array) -> Array:
    """In the quote currency: the units at today's `price`, or the payout where that is a fixed amount of cash.

    A product gives `notional_multiple` in `Trades.extra` if its notional is for each fixing, or if several legs
    share one. A kiko's is on its knock-out leg.
    """
    given = trades.reindex(columns=["payout", "cash", "notional_multiple", LEG])
    multiple = given["notional_multiple"].fillna(1.0).mask(given[LEG].astype("str").str.endswith(NEVER_IN), 0.0)
    unit = np.where(given["payout"] == "cash", given["cash"], price)
    return np.abs(trades["quantity"].to_numpy() * unit) * multiple.to_numpy()
