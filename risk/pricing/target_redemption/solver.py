"""TARFs and accumulators by finite differences, on a flat vol or on local vol."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.codes import members
from risk.kernel.arrays import Array, Indices, Mask
from risk.kernel.pointers import aligned, aligned_zeros
from risk.kernel.simd import LANES, in_lanes
from risk.pricing.models import Batch, Routine
from risk.pricing.pde.barrier import refined_for_the_smile
from risk.pricing.pde.vol_table import NODES, VolTable, local_vol_tables
from risk.pricing.slices import SMILE_TERMS, smile_terms
from risk.pricing.target_redemption import quadrature
from risk.pricing.target_redemption.curves import on_value_dates, payment_factors
from risk.pricing.target_redemption.mesh import (
    MOST_LEVELS_FOR_JUMPS,
    NO_TARGET,
    SinhMesh,
    fixing_map,
    levels_for_jumps,
    log_breaks,
    mesh_for,
    stencils,
    target_levels,
)
from risk.pricing.target_redemption.stepping import WORK_ROWS, roll_back
from risk.pricing.target_redemption.terms import Rules, is_inside, rules_of, settle
from risk.pricing.timelines import Timelines

STEPS, FEWEST_STEPS = 24, 2  # over a trade's life, equal in the root of time; and between two fixings
DAY = 1 / 365
LONGEST_BRIDGE = 7 * DAY  # years over which a continuous barrier is left to the quadrature
NOW = 1e-12  # years
MOST_MAP_CELLS = 4_000_000  # held at once for a trade whose strikes vary: 32 MB
# A scenario keeps today's target levels until it needs this many times as many, so Greeks never see them change.
LEVELS_SLACK = 1.2
LEVELS_GROWTH = 1.5  # beyond that they grow by powers of this, so that scenarios share a few meshes
SHARP_LEVELS = 20  # jumps that need more levels are too sharp for the wide cells far from the mesh's centre
FAR = 1e4  # in log price
FACTORS = slice(quadrature.DISCOUNT, quadrature.GROWTH + 1)
NO_TABLE = VolTable(np.array([0.0, 1.0]), np.empty((0, 0, 0, NODES + 1, LANES)))  # for a flat vol


class SolverTimes(NamedTuple):
    """The solver's time points, from its first date on. Their number follows today's dates, so no roll changes it."""

    years: Array  # from now
    fixing_at: Indices  # or -1


class OpenPart(NamedTuple):
    """A trade after the fixings that a scenario's spot decides. Tables are by fixing, or by scenario."""

    rules: Rules
    times: Array  # from the as-of date
    strikes: Array  # and second strikes
    factors: Array
    paid: Array  # so far
    is_alive: Mask
    left: Array

    def factors_in_lanes(self) -> Array:
        return _side_by_side(*self.factors.swapaxes(0, 1))


def _rules(terms: Mapping[str, NDArray[Any]], trade: int) -> Rules:
    """The trade's rules, without a count that it has too few fixings to reach."""
    rules, count = rules_of(terms, trade), len(terms["fixing_times"][trade])
    if rules.counts_gains and rules.target > count:
        rules = rules._replace(target=np.inf)
    has_barrier = rules.knock_out_low > 0.0 or rules.knock_out_high < np.inf
    guaranteed = min(rules.guaranteed, count) if has_barrier or rules.target < np.inf else count
    return rules._replace(guaranteed=guaranteed, is_continuous=rules.is_continuous * has_barrier)


