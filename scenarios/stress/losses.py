"""The book's P&L at the end of each scenario's move, and its worst P&L on the way there.

A move is valued at points: shares of the whole move, on the straight line to its end. The points are even steps, the
places where the largest barriers are reached, and then finer steps around each worst point so far. A book that is
searched alone chooses its own points and counts no others, so no other book changes its worst loss.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import TOTAL, Book
from risk.codes import members
from risk.greeks.units import Marks
from risk.kernel.arrays import Array
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.scenario_set import ScenarioSet
from risk.portfolio import Books, Portfolio
from risk.pricing.slices import LOG_SPOT, QUANTITIES
from risk.valuation.revaluation import revalue
from scenarios.evt.moves import SIGNS
from scenarios.stress.plan import ALL_AT_ONCE, StressPlan
from scenarios.stress.scenario import Scenario, scenario_set
from scenarios.stress.shocks import spot_legs, with_pair_moves

REFINEMENTS = 3
MOST_BOOKS_ALONE = 20  # in a larger tree only the firm and the books with a stress limit are searched alone
SETTLED = 0.01  # a worst point is found once the points on both sides of it lose this near to the same
BARRIERS_LOOKED_AT = 2000
MOST_CORNERS = 32  # "all at once" tries every combination of directions, if a book has no more than this
PROBE = 0.002  # a point this near to each end of a move shows whether the loss grows inwards from there
JUST_SHORT = 1 - 1e-6  # of a barrier, where a trade on its last day is still worth all of its payoff

PartBarriers = tuple[Array, np.ndarray, Array]  # see `_barriers`


@dataclass(eq=False)
class StressPoints:
    """The points along the scenarios' moves that have been valued so far. `pnl` is books x points."""

    book: Books
    history: History
    factors: list[str]
    scenarios: Sequence[Scenario] = ()
    scenario: list[str] = field(default_factory=list)
    share: list[float] = field(default_factory=list)  # 1 at the end of a move
    at: list[str] = field(default_factory=list)
    moves: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.today = self._values(None)
        self.nodes, self.pnl = self.book.tree.nodes, self.today[:, :0]

    def clear(self) -> None:
        self.scenario, self.share, self.at, self.moves, self.pnl = [], [], [], [], self.pnl[:, :0]

    def vector(self, moves: Mapping[str, float]) -> Array:
        return np.array([moves.get(name, 0.0) for name in self.factors])

    def add(self, scenario: str, share: float, moves: Array, at: str = "") -> None:
        self.scenario.append(scenario)
        self.share.append(share)
        self.moves.append(moves)
        self.at.append(at or ("the end" if share == 1 else f"{share:.1%} of the move"))

    def shocks(self, first: int = 0) -> ScenarioSet:
        moves = np.reshape(self.moves[first:], (len(self.moves) - first, len(self.factors)))
        return scenario_set(self.history, pd.DataFrame(moves, self.scenario[first:], self.factors), self.scenarios)

    def value_new(self) -> None:
        if len(self.moves) > self.pnl.shape[1]:
            self.pnl = np.hstack([self.pnl, self.pnl_at(self.shocks(self.pnl.shape[1]))])

    def pnl_at(self, shocks: ScenarioSet) -> Array:
        return self._values(shocks) - self.today

    def _values(self, shocks: ScenarioSet | None) -> Array:
        return Portfolio.of(self.book).sum(partial(revalue, market=self.history.today, scenarios=shocks))

    def barriers(self, book: Books, ends: Mapping[str, Array]) -> list[PartBarriers]:
        """Where these moves reach the barriers of each part of the book that has any."""
        return [part for part in Portfolio.of(book).map(partial(_barriers, points=self, ends=ends)) if part]

    def changes(self, shocks: ScenarioSet) -> Array:
        """The change in each factor's level at each point (points x factors)."""
        market = self.history.today
        return market.shocked(shocks, self.factors).T - market.levels_of(self.factors)

    def along(self, counts: np.ndarray | bool = True) -> dict[str, tuple[Array, Array]]:
        """For each scenario: its shares in rising order from 0, and each book's P&L at the points that it `counts`."""
        shares, found, pnl = np.array(self.share), {}, np.where(counts, self.pnl, np.inf)
        codes, names = pd.factorize(np.array(self.scenario, object))
        for name, own in zip(names, members(codes), strict=True):
            own = own[np.argsort(shares[own])]
            found[name] = np.append(0.0, shares[own]), np.hstack([np.zeros((len(self.nodes), 1)), pnl[:, own]])
        return found


