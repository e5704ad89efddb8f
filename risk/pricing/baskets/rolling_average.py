"""A call or put on the average of a rolling futures contract: an average price option.

Each contract has one vol, to its last fixing. The first and the last contract have the `correlation`, and any two have
it to the power of their distance in `positions`, which run from 0 to 1 (options x prices).

Other terms: `times` and `owners` (options x fixings), the years to each open fixing and the price that it reads;
`fixings`, how many are open; `weight`, that of one; `lives`, each price's years to its last fixing; `strike`, less the
known fixings' part of the average; and `sign`.
"""

import math

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.pricing.baskets.legs import Terms, basket_routine
from risk.pricing.black_scholes import bachelier
from risk.pricing.slices import SMALLEST_TOTAL_VOL, Slice, smile_total_vol

SAMPLED = 24  # at most this many fixings stand for all in the part of the residual variance that is of second order
ROOT_HALF = math.sqrt(0.5)


def _weights(terms: Terms) -> Array:
    """Each price's weight in the average: options x prices x 1."""
    is_open = np.arange(terms["owners"].shape[1]) < terms["fixings"][:, None]
    reads = (terms["owners"][:, None] == np.arange(terms["lives"].shape[1])[:, None]) & is_open[:, None]
    return (reads.sum(axis=2) * terms["weight"][:, None])[..., None]


def _values(terms: Terms, elapsed: Array, forwards: Array, total_vols: Array, is_normal: bool) -> Array:
    left = np.maximum(terms["lives"] - elapsed, 0.0)[..., None]
    vols = np.divide(total_vols, np.sqrt(left), out=np.zeros(total_vols.shape), where=left > 0)
    times = np.maximum(terms["times"] - np.take_along_axis(elapsed, terms["owners"], 1), 0.0)
    places = np.take_along_axis(terms["positions"], terms["owners"], 1)
    links = np.maximum(terms["correlation"], 1e-12)[:, None] ** np.diff(places, prepend=0.0).clip(0)
    amounts, out = forwards * terms["weight"][:, None, None], np.empty((len(times), forwards.shape[2]))
    _curran_values(
        amounts, vols, times, terms["owners"], links, terms["fixings"], terms["strike"], terms["sign"], is_normal, out
    )
    return out


def _lognormal(market: Slice, terms: Terms, elapsed: Array) -> Array:
    """Every contract's smile is read at the moneyness at which the open fixings break even."""
    moneyness = terms["strike"][:, None] / (_weights(terms) * market.forward).sum(axis=1)
    log_strikes = market.log_forward + np.log(np.maximum(moneyness, 1e-9))[:, None]
    return _values(terms, elapsed, market.forward, smile_total_vol(market, log_strikes), False)


def _normal(market: Slice, terms: Terms, elapsed: Array) -> Array:
    """The average of normal prices is normal, so Bachelier's formula prices it."""
    total_vol = _values(terms, elapsed, np.ones(market.forward.shape), market.total_vol, True)
    forward, inverse = (_weights(terms) * market.forward).sum(axis=1), 1.0 / np.maximum(total_vol, SMALLEST_TOTAL_VOL)
    return bachelier(forward, terms["strike"][:, None], total_vol, inverse, terms["sign"][:, None])


@kernel
def _curran_values(
    amounts: Array, vols: Array, times: Array, owners: Indices, links: Array, fixings: Indices, strikes: Array,
    signs: Array, only_stdev: bool, out: Array,
) -> None:  # fmt: skip
    """Undiscounted values, or with `only_stdev` the standard deviation of the average's linear part.

    Given the one normal draw z that drives that part, the average is almost known. Taking it as known gives a closed
    form (Curran 1994; Rogers and Shi 1995). What variance is left adds half of itself, times the average's density at
    the strike. `links` is the correlation of each fixing's contract with that of the fixing before.
    """
    size = times.shape[1]
    amount, vol, loading, at_root = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for option in range(out.shape[0]):
        count, strike, sign, time, link = fixings[option], strikes[option], signs[option], times[option], links[option]
        chain, stride = np.cumsum(np.log(link)), -(-count // SAMPLED)
        picks = np.arange(stride // 2, count, stride)
        correlations = np.exp(-np.abs(chain[picks].reshape(-1, 1) - chain[picks].reshape(1, -1)))
        for scenario in range(out.shape[1]):
            mean = certain = earlier = later = variance = 0.0
            for i in range(count):  # each fixing's covariance with the average, in two sweeps
                amount[i], vol[i] = (
                    amounts[option, owners[option, i], scenario],
                    vols[option, owners[option, i], scenario],
                )
                earlier = earlier * link[i] + amount[i] * vol[i] * time[i]
                loading[i] = earlier
            for i in range(count - 1, -1, -1):
                loading[i] = vol[i] * (loading[i] + time[i] * later)
                later = (later + amount[i] * vol[i]) * link[i]
                mean, variance = mean + amount[i], variance + amount[i] * loading[i]
                certain += amount[i] * (loading[i] == 0.0)
            stdev = math.sqrt(variance)
            if only_stdev or math.isnan(stdev):
                out[option, scenario] = stdev
                continue
            if stdev == 0.0 or strike <= certain:
                out[option, scenario] = max(sign * (mean - strike), 0.0)
                continue
            for i in range(count):
                loading[i] /= stdev
            root, slope = math.log(strike / mean) * mean / stdev, 1.0
            for _ in range(60):  # Newton's method on a convex function: the log of the average given z
                total = slope = 0.0
                for i in range(count):
                    at_root[i] = amount[i] * math.exp(loading[i] * (root - 0.5 * loading[i]))
                    total, slope = total + at_root[i], slope + at_root[i] * loading[i]
                step = math.log(total / strike) * total / slope
                root -= step
                if not abs(step) > 1e-10 or (step > 0.0 and root < -40.0):
                    break
            if not abs(root) < 38.0:
                out[option, scenario] = max(sign * (mean - strike), 0.0)
                continue
            value, residual, earlier = -strike * math.erfc(sign * root * ROOT_HALF), -slope * slope, 0.0
            for i in range(count):
                value += amount[i] * math.erfc(sign * (root - loading[i]) * ROOT_HALF)
                own = at_root[i] * vol[i]
                residual += own * (2.0 * earlier * link[i] + own * time[i])
                earlier = earlier * link[i] + own * time[i]
            curved = 0.0
            for a, i in enumerate(picks):
                for b, j in enumerate(picks[: a + 1]):
                    left = correlations[a, b] * vol[i] * vol[j] * time[j] - loading[i] * loading[j]
                    curved += at_root[i] * at_root[j] * left * left * (0.5 if a == b else 1.0)
            residual += curved * (count / len(picks)) ** 2
            density = math.exp(-0.5 * root * root) / math.sqrt(2.0 * math.pi) / slope
            out[option, scenario] = 0.5 * (sign * value + residual * density)


ROLLING_AVERAGE = basket_routine("closed_form", _lognormal)
NORMAL_ROLLING_AVERAGE = basket_routine("closed_form", _normal)
