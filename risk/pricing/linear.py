"""Forwards, futures and NDFs: payments that are linear in the price. Values are in the quote currency."""

from typing import NamedTuple

from risk.kernel.maths import Number, exp_in_range
from risk.pricing.models import Formula
from risk.pricing.slices import Slice


class Exchange(NamedTuple):
    """The amounts that change hands at delivery."""

    asset: Number  # units of the underlying received
    cash: Number  # quote currency received


class Fixing(NamedTuple):
    """The terms of an NDF."""

    strike: Number
    carry_share: Number  # the part of the carry to delivery that has accrued at the fixing's own spot date
    settles_in_base: Number


def delivered(market: Slice, terms: Exchange) -> Number:
    """A deliverable forward or a cash flow: the exchange at the forward price, discounted."""
    return market.discount * (terms.asset * market.forward + terms.cash)


def margined(market: Slice, terms: Exchange) -> Number:
    """A future. Gains are paid daily, so nothing is discounted. Convexity from rates is left out."""
    return terms.asset * market.forward + terms.cash


def cash_settled(market: Slice, terms: Fixing) -> Number:
    """An NDF: fixing less strike, paid at delivery in the quote currency, or in the base currency at the fixing."""
    early = exp_in_range((terms.carry_share - 1.0) * (market.log_forward - market.log_spot))
    conversion = 1.0 + terms.settles_in_base * (1.0 / early - 1.0)
    return market.discount * (market.forward * early - terms.strike) * conversion


DELIVERED = Formula("closed_form", delivered, Exchange)
MARGINED = Formula("closed_form", margined, Exchange)
CASH_SETTLED = Formula("closed_form", cash_settled, Fixing)
