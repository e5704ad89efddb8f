"""The mixing weight of stochastic-local vol that gives a vendor's values.

A vendor marks one weight for each underlying, so one is fitted to all of its broken barriers and touches. It will match
any single trade, and so is named only where a second trade, or the trade's own Greeks, confirm it.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from risk.kernel.arrays import Array, Indices
from risk.validation.figures import Figures
from risk.validation.models import under_local_vol
from risk.validation.repricing import Changes
from scenarios.reconciliation.trades.implied import note_fitted
from scenarios.reconciliation.trades.inputs import IMPLIED_MIXING
from scenarios.reconciliation.trades.search import Search

PRICED_WEIGHTS, SCANNED_WEIGHTS = np.linspace(0.0, 1.0, 6), np.linspace(0.0, 1.0, 501)
NEAR = 0.02  # of a trade's range over all weights
NEWTON_STEPS = 4


def try_mixing(search: Search, rows: Indices) -> None:
    """Try stochastic-local vol on the barriers and touches whose value breaks."""
    c, m = search.comparison, search.value_measure or 0
    rows = rows[search.broken[m, rows] & ~search.quoted[m, rows] & c.applies(IMPLIED_MIXING)[rows]]
    if len(rows) and search.allows(IMPLIED_MIXING):
        with search.fits.attempt(IMPLIED_MIXING):
            _fit(search, m, rows)


def _fit(search: Search, m: int, rows: Indices) -> None:
    """Scan a spline of each value in the weight, and refine each underlying's best weight by Newton's method."""
    c = search.comparison
    group, underlyings = pd.factorize(c.trades["underlying"].astype("str").to_numpy()[rows])

    def priced(weights: Array, k: Indices) -> tuple[Figures, Array]:
        """The figures of `rows[k]` with a weight for each underlying, and by how much they miss the vendor's."""
        edit = partial(under_local_vol, mixing=dict(zip(underlyings, weights.tolist(), strict=True)))
        figures = c.figures((*search.standing, replace(IMPLIED_MIXING, changes=Changes(edits=(edit,)))), rows[k])
        return figures, c.guess(figures, m, rows[k], *c.stated(figures, m, rows[k])).value - c.vendor[m, rows[k]]

    every = np.arange(len(rows))
    misses = np.nan_to_num([priced(np.full(len(underlyings), weight), every)[1] for weight in PRICED_WEIGHTS])
    curves, tolerance = CubicSpline(PRICED_WEIGHTS, misses), c.tolerance[m, rows]
    spans = np.ptp(misses, axis=0)
    # Distances are capped at 1, so that a trade that ignores the weight, or breaks for another cause, cannot steer it.
    distance = np.where(
        spans > tolerance, np.minimum(np.abs(curves(SCANNED_WEIGHTS)) / (NEAR * spans + tolerance), 1), 1
    )
    best = pd.DataFrame(distance.T).groupby(group).sum().to_numpy().argmin(axis=1)
    if not len(k := np.flatnonzero(distance[best[group], every] < 1)):
        return
    weights = SCANNED_WEIGHTS[best]
    for _ in range(NEWTON_STEPS):
        slopes = curves(weights, 1)[group[k], k]
        steps = pd.Series(-priced(weights, k)[1] / np.where(slopes == 0, np.nan, slopes))
        step = _weighted_medians(steps.fillna(0.0), np.abs(slopes) / tolerance[k], group[k])
        weights = np.clip(weights + step.reindex(range(len(weights)), fill_value=0.0).to_numpy(), 0.0, 1.0)
    trial = search.trial((IMPLIED_MIXING,), rows[k], priced(weights, k)[0])
    # Where one weight closes most of an underlying's breaks, they pool their evidence, less that of the one it fits.
    closes, evidences = trial.closes[m], pd.Series(trial.evidence[m] * trial.closes[m]).groupby(group[k])
    closed = np.bincount(group[k], closes)[group[k]]
    pooled = (evidences.transform("sum") - evidences.transform("max")) * (2 * closed > np.bincount(group)[group[k]])
    trial.evidence[m] = np.maximum(trial.evidence[m], closes * pooled.to_numpy())
    note_fitted(search, trial, np.full(len(k), m), weights[group[k]], closed > 1)


def _weighted_medians(numbers: pd.Series, weights: Array, groups: Indices) -> pd.Series:
    table = pd.DataFrame({"number": numbers, "weight": weights, "group": groups}).sort_values("number")
    by_group = table.groupby("group")["weight"]
    return table[by_group.cumsum() >= 0.5 * by_group.transform("sum")].groupby("group")["number"].first()
