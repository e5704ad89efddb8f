"""The columns of TARFs and accumulators that say what each fixing pays and when the trade ends."""

from dataclasses import dataclass

import numpy as np

from risk.kernel.arrays import Array, Indices, Mask
from risk.pricing.target_redemption.terms import FINAL_PAYMENTS, Rules
from risk.products.barrier_terms import KIND_SPELLINGS
from risk.products.contract import CALL_PUT
from risk.products.fixing_schedule import MOST_FIXINGS, listed_numbers, with_width
from risk.products.simulation import whole_numbers
from risk.tables import Table

POINTS, CASH, COUNT = range(3)
TARGET_TYPES = {"points": POINTS, "cash": CASH, "amount": CASH, "count": COUNT}
KNOCK_OUTS = {"fixings": False, "fixing": False, "continuous": True}
UP_OUT, DOWN_OUT = KIND_SPELLINGS["up_out"], KIND_SPELLINGS["down_out"]
MOST_LEVERAGE = 20.0


@dataclass(frozen=True)
class DealTerms:
    """A TARF's or accumulator's terms as dealt. The target and guaranteed fixings count from the first fixing."""

    rules: Rules  # of arrays; the target is in points or a count
    strikes: Array  # trades x fixings
    upper_strike: Array
    target_unit: Array  # what one point, or one gaining fixing, is in the unit of the `target` column

    @property
    def has_target(self) -> Mask:
        return np.isfinite(self.rules.target)

    @property
    def has_barrier(self) -> Mask:
        return np.asarray((self.rules.knock_out_low > 0) | np.isfinite(self.rules.knock_out_high))

    @property
    def upper_strikes(self) -> Array:
        return np.where(np.isnan(self.upper_strike)[:, None], self.strikes, self.upper_strike[:, None])


def read_deal(table: Table, count: Indices, notional: Array, in_quote_currency: Mask) -> DealTerms:
    """Read and check the terms. `count` has each trade's fixings, and `notional` its unsigned amount for each."""
    strikes, is_inverted = _strikes(table, count), table.flags("inverted") == 1
    sign, leverage = table.choice("call_put", CALL_PUT, np.nan), table.numbers("leverage")
    unfit = f"must be from 0 to {MOST_LEVERAGE:g}; write 2 if losses count double"
    table.refuse((leverage < 0) | (leverage > MOST_LEVERAGE), "leverage", unfit)
    knock_in, pivot, upper, upper_knock_in = (
        _optional(table, column) for column in ("knock_in", "pivot", "upper_strike", "upper_knock_in")
    )
    has_pivot = ~np.isnan(pivot)
    table.refuse(np.isnan(sign) & ~has_pivot, "call_put", "is missing; write call to buy at the strike, or put to sell")
    table.refuse(has_pivot & (sign < 0), "call_put", "a pivot TARF buys below the pivot; write call or nothing")
    sign = np.where(has_pivot, 1.0, sign)
    table.refuse(has_pivot & np.isnan(upper), "upper_strike", "is missing; give the strike above the pivot")
    for column, level in (("upper_strike", upper), ("upper_knock_in", upper_knock_in)):
        table.refuse(~has_pivot & ~np.isnan(level), column, "needs a pivot; give it, or clear this cell")
    outside = (strikes > pivot[:, None]).any(axis=1) | (pivot > upper)
    table.refuse(outside, "pivot", "must lie from strike to upper_strike; correct one of them")
    gaining = "is on the side of the strike where the trade gains; a knock-in is on the losing side, so correct it"
    table.refuse((sign[:, None] * (knock_in[:, None] - strikes) > 0).all(axis=1), "knock_in", gaining)
    table.refuse(upper_knock_in < upper, "upper_knock_in", gaining)

    varies = has_pivot | (strikes != strikes[:, :1]).any(axis=1) & ~np.isnan(strikes[:, 0])
    table.refuse(
        varies & (in_quote_currency != is_inverted) & ~np.isnan(notional),
        "notional_ccy",
        "with several strikes the notional must be in the base currency, or in the quote currency if inverted",
    )
    units = notional * strikes[:, 0] ** (is_inverted.astype(float) - in_quote_currency)
    target, target_type, final_payment = _target(table)
    unsized = (target_type == CASH) & np.isnan(notional)
    table.refuse(unsized, "target_type", "a cash target needs a notional; divide the target by it, and write points")
    target_unit = np.where((target_type == CASH) & (units > 0), units, 1.0)
    low, high, is_continuous, guaranteed = _knock_out(table, count)
    rules = Rules(
        sign=sign,
        leverage=np.nan_to_num(leverage, nan=1.0),
        knock_in=knock_in,
        pivot=np.where(has_pivot, pivot, np.inf),
        second_knock_in=upper_knock_in,
        is_inverted=is_inverted.astype(float),
        target=target / target_unit,
        counts_gains=(target_type == COUNT).astype(float),
        final_payment=final_payment,
        knock_out_low=low,
        knock_out_high=high,
        is_continuous=is_continuous,
        guaranteed=guaranteed,
        is_cash=1.0 * ~table.blank("settlement_ccy"),
        is_cash_in_base=np.zeros(len(table)),  # only a book knows the currencies
    )
    return DealTerms(rules, strikes, upper, target_unit)