def _prepare(batch: Batch, on_smile: bool) -> dict[str, NDArray[Any]]:
    """Each trade's mesh and the longest spot step of its Greeks, on today's market."""
    terms, market, meshes, clearances = batch.terms, batch.market, [], []
    steepness, carry = refined_for_the_smile(batch)["for_the_smile"], market.log_forward - market.log_spot
    todays = np.column_stack([2 * steepness - 1, market.spot[:, 0], carry[:, 0], market.total_vol[:, 0]])
    for trade, today in enumerate(todays.tolist()):
        rules, times = _rules(terms, trade), terms["fixing_times"][trade]
        soonest = times[times > NOW].min(initial=LONGEST_BRIDGE if rules.is_continuous else np.inf)
        strikes = _strikes(terms, trade)
        mesh = mesh_for(rules, times, strikes[0, 0], soonest if on_smile else np.inf, *today)
        meshes.append(mesh._replace(levels=max(mesh.levels, _levels_for_jumps(batch, trade)[0])))
        clearances.append(_clearance(rules, times, strikes, market.log_spot[trade, 0]))
    return dict(zip(SinhMesh._fields, np.array(meshes).T, strict=True)) | {"longest_step": np.array(clearances) / 8}


def _levels_for_jumps(batch: Batch, trade: int) -> Array:
    terms, market = batch.terms, batch.market
    times = np.maximum(terms["fixing_times"][trade] - batch.elapsed, 0.0)
    moved = market.spot[trade], market.log_forward[trade] - market.log_spot[trade], market.total_vol[trade]
    return levels_for_jumps(_rules(terms, trade), times, _strikes(terms, trade), *moved)


def _clearance(rules: Rules, times: Array, strikes: Array, log_spot: float) -> float:
    """How far log spot is from where the value jumps or bends: at a monitored barrier, or in a fixing that is due."""
    if times[0] <= NOW:
        breaks = log_breaks(rules, strikes[0, 0], strikes[0, 1], np.array(rules.target))
    else:
        breaks = np.log([at for at in (rules.knock_out_low, rules.knock_out_high) if rules.is_continuous and at > 0])
    return float(np.abs(breaks - log_spot).min(initial=FAR))


def _strikes(terms: Mapping[str, NDArray[Any]], trade: int) -> Array:
    return np.column_stack([terms["strikes"][trade], terms["second_strikes"][trade]])


def _open_part(batch: Batch, trade: int, factors: Array) -> OpenPart:
    """Fix at spot whatever is due by now."""
    terms, spot = batch.terms, batch.market.spot[trade]
    rules, times = _rules(terms, trade), terms["fixing_times"][trade]
    strikes = _strikes(terms, trade)
    paid, is_alive, left = (
        np.zeros(len(spot)),
        np.ones(len(spot), bool),
        np.full(len(spot), min(rules.target, NO_TARGET)),
    )
    due = int(np.searchsorted(times, batch.elapsed + NOW))
    for fixing in range(due):
        outcome = settle(spot, strikes[fixing, 0], strikes[fixing, 1], left, rules)
        is_alive &= is_inside(spot, rules)
        paid += (is_alive | (fixing < rules.guaranteed)) * (factors[fixing] * [outcome.paid, outcome.in_base]).sum(
            axis=0
        )
        is_alive, left = is_alive & ~outcome.redeems, outcome.left
    rules = rules._replace(guaranteed=max(rules.guaranteed - due, 0))
    return OpenPart(rules, times[due:], strikes[due:], factors[due:], paid, is_alive, left)


def _schedule(part: OpenPart, refinement: float, elapsed: float) -> SolverTimes:
    """The time steps from the first open fixing to the last, about equal in the root of time."""
    times, left, fixings = part.times, part.times - elapsed, np.arange(len(part.times))
    if not len(times):
        return SolverTimes(np.zeros(1), np.full(1, -1))
    if part.rules.is_continuous and left[0] > 1.5 * LONGEST_BRIDGE:
        times, left, fixings = np.append(LONGEST_BRIDGE, times), np.append(LONGEST_BRIDGE, left), np.append(-1, fixings)
    shares = np.diff(np.sqrt(times / times[-1]))
    counts = np.ceil(refinement * np.maximum(STEPS * shares, FEWEST_STEPS) - 0.25).astype(np.intp)
    at = np.append(0, counts.cumsum())
    # Points between fixings move by whole days only, or theta's short roll would carry some over a jump in local vol.
    held, points = left + (elapsed - round(elapsed / DAY) * DAY) * (fixings >= 0), np.arange(at[-1] + 1)
    period, fixing_at = np.maximum(np.searchsorted(at, points), 1).clip(max=len(at) - 1), np.full(len(points), -1)
    years = np.clip(np.interp(points, at, np.sqrt(np.maximum(held, 0.0))) ** 2, left[period - 1], left[period])
    years[at], fixing_at[at] = left, fixings
    return SolverTimes(years, fixing_at)


