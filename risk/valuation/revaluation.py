"""Full revaluation. VaR, stress, finite differences, backtests and P&L explain all call `revalue`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from risk import cluster, progress
from risk.book import Book
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.market import Market
from risk.market.scenario_set import Scenarios, ScenarioSet
from risk.pricing.models import Routine
from risk.pricing.slices import Linear, Slice, make_slice
from risk.problems import InputError
from risk.valuation.tasks import FEWEST_SCENARIOS_A_TASK, MarketLike, Round, Rounds, Task, on_todays_levels, tasks_of

SCENARIOS_A_ROUND, SHOCKS_A_ROUND = 8192, 2_000_000  # the state is held for at most so many at a time
VALUES_IN_CACHE = 250_000
WORTH_THREADS, SHORT_ROUND = 2_000_000, 50_000_000  # valuations

Grouping = Literal["book", "trade"] | Indices


def revalue(
    book: Book, market: MarketLike, scenarios: Scenarios | None = None, *, by: Grouping = "book", local: bool = False
) -> Array:
    """Values in the reporting currency, at each scenario's own rate: one row per group, one column per scenario.

    The groups are the nodes of `book.tree`, the trades, or the numbers given for each trade. With `local` the values
    stay in each trade's quote currency. Each leg counts as a trade: for tickets, give `book.tickets.of_leg`.
    Memory goes with groups x scenarios, never with trades x scenarios.
    """
    scenarios = ScenarioSet.unchanged() if scenarios is None else scenarios
    check_market(book, market)
    if isinstance(scenarios, pd.DataFrame | pd.Series | Mapping):
        raise InputError("the scenarios must be a ScenarioSet; make one with risk.ScenarioSet.from_frame(shocks)")
    if isinstance(by, str) and by not in ("book", "trade"):
        raise InputError(f"by is {by!r}; write book or trade, or give an array with each trade's group number")
    by_book = isinstance(by, str) and by == "book"
    groups = by if not isinstance(by, str) else book.leaf_of if by_book else np.arange(len(book))
    values = np.zeros((len(book.tree.leaves) if by_book else int(groups.max(initial=-1)) + 1, len(scenarios)))
    size = SHOCKS_A_ROUND // max(len(book.factors), 1) // FEWEST_SCENARIOS_A_TASK * FEWEST_SCENARIOS_A_TASK
    size = min(max(size, FEWEST_SCENARIOS_A_TASK), SCENARIOS_A_ROUND)
    firsts = range(0, len(scenarios), size)
    counts = {first: min(size, len(scenarios) - first) for first in firsts}
    tasks = {
        count: list(tasks_of(book, groups, count, whole=len(firsts) > 2 or threads.count() == 1))
        for count in set(counts.values())
    }
    rounds = [(partial(scenarios.take, slice(first, first + count)), tasks[count]) for first, count in counts.items()]
    places = [(first, task.scenarios) for first, count in counts.items() for task in tasks[count]]
    with progress.task(f"Revaluing trades x scenarios: {len(book):,} x {len(scenarios):,}", len(places)) as advance:
        for (first, span), (rows, sums) in zip(places, _run(book, market, scenarios, rounds, local), strict=True):
            values[rows, first + span.start : first + span.stop] += sums
            advance()
    if not np.isfinite(values).all():
        _refuse(book, market, scenarios, values, groups)
    return book.tree.roll_up(values) if by_book else values


def check_market(book: Book, market: MarketLike) -> None:
    """Refuse any market but the one that the book was loaded against: the book refers to its factors by position."""
    if isinstance(market, History):
        raise InputError("the market is a whole history; pass its `today`")
    if getattr(book.grid, "layout", None) is not getattr(market, "layout", None):
        raise InputError("the book was loaded against another market; load it again against this one")


def _run(
    book: Book, market: MarketLike, scenarios: Scenarios, rounds: Rounds, local: bool
) -> Iterator[tuple[Indices, Array]]:
    if cluster.takes(scenarios):
        return cluster.run(book, market, rounds, local)

    def outcomes(one_round: tuple[Callable[[], ScenarioSet], list[Task]]) -> Iterator[tuple[Indices, Array]]:
        work = Round.of(book.grid, book.factors, market, one_round[0](), local)
        return (threads.in_order if cost > WORTH_THREADS else map)(work.run, one_round[1])

    cost = sum(task.cost for _, tasks in rounds[:1] for task in tasks)
    if len(rounds) > 2 and cost < SHORT_ROUND:  # making the state then takes much of the time, so share that out too
        book.grid.terms(scenarios.roll_days)
        return chain.from_iterable(threads.in_order(lambda one_round: list(outcomes(one_round)), rounds))
    return chain.from_iterable(map(outcomes, rounds))


def profit_and_loss(book: Book, market: MarketLike, scenarios: Scenarios, *, by: Grouping = "book") -> pd.DataFrame:
    """Each scenario's (row) value less today's, by group (column) as in `revalue`; a ticket has one column."""
    names = None if not isinstance(by, str) else book.tree.nodes if by == "book" else book.ticket_rows["trade_id"]
    by = book.tickets.of_leg if isinstance(by, str) and by == "trade" else by
    changes = revalue(book, market, scenarios, by=by)
    changes -= revalue(book, market, by=by)
    return pd.DataFrame(changes.T, scenarios.labels, names, copy=False)


def weighted_pnl(
    book: Book, market: MarketLike, scenarios: ScenarioSet, weights: Array, rows_of: Indices | None = None
) -> Array:
    """`weights` (figures x scenarios) times each trade's P&L, which is summed as soon as it is found.

    With `rows_of` (figures x trades), each trade takes its own rows of `weights`.
    """
    sums, rounds = np.zeros((len(book), len(weights if rows_of is None else rows_of))), []
    size = FEWEST_SCENARIOS_A_TASK - 1  # so that each task holds the unchanged market too

    @cache
    def tasks(count: int) -> list[Task]:
        found = tasks_of(book, np.arange(len(book)), count, VALUES_IN_CACHE // count)
        return [task._replace(mix_rows=None if rows_of is None else rows_of[:, task.rows]) for task in found]

    for first in range(0, len(scenarios), size):
        part, mix = scenarios.take(slice(first, first + size)), np.ascontiguousarray(weights[:, first : first + size])
        rounds.append((part.and_unchanged, [task._replace(mix=mix) for task in tasks(len(part) + 1)]))
    for rows, found in _run(book, market, scenarios, rounds, False):
        sums[rows] += found
    if not np.isfinite(sums).all():
        revalue(book, market, scenarios)  # names the cause
    return sums.T


def todays_slices(book: Book, market: MarketLike, roll_days: float = 0.0) -> tuple[Linear, Slice]:
    """Every slice of the book's grid on today's levels."""
    given = on_todays_levels(book.grid, book.factors, market, roll_days)
    with np.errstate(over="ignore"):
        return given, make_slice(given, given.log_spot + given.carry, book.grid.atm_shift, book.grid.is_normal)


def standard_errors(book: Book, market: MarketLike) -> Array:
    """The standard error of each trade's value, in its quote currency; zero where nothing is simulated."""
    return _by_routines(book, market)[1]


