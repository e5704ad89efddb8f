"""From a pillar's quotes to its smile, for many scenarios at once. Strikes are ln(strike / forward).

Deltas, ATM strikes and the market strangle are as in Reiswich and Wystup (2010), FX Volatility Smile Construction.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from risk.pricing.black import FARTHEST, black
from risk.pricing.compiling import inlined, kernel
from risk.pricing.jets import Array
from risk.pricing.maths import NORMAL_PEAK, exp, exp_in_range, log, minimum, where
from risk.pricing.slices import bounded_moneyness, log_vol_ratio
from risk.pricing.vector import tail_fraction

MOST_STEPS = 40
HIGHEST_WING = 25.0  # times the ATM vol; quotes that lead beyond it have no smile worth the name


class SmileQuotes(NamedTuple):
    """Vols are multiplied by sqrt(years). Arrays are (cases,), or (deltas, cases) with 25 delta first."""

    atm: Array
    risk_reversal: Array
    strangle: Array
    delta: Array  # as forward delta: a spot delta divided by the base currency's discount factor
    atm_shift: float
    premium_adjusted: bool
    market_strangle: bool


class Smile(NamedTuple):
    coefficients: Array  # (4, cases); NaN where no smile fits the quotes
    strikes: Array  # (2 x deltas, cases): the calls, then the puts
    deviations: Array


def strike_from_delta(delta: Any, deviation: Any, *, premium_adjusted: bool) -> Array:
    """ln(strike / forward) for a signed forward delta; NaN where no strike has it.

    A premium-adjusted call delta is met twice; this is the higher strike.
    """
    delta, deviation = (np.array(each, float, order="C") for each in np.broadcast_arrays(delta, deviation))
    return _Deltas(delta, np.sign(delta) * ndtri(np.abs(delta)), premium_adjusted).strikes(deviation)


class _Deltas(NamedTuple):
    signed: Array
    quantiles: Array  # d1, were they not premium-adjusted
    premium_adjusted: bool

    @classmethod
    def of(cls, quotes: SmileQuotes) -> "_Deltas":
        calls = quotes.delta, ndtri(quotes.delta)
        signed, quantiles = (np.concatenate([call, -call]) for call in calls)
        return cls(signed, quantiles, quotes.premium_adjusted)

    def strikes(self, deviations: Array, near: Array | None = None, differs: Any = True) -> Array:
        """`near` holds the strikes at deviations close to these, and `differs` the cases in which they are others."""
        is_fresh = near is None or not self.premium_adjusted
        strikes = np.array(deviations * (0.5 * deviations - self.quantiles) if is_fresh else near)
        if self.premium_adjusted:
            unsettled = np.full(strikes.shape, differs, float)
            _adjust_for_premium(strikes.reshape(-1), self.signed.ravel(), deviations.ravel(), unsettled.ravel())
        return strikes


@kernel
def _adjust_for_premium(strikes: Array, deltas: Array, deviations: Array, unsettled: Array) -> None:
    """ln(delta) is concave in the log strike, so Newton's method from the unadjusted strike stays on the right branch.

    A strike stops moving once it is `unsettled` no more, so that it does not depend on the others.
    """
    for steps in range(MOST_STEPS):
        left = 0
        for at in range(len(strikes)):
            strike, deviation, sign = strikes[at], deviations[at], where(deltas[at] > 0.0, 1.0, -1.0)
            inverse = 1.0 / deviation
            d2 = -strike * inverse - 0.5 * deviation
            size = minimum(abs(d2), FARTHEST)
            bell, (top, bottom) = exp_in_range(-0.5 * size * size), tail_fraction(size)
            chance = where(sign * d2 > 0.0, bottom - bell * top, bell * top)  # times `bottom`
            slope = chance - sign * NORMAL_PEAK * bell * bottom * inverse  # times `chance`
            step = (strike + log(chance / (bottom * abs(deltas[at])))) * chance / slope
            moves = (unsettled[at] > 0.0) & (abs(step) > 2e-8 * deviation)  # the next step would be its square
            is_lost = (sign * slope >= 0.0) | (moves & (steps == MOST_STEPS - 1))
            strikes[at] = where(unsettled[at] > 0.0, where(is_lost, np.nan, strike - step), strike)
            unsettled[at] = where(moves, 1.0, 0.0)
            left += moves
        if not left:
            return


def fit(quotes: SmileQuotes) -> Smile:
    """The smile that reprices every quote."""
    arrays = {name: np.ascontiguousarray(part, float) for name, part in quotes._asdict().items() if np.ndim(part)}
    quotes = quotes._replace(**arrays, atm_shift=float(quotes.atm_shift))  # type: ignore[arg-type]
    with np.errstate(all="ignore"):
        if not quotes.market_strangle:
            smile = _through_points(quotes, _Deltas.of(quotes), quotes.strangle)
        else:
            smile = _matching_market_strangles(quotes, careful=False)
            if (failed := np.isnan(smile.coefficients[0])).any():
                hard: dict[str, Any] = {name: part.compress(failed, axis=-1) for name, part in arrays.items()}
                careful = _matching_market_strangles(quotes._replace(**hard), careful=True)
                for whole, part in zip(smile, careful, strict=True):
                    whole[:, failed] = part
    far_wings = log_vol_ratio(np.array([[-1.0], [1.0]]), *smile.coefficients)
    smile.coefficients[:, (far_wings > np.log(HIGHEST_WING)).any(axis=0)] = np.nan
    return smile


@inlined
def deviation_at(strike: Array, atm: Any, atm_shift: float, shape: Any) -> Array:
    """`shape` holds the smile's coefficients."""
    z = bounded_moneyness(strike / atm - atm_shift * atm)
    return atm * exp(log_vol_ratio(z, shape[0], shape[1], shape[2], shape[3]))


