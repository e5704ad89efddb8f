"""Lay dated values on an even grid of months, weekdays or equal steps, so that gaps do not shift a season."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.controls.anomalies.seasons import Season

DAY = pd.Timedelta(days=1)
YEAR = 365.25 * DAY
MOST_SPARSE = 20  # grid points for each value; a sparser series is taken row by row


@dataclass(frozen=True)
class Timeline:
    """An even grid. `slots` is each value's grid point, and `calendar` holds the seasons that the spacing suggests."""

    slots: np.ndarray
    step: str
    calendar: list[Season]
    interval: pd.Timedelta = DAY


def timeline(times: pd.DatetimeIndex) -> Timeline:
    """The grid for sorted times. Times with no even spacing are simply taken in their order."""
    distinct = times.unique()
    if len(distinct) > 1:
        step = pd.Series(distinct[1:] - distinct[:-1]).quantile(0.5, "lower")
        slots, name, periods = _slots(times, step)
        length = slots[-1] + 1
        if length <= MOST_SPARSE * len(times) and len(np.unique(slots)) >= 0.9 * len(times):
            calendar = [Season.every(round(period), length) for period in periods if 2 <= round(period) <= length / 2]
            if step == DAY:
                grid = pd.date_range(times[0], periods=length, freq="B" if name == "weekday" else "D")
                calendar += _months_and_years(grid)
            return Timeline(slots, name, calendar, step)
    return Timeline(np.arange(len(times)), "row", [])


def gaps(times: pd.DatetimeIndex, line: Timeline) -> pd.DataFrame:
    """The `start`, the `end` and the number `missing` of each run of grid points that lack a value.

    A time of the day or the week that is usually empty, such as a night or a Sunday, lacks nothing.
    """
    present = np.bincount(line.slots) > 0
    lacking = ~present
    for season in line.calendar:
        if line.interval <= DAY and season.period * line.interval <= 7 * DAY:
            lacking &= (np.bincount(season.phase, present) / np.bincount(season.phase) >= 0.5)[season.phase]
    slots = np.flatnonzero(lacking)
    before = np.searchsorted(line.slots, slots) - 1
    dates = _later(times[before], slots - line.slots[before], line)
    _, first, counts = np.unique(before, return_index=True, return_counts=True)
    return pd.DataFrame({"start": dates[first], "end": dates[first + counts - 1], "missing": counts})


def _later(times: pd.DatetimeIndex, steps: np.ndarray, line: Timeline) -> pd.DatetimeIndex:
    if line.step == "weekday":
        days = times.to_numpy().astype("datetime64[D]")
        return times + (np.busday_offset(days, steps) - days)
    if months := _whole_months(line.interval):
        later = [
            time + (pd.offsets.MonthEnd(count) if time.is_month_end else pd.DateOffset(months=count))
            for time, count in zip(times, (months * steps).tolist(), strict=True)
        ]
        return pd.DatetimeIndex(later, dtype=times.dtype)
    return times + steps * line.interval.to_timedelta64()


def _whole_months(step: pd.Timedelta) -> int:
    """The months in a step; 0 if it is not close to a whole number of them."""
    months = round(12 * (step / YEAR))
    return months if abs(12 * (step / YEAR) - months) < 0.1 else 0


def _slots(times: pd.DatetimeIndex, step: pd.Timedelta) -> tuple[np.ndarray, str, list[float]]:
    if months := _whole_months(step):
        elapsed = np.rint((times - times[0]) / YEAR * 12 / months).to_numpy(np.int64)
        return elapsed, {1: "month", 3: "quarter", 12: "year"}.get(months, f"{months} months"), [12 / months]
    if step == DAY and times.day_of_week.max() < 5:
        days = times.to_numpy().astype("datetime64[D]")
        return np.busday_count(days[0], days), "weekday", [5]
    periods = [YEAR / step] if step > DAY else [DAY / step, 7 * DAY / step]
    units = {"week": 7 * DAY, "day": DAY, "hour": DAY / 24, "minute": DAY / 1440, "second": DAY / 86400}
    unit = next((unit for unit, length in units.items() if not step % length), "second")
    name = unit if step == units[unit] else f"{step / units[unit]:g} {unit}s"
    return np.rint((times - times[0]) / step).to_numpy(np.int64), name, periods


def _months_and_years(days: pd.DatetimeIndex) -> list[Season]:
    """Days of the month, counted from its first and from its last, and days of the year."""
    weekdays = "1111100" if days.freqstr == "B" else "1111111"
    dates = days.to_numpy().astype("datetime64[D]")
    seasons = []
    for unit, a_year, from_end in ("M", 12, False), ("M", 12, True), ("Y", 1, False):
        cycle = dates.astype(f"datetime64[{unit}]")
        span = (dates + 1, (cycle + 1).astype(dates.dtype)) if from_end else (cycle.astype(dates.dtype), dates)
        period = 365.25 * weekdays.count("1") / 7 / a_year
        seasons.append(Season(period, (cycle - cycle[0]).astype(int), np.busday_count(*span, weekmask=weekdays)))
    return seasons
