"""Spikes, jumps, stale quotes and gaps in the history behind VaR, and that history with each one corrected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from risk.controls import ticks
from risk.controls.ticks import AROUND, JUMP, Span
from risk.market.dates import Days, as_days
from risk.market.factors import factor
from risk.market.history import History

SHORTEST_GAP = 3  # business days; sources keep holidays of their own, but not so many in a row
CONFIRMING = 5.0  # usual moves


@dataclass(frozen=True)
class QuoteFault:
    """Doubtful quotes of `factors`, from `first` to `last`. If there is an `excuse`, they are taken to be real."""

    check: str
    factors: tuple[str, ...]
    first: np.datetime64
    last: np.datetime64
    detail: str
    excuse: str = ""
    is_unsure: bool = False  # a real market can look just the same


@dataclass(frozen=True)
class QuoteSeries:
    """The days on which a factor is quoted, its levels, and its moves with contract rolls taken out."""

    name: str
    days: Days
    levels: np.ndarray
    moves: np.ndarray

    @classmethod
    def of(cls, history: History, name: str, since: np.datetime64) -> "QuoteSeries":
        days, levels = history.quoted(name, max(int(np.searchsorted(history.days, since)) - 3 * AROUND, 0))
        moves = np.diff(np.log(levels) if history.shock_kind(name) == "log" and (levels > 0).all() else levels)
        if factor(name).is_nearby and len(days) > 1:
            moves = np.nan_to_num(history.steps([name], days)[name].to_numpy())
        return cls(name, days, levels, moves)

    def move_on(self, day: np.datetime64) -> float:
        """The factor's move on a day, as a multiple of its usual move."""
        at = int(np.searchsorted(self.days, day))
        return ticks.in_usual_moves(self.moves, at - 1) if 0 < at < len(self.days) and self.days[at] == day else 0.0


def market_faults(history: History, factors: Sequence[str], since: np.datetime64) -> list[QuoteFault]:
    """Faults since a day in the quotes behind `factors`. One that hits a whole curve or surface is listed once."""
    quotes = history.quotes
    behind = [quote for name in factors for quote in history.inputs(name)]
    names = dict.fromkeys([*behind, *(quotes.proxies[name] for name in behind if name in quotes.proxies)])
    series = [
        QuoteSeries.of(history, name, since) for name in names if name not in {*quotes.fixed, *quotes.borrowed_levels}
    ]
    alike: dict[tuple[object, ...], list[QuoteFault]] = defaultdict(list)
    for one in series:
        for fault in (*_spikes_and_jumps(history, one, series), *_stale_runs(history, one), *_gaps(history, one)):
            if fault.last >= since and not quotes.is_accepted(one.name, fault.first):
                family = None if fault.check == "gap" else factor(one.name)[:2]
                alike[fault.check, family, fault.first, fault.last, bool(fault.excuse)].append(fault)
    faults = [replace(group[0], factors=tuple(fault.factors[0] for fault in group)) for group in alike.values()]
    listed = {name for fault in faults if fault.last == history.as_of for name in fault.factors}
    return [*faults, *_repeated_files(history, [one for one in series if one.name not in listed])]


def mended(history: History, fault: QuoteFault) -> History:
    """The history with the fault's quotes on a straight line between their neighbours.

    A leap in the latest quote goes back to the quote before. A stale run that lasts to today has no later neighbour,
    so it repeats the moves that came before it.
    """
    table = history.quotes.table
    days = np.arange(fault.first, fault.last + 1)
    if fault.check == "gap" and len(lost := np.setdiff1d(days[np.is_busday(days)], history.scenario_days)):
        # A day counts only if most of the market is quoted on it, so every factor is put on its line.
        added = pd.DatetimeIndex(lost).as_unit(table.index.unit)
        table = table.reindex(table.index.union(added))
        around = table.loc[lost[0] - AROUND : lost[-1] + AROUND]
        table.loc[added] = around.interpolate(limit_area="inside").loc[added]
    dates, columns = as_days(table.index), {}
    for name in fault.factors:
        levels = table[name].to_numpy().copy()
        doubted = np.isin(dates, days) & (np.isnan(levels) == (fault.check == "gap"))
        sound = np.flatnonzero(~doubted & ~np.isnan(levels))
        levels[doubted] = np.interp(np.flatnonzero(doubted), sound, levels[sound])
        if fault.check == "stale" and len(after := np.flatnonzero(doubted)) and after[0] > sound[-1] > sound[0]:
            levels[after] += np.cumsum(np.resize(np.diff(levels[sound])[-len(after) :], len(after)))
        columns[name] = levels
    return History(replace(history.quotes, table=table.assign(**columns)))


