"""Every kind of barrier option and touch by simulation: the terms, the time grids and the control variate."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Indices
from risk.pricing import payoffs
from risk.pricing.barriers.convolution import survivors
from risk.pricing.black_scholes import SMALLEST_TOTAL_VOL
from risk.pricing.models import Batch, Routine
from risk.pricing.monte_carlo import discrete
from risk.pricing.monte_carlo.draws import SCRAMBLES, Design
from risk.pricing.monte_carlo.engine import Estimate, Sampler, Simulation, Terms, ratio, root_mean_square, simulated
from risk.pricing.monte_carlo.local_vol import local_vol, local_vol_steps
from risk.pricing.monte_carlo.lognormal import lognormal
from risk.pricing.monte_carlo.paths import path_design, path_sampler
from risk.pricing.monte_carlo.settings import TARGET_ERROR
from risk.pricing.monte_carlo.survival import BarrierDate, survival_passes
from risk.pricing.monte_carlo.time_grid import market_on, time_grid
from risk.pricing.path_payoff import SURVIVAL, SURVIVING, TIMING, VANILLA, WEIGHT, Claim, Curves
from risk.pricing.pde.barrier import LOCAL_VOL, refined_for_the_smile
from risk.pricing.slices import SMILE_TERMS, Slice
from risk.pricing.timelines import Timelines

STEP_COUNTS = np.array([1, 2, 4, 8, 16, 32])
STRAIGHT_ENOUGH = 1e-4  # total vols by which the mean path may bend away from the steps, on average
OPTION_MARGIN = 0.7  # options aim this far under the target: VaR is a small difference of their values
PATHS_BESIDE = 4096  # beside a continuous barrier the price needs few paths, and gamma more
CLOSE = 0.12  # total vols within which spot is beside a barrier
# Beside a barrier, Greeks need steps well inside the total vol between two monitoring dates.
STEP_IN_INTERVALS, STEP_IN_DISTANCES = 0.01, 0.0025
SAME_TIME = 1e-9  # years
UNSEEN_SHARE = 0.03  # of the most that a hit can change: what a rare path is taken to be worth
CONTINUOUS = -1  # as a monitoring count
LOCAL_VOL_STEPS = 64
WIDTHS = {1: (2.0,), 2: (2.0, 1.5)}  # of the importance sampling, by the number of steps
WIDTHS_OF_MANY_STEPS = (1.4,)

CASH_LEGS = ("at_hit", "at_expiry_if_hit", "at_expiry_if_missed")
DEFAULT_TERMS = {
    "asset": 0.0,
    "cash": 0.0,
    "pay_low": 0.0,
    "pay_high": np.inf,
    "barrier_low": 0.0,
    "barrier_high": np.inf,
    "knocks_in": False,
    "at_hit": 0.0,
    "hit_in_asset": False,
    "unit_price": 1.0,
    "at_expiry_if_hit": 0.0,
    "at_expiry_if_missed": 0.0,
    "window_start": 0.0,
    "window_end": np.inf,
    "monitoring_count": 0,
    "monitoring_times": None,
    "is_solvable": False,  # the terms include those of the finite-difference solver
    "paths": 0,
    "seed": 0,
    "target_error": TARGET_ERROR,
}


def simulated_barrier_terms(**terms: Any) -> dict[str, NDArray[Any]]:
    """The terms of simulated barrier trades, with defaults for those that are not given.

    The option pays asset x spot + cash where spot ends between `pay_low` and `pay_high`, if knocked in or not out. One
    of those two stays at its default. The monitoring dates are `monitoring_times` (arrays of years, shared between
    trades), or else `monitoring_count` equally spaced times up to the window's end. With neither, monitoring is
    continuous. A payment `hit_in_asset` is of `at_hit` / `unit_price` units, and is then all that the trade pays.
    """
    terms = DEFAULT_TERMS | terms
    return dict(zip(terms, map(np.array, np.broadcast_arrays(*map(np.atleast_1d, terms.values()))), strict=True))


class _MonitoringSchedule(NamedTuple):
    """A trade's dates: the ends of its monitoring intervals, and last its expiry."""

    shares: Array  # of its life, before any time has passed
    times: Array  # years from now
    dates: BarrierDate
    monitoring_count: int  # or CONTINUOUS
    monitored: tuple[float, float]  # the first and the last time
    monitored_now: bool


