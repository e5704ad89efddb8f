"""From the rows that were booked to one row for each leg, and the ticket that each leg belongs to."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from risk.codes import combined
from risk.kernel.arrays import Indices, Mask
from risk.market.history import History
from risk.positions.amounts import with_amounts_read
from risk.positions.columns import book_numbers, underlying_names
from risk.positions.premiums import with_premium_legs
from risk.positions.price_units import with_prices_converted
from risk.positions.status import WITHOUT_RISK, read_status
from risk.positions.unread import refuse_foreign_cells
from risk.products import Product, registry
from risk.products.assembly import of_products, product_columns, product_numbers
from risk.products.splitting import LEG, LEG_WEIGHT, TICKET_PRODUCT, TicketRows, within_leg
from risk.tables import Table
from risk.tables.derived import DerivedTable, Rows


def split_into_legs(table: Table, history: History, *, vetted: bool = False) -> tuple[Table, Indices | None]:
    """The table of legs, and each leg's ticket; None if no row names or makes a leg.

    A table of legs can be read again: a row with a `ticket_product` is a leg already, and is not split.
    """
    ticket_of = _ticket_numbers(table)

    def become(parts: Sequence[Rows]) -> Indices:
        nonlocal table, ticket_of
        table = derived = DerivedTable.of(table, parts)
        ticket_of = ticket_of[derived.origin]
        return derived.origin

    if parts := with_amounts_read(table, history):
        become(parts)
    if parts := with_prices_converted(table, history, vetted=vetted):
        become(parts)
    if parts := with_premium_legs(table, history, vetted=vetted):
        become(parts)
    pending, product = table.blank(TICKET_PRODUCT), product_numbers(table)
    while legs := list(_legs(table, history, product, pending)):
        is_split = np.zeros(len(table), bool)
        is_split[np.concatenate([leg.positions for leg in legs])] = True
        before = product[become([Rows(np.flatnonzero(~is_split), {}), *legs])]
        product = product_numbers(table)
        pending = product != before  # a leg of another product may split in its turn
    return table, ticket_of if LEG in table else None


def _legs(table: Table, history: History, product: Indices, pending: Mask) -> Iterator[Rows]:
    products = list(registry().values())
    pending = pending & of_products(product, lambda product: product.split is not None, False)
    for number in np.flatnonzero(np.bincount(product[pending])):
        rows = np.flatnonzero(pending & (product == number))
        own, its = table.take(rows), products[number]
        tickets = TicketRows(own, history, underlying_names(own, history.layout))
        assert its.split
        its.split(tickets)
        if tickets.legs:
            has_risk = np.zeros(len(own), bool)
            has_risk[np.concatenate([leg.positions for leg in tickets.legs])] = True
            has_risk &= ~np.isin(read_status(own, refuse_unknown=False), WITHOUT_RISK)
            refuse_foreign_cells(own, np.full(len(own), number), has_risk)
        for leg in tickets.legs:
            yield Rows(rows[leg.positions], _cells_of_leg(own.take(leg.positions), its, dict(leg.cells)))


def _cells_of_leg(tickets: Table, product: Product, cells: dict[str, Any]) -> dict[str, Any]:
    """A leg's cells: columns that its product lacks are cleared, and its name and weight build on its parent's."""
    kept = registry()[cells.get("product", product.name)].columns
    cleared = {name: "" for name in product_columns() if name in tickets and name not in kept}
    cells = cleared | cells | {TICKET_PRODUCT: product.name, LEG: within_leg(tickets, cells[LEG])}
    if "status" in tickets and cells.get("product", product.name) != product.name:
        is_exercised = read_status(tickets, refuse_unknown=False) == "exercised"  # but not every leg: its terms say
        cells["status"] = np.where(is_exercised, "expired", tickets.text("status").to_numpy(object))
    if LEG_WEIGHT in tickets:
        cells[LEG_WEIGHT] = cells[LEG_WEIGHT] * np.nan_to_num(tickets.numbers(LEG_WEIGHT), nan=1.0)
    if TICKET_PRODUCT in tickets:
        cells[TICKET_PRODUCT] = tickets.text(TICKET_PRODUCT).replace("", product.name).to_numpy(object)
    return cells


def _ticket_numbers(table: Table) -> Indices:
    """Rows that share an id and differ in `leg` get one number. Numbers rise in the order of first appearance."""
    codes, ids = table.codes("trade_id")
    table.refuse((ids == "")[codes], "trade_id", "is missing; give every trade its own id")
    every = np.arange(len(table))
    if len(ids) == len(codes):
        return every
    keys = combined([codes, table.codes(LEG)[0]])
    first, last = _first_with_code(keys), len(keys) - 1 - _first_with_code(keys[::-1])[::-1]
    remedy = "give every trade its own id, or the rows of one ticket each their own `leg`"

    def duplicate(row: int) -> str:
        twin = table.rows[first[row] if first[row] != row else last[row]]
        return f"{ids[codes[row]]} is a duplicate of the id in row {twin}; {remedy}"

    table.refuse(first != last, "trade_id", duplicate)
    has_legs = (np.bincount(codes, table.text(LEG) != "") > 0) & (ids != "")
    lead = np.where(has_legs[codes], _first_with_code(codes), every)
    tree, leaf_of = book_numbers(table)
    table.refuse(
        leaf_of != leaf_of[lead],
        "book",
        lambda row: (
            f"differs from {tree.leaves[leaf_of[lead[row]]]}, the book of {ids[codes[row]]} in row "
            f"{table.rows[lead[row]]}; put a ticket's legs in one book, or give this row its own trade_id"
        ),
    )
    return pd.factorize(lead)[0]


def _first_with_code(codes: Indices) -> Indices:
    """For each row, the first row with its code."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse]
