"""Reverse stress: of the moves that lose a given amount, the one that comes most often."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.gaps import refuse_missing_moves
from risk.market.history import History
from risk.portfolio import Books, Portfolio
from risk.problems import InputError, Problem
from risk.tables.names import suggestion
from scenarios.evt.levels import FURTHEST_REACH, TailFit, UnreliableFit, fit_peaks
from scenarios.evt.moves import moves_of
from scenarios.evt.settings import EvtSettings
from scenarios.stress.extremes import TAIL_DAYS, fitted_extremes
from scenarios.stress.losses import StressPoints, barrier_shares, reached_barriers
from scenarios.stress.plan import StressPlan
from scenarios.stress.replays import movable_factors
from scenarios.stress.scenario import shock_kind

STEPS = 16
BARRIERS = 8
NARROWINGS = 3
OWN_MIX = "The book's own worst days"


class Ray(NamedTuple):
    """A direction in which the market can move: `moves` for each unit of the move that `fit` describes."""

    name: str
    fit: TailFit
    moves: Mapping[str, float]

    @property
    def reach(self) -> float:
        return float(self.fit.tail.level(FURTHEST_REACH * self.fit.moves.years))


def reverse_stress(
    book: Books, history: History, plan: StressPlan, settings: EvtSettings, losses: Mapping[str, float]
) -> pd.DataFrame:
    """For each book and direction, the smallest move that loses the amount; the shortest return period comes first.

    A direction is followed no further than its fit can be trusted. One that loses too little has a note instead.
    """
    peaks = [fit for fit in plan.fits if fit.method == "pot"]
    shared = []
    for fit, extreme in zip(peaks, fitted_extremes(history, peaks, settings, book.factors), strict=True):
        for scenario in extreme.scenarios():
            shared.append(Ray(scenario.name, fit, {name: move / extreme.move for name, move in scenario.moves.items()}))
    tables = []
    for node, loss in losses.items():
        part = Portfolio.of(book).under(node)
        own, failure = _own_mix(part, history, settings)
        tails = [ray for ray in shared if plan.stresses(ray.fit.moves.underlying, node)]
        rows = [*_follow([*tails, *own], part, history, loss, settings), *failure]
        table = pd.DataFrame(rows, columns=["scenario", "size", "return_period", "pnl", "moves", "note"])
        table = table.sort_values("return_period", kind="stable", ignore_index=True)
        table.insert(0, "loss", loss)
        table.insert(0, "book", node)
        tables.append(table.assign(most_plausible=(table.index == 0) & table["return_period"].notna()))
    return pd.concat(tables, ignore_index=True)


def reverse_problems(
    book: Books, history: History, settings: EvtSettings | None, nodes: Collection[str]
) -> list[Problem]:
    """Books of a reverse stress that hold no trade, and bad ticks in the history of the others' prices."""
    problems = []
    for node in nodes:
        if node not in book.tree.nodes:
            problems.append(Problem(f"stress.reverse: no trade is in {node}; {suggestion(node, book.tree.nodes)}"))
        elif settings:
            prices = _moving_prices(Portfolio.of(book).under(node), history)
            problems += history.bad_ticks(prices, settings.start or history.days[0], history.as_of)
    return problems


def return_period(fit: TailFit, size: float, settings: EvtSettings) -> float:
    """Years between such moves: by the fit above its threshold, and by counting clusters below it."""
    if size >= fit.tail.anchor:
        return float(1 / fit.tail.rate_above(size))
    # Low levels are passed so often that their clusters merge, which must not make them look rarer.
    return fit.moves.years / max(
        len(fit.moves.cluster_peaks(fit.direction, size, settings.cluster_gap)), len(fit.peaks)
    )


def _moving_prices(book: Books, history: History) -> list[str]:
    return [name for name in book.factors if factor(name).is_price and name not in history.quotes.fixed]


def _days_in_common(history: History, prices: list[str], settings: EvtSettings) -> Days:
    """The scenario days on which all of these have a history. Short holes are bridged, so only long ones are lost."""
    days = history.scenario_days[history.scenario_days >= np.datetime64(settings.start or history.days[0])]
    if not prices or len(days) <= settings.horizon + 1:
        return days[:0]
    in_logs = [name for name in prices if history.shock_kind(name) == "log"]
    for name in compress(in_logs, (history.levels(in_logs, days) <= 0).any()):
        raise UnreliableFit(f"{name} has been at or below zero, so it has no log move")
    has_move = history.steps(prices, days).notna().all(axis=1).to_numpy()
    return days[np.append(has_move, False) | np.append(False, has_move)]


