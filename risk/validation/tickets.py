"""The verdicts of validation. Each leg is checked alone, and a ticket takes the verdict of its worst leg."""

import pandas as pd

from risk.book import Book

VERDICTS = ("passed by QuantLib", "passed by another check", "failed", "not checked", "not priced")
BY_QUANTLIB, BY_ANOTHER, FAILED, NOT_CHECKED, NOT_PRICED = VERDICTS
WORST_LAST = (NOT_PRICED, BY_QUANTLIB, BY_ANOTHER, NOT_CHECKED, FAILED)


def verdicts_by_ticket(legs: pd.DataFrame, book: Book) -> pd.DataFrame:
    """The table `trades`, with the verdict and the reasons of each ticket's worst leg."""
    if book.ticket_of is None:
        return legs
    worst = book.tickets.best_leg(2 * pd.Index(WORST_LAST).get_indexer(legs["verdict"]) + ~book.is_cash)
    sums = {name: book.tickets.sum(legs[name].to_numpy()) for name in legs.select_dtypes(float)}
    named = book.ticket_rows[["product", "underlying", "status"]]
    return legs.iloc[worst].reset_index(drop=True).assign(**named, **sums)