def _side_by_side(*tables: Array) -> Array:
    """Tables of rows x scenarios, as chunks x rows x tables x lanes."""
    return np.stack([in_lanes(table) for table in tables], axis=2)


def _fixings(batch: Batch, lines: Timelines, rows: Indices, on_smile: bool) -> Array:
    """What the quadrature reads at these rows of `lines`. The payment's factors and `LEFT` are not yet filled in."""
    log_forward, trades = lines.log_forward[rows], lines.trade[rows]
    zero = np.zeros(log_forward.shape)
    total_vol, atm, terms = np.sqrt(np.maximum(lines.variance[rows], 0.0)), zero, [zero] * SMILE_TERMS
    if on_smile:
        smiles = batch.smiles(trades, lines.years[rows])
        total_vol, terms = smiles.total_vol, smile_terms(smiles)
        atm = np.where(total_vol > 0.0, (smiles.log_atm_strike - smiles.log_forward) * smiles.inverse_total_vol, 0.0)
    return _side_by_side(batch.market.log_spot[trades], log_forward, total_vol, atm, zero, zero, zero, *terms)


def _breaks(rules: Rules, strikes: Array, left: Array) -> Array:
    """The ends of the quadrature's pieces, as chunks x fixings x ends x lanes. `left` is chunks x fixings x lanes."""
    breaks = log_breaks(rules, strikes[:, :1], strikes[:, 1:], left).swapaxes(2, 3)
    far = np.full_like(breaks[:, :, :1], FAR)
    return np.ascontiguousarray(np.concatenate([-far, breaks, far], axis=2))


def _guaranteed_value(part: OpenPart, fixings: Array) -> Array:
    """The guaranteed fixings, each of which is a European payoff, as chunks x lanes."""
    rules, count = part.rules._replace(knock_out_low=0.0, knock_out_high=np.inf, is_continuous=0.0), fixings.shape[1]
    fixings[:, :, FACTORS], fixings[:, :, quadrature.LEFT] = part.factors_in_lanes()[:, :count], NO_TARGET
    breaks, out = _breaks(rules, part.strikes[:count], fixings[:, :, quadrature.LEFT]), np.zeros((len(fixings), LANES))
    no_mesh = np.ones(len(SinhMesh._fields)), np.empty((2, 0)), np.empty((0, 0, 0)), np.zeros(LANES)
    given = fixings, part.strikes, breaks, np.array(rules, float), *no_mesh, quadrature.GAUSS
    for chunk in range(len(out)):
        quadrature.add_fixings(out, chunk, count, *given)
    return out


def _stretches(schedule: SolverTimes, strikes: Array, most_maps: int) -> list[tuple[int, int]]:
    """The last and first point of each stretch of time, latest first. None has more than `most_maps` strikes."""
    changes = np.flatnonzero(schedule.fixing_at >= 0)[:-1][np.diff(strikes, axis=0).any(axis=1)]
    cuts = changes[changes > 0][::-1][max(most_maps, 1) - 1 :: max(most_maps, 1)]
    return list(pairwise([len(schedule.fixing_at) - 1, *cuts.tolist(), 0]))


