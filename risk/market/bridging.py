"""Fill quotes that are missing on a scenario day, as on a centre's holiday. A run of such days is a hole.

Inside a hole a factor takes the moves that related quotes imply. When it is quoted again, the rest of its true
move is spread over the hole, in proportion to each day's residual variance. So its own move is kept in full.

Regressions are fitted each quarter, to the year before. So a hole's quotes depend on nothing after its end, and neither
on the positions nor on the length of any window.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from risk.kernel import threads
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.bad_ticks import is_jump
from risk.market.dates import Days
from risk.market.factors import factor
from risk.market.implied_moves import imply_moves
from risk.market.kinds import Kind
from risk.market.layout import Layout, tenor_of

SAMPLE_DAYS = 250
FACTORS_AT_ONCE = 128  # so that the work stays in the cache
FIRST_DAYS = 60  # of a factor's history. Holes in them have too little past, so the regression is fitted to all 60


class Holes(NamedTuple):
    """Each hole's factor, and the scenario days of the quotes before and after it. `after` may be past the last day."""

    factor: Indices
    before: Indices
    after: Indices

    def take(self, which: Mask) -> "Holes":
        return Holes(*(part[which] for part in self))


class Bridge:
    """Fills short holes in the quotes on demand. `given` is factors x `days`, and `table` is its filled copy."""

    def __init__(self, layout: Layout, given: Array, days: Days, scenario_days: Days, is_log: Mask) -> None:
        self.layout, self.given, self.days, self.scenario_days = layout, given, days, scenario_days
        self.is_log, self.rows = is_log, np.searchsorted(days, scenario_days)
        self.table, is_quoted = given.copy(), ~np.isnan(given)[:, self.rows]
        self.first_quote = is_quoted.argmax(axis=1)
        edges = np.diff(is_quoted.view(np.int8), axis=1, append=np.int8(1))
        factors, before = np.nonzero(edges < 0)
        ending, after = np.nonzero((edges > 0) & (np.arange(len(self.rows)) >= self.first_quote[:, None]))
        self.holes = Holes(factors, before, after[is_quoted[ending, self.first_quote[ending]]] + 1)
        most_days = layout.conventions.settings.history.max_gap_days
        # From each day, the last one that is near enough to bridge to.
        self.reach = np.searchsorted(scenario_days, scenario_days + most_days, "right") - 1
        self._is_waiting = np.minimum(self.holes.after, len(self.rows) - 1) <= self.reach[before]
        self._quarter_of = scenario_days.astype("datetime64[M]").astype(int) // 3
        self._implied: dict[int, tuple[int, Array, Array]] = {}  # by quarter: its first day, moves and standard errors

    def fill(self, rows: Indices) -> None:
        """Bridge the short holes that take in any of these rows of `days`."""
        is_read = np.zeros(len(self.days), bool)
        is_read[rows] = True
        reads = np.append(0, np.cumsum(is_read[self.rows]))
        chosen = self._is_waiting & (reads[self.holes.after] > reads[self.holes.before + 1])
        self._write(self.holes.take(chosen), len(self.rows) - 1, self.table)
        self._is_waiting &= ~chosen

    def unsettled_since(self, day: np.datetime64) -> Indices:
        """For each factor, the first scenario day whose quote, as known on `day`, a later quote might yet change."""
        last = int(np.searchsorted(self.scenario_days, day))
        since, holes = np.full(len(self.given), last + 1), self.holes
        is_young = last < self.first_quote[holes.factor] + FIRST_DAYS
        unsettled = holes.take((holes.before < last) & ((holes.after > last) | is_young))
        np.minimum.at(since, unsettled.factor, unsettled.before + 1)
        return since

    def until(self, day: np.datetime64) -> "Bridge":
        """The bridged quotes as they were known on an earlier scenario day, for a backtest without look-ahead."""
        last, holes = int(np.searchsorted(self.scenario_days, day)), self.holes
        days = slice(self.rows[last] + 1)
        if ((holes.before < last) & (last < self.first_quote[holes.factor] + FIRST_DAYS)).any():
            return Bridge(
                self.layout, self.given[:, days], self.days[days], self.scenario_days[: last + 1], self.is_log
            )
        self.fill(self.rows[: last + 1])
        earlier = copy(self)
        earlier.table, earlier._is_waiting = self.table[:, days].copy(), np.zeros_like(self._is_waiting)
        is_open = (holes.before < last) & (holes.after > last) & (last <= self.reach[holes.before])
        self._write(holes.take(is_open), last, earlier.table)
        return earlier

    def _write(self, holes: Holes, last: int, table: Array) -> None:
        """Fill holes from the quotes up to scenario day `last`. A hole that ends later is treated as still open."""
        lengths = np.minimum(holes.after, last) - holes.before
        for length in np.unique(lengths):
            factors, before, after = (part[:, None] for part in holes.take(lengths == length))
            days, is_open = before + 1 + np.arange(length), after > last
            moves, errors = self._implied_moves(np.broadcast_to(factors, days.shape), days)
            path, shares = moves.cumsum(axis=1), (errors**2).cumsum(axis=1)
            start, end = self._same_contract(factors, before, days), self._scaled[factors, days[:, -1:]]
            for row in np.flatnonzero(np.isnan(start[:, -1]) & np.isin(factors[:, 0], list(self._rolls))):
                start[row, np.isnan(start[row])] = self._farthest_start(
                    factors[row, 0], before[row, 0], after[row, 0], last
                )
            rest = np.where(is_open, 0.0, end - start[:, -1:] - path[:, -1:])
            levels = start + path + rest * shares / shares[:, -1:]
            for row in np.flatnonzero(is_open):
                levels[row] += self._moved_between_days(factors[row, 0], before[row, 0], days[row])
            np.exp(levels, out=levels, where=self.is_log[factors])
            for place in np.intersect1d(factors, list(self._forward_days)):
                levels[factors[:, 0] == place] *= self._forward_days[place][days[factors[:, 0] == place]]
            table[factors, self.rows[days]] = np.where(days < after, levels, table[factors, self.rows[days]])

    def _farthest_start(self, place: int, before: int, after: int, last: int) -> float:
        """The starting level of the farthest nearby across a roll. It moves as the contract before it did."""
        quoted, own = factor(self.layout.names[place]), self._scaled[place]
        nearer = self.layout.position.get(Kind.COMMODITY.factor(quoted.subject, f"M{int(quoted.tenor[1:]) - 1}"), -1)
        if after > last:
            return own[before]
        return own[after] - np.nan_to_num(self._scaled[nearer, after] - own[before])

    def _moved_between_days(self, place: int, before: int, days: Indices) -> Array:
        """By each day of an open hole, the factor's real move on days such as Good Friday, which do not count."""
        quotes = self.given[place, self.rows[before] : self.rows[days[-1]] + 1]
        if place in self._rolls or place in self._forward_days or (self.is_log[place] and (quotes <= 0).any()):
            return np.zeros(len(days))
        latest = np.maximum.accumulate(np.where(np.isnan(quotes), 0, np.arange(len(quotes))))
        quotes = np.log(quotes) if self.is_log[place] else quotes
        return quotes[latest[self.rows[days] - self.rows[before]]] - quotes[0]

    @cached_property
    def _forward_days(self) -> dict[int, Array]:
        """The days from spot to delivery of forward points. Points jump with them, so they are bridged per day."""
        calendars, days, found = self.layout.calendars, self.scenario_days, {}
        for pair in self.layout.subjects(Kind.FORWARD_POINTS):
            for name in self.layout.named(Kind.FORWARD_POINTS, pair):
                period = calendars.delivery(pair, days, tenor_of(name)) - calendars.spot(pair, days)
                found[self.layout.position[name]] = period.astype(float)
        return found

    @cached_property
    def _scaled(self) -> Array:
        """The quotes on scenario days, on the scale on which moves add up. A last row of NaN stands for no factor."""
        scaled = np.full((len(self.given) + 1, len(self.rows)), np.nan)
        np.take(self.given, self.rows, axis=1, out=scaled[:-1], mode="clip")  # the default would work on a copy
        positive = scaled[:-1][self.is_log]
        scaled[:-1][self.is_log] = np.log(np.where(positive > 0, positive, np.nan))
        for place, period in self._forward_days.items():
            scaled[place] /= period
        return scaled

    @cached_property
    def _rolls(self) -> dict[int, tuple[Indices, Indices]]:
        """For each nearby: how many contracts have expired by each day, and itself and the nearbys behind it."""
        found, position = {}, self.layout.position
        for name in (name for name in self.layout.names if factor(name).is_nearby):
            commodity, place = factor(name).subject, int(factor(name).tenor[1:])
            expired = np.searchsorted(self.layout.calendars.contracts(commodity)[1], self.scenario_days)
            behind = [position.get(Kind.COMMODITY.factor(commodity, f"M{place + rolls}"), -1) for rolls in range(3)]
            found[position[name]] = expired, np.array([*behind, -1])
        return found

    def _same_contract(self, factors: Indices, earlier: Indices, later: Indices) -> Array:
        """The scaled quote, on the earlier day, of the contract that each factor refers to on the later day."""
        factors, earlier, later = np.broadcast_arrays(factors, earlier, later)
        quotes = self._scaled[factors, earlier]
        for place in np.intersect1d(factors[:, 0], list(self._rolls)):
            (expired, behind), its = self._rolls[place], factors == place
            quotes[its] = self._scaled[
                behind.take(expired[later[its]] - expired[earlier[its]], mode="clip"), earlier[its]
            ]
        return quotes

    @cached_property
    def _moves(self) -> Array:
        """Each factor's real move to each scenario day from the one before; NaN where it has none."""
        moves, days = np.full((len(self.given), len(self.rows)), np.nan), np.arange(1, len(self.rows))
        np.subtract(self._scaled[:-1, 1:], self._scaled[:-1, :-1], out=moves[:, 1:])
        nearbys = np.array(list(self._rolls), np.intp)
        moves[nearbys, 1:] = self._scaled[nearbys, 1:] - self._same_contract(nearbys[:, None], days - 1, days)
        # Nothing else checks a quote that no book holds, so a bad tick must not pass from it into a hole.
        for first in range(0, len(moves), FACTORS_AT_ONCE):
            these = slice(first, first + FACTORS_AT_ONCE)
            quotes = self.given[these, self.rows]
            moves[these, 1:][is_jump(self.layout.names[these], quotes[:, :-1], quotes[:, 1:])] = np.nan
        return moves

    @cached_property
    def _families(self) -> list[tuple[Indices, int]]:
        """The groups of factors that may be regressed on each other.

        Every factor may use prices. Rates, ATM vols, risk reversals and butterflies may also use their own kind. A
        family lists the prices and then its own members, which start at the given place. They are sorted by name, so
        that the order of a file's columns changes nothing.
        """
        members: dict[str, list[int]] = {"": []}
        for name in sorted(self.layout.names):
            quoted = factor(name)
            family = "" if quoted.is_price else quoted.quote[:2] or quoted.risk_class
            members.setdefault(family, []).append(self.layout.position[name])
        prices = members.pop("")
        return [(np.array(prices, np.intp), 0), *((np.array(prices + own), len(prices)) for own in members.values())]

    def _implied_moves(self, factors: Indices, days: Indices) -> tuple[Array, Array]:
        """The moves that regression implies for these factors on these days, and their standard errors."""
        moves, errors, quarters = np.empty(days.shape), np.empty(days.shape), self._quarter_of[days]
        needed = np.unique(quarters).tolist()
        if new := [quarter for quarter in needed if quarter not in self._implied]:
            self._moves, self._families  # noqa: B018 - made once, before the threads share them
            with threads.without_blas_threads():
                self._implied.update(zip(new, threads.in_order(self._imply_quarter, new), strict=True))
        for quarter in needed:
            (first, its_moves, its_errors), inside = self._implied[quarter], quarters == quarter
            cells = factors[inside], days[inside] - first
            moves[inside], errors[inside] = its_moves[cells], its_errors[cells]
        return moves, errors

    def _imply_quarter(self, quarter: int) -> tuple[int, Array, Array]:
        first, end = np.searchsorted(self._quarter_of, [quarter, quarter + 1])
        moves, holes = self._moves[:, first:end].copy(), self.holes
        edges, errors = np.zeros((len(moves), end - first + 1), np.int8), np.zeros_like(moves)
        starts, stops = holes.before + 1, np.minimum(holes.after, self.reach[holes.before]) + 1
        np.add.at(edges, (holes.factor, starts.clip(first, end) - first), 1)
        np.add.at(edges, (holes.factor, stops.clip(first, end) - first), -1)
        is_wanted = edges.cumsum(axis=1)[:, :-1] > 0
        moves[is_wanted] = np.nan
        sample_ends = np.where(is_wanted.any(axis=1), np.maximum(first, self.first_quote + FIRST_DAYS + 1), 0)
        for sample_end in np.unique(sample_ends[sample_ends > 0]):
            for family, own in self._families:
                if len(targets := own + np.flatnonzero(sample_ends[family[own:]] == sample_end)):
                    sample = self._moves[family, max(sample_end - SAMPLE_DAYS, 0) : sample_end]
                    its_moves, its_errors = moves[family], errors[family]
                    imply_moves(sample, targets, is_wanted[family[targets]], its_moves, its_errors)
                    moves[family], errors[family] = its_moves, its_errors
        return first, moves, errors
