"""Correlation stress: the P&L of spread and basket options if their correlations all fall or all rise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk.book import Book
from risk.kernel.arrays import Array
from risk.market.market import Market
from risk.portfolio import Books, Portfolio, added_up, stacked
from risk.valuation.revaluation import prepared, revalue

SMALLEST_FALL, LARGEST_MOVE = 0.02, 0.25
FAMILY = "correlation"
SCENARIOS = {"Correlations down": "pnl_down", "Correlations up": "pnl_up"}  # as limits name them, and their columns


def stressed(correlation: Array) -> dict[str, Array]:
    """A correlation's distance from 1 doubles or halves, within bounds. That distance sets a spread's variance."""
    gap = 1 - correlation
    return {
        "down": np.maximum(correlation - gap.clip(SMALLEST_FALL, LARGEST_MOVE), -1.0),
        "up": correlation + np.minimum(gap / 2, LARGEST_MOVE),
    }


def correlation_tables(book: Books, market: Market) -> dict[str, pd.DataFrame]:
    """`correlations`, with a row for each option, and `correlation_stress` by book. Empty without such options."""
    if not (parts := [tables for tables in Portfolio.of(book).map(lambda part: _of_part(part, market)) if tables]):
        return {}
    return {
        "correlations": stacked(tables["correlations"] for tables in parts),
        "correlation_stress": added_up(
            [tables["correlation_stress"] for tables in parts], ["book"], {"book": book.tree.nodes}
        ),
    }


def _of_part(book: Book, market: Market) -> dict[str, pd.DataFrame]:
    rows = np.flatnonzero(pd.notna(book.trades.get("correlation")) & (book.slice_of >= 0))
    if not len(rows):
        return {}
    part, pnl = book.take(rows), {}
    today = revalue(prepared(part, market), market, by="trade")[:, 0]
    for way in ("down", "up"):
        model_groups = [
            replace(group, terms={**group.terms, "correlation": stressed(group.terms["correlation"])[way]})
            for group in part.model_groups
        ]
        moved = prepared(replace(part, model_groups=model_groups), market)
        pnl[f"pnl_{way}"] = revalue(moved, market, by="trade")[:, 0] - today
    legs_table = (
        part.trades[["trade_id", "book", "contract", "correlation_source"]]
        .astype("str")
        .assign(correlation=part.trades["correlation"], **pnl)
    )
    options = legs_table.groupby(["trade_id", "book"], sort=False, as_index=False).agg(
        first_price=("contract", "first"),
        last_price=("contract", "last"),
        correlation=("correlation", "min"),
        source=("correlation_source", "first"),
        **{name: (name, "sum") for name in pnl},
    )
    by_leaf = [np.bincount(part.leaf_of, weights, len(book.tree.leaves)) for weights in (None, *pnl.values())]
    count, *sums = book.tree.roll_up(np.column_stack(by_leaf)).T
    books = pd.DataFrame({"book": book.tree.nodes, **dict(zip(pnl, sums, strict=True))})
    return {
        "correlations": options.assign(**stressed(options["correlation"].to_numpy())),
        "correlation_stress": books[count > 0].reset_index(drop=True),
    }
