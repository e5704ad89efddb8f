"""Round trips between books and counterparties, across all files of positions."""

from collections.abc import Sequence

import pandas as pd

from reports.day import Day
from reports.steps.controls.trades import MOST_LISTED
from reports.steps.values import Risks
from risk.controls.trades import COUNTERPARTY_TAGS, sizes
from risk.greeks.trades import TradeRisk
from risk.portfolio import stacked
from risk.spill import Kept
from risk.tables import Table
from risk.tables.names import name_key

MOST_ORDINARY = 50
LEGS_AT_ONCE = 1_000_000


def round_trip_rows(day: Day, risks: Risks) -> tuple[pd.DataFrame, dict[str, int]]:
    """A row for each trip, under the trade that closes it, and how many are suspect.

    The trades of a trip share one contract. So a large book is searched in batches of contracts, which bounds memory.
    """
    if not any(name_key(tag) in COUNTERPARTY_TAGS for tag in day.intake.tags):
        return pd.DataFrame(), {}
    space, batches = day.portfolio.space, len(day.portfolio) // LEGS_AT_ONCE + 1
    parts = list(filter(None, space.map(lambda risk, table: _legs_of_part(day, risk, table), risks, day.parts.tables)))
    found = list(space.map(lambda batch: _search(day, parts, batch, batches), range(batches))) if parts else []
    if (listed := stacked(rows for rows, _ in found)).empty:
        return pd.DataFrame(), {}
    listed = listed.sort_values(["status", "size"], ascending=False, kind="stable")
    is_repeat = listed["subject"].duplicated()  # the legs of one ticket may be in several batches
    suspect = sum(count for _, count in found) - int((is_repeat & (listed["status"] == "suspect")).sum())
    return listed[~is_repeat].head(min(suspect + MOST_ORDINARY, MOST_LISTED)), {"round_trip": suspect}


def _legs_of_part(day: Day, risk: TradeRisk, table: Table) -> Kept[pd.DataFrame] | None:
    from risk.controls.cycles.round_trips import legs_with_counterparty  # here, as most runs need no graph library

    keys = {name_key(column): column for column in table.columns}
    if not (tag := next((keys[name] for name in COUNTERPARTY_TAGS if name in keys), None)):
        return None
    legs = legs_with_counterparty(risk.book, table, tag)
    legs = legs.assign(size=sizes(risk.book, risk.marks)[legs.index], file=table.name).astype({"file": "category"})
    return day.portfolio.space.keep(legs)


def _search(day: Day, parts: Sequence[Kept[pd.DataFrame]], batch: int, batches: int) -> tuple[pd.DataFrame, int]:
    """The largest trips of one batch of contracts, and how many of its trips are suspect."""
    from risk.controls.cycles.round_trips import RoundTrip, round_trips

    tables = (part.get() for part in parts)
    legs = pd.concat([table[table["contract"] % batches == batch] for table in tables], ignore_index=True)
    accepted = legs["trade_id"].isin([one.trade for one in day.config.accept if one.trade]).to_numpy()
    trips = [trip for trip in round_trips(legs, day.portfolio.tree.leaves) if not accepted[trip.positions].any()]
    size = legs["size"].to_numpy()
    trips.sort(key=lambda trip: (trip.is_ordinary, -size[trip.positions[0]]))

    def row(trip: RoundTrip) -> dict[str, object]:
        own = legs.take(trip.positions)
        last, route = own.iloc[-1], " -> ".join([*trip.parties, trip.parties[0]])
        worth = f"{size[trip.positions[0]]:,.0f} {day.config.currency} of {last['underlying']}"
        return {
            "check": "round_trip",
            "status": "ordinary" if trip.is_ordinary else "suspect",
            "subject": last["trade_id"],
            "book": last["book"],
            "start": own["trade_date"].min(),
            "end": own["trade_date"].max(),
            "detail": f"closes a round trip of {worth}, {route}, with {', '.join(own['trade_id'].iloc[:-1])}",
            "file": last["file"],
            "row": last["row"],
            "size": size[trip.positions[0]],
        }

    suspect = sum(not trip.is_ordinary for trip in trips)
    return pd.DataFrame(map(row, trips[: min(suspect + MOST_ORDINARY, MOST_LISTED)])), suspect
