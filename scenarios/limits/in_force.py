"""Which limits hold on a day. A dated limit replaces the standing one while it lasts."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from risk.book import book_spellings
from risk.problems import Problem
from scenarios.limits.settings import Limit
from scenarios.var.settings import VarSettings

Key = tuple[str, str]  # a limit's book and label


def in_force(limits: Sequence[Limit], day: datetime.date, var: VarSettings) -> list[Limit]:
    """One version of each limit: of those that last on `day`, the one that began last."""
    return [limit for versions in _versions(limits, var).values() if (limit := _holding(versions, day))]


def thresholds_afterwards(limits: Sequence[Limit], day: datetime.date, var: VarSettings) -> dict[Key, float]:
    """For each limit in force that has a last day, the threshold that follows it, if one does."""
    found = {}
    for key, versions in _versions(limits, var).items():
        limit = _holding(versions, day)
        last_day = limit.until if limit and limit.until != datetime.date.max else None
        if last_day and (following := _holding(versions, last_day + datetime.timedelta(days=1))):
            found[key] = following.threshold
    return found


def lapsed_limits(limits: Sequence[Limit], day: datetime.date, var: VarSettings) -> list[Limit]:
    """The limits that have run out by `day`, with none of the same name or definition to replace them."""
    lapsed, measured = [], {(limit.book, limit.definition(var)) for limit in in_force(limits, day, var)}
    for versions in _versions(limits, var).values():
        ended = [limit for limit in versions if limit.until and limit.until < day]
        if ended and not _holding(versions, day):
            lapsed.append(max(ended, key=lambda limit: limit.until or day))
    return [limit for limit in lapsed if (limit.book, limit.definition(var)) not in measured]


def clashes(limits: Sequence[Limit], var: VarSettings) -> list[Problem]:
    """Versions of one limit between which no date decides, and dated limits that could replace either of two."""
    counts = Counter((*key, _precedence(one)) for key, versions in _versions(limits, var).items() for one in versions)
    problems = [
        Problem(f"limits: {label} on {book} is set twice; remove one, name it, or give it a `from` of its own")
        for (book, label, _), count in counts.items()
        if count > 1
    ]
    return problems + [
        Problem(f"limits: a dated limit on {book} could replace {' or '.join(labels)}; give it the `name` of one")
        for (book, _), labels in _labels_for_unnamed(limits, var).items()
        if len(labels) > 1
    ]


def _holding(versions: Iterable[Limit], day: datetime.date) -> Limit | None:
    return max((limit for limit in versions if limit.lasts_on(day)), key=_precedence, default=None)


def _precedence(limit: Limit) -> tuple[datetime.date, bool]:
    return limit.first_day or datetime.date.min, limit.is_dated and limit.first_day is None


def _versions(limits: Sequence[Limit], var: VarSettings) -> dict[Key, list[Limit]]:
    """The limits by book and label. Those without a name share one label if they measure the same thing."""
    spelt = book_spellings({limit.book for limit in limits})
    limits = [limit.model_copy(update={"book": spelt[limit.book]}) for limit in limits]
    labels, versions = _labels_for_unnamed(limits, var), defaultdict(list)
    for limit in limits:
        limit = limit.model_copy(update={"name": limit.name or labels[limit.book, limit.definition(var)][0]})
        versions[limit.key].append(limit)
    return versions


def _labels_for_unnamed(limits: Sequence[Limit], var: VarSettings) -> dict[tuple[str, str], list[str]]:
    """By book and definition: the names of the limits that the first unnamed one replaces, or else its own label."""
    alike, labels = defaultdict(list), {}
    for limit in sorted(limits, key=_precedence):
        alike[limit.book, limit.definition(var)].append(limit)
    for key, group in alike.items():
        if first := next((limit for limit in group if not limit.name), None):
            start = first.first_day or datetime.date.min
            earlier = [limit for limit in group if _precedence(limit) < _precedence(first) and limit.lasts_on(start)]
            replaced = [limit for limit in earlier if not limit.is_dated] or earlier or [first]
            labels[key] = list(dict.fromkeys(limit.label for limit in replaced))
    return labels
