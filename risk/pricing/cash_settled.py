"""A call or put that is settled in cash later than the spot date of its fixing. Values are in the quote currency."""

from collections.abc import Callable
from typing import NamedTuple

from risk.kernel.maths import Number, exp_in_range
from risk.pricing.black_scholes import flat_vanilla, smile_vanilla
from risk.pricing.models import Formula
from risk.pricing.slices import Slice


class PaidLate(NamedTuple):
    """The terms of a call or put that is paid after its fixing's spot date."""

    strike: Number
    log_strike: Number
    sign: Number
    carry_share: Number  # the part of the carry to delivery that has accrued at the fixing's own spot date
    settles_in_base: Number


def _value(market: Slice, terms: PaidLate, vanilla: Callable[..., Number]) -> Number:
    """The fixing is `early` times the forward to delivery, so this is `early` options struck at strike / `early`.

    A payment in the base currency is converted at the fixing and then earns the carry, which cancels that factor.
    """
    log_early = (terms.carry_share - 1.0) * (market.log_forward - market.log_spot)
    early = exp_in_range(log_early)
    on_forward = vanilla(market, terms.strike / early, terms.log_strike - log_early, terms.sign)
    return market.discount * on_forward * (early + terms.settles_in_base * (1.0 - early))


def at_atm_vol(market: Slice, terms: PaidLate) -> Number:
    return _value(market, terms, flat_vanilla)


def on_the_smile(market: Slice, terms: PaidLate) -> Number:
    return _value(market, terms, smile_vanilla)


FLAT_PAID_LATE = Formula("closed_form", at_atm_vol, PaidLate)
SMILE_PAID_LATE = Formula("closed_form", on_the_smile, PaidLate)
