"""The history of every breach, from each version of each day. No rerun takes a row out of it.

A breach is a run of stored days on which some version of the day was over the limit. A day that could not judge the
limit neither counts nor ends it.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from risk.book import book_spellings
from scenarios.limits.identity import LimitState, LimitTracker

DAY = "datetime64[s]"
COLUMNS = {
    **dict.fromkeys(["book", "limit", "measure", "status"], "str"),
    **{"first_day": DAY, "last_day": DAY, "days_open": "int64"},
    **dict.fromkeys(["value", "threshold", "excess", "largest_excess"], "float64"),
    **dict.fromkeys(["currency", "drivers", "comments", "began"], "str"),
    **{"ended_on": DAY, "ended": "str", "reruns": "str"},
}


@dataclass(frozen=True)
class Version:
    """One stored run of a day. `changes` say how its inputs differ from those of the version that it replaced."""

    id: str
    as_of: datetime.date
    stored: datetime.datetime
    currency: str
    limits: Sequence[LimitState]
    changes: Sequence[str] = ()


class Comment(NamedTuple):
    book: str
    limit: str
    as_of: datetime.date
    words: str


class _Seen(NamedTuple):
    """What a version said of one limit. `state` is None if it had no such limit."""

    version: Version
    state: LimitState | None

    @property
    def is_breach(self) -> bool:
        return self.state is not None and self.state.status == "breach"


_Day = list[_Seen]  # the versions of a day that judged the limit, oldest first


def breach_table(versions: Sequence[Version], comments: Sequence[Comment] = ()) -> pd.DataFrame:
    """One row for each breach, the oldest first. `versions` are in the order in which they were stored."""
    books = dict.fromkeys(state.book for version in reversed(versions) for state in version.limits)
    spelt, tracker = book_spellings([*books, *(comment.book for comment in comments)], books), LimitTracker()
    numbered = [tracker.numbered(version.limits) for version in versions]
    breached = defaultdict(set)  # the limits' numbers, by the day, book and label that a comment would give
    for version, states in zip(versions, numbered, strict=True):
        for number, state in states.items():
            if state.status == "breach":
                breached[version.as_of, spelt[state.book], state.limit].add(number)
    rows = []
    for number in set().union(*breached.values()):
        days: dict[datetime.date, _Day] = defaultdict(list)
        for version, states in zip(versions, numbered, strict=True):
            if number not in states or states[number].status != "incomplete":
                days[version.as_of].append(_Seen(version, states.get(number)))
        judged = [days[date] for date in sorted(days)]
        said = [one for one in comments if number in breached.get((one.as_of, spelt[one.book], one.limit), ())]
        rows += [_row(judged, first, stop, said) for first, stop in _spans(judged)]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    table["book"] = table["book"].replace(spelt)
    return table.sort_values(["first_day", "book", "limit"], ignore_index=True)


def _breaches(day: _Day) -> list[_Seen]:
    return [seen for seen in day if seen.is_breach]


def _spans(days: list[_Day]) -> Iterator[tuple[int, int]]:
    """The places in `days` at which each breach starts and stops."""
    starts = [at for at, day in enumerate(days) if _breaches(day) and not (at and _goes_on(days[at - 1], day))]
    for start, next_start in zip(starts, [*starts[1:], len(days)], strict=True):
        yield start, next((at for at in range(start, next_start) if not _breaches(days[at])), next_start)


def _goes_on(before: _Day, day: _Day) -> bool:
    """Whether the day before stood as a breach when this day's was found. No later rerun can change the answer."""
    found = _breaches(day)[0].version.stored
    return ([seen for seen in before if seen.version.stored <= found] or before[:1])[-1].is_breach


def _row(days: list[_Day], first: int, stop: int, comments: list[Comment]) -> dict[str, Any]:
    """The row of the breach that runs over `days[first:stop]`."""
    own = days[first:stop]
    breaches = [seen for day in own for seen in _breaches(day)]
    opening, (version, last) = breaches[0], breaches[-1]
    assert last is not None
    dates = opening.version.as_of, version.as_of
    ended_on, ended = _ending(breaches[-1], own[-1], days[stop] if stop < len(days) else [])
    return {
        **last._asdict(),
        **{"status": "ended" if ended else "open", "currency": version.currency, "excess": _excess(last)},
        **{"first_day": dates[0], "last_day": dates[1], "days_open": len(own), "ended_on": ended_on, "ended": ended},
        "largest_excess": max(_excess(seen.state) for seen in breaches),
        "comments": "\n".join(comment.words for comment in comments if dates[0] <= comment.as_of <= dates[1]),
        "began": _beginning(opening, own[0][0] if own[0][0] is not opening else days[first - 1][-1] if first else None),
        "reruns": "\n".join(line for day in own for line in _reruns(day)),
    }


def _excess(state: LimitState | None) -> float:
    assert state is not None and state.value is not None
    return state.value - state.threshold


def _beginning(opening: _Seen, before: _Seen | None) -> str:
    """How a breach began, in words."""
    now, was = opening.state, before.state if before else None
    assert now is not None
    if was is None:
        how = "over the limit when it was first measured"
    elif _excess(now) + now.threshold > was.threshold:
        how = "went over the limit"
    elif was.until and was.until < str(opening.version.as_of):
        how = f"the limit of {was.threshold:,.0f} ended on {was.until}"
    else:
        how = f"limit lowered from {was.threshold:,.0f} to {now.threshold:,.0f}"
    return _in_rerun(how, opening) if before and before.version.as_of == opening.version.as_of else how


def _ending(last: _Seen, day: _Day, following: _Day) -> tuple[datetime.date | None, str]:
    """When and how a breach ended: in a rerun of its last day or on the next day, whichever was known first."""
    later = [seen for seen in day if seen.version.stored > last.version.stored][:1]
    if following and not _breaches(following):
        later.append(following[0])
    if later:
        end = min(later, key=lambda seen: seen.version.stored)
        how = _how_kept(last, end)
        return end.version.as_of, _in_rerun(how, end) if end.version.as_of == last.version.as_of else how
    if following:
        return following[0].version.as_of, f"goes on as the breach of {following[0].version.as_of}"
    return None, ""


def _how_kept(breach: _Seen, kept: _Seen) -> str:
    """Why a limit is no longer breached, in words."""
    was, now = breach.state, kept.state
    assert was is not None
    if now is None:
        return "limit ran out" if was.until and was.until < str(kept.version.as_of) else "limit removed"
    if (now.value or 0.0) <= was.threshold:
        return "back within the limit"
    terms = f" until {now.until}" * bool(now.until) + f", approved by {now.approved_by}" * bool(now.approved_by)
    return f"limit raised from {was.threshold:,.0f} to {now.threshold:,.0f}{terms}"


def _in_rerun(how: str, seen: _Seen) -> str:
    return f"rerun: {how}" + f" ({'; '.join(seen.version.changes)})" * bool(seen.version.changes)


def _reruns(day: _Day) -> Iterator[str]:
    """A line for each rerun of the day that made a breach come or go."""
    for before, after in pairwise(day):
        if before.is_breach != after.is_breach:
            how = "over the limit" if after.is_breach else _how_kept(before, after)
            yield f"{after.version.as_of} {_in_rerun(how, after)}"
