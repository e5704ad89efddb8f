"""The Asians that are several legs: strips of one option a month, and averages of the rolling front month."""

from typing import Any

import numpy as np

from risk.codes import for_each
from risk.kernel.arrays import Mask
from risk.market.contracts import FRONT
from risk.products.averaging import by_month, no_later_than, read_window
from risk.products.commodity_terms import read_price
from risk.products.simulation import SIMULATION_COLUMNS
from risk.products.splitting import TicketRows
from risk.tables import Table

IN_THE_CALCULATOR = ("t_start", "t_end", "t_elapsed", "n_fixings", "vol_step")


def is_monthly_strip(table: Table) -> Mask:
    return table.choice("strip", {"monthly": True, "no": False, "none": False}, False).astype(bool)


def split_averages(tickets: TicketRows) -> None:
    """Split a strip into an Asian for each month, and turn rolling averages into `average_price_option`."""
    table, conventions = tickets.table, tickets.history.layout.conventions
    is_strip = is_monthly_strip(table)
    is_commodity = for_each(tickets.underlying, lambda name: bool(name) and not conventions.is_pair(name), bool)
    rolls = read_price(tickets, among=is_commodity)[1] == FRONT
    _refuse_unread(tickets, rolls)
    tickets.add_leg("", rolls & ~is_strip, product="average_price_option")
    if not is_strip.any():
        return
    several = "a strip has an average for each month; clear the cell, and give the fixings in the market"
    table.refuse(is_strip & (np.nan_to_num(table.numbers("average_so_far")) != 0), "average_so_far", several)
    months, paid = by_month(tickets, tickets.underlying, *read_window(table, is_strip))
    for product, these in (("average_price_option", rolls[months.of]), ("asian", ~rolls[months.of])):
        rows, first, last = (column[these] for column in months)
        dates: dict[str, Any] = {"window_start": first, "window_end": last, "expiry": last, "delivery": paid[these]}
        name = first.astype("datetime64[M]").astype(str)
        tickets.add_leg(name, rows, product=product, strip="", **dates, **no_later_than(table, rows, last))


def _refuse_unread(tickets: TicketRows, rolls: np.ndarray) -> None:
    """Refuse cells that apply only to a rolling average on other Asians, and the reverse."""
    table = tickets.table
    usual = {"average": "arithmetic", "monitoring": "daily", "model": "closed_form"}
    for column in (name for name in (*usual, *SIMULATION_COLUMNS, *IN_THE_CALCULATOR) if name in table):
        differs = ~table.text(column).str.lower().isin(["", usual.get(column, "")]).to_numpy()
        table.refuse(
            rolls & differs, column, "a rolling average is daily and arithmetic, in closed form; clear the cell"
        )
    for column in ("roll_days", "correlation"):
        given = np.nan_to_num(table.numbers(column)) != 0
        table.refuse(~rolls & given, column, "is for a rolling average; write contract front, or clear the cell")
