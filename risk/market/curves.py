"""Zero curves: interpolation in time, and bootstrapping from deposit and par quotes.

Zero rates are continuously compounded, ACT/365, as decimals.
"""

import threading
from collections.abc import Sequence

import numpy as np
import QuantLib as ql
from numpy.typing import NDArray

from risk.kernel.arrays import Array
from risk.market.dates import DAYS_A_YEAR, add_tenor, quantlib_date, years_between
from risk.market.factors import Tenor

_quantlib_date = threading.Lock()


def accrual_weights(pillars: Array, years: Array) -> tuple[NDArray[np.intp], NDArray[np.intp], Array, Array]:
    """Linear interpolation of rate x time, or of total variance: the two pillars around `years`, and their weights.

    Outside the pillars the rate or vol is flat. A time on a pillar belongs to the interval before it, which is the one
    that it moves into as time passes.
    """
    reached = np.searchsorted(pillars, years - 1e-12)
    upper = np.minimum(reached, len(pillars) - 1)
    lower = np.maximum(reached - 1, 0)
    inside = lower != upper
    share = (years - pillars[lower]) / np.where(inside, pillars[upper] - pillars[lower], 1.0)
    on_lower = np.where(inside, (1 - share) * pillars[lower], 0.0)
    return lower, upper, on_lower, np.where(inside, share * pillars[upper], years)


def accrued(pillars: Array, rates: Array, years: Array) -> Array:
    """Rate x time on a curve per row of `rates`, each at its own time."""
    lower, upper, on_lower, on_upper = accrual_weights(pillars, years)
    rows = np.arange(len(rates))
    return on_lower * rates[rows, lower] + on_upper * rates[rows, upper]


def zeros_from_deposits(rates: Array, years: Array, day_count: int) -> Array:
    with np.errstate(invalid="ignore"):
        return np.log1p(rates * years * DAYS_A_YEAR / day_count) / years


def zeros_from_par(
    yields: Array, tenors: Sequence[Tenor], as_of: np.datetime64, coupons_per_year: int, day_count: int | None = None
) -> Array:
    """Bootstrap each row of par yields (days x ascending tenors) with QuantLib; NaN where no quote or curve exists.

    Interest accrues on actual days over `day_count`, as in an overnight index swap. Without one, coupons are equal and
    tenors up to one coupon period are simple ACT/365 yields, as the Treasury quotes its bonds and bills. Every day is
    laid on the as-of date's schedule, so that a pillar is the same time away on each.
    """
    zeros = np.full(yields.shape, np.nan)
    patterns, pattern_of = np.unique(np.isfinite(yields), axis=0, return_inverse=True)
    with _quantlib_date, ql.SavedSettings():
        ql.Settings.instance().evaluationDate = quantlib_date(as_of)
        for number, quoted in enumerate(patterns):
            if quoted.any():
                cells = np.ix_(pattern_of == number, quoted)
                kept = [tenor for tenor, is_quoted in zip(tenors, quoted, strict=True) if is_quoted]
                zeros[cells] = _bootstrap(yields[cells], kept, as_of, 12 // coupons_per_year, day_count)
    return zeros


def _bootstrap(
    yields: Array, tenors: Sequence[Tenor], as_of: np.datetime64, coupon_months: int, day_count: int | None
) -> Array:
    any_day, actual, coupon = ql.NullCalendar(), ql.Actual365Fixed(), ql.Period(coupon_months, ql.Months)
    # On a single curve a swap's floating leg is worth par, so its rate is the par yield; a bond's coupon is no quote.
    index = ql.IborIndex("par", ql.Period(1, ql.Years), 0, ql.USDCurrency(), any_day, ql.Unadjusted, False, actual)
    simple = ql.Actual360() if day_count == 360 else actual
    basis = simple if day_count else ql.ActualActual(ql.ActualActual.ISMA)
    quotes, helpers = [ql.SimpleQuote(0.0) for _ in tenors], []
    for quote, tenor in zip(quotes, tenors, strict=True):
        handle = ql.QuoteHandle(quote)
        period = ql.Period(tenor.days, ql.Days) if tenor.days else ql.Period(tenor.months, ql.Months)
        if tenor.months <= coupon_months:
            helpers.append(ql.DepositRateHelper(handle, period, 0, any_day, ql.Unadjusted, False, simple))
        else:
            helpers.append(ql.SwapRateHelper(handle, period, any_day, coupon.frequency(), ql.Unadjusted, basis, index))
    curve = ql.PiecewiseLogLinearDiscount(quantlib_date(as_of), helpers, actual)
    pillars = np.array([years_between(as_of, add_tenor(as_of, tenor)) for tenor in tenors])
    discounts = np.full(yields.shape, np.nan)
    for row, day in enumerate(yields.tolist()):
        for quote, level in zip(quotes, day, strict=True):
            quote.setValue(level)
        try:
            discounts[row] = curve.data()[1:]
        except RuntimeError:
            continue  # the NaN that stays is refused, with its date, by whoever needs it
    return -np.log(discounts) / pillars