def with_old_bridges(history: History, mended: History, fault: QuoteFault) -> History:
    """A quick form of `mended` for computing moves: holes keep the quotes that `history` bridged them with.

    In the fault's own factors a bridged quote shifts with the mended ones beside it.
    """
    quotes, rows = mended.quotes, np.searchsorted(mended.days, history.days)
    table, given = quotes.table.to_numpy().T.copy(), history.quotes.table.to_numpy().T
    places, days = np.nonzero(np.isnan(given) & ~quotes.table.columns.isin(quotes.proxies)[:, None])
    bridged = history.bridge.table[places, days]
    for place in map(history.layout.position.__getitem__, fault.factors):
        shifts = table[place, rows] - given[place]
        known = np.flatnonzero(~np.isnan(shifts))
        bridged[places == place] += np.interp(days[places == place], known, shifts[known])
    cells = places, rows[days]
    table[cells] = np.where(np.isnan(table[cells]), bridged, table[cells])
    return History(replace(quotes, table=pd.DataFrame(table.T, quotes.table.index, quotes.table.columns, copy=False)))


def moved_by(history: History, fault: QuoteFault, factors: Sequence[str]) -> list[str]:
    """Those of `factors` that are made from the fault's quotes, borrow their moves, or roll into them."""
    rolling = {factor(name).subject for name in fault.factors if factor(name).is_commodity}
    doubted, proxies = set(fault.factors), history.quotes.proxies
    return [
        name
        for name in factors
        if any(
            not doubted.isdisjoint(history.inputs(own)) or (factor(own).is_nearby and factor(own).subject in rolling)
            for own in {name, proxies.get(name, name)}
        )
    ]


def _spikes_and_jumps(history: History, one: QuoteSeries, everything: list[QuoteSeries]) -> Iterator[QuoteFault]:
    spikes = ticks.spikes(one.moves)
    for span in spikes:
        before, odd, after = (_shown(history, one, at) for at in (span.first - 1, span.first, span.last + 1))
        detail = f"went from {before} to {odd} and back to {after}, {span.size:.0f} times its usual move"
        excuse = span.excuse or _excuse(history, one, span, everything)
        yield QuoteFault("spike", (one.name,), one.days[span.first], one.days[span.last], detail, excuse)
    if not (spikes and spikes[-1].last == len(one.moves) - 1):
        for span in ticks.last_jump(one.moves):
            before, odd = (_shown(history, one, at) for at in (-2, -1))
            detail = f"went from {before} to {odd} in its latest quote, {span.size:.0f} times its usual move"
            excuse = _excuse(history, one, span, everything)
            yield QuoteFault("jump", (one.name,), one.days[-1], one.days[-1], detail, excuse, is_unsure=True)


def _excuse(history: History, one: QuoteSeries, span: Span, everything: list[QuoteSeries]) -> str:
    """Why a spike or jump may be real, if at all: another market moved too, or this one has done so before."""
    if span.size < JUMP or span.last == len(one.moves):
        for other in everything:
            is_apart = factor(other.name)[:2] != factor(one.name)[:2]
            if is_apart and abs(other.move_on(one.days[span.first])) > CONFIRMING:
                return f"{other.name} moved sharply that day too"
    if factor(one.name).is_commodity:
        whole = QuoteSeries.of(history, one.name, history.days[0])
        if ticks.has_precedents(whole.moves, whole.moves[np.searchsorted(whole.days, one.days[span.first]) - 1]):
            return "this price has leapt like that in earlier squeezes"
    return ""


