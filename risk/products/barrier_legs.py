"""Choose the pricing model for each barrier option, digital and touch, whether it has been touched or not."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Mask
from risk.pricing.barriers.routines import closed_form_routine, opposite
from risk.pricing.barriers.single import FLAT_BARRIER, FLAT_TOUCH, SMILE_BARRIER, SMILE_TOUCH, SingleBarrier
from risk.pricing.monte_carlo.barrier import SIMULATED_BARRIER, SIMULATED_SMILE_BARRIER, simulated_barrier_terms
from risk.pricing.payoffs import DIGITAL, OWED, EuropeanPayoff, Owed
from risk.pricing.pde.barrier import LOCAL_VOL, solver_terms
from risk.products.barrier_at_expiry import is_monitored_at_expiry, replicate
from risk.products.barrier_history import find_touches
from risk.products.barrier_terms import DOUBLE, KINDS, MONITORING, UP, Barriers
from risk.products.contract import Trades
from risk.products.european import mark_expiry_kink, price_vanillas
from risk.products.expiry import ended_in_the_money, settle
from risk.products.mixing import read_mixing
from risk.products.simulation import simulation_terms
from risk.statuses import KNOCKED_IN, KNOCKED_OUT

MODELS = ("closed_form", "local_vol", "monte_carlo")
STEADY_CARRY = 12.0  # in total vols; with more carry, spot is nearly deterministic and the PDE mesh too coarse
MANY = 100  # double or window barriers of one kind get their own kernel; fewer share one that serves all


class Payments(NamedTuple):
    """What a unit pays on a hit or a miss, in the quote currency; `at_hit` is in the asset where `hit_in_asset`."""

    at_hit: Array
    hit_in_asset: Mask
    at_expiry_if_hit: Array
    at_expiry_if_missed: Array


def read_rebate(trades: Trades, barriers: Barriers, largest: Array) -> Payments:
    """Read the rebate. A knock-out pays it at the hit, and a knock-in at expiry if there was no hit."""
    table, rebate = trades.table, np.nan_to_num(trades.table.numbers("rebate"))
    table.refuse((rebate != 0) & (barriers.kind < 0), "rebate", "needs a barrier; clear it or give barrier_type")
    table.refuse(
        (np.abs(rebate) > largest) & ~np.asarray(trades.accepted),
        "rebate",
        lambda row: f"{rebate[row]:g} looks like a total; give it in the quote currency per unit of notional",
    )
    trades.extra["rebate"], late = rebate, rebate * barriers.knocks_in
    return Payments(rebate - late, np.zeros(len(trades), bool), np.zeros(len(trades)), late)


def price_barriers(
    trades: Trades, barriers: Barriers, payoff: EuropeanPayoff, payments: Payments, *, is_vanilla: bool
) -> Mask:
    """Give the trades their models, and return which are touched. `payoff` is what the barriers knock in or out."""
    touched, today = find_touches(trades, barriers)
    knocks_in, has_payoff = barriers.knocks_in, (payoff.asset != 0) | (payoff.cash != 0)
    late = np.where(touched, payments.at_expiry_if_hit, payments.at_expiry_if_missed)
    if trades.dated:
        trades.extra |= _description(trades, barriers)
    if trades.has_expired:
        pays = has_payoff & (touched == knocks_in)
        pays &= ended_in_the_money(trades, payoff.strike, payoff.sign, pays)
        settle(trades, payoff.asset * pays, payoff.cash * pays + late)
        return touched
    decided = touched | (barriers.kind < 0) | (barriers.end < 0)
    trades.status[touched] = np.where(knocks_in, KNOCKED_IN, KNOCKED_OUT)[touched]

    unconditional = decided & (touched == knocks_in) & has_payoff
    if is_vanilla:
        price_vanillas(trades, unconditional, payoff.strike, payoff.sign)
    else:
        trades.price_with(DIGITAL, unconditional, payoff)
    due = payments.at_hit * today  # an earlier hit has been paid for
    owed = Owed(due * payments.hit_in_asset, due * ~payments.hit_in_asset, late)
    trades.price_with(OWED, decided & (~unconditional | (late != 0)), owed)

    replicated = ~decided & is_monitored_at_expiry(trades, barriers) & trades.has_smile & trades.settings.vanna_volga
    replicated &= np.isin(trades.model, ["", "closed_form"]) & ~payments.hit_in_asset
    replicate(trades, replicated, barriers, payoff, payments.at_hit, *payments[2:])
    _price_undecided(trades, barriers, payoff, payments, ~decided & ~replicated)
    near = ~decided & barriers.monitored_now
    trades.low_edge = np.where(near, np.maximum(barriers.low, trades.low_edge), trades.low_edge)
    trades.high_edge = np.where(near, np.minimum(barriers.high, trades.high_edge), trades.high_edge)
    mark_expiry_kink(trades, has_payoff & (unconditional | ~decided), payoff.strike)
    return touched


def _price_undecided(
    trades: Trades, barriers: Barriers, payoff: EuropeanPayoff, payments: Payments, which: Mask
) -> None:
    """Price trades that may still be touched: by Black-Scholes or vanna-volga, on local vol, or by Monte Carlo."""
    table, in_asset = trades.table, payments.hit_in_asset
    at_intervals, smile = barriers.monitoring_count > 0, trades.has_smile & trades.settings.vanna_volga
    inexact = at_intervals & (trades.model == "closed_form") & ~table.blank("model")
    table.refuse(inexact, "model", "a barrier monitored at intervals has no closed form; write local_vol or nothing")
    carry, mixing = np.log(trades.forward / trades.spot), read_mixing(trades)
    by_default = smile & ((trades.model == "") | at_intervals & (trades.model == "closed_form"))
    is_steady = ~trades.has_smile & (np.abs(carry) > STEADY_CARRY * trades.total_vol)
    solved = which & (by_default | (trades.model == "local_vol") & ~is_steady)
    simulated = which & ~solved & (at_intervals | (trades.model == "monte_carlo"))
    is_up, level = barriers.side == UP, np.where(barriers.side == UP, barriers.high, barriers.low)
    whole_life = (barriers.start == 0) & (barriers.end == np.inf)
    plain = which & ~simulated & ~solved & (barriers.side != DOUBLE) & whole_life

    single = SingleBarrier(*payoff, level, np.log(level), np.where(is_up, 1.0, -1.0), barriers.knocks_in, *payments)
    has_payoff = (payoff.asset != 0) | (payoff.cash != 0)
    pays = (payments.at_hit != 0) | (payments.at_expiry_if_hit != 0) | (payments.at_expiry_if_missed != 0)
    for these, option, touch in ((~smile, FLAT_BARRIER, FLAT_TOUCH), (smile, SMILE_BARRIER, SMILE_TOUCH)):
        trades.price_with(option, plain & these & has_payoff, single)
        trades.price_with(touch, plain & these & ~has_payoff, single)
    simulation = simulation_terms(trades)
    if not (rest := which & ~plain).any():
        return

    unit_price = np.where(in_asset, np.where(barriers.side == DOUBLE, trades.spot, level), 1.0)
    terms = payoff._asdict() | payments._asdict()
    terms |= {"at_hit": payments.at_hit * unit_price, "unit_price": unit_price, "knocks_in": barriers.knocks_in}
    terms |= _levels(barriers.low, barriers.high)
    terms |= {"window_start": barriers.start, "window_end": barriers.end, "smiles": smile}
    if (solved | simulated).any():
        dates = {"monitoring_count": barriers.monitoring_count, "monitoring_times": barriers.monitoring_times}
        on_mesh = solver_terms(
            terms | dates | {"mixing": mixing * solved}, trades.years, trades.spot, carry, trades.total_vol
        )
        trades.price_with(LOCAL_VOL, solved, on_mesh)
        simulation["pay_low"] = np.where(payoff.sign > 0, payoff.strike, 0.0)
        simulation["pay_high"] = np.where(payoff.sign > 0, np.inf, payoff.strike)
        on_paths = simulated_barrier_terms(**on_mesh, **simulation, is_solvable=~is_steady)
        trades.price_with(SIMULATED_BARRIER, simulated & ~smile, on_paths)
        trades.price_with(SIMULATED_SMILE_BARRIER, simulated & smile, on_paths)
    by_formula, cases = rest & ~solved & ~simulated, 4 * whole_life + 2 * in_asset + smile
    for case in np.unique(cases[by_formula]):
        these, units = by_formula & (cases == case), bool(case & 2)
        if these.sum() >= MANY:
            routine = closed_form_routine(hit_in_asset=units, with_smile=bool(case & 1), whole_life=bool(case & 4))
        else:
            routine = closed_form_routine(hit_in_asset=units, with_smile=True)
        trades.price_with(routine, these, terms)
    if trades.dated is None:
        _add_other_side(
            trades, rest & (barriers.start > 0), simulated | solved | pays | (barriers.side == DOUBLE), terms
        )


def _levels(low: Array, high: Array) -> dict[str, Array]:
    return {"barrier_low": low, "barrier_high": high, "log_low": np.log(low), "log_high": np.log(high)}


def _add_other_side(trades: Trades, windows: Mask, unfit: Mask, terms: dict[str, Any]) -> None:
    """Under QuantLib's `EndB1` only a crossing knocks, so paths that stay beyond the barrier survive too."""
    crossing = windows & (trades.table.text("variant") == "EndB1").to_numpy()
    trades.table.refuse(crossing & unfit, "variant", "EndB1 needs one barrier, no rebate and the closed form")
    low, high, knocks_in = terms["barrier_low"], terms["barrier_high"], terms["knocks_in"]
    beyond = _levels(np.where(low > 0, 0.0, high), np.where(low > 0, low, np.inf))
    routine = closed_form_routine(hit_in_asset=False, with_smile=True)
    trades.price_with(routine, crossing & ~knocks_in, terms | beyond)
    trades.price_with(opposite(routine), crossing & knocks_in, terms | beyond | {"knocks_in": False})


def _description(trades: Trades, barriers: Barriers) -> dict[str, Any]:
    """The barrier columns of `book.trades`."""
    low = np.where(barriers.low > 0, barriers.low, np.nan)
    high = np.where(barriers.high < np.inf, barriers.high, np.nan)
    is_double = barriers.side == DOUBLE
    return {
        "barrier_type": pd.Categorical.from_codes(barriers.kind, KINDS),
        "barrier": np.where(is_double, np.nan, np.fmin(low, high)),
        "barrier_low": np.where(is_double, low, np.nan),
        "barrier_high": np.where(is_double, high, np.nan),
        "window_start": trades.table.dates("window_start"),
        "window_end": trades.table.dates("window_end"),
        "monitoring": pd.Categorical.from_codes(np.where(barriers.kind < 0, -1, barriers.monitoring), MONITORING),
    }
