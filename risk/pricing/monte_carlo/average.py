"""The payoff of Asian options on any process, and what the smile adds to their lognormal value.

The lognormal value at the strike's vol is known far more precisely than a path gives it. So only the difference is
simulated: the same payoff on the same draws, under local vol less under that vol. What pooling the fixings and rounding
the kink cost is nearly the same in both, and cancels.

A strip of vanillas, one on each date, is the control variate. The smile gives its exact value, so it takes out most of
the bias of the local-vol steps as well as most of the noise.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from risk.kernel.arrays import Array, Indices
from risk.kernel.control_flow import only_if
from risk.kernel.maths import Number, clip, exp_in_range
from risk.kernel.simd import Lanes, where
from risk.kernel.simd_normal import split_horner
from risk.pricing.asian import Fixings, smile_vol_ratio
from risk.pricing.black_scholes import black
from risk.pricing.models import Batch
from risk.pricing.monte_carlo.draws import SCRAMBLES, Design
from risk.pricing.monte_carlo.engine import Estimate, Sampler, Simulation, Terms, ratio, simulated
from risk.pricing.monte_carlo.local_vol import EARLIEST, local_vol, local_vol_steps
from risk.pricing.monte_carlo.lognormal import lognormal
from risk.pricing.monte_carlo.paths import WEIGHT, Pass, Payoff, path_design, path_sampler
from risk.pricing.monte_carlo.step import Step
from risk.pricing.monte_carlo.time_grid import TimeGrid, market_on, time_grid
from risk.pricing.slices import smile_total_vol
from risk.pricing.timelines import Timelines

LOCAL_VOL_STEPS = 64
ROUNDING_WIDTH = 0.2  # of the kink, in the average's standard deviations
# |u| smoothed over (-1, 1) by the fourth-order triweight kernel 315/512 (3 - 11 u^2)(1 - u^2)^3, in powers of u^2 from
# the highest. Stretched by `REACH`, the kernel has the fourth moment of the fourth-order Gaussian one.
ROUNDED_SIZE, REACH = tuple(n / 512 for n in (77, -405, 882, -1050, 945, 63)), 143**0.25
NO_WIDTH = 1e-12
LEAST_COVER = 0.6  # of the vega: by measurement, a long average takes less of the steps' bias than vanillas do
FARTHEST = 30.0  # standard deviations; a vanilla that far out is worth nothing on any smile
WIDTHS = (1.4,)
PAID, WEIGHTS, PAID_LOGNORMAL = range(3)


class Average(NamedTuple):
    """An Asian's terms in one scenario. Prices are divided by spot."""

    is_geometric: Number
    fixed: Number  # the past fixings' part of the average, or of its log
    strike: Number
    sign: Number
    width: Number  # over which the payoff's kink is rounded
    hedge: Number = 0.0  # forwards sold against each option, as a control variate on which both processes agree


class AverageDate(NamedTuple):
    """One fixing: its weight, and the control variate's vanillas that expire on it."""

    weight: Number
    is_last: Number
    vanillas: Number = 0.0  # options that expire on this date, sold against the Asian
    vanilla_strike: Number = 1.0
    vanilla_width: Number = 1.0


class AverageState(NamedTuple):
    """A path's running average."""

    prices: Lanes = 0.0  # the new fixings' part of the average
    logs: Lanes = 0.0
    paid: Lanes = 0.0  # undiscounted


def _advance(state: AverageState, step: Step, terms: Average) -> tuple[Lanes, AverageState]:
    date = step.date
    end, weight = step.move.end(step.z), where(step.arrives, date.weight, 0.0)
    price = exp_in_range(clip(end, -300.0, 300.0))
    prices, logs = state.prices + weight * price, state.logs + weight * end

    def vanillas() -> Lanes:
        gain = terms.sign * (price - date.vanilla_strike)
        return date.vanillas * (_rounded_gain(gain, date.vanilla_width) - terms.hedge * gain)

    def asian() -> Lanes:
        geometric = exp_in_range(clip(logs + terms.fixed, -300.0, 300.0))
        gain = terms.sign * (where(terms.is_geometric > 0.0, geometric, prices + terms.fixed) - terms.strike)
        return _rounded_gain(gain, terms.width) - terms.hedge * terms.sign * prices

    sold = only_if(step.arrives & (date.vanillas > 0.0), vanillas)
    return end, AverageState(prices, logs, state.paid - sold + only_if(step.arrives & (date.is_last > 0.0), asian))


def _rounded_gain(gain: Lanes, width: Lanes) -> Lanes:
    """max(gain, 0) with its kink rounded, so that gamma is smooth. The bias is of fourth order in the width."""
    reach = REACH * width
    share = gain * (1.0 / reach)
    return 0.5 * (gain + where(abs(gain) < reach, reach * split_horner(share * share, ROUNDED_SIZE), abs(gain)))