def _schedules(terms: Terms, elapsed: float) -> list[_MonitoringSchedule]:
    given = (None if times is None else times.tobytes() for times in terms["monitoring_times"])
    columns = (terms[name].tolist() for name in ("life", "window_start", "window_end", "monitoring_count", "steps"))
    return [_schedule(elapsed, *row) for row in zip(given, *columns, strict=True)]


@lru_cache(maxsize=2048)
def _schedule(
    elapsed: float, given: bytes | None, life: float, start: float, end: float, monitoring_count: int, steps: int
) -> _MonitoringSchedule:
    """A continuous window is cut into `steps`. Only `times` depend on `elapsed`: theta is taken on the same paths."""
    span = max(life, SAME_TIME)
    start, end = min(max(start / span, 0.0), 1.0), 1.0 if end >= life or end / span > 1.0 - SAME_TIME else end / span
    if is_continuous := given is None and not monitoring_count and end >= 0:
        opens, closes = max(start * life - elapsed, 0.0) * (start > 0), max(end * life - elapsed, 0.0)
        ahead, times = (np.linspace(*ends, steps + 1)[int(start == 0) :] for ends in ((start, end), (opens, closes)))
        monitored, monitored_now = (opens, closes), opens == 0
    else:
        if given is None:
            shares = np.linspace(start, end, int(monitoring_count) + 1)[1:] if end >= 0 else np.empty(0)
        else:
            shares = np.frombuffer(given) / span
        ahead = np.minimum(shares[shares > 0], 1.0)
        ahead[-1:][ahead[-1:] > 1.0 - SAME_TIME] = 1.0
        times = ahead * life - elapsed
        monitored = (times[0], times[-1]) if len(ahead) else (life, life)
        monitored_now = bool(((shares >= 0) & (shares * life <= max(elapsed, 0.0))).any())
    count = len(ahead)
    if not count or ahead[-1] < 1.0:
        ahead, times = np.append(ahead, 1.0), np.append(times, life - elapsed)
    place = np.arange(len(ahead))
    inside = (place < count) & ((place > 0) | (is_continuous and start == 0))
    dates = BarrierDate(place < count, inside & is_continuous, inside, place == place[-1])
    return _MonitoringSchedule(ahead, times, dates, CONTINUOUS if is_continuous else count, monitored, monitored_now)


def _choose(batch: Batch, on_smile: bool) -> Terms:
    """The terms that are fixed on today's market, such as the step count and the scale of the target error.

    `reach` is for `discrete.design`. `longest_step` and `for_greeks` are as in `Routine`.
    """
    terms, life, market = batch.terms, batch.years, batch.market
    spot, total_vol = market.spot[:, 0], market.total_vol[:, 0]
    start, end = (np.minimum(np.maximum(terms[name], 0.0), life) for name in ("window_start", "window_end"))
    next_date = np.where(
        terms["monitoring_count"] > 0, start + (end - start) / np.maximum(terms["monitoring_count"], 1), 0.0
    )
    always = terms["monitoring_count"] == 0
    for trade, times in enumerate(terms["monitoring_times"]):
        if times is not None:
            always[trade], next_date[trade] = False, times[times > 0][:1].sum()
    steps = np.full(len(life), STEP_COUNTS[0])
    if always.any() and not on_smile:
        steps[always] = _steps_needed(batch, np.flatnonzero(always), start[always], end[always])
    # A cash amount that is small beside spot, such as one yen, must not pass for accurate on that account.
    cash = sum(np.abs(terms[name]) for name in ("cash", *CASH_LEGS))
    scale = np.where((terms["asset"] == 0) & (cash > 0), np.minimum(spot, 10 * cash), OPTION_MARGIN * spot)
    scale = np.where(cash > 1e3 * spot, cash, scale)  # a total, not an amount per unit

    with np.errstate(divide="ignore"):
        low, high = np.log([terms["barrier_low"], terms["barrier_high"]]) - market.log_spot[:, 0]
    distance, vol = np.minimum(-low, high), total_vol / np.sqrt(np.maximum(life, SAME_TIME))
    in_window = np.maximum(vol * np.sqrt(end), SMALLEST_TOTAL_VOL)
    longest = np.maximum(STEP_IN_INTERVALS * vol * np.sqrt(next_date), STEP_IN_DISTANCES * np.abs(distance))
    chosen = {
        "life": life,
        "steps": steps,
        "error_scale": scale,
        "fewest_paths": PATHS_BESIDE * (always & (start == 0) & (distance < CLOSE * in_window)),
        "for_greeks": np.zeros(len(life), dtype=bool),
        "is_solved_for_greeks": ((steps > 1) | on_smile) & terms["is_solvable"],
    }
    if on_smile:
        return chosen | refined_for_the_smile(batch) | {"local_vol_steps": local_vol_steps(LOCAL_VOL_STEPS, batch)}
    return chosen | {
        "reach": np.searchsorted(discrete.REACHES, distance / in_window),
        "longest_step": np.where((next_date > 0) & (total_vol > 0), longest, 0.0),
    }


