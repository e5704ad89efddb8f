"""Bucketed sensitivities (delta, PV01 and vega by pillar) of each book, and their check against finite differences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book
from risk.greeks.differences import FORMULA_TOLERANCE, by_routine, for_greeks
from risk.greeks.trades import TradeRisk
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.factors import factor
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.pricing.slices import CARRY, LOG_FX, LOG_SPOT, QUANTITIES, VARIANCE
from risk.valuation.revaluation import revalue
from risk.valuation.tasks import ROUTINE_COST

STEP = 2e-5  # as a share of the ATM vol, for vols and rates alike
CHECK_STEPS = 3.0
ROUNDING = 1e-14
TRADES_AT_ONCE = 10_000  # of routines, whose values are held for each trade


def sensitivities(risk: TradeRisk, market: Market) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables `sensitivities` and `sensitivity_checks`.

    Prices move by 1% of their size, with the conversion to the reporting currency. Rates and vols move with spot and
    that conversion held, so that their buckets add up to rho and vega.
    """
    book, names = risk.book, risk.book.factors
    is_price = np.array([factor(name).is_price for name in names], bool)
    steps = _steps(market, names)
    by_leaf = _chain_rule(risk, market, steps, is_price)
    by_routines, found, bound = _differences(risk, market, steps)
    by_leaf += by_routines
    sizes, units = np.array([factor(name).rules.sensitivity for name in names], object).reshape(-1, 2).T
    value, found, bound = (book.tree.roll_up(table) * sizes.astype(float) for table in (by_leaf, found, bound))
    node, column = np.nonzero((value != 0) | (found != 0))
    parts = pd.DataFrame(map(factor, names), columns=["kind", "subject", "tenor", "quote"], dtype="str")
    table = pd.DataFrame(
        {
            "book": pd.array(book.tree.nodes, dtype="str")[node],
            "factor": pd.array(names, dtype="str")[column],
            "value": value[node, column],
            "per": pd.array(units, dtype="str")[column],
        }
    )
    checks = table.drop(columns="per").assign(finite_difference=found[node, column], tolerance=bound[node, column])
    checks["passed"] = (checks["value"] - checks["finite_difference"]).abs() <= checks["tolerance"]
    return table.join(parts.iloc[column].reset_index(drop=True)), checks[~is_price[column]].reset_index(drop=True)


def _chain_rule(risk: TradeRisk, market: Market, steps: Array, is_price: Array) -> Array:
    """Sensitivities (leaf books x factors) by the chain rule: from value to slice, to state, to risk factor."""
    book, priced, names = risk.book, risk.book.priced, risk.book.factors
    cell_of, cells = pd.factorize(book.leaf_of[priced] * len(book.grid) + book.slice_of[priced])
    leaves, slices = np.divmod(cells, max(len(book.grid), 1))

    def by_state(slopes: dict[int, Array]) -> sparse.csr_array:
        sums = [np.bincount(cell_of, (slope * risk.marks.fx_rate)[priced], len(cells)) for slope in slopes.values()]
        where = np.tile(leaves, len(slopes)), np.concatenate([QUANTITIES * slices + quantity for quantity in slopes])
        shape = len(book.tree.leaves), QUANTITIES * len(book.grid)
        return sparse.csr_array((np.concatenate(sums), where), shape=shape) @ book.grid.matrix()

    jacobian = _state_jacobian(market, names, steps, is_price)
    through_prices = by_state({LOG_SPOT: risk.raw.spot, LOG_FX: risk.pv_local}) @ jacobian
    slopes = {number: risk.by_quantity[number] for number in range(CARRY, QUANTITIES)}
    through_the_rest = by_state(slopes | {VARIANCE: slopes[VARIANCE] * risk.marks.vol_scale}) @ jacobian
    return np.where(is_price, through_prices.toarray(), through_the_rest.toarray())


def _state_jacobian(market: Market, names: list[str], steps: Array, is_price: Array) -> sparse.csr_array:
    """The derivatives of the state by the risk factors (state rows x factors), by central differences.

    A factor moves only its own rows, or its vol surface's, so one scenario bumps a factor of every surface at once.
    """
    rows = market.layout.state
    family = pd.factorize(np.array([factor(name).subject if factor(name).is_vol else name for name in names]))[0]
    place = pd.Series(family).groupby(family).cumcount().to_numpy()
    sizes = np.zeros((len(names), place.max(initial=0) + 1))
    factor_at = np.zeros(sizes.shape, int)
    sizes[np.arange(len(names)), place] = steps * np.where(is_price, np.abs(market.levels_of(names)), 1.0)
    factor_at[family, place] = np.arange(len(names))
    up, down = np.hsplit(
        market.state(ScenarioSet(names, ["absolute"] * len(names), np.hstack([sizes, -sizes])), names), 2
    )
    row, at = np.nonzero(changes := np.nan_to_num(up - down))
    firsts = np.array([rows.first_row[name] for name in names], int)
    order = np.argsort(firsts)
    column = factor_at[family[order[np.searchsorted(firsts[order], row, "right") - 1]], at]
    return sparse.csr_array((changes[row, at] / (2 * steps[column]), (row, column)), shape=(rows.rows, len(names)))


def _steps(market: Market, names: list[str]) -> Array:
    """Each factor's bump: a share of the ATM vol for vols, and a fixed size for the rest."""
    share_of = cache(market.vol_step_share)
    return STEP * np.array(
        [
            market.levels_of([one.atm_vol])[0] * share_of(one.subject) if one.is_vol else 0.1
            for one in map(factor, names)
        ]
    )


