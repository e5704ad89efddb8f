"""The trading day that each row of a source belongs to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from risk.market.settings import MarketSource
from risk.problems import InputError, Problem
from risk.tables.series import SeriesFile

MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6
NOON, NEW_YORK_CLOSE, EVENING = 12, 17, 21  # hours. The FX day turns at 17:00 in New York, 21:00 or 22:00 UTC
LEAST_WEEKENDS = 2


def assign_trading_days(files: Sequence[SeriesFile], source: MarketSource, name: str) -> list[str]:
    """Turn the times of a source's files into trading days, and return notes on what was moved.

    Raises InputError, with the setting that decides, if the rows may belong to other days than they say.
    """
    stamps = pd.DatetimeIndex(
        np.unique(np.concatenate([times for file in files for times in file.times.values()]))
    ).dropna()
    is_opening = source.stamps == "opening" if source.stamps else _are_openings(stamps, name)
    ahead = np.timedelta64(24 - NOON if is_opening else 0, "h")
    weekdays = np.bincount((stamps + ahead).normalize().unique().day_of_week, minlength=7)
    if source.shift_days is None:
        _refuse_shifted_weeks(weekdays, name)
    for file in files:
        for column, times in file.times.items():
            days = (times + ahead).astype("M8[D]")
            if shift := source.shift_days:
                moved = np.busday_offset(days, shift, roll="backward" if shift > 0 else "forward")
                has_stubs = weekdays[FRIDAY if shift > 0 else MONDAY] > 0  # a weekend row would fall on a weekday's
                days = np.where(np.is_busday(days) | ~has_stubs, moved, days)
            file.times[column] = days.astype("M8[s]")
    note = f"{name}: bars are stamped the evening before, from Sunday to Thursday, so each counts for the next day"
    return [note] * (is_opening and not source.stamps)


def _are_openings(stamps: pd.DatetimeIndex, name: str) -> bool:
    """Whether bars are stamped when they open, the day before. Then the week has a Sunday and no Friday."""
    late = stamps[(stamps.hour >= NOON) & (stamps == stamps.floor("h"))]
    weekdays = set(late.day_of_week)
    if weekdays <= {SATURDAY, SUNDAY} or (FRIDAY in weekdays and SUNDAY not in weekdays):
        return False
    lacks_fridays = SUNDAY in weekdays and FRIDAY not in weekdays
    if lacks_fridays and (late.hour >= EVENING).all():
        return True
    if lacks_fridays or (late.hour >= NEW_YORK_CLOSE).any():
        remedy = "add `stamps: closing` or `stamps: opening` to its entry under `market`"
        raise InputError(Problem(f"{late[-1]} could be that day's close or the next day's opening; {remedy}", name))
    return False


def _refuse_shifted_weeks(weekdays: np.ndarray, name: str) -> None:
    weeks = {
        "Sunday to Thursday": (SUNDAY, FRIDAY, 1, "next day's"),
        "Tuesday to Saturday": (SATURDAY, MONDAY, -1, "day before's"),
    }
    for week, (has, lacks, shift, whose) in weeks.items():
        if weekdays[has] >= LEAST_WEEKENDS and not weekdays[lacks] and weekdays[1:4].all():
            remedy = f"add `shift_days: {shift}` to its entry under `market`, or `shift_days: 0` if its dates are right"
            raise InputError(
                Problem(f"its weeks run from {week}, so each row may hold the {whose} close; {remedy}", name)
            )