def _steps_needed(batch: Batch, trades: Indices, start: Array, end: Array) -> NDArray[np.int64]:
    """The fewest steps within which carry, and interest if it matters, are nearly in proportion to variance."""
    times = np.linspace(start, end, STEP_COUNTS[-1] + 1, axis=1)
    path = batch.along(trades.repeat(times.shape[1]), times.ravel())
    growth, variance, log_discount = (table[:, 0].reshape(times.shape) for table in path.by_point())
    variance, timed = (
        np.minimum.accumulate(variance[:, ::-1], axis=1)[:, ::-1],
        batch.terms["at_hit"][trades, None] != 0,
    )
    curves = np.array([growth / np.sqrt(np.maximum(variance[:, -1:], 1e-12)), log_discount * timed])
    points, lengths = np.arange(STEP_COUNTS[-1])[None], STEP_COUNTS[-1] // STEP_COUNTS[:, None]
    left = points // lengths * lengths
    shares = (variance[:, points] - variance[:, left]) / (variance[:, left + lengths] - variance[:, left] + 1e-30)
    chords = curves[..., left] + shares * (curves[..., left + lengths] - curves[..., left])
    return STEP_COUNTS[
        np.argmax(np.abs(curves[..., points] - chords).mean(axis=-1).sum(axis=0) < STRAIGHT_ENOUGH, axis=1)
    ]