def _stale_runs(history: History, one: QuoteSeries) -> Iterator[QuoteFault]:
    if factor(one.name).is_price and len(one.levels) > AROUND and not np.ptp(one.levels):
        detail = f"stayed at {_shown(history, one, 0)} throughout, so it adds nothing to VaR"
        yield QuoteFault("stale", (one.name,), one.days[1], one.days[-1], detail, is_unsure=True)
    for span in ticks.stale_runs(np.diff(one.levels)):
        detail = f"stayed at {_shown(history, one, span.first)} for {span.last - span.first + 1} more quotes"
        yield QuoteFault("stale", (one.name,), one.days[span.first], one.days[span.last], detail)


def _repeated_files(history: History, series: list[QuoteSeries]) -> Iterator[QuoteFault]:
    """The files in which every quote today repeats the one before, which suggests that the file is stale."""
    if not any(len(one.levels) > 1 and one.levels[-1] == one.levels[-2] for one in series):
        return
    quotes, files = history.quotes, defaultdict(list)
    for one in series:
        if one.days[-1] == history.as_of and len(one.days) > AROUND and one.name not in quotes.carried:
            files[quotes.problem(one.name, "", history.as_of).file].append(one)
    for members in files.values():
        if all(one.levels[-1] == one.levels[-2] and not quotes.is_accepted(one.name, history.as_of) for one in members):
            probabilities = [ticks.repeat_probability(np.diff(one.levels[:-1]) == 0) for one in members]
            if np.prod(probabilities) < ticks.STALE_CHANCE:
                detail = f"repeats its quote of {members[0].days[-2]}, as does all that the book takes from its file"
                yield QuoteFault("stale", tuple(one.name for one in members), history.as_of, history.as_of, detail)


def _gaps(history: History, one: QuoteSeries) -> Iterator[QuoteFault]:
    long = np.flatnonzero(np.diff(one.days).astype(int) > SHORTEST_GAP)
    for at in long[np.busday_count(one.days[long] + 1, one.days[long + 1]) >= SHORTEST_GAP]:
        days = np.arange(one.days[at] + 1, one.days[at + 1])
        missing = days[np.is_busday(days, busdaycal=_quoting_days(history, factor(one.name).subject))]
        if len(missing) >= SHORTEST_GAP and not _is_holiday_and_a_miss(history, one.name, missing):
            first, last = days[np.is_busday(days)][[0, -1]]
            yield QuoteFault("gap", (one.name,), first, last, f"has no quote on {len(missing)} business days in a row")


def _quoting_days(history: History, subject: str) -> np.busdaycalendar:
    """The days on which a quote is expected. CNH settles in Hong Kong, but many sources close with the mainland."""
    names = [subject[:3], subject[3:]] if history.quotes.conventions.is_pair(subject) else [subject]
    return history.layout.calendars.open_in(*names, *(["CNY"] if "CNH" in names else []))


def _is_holiday_and_a_miss(history: History, name: str, missing: Days) -> bool:
    """Whether the days split into a few without any quote of the subject, and a few on which only this one lacks."""
    subject, table = factor(name).subject, history.quotes.table
    if len(missing) > 2 * (SHORTEST_GAP - 1):
        return False
    relatives = [other for other in table if factor(other).subject == subject]
    alone = table.loc[np.isin(history.days, missing), relatives].notna().any(axis=1).sum()
    return bool(max(alone, len(missing) - alone) < SHORTEST_GAP)


def _shown(history: History, one: QuoteSeries, at: int) -> str:
    in_percent = history.quotes.conventions.in_percent(factor(one.name))
    return f"{100 * one.levels[at]:.5g}%" if in_percent else f"{one.levels[at]:.6g}"
