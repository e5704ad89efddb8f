"""The `Routine` that prices barriers and touches under local or stochastic-local vol."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from risk.codes import members
from risk.kernel.arrays import Array, Indices
from risk.kernel.pointers import aligned
from risk.kernel.simd import FEW_LANES, LANES, from_lanes
from risk.pricing.models import Batch, Routine
from risk.pricing.pde import mesh, stepping
from risk.pricing.pde.barrier_solver import BEFORE, SHARE, SolverTerms, solve
from risk.pricing.pde.time_steps import time_steps
from risk.pricing.pde.vol_states import STATES, with_vol_states
from risk.pricing.pde.vol_table import NODES, local_vol_tables, slices_in_lanes
from risk.pricing.steepness import smile_steepness

CELLS, CROWDING = 12, 0.6  # of the coarse mesh in each stretch, for a barrier that is monitored throughout
STEEP = (0.25, 0.5)  # ln(wing vol / ATM vol), beyond which cells and steps are doubled and tripled
BESIDE = 0.1  # total vols; this near a barrier, gamma turns fast under the local vols of the first hours
SPOT_STEP, SPOT_STEP_BESIDE = 6e-5, 3e-5  # for Greeks, in total vols: well inside the cell that holds the strike
CARRY_A_REFINEMENT, MOST_REFINEMENT = 1.0, 12  # total vols of carry, for which cells and steps are multiplied by one
# Up to each total vol, cells and steps are multiplied by this much, for an error under 3 basis points of spot.
REFINEMENT_BY_TOTAL_VOL = {2.0: 1, 4.0: 4, 7.0: 16}
VOL_SLACK = 1.05  # today's mesh serves up to this multiple of today's vol, so that Greeks never see it change


def solver_terms(terms: Mapping[str, Any], life: Array, spot: Array, carry: Array, total_vol: Array) -> dict[str, Any]:
    """`terms` with the sizes of each trade's mesh. They are chosen on today's market, and all scenarios share them.

    A short window, or a short time between monitoring dates, needs small cells beside the barrier.
    """
    start, end = terms["window_start"], np.minimum(terms["window_end"], life)
    interval = (end - start) / np.maximum(terms["monitoring_count"], 1)
    shortest = np.fmin(np.where(interval > 0, interval, life), np.where(start > 0, start, life))
    sharpness = np.clip(np.nan_to_num(life / shortest, nan=1.0), 1.0, 1e4) ** 0.25
    distance = np.minimum(np.log(spot) - terms["log_low"], terms["log_high"] - np.log(spot))
    is_beside = (start == 0) & (terms["monitoring_count"] == 0) & (distance < BESIDE * total_vol)
    sharpness = np.maximum(sharpness, 3.0 * is_beside)
    is_plain = (sharpness == 1) & (terms["monitoring_count"] == 0)
    refinement = np.clip(np.ceil(np.nan_to_num(np.abs(carry) / total_vol) / CARRY_A_REFINEMENT), 1, MOST_REFINEMENT)
    cells = np.ceil(CELLS * np.where(is_plain, 1.0, np.maximum(1.5, 0.5 * sharpness)) * refinement)
    sizes = {"refinement": refinement.astype(int), "cells": cells.astype(int), "crowding": CROWDING / sharpness}
    sizes["longest_step"] = np.where(is_beside, SPOT_STEP_BESIDE, SPOT_STEP) * total_vol
    return {**terms, **sizes, "life": life, "has_control": True}


def refined_for_the_smile(batch: Batch) -> dict[str, NDArray[Any]]:
    """A steep smile has local vols that change fast, and needs a finer mesh. Today's smile decides."""
    return {"for_the_smile": 1 + np.searchsorted(STEEP, smile_steepness(batch.market))}


def _prepare(batch: Batch) -> dict[str, NDArray[Any]]:
    grades = np.searchsorted(list(REFINEMENT_BY_TOTAL_VOL)[:-1], VOL_SLACK * batch.market.total_vol[:, 0])
    return refined_for_the_smile(batch) | {"least_grade": grades}


def _values(batch: Batch) -> tuple[Array, Array]:
    """Each scenario's value, on the mesh that its own total vol needs. Beyond the finest it is NaN, and so refused."""
    grades = np.searchsorted(list(REFINEMENT_BY_TOTAL_VOL), batch.market.total_vol)
    grades = np.maximum(grades, np.reshape(batch.terms.get("least_grade", 0), (-1, 1)))
    values = np.full(grades.shape, np.nan)
    for grade, finer in enumerate(REFINEMENT_BY_TOTAL_VOL.values()):
        if (these := grades == grade).any():
            np.copyto(values, _solved(batch, np.where(these.any(axis=1), finer, 1)), where=these)
    return values, np.zeros(values.shape)


def _solved(batch: Batch, finer: Indices) -> Array:
    """Lay out the batch's meshes, time steps and local-vol tables, and run the solver on each underlying."""
    terms, markets = batch.terms, slices_in_lanes(batch.market)
    count, scenarios = batch.market.log_forward.shape
    finer = finer * terms.get("for_the_smile", 1)
    terms = {**terms, **{name: terms[name] * finer for name in ("cells", "refinement")}}
    steps = time_steps(terms, batch.elapsed, batch.years)
    stretches = 2 + np.isfinite(terms["log_low"]) + np.isfinite(terms["log_high"])
    chunks = -(-batch.scenarios_read // LANES)
    sizes = np.column_stack([steps.starts[:-1], np.diff(steps.starts) // 2, stretches, terms["cells"], chunks])
    monitored_now = np.logical_or.reduceat(steps.is_checked & (steps.years <= 0), steps.starts[:-1])
    floats = _as_table({**terms, "monitored_now": monitored_now})
    nodes = 2 * int((stretches * terms["cells"]).max()) + 3
    lanes = FEW_LANES if scenarios <= FEW_LANES else LANES
    step_space = aligned(2 * STATES, len(stepping.ROWS), nodes, lanes), aligned(2, nodes, lanes)
    space = aligned(len(mesh.ROWS), nodes, lanes), *step_space, aligned(lanes, NODES), aligned(2 * STATES, nodes, lanes)
    times = np.column_stack([steps.years, steps.years, steps.is_checked])
    places = np.column_stack([np.zeros(len(times), np.intp), steps.spans, steps.is_monitored])
    out = np.zeros((len(markets), count, LANES))
    surface = np.unique(batch.surfaces + 1j * terms["mixing"], return_inverse=True)[1]
    groups, times_of = members(surface), members(surface.repeat(np.diff(steps.starts)))
    tables = local_vol_tables(batch, [own[0] for own in groups], [batch.years[own].max() for own in groups])
    for trades, own, table in zip(groups, times_of, tables, strict=True):
        table = with_vol_states(table, mixing) if (mixing := terms["mixing"][trades[0]]) else table
        places[own, BEFORE], times[own, SHARE] = table.locate(np.minimum(steps.years[own], table.years[-1]))
        solve(trades, floats, sizes, times, places, markets, table.sums, table.by_scenario(), *space, out)
    return from_lanes(out, scenarios)


def _as_table(terms: Mapping[str, NDArray[Any]]) -> Array:
    return np.column_stack([terms[name] for name in SolverTerms._fields]).astype(float)


LOCAL_VOL = Routine("local_vol", _values, _prepare, step=5e-4, tolerance=2e-3, trades_a_task=256, values_at_once=2**16)
