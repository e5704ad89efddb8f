"""Exact Greeks by forward automatic differentiation (autodiff): the pricing formulas are run on dual numbers."""

from typing import Any

import numpy as np

from risk.book import Book, ModelGroup
from risk.greeks.units import Derivatives
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.kernel.autodiff import Dual
from risk.market.scenario_set import ScenarioSet
from risk.pricing.models import Formula
from risk.pricing.slices import (
    CARRY,
    LOG_DISCOUNT,
    LOG_SPOT,
    QUANTITIES,
    SKEW,
    Linear,
    Slice,
    make_slice,
    smile_terms,
    vol_step_share,
)
from risk.valuation.revaluation import todays_slices
from risk.valuation.tasks import MarketLike

# The directions of differentiation. From CARRY_ON there is one for each linear quantity of a slice.
# The last, ANCHOR, moves the centre of the smile.
SPOT, VOL, TIME, CARRY_ON = range(4)
ANCHOR = CARRY_ON + QUANTITIES - CARRY
FLAT_DIRECTIONS = CARRY_ON + SKEW - CARRY
PAIRS = [SPOT, SPOT, VOL, SPOT], [SPOT, VOL, VOL, TIME]
TRADES_A_TASK = 6000
HALF_A_DAY = 0.5  # slices are linear in time within a day, so this difference is their exact slope


def exact_derivatives(book: Book, market: MarketLike) -> tuple[Derivatives, Array]:
    """The derivatives of the book's formulas, and those by each linear quantity (quantities x trades)."""
    grid = book.grid
    given, today = todays_slices(book, market)
    level = np.array(given)
    by_time = (np.array(todays_slices(book, market, HALF_A_DAY)[0]) - level) / HALF_A_DAY
    by_vol, by_vol_twice = _vol_slopes(book, market, today)

    def differentiate(group: ModelGroup) -> Dual:
        slices, slice_of = np.unique(book.slice_of[group.trades], return_inverse=True)
        directions = ANCHOR + 1 if grid.has_smile[slices].any() else FLAT_DIRECTIONS
        first, second = np.zeros((QUANTITIES, directions, len(slices))), np.zeros((QUANTITIES, 4, len(slices)))
        first[LOG_SPOT, SPOT] = 1.0
        first[:, VOL], first[:, TIME], second[:, 2] = by_vol[:, slices], by_time[:, slices], by_vol_twice[:, slices]
        for direction in range(CARRY_ON, min(directions, ANCHOR)):
            first[CARRY + direction - CARRY_ON, direction] = 1.0
        duals = Linear(*(Dual(*parts, PAIRS) for parts in zip(level[:, slices], first, second, strict=True)))
        anchor = duals.log_spot + duals.carry
        if market.sticky_strike:
            anchor.first[[SPOT, CARRY_ON]] = 0.0
        anchor.first[ANCHOR:] = 1.0
        assert isinstance(group.model, Formula)
        with np.errstate(all="ignore"):  # in branches that are not taken
            seen: Any = _ByTrade(make_slice(duals, anchor, grid.atm_shift[slices], grid.is_normal[slices]), slice_of)
            return group.model.value(seen, group.model.terms(**group.terms)) * book.quantity[group.trades]

    formulas = (group for group in book.model_groups if isinstance(group.model, Formula))
    tasks = [
        group.take(slice(at, at + TRADES_A_TASK))
        for group in formulas
        for at in range(0, len(group.trades), TRADES_A_TASK)
    ]
    first, second = np.zeros((ANCHOR + 1, len(book))), np.zeros((4, len(book)))
    with threads.limited_to(None if len(book) > TRADES_A_TASK else 1):
        for group, dual in zip(tasks, threads.in_order(differentiate, tasks), strict=True):
            first[: len(dual.first), group.trades] += dual.first
            second[:, group.trades] += dual.second
    by_quantity = np.vstack([np.zeros((CARRY, len(book))), first[CARRY_ON:ANCHOR]])
    delivery, carry_years = (
        np.append(years, 0.0)[book.slice_of]
        for years in (grid.delivery_years, grid.has_carry * (grid.delivery_years - grid.spot_years))
    )
    raw = Derivatives(
        spot=first[SPOT],
        spot_spot=second[0],
        vol=first[VOL],
        spot_vol=second[1],
        vol_vol=second[2],
        time=first[TIME],
        spot_time=second[3],
        domestic=by_quantity[CARRY] * carry_years - by_quantity[LOG_DISCOUNT] * delivery,
        foreign=-by_quantity[CARRY] * carry_years,
        spot_other_smile=first[SPOT] + (first[ANCHOR] if market.sticky_strike else -first[ANCHOR]),
    )
    return raw, by_quantity


def _vol_slopes(book: Book, market: MarketLike, today: Slice) -> tuple[Array, Array]:
    """How each slice's quantities move with all its ATM vols together: first and second derivatives.

    Variance is quadratic in the vols, so five points give it exactly, and the smile's fit to about ten digits.
    """
    grid, slopes = book.grid, np.zeros((book.grid.state_rows, 2))
    shares, vols = vol_step_share(smile_terms(today)), today.total_vol / np.sqrt(np.maximum(grid.years, 1e-300))
    for underlying, trades in book.by_underlying.items():
        slices = np.unique(book.slice_of[trades])
        if len(with_time := slices[today.total_vol[slices] > 0]):
            step = 0.002 * np.median(vols[with_time]) * shares[with_time].min()
            bumps: ScenarioSet = market.bumps(underlying, vol=step * np.arange(-2, 3))
            factors = grid.factors(slices)
            rows, state = market.filled_rows(factors), market.compact_state(bumps, factors)
            changes = np.nan_to_num(state - state[:, [2]])  # a negative price has no log, and no slice reads it
            these = changes @ np.array([[1, -8, 0, 8, -1] / (12 * step), [-1, 16, 0, 16, -1] / (12 * step * step)]).T
            slopes[rows] = np.where(these != 0, these, slopes[rows])  # a pair and its inverse share their vols
    by_vol, by_vol_twice = (grid.matrix() @ slopes).reshape(-1, QUANTITIES, 2).T
    return by_vol, by_vol_twice


class _ByTrade:
    """A slice of dual numbers, spread from slices to trades for just the fields that a formula reads."""

    def __init__(self, slices: Slice, slice_of: Indices) -> None:
        self._slices, self._slice_of = slices, slice_of

    def __getattr__(self, name: str) -> Dual:
        dual, at = getattr(self._slices, name), self._slice_of
        self.__dict__[name] = Dual(dual.value[at], dual.first.take(at, axis=1), dual.second.take(at, axis=1), PAIRS)
        return self.__dict__[name]
