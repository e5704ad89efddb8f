"""Stop-loss P&L: the hypothetical P&L of each day's opening book, added up since the period began."""

import datetime
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from risk.book import book_spellings
from risk.market.dates import Days
from scenarios.limits.settings import Period

COLUMNS = {"book": "str", "period": "str", "pnl": float, "since": "datetime64[s]", "uncovered": "str"}


class DailyPnl(NamedTuple):
    """Each book's P&L from the close of `since` to that of `as_of`. It is outdated if a rerun changed that close."""

    as_of: datetime.date
    since: datetime.date
    by_book: pd.Series
    complete: bool
    is_outdated: bool


def period_start(period: Period, day: datetime.date) -> datetime.date:
    starts = {"day": day, "week": day - datetime.timedelta(days=day.weekday()), "month": day.replace(day=1)}
    return starts.get(period, day.replace(month=1, day=1))


def within(days: Iterable[DailyPnl], start: datetime.date) -> list[DailyPnl]:
    """Those of `days`, which run back from today without a break, that hold P&L made from `start` on."""
    found = []
    for day in days:
        found.append(day)
        if day.since < start:
            break
    return found


def period_pnl(period: Period, days: list[DailyPnl], books: list[str], scenario_days: Days) -> pd.DataFrame:
    """The rows of period_pnl.parquet. `uncovered` says how `days` differ from the period, if they do."""
    start, since = period_start(period, days[0].as_of), days[-1].since
    pnl = pd.concat([day.by_book for day in days])
    pnl = pnl.groupby(pnl.index.map(book_spellings(pnl.index.unique(), books))).sum()
    outdated = ", ".join(str(day.since) for day in reversed(days) if day.is_outdated)
    gaps = {
        f"the correction of {outdated}, as the next day's P&L still starts from the old values": bool(outdated),
        f"the P&L from {start} to {since}, which no stored day has": _any_between(scenario_days, start, since),
        f"its own period: the P&L runs from {since}, as no later day before {start} is stored": _any_between(
            scenario_days, since + datetime.timedelta(days=1), start - datetime.timedelta(days=1)
        ),
        "the trades that were refused on some of its days": not all(day.complete for day in days),
    }
    uncovered = "; ".join(words for words, applies in gaps.items() if applies)
    columns = pnl.index, period, pnl.to_numpy(), pd.Timestamp(since), uncovered
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).astype(COLUMNS)


def _any_between(days: Days, first: datetime.date, last: datetime.date) -> bool:
    return bool(((days >= np.datetime64(first)) & (days <= np.datetime64(last))).any())
