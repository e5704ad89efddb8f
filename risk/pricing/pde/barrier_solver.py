"""The kernel that values barrier trades by finite differences, with one scenario in each lane.

A trade is up to three claims: its option, knocked out; one unit if there is no hit; and what paying at the hit is worth
over paying at expiry. Each is solved beside its replication at expiry, which ignores all earlier hits. The smile gives
the replication's exact value, so it is a control variate, and no knock-out can be worth more.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.control_flow import Variable, each_index, if_any
from risk.kernel.maths import absolute, exp, maximum, minimum, only_if, where
from risk.kernel.simd import FEW_LANES, LANES, KernelArray, Lanes, Traced, of_width, traced
from risk.pricing.payoffs import ROUNDING, EuropeanPayoff, always_paid, between_levels, smile_european
from risk.pricing.pde.mesh import WEIGHT, Mesh
from risk.pricing.pde.stepping import Stepper, ValueRow, extrapolated
from risk.pricing.pde.vol_states import mix_states, state_average
from risk.pricing.pde.vol_table import CARRY, LOG_DISCOUNT, Moment, StepVariance
from risk.pricing.slices import Slice

OPTION, SURVIVAL, TIMING = range(3)
FIRST_TIME, STEPS, STRETCHES, CELLS, CHUNKS = range(5)  # a trade's sizes; steps and cells are the coarse solve's
# Of a time, its floats and its integers: see `TimeSteps` and `VolTable.locate`.
YEARS, SHARE, CHECKED = range(3)
BEFORE, FINE_SPAN, COARSE_SPAN, MONITORED = range(4)
RESOLUTION = 1e-7  # of a payoff's size: the mesh's far tails resolve nothing smaller


class SolverTerms(NamedTuple):
    """A trade's floats. The first five are its `EuropeanPayoff`; `at_hit` is in units, each worth `unit_price`."""

    asset: Lanes
    cash: Lanes
    strike: Lanes
    log_strike: Lanes
    sign: Lanes
    log_low: Lanes
    log_high: Lanes
    knocks_in: Lanes
    at_hit: Lanes
    hit_in_asset: Lanes
    unit_price: Lanes
    at_expiry_if_hit: Lanes
    at_expiry_if_missed: Lanes
    crowding: Lanes
    monitored_now: Lanes
    has_control: Lanes  # without it, a vanilla shows the solver's own error


@kernel
def solve(
    trades: Indices, terms: Array, sizes: Indices, times: Array, places: Indices, markets: Array, sums: Array,
    by_scenario: Array, mesh_space: Array, matrices: Array, swept: Array, row: Array, values: Array, out: Array,
) -> None:  # fmt: skip
    """Write these trades' present values to `out` (chunks x trades x lanes).

    Five arrays are work space. If they have `FEW_LANES`, only those first scenarios are solved, which is much quicker.
    """
    for chunk in range(len(sums)):
        for trade in trades:
            if values.shape[2] == FEW_LANES:
                _narrow_value(terms, sizes, times, places, markets, sums, by_scenario, mesh_space, matrices, swept,
                              row, values, out, chunk, trade, sums.shape[2])  # fmt: skip
            elif chunk < sizes[trade, CHUNKS]:
                _wide_value(terms, sizes, times, places, markets, sums, by_scenario, mesh_space, matrices, swept,
                            row, values, out, chunk, trade, sums.shape[2])  # fmt: skip


@traced
def _narrow_value(*arguments: Any) -> None:
    with of_width(FEW_LANES):
        _value(*arguments)


@traced
def _wide_value(*arguments: Any) -> None:
    with of_width(LANES):
        _value(*arguments)


