"""The prices that a swap or a spread reads: each one's commodity, contract and weight, in a common unit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from risk.kernel.arrays import Array, Mask
from risk.market.contract_names import commodity_and_contract
from risk.market.factors import factor
from risk.market.history import History
from risk.market.kinds import Kind
from risk.market.layout import Layout
from risk.market.units import larger_unit, unit_named, units_in
from risk.problems import InputError
from risk.products.splitting import TicketRows
from risk.tables import Table

SPREAD_COLUMNS = ("underlying_2", "contract_2", "weight", "weight_2")
MOST_UNEQUAL = 10.0  # how many times one side of a spread may be worth the other before their units are in doubt


class CommoditySide(NamedTuple):
    """One price of each ticket. `commodity` is "" where there is none, or where it is refused."""

    commodity: NDArray[np.str_]
    contract: NDArray[np.str_]
    weight: Array  # units of this commodity for each unit of the notional


def read_price(
    tickets: TicketRows, suffix: str = "", among: Mask | bool = True
) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
    """The commodity and contract of the rows under the mask. A blank `underlying_2` is the `underlying`."""
    table, layout = tickets.table, tickets.history.layout
    (first, firsts), (own, owns) = table.codes("underlying"), table.codes(f"underlying{suffix}")
    contract, contracts = table.codes(f"contract{suffix}")
    cases, case_of = np.unique((first * len(owns) + own) * len(contracts) + contract, return_inverse=True)
    read = []
    for first_at, own_at, contract_at in zip(
        *np.unravel_index(cases, (len(firsts), len(owns), len(contracts))), strict=True
    ):
        name = owns[own_at] or commodity_and_contract(firsts[first_at], "", layout)[0]
        read.append(commodity_and_contract(name, contracts[contract_at], layout))
    commodity, contracts, faults = np.array(read, str).reshape(-1, 3)[case_of].T
    unknown = "is no commodity of the market; correct it or add its prices"
    table.refuse((commodity == "") & among, f"underlying{suffix}", unknown)
    table.refuse((faults != "") & among, f"contract{suffix}", lambda row: faults[row])
    return np.where((faults == "") & among, commodity, ""), contracts


def has_futures(layout: Layout, commodity: str) -> bool:
    """Whether the market quotes any futures contract of the commodity, and not only its spot price."""
    return any(factor(price).tenor for price in layout.named(Kind.COMMODITY, commodity))


def is_spread(table: Table) -> Mask:
    """The rows that name a second price."""
    return ~table.blank("underlying_2") | ~table.blank("contract_2")


def typed_units(table: Table) -> NDArray[np.str_]:
    """The unit of each notional, from `unit` or `notional_ccy`; "" where neither names one."""
    own, in_currency = (
        np.array([unit_named(text) for text in texts], str)[codes]
        for codes, texts in map(table.codes, ("unit", "notional_ccy"))
    )
    return np.where(own == "", in_currency, own)


def read_sides(tickets: TicketRows, spreads: Mask) -> tuple[CommoditySide, CommoditySide]:
    """Both sides of each ticket. A spread's prices are converted to its `unit`.

    Without a unit, weights that are given stand as they are. With neither, the larger of the prices' units is taken.
    """
    table, conventions = tickets.table, tickets.history.layout.conventions
    (first, first_contract), (second, second_contract) = read_price(tickets), read_price(tickets, "_2", spreads)
    weights, typed = np.array([table.numbers("weight"), table.numbers("weight_2")]), typed_units(table)
    for column, own in zip(SPREAD_COLUMNS[2:], weights, strict=True):
        table.refuse(spreads & (own <= 0), column, "must be above zero, as the second side is subtracted anyway")
        table.refuse(
            ~spreads & (np.nan_to_num(own) != 0) & (own != 1),
            column,
            "is for a spread; give underlying_2 or clear it",
        )
    is_weighted, weights = ~np.isnan(weights).all(axis=0), np.where(spreads & (weights > 0), weights, 1.0)
    same = spreads & (first != "") & (first == second) & (first_contract == second_contract)
    table.refuse(same, "contract_2", "makes both sides the same price; name another contract, or another underlying_2")
    paired = (first != "") & (second != "")
    for one, two, unit in np.unique(np.column_stack([first, second, typed])[paired], axis=0).tolist():
        these, terms = (
            paired & (first == one) & (second == two) & (typed == unit),
            [*map(conventions.commodity, (one, two))],
        )
        if terms[0].currency != terms[1].currency:
            table.refuse(these, "underlying_2", f"is not priced in {terms[0].currency}; book each side by itself")
        own = [its.unit or "" for its in terms]
        if unit or (all(own) and own[0] != own[1]):
            common = unit or larger_unit(*own)
            converted, sizes = these & (bool(unit) | ~is_weighted), np.array([[units_in(common, its)] for its in own])
            unfit = (
                f"the prices of {one} and {two} cannot be converted to {common}; give weight and weight_2 and no unit"
            )
            table.refuse(converted & np.isnan(sizes).any(), "unit", f"{unfit}, or their `unit` under `commodities`")
            weights[:, converted] *= np.nan_to_num(sizes, nan=1.0)
        ratio = weights[0] * usual_price(tickets.history, one) / (weights[1] * usual_price(tickets.history, two))
        table.refuse(
            these & ((ratio > MOST_UNEQUAL) | (ratio < 1 / MOST_UNEQUAL)),
            "weight",
            lambda row, ratio=ratio: (  # type: ignore[misc]
                f"makes the first side worth {ratio[row]:.3g} times the second; give `unit`, or weights that convert "
                "the prices, but not both"
            ),
        )
    return CommoditySide(first, first_contract, weights[0]), CommoditySide(second, second_contract, weights[1])


def unit_cells(table: Table, spreads: Mask) -> dict[str, NDArray[np.object_]]:
    """The cells that name a unit, cleared for spreads, whose weights have converted it."""
    is_used = spreads & (typed_units(table) != "")
    return {
        name: np.where(spreads if name == "price_unit" else is_used, "", table.text(name).to_numpy(object))
        for name in ("unit", "price_unit", "notional_ccy")
        if name in table
    }


def usual_price(history: History, underlying: str) -> float:
    """The median of recent quotes, which a day of prices near zero does not upset; NaN if there are none."""
    if history.layout.conventions.is_pair(underlying):
        try:
            return float(history.prices(underlying).tail(20).median())
        except InputError:  # binding names what the market lacks
            return np.nan
    recent = history.quotes.table[history.layout.named(Kind.COMMODITY, underlying)].tail(20).abs()
    return float(recent.stack().median())
