"""From a price history to overlapping moves, their clusters and their yearly maxima."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.problems import InputError
from scenarios.evt.settings import EvtSettings

SIGNS = {"up": 1.0, "down": -1.0}
DAYS_A_YEAR = 365.25
LONGEST_HOLIDAY = 14  # calendar days between two quotes; anything longer is a gap in the data
PEG_DAYS = 60
PEG_RANGE = 0.0025  # a price that keeps within this share of itself for PEG_DAYS quoted days is pegged


@dataclass(frozen=True, eq=False)
class Moves:
    """Overlapping moves of one price, without those that cross a gap or lie inside a peg."""

    underlying: str
    kind: str  # log or absolute
    values: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    clock: np.ndarray  # in quoted days; it leaps at a gap, so that no cluster spans one
    durations: np.ndarray  # the years of data that each move adds
    notes: tuple[str, ...] = ()

    @property
    def years(self) -> float:
        return float(self.durations.sum())

    def sizes(self, direction: str) -> np.ndarray:
        return SIGNS[direction] * self.values

    def since(self, day: np.datetime64) -> "Moves":
        kept = self.starts >= day
        arrays = self.values[kept], self.starts[kept], self.ends[kept], self.clock[kept], self.durations[kept]
        return Moves(self.underlying, self.kind, *arrays)

    def cluster_peaks(self, direction: str, threshold: float, gap: int) -> np.ndarray:
        """Where each cluster over `threshold` has its largest move. `gap` days in a row under it end a cluster."""
        sizes = self.sizes(direction)
        over = np.flatnonzero(sizes > threshold)
        cluster = np.cumsum(np.diff(self.clock[over], prepend=-np.inf) > gap)
        return over[_largest_of_each(cluster, sizes[over])]

    def yearly_peaks(self, direction: str) -> np.ndarray:
        """Where each calendar year that holds at least half a year of data has its largest move."""
        year = self.ends.astype("datetime64[Y]").astype(int)
        years_of_data = np.add.reduceat(self.durations, np.unique(year, return_index=True)[1])
        return _largest_of_each(year, self.sizes(direction))[years_of_data >= 0.5]


def moves_of(underlying: str, prices: pd.Series, settings: EvtSettings) -> Moves:
    """The overlapping moves of `prices`, which has a DatetimeIndex. A missing value is a day without a quote."""
    kind = "absolute" if underlying in settings.absolute else "log"
    prices = prices.dropna().sort_index()
    if settings.start is not None:
        prices = prices[prices.index >= pd.Timestamp(settings.start)]
    days, levels = prices.index.to_numpy().astype("datetime64[D]"), prices.to_numpy(float)
    _check(underlying, days, levels, kind, settings)

    horizon = settings.horizon
    waits = np.diff(days, prepend=days[0]).astype(int)
    gaps = np.cumsum(waits > LONGEST_HOLIDAY)
    pegs = _pegs(prices)
    pegged = np.zeros(len(days) - horizon, bool)
    for first, last in pegs:
        pegged[first : max(last + 1 - horizon, 0)] = True  # the move that breaks the peg stays
    kept = np.flatnonzero((gaps[horizon:] == gaps[:-horizon]) & ~pegged)
    ends = kept + horizon

    notes = []
    if pegs:
        spans = [f"{days[first]} to {days[last]}" for first, last in pegs]
        notes.append(f"pegged and left out: {_some(spans)}")
    if gaps[-1]:
        spans = [f"{days[day - 1]} to {days[day]}" for day in np.flatnonzero(waits > LONGEST_HOLIDAY)]
        notes.append(f"gaps that no move crosses: {_some(spans)}")
    if not len(kept):
        raise InputError(f"evt: {underlying} has no move to fit ({'; '.join(notes)}). Use a hypothetical scenario.")
    series = np.log(levels) if kind == "log" else levels
    clock = ends + 1000.0 * gaps[ends]
    values = series[ends] - series[kept]
    return Moves(underlying, kind, values, days[kept], days[ends], clock, waits[ends] / DAYS_A_YEAR, tuple(notes))


def _check(underlying: str, days: np.ndarray, levels: np.ndarray, kind: str, settings: EvtSettings) -> None:
    if len(days) <= settings.horizon:
        since = f" since {settings.start}" if settings.start else ""
        raise InputError(f"evt: {underlying} has {len(days)} quotes{since}. Give it years of daily history.")
    waits = np.diff(days).astype(int)
    if (waits == 0).any():
        raise InputError(f"evt: {underlying} has two quotes on {days[waits.argmin()]}. Keep one a day.")
    if np.median(waits) > 3:
        raise InputError(
            f"evt: {underlying} is quoted about every {np.median(waits):.0f} days, so a move of "
            f"{settings.horizon} quoted days would be far longer than that. Give daily history."
        )
    if np.isinf(levels).any():
        raise InputError(f"evt: {underlying} is infinite on {days[np.isinf(levels).argmax()]}. Correct that quote.")
    if kind == "log" and (levels <= 0).any():
        first = (levels <= 0).argmax()
        raise InputError(
            f"evt: {underlying} is {levels[first]:g} on {days[first]}, and a price that is not positive has no log "
            f"move. Fit price differences with `absolute: [{underlying}]` under evt, or correct the quote."
        )


def _pegs(prices: pd.Series) -> list[tuple[int, int]]:
    """The first and last position of each pegged stretch. A step from one peg to another parts two stretches."""
    window = prices.rolling(PEG_DAYS)
    high, low = window.max().to_numpy(), window.min().to_numpy()
    still = np.concatenate([[False], high - low <= PEG_RANGE * np.abs(high), [False]])
    opens, closes = np.flatnonzero(np.diff(still)).reshape(-1, 2).T
    return list(zip(opens - PEG_DAYS + 1, closes - 1, strict=True))


def _largest_of_each(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The place of each group's largest size, in the order of the groups."""
    order = np.lexsort((-sizes, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def _some(spans: list[str]) -> str:
    return ", ".join(spans[:3]) + (f" and {len(spans) - 3} more up to {spans[-1][-10:]}" if len(spans) > 3 else "")
