"""Causes with a free parameter: the notional, vol or spot that is implied by one of the vendor's figures.

Some value of the parameter will match any single figure, so that match proves nothing. The evidence comes from the
trade's other figures, and from other trades that imply the very same shift.
"""

from typing import Any

import numpy as np
from scipy.special import pdtrc

from risk.greeks.tickets import TicketSums
from risk.kernel.arrays import Array, Indices, Mask
from risk.validation.figures import VALUES, Figures
from risk.validation.shifting import Shifter
from scenarios.reconciliation.trades.causes import UNITS, InputCause, together
from scenarios.reconciliation.trades.inputs import IMPLIED_FLAT_VOL, IMPLIED_SPOT, IMPLIED_VOL, NOTIONAL
from scenarios.reconciliation.trades.search import Search, Trial

SHARED_EVIDENCE = 9.0  # of a shift that other trades have too
CHANCE = 5e-4  # of so many sharing it by accident
SECANT_STEPS = 8
VOL_NODES, LOG_SPOT = (-6.0, 12.0), (-0.15, 0.15)  # how far a shift is sought


def try_notional(search: Search, trial: Trial) -> None:
    """Try another notional, together with the trial's input causes.

    The notional is implied from the figure whose ratio to ours is shared by most of the trade's other figures.
    """
    c, rows = search.comparison, trial.rows
    vendor, rounding = c.vendor[:, rows], c.rounding[:, rows]
    with np.errstate(all="ignore"):
        ratios = vendor / trial.value
        ratios[~search.broken[:, rows] | trial.closes | ~np.isfinite(ratios) | (ratios == 0)] = np.nan
        coarseness = np.fmin(rounding / np.abs(vendor), 0.5)
        doubts = coarseness + (c.tolerance[:, rows] - rounding) / np.abs(trial.value)
        backers = (np.abs(ratios[:, None] / ratios - 1) <= np.fmin(doubts[:, None] + doubts, 0.01)).sum(axis=0)
    anchor = (backers - coarseness).argmax(axis=0)
    wanted = backers.max(axis=0) > 2 * len(trial.inputs)
    every = np.arange(len(rows))
    with np.errstate(all="ignore"):  # a sign or a unit is a quoting
        wanted &= (np.abs(ratios[anchor, every] / UNITS[1:, None] - 1) > doubts[anchor, every]).all(axis=0)
    if trial.inputs:
        wanted &= ~search.scaled[rows]
    if len(k := np.flatnonzero(wanted)):
        anchor, ratio = anchor[k], ratios[anchor[k], k]
        slack = np.nan_to_num(np.abs(trial.value[:, k] * ratio / c.scale[:, rows[k]]) * coarseness[anchor, k])
        scaled = search.trial((NOTIONAL, *trial.inputs), rows[k], trial.figures.take(k).scaled(ratio), slack)
        unit = UNITS[np.abs(ratio / UNITS[:, None] - 1).argmin(axis=0)]
        with np.errstate(all="ignore"):  # what the unit alone would achieve is no evidence
            share = np.abs(vendor[:, k] - unit * trial.value[:, k]) / np.abs(vendor - c.expected[:, rows])[:, k]
            scaled.evidence = np.fmax(scaled.evidence + np.log(np.fmin(share, 1.0)), 0.0)
        search.scaled[rows[k]] |= (scaled.closes | np.isnan(vendor[:, k])).all(axis=0) & (not trial.inputs)
        shift = np.where(ratio > 0, np.log(np.abs(ratio)), np.nan)
        note_fitted(search, scaled, anchor, ratio, _is_shared(shift, doubts[anchor, k], 0 * k) & (not trial.inputs))


def try_shifts(search: Search, rows: Indices) -> None:
    """Try an implied vol and an implied spot, from the value or, if the vendor gives none, from the first Greek."""
    c, m = search.comparison, search.value_measure or 0
    rows = rows[search.broken[m, rows] & ~search.quoted[m, rows] & (c.base.book.slice_of[rows] >= 0)]
    for cause in filter(search.allows, (IMPLIED_VOL, IMPLIED_FLAT_VOL, IMPLIED_SPOT)):
        if len(these := rows[c.applies(cause)[rows]]):
            with search.fits.attempt(cause):
                _try_shift(search, cause, m, these)


