"""Finite differences through `revalue`, with steps that fit each trade's time left and never cross its barriers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks.units import Derivatives, Marks
from risk.kernel.arrays import Array
from risk.market.dates import DAYS_A_YEAR
from risk.market.scenario_set import ScenarioSet
from risk.pricing.models import Routine
from risk.valuation.revaluation import revalue
from risk.valuation.stacking import Cases, stacked
from risk.valuation.tasks import MarketLike

FORMULA_STEP = 5e-4  # for spot a share of the total vol, and for vol a share of the vol
FORMULA_TOLERANCE = 1e-4
ROLL_DAYS = 1 / 128
LINEAR_TOTAL_VOL = 2.0  # stands in for the total vol where a trade has none
ROUNDING = 1e-14  # of a value, as a share of the amounts that it is a difference of
SIMULATED_ROUNDING = 1e-11
LOCAL_VOL_ROUNDING = 10.0  # for each order in vol: Dupire's formula takes differences of a smile that is fitted anew

# Spot is tried at four points, in steps: around today's, or away from a barrier.
OFFSETS = np.array([[0, -1, 1, 2], [0, 1, 2, 3]])
SLOPE = np.array([[-3, -2, 6, -1], [-11, 18, -9, 2]]) / 6
CURVATURE = np.array([[-2, 1, 1, 0], [2, -5, 4, -1]])
# The scenarios: each spot at today's vol, at a higher and at a lower one; then each curve up and down.
SPOT_POINT = np.array([0, 1, 2, 3] * 3 + [0] * 4)
VOL_SIGN = np.array([0] * 4 + [1] * 4 + [-1] * 4 + [0] * 4)
DOMESTIC_SIGN = np.array([0] * 12 + [1, -1, 0, 0])
FOREIGN_SIGN = np.array([0] * 12 + [0, 0, 1, -1])
RATE_STEP = 0.25  # of the step in spot


def by_routine(book: Book, attribute: str, for_formulas: float) -> Array:
    """Each trade's largest `step` or `tolerance` among the models that price it."""
    found = np.full(len(book), for_formulas)
    for group in book.model_groups:
        if isinstance(group.model, Routine):
            found[group.trades] = np.maximum(found[group.trades], getattr(group.model, attribute))
    return found


def _term(book: Book, name: str) -> Array:
    """Each trade's largest value of this term among its models; zero if none has it."""
    found = np.zeros(len(book))
    for group in book.model_groups:
        found[group.trades] = np.maximum(found[group.trades], group.terms.get(name, 0.0))
    return found


def for_greeks(book: Book) -> Book:
    """The book with `for_greeks` set on the routines that offer it, so that they may use a smoother method."""
    if not any("for_greeks" in group.terms for group in book.model_groups):
        return book
    groups = [
        group.with_terms(for_greeks=True) if "for_greeks" in group.terms else group for group in book.model_groups
    ]
    return replace(book, model_groups=groups)


def finite_differences(
    book: Book, market: MarketLike, marks: Marks, scale: float = 1.0
) -> tuple[Derivatives, Derivatives]:
    """The priced trades' derivatives at `scale` times the usual steps, and the tolerance of each."""
    book, caps = for_greeks(book), _term(book, "longest_step")
    shortened = _term(book, "step_share")
    share = scale * by_routine(book, "step", FORMULA_STEP) * np.where(shortened > 0, shortened, 1.0)
    share[marks.total_vol == 0] = scale * FORMULA_STEP
    unit = np.where(marks.is_normal, np.maximum(np.abs(marks.spot), 1.0), 1.0)
    width = np.where(marks.total_vol > 0, marks.total_vol, LINEAR_TOTAL_VOL * unit)
    vol = np.where(marks.total_vol > 0, marks.total_vol / np.sqrt(np.maximum(marks.years, 1e-12)), 0.0)
    with np.errstate(all="ignore"):
        below, above = (
            np.abs(np.where(marks.is_normal, edge - marks.spot, np.log(np.maximum(edge, 0.0) / marks.spot)))
            for edge in (book.low_edge, book.high_edge)
        )
    longest = np.minimum(np.where(caps > 0, scale * caps, np.inf), np.maximum(below, above) / 8)
    spot_step = _rounded(np.maximum(np.minimum(share * width, longest), 1e-11 * unit))
    one_sided = np.minimum(below, above) < 3 * spot_step
    spot_step = np.where(one_sided & (above < below), -spot_step, spot_step)
    vol_step = _rounded(marks.vol_step_share * share * vol)
    steps = np.column_stack([spot_step, vol_step, one_sided, marks.is_normal])
    rate_step = RATE_STEP * np.where(marks.is_normal, FORMULA_STEP * LINEAR_TOTAL_VOL, np.abs(spot_step))
    roll = ROLL_DAYS * min(scale, 1.0)
    values = _stencil(book, market, steps, roll)
    slope, curvature = SLOPE[one_sided.astype(int)] / spot_step[:, None], CURVATURE[one_sided.astype(int)]
    today, up, down, rates, rolled, rolled_twice, other = np.split(values - values[:, :1], 7, axis=1)
    per_vol = np.divide(1.0, vol_step, out=np.zeros(len(book)), where=vol_step > 0)
    by_vol = (up - down) * (0.5 * per_vol[:, None])
    by_time = (4 * rolled - rolled_twice - 3 * today) / (2 * roll)  # time runs one way only
    on_kink = one_sided & (marks.total_vol == 0)  # the roll itself may carry the forward over the strike
    by_time[on_kink, 0] = by_time[on_kink, 1:] @ [3, -3, 1]
    found = Derivatives(
        spot=np.einsum("ij,ij->i", today, slope),
        spot_spot=np.einsum("ij,ij->i", today, curvature) / spot_step**2,
        vol=by_vol[:, 0],
        spot_vol=np.einsum("ij,ij->i", by_vol, slope),
        vol_vol=(up[:, 0] + down[:, 0]) * per_vol**2,
        time=by_time[:, 0],
        spot_time=np.einsum("ij,ij->i", by_time, slope),
        domestic=(rates[:, 0] - rates[:, 1]) / (2 * rate_step),
        foreign=(rates[:, 2] - rates[:, 3]) / (2 * rate_step),
        spot_other_smile=np.einsum("ij,ij->i", other, slope),
    )
    # A Greek near zero has no useful relative error, so its tolerance also scales with the trade's other Greeks.
    size = np.max(np.abs([found.spot * width, found.spot_spot * width**2, found.vol * vol]), axis=0)
    amounts = np.abs(book.quantity) * np.maximum(np.abs(marks.forward), 1.0) + np.abs(values[:, 0])
    noise = ROUNDING * (amounts + np.abs(found.spot) * (1 + np.abs(np.log(np.where(marks.is_normal, 1.0, marks.spot)))))
    noise *= max(scale, 1.0) ** 2  # the Greeks under check have the rounding of the usual step
    noise *= np.where(_term(book, "paths") > 0, SIMULATED_ROUNDING / ROUNDING, 1.0)
    per_spot, per_day = 1 / np.abs(spot_step), 1 / np.maximum(marks.years * DAYS_A_YEAR, 1.0)
    by_rate = marks.years * unit / width
    per_whole_vol = np.divide(1.0, vol, out=np.zeros(len(book)), where=vol > 0)
    natural = _scales_by_greek(1 / width, per_whole_vol, per_day, by_rate)
    magnified = np.where(_term(book, "cells") > 0, LOCAL_VOL_ROUNDING, 1.0)
    stepped = _scales_by_greek(2 * per_spot, magnified * per_vol, np.full(len(book), 4 / roll), 1 / rate_step)
    relative = by_routine(book, "tolerance", FORMULA_TOLERANCE)
    bounds = Derivatives(
        *(
            relative * (np.abs(value) + 0.1 * size * per_unit) + noise * per_step
            for value, per_unit, per_step in zip(found, natural, stepped, strict=True)
        )
    )
    return found, bounds