def _simulation(batch: Batch, terms: Terms, on_smile: bool) -> Simulation:
    """Each trade's sampler: full paths, or conditional Monte Carlo for monitoring dates on a flat vol."""
    schedules, in_asset = _schedules(terms, batch.elapsed), terms["hit_in_asset"].astype(bool)
    further_steps = terms["local_vol_steps"].tolist() if on_smile else [0] * len(schedules)
    grids = [time_grid(schedule.shares, steps) for schedule, steps in zip(schedules, further_steps, strict=True)]
    lines = market_on(batch, grids, [schedule.times for schedule in schedules])
    market, expiry = batch.market, lines.starts[1:] - 1  # where the trade's slice rules
    lines.log_forward[expiry], lines.variance[expiry] = market.log_forward, market.total_vol**2
    lines.cut_falling_variance()
    carry = lines.log_forward - market.log_spot[lines.trade]
    if in_asset.any():  # the underlying is the numeraire, so discounting is at its own yield
        lines.log_discount[:] += in_asset[lines.trade, None] * carry
    payoff = _BatchPayoffs(batch, terms, schedules, lines, on_smile)
    needs_paths = np.array([on_smile or schedule.monitoring_count == CONTINUOUS for schedule in schedules])
    process = (local_vol if on_smile else lognormal)(batch, lines, in_asset) if needs_paths.any() else None
    sums, samplers = np.zeros((len(schedules), TIMING + 1, carry.shape[1], SCRAMBLES)), list[Sampler | None]()
    for trade, (schedule, grid, claim) in enumerate(zip(schedules, grids, payoff.claims, strict=True)):
        if process and needs_paths[trade]:
            has_uniform = claim.is_timed and schedule.monitoring_count == CONTINUOUS
            widths = WIDTHS.get(len(grid.date), WIDTHS_OF_MANY_STEPS)
            design = path_design(grid, widths=widths, has_uniform=has_uniform)
            passes = survival_passes(process, claim, schedule.dates, is_smooth=not terms["is_solved_for_greeks"][trade])
            samplers.append(path_sampler(trade, grid, design, passes))
            continue
        span = slice(lines.starts[trade] + 1, lines.starts[trade + 1])
        mean = carry[span] + (in_asset[trade] - 0.5) * lines.variance[span]
        curves, count = Curves(mean, lines.variance[span], lines.log_discount[span]), schedule.monitoring_count
        if terms["for_greeks"][trade] and terms["longest_step"][trade] > 0:
            sums[trade] = survivors(claim, curves, count)[..., None]
            sums[trade, VANILLA], sums[trade, WEIGHT] = payoff.vanilla[trade, :, None], 1.0
            samplers.append(None)
        else:
            design = _discrete_design(schedule.shares.tobytes(), count, int(terms["reach"][trade]), claim.is_timed)
            samplers.append(discrete.sampler(claim, curves, design, count))
    may_miss_a_hit = [
        bool(sampler) and (on_smile or schedule.monitoring_count != CONTINUOUS or steps > 1)
        for sampler, schedule, steps in zip(samplers, schedules, terms["steps"].tolist(), strict=True)
    ]
    return Simulation(samplers, sums, payoff.estimate, payoff.undrawn_path_value * np.array(may_miss_a_hit)[:, None])


@lru_cache(maxsize=2048)
def _discrete_design(shares: bytes, monitoring_count: int, reach: int, is_timed: bool) -> Design:
    return discrete.design(np.frombuffer(shares), monitoring_count, reach, is_timed)


