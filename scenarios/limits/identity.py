"""Recognises a limit from one stored run to the next, by its book and either what it measures or its name."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from risk.book import book_spellings
from scenarios.limits.in_force import in_force
from scenarios.limits.settings import Limit
from scenarios.var.settings import VarSettings


class LimitState(NamedTuple):
    """One limit in one version of a day. `drivers` are named only for a breach.

    `definition` is `Limit.definition`. It is empty in journal entries from before it was recorded.
    """

    book: str
    limit: str
    measure: str
    status: str
    value: float | None
    threshold: float
    until: str
    approved_by: str
    drivers: str
    definition: str = ""


def with_definitions(table: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    """A run's table `limits` with the column `definition`, worked out from the settings in its manifest."""
    limits, var = list(map(Limit.model_validate, settings["limits"])), VarSettings.model_construct(**settings["var"])
    limits += in_force(limits, datetime.date.fromisoformat(settings["as_of"]), var)  # these win if they share a name
    spelt = book_spellings({limit.book for limit in limits}, table["book"].unique())
    definitions = {(spelt[limit.book], limit.label): limit.definition(var) for limit in limits}
    return table.assign(
        definition=[definitions.get(key, "") for key in zip(table["book"], table["limit"], strict=True)]
    )


class LimitTracker:
    """Numbers the limits of one run after another, so that the same limit always gets the same number."""

    def __init__(self) -> None:
        self._runs = 0
        self._books: dict[str, str] = {}
        self._last_seen: dict[int, tuple[int, LimitState]] = {}  # by number: in which run, and as what

    def numbered(self, states: Sequence[LimitState]) -> dict[int, LimitState]:
        """The next run's limits by number, in the order given."""
        self._books |= book_spellings({state.book for state in states} - self._books.keys(), self._books.values())
        respelt = [state._replace(book=self._books[state.book]) for state in states]
        previous = {_terms(state): number for number, (run, state) in self._last_seen.items() if run == self._runs}
        numbers = {at: previous.pop(_terms(state)) for at, state in enumerate(respelt) if _terms(state) in previous}
        free = self._last_seen.keys() - set(numbers.values())
        candidates = [
            (self._likeness(number, state), at, number)
            for at, state in enumerate(respelt)
            if at not in numbers
            for number in free
            if _may_be_the_same(self._last_seen[number][1], state)
        ]
        for _, at, number in sorted(candidates, reverse=True):
            if at not in numbers and number in free:
                numbers[at] = number
                free.remove(number)
        self._runs += 1
        for at, state in enumerate(respelt):
            self._last_seen[numbers.setdefault(at, len(self._last_seen))] = self._runs, state
        return {numbers[at]: state for at, state in enumerate(states)}

    def _likeness(self, number: int, state: LimitState) -> tuple[int, bool, bool, bool, bool]:
        """Decides among limits that may be the same, such as a soft and a hard one. The largest is taken."""
        run, seen = self._last_seen[number]
        return (
            run,
            seen.definition == state.definition,
            seen.status == state.status == "breach",
            seen.limit == state.limit,
            seen.threshold == state.threshold,
        )


def _terms(state: LimitState) -> tuple[str, str, str, float]:
    return state.book, state.definition, state.limit, state.threshold


def _may_be_the_same(one: LimitState, other: LimitState) -> bool:
    is_named_alike = (one.limit, one.measure) == (other.limit, other.measure)
    return one.book == other.book and (is_named_alike or one.definition == other.definition != "")