AVERAGE = Payoff(_advance, AverageState(), Average, AverageDate)


class _AverageSchedule(NamedTuple):
    shares: Array  # of the trade's life
    dates: AverageDate  # the weights add up to one
    grid: TimeGrid
    design: Design
    arrivals: Indices  # the steps that end on a date


@lru_cache(maxsize=1024)
def _schedule(fixings: bytes, steps: int) -> _AverageSchedule:
    """With `steps`, the fixings are pooled into at most as many dates, and expiry is the last date."""
    shares = np.frombuffer(fixings)
    weights = np.full(len(shares), 1.0 / len(shares))
    if steps:
        pools = min(max(int(steps * (1.0 - shares[0] ** 0.5)), steps // 3), len(shares))
        firsts = np.arange(pools) * len(shares) // pools
        pooled = np.add.reduceat(weights, firsts)
        shares, weights = np.add.reduceat(shares * weights, firsts) / pooled, pooled
        if shares[-1] < 1.0 - 1e-9:
            shares, weights = np.append(shares, 1.0), np.append(weights, 0.0)
    grid = time_grid(shares, steps)
    left = np.cumsum(weights[::-1])[::-1][grid.date]  # the weight that each step moves
    design = path_design(grid, importance=left * left + 1e-3, widths=WIDTHS)
    dates = AverageDate(weights, np.arange(len(shares)) == len(shares) - 1)
    return _AverageSchedule(shares, dates, grid, design, np.flatnonzero(grid.progress == 1.0))


def _schedules(batch: Batch, terms: Terms) -> tuple[list[_AverageSchedule], Timelines]:
    steps = terms["local_vol_steps"].tolist()
    schedules = [_schedule(shares.tobytes(), n) for shares, n in zip(terms["fixing_shares"], steps, strict=True)]
    times = [its.shares * life - batch.elapsed for its, life in zip(schedules, terms["life"], strict=True)]
    return schedules, market_on(batch, [its.grid for its in schedules], times)


def _average_terms(batch: Batch, terms: Terms, trade: int) -> Average:
    spot, is_geometric, fixed = batch.market.spot[trade], terms["is_geometric"][trade], terms["fixed"][trade]
    fixed = fixed - (1.0 - terms["open_share"][trade]) * np.log(spot) if is_geometric else fixed / spot
    return Average(is_geometric, fixed, terms["strike"][trade] / spot, terms["sign"][trade], terms["width"][trade])


class _VanillaStrip(NamedTuple):
    """The control variate's vanillas, as dates x trades x scenarios. `hedge` is each Asian's chance of exercise."""

    amounts: Array
    relative_stdevs: Array  # each price's standard deviation over that of the average
    log_forwards: Array
    log_strikes: Array
    total_vols: Array  # under the lognormal process
    hedge: Array


def _vanilla_strip(weights: Array, log_forwards: Array, variances: Array, strike: Array, sign: Array) -> _VanillaStrip:
    """Each vanilla is struck as many standard deviations out as the Asian. Their vega is spread over time as its is."""
    left = np.cumsum(weights[::-1], axis=0)[::-1]
    shares = -np.diff(left * left, axis=0, append=0.0)  # of each date's variance in that of the average
    log_forward = sum(weights * log_forwards)
    total_vols, average_vol = np.sqrt(variances), np.sqrt(sum(shares * variances)) + NO_WIDTH
    stdevs_out = (np.log(strike) - log_forward) / average_vol
    cover = LEAST_COVER + (1.0 - LEAST_COVER) * (average_vol / (total_vols[-1] + NO_WIDTH)) ** 2
    amounts = cover * shares * total_vols / average_vol * np.exp(log_forward - log_forwards)
    log_strikes = log_forwards + np.clip(stdevs_out, -FARTHEST, FARTHEST) * total_vols
    relative_stdevs = total_vols / average_vol * np.exp(log_forwards - log_forward)
    return _VanillaStrip(amounts, relative_stdevs, log_forwards, log_strikes, total_vols, ndtr(-sign * stdevs_out))


def _smile_premium(strip: _VanillaStrip, smile_vols: Array) -> Array:
    """The strip's undiscounted value at these total vols, less its lognormal value."""
    forwards, strikes = np.exp(strip.log_forwards), np.exp(strip.log_strikes)
    moneyness = strip.log_forwards - strip.log_strikes
    on_smile, at_strikes_vol = (
        black(forwards, strikes, moneyness, vols, 1.0 / (vols + NO_WIDTH), np.where(moneyness > 0, -1.0, 1.0))
        for vols in (smile_vols, strip.total_vols)
    )
    return np.asarray(sum(strip.amounts * (on_smile - at_strikes_vol)))


def _smile_simulation(batch: Batch, terms: Terms) -> Simulation:
    """Each Asian under local vol less the same at its strike's vol, on the same draws."""
    (schedules, lines), market = _schedules(batch, terms), batch.market
    on_smile = local_vol(batch, lines, blur=terms.get("blur"))
    lines.variance[:] *= (smile_vol_ratio(batch) ** 2)[lines.trade]
    lines.cut_falling_variance()
    at_strikes_vol, samplers = lognormal(batch, lines), []
    # Short schedules are padded with their last date, at no weight.
    counts = np.array([len(its.shares) for its in schedules])
    date = np.arange(counts.max())[:, None]
    padded = counts.cumsum() - counts + np.minimum(date, counts - 1)
    weights = (np.concatenate([its.dates.weight for its in schedules])[padded] * (date < counts))[..., None]
    points = np.concatenate([at + 1 + its.arrivals for its, at in zip(schedules, lines.starts, strict=False)])
    open_share, strike, sign, width = (terms[name][:, None] for name in ("open_share", "smile_strike", "sign", "width"))
    strip = _vanilla_strip(weights, lines.log_forward[points[padded]], lines.variance[points[padded]], strike, sign)
    smiles = batch.smiles(lines.trade[points], np.maximum(lines.years[points], EARLIEST))
    moneyness = (strip.log_strikes - strip.log_forwards).swapaxes(0, 1)[(date < counts).T]
    premiums = open_share * _smile_premium(strip, smile_total_vol(smiles, smiles.log_forward + moneyness)[padded])
    widths = width / open_share * strip.relative_stdevs + NO_WIDTH  # so that a single fixing cancels exactly
    vanillas = strip.amounts * open_share, np.exp(strip.log_strikes) / market.spot, widths
    for trade, (schedule, count) in enumerate(zip(schedules, counts, strict=True)):
        own = (table[:count, trade] for table in vanillas)
        dates = AverageDate(schedule.dates.weight * open_share[trade], schedule.dates.is_last, *own)
        its_terms = _average_terms(batch, terms, trade)._replace(hedge=strip.hedge[trade])
        passes = [
            Pass(on_smile, AVERAGE, its_terms, dates, {"paid": PAID, WEIGHT: WEIGHTS}),
            Pass(at_strikes_vol, AVERAGE, its_terms, dates, {"paid": PAID_LOGNORMAL}),
        ]
        samplers.append(path_sampler(trade, schedule.grid, schedule.design, passes, batch.scenarios_read[trade]))
    return _simulation(batch, samplers, market.discount * premiums)


def _geometric_simulation(batch: Batch, terms: Terms) -> Simulation:
    """A check on the closed form, on the same variances."""
    schedules, lines = _schedules(batch, terms)
    lines.variance[np.delete(np.arange(len(lines.trade)), lines.starts[:-1])] = Fixings(batch).lines.variance
    process, samplers = lognormal(batch, lines), []
    for trade, schedule in enumerate(schedules):
        dates = schedule.dates._replace(weight=schedule.dates.weight * terms["open_share"][trade])
        its = Pass(process, AVERAGE, _average_terms(batch, terms, trade), dates, {"paid": PAID, WEIGHT: WEIGHTS})
        samplers.append(path_sampler(trade, schedule.grid, schedule.design, [its]))
    return _simulation(batch, samplers)


def _simulation(batch: Batch, samplers: list[Sampler], known: Array | float = 0.0) -> Simulation:
    unit = batch.market.discount * batch.market.spot

    def estimate(means: Array) -> Estimate:
        mean, residuals = ratio(means[PAID] - means[PAID_LOGNORMAL], means[WEIGHTS])
        return Estimate(known + unit * mean, unit[..., None] * residuals)

    return Simulation(samplers, np.zeros((len(samplers), PAID_LOGNORMAL + 1, unit.shape[1], SCRAMBLES)), estimate)


def _choose_on_smile(batch: Batch) -> Terms:
    average_vol = Fixings(batch).total_vol()[0][:, 0]
    return {
        "error_scale": batch.market.spot[:, 0],
        "local_vol_steps": local_vol_steps(LOCAL_VOL_STEPS, batch),
        "width": ROUNDING_WIDTH * average_vol + NO_WIDTH,
    }


def _choose_geometric(batch: Batch) -> Terms:
    """No lognormal value cancels the bias of the rounding here, so it is narrower."""
    spot, width = batch.market.spot[:, 0], 0.25 * ROUNDING_WIDTH * Fixings(batch).total_vol()[0][:, 0] + NO_WIDTH
    chosen = {"error_scale": spot, "width": width}
    return chosen | {"local_vol_steps": np.zeros(len(spot), np.intp), "fewest_paths": np.full(len(spot), 2**14)}


LOCAL_VOL_LESS_LOGNORMAL = simulated(_smile_simulation, _choose_on_smile)
SIMULATED_GEOMETRIC_ASIAN = simulated(_geometric_simulation, _choose_geometric)
