"""The open fixings of a TARF or an accumulator, and what happens at each.

A value is in the quote currency, for one unit at each fixing. A trade's expiry is its last fixing, or later if only
guaranteed fixings are left. A fixing whose time is zero, or which a scenario rolls past, fixes at that scenario's spot.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from risk.kernel.maths import Number, maximum, where
from risk.pricing.monte_carlo.settings import TARGET_ERROR

FINAL_PAYMENTS = {"none": 0.0, "exact": 1.0, "full": 2.0}


class Rules(NamedTuple):
    """A trade's terms that hold at all of its fixings. Levels are prices, and flags are ones and zeros."""

    sign: Number = 1.0  # +1 gains above the strike, -1 below it
    leverage: Number = 1.0  # multiplies losses
    knock_in: Number = np.nan  # a fixing loses only beyond it; NaN if there is none
    pivot: Number = np.inf  # above it the trade takes the other side, at the second strike
    second_knock_in: Number = np.nan  # above the pivot
    is_inverted: Number = 0.0  # points are 1 / strike - 1 / price, paid in the base currency on a unit of the quote
    target: Number = np.inf  # what is left of it; above zero
    counts_gains: Number = 0.0  # the target is a number of gaining fixings, not points; `exact` then pays in full
    final_payment: Number = FINAL_PAYMENTS["full"]
    knock_out_low: Number = 0.0  # the fixing that knocks out pays nothing
    knock_out_high: Number = np.inf
    is_continuous: Number = 0.0  # the knock-out is monitored from now on, not only at fixings
    guaranteed: Number = 0.0  # the first so many open fixings are paid even after a knock-out; not with a target
    is_cash: Number = 0.0  # only the difference is paid; otherwise both currencies are delivered
    is_cash_in_base: Number = 0.0


def redemption_terms(
    fixing_times: Sequence[ArrayLike],
    payment_times: Sequence[ArrayLike],
    strikes: Sequence[ArrayLike],
    second_strikes: Sequence[ArrayLike] | None = None,
    value_times: Sequence[ArrayLike] | None = None,
    **others: ArrayLike,
) -> dict[str, NDArray[Any]]:
    """The routines' terms. Each sequence has an entry for each trade, which has at least one open fixing.

    Times are years from the as-of date, in order; `value_times` are the fixings' spot dates, by default their
    payments. A trade's strikes are one number, or one for each fixing. `others` are
    fields of `Rules`, and the simulation's `paths`, `seed` and `target_error`: one for all trades or one for each.
    So is `units`, by which a value is multiplied, and `delivery_time`, the trade's own: by default its last payment.
    """
    defaults = {**Rules()._asdict(), "units": 1.0, "paths": 0, "seed": 0, "target_error": TARGET_ERROR}
    defaults["delivery_time"] = [np.max(times, initial=0.0) for times in payment_times]
    if unknown := others.keys() - defaults.keys():
        raise TypeError(f"unknown terms: {sorted(unknown)}")
    count = len(fixing_times)
    terms = {name: np.full(count, given, float) for name, given in (defaults | others).items()}
    if (np.isfinite(terms["target"]) & ((terms["is_continuous"] > 0) | (terms["guaranteed"] > 0))).any():
        raise ValueError("a trade with a target can have neither a continuous knock-out nor guaranteed fixings")
    by_fixing = {"fixing_times": fixing_times, "payment_times": payment_times, "strikes": strikes}
    by_fixing["second_strikes"] = strikes if second_strikes is None else second_strikes
    by_fixing["value_times"] = payment_times if value_times is None else value_times
    for name, column in by_fixing.items():
        rows = (np.full(np.shape(times), own, float) for times, own in zip(fixing_times, column, strict=True))
        terms[name] = np.fromiter(rows, object, count)
    return terms


def rules_of(terms: Mapping[str, NDArray[Any]], trade: int) -> Rules:
    return Rules._make(float(terms[name][trade]) for name in Rules._fields)


class Outcome(NamedTuple):
    """What one fixing pays, and what it leaves of the target."""

    paid: Number  # in the quote currency
    left: Number  # of the target
    redeems: Any
    in_base: Number  # the part of `paid` that is the base currency or the commodity, valued at the fixing


def settle(price: Number, strike: Number, second_strike: Number, left: Number, rules: Rules) -> Outcome:
    """One fixing of a live trade, with `left` of its target to go. Losses do not add to what is left."""
    is_upper, is_inverted, counts = price > rules.pivot, rules.is_inverted > 0.0, rules.counts_gains > 0.0
    side, strike = where(is_upper, -rules.sign, rules.sign), where(is_upper, second_strike, strike)
    points = side * (price - strike) / where(is_inverted, price * strike, 1.0)
    is_spared = side * (price - where(is_upper, rules.second_knock_in, rules.knock_in)) >= 0.0
    gain, loss = maximum(points, 0.0), where(is_spared, 0.0, rules.leverage * maximum(-points, 0.0))
    used = where(counts & (gain > 0.0), 1.0, gain)
    redeems = (gain > 0.0) & (used >= left)
    is_full = counts | (rules.final_payment > FINAL_PAYMENTS["exact"])
    last = where(rules.final_payment > FINAL_PAYMENTS["none"], where(is_full, gain, left), 0.0)
    paid = (where(redeems, last, gain) - loss) * where(is_inverted, price, 1.0)
    gap = price - strike
    delivered = paid * price / where(gap * gap > 0.0, gap, 1.0)
    in_base = where(rules.is_cash > 0.0, rules.is_cash_in_base * paid, delivered)
    return Outcome(paid, maximum(left - used, 0.0), redeems, in_base)


def is_inside(price: Number, rules: Rules) -> Any:
    """Whether this price leaves the trade short of its knock-out."""
    return (price > rules.knock_out_low) & (price < rules.knock_out_high)