def _optional(table: Table, column: str) -> Array:
    """A level that may be blank, or 0 as exports write it; NaN then."""
    numbers = table.numbers(column)
    table.refuse(numbers < 0, column, "must be above zero; correct it or clear it")
    return np.where(numbers > 0, numbers, np.nan)


def _strikes(table: Table, count: Indices) -> Array:
    """Each fixing's strike (trades x fixings), padded with the trade's last."""
    (listed, length), strike = listed_numbers(table, "strikes"), table.numbers("strike")
    is_listed, width = length > 0, count.max(initial=1)
    table.refuse(
        is_listed & (count > 0) & ((length != count) | (np.sum(listed > 0, axis=1) != count)),
        "strikes",
        lambda row: f"lists {np.sum(listed[row] > 0)} strikes for {count[row]} fixings; give one above zero for each",
    )
    differs = (listed[:, 0] > 0) & (strike > 0) & (strike != listed[:, 0])
    table.refuse(differs, "strike", "is not the first of the strikes; correct it or clear it")
    places = np.minimum(np.arange(width), np.maximum(length - 1, 0)[:, None])
    return np.where(is_listed[:, None], np.take_along_axis(with_width(listed, width), places, 1), strike[:, None])


def _target(table: Table) -> tuple[Array, Array, Array]:
    target, kind = table.numbers("target"), table.choice("target_type", TARGET_TYPES, POINTS)
    final_payment = table.choice("final_payment", FINAL_PAYMENTS, np.nan)
    final_payment[(table.text("final_payment").str.lower() == "none").to_numpy()] = FINAL_PAYMENTS["none"]
    table.refuse(target <= 0, "target", "must be above zero; correct it, or clear it if the trade has none")
    table.refuse((kind == COUNT) & (target > np.floor(target)), "target", "counts fixings; write a whole number")
    table.refuse(np.isnan(target) & (kind != POINTS), "target", "is missing; give it, or clear target_type")
    unsaid = (target > 0) & (kind != COUNT) & np.isnan(final_payment)
    table.refuse(unsaid, "final_payment", "is missing; write full, exact or none for the gain that reaches the target")
    return np.where(target > 0, target, np.inf), kind, np.nan_to_num(final_payment, nan=FINAL_PAYMENTS["full"])


def _knock_out(table: Table, count: Indices) -> tuple[Array, Array, Array, Array]:
    kind, barrier = table.choice("barrier_type", KIND_SPELLINGS, -1), _optional(table, "barrier")
    unfit = ~np.isin(kind, (UP_OUT, DOWN_OUT)) & ((kind >= 0) | ~np.isnan(barrier))
    table.refuse(unfit, "barrier_type", "must be up_out or down_out, as the barrier ends the trade")
    table.refuse((kind >= 0) & np.isnan(barrier), "barrier", "is missing; give the level, or clear barrier_type")
    guaranteed = np.nan_to_num(whole_numbers(table, "guaranteed_fixings", 0, MOST_FIXINGS))
    table.refuse(
        (guaranteed > count) & (count > 0),
        "guaranteed_fixings",
        lambda row: f"is more than the trade's {count[row]} fixings; correct it",
    )
    is_misplaced = (table.text("monitoring").str.lower() == "continuous").to_numpy(bool) & table.blank("knock_out")
    unsaid = "is missing, and an accumulator does not read `monitoring`; write continuous or fixings here"
    table.refuse(is_misplaced & (barrier > 0), "knock_out", unsaid)
    is_continuous = table.choice("knock_out", KNOCK_OUTS, False).astype(bool) & (barrier > 0)
    low, high = (
        np.where((kind == side) & (barrier > 0), barrier, none) for side, none in ((DOWN_OUT, 0.0), (UP_OUT, np.inf))
    )
    return low, high, is_continuous.astype(float), guaranteed