def _value(
    all_terms: KernelArray, sizes: KernelArray, times: KernelArray, places: KernelArray, markets: KernelArray,
    sums: KernelArray, by_scenario: KernelArray, mesh_space: KernelArray, matrices: KernelArray, swept: KernelArray,
    row: KernelArray, values: KernelArray, out: KernelArray, chunk: int, trade: int, states: Any,
) -> None:  # fmt: skip
    """Solve one trade's claims on a coarse and a fine mesh, extrapolate, and add them up to its present value."""
    terms = SolverTerms(*(all_terms[trade, field] for field in range(len(SolverTerms._fields))))
    market = Slice(*(markets[chunk, trade, field] for field in range(len(Slice._fields))))
    first, steps, stretches, cells = (sizes.item(trade, size) for size in (FIRST_TIME, STEPS, STRETCHES, CELLS))
    timeline = _TradeTimes(times, places, (sums, by_scenario, chunk), first + 2 * steps, market)
    low, high = terms.log_low - market.log_spot, terms.log_high - market.log_spot
    is_hit = (terms.monitored_now > 0.0) & ((low > -ROUNDING) | (high < ROUNDING))
    has_option = absolute(terms.asset) + absolute(terms.cash) > 0.0
    pays_at_hit = absolute(terms.at_hit) > 0.0
    pays = pays_at_hit | (absolute(terms.at_expiry_if_hit) + absolute(terms.at_expiry_if_missed) > 0.0)

    found = [Variable(low, 0.0) for _ in (OPTION, SURVIVAL, TIMING)]
    with each_index(len(found), steps) as claim:
        is_option, is_timing = claim <= float(OPTION), claim >= float(TIMING)
        with if_any(~is_hit & (is_option & has_option | ~is_option & ~is_timing & pays | is_timing & pays_at_hit)):
            certain = always_paid(market, where(is_timing, 0.0, 1.0))
            payoff = EuropeanPayoff(*(where(is_option, *pair) for pair in zip(terms, certain, strict=False)))
            coarse, solved = Variable(low, (1.0, 1.0)), Variable(low, (where(is_timing, 0.0, 1.0), 1.0))
            with if_any(timeline.years > 0.0), each_index(2, steps) as fineness:
                levels = where(low > -np.inf, low, 0.0), where(high < np.inf, high, 0.0)
                mesh = Mesh(mesh_space, market, levels, stretches, cells * (fineness + 1), terms.crowding)
                solver = _Solver(mesh, market, terms, timeline, values, states, is_timing)
                pair = solver.run(payoff, steps * (fineness + 1), 2 - fineness, row, (matrices, swept))
                solved.set(tuple(map(extrapolated, pair, coarse.get())))
                coarse.set(pair)
            is_cut = timeline.is_checked(timeline.last)
            cuts = where(is_cut, terms.log_low, -np.inf), where(is_cut, terms.log_high, np.inf)
            exact = between_levels(partial(smile_european, market), payoff, *cuts)
            jump = absolute(payoff.asset * payoff.strike + payoff.cash)
            least = RESOLUTION * (absolute(payoff.asset) * market.spot * market.total_vol + jump) + 1e-30
            claimed, replicated = solved.get()
            value = where(
                ~is_timing & (terms.has_control > 0.0),
                _with_control_variate(claimed, replicated, exact, least),
                claimed,
            )
            for number, variable in enumerate(found):
                variable.set(value, ~is_hit & (claim >= float(number)) & (claim <= float(number)))

    option, survival, timing = (variable.get() for variable in found)
    knocks_in = has_option & (terms.knocks_in > 0.0)
    option = only_if(knocks_in, lambda: smile_european(market, EuropeanPayoff(*terms[:5])) - option, option)
    if_hit = terms.at_expiry_if_hit + where(is_hit, 0.0, terms.at_hit)
    at_expiry = option + terms.at_expiry_if_missed * survival + if_hit * (1.0 - survival) + terms.at_hit * timing
    now = where(is_hit, terms.at_hit * where(terms.hit_in_asset > 0.0, market.spot / terms.unit_price, 1.0), 0.0)
    out[chunk, trade] = market.discount * at_expiry + now + 0.0 * market.log_forward  # lets a NaN market through


def _with_control_variate(knock_out: Lanes, replication: Lanes, exact: Lanes, least: Lanes) -> Lanes:
    """The knock-out, corrected for the error in the solved replication, and between zero and the exact one.

    The correction is whole where a hit is remote, and fades with the square of the share that is not knocked out.
    Amounts under `least` fade to nothing, without a kink.
    """

    def faded(amount: Lanes, scale: Lanes) -> Lanes:
        square = amount * amount / (scale * scale)
        return maximum(amount, 0.0) * square * square / (square * square + 1.0)

    # Beside a barrier the knock-out is tiny and yet well resolved.
    kept, lost = faded(knock_out, 1e-3 * least), faded(replication - knock_out, least)
    weight = kept * (kept + lost) + least * least
    return exact * weight / (weight + lost * exact)


class _TradeTimes:
    """A trade's time steps, and the term structures at them, adjusted to match its own forward and discount factor."""

    def __init__(
        self, times: KernelArray, places: KernelArray, table: tuple[Any, Any, Any], last: Traced,
        market: Slice,
    ) -> None:  # fmt: skip
        self.times, self.places, self.table, self.last = times, places, table, last
        self.years, expiry, self.log_discount = times[last, YEARS], self.moment(last), market.log_discount
        self.more_carry = (market.log_forward - market.log_spot - expiry.read(CARRY)) / self.years
        self.more_discount = (market.log_discount - expiry.read(LOG_DISCOUNT)) / self.years

    def moment(self, time: Traced) -> Moment:
        return Moment(*self.table, self.places.item(time, BEFORE), self.times[time, SHARE])

    def at(self, time: Traced) -> Lanes:
        return self.times[time, YEARS]

    def is_checked(self, time: Traced) -> Lanes:
        return self.times[time, CHECKED] > 0.0

    def is_monitored(self, time: Traced) -> Lanes:
        return self.places.item(time, MONITORED) > 0.0

    def span(self, time: Traced, stride: Traced) -> Traced:
        return self.places.item(time, FINE_SPAN - 1 + stride)

    def carry(self, time: Traced) -> Lanes:
        return self.moment(time).read(CARRY) + self.more_carry * self.at(time)

    def interest(self, time: Traced) -> Lanes:
        """The log of what one unit paid at this time grows to by delivery."""
        return self.moment(time).read(LOG_DISCOUNT) + self.more_discount * self.at(time) - self.log_discount


