"""Trades that look booked twice, outsized or off market."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from reports.day import Day
from reports.steps.values import Risks
from risk.controls.trades import booked_twice, off_market, outsized, sizes
from risk.greeks.trades import TradeRisk
from risk.tables import Table

MOST_LISTED = 1_000  # for each check, the largest trades first
NAMING = "trade_id", "book", "underlying", "strike", "row"


def trade_rows(day: Day, risks: Risks) -> tuple[pd.DataFrame, dict[str, int]]:
    """Rows of the table `controls`, and how many trades each check found."""
    portfolio, tables = day.portfolio, day.parts.tables
    accepted = [one.trade for one in day.config.accept if one.trade]

    def largest(risk: TradeRisk, table: Table, found: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """One part's largest tickets among those `found`, with their names, and how many there are in all."""
        book = risk.book
        if accepted:
            found = found[~book.trades["trade_id"].isin(accepted).to_numpy()[found["position"]]]
        found = found[~pd.Index(book.tickets.of_leg[found["position"]]).duplicated()]
        rows = found.assign(size=sizes(book, risk.marks)[found["position"]]).nlargest(MOST_LISTED, "size")
        named = {name: book.trades[name].array.take(rows["position"].to_numpy()) for name in NAMING}
        return rows.assign(**named, file=table.name), len(found)

    def twice(row: Any) -> str:
        elsewhere = f" in {row.its_book}" * (row.its_book != row.book)
        return f"has the terms, side and size of {row.its_trade_id}{elsewhere}"

    def large(row: Any) -> str:
        return (
            f"is worth {row.size:,.0f} {day.config.currency} of {row.underlying}, {row.times:,.0f} times a large trade"
        )

    def far(row: Any) -> str:
        forward = f"{'the trade date' if row.known else 'today'}'s forward of about {row.forward:.5g}"
        return f"is struck at {row.strike:.6g}, {row.deviations:.1f} standard deviations from {forward}"

    checks: dict[str, tuple[pd.DataFrame, Callable[[Any], str]]] = {
        "booked_twice": (booked_twice(portfolio, tables), twice),
        "outsized": (outsized(portfolio, risks), large),
        "off_market": (off_market(portfolio, tables, risks, day.history), far),
    }
    frames, counts = [], {}
    for check, (found, describe) in checks.items():
        by_part = [(risks[part], tables[part], own) for part, own in found.groupby("part")]
        parts = list(portfolio.space.map(largest, *zip(*by_part, strict=True)))
        counts[check] = sum(count for _, count in parts)
        if counts[check]:
            listed = pd.concat([rows for rows, _ in parts], ignore_index=True).nlargest(MOST_LISTED, "size")
            rows = listed[["trade_id", "book", "file", "row"]].rename(columns={"trade_id": "subject"})
            frames.append(rows.assign(check=check, status="suspect", detail=list(map(describe, listed.itertuples()))))
    return pd.concat(frames) if frames else pd.DataFrame(), counts