def _differences(risk: TradeRisk, market: Market, steps: Array) -> Array:
    """Finite differences in each rate and vol, as three tables of leaves x factors.

    They are the sensitivities of the trades that have no formula, all trades' at a longer step, and the tolerance.
    """
    book, column_of = risk.book, {name: column for column, name in enumerate(risk.book.factors)}
    converted = replace(for_greeks(book), quantity=book.quantity * risk.marks.fx_rate)  # as values are taken local

    def of_trades(task: tuple[str, Indices]) -> list[tuple[Indices, Array]]:
        (underlying, trades), found = task, []
        for part, moved in _rates_and_vols(converted.take(trades), risk.marks.vol_scale[trades]):
            if is_differenced := risk.differenced[trades[0]]:
                moved, reach = _shortest_first(part, moved)
            columns = np.array([column_of[name] for name in moved])
            if is_differenced:
                slopes, checks = _by_routines(part, market, underlying, moved, steps[columns], reach)
            else:
                bumps = _single_bumps(market, underlying, moved, steps[columns], (CHECK_STEPS, -CHECK_STEPS))
                values = revalue(part, market, bumps, by=part.leaf_of, local=True)
                checks = (values[:, ::2] - values[:, 1::2]) / (2 * CHECK_STEPS * steps[columns])
                slopes = np.zeros_like(checks)
            prices = [abs(market.levels[name]) for name in part.factors if factor(name).is_commodity]
            price = max(prices) if prices else market.todays_rate(underlying[:3], underlying[3:])
            gross = np.bincount(part.leaf_of, np.abs(part.quantity), len(checks))[:, None] * max(price, 1.0)
            relative = by_routine(part, "tolerance", FORMULA_TOLERANCE).max()
            bounds = relative * (np.abs(checks) + 1e-4 * gross) + 10 * ROUNDING * gross / (CHECK_STEPS * steps[columns])
            found.append((columns, np.array([slopes, checks, bounds])))
        return found

    tasks = [
        (underlying, these)
        for underlying, trades in book.by_underlying.items()
        for these in (trades[~risk.differenced[trades]], *_batches(trades[risk.differenced[trades]]))
        if len(these)
    ]
    tables = np.zeros((3, len(book.tree.leaves), len(column_of)))
    sizes = [len(trades) * (ROUTINE_COST if risk.differenced[trades[0]] else 1) for _, trades in tasks]
    for columns, found in chain.from_iterable(threads.if_even(of_trades, tasks, sizes)):
        tables[:, : found.shape[1], columns] += found
    return tables


def _batches(trades: Indices) -> list[Indices]:
    return [trades[first : first + TRADES_AT_ONCE] for first in range(0, len(trades), TRADES_AT_ONCE)]


def _single_bumps(
    market: Market, underlying: str, names: list[str], steps: Array, sizes: Sequence[float]
) -> ScenarioSet:
    """Scenarios that move each factor in turn by these multiples of its step, with spot held."""
    shocks = np.kron(np.diag(steps), sizes)
    return market.with_spot_move(underlying, dict(zip(names, shocks, strict=True)), np.zeros(shocks.shape[1]))


def _shortest_first(book: Book, names: list[str]) -> tuple[list[str], Indices]:
    """The factors in the order in which ever longer trades need them, and how many of them each trade needs."""
    read = [[one] for one in book.slice_of.tolist()]
    for group in (group for group in book.model_groups if "reads" in group.terms):
        for trade, others in zip(group.trades, group.terms["reads"].tolist(), strict=True):
            read[trade] += others
    factors_of, wanted = cache(lambda slices: book.grid.factors(np.array(slices))), set(names)
    ordered, reach = dict[str, None](), np.zeros(len(book), np.intp)
    for trade in np.argsort(book.grid.delivery_years[book.slice_of], kind="stable"):
        ordered |= dict.fromkeys(filter(wanted.__contains__, factors_of(tuple(read[trade]))))
        reach[trade] = len(ordered)
    return list(ordered), reach


def _by_routines(
    book: Book, market: Market, underlying: str, names: list[str], steps: Array, reach: Indices
) -> tuple[Array, Array]:
    """Leaves x factors: central differences, and for their check the slope of a parabola through a further point."""
    bumps, far = _single_bumps(market, underlying, names, steps, (1.0, -1.0, CHECK_STEPS)), CHECK_STEPS
    bumps = replace(bumps, shocks=np.pad(bumps.shocks, ((0, 0), (1, 0))), labels=pd.Index([]))
    groups = [group.with_terms(scenarios_read=1 + 3 * reach[group.trades]) for group in book.model_groups]
    values = revalue(replace(book, model_groups=groups), market, bumps, by="trade", local=True)
    changes = (values[:, 1:] - values[:, :1]).reshape(len(book), len(names), 3)
    changes[np.arange(len(names)) >= reach[:, None]] = 0.0
    by_leaf = np.zeros((book.leaf_of.max() + 1, len(names), 3))
    np.add.at(by_leaf, book.leaf_of, changes)
    up, down, further = np.moveaxis(by_leaf, 2, 0)
    return (up - down) / (2 * steps), (further - far * far * down) / (far * (far + 1) * steps)


def _rates_and_vols(book: Book, vol_scale: Array) -> list[tuple[Book, list[str]]]:
    """The rates and vols to bump, each with the book to value. With normal vols the book is scaled to vega's unit."""
    names = [name for name in book.factors if not factor(name).is_price]
    vols = [name for name in names if factor(name).is_vol and (vol_scale != 1).any()]
    parts = (
        (book, [name for name in names if name not in vols]),
        (replace(book, quantity=book.quantity * vol_scale), vols),
    )
    return [(part, moved) for part, moved in parts if moved]