def moved_factors(history: History, plan: StressPlan) -> list[str]:
    return [name for name in history.layout.names if any(name in scenario.moves for scenario in plan.scenarios)]


def search(points: StressPoints, plan: StressPlan, steps: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find each book's worst point in every scenario, and return the tables `stress` and `stress_grid`."""
    ends, nodes = {scenario.name: points.vector(scenario.moves) for scenario in plan.scenarios}, points.nodes
    is_alone = np.isin(nodes, [TOTAL, *plan.limited_books]) | (len(nodes) <= MOST_BOOKS_ALONE)
    groups = [(nodes[row], np.array([row])) for row in np.flatnonzero(is_alone)]
    groups += [(TOTAL, np.flatnonzero(~is_alone))] * int(not is_alone.all())
    places, chosen = dict[tuple[str, float], int](), [dict[str, dict[float, int]]() for _ in groups]

    def choose(own: dict[str, dict[float, int]], name: str, shares: Iterable[float]) -> None:
        for share in shares:
            if places.setdefault((name, share), len(points.share)) == len(points.share):
                points.add(name, share, share * ends[name])
            own.setdefault(name, {})[share] = places[name, share]

    even = [*np.arange(1, steps + 1) / steps, *([PROBE, 1 - PROBE] if steps > 1 else [])]
    reached = reached_barriers(points, ends) if steps > 1 else None
    for (node, _), own in zip(groups, chosen, strict=True):
        for name, barriers in zip(ends, barrier_shares(reached, len(ends), steps, node), strict=True):
            choose(own, name, np.unique([*even, *barriers]))
    points.value_new()
    for _ in range(REFINEMENTS if steps > 1 else 0):
        for (_, rows), own in zip(groups, chosen, strict=True):
            for name, place_of in own.items():
                shares = sorted(place_of)
                pnl = points.pnl[rows[:, None], [place_of[share] for share in shares]]
                from_nothing = np.array([0.0, *shares]), np.hstack([np.zeros((len(rows), 1)), pnl])
                choose(own, name, _finer_shares(*from_nothing, max(steps // 2, 2)))
        points.value_new()
    counts = np.repeat(~is_alone[:, None], len(points.share), axis=1)
    for (_, rows), own in zip(groups, chosen, strict=True):
        counts[rows[:, None], [place for place_of in own.values() for place in place_of.values()]] = True
    if plan.has_all_at_once:
        counts = np.hstack([counts, _add_all_at_once(points, plan, counts)])
    points.value_new()
    grid = _grid_table(points, plan.families)
    summary = _summary(pd.DataFrame(np.where(counts, points.pnl, np.inf), nodes), grid)
    applies = np.array([plan.applies(name, nodes) for name in summary["scenario"].unique()], bool)
    return summary[applies.T.ravel()].reset_index(drop=True), grid


def stress_tables(book: Books, history: History, plan: StressPlan, steps: int) -> dict[str, pd.DataFrame]:
    points = StressPoints(book, history, moved_factors(history, plan), plan.scenarios)
    summary, grid = search(points, plan, steps)
    nodes, count = book.tree.nodes, len(points.share)
    by_point = pd.DataFrame(
        {
            "book": pd.Categorical.from_codes(np.repeat(np.arange(len(nodes)), count), nodes),
            "point": np.tile(np.arange(count), len(nodes)),
            "pnl": points.pnl.ravel(),
        }
    )
    return {
        "stress": summary,
        "stress_scenarios": _scenario_table(plan, book),
        "stress_shocks": shock_table(history, plan.scenarios),
        "stress_points": by_point,
        "stress_grid": grid,
    }


def point_shocks(grid: pd.DataFrame) -> ScenarioSet:
    """Turn rows of the table `stress_grid` into scenarios. Its factor columns hold changes in level."""
    factors = [name for name in grid if "." in name]
    changes = np.ascontiguousarray(grid[factors].to_numpy(float).T)
    return ScenarioSet(factors, ["absolute"] * len(factors), changes, pd.Index(grid["scenario"]))


def shock_table(history: History, scenarios: Sequence[Scenario]) -> pd.DataFrame:
    """What each scenario does to each factor that it moves, at the end of its move."""
    moves = pd.DataFrame([scenario.moves for scenario in scenarios], [scenario.name for scenario in scenarios])
    shocks, names = scenario_set(history, moves.fillna(0.0), scenarios), np.array(moves.columns, str)
    scenario, factor = np.nonzero(shocks.shocks.T)
    return pd.DataFrame(
        {
            "scenario": np.array(moves.index, str)[scenario],
            "factor": names[factor],
            "kind": np.array(shocks.kinds, str)[factor],
            "shock": shocks.shocks[factor, scenario],
            "today": history.today.levels[names].to_numpy()[factor],
            "stressed": history.today.shocked(shocks, list(names))[factor, scenario],
        }
    )


class BarrierHits(NamedTuple):
    """Trades with barriers, the largest first, and the shares of each move at which those are reached."""

    books: pd.Categorical
    shares: Array  # trades x moves x barriers


def reached_barriers(points: StressPoints, ends: Mapping[str, Array]) -> BarrierHits | None:
    parts = points.barriers(points.book, ends) if ends else []
    if not parts:
        return None
    sizes, leaves, by_move = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    by_size = np.argsort(-sizes, kind="stable")
    return BarrierHits(pd.Categorical(leaves[by_size]), by_move[by_size])


def barrier_shares(barriers: BarrierHits | None, moves: int, most: int, node: str = TOTAL) -> list[Array]:
    """For each move, the shares at which it reaches this book's barriers: each sub-book's largest, then the next."""
    if barriers is None:
        return [np.zeros(0)] * moves
    is_under = (barriers.books.categories + "/").str.startswith(f"{node}/") | (node == TOTAL)
    by_size, found = np.flatnonzero(is_under[barriers.books.codes])[:BARRIERS_LOOKED_AT], []
    leaves, by_move = barriers.books.codes[by_size], barriers.shares
    for shares in by_move[by_size].transpose(1, 0, 2):
        reached = (shares > 0) & (shares < 1)
        own = leaves[np.nonzero(reached)[0]]
        order, rank = np.argsort(own, kind="stable"), np.empty(len(own), int)
        rank[order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
        found.append(pd.unique(shares[reached][np.argsort(rank, kind="stable")])[:most])
    return found


def _barriers(book: Book, points: StressPoints, ends: Mapping[str, Array]) -> PartBarriers | None:
    """Of the trades with barriers: their sizes, their books, and their shares as trades x moves x barriers."""
    market = points.history.today
    levels = book.trades.reindex(columns=["barrier", "barrier_low", "barrier_high"]).to_numpy(float)
    trades = np.flatnonzero(np.isfinite(levels).any(axis=1) & (book.slice_of >= 0))
    if not len(trades):
        return None
    marks = Marks.of(book, market).take(trades)
    sizes = np.abs(book.quantity[trades] * marks.spot * marks.fx_rate)
    moves = pd.DataFrame([points.vector({}), *ends.values()], ["today", *ends], points.factors)
    shocks = scenario_set(points.history, moves, points.scenarios)
    state = market.state(shocks, [n for n in book.factors if not Kind.VOL.includes(n)])
    today, *stressed = (book.grid.matrix()[QUANTITIES * book.slice_of[trades] + LOG_SPOT] @ state).T
    with np.errstate(all="ignore"):
        distances = np.where(marks.is_normal[:, None], levels[trades], np.log(levels[trades])) - today[:, None]
        by_move = [JUST_SHORT * distances / (spot - today)[:, None] for spot in stressed]
    return sizes, np.array(book.tree.leaves, object)[book.leaf_of[trades]], np.stack(by_move, axis=1)


def _finer_shares(shares: Array, pnl: Array, most: int) -> Array:
    """New points for the books that lose most inside a move: thirds of the steps on both sides of their worst point."""
    worst = pnl.argmin(axis=1)
    inside = np.flatnonzero((worst > 0) & (worst < len(shares) - 1))
    beside = np.maximum(pnl[inside, worst[inside] - 1], pnl[inside, worst[inside] + 1])
    inside = inside[beside > (1 - SETTLED) * pnl[inside, worst[inside]]]
    chosen = pd.unique(worst[inside[np.argsort(pnl[inside, worst[inside]], kind="stable")]])[:most]
    steps = np.union1d(chosen - 1, chosen)
    return (shares[steps, None] + np.diff(shares)[steps, None] * [1 / 3, 2 / 3]).ravel()


def _add_all_at_once(points: StressPoints, plan: StressPlan, counts: np.ndarray) -> np.ndarray:
    """Add the points at which several moves happen together.

    Each book gets every combination of the moves' ends (or only its worst, if there are too many), and the combination
    of its worst shares. Returns which book asked for which point, as nodes x new points.
    """
    along, market = points.along(counts), points.history.today
    groups = {name: [one for one in plan.extremes if one.underlying == name] for name in plan.underlyings}
    corners, insides = {}, {}
    for name, group in groups.items():
        places = [(extreme, share) for extreme in group for share in along[extreme.name][0]]
        worst = np.hstack([along[extreme.name][1] for extreme in group]).argmin(axis=1)
        insides[name] = [places[place] for place in worst]
        corners[name] = [(group[way], 1.0) for way in np.argmin([along[e.name][1][:, -1] for e in group], axis=0)]
    asked: dict[tuple, list[int]] = defaultdict(list)
    for row in np.flatnonzero(plan.applies(ALL_AT_ONCE, points.nodes)).tolist():
        own = [name for name in groups if plan.stresses(name, points.nodes[row])]
        ends = [tuple(corners[name][row] for name in own)]
        if len(SIGNS) ** len(own) <= MOST_CORNERS:
            ends = list(product(*([(extreme, 1.0) for extreme in groups[name]] for name in own)))
        for combination in *ends, tuple(insides[name][row] for name in own):
            asked[combination].append(row)
    tried = np.zeros((len(points.nodes), len(asked)), bool)
    for column, (combination, rows) in enumerate(asked.items()):
        tried[rows, column] = True
        moves, pairs = dict[str, float](), dict[str, float]()
        for extreme, share in combination:
            if market.layout.conventions.is_pair(extreme.underlying):
                route = spot_legs(market, extreme.underlying)
                pairs[extreme.underlying] = share * sum(w * extreme.alone.get(leg, 0.0) for leg, w in route.items())
            else:
                moves |= {name: share * move for name, move in extreme.alone.items()}
        moves, implied = with_pair_moves(market, moves, pairs)
        parts = (
            extreme.name + ("" if share == 1 else f" ({share:.0%} of it)")
            for extreme, share in combination
            if share and extreme.underlying not in implied
        )
        is_end = all(share == 1 for _, share in combination)
        points.add(ALL_AT_ONCE, 1.0 if is_end else np.nan, points.vector(moves), ", ".join(parts) or "no move")
    return tried


def _grid_table(points: StressPoints, families: Mapping[str, str]) -> pd.DataFrame:
    changes = points.changes(points.shocks())
    texts = {"scenario": points.scenario, "family": [families[name] for name in points.scenario], "at": points.at}
    table = pd.DataFrame(texts, dtype="str").assign(share=np.array(points.share, float))
    return pd.concat([table, pd.DataFrame(changes, columns=points.factors)], axis=1).reset_index(names="point")


def _summary(pnl: pd.DataFrame, grid: pd.DataFrame) -> pd.DataFrame:
    """Summarise the P&L (nodes x points). A point that does not count for a book has an infinite P&L there."""
    values, is_end, at = pnl.to_numpy(float), (grid["share"] == 1).to_numpy(), grid["at"].to_numpy()
    scenarios = list(grid.groupby("scenario", sort=False).indices.values())
    scenarios.sort(key=lambda own: (grid["family"].iloc[own[0]] != "evt", own[0]))
    end, worst = np.zeros((2, len(pnl), len(scenarios)), int)
    for column, own in enumerate(scenarios):
        ends = own[is_end[own]]
        end[:, column], worst[:, column] = ends[values[:, ends].argmin(axis=1)], own[values[:, own].argmin(axis=1)]
    node, end, worst = np.repeat(np.arange(len(pnl)), len(scenarios)), end.ravel(), worst.ravel()
    loses = values[node, worst] < 0
    return pd.DataFrame(
        {
            "book": pd.Series(pnl.index[node], dtype="str"),
            "scenario": grid["scenario"].array[end],
            "pnl": values[node, end],
            "worst_pnl": np.where(loses, values[node, worst], 0.0),
            "worst_at": pd.Series(np.where(loses, at[worst], "no loss"), dtype="str"),
            "family": grid["family"].array[end],
            "directions": pd.Series(np.where(at[end] == "the end", "", at[end]), dtype="str"),
            "point": np.where(loses, worst, -1),
        }
    )


def _scenario_table(plan: StressPlan, book: Books) -> pd.DataFrame:
    """The table `stress_scenarios`. `unmoved` names the book's factors that lack the history to be moved."""
    rows, needed = [], set(book.factors)
    for scenario in plan.scenarios:
        unmoved = [name for name in scenario.unknown if name in needed]
        rows.append((scenario.name, scenario.family, scenario.description, ", ".join(unmoved)))
    if plan.has_all_at_once:
        rows.append(
            (ALL_AT_ONCE, "evt", "Every underlying's extreme move together, in each book's worst directions", "")
        )
    return pd.DataFrame(rows, columns=["scenario", "family", "description", "unmoved"], dtype="str")
