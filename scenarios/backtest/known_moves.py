"""Daily moves and levels as they were known on each day of a backtest, so that there is no look-ahead.

They differ from today's history only inside a run of missing quotes, as the quote that ends it had not come yet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.scenario_set import ScenarioSet


class Provisional(NamedTuple):
    """The latest moves and levels of factors whose quotes were missing on a day, as that day estimated them."""

    rows: list[int]
    moves: Array
    levels: Array


@dataclass(frozen=True, eq=False)
class KnownMoves:
    """Point-in-time daily moves. `daily` ends on the last of `days`, and a `day` is a place in `days`."""

    daily: ScenarioSet
    days: Days
    provisional: dict[int, list[Provisional]]

    @classmethod
    def of(cls, history: History, daily: ScenarioSet, days: Days) -> "KnownMoves":
        names, span = list(daily.factors), history.scenario_days[-len(daily) - 1 :]
        sources = [[history.layout.position[quote] for quote in _sources(history, name)] for name in names]
        starts, sources_flat = np.cumsum([0, *map(len, sources)])[:-1], [place for its in sources for place in its]
        is_proxied = np.array([name in history.quotes.proxies for name in names], bool)
        provisional: dict[int, list[Provisional]] = {}
        for at, day in enumerate(days if names else ()):
            since = np.minimum.reduceat(history.bridge.unsettled_since(day)[sources_flat], starts)
            if (is_unsettled := since <= np.searchsorted(history.scenario_days, day)).any():
                known, provisional[at] = history.known_on(day), []
                for group in (is_unsettled & ~is_proxied, is_unsettled & is_proxied):
                    if rows := np.flatnonzero(group).tolist():
                        first = span[0] if is_proxied[rows[0]] else history.scenario_days[since[rows].min() - 1]
                        its_names = [names[row] for row in rows]
                        moves = known.steps(its_names, span[(span >= first) & (span <= day)]).to_numpy().T
                        provisional[at].append(Provisional(rows, moves, known.levels(its_names, [day]).to_numpy()[0]))
        return cls(replace(daily, labels=daily.labels.astype(object)), days, provisional)

    def until(self, day: int) -> ScenarioSet:
        """The daily moves up to this day, as it knew them."""
        known = self.daily.take(slice(len(self.daily) + day + 1 - len(self.days)))
        if day not in self.provisional:
            return known
        shocks = known.shocks.copy()
        for rows, moves, _ in self.provisional[day]:
            shocks[rows, len(known) - moves.shape[1] :] = np.nan_to_num(moves)
        return replace(known, shocks=shocks)

    def next_moves(self) -> Array:
        """Factors x days: from each day's level to the next day's. The quote that closes a hole catches up in full."""
        lead = np.zeros((len(self.daily.factors), len(self.days)))
        for day, groups in self.provisional.items():
            end = len(self.daily) + day + 1 - len(self.days)
            for rows, moves, _ in groups:
                lead[rows, day] = (moves - self.daily.shocks[rows, end - moves.shape[1] : end]).sum(axis=1)
        return self.daily.shocks[:, 1 - len(self.days) :] + np.diff(lead, axis=1)

    def levels(self, history: History) -> Array:
        """Days x factors. `history` may go on past `days`, to give a level to a factor whose own quotes start later."""
        names = self.daily.factors
        levels = history.levels(names, self.days).to_numpy(copy=True)
        for day, groups in self.provisional.items():
            for rows, _, its_levels in groups:
                levels[day, rows] = its_levels
        for column, name in enumerate(names):
            if name in history.quotes.proxies:
                levels[:, column] = self._led_by_proxy(history, column)
        return levels

    def _led_by_proxy(self, history: History, column: int) -> Array:
        """Fill a day without a quote from the last quote before it (or else the first), moved as the proxy moved."""
        name, is_log = self.daily.factors[column], self.daily.kinds[column] == "log"
        levels, next_moves = history.own_levels(name, self.days), self.next_moves()[column]
        if np.isnan(levels[-1]):
            quoted, last = np.intersect1d(history.quoted(name)[0], history.scenario_days), self.days[-1]
            anchor = quoted[quoted < last][-1] if quoted[0] < last else quoted[0]
            known = history.known_on(max(anchor, last))
            between = known.scenario_days[known.scenario_days >= min(anchor, last)]
            move = known.lent_steps(name, between).sum() * (1 if anchor < last else -1)
            levels[-1] = _moved(history.own_levels(name, np.array([anchor]))[0], move, is_log)
        for day in np.flatnonzero(np.isnan(levels))[::-1]:
            levels[day] = _moved(levels[day + 1], -next_moves[day], is_log)
        return levels


def _moved(level: float, move: float, is_log: bool) -> float:
    return level * np.exp(move) if is_log else level + move


def _sources(history: History, name: str) -> Sequence[str]:
    """Every quote that the factor's moves may be made from."""
    owners = [name, *([history.quotes.proxies[name]] if name in history.quotes.proxies else [])]
    curves = [
        history.layout.named(Kind.COMMODITY, factor(one).subject) if factor(one).is_nearby else [one] for one in owners
    ]
    return [quote for curve in curves for one in curve for quote in history.inputs(one)]