class _Solver:
    """One claim on one mesh. Each vol state has two rows of `values`: the claim, and then its replication."""

    def __init__(
        self, mesh: Mesh, market: Slice, terms: SolverTerms, timeline: _TradeTimes, values: KernelArray,
        states: Traced, is_timing: Lanes,
    ) -> None:  # fmt: skip
        self.mesh, self.market, self.terms, self.timeline = mesh, market, terms, timeline
        self.values, self.states, self.is_timing = values, states, is_timing
        self.low = where(terms.log_low > -np.inf, mesh.levels[0], -np.inf)
        self.high = where(terms.log_high < np.inf, mesh.levels[1], np.inf)

    def run(
        self, payoff: EuropeanPayoff, steps: Traced, stride: Traced, row: KernelArray, space: tuple[KernelArray, ...]
    ) -> tuple[Lanes, Lanes]:
        """The undiscounted values at spot of the claim and of its replication."""
        mesh, timeline, values = self.mesh, self.timeline, self.values
        self._start(payoff)
        later_middle = Variable(self.low, timeline.years)
        with each_index(steps) as step:
            end = timeline.last - step * stride
            start, is_monitored = end - stride, timeline.is_monitored(end)
            middle = 0.5 * (timeline.at(start) + timeline.at(end))
            mix_states(values, 2, self.states, mesh.last + 1, middle, later_middle.get())
            later_middle.set(middle)
            with if_any(is_monitored & (self.is_timing | timeline.is_checked(end))):
                self._knock(0.5 * (timeline.interest(start) + timeline.interest(end)), is_for_a_step=True)
            span = timeline.span(end, stride)
            held = where(is_monitored, self.low, -np.inf), where(is_monitored, self.high, np.inf)
            with each_index(self.states) as state:
                claim = ValueRow(2 * state, 2 * state + timeline.places.item(end, MONITORED), *held)
                stepper = Stepper(mesh, values, (claim, ValueRow(2 * state + 1, 2 * state, -np.inf, np.inf)), *space)
                with if_any(span > 0.0):
                    first = end - span
                    early, late = timeline.carry(first), timeline.carry(end)
                    moments = timeline.moment(first), timeline.moment(end)
                    variance = StepVariance(*moments, state, timeline.at(first) <= 0.0, row)
                    stepper.start(variance, 0.5 * (early + late), late - early, (1.0 * span) / (1.0 * stride))
                with if_any(span <= 0.0):
                    stepper.start_again()
                stepper.finish()
            with if_any(timeline.is_checked(start) & (step + 1 < steps)):
                self._knock(timeline.interest(start), is_for_a_step=False)
        claim, replication = (
            mesh.at_spot(lambda node, column=column: state_average(values, 2, self.states, column, node))  # type: ignore[misc]
            for column in (0, 1)
        )
        return claim, replication

    def _start(self, payoff: EuropeanPayoff) -> None:
        """Set the values at expiry."""
        mesh, market, last = self.mesh, self.market, self.timeline.last
        is_cut = self.timeline.is_checked(last)
        low, high = where(is_cut, self.low, -np.inf), where(is_cut, self.high, np.inf)
        mesh.weigh_beyond(payoff.log_strike - market.log_spot, payoff.sign, low, high)
        interest = self.timeline.interest(last)
        with each_index(mesh.last + 1) as node:
            paid = (payoff.asset * market.spot * exp(mesh.position(node)) + payoff.cash) * mesh.space[WEIGHT, node]
            knocked = only_if(
                self.is_timing & is_cut, lambda: (1.0 - self._alive(node)) * self._early_payment_gain(node, interest)
            )
            with each_index(self.states) as state:
                self.values[2 * state, node], self.values[2 * state + 1, node] = paid + knocked, paid

    def _knock(self, interest: Lanes, *, is_for_a_step: bool) -> None:
        """Give the claim its value at a hit, beyond the barriers. On a date, a node on one is partly beyond it."""
        with each_index(self.mesh.last + 1) as node:
            at = self.mesh.position(node)
            alive = where((at > self.low) & (at < self.high), 1.0, 0.0) if is_for_a_step else self._alive(node)
            gain = only_if(self.is_timing & (alive < 1.0), lambda: self._early_payment_gain(node, interest))
            with each_index(self.states) as state:
                self.values[2 * state, node] = alive * self.values[2 * state, node] + (1.0 - alive) * gain

    def _alive(self, node: Traced) -> Lanes:
        """The share of a node's two cells that lies between the barriers."""
        (below, above), counted = self.mesh.gaps(node), self.mesh.cells_between(node, self.low, self.high)
        return minimum((counted[0] + counted[1]) / (below + above), 1.0)

    def _early_payment_gain(self, node: Traced, interest: Lanes) -> Lanes:
        """What one unit of `at_hit` that is paid at this node is worth at delivery, less one."""
        in_asset, terms = self.terms.hit_in_asset > 0.0, self.terms
        growth = exp(interest + where(in_asset, self.mesh.position(node), 0.0))
        return growth * where(in_asset, self.market.spot / terms.unit_price, 1.0) - 1.0
