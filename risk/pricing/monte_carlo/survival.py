"""The payoff of barrier options and touches: a path never dies, and is weighted by the probability that it survives.

On a monitoring date the price is drawn conditional on survival, and at expiry on a payment too, so values have no jump
at a barrier or a strike. Continuous monitoring weights a step by the probability that its Brownian bridge does not hit.
"""

from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array
from risk.kernel.control_flow import only_if
from risk.kernel.maths import Number, clip, exp_in_range
from risk.kernel.simd import Lanes, where
from risk.pricing import path_payoff
from risk.pricing.monte_carlo.paths import WEIGHT, Pass, Payoff, Process
from risk.pricing.monte_carlo.step import NO_LIMIT, Step
from risk.pricing.path_payoff import SURVIVAL, SURVIVING, TIMING, VANILLA, Claim


class SurvivalTerms(NamedTuple):
    """asset x price / spot + cash is paid on surviving paths that end between `pay_low` and `pay_high`."""

    asset: Number
    cash: Number
    pay_low: Number
    pay_high: Number
    low: Number
    high: Number
    is_timed: Number
    is_smooth: Number  # ends are conditional under continuous monitoring too, which only Greeks need


class BarrierDate(NamedTuple):
    """What is true of one date of a barrier trade, as ones and zeros."""

    is_monitored: Number
    is_monitored_before: Number  # continuously, since the date before
    follows_monitoring: Number  # the time since the date before lies between the first and the last monitoring
    is_expiry: Number


class SurvivalState(NamedTuple):
    """A path so far: its probability of no hit, and what it has earned."""

    survival: Lanes = 1.0
    paid: Lanes = 0.0  # undiscounted
    timing: Lanes = 0.0  # as in `Claim`


def _advance(state: SurvivalState, step: Step, terms: SurvivalTerms) -> tuple[Lanes, SurvivalState]:
    move, date = step.move, step.date
    has_barrier = (terms.low > -NO_LIMIT) | (terms.high < NO_LIMIT)
    always, expires = has_barrier & (date.is_monitored_before > 0.0), step.arrives & (date.is_expiry > 0.0)
    at_end = always | has_barrier & step.arrives & (date.is_monitored > 0.0)
    low, high = where(at_end, terms.low, -NO_LIMIT), where(at_end, terms.high, NO_LIMIT)
    floor, cap = (
        where(expires, clip(pays, low, high), at) for pays, at in ((terms.pay_low, low), (terms.pay_high, high))
    )
    is_conditional = expires | at_end & (~always | (terms.is_smooth > 0.0))
    end, chance = only_if(is_conditional, lambda: move.end_between(step.z, floor, cap), (move.end(step.z), 1.0))
    survival = state.survival * chance * only_if(always, lambda: move.stays_between(end, low, high), 1.0)
    paid = only_if(expires, lambda: survival * (terms.asset * exp_in_range(clip(end, -700.0, 700.0)) + terms.cash))
    timing = only_if(terms.is_timed * date.follows_monitoring > 0.0, lambda: _timing(step, terms, always))
    return end, SurvivalState(survival, paid, state.timing + state.survival * timing)


def _timing(step: Step, terms: SurvivalTerms, is_continuous: Lanes) -> Lanes:
    """The step's integral of the probability of surviving it against the fall of the discount factor."""
    before, after = step.log_discounts

    def at_a_moment() -> Lanes:
        """Early moments are drawn more often, as survival falls fastest then."""
        share = step.uniform * step.uniform * step.uniform
        part = step.move.part(share)
        end, chance = part.end_between(step.z, terms.low, terms.high)
        fall = 3.0 * step.uniform * step.uniform * (before - after) * exp_in_range(before + share * (after - before))
        return fall * chance * part.stays_between(end, terms.low, terms.high)

    return only_if(is_continuous, at_a_moment, exp_in_range(before) - exp_in_range(after))


SURVIVOR = Payoff(_advance, SurvivalState(), SurvivalTerms, BarrierDate)


def survival_passes(process: Process, claim: Claim, dates: BarrierDate, *, is_smooth: bool) -> list[Pass]:
    """The passes that give the expectations which the claim needs."""
    asset, cash, strike, sign, low, high = claim.table.T
    strike, low, high = (np.clip(level, -NO_LIMIT, NO_LIMIT) for level in (strike, low, high))
    paying: tuple[Array, Array] = np.where(sign > 0, strike, -NO_LIMIT), np.where(sign > 0, NO_LIMIT, strike)
    wanted = []
    if claim.pays:
        wanted.append((SurvivalTerms(asset, cash, *paying, -NO_LIMIT, NO_LIMIT, 0.0, 0.0), {"paid": VANILLA}))
        wanted.append((SurvivalTerms(asset, cash, *paying, low, high, 0.0, is_smooth), {"paid": SURVIVING}))
    if claim.has_cash_legs:
        sums = {"survival": SURVIVAL, "timing": TIMING, WEIGHT: path_payoff.WEIGHT}
        wanted.append((SurvivalTerms(0.0, 0.0, -NO_LIMIT, NO_LIMIT, low, high, claim.is_timed, is_smooth), sums))
    return [Pass(process, SURVIVOR, terms, dates, sums) for terms, sums in wanted]
