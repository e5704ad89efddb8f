"""Check barriers under local vol by the other method: the solver's by simulation, and simulated ones by the solver.

The two share Dupire's formula and nothing else. Both run on the whole market, smile and term structures included.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.history import History
from risk.validation.figures import Figures
from risk.validation.models import under_local_vol
from risk.validation.repricing import Changes, set_cells

LOCAL_VOL = "local vol both ways"
STANDARD_ERRORS = 5.0  # they are estimated from 16 Sobol scrambles, and a book holds thousands of comparisons
PATHS = (2**12, 2**17)  # a trade that seems to fail is simulated again, on other draws and finer steps
# What the solver's mesh and the paths' steps may cost, as shares of the amount at stake.
SOLVER_ERROR, STEP_ERROR = 5e-4, 2e-3
SOLVER_GREEK_ERROR = 0.01  # of the Greek itself

Figuring = Callable[[Changes, Indices], Figures]


class Opinion(NamedTuple):
    """Our values beside another method's, in the reporting currency and under pure local vol."""

    rows: Indices
    engine: str
    ours: Array
    reference: Array
    tolerance: Array


def keep_solver(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    """Keep trades under the solver when the smile is taken away, so that it is the solver that gets checked."""
    is_solved = trades["model"] == "local_vol"
    return typed.assign(model=np.where(is_solved, "local_vol", typed.get("model", "")))


def at_stake(terms: pd.DataFrame, figures: Figures) -> Array:
    """What a hit can change, per unit and in the quote currency: a payout, or an option's likely gain."""
    marks, strike = figures.marks, terms["strike"].to_numpy(float)
    gain = marks.spot * marks.total_vol + np.maximum(terms["sign"] * (marks.forward - strike), 0.0)
    payout = np.where(terms["payout"] == "cash", terms["cash"], marks.spot)
    return np.where(terms["payoff"] == "vanilla", gain, payout).astype(float) + np.abs(terms["rebate"].to_numpy())


def solver_tolerances(terms: pd.DataFrame, figures: Figures, measures: Sequence[str]) -> Array:
    """How far the solver's figures may lie from exact ones, as measures x trades."""
    error = SOLVER_ERROR * at_stake(terms, figures) * np.abs(figures.book.quantity)
    on_mesh = replace(figures, known=figures.known | {"error": error})
    return np.array(
        [on_mesh.error(name) + (name != "pv") * SOLVER_GREEK_ERROR * np.abs(figures[name]) for name in measures]
    )


def second_opinions(figures: Figuring, terms: pd.DataFrame, solved: Mask, simulated: Mask) -> Iterator[Opinion]:
    """Compare the `solved` trades with Monte Carlo, and the `simulated` ones with finite differences."""
    if not len(rows := np.flatnonzero(solved | simulated)):
        return
    by_solver, value, allowed = figures(Changes(edits=(under_local_vol,)), rows), *np.zeros((2, len(terms)))
    size = at_stake(terms.iloc[rows], by_solver) * np.abs(by_solver.book.quantity) * by_solver.marks.fx_rate
    value[rows], allowed[rows] = by_solver["pv"], (SOLVER_ERROR + STEP_ERROR) * size
    if len(rows := np.flatnonzero(simulated)):
        own = figures(Changes(), rows)
        yield Opinion(
            rows, "finite differences", own["pv"], value[rows], STANDARD_ERRORS * own.error("pv") + allowed[rows]
        )
    rows = np.flatnonzero(solved)
    for seed, paths in enumerate(PATHS):
        if len(rows):
            edit = partial(set_cells, model="monte_carlo", mixing=np.nan, paths=paths, seed=seed, target_error=np.nan)
            found = figures(Changes(edits=(edit,), vanna_volga=True), rows)
            tolerance = STANDARD_ERRORS * found.error("pv") + allowed[rows]
            last = (np.abs(found["pv"] - value[rows]) <= tolerance) | (paths == PATHS[-1])
            yield Opinion(rows[last], f"{paths:,} paths", value[rows[last]], found["pv"][last], tolerance[last])
            rows = rows[~last]