def _scales_by_greek(spot: Array, vol: Array, time: Array, rate: Array) -> Derivatives:
    """Each derivative's scale, as the product of the scales of the variables that it is taken by."""
    return Derivatives(spot, spot * spot, vol, spot * vol, vol * vol, time, spot * time, rate, rate, spot)


def _rounded(steps: Array) -> Array:
    """Round steps to a power of four, so that many trades share their scenarios."""
    with np.errstate(divide="ignore"):
        return 4.0 ** np.round(0.5 * np.log2(steps))


def _kinds_of_step(steps: Array) -> tuple[Array, Any]:
    """The distinct rows of `steps`, and each trade's place among them."""
    mantissas, exponents = np.frexp(steps[:, :2])
    keys = np.column_stack([exponents, 2 * mantissas, steps[:, 2:]]) @ 2.0 ** np.array([26, 14, 8, 5, 2, 1])
    _, first, kind_of = np.unique(keys, return_index=True, return_inverse=True)
    return steps[first], kind_of


def _stencil(book: Book, market: MarketLike, steps: Array, roll: float) -> Array:
    """Each trade's 28 values: the 16 scenarios, then four spots each after one and two time steps, and under
    the other smile dynamics.
    """
    values, cases = np.empty((len(book), 28)), []
    for underlying, trades in book.by_underlying.items():
        for is_normal in np.unique(steps[trades, 3]):
            these = trades[steps[trades, 3] == is_normal]
            kinds, kind_of = _kinds_of_step(steps[these])
            cases.append(Cases(these, _bumps(market, underlying, kinds), kind_of))
    if cases:
        copies, bumped, bumps = stacked(book, market, cases, pd.RangeIndex(len(SPOT_POINT)))
        own, spots = partial(revalue, copies, by="trade", local=True), bumps.take(slice(4))
        today, rolled = own(bumped, bumps), [own(bumped, replace(spots, roll_days=n * roll)) for n in (1, 2)]
        other = own(bumped.with_other_smile, spots) if copies.grid.has_smile.any() else today[:, :4]
        values[np.concatenate([each.trades for each in cases])] = np.hstack([today, *rolled, other])
    return values


def _bumps(market: MarketLike, underlying: str, kinds: Array) -> ScenarioSet:
    """The 16 scenarios for each of these kinds of step."""
    spot_step, vol_step, one_sided, is_normal = kinds.T[:, :, None]
    rate_step = RATE_STEP * np.where(is_normal, FORMULA_STEP * LINEAR_TOTAL_VOL, np.abs(spot_step))
    return market.bumps(
        underlying,
        spot=(spot_step * OFFSETS[one_sided[:, 0].astype(int)][:, SPOT_POINT]).ravel(),
        vol=(vol_step * VOL_SIGN).ravel(),
        domestic=(rate_step * DOMESTIC_SIGN).ravel(),
        foreign=(rate_step * FOREIGN_SIGN).ravel(),
        spot_kind="absolute" if is_normal.any() else "log",
    )
