"""Turn a rule for what happens at each fixing into a routine, on either process.

The trades' terms are `fixing_shares` (arrays of times, as shares of `life`), the simulation's, and the rule's own.
"""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, NamedTuple

from risk.kernel.control_flow import only_if
from risk.kernel.maths import Number, exp_in_range
from risk.kernel.simd import Lanes
from risk.pricing.models import Batch, Routine
from risk.pricing.monte_carlo.engine import Simulation, Terms, plain_simulation, simulated
from risk.pricing.monte_carlo.local_vol import local_vol, local_vol_steps
from risk.pricing.monte_carlo.lognormal import lognormal
from risk.pricing.monte_carlo.paths import Pass, Payoff, path_design, path_sampler
from risk.pricing.monte_carlo.step import Step
from risk.pricing.monte_carlo.time_grid import market_on, time_grid

LOCAL_VOL_STEPS = 24

Rule = Callable[[Any, Lanes, Lanes, Any], Any]


class _FixingDate(NamedTuple):
    spot: Number


def on_fixings(rule: Rule, start: Any, terms: Any, *, on_smile: bool) -> Routine:
    """The routine whose state after each fixing is `rule(state, price, discount factor, terms)`.

    `start` is the first state: a NamedTuple of floats, whose field `paid` ends as the path's present value. `terms` is
    the NamedTuple class of the rule's terms. The rule is written in `maths`, like a formula.
    """
    payoff = Payoff(update_wrapper(partial(_advance, rule), rule), start, terms, _FixingDate)
    simulation, choose = partial(_simulation, payoff=payoff, on_smile=on_smile), partial(_choose, on_smile=on_smile)
    return simulated(simulation, choose, trades_a_task=4 if on_smile else 16)


def _advance(rule: Rule, state: Any, step: Step, terms: Any) -> tuple[Lanes, Any]:
    end = step.move.end(step.z)

    def fixed() -> Any:
        return rule(state, step.date.spot * exp_in_range(end), exp_in_range(step.log_discounts[1]), terms)

    return end, only_if(step.arrives, fixed, state)


def _choose(batch: Batch, on_smile: bool) -> Terms:
    steps = local_vol_steps(LOCAL_VOL_STEPS, batch)
    return {"error_scale": batch.market.spot[:, 0], "local_vol_steps": steps * on_smile}


def _simulation(batch: Batch, terms: Terms, payoff: Payoff, on_smile: bool) -> Simulation:
    fixings, spot = terms["fixing_shares"], batch.market.spot
    grids = list(map(time_grid, fixings, terms["local_vol_steps"].tolist()))
    lines = market_on(
        batch, grids, [its * life - batch.elapsed for its, life in zip(fixings, terms["life"], strict=True)]
    )
    lines.cut_falling_variance()
    process, samplers = (local_vol if on_smile else lognormal)(batch, lines), []
    for trade, grid in enumerate(grids):
        own = payoff.terms._make(terms[name][trade] for name in payoff.terms._fields)
        its_pass = Pass(process, payoff, own, _FixingDate(spot[trade, None]), {"paid": 0})
        samplers.append(path_sampler(trade, grid, path_design(grid), [its_pass]))
    return plain_simulation(samplers, spot.shape[1])