@inlined
def option_value(strike: Array, deviation: Array, sign: Any) -> Array:
    """Black's undiscounted value as a share of the forward."""
    return black(1.0, exp_in_range(strike), -strike, deviation, 1.0 / deviation, sign)


@kernel
def _values_on_smile(strikes: Array, atm: Array, atm_shift: float, shape: Array, values: Array) -> None:
    """Of calls, then as many puts: each strikes x cases."""
    for row in range(len(strikes)):
        sign = 1.0 if 2 * row < len(strikes) else -1.0
        for case in range(len(atm)):
            its_shape = shape[0, case], shape[1, case], shape[2, case], shape[3, case]
            deviation = deviation_at(strikes[row, case], atm[case], atm_shift, its_shape)
            values[row, case] = option_value(strikes[row, case], deviation, sign)


@kernel
def _terms_of_points(strikes: Array, deviations: Array, atm: Array, atm_shift: float, z: Array, terms: Array) -> None:
    for row in range(len(strikes)):
        for case in range(len(atm)):
            inverse = 1.0 / atm[case]
            z[row, case] = own = bounded_moneyness(strikes[row, case] * inverse - atm_shift * atm[case])
            terms[row, case] = log(deviations[row, case] * inverse) / own


def _through_points(quotes: SmileQuotes, deltas: _Deltas, strangle: Array, *near: Any) -> Smile:
    middle, tilt = quotes.atm + strangle, 0.5 * quotes.risk_reversal
    deviations = np.concatenate([middle + tilt, middle - tilt])
    strikes, count = deltas.strikes(deviations, *near), len(deviations)
    # The smile is zero at z = 0, so dividing by z leaves a polynomial with as many terms as there are points:
    # Newton's divided differences, multiplied out.
    z, coefficients = np.empty(strikes.shape), np.zeros((4, len(quotes.atm)))
    _terms_of_points(strikes, deviations, quotes.atm, quotes.atm_shift, z, terms := coefficients[:count])
    for order in range(1, count):
        terms[order:] = (terms[order:] - terms[order - 1 : -1]) / (z[order:] - z[:-order])
    for order in range(count - 2, -1, -1):
        terms[order:-1] -= z[order] * terms[order + 1 :]
    in_order = (z[0] > 0) & (z[count // 2] < 0)
    if count > 2:
        in_order &= (z[1] > z[0]) & (z[3] < z[2])
    if not in_order.all():
        terms[:, ~in_order] = np.nan
    return Smile(coefficients, strikes, deviations)


def _matching_market_strangles(quotes: SmileQuotes, *, careful: bool) -> Smile:
    """Find the smile strangles at which the smile prices the brokers' one-vol strangles right.

    Broyden's method is quick; a very steep skew needs the `careful` way, Newton's with short steps.
    """
    count, deltas = len(quotes.delta), _Deltas.of(quotes)
    one_vol = np.tile(quotes.atm + quotes.strangle, (2, 1))
    strikes = deltas.strikes(one_vol)
    wanted, gap = np.empty((2, *strikes.shape))
    for row in range(count):  # each pair at its own flat vol
        _values_on_smile(strikes[row::count].copy(), one_vol[row], 0.0, np.zeros((4, len(quotes.atm))), gap[:2])
        wanted[row::count] = gap[:2]
    vega = NORMAL_PEAK * np.exp(-0.5 * (0.5 * one_vol - strikes / one_vol) ** 2)
    vega = vega[:count] + vega[count:]

    def miss(smile: Smile) -> Array:
        _values_on_smile(strikes, quotes.atm, quotes.atm_shift, smile.coefficients, gap)
        np.subtract(gap, wanted, out=gap)
        return (gap[:count] + gap[count:]) / vega

    strangle = quotes.strangle
    smile = _through_points(quotes, deltas, strangle)
    error = miss(smile)
    inverse_slope = np.eye(count)[:, :, None] * np.ones(len(quotes.atm))
    for _ in range(MOST_STEPS):
        unsettled = (np.abs(error) > 1e-13 * quotes.atm + 2e-15).any(axis=0)
        if not unsettled.any():
            break
        if careful:
            nudges = 1e-6 * quotes.atm * np.eye(count)[:, :, None]
            slopes = [miss(_through_points(quotes, deltas, strangle + nudge)) - error for nudge in nudges]
            inverse_slope = np.linalg.pinv(np.nan_to_num(np.transpose(slopes / (1e-6 * quotes.atm)))).transpose(1, 2, 0)
        step = np.where(unsettled, -(inverse_slope * error).sum(axis=1), 0.0)
        if careful:
            step /= np.maximum(1.0, np.abs(step).max(axis=0) / (0.02 * quotes.atm))
        strangle = strangle + step
        smile = _through_points(quotes, deltas, strangle, smile.strikes, unsettled)
        error, before = miss(smile), error
        expected = (inverse_slope * (error - before)).sum(axis=1)
        weights = (inverse_slope * step[:, None]).sum(axis=0)
        inverse_slope += np.where(unsettled, (step - expected)[:, None] * weights / (step * expected).sum(axis=0), 0.0)
    smile.coefficients[:, unsettled | np.isnan(error).any(axis=0)] = np.nan
    return smile
