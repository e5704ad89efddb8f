"""Which barriers have been touched, from the closes and the `touched` flag; and where those two disagree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.dates import Days, as_days
from risk.pricing.payoffs import ROUNDING
from risk.problems import first_few
from risk.products.barrier_terms import CONTINUOUS, Barriers
from risk.products.contract import Dated, Trades

INTRADAY_REACH = 2.0  # daily standard deviations; a day's range passes both its closes by more once in 3,000 days


def find_touches(trades: Trades, barriers: Barriers) -> tuple[Mask, Mask]:
    """The trades that have been touched, and those of them for which today's spot is the first touch."""
    table, flag = trades.table, trades.table.flags("touched")
    flagged = flag == 1
    table.refuse(flagged & (barriers.kind < 0), "touched", "needs a barrier; clear it or give barrier_type")
    gap = np.minimum(np.log(barriers.high / trades.spot), np.log(trades.spot / barriers.low))
    if (dated := trades.dated) is None:
        first_date = np.where(barriers.monitoring_count > 0, np.minimum(barriers.end, trades.years), barriers.start)
        now = (first_date <= 0) & (gap <= ROUNDING)
        return now | flagged, now & ~flagged
    as_of, known = dated.history.as_of, ~np.isnat(barriers.first_day)
    unopened = flagged & (table.dates("window_start") > as_of)
    table.refuse(unopened, "touched", "is set before the window opens; clear it or correct window_start")
    day, near, predates_history = _search_closes(trades, dated, barriers)
    known &= ~np.isnat(dated.trade_date) | ~table.blank("window_start")
    now = barriers.monitored_now & (gap <= ROUNDING)
    # The booking system knows the contract's own source and hours. Its flag may not yet know of today.
    denied = (flag == 0) & ~np.isnat(day)
    past = "flagged as not touched, though a past close reached the barrier; valued as not touched"
    _add_finding(trades, denied & ~now, past, day)
    day[denied] = np.datetime64("NaT", "D")
    now &= np.isnat(day)
    day[now] = as_of
    seen = ~np.isnat(day)
    is_estimate = np.zeros(len(trades), bool)
    for name in np.unique(dated.closes[now]).tolist() if dated.history.bridged_today else ():
        is_estimate |= (dated.closes == name) & (as_of not in dated.history.quoted_closes(name).index)
    estimated = (
        "valued as touched only because the level bridged for a closed centre is past the barrier; check the market"
    )
    _add_finding(trades, now & ~flagged & is_estimate, estimated)
    _add_finding(
        trades,
        (flag == 0) & seen & ~is_estimate,
        "flagged as not touched, but today's close reached the barrier; valued as touched",
        day,
    )
    _add_finding(
        trades,
        flagged & known & ~(seen | near | predates_history),
        "flagged as touched, but no close came near enough to the barrier; valued as touched",
    )
    _add_finding(
        trades,
        np.isnan(flag) & predates_history & ~seen,
        "monitored since before the history begins, so a touch may have been missed; fill in `touched`",
    )
    trades.extra["touch_date"] = day
    return seen | flagged, now & (known | ~flagged)


def _search_closes(trades: Trades, dated: Dated, barriers: Barriers) -> tuple[Days, Mask, Mask]:
    """Each trade's first touch before today; whether an intraday touch is plausible; and whether history is short."""
    day, as_of = np.full(len(trades), np.datetime64("NaT", "D")), dated.history.as_of
    near, predates_history = np.zeros((2, len(trades)), bool)
    for rows, prices, monitoring_dates in _monitored_together(trades, dated, barriers):
        days, logs = as_days(prices.index), np.log(np.maximum(prices.to_numpy(), 1e-300))
        predates_history[rows] = barriers.first_day[rows] < days[0]
        reach = INTRADAY_REACH * np.diff(logs[-250:]).std() if monitoring_dates is None and len(logs) > 1 else 0.0
        kept = days >= barriers.first_day[rows].min() if monitoring_dates is None else np.isin(days, monitoring_dates)
        days, logs = np.append(days[kept], np.datetime64("NaT", "D")), logs[kept]
        read = days[days <= barriers.last_day[rows].max()]
        spans = zip(read[:1], read[-1:], strict=True) if monitoring_dates is None else zip(read, read, strict=True)
        trades.check_closes(str(dated.closes[rows[0]]), spans)
        start = np.searchsorted(days, barriers.first_day[rows])
        end = np.maximum(np.searchsorted(days, barriers.last_day[rows], "right"), start)
        for side, level in ((1.0, barriers.high[rows]), (-1.0, barriers.low[rows])):
            level = side * np.log(level) - ROUNDING
            at, nearest = _first_crossing(side * logs, start, end, level)
            day[rows] = np.fmin(day[rows], days[np.where(at < end, at, -1)])
            near[rows] |= nearest + reach >= level
    day[day == as_of] = np.datetime64("NaT", "D")
    return day, near, predates_history


def _monitored_together(
    trades: Trades, dated: Dated, barriers: Barriers
) -> Iterator[tuple[Indices, pd.Series, Days | None]]:
    """Groups of trades whose monitoring has begun, with their closes and monitoring dates (None if continuous)."""
    begun = (barriers.kind >= 0) & (barriers.first_day <= dated.history.as_of) & np.isfinite(trades.spot)
    prices = {name: dated.history.quoted_closes(name) for name in np.unique(dated.closes[begun]).tolist()}
    always = np.flatnonzero(begun & (barriers.monitoring == CONTINUOUS))
    for rows, days in [(always, None), *(barriers.schedules(trades, dated) if prices else ())]:
        rows = rows[begun[rows]]
        for name in np.unique(dated.closes[rows]).tolist():
            yield rows[dated.closes[rows] == name], prices[name], days


def _first_crossing(values: Array, start: Indices, end: Indices, level: Array) -> tuple[Indices, Array]:
    """In each range, the first place at or above the level (else the range's end), and the highest value before it."""
    highs = [np.append(values, np.inf)]  # highs[k][i] is the highest of 2^k values from place i
    while (span := 2 ** (len(highs) - 1)) < len(values):
        highs.append(np.maximum(highs[-1], np.append(highs[-1][span:], np.full(span, np.inf))))
    place, highest = start, np.full(len(start), -np.inf)
    for power in reversed(range(len(highs))):
        ahead = highs[power][place]
        passes = (place + 2**power <= end) & (ahead < level)
        place, highest = place + passes * 2**power, np.where(passes, np.maximum(highest, ahead), highest)
    return place, highest


def _add_finding(trades: Trades, which: Mask, text: str, days: Days | None = None) -> None:
    """Add a finding that names these trades, each with its entry of `days`."""
    if len(rows := np.flatnonzero(which & ~trades.table.refused)):
        ids = trades.table.take(rows).text("trade_id")
        named = ids if days is None else ids + " on " + days[rows].astype(str)
        trades.findings.append(f"{'Trades' if len(rows) > 1 else 'Trade'} {text}: {first_few(named.tolist())}")
        trades.extra["touch_finding"] = np.where(which, text, trades.extra.get("touch_finding", ""))
