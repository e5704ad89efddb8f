"""The part of `mrisk whatif` that gives the effect of proposed trades on capital."""

from collections.abc import Callable

import pandas as pd

from reports import store
from reports.day import Day, folder_for
from reports.jobs.capital.job import rules_of
from reports.result import Result
from risk.book import Book
from risk.tables import Table
from scenarios.capital.changes import with_trades
from scenarios.capital.sensitivities import missing_buckets
from scenarios.capital.trades import Holdings

NEEDED_TABLES = ("capital_sensitivities", "capital_residual")


def is_capital_shown_unasked(day: Day, proposed: Book, notes: list[str]) -> bool:
    """True if the day's capital is stored or the config has a section for it, unless a commodity lacks a bucket."""
    is_stored = store.command_in(folder_for(day.setup, "capital", day.as_of, None)) == "capital"
    if not is_stored and "capital" not in day.config.model_fields_set:
        return False
    lacking = {message for book in (day.book, proposed) for message in missing_buckets(book, day.market, rules_of(day))}
    notes += [f"capital is not compared, as {message}" for message in sorted(lacking)]
    return not lacking


def capital_with_trades(
    day: Day,
    priceable: Callable[[], Book],
    proposed: Book,
    table: Table,
    why_stale: Callable[[Result], str],
    notes: list[str],
) -> dict[str, pd.DataFrame]:
    """The capital tables with the proposed trades. The day's book is priced only if its stored capital is stale."""
    rules, folder = rules_of(day), folder_for(day.setup, "capital", day.as_of, None)
    added = Holdings.of(proposed, table, day.market, rules)
    notes += [f"proposed trades: {note}" for note in added.notes]
    stored = store.load_or_skip(folder, NEEDED_TABLES, notes) if store.command_in(folder) == "capital" else None
    if stored is None or len(stored) < len(NEEDED_TABLES):
        reason = f"no capital of {day.as_of} is stored"
    elif not (reason := "its rules changed" if stored.manifest["choices"] != rules.choices else why_stale(stored)):
        return with_trades(stored, added, rules)
    notes.append(f"the book's capital was worked out afresh, as {reason}; `mrisk capital` first makes this quicker")
    own = Holdings.of(priceable(), day.loaded.table, day.market, rules)
    notes += own.notes
    return with_trades(dict(zip(NEEDED_TABLES, (own.sensitivities, own.residual), strict=True)), added, rules)