def _own_mix(book: Books, history: History, settings: EvtSettings) -> tuple[list[Ray], list[dict[str, Any]]]:
    """The book's own direction of loss: the tail of its deltas' past P&L, and how prices moved on those tail days."""
    prices = _moving_prices(book, history)
    try:
        if len(days := _days_in_common(history, prices, settings)) <= settings.horizon + 1:
            raise UnreliableFit("its prices have no history in common")
        steps = history.steps(prices, days)
        for name in (name for name in prices if shock_kind(history, name) != history.shock_kind(name)):
            steps[name] = np.diff(np.log(history.levels([name], days)[name]))
        refuse_missing_moves(history, steps, days)
        paths = steps.cumsum()
        points, vols = StressPoints(book, history, prices), paths.diff(settings.horizon).std().to_numpy()
        for bump in np.vstack([np.diag(vols), -np.diag(vols)]):
            points.add(OWN_MIX, 1.0, bump)
        points.value_new()
        deltas = np.subtract(*points.pnl[0].reshape(2, -1)) / (2 * np.where(vols > 0, vols, 1.0))
        if not deltas.any():
            raise UnreliableFit("the book has no delta")
        moves = moves_of(OWN_MIX, paths @ deltas, settings.model_copy(update={"absolute": [OWN_MIX]}))
        fit = TailFit(moves, "down", "pot", *fit_peaks(moves, "down", settings))
    except (UnreliableFit, InputError) as cause:
        return [], [{"scenario": OWN_MIX, "moves": "", "note": f"not tried: {cause}"}]
    largest = fit.peaks[np.argsort(-fit.tail.observations)[:TAIL_DAYS]]
    moved = paths.loc[moves.ends[largest]].to_numpy() - paths.loc[moves.starts[largest]].to_numpy()
    losses = moves.sizes("down")[largest]
    return [Ray(OWN_MIX, fit, dict(zip(prices, losses @ moved / (losses @ losses), strict=True)))], []


def _follow(
    rays: Sequence[Ray], book: Books, history: History, loss: float, settings: EvtSettings
) -> Iterator[dict[str, Any]]:
    """For each direction, the row of the smallest move that loses `loss`, or a note on why there is none."""
    factors = [name for name in movable_factors(history) if name in book.factors]
    points = StressPoints(book, history, factors)
    for ray in rays:
        reach = ray.reach
        for _ in range(4):
            try:
                share, pnl = _first_loss(points, ray.name, reach * points.vector(ray.moves), loss)
                break
            except InputError:  # so far out, some level is impossible
                reach /= 2
        else:
            yield {"scenario": ray.name, "moves": "", "note": "not tried: the book has no value in this direction"}
            continue
        period = return_period(ray.fit, share * reach, settings)
        if pnl > -loss:
            note = f"no move up to that of once in {period:,.0f} years loses so much; the most is {-pnl:z,.0f}"
            yield {"scenario": ray.name, "moves": "", "note": note}
        else:
            size = share * reach
            row = {"size": np.nan if ray.name == OWN_MIX else size, "return_period": period, "pnl": pnl}
            yield row | {"scenario": ray.name, "moves": _price_moves(history, ray, size, factors), "note": ""}


def _first_loss(points: StressPoints, name: str, end: Array, loss: float) -> tuple[float, float]:
    """The first share of the move that loses `loss`, and its P&L; or else 1 and the worst P&L."""
    points.clear()
    shares = np.union1d(
        np.arange(1, STEPS + 1) / STEPS, barrier_shares(reached_barriers(points, {name: end}), 1, BARRIERS)[0]
    )
    for _ in range(NARROWINGS + 1):
        for share in shares:
            points.add(name, share, share * end)
        points.value_new()
        tried, (pnl, *_) = points.along()[name]
        if (lost := pnl.min() <= -loss) or 0 < pnl.argmin() < len(pnl) - 1:
            first = int(np.argmax(pnl <= -loss) if lost else pnl.argmin())
            shares = np.linspace(tried[first - 1], tried[first + (not lost)], STEPS + 1)[1:-1]
        else:
            break
    return (float(tried[first]), float(pnl[first])) if lost else (1.0, float(pnl.min()))


def _price_moves(history: History, ray: Ray, size: float, factors: Sequence[str]) -> str:
    moves = {name: size * ray.moves[name] for name in factors if factor(name).is_price and ray.moves.get(name)}
    return ", ".join(
        f"{name.partition('.')[2]} "
        + (f"{np.expm1(move):+.2%}" if shock_kind(history, name) == "log" else f"{move:+.4g}")
        for name, move in moves.items()
    )