def local_values(book: Book, market: MarketLike) -> tuple[Array, Array]:
    """Each trade's value today in its quote currency, and its standard error, from one simulation."""
    values, errors = _by_routines(book, market)
    if formulas := [group for group in book.model_groups if not isinstance(group.model, Routine)]:
        values += revalue(replace(book, model_groups=formulas), market, by="trade", local=True)[:, 0]
    if not np.isfinite(values).all():
        _refuse(book, market, ScenarioSet.unchanged(), values[:, None], np.arange(len(book)))
    return values, errors


def _by_routines(book: Book, market: MarketLike) -> tuple[Array, Array]:
    total, variance = np.zeros((2, len(book)))
    for task, (values, errors) in _on_todays_market(book, market, "value"):
        total[task.trades] += values[:, 0] * task.quantity
        variance[task.trades] += (errors[:, 0] * task.quantity) ** 2
    return total, np.sqrt(variance)


def prepared(book: Book, market: MarketLike) -> Book:
    """The book with the settings that its pricers choose once on today's market, such as a number of paths."""
    model_groups = []
    for group in book.model_groups:
        found = [terms for _, terms in _on_todays_market(replace(book, model_groups=[group]), market, "prepare")]
        more = {name: np.concatenate([terms[name] for terms in found]) for name in (found[0] if found else ())}
        model_groups.append(replace(group, terms={**group.terms, **more}))
    return replace(book, model_groups=model_groups)


def _on_todays_market(book: Book, market: MarketLike, method: str) -> Iterator[tuple[Task, Any]]:
    routines = [
        group for group in book.model_groups if isinstance(group.model, Routine) and getattr(group.model, method)
    ]
    if routines:
        work = Round.of(book.grid, book.factors, market, ScenarioSet.unchanged(), local=True)
        tasks = list(tasks_of(replace(book, model_groups=routines), book.leaf_of, 1))
        outcomes = threads.in_order(lambda task: getattr(task.model, method)(work.batch(task)), tasks)
        yield from zip(tasks, outcomes, strict=True)


def _refuse(book: Book, market: MarketLike, scenarios: Scenarios, values: Array, groups: Indices) -> None:
    """Name a trade and a scenario in which there is no value, and the likely cause."""
    group, at = np.argwhere(~np.isfinite(values))[0]
    suspects, scenario = np.flatnonzero(groups == group), scenarios.take([at])
    if len(suspects) > 1:
        revalue(book.take(suspects), market, scenario, by="trade")
    trade = book.take(suspects[:1])
    name, label = trade.trades["trade_id"].iloc[0], scenario.labels[0]
    for price in (price for price in trade.factors if Kind.COMMODITY.includes(price)):
        if isinstance(market, Market) and (level := market.shocked(scenario, [price])[0, 0]) <= 0:
            raise InputError(
                f"trade {name} has no lognormal value in scenario {label}, which takes {price} to {level:g}; quote "
                "normal vols and set `vols: normal` under `commodities` in the config, so that Bachelier prices it"
            )
    raise InputError(
        f"trade {name} has no finite value in scenario {label}; check its terms, its vol and that scenario's moves"
    )
