"""TARFs and accumulators by simulation: the second opinion on a value, and the statistics of a trade's life."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from risk.kernel.control_flow import only_if
from risk.kernel.maths import Number, clip, exp_in_range, log, maximum, where
from risk.kernel.simd import Lanes
from risk.pricing.models import Batch, Routine
from risk.pricing.monte_carlo.engine import Simulation, Terms, plain_simulation, simulated
from risk.pricing.monte_carlo.local_vol import local_vol, local_vol_steps
from risk.pricing.monte_carlo.lognormal import lognormal
from risk.pricing.monte_carlo.paths import Pass, Payoff, path_design, path_sampler
from risk.pricing.monte_carlo.step import NO_LIMIT, Step
from risk.pricing.monte_carlo.time_grid import market_on, time_grid
from risk.pricing.target_redemption.curves import on_value_dates, payment_factors
from risk.pricing.target_redemption.terms import Rules, is_inside, rules_of, settle

LOCAL_VOL_STEPS = 32
SHORTEST_LIFE = 1e-12  # years
STATISTIC_SCALE = 10.0  # times the target error: a thousandth of a year, or of certainty, by default


class RedemptionDate(NamedTuple):
    """The terms of one fixing."""

    spot: Number
    strike: Number
    second_strike: Number
    discount: Number
    growth: Number  # this and the discount are the `payment_factors`
    number: Number  # of the fixing, from zero
    years: Number  # since the fixing before


class RedemptionState(NamedTuple):
    """A path so far. Each field's mean is a value or a statistic."""

    alive: Lanes = 1.0  # the chance of it, given the path's points
    alive_before: Lanes = 1.0  # just after the last fixing
    used: Lanes = 0.0  # of the target
    paid: Lanes = 0.0
    life: Lanes = 0.0
    ends_next: Lanes = 0.0
    ends: Lanes = 0.0  # by the last fixing


def _advance(state: RedemptionState, step: Step, rules: Rules) -> tuple[Lanes, RedemptionState]:
    end, date = step.move.end(step.z), step.date

    def stays_clear() -> Lanes:
        low, high = (log(clip(at / date.spot, 1e-300, 1e300)) for at in (rules.knock_out_low, rules.knock_out_high))
        low, high = (
            where(rules.knock_out_low > 0.0, low, -NO_LIMIT),
            where(rules.knock_out_high < np.inf, high, NO_LIMIT),
        )
        return step.move.stays_between(end, low, high)

    has_barrier = (rules.knock_out_low > 0.0) | (rules.knock_out_high < np.inf)
    state = state._replace(alive=state.alive * only_if(has_barrier & (rules.is_continuous > 0.0), stays_clear, 1.0))

    def fixed() -> RedemptionState:
        price = date.spot * exp_in_range(end)
        outcome = settle(price, date.strike, date.second_strike, rules.target - state.used, rules)
        alive, is_guaranteed = where(is_inside(price, rules), state.alive, 0.0), date.number < rules.guaranteed
        after = where(outcome.redeems, 0.0, alive)
        return RedemptionState(
            after,
            after,
            where(rules.target < np.inf, maximum(rules.target - outcome.left, 0.0), 0.0),
            state.paid
            + where(is_guaranteed, 1.0, alive) * (date.discount * outcome.paid + date.growth * outcome.in_base),
            state.life + where(is_guaranteed, 1.0, state.alive_before) * date.years,
            where(date.number > 0.0, state.ends_next, 1.0 - after),
            1.0 - after,
        )

    return end, only_if(step.arrives, fixed, state)


PAYOFF = Payoff(_advance, RedemptionState(), Rules, RedemptionDate)


def _choose(batch: Batch, on_smile: bool, quantity: str) -> Terms:
    counts = np.array([len(times) for times in batch.terms["fixing_times"]])
    unit = np.where(batch.terms["is_inverted"] > 0, 1.0, batch.market.spot[:, 0])
    scale = unit * np.sqrt(counts) if quantity == "paid" else np.full(len(counts), STATISTIC_SCALE)
    return {"error_scale": scale, "local_vol_steps": local_vol_steps(LOCAL_VOL_STEPS, batch) * on_smile}


def _simulation(batch: Batch, terms: Terms, on_smile: bool, quantity: str) -> Simulation:
    fixings, spot = terms["fixing_times"], batch.market.spot
    shares = [(times + SHORTEST_LIFE) / (times[-1] + SHORTEST_LIFE) for times in fixings]
    grids = list(map(time_grid, shares, terms["local_vol_steps"].tolist()))
    left = [np.maximum(times - batch.elapsed, 0.0) for times in fixings]
    lines = on_value_dates(batch, market_on(batch, grids, left))
    lines.cut_falling_variance()
    process, samplers = (local_vol if on_smile else lognormal)(batch, lines), []
    for trade, (grid, factors) in enumerate(zip(grids, payment_factors(batch), strict=True)):
        strikes, gaps = (terms["strikes"][trade], terms["second_strikes"][trade]), np.diff(left[trade], prepend=0.0)
        dates = RedemptionDate(spot[trade, None], *strikes, factors[:, 0], factors[:, 1], np.arange(len(gaps)), gaps)
        its_pass = Pass(process, PAYOFF, rules_of(terms, trade), dates, {quantity: 0})
        samplers.append(path_sampler(trade, grid, path_design(grid), [its_pass]))
    return plain_simulation(samplers, spot.shape[1])


def simulation_of(quantity: str, on_smile: bool) -> Routine:
    """The routine whose value is the mean of this field of `RedemptionState`."""
    chosen: dict[str, Any] = {"on_smile": on_smile, "quantity": quantity}
    return simulated(partial(_simulation, **chosen), partial(_choose, **chosen), trades_a_task=4 if on_smile else 16)