class _BatchPayoffs:
    """A batch's payoffs: as the claims that paths are valued on, and as the rule that turns their means into values."""

    def __init__(
        self, batch: Batch, terms: Terms, schedules: list[_MonitoringSchedule], lines: Timelines, on_smile: bool
    ) -> None:
        market, amounts = batch.market, np.array([terms[name] for name in ("asset", "cash", *CASH_LEGS)], float)
        asset, cash, self.at_hit, self.if_hit, self.if_missed = amounts[..., None]
        if (in_asset := terms["hit_in_asset"].astype(bool)[:, None]).any():
            self.at_hit = self.at_hit * np.where(in_asset, market.spot / terms["unit_price"][:, None], 1.0)
        is_call, self.knocks_in = np.isinf(terms["pay_high"]), terms["knocks_in"].astype(bool)[:, None]
        levels = np.where(is_call, terms["pay_low"], terms["pay_high"]), terms["barrier_low"], terms["barrier_high"]
        with np.errstate(divide="ignore"):
            log_levels = np.log(levels)[..., None]
        strike, low, high = log_levels - market.log_spot
        sign, table = 2.0 * is_call[:, None] - 1.0, np.empty((*low.shape, 6))
        for number, column in enumerate((asset * market.spot, cash, strike, sign, low, high)):
            table[..., number] = column
        given = amounts != 0
        pays, is_timed = given[0] | given[1], given[2]
        has_cash_legs = ~pays | is_timed | given[3] | given[4]
        self.claims = list(map(Claim, table, pays.tolist(), has_cash_legs.tolist(), is_timed.tolist()))

        monitored_now = np.array([schedule.monitored_now for schedule in schedules])[:, None]
        self.alive = ~monitored_now | (low < -payoffs.ROUNDING) & (high > payoffs.ROUNDING)
        self.discount = self.first = self.last = market.discount
        if is_timed.any():
            places = [
                span.start + np.abs(lines.years[span, None] - np.maximum(schedule.monitored, 0.0)).argmin(axis=0)
                for schedule, span in zip(schedules, lines.spans(), strict=True)
            ]
            self.first, self.last = np.exp(lines.log_discount[np.transpose(places)])
        payoff = payoffs.EuropeanPayoff(asset, cash, levels[0][:, None], log_levels[0], sign)
        if on_smile:
            self.vanilla = payoffs.smile_european(market, payoff)
        else:
            self.vanilla = payoffs.european(market, payoff, market.total_vol, market.inverse_total_vol).value
        at_stake = np.abs(self.vanilla) + np.abs(self.at_hit) + np.abs(amounts[3:]).sum(axis=0)[:, None]
        self.undrawn_path_value = UNSEEN_SHARE * at_stake * (self.alive & (market.total_vol > 0))

    def estimate(self, means: Array) -> Estimate:
        """Values from the means. The vanilla is the control variate: its exact value x the share that survives."""
        option = self.discount * self.vanilla
        value, parts = option * self.knocks_in, []
        if any(claim.pays for claim in self.claims):
            parts.append((np.where(self.knocks_in, -option, option), _share(means[SURVIVING], means[VANILLA])))
        if any(claim.has_cash_legs for claim in self.claims):
            # By parts: the discount factor at the hit, from the integral of survival against that factor's fall.
            value = value + self.discount * self.if_hit + self.at_hit * np.where(self.alive, self.first, 1.0)
            on_survival = self.discount * (self.if_missed - self.if_hit) - self.at_hit * self.last
            parts.append((on_survival, _share(means[SURVIVAL], means[WEIGHT])))
            parts.append((-self.at_hit, ratio(means[TIMING], means[WEIGHT])))
        residuals = np.zeros(means.shape[1:])
        for amount, part in parts:
            amount = amount * self.alive
            value, residuals = value + amount * part.value, residuals + amount[..., None] * part.residuals
        return Estimate(value, residuals)


def _share(part: Array, whole: Array) -> Estimate:
    """The ratio, held between 0 and 1. The limits are smoothed over a part of its standard error, for smooth Greeks."""
    mean, residuals = ratio(part, whole)
    mean, rounding = np.minimum(np.maximum(mean, -1e3), 1e3), 0.1 * root_mean_square(residuals)
    return Estimate(0.5 * (np.hypot(mean, rounding) - np.hypot(mean - 1.0, rounding) + 1.0), residuals)


def _routine(*, on_smile: bool, trades_a_task: int) -> Routine:
    simulation, choose = partial(_simulation, on_smile=on_smile), partial(_choose, on_smile=on_smile)
    routine = simulated(simulation, choose, trades_a_task=trades_a_task)
    return replace(routine, value=partial(_value, routine=routine, on_smile=on_smile))


def _value(batch: Batch, routine: Routine, on_smile: bool) -> tuple[Array, Array]:
    """A gamma on paths of many steps is mostly noise, so finite differences value such trades for their Greeks."""
    if not (solved := batch.terms["for_greeks"] & batch.terms["is_solved_for_greeks"]).any():
        return routine.value(batch)
    found = LOCAL_VOL.value(batch if on_smile else cast(Batch, _WithoutSmile(batch)))
    if solved.all():
        return found
    values, errors = np.where(solved[:, None], found, routine.value(batch))
    return values, errors


@dataclass
class _WithoutSmile:
    """A batch whose smiles are flat at the ATM vol."""

    batch: Batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self.batch, name)

    @property
    def market(self) -> Slice:
        return _flattened(self.batch.market)

    def smiles(self, trades: Indices, years: Array) -> Slice:
        return _flattened(self.batch.smiles(trades, years))


def _flattened(market: Slice) -> Slice:
    return market._replace(**dict.fromkeys(Slice._fields[-SMILE_TERMS:], np.zeros_like(market.total_vol)))


SIMULATED_BARRIER = _routine(on_smile=False, trades_a_task=16)
SIMULATED_SMILE_BARRIER = _routine(on_smile=True, trades_a_task=2)