def _maps(mesh: SinhMesh, rules: Rules, strikes: Array, fixing_at: Indices) -> tuple[Array, Indices]:
    """A `fixing_map` for each distinct strike of the fixings at these points, and each fixing's place among them."""
    fixings, map_of = fixing_at[fixing_at >= 0], np.zeros(len(strikes), np.intp)
    distinct, map_of[fixings] = np.unique(strikes[fixings, 0] + 1j * strikes[fixings, 1], return_inverse=True)
    levels = len(target_levels(mesh, rules)[0])
    maps = np.empty((len(distinct), int(mesh.cells) + 1, levels, levels + 2))
    for place, both in enumerate(distinct):
        maps[place] = fixing_map(mesh, rules, both.real, both.imag)
    return maps, map_of


def _solved_value(
    part: OpenPart,
    mesh: SinhMesh,
    schedule: SolverTimes,
    points: Array,
    first: Array,
    table: VolTable,
    by_scenario: Array,
) -> Array:
    """The value of the fixings that are not guaranteed, as chunks x lanes."""
    rules, strikes, factors, left = part.rules, part.strikes, part.factors_in_lanes(), in_lanes(part.left[None])
    factors[:, : int(rules.guaranteed)] = 0.0
    first[:, 0, FACTORS], first[:, :, quadrature.LEFT] = (
        factors[:, 0] * (schedule.fixing_at[0] == 0),
        left,
    )
    nodes, levels = int(mesh.cells) + 1, target_levels(mesh, rules)[1]
    stretches = _stretches(schedule, strikes, MOST_MAP_CELLS // (nodes * levels.shape[1] * (levels.shape[1] + 2)))
    # Between stretches each chunk's values are kept; with one stretch, all chunks use the same memory.
    spare, *values = aligned_zeros(1 + (len(first) if len(stretches) > 1 else 1), nodes + 2, levels.shape[1], LANES)
    space = spare, aligned_zeros(nodes + 2, WORK_ROWS, LANES), aligned(LANES, NODES)
    vols = *table.locate(np.minimum(schedule.years, table.years[-1])), table.sums, by_scenario
    grid = stencils(mesh), mesh.log_prices(np.arange(nodes))
    back: list[Any] = [points, factors, schedule.fixing_at, *grid, *vols, *space]
    splines, offsets = np.empty((levels.shape[1], LANES, nodes + 2)), np.arange(LANES, dtype=float) * (nodes + 2)
    given = first, strikes, _breaks(rules, strikes[:1], left), np.array(rules, float), np.array(mesh), levels, splines
    out = np.zeros((len(first), LANES))
    for late, early in stretches:
        maps = _maps(mesh, rules, strikes, schedule.fixing_at[early + 1 : late + 1])
        for chunk in range(len(out)):
            roll_back(splines, values[chunk % len(values)], chunk, late, early, *maps, *back)
            if early == 0:
                quadrature.add_fixings(out, chunk, 1, *given, offsets, quadrature.GAUSS)
    return out


def _deep_scenarios(batch: Batch, trade: int, mesh: SinhMesh) -> Iterator[tuple[SinhMesh, Indices]]:
    """The scenarios whose jumps today's mesh does not resolve, in groups, each with a mesh that does.

    That one has more target levels, or is centred nearer to the scenario's prices.
    """
    needed, market = _levels_for_jumps(batch, trade), batch.market
    if not (is_sharp := needed > min(SHARP_LEVELS, LEVELS_SLACK * mesh.levels)).any():
        return
    growth = np.where(needed > LEVELS_SLACK * mesh.levels, needed / mesh.levels, 1.0)
    growth = LEVELS_GROWTH ** np.ceil(np.log(growth) / np.log(LEVELS_GROWTH))
    levels = np.minimum(np.ceil(mesh.levels * growth), max(MOST_LEVELS_FOR_JUMPS, mesh.levels))
    away = 0.5 * (market.log_spot[trade] + market.log_forward[trade]) - mesh.centre
    shifts = 2.0 * mesh.width * np.round(away / (2.0 * mesh.width))
    is_deep = is_sharp & ((levels > mesh.levels) | (shifts != 0.0))
    for count, shift in set(zip(levels[is_deep], shifts[is_deep], strict=True)):
        own = np.flatnonzero(is_deep & (levels == count) & (shifts == shift))
        yield mesh._replace(levels=count, centre=mesh.centre + shift), own


def _solved_in(
    scenarios: Indices,
    part: OpenPart,
    mesh: SinhMesh,
    schedule: SolverTimes,
    points: Array,
    first: Array,
    table: VolTable,
) -> Array:
    """`_solved_value` in these scenarios alone."""
    padded = np.pad(scenarios, (0, -len(scenarios) % LANES), mode="edge")
    chunks, lanes = np.divmod(padded.reshape(-1, LANES), LANES)

    def taken(whole: Array) -> Array:
        return np.moveaxis(whole[chunks, ..., lanes], 1, -1).copy()

    if len(table.sums):
        table = table._replace(sums=taken(table.sums))
    part = part._replace(factors=part.factors[..., scenarios], left=part.left[scenarios])
    solved = _solved_value(part, mesh, schedule, taken(points), taken(first), table, table.by_scenario())
    return solved.ravel()[: len(scenarios)]


def _values(batch: Batch, on_smile: bool) -> tuple[Array, Array]:
    """Present values: the fixings that are due, those that are guaranteed, and the rest by finite differences."""
    count, scenarios = batch.market.log_forward.shape
    parts = [_open_part(batch, trade, factors) for trade, factors in enumerate(payment_factors(batch))]
    meshes = list(map(SinhMesh._make, np.column_stack([batch.terms[name] for name in SinhMesh._fields]).tolist()))
    schedules = [_schedule(part, mesh.refinement, batch.elapsed) for part, mesh in zip(parts, meshes, strict=True)]
    lines = on_value_dates(batch, Timelines.of(batch, [schedule.years for schedule in schedules]))
    lines.cut_falling_variance()
    # The quadrature reads each trade's first point, and then those of its guaranteed fixings.
    read = [
        start + np.append(0, np.flatnonzero(schedule.fixing_at >= 0)[: int(part.rules.guaranteed)])
        for start, schedule, part in zip(lines.starts[:-1], schedules, parts, strict=True)
    ]
    fixings = _fixings(batch, lines, np.concatenate(read), on_smile)
    fixings_of = np.split(fixings, np.cumsum([len(rows) for rows in read])[:-1], axis=1)
    values, spans = np.array([part.paid for part in parts]), lines.spans()
    for trades in members(np.unique(batch.surfaces, return_inverse=True)[1]) if on_smile else [np.arange(count)]:
        longest = batch.years[trades].max()
        table = next(local_vol_tables(batch, [trades[0]], [longest])) if on_smile and longest > NOW else NO_TABLE
        by_scenario = table.by_scenario()
        for trade in trades:
            part, own, span = parts[trade], fixings_of[trade], spans[trade]
            if part.rules.guaranteed:
                values[trade] += _guaranteed_value(part, own[:, 1:].copy()).ravel()[:scenarios]
            if part.rules.guaranteed < len(part.times):
                market = _side_by_side(lines.log_forward[span], lines.variance[span]), own[:, :1].copy()
                solved = _solved_value(part, meshes[trade], schedules[trade], *market, table, by_scenario)
                solved = solved.ravel()[:scenarios]
                for finer, deep in _deep_scenarios(batch, trade, meshes[trade]):
                    solved[deep] = _solved_in(deep, part, finer, schedules[trade], *market, table)
                values[trade] += part.is_alive * solved
    return values, np.zeros(values.shape)


def solver(on_smile: bool) -> Routine:
    """The finite-difference routine, on local vol or on the ATM vol."""
    value, prepare = partial(_values, on_smile=on_smile), partial(_prepare, on_smile=on_smile)
    return Routine("finite_difference", value, prepare, step=5e-4, tolerance=2e-3, trades_a_task=32)