def _try_shift(search: Search, cause: InputCause, m: int, rows: Indices) -> None:
    """Solve for the shift that gives the vendor's figure, by the secant method, and check the other figures."""
    c, changes = search.comparison, together((*search.standing, cause))
    book, market = c.repricer.altered(changes, c.legs_of(rows))
    rows, is_spot = rows[book.tickets.any(book.slice_of >= 0)], cause is IMPLIED_SPOT
    book = book.take(book.priced)
    sums = TicketSums(book)
    shifter, vendor = Shifter(book, market, "spot" if is_spot else "vol"), c.vendor[m, rows]

    units = _units(c.vendor[:, rows], c.expected[:, rows])
    vendor, tolerance = vendor / units, c.tolerance[m, rows] + c.rounding[m, rows] * (1 / np.abs(units) - 1)

    def figures_at(shift: Array) -> Figures:
        return c.on(shifter.shifted(shift[book.tickets.of_leg] * sums.on_own_underlying), shifter.market, changes)

    def miss(figures: Figures) -> Array:
        return c.guess(figures, m, rows, *c.stated(figures, m, rows)).value - vendor

    start = figures_at(np.zeros(len(rows)))
    unit = np.where(start.marks.is_normal, np.abs(start.marks.spot), 1.0) if is_spot else shifter.node[sums.lead]
    lowest, highest = (bound * unit for bound in (LOG_SPOT if is_spot else VOL_NODES))
    before, missed, shift, slope = 0 * unit, miss(start), 1e-3 * highest, np.zeros(len(rows))
    for _ in range(SECANT_STEPS):
        misses = miss(figures := figures_at(shift))
        with np.errstate(all="ignore"):
            slope = np.where(shift != before, (misses - missed) / (shift - before), slope)
            step = np.where((np.abs(misses) > 1e-4 * tolerance) & (slope != 0), -misses / slope, 0.0)
        before, missed, shift = shift, misses, np.clip(shift + np.nan_to_num(step), lowest, highest)
        if (shift == before).all():
            break
    if not len(k := np.flatnonzero(np.abs(missed) <= tolerance)):
        return
    rows, shift, slope, start, figures = rows[k], before[k], np.abs(slope[k]), start.take(k), figures.take(k)
    with np.errstate(all="ignore"):
        # What rounding leaves open of the shift is a doubt about every other figure.
        open_share = np.fmin(c.rounding[m, rows] / np.abs(slope * shift * units[k]), 1.0)
        slack = [np.abs(figures[name] - c.base[name][rows]) * open_share for name in c.measures]
        groups = c.trades["underlying"].cat.codes.to_numpy()[rows]
        shared = _is_shared(shift, tolerance[k] / slope, groups)
    parameter = figures.marks.spot if is_spot else shift
    note_fitted(
        search, search.trial((cause,), rows, figures, np.nan_to_num(slack)), np.full(len(k), m), parameter, shared
    )


def _units(vendor: Array, ours: Array) -> Array:
    """For each trade, the sign or unit that most of its figures roughly have, if there are three or more."""
    with np.errstate(all="ignore"):
        votes = (np.abs(vendor / (ours * UNITS[:, None, None]) - 1) < 0.5).sum(axis=1)
    return UNITS[np.where(votes.max(axis=0) >= 3, votes.argmax(axis=0), 0)]


def note_fitted(search: Search, trial: Trial, anchor: Indices, parameter: Array, shared: Any) -> None:
    """Record a trial fitted to the `anchor` measure, which is evidence only where the parameter is `shared`."""
    is_value = np.isin(search.comparison.measures, VALUES)
    fitted = (np.arange(len(is_value))[:, None] == anchor) | is_value[:, None] & is_value[anchor]
    trial.evidence = np.where(fitted, np.minimum(trial.evidence, shared * SHARED_EVIDENCE), trial.evidence)
    search.note(trial, parameter, fitted)


def _is_shared(shift: Array, doubt: Array, groups: Indices) -> Mask:
    """Whether more trades of the group imply this very shift than chance would give among shifts of its size."""
    shared = np.zeros(len(shift), bool)
    for group in np.unique(groups):
        k = np.flatnonzero((groups == group) & (doubt < 0.05 * np.abs(shift)))
        own, ordered = shift[k], np.sort(shift[k])
        same, similar = (
            np.searchsorted(ordered, own + reach, "right") - np.searchsorted(ordered, own - reach) - 1
            for reach in (doubt[k], 0.5 * np.abs(own))
        )
        by_chance = np.maximum(similar, 1) * 2 * doubt[k] / np.abs(own)
        shared[k] = (same > 0) & (pdtrc(np.maximum(same - 1, 0), by_chance) < CHANCE)
    return shared
