"""Strikes and other prices of a commodity that are typed per another unit than the market's, or in cents."""

import re

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Mask
from risk.market.conventions import METALS
from risk.market.history import History
from risk.market.units import UNITS, larger_unit, unit_named, units_in
from risk.positions.columns import underlying_names
from risk.positions.status import WITHOUT_RISK, read_status
from risk.products import built_in
from risk.products.assembly import of_products, product_columns, product_numbers
from risk.products.commodity_terms import is_spread, typed_units, usual_price
from risk.tables import Table
from risk.tables.derived import Rows

PRICE_COLUMNS = (
    *("strike", "call_strike", "put_strike", "far_strike", "barrier", "barrier_low", "barrier_high"),
    *("fixing", "average_so_far", "knock_in", "pivot", "upper_strike", "upper_knock_in"),
)
NOT_CONVERTED = ("rebate", "cash", "target", "accrued", "strikes", "past_fixings")
CENTS = ("c", "¢", "ct", "cent", "cents", "usc", "usx", "uscent", "uscents")
LEAST_TELLING_RATIO = 2.0  # between two units; below it, the size of a price does not show which it is in
MARGIN = 0.25  # a price fits a unit if it lies within this share of the way to the other, in logs


def with_prices_converted(table: Table, history: History, *, vetted: bool) -> list[Rows]:
    """The rows of a table with each price in the market's unit; none if no row names a unit.

    A row's prices are in its `price_unit`. If that is blank they are per the notional's unit, unless their size
    shows that they are in the market's.
    """
    if not any(name in table for name in ("unit", "price_unit", "notional_ccy")):
        return []
    rows = np.flatnonzero(~table.blank("price_unit") | (typed_units(table) != ""))
    rows = rows[~np.isin(read_status(table.take(rows), refuse_unknown=False), WITHOUT_RISK)]
    if not len(rows):
        return []
    own = table.take(rows)
    factors, units = _factors(own, history, vetted)
    _refuse_unconverted(own.take(factors != 1))
    is_read = pd.notna(units)
    if not is_read.any():
        return []
    cells = {name: (own.numbers(name) * factors)[is_read] for name in PRICE_COLUMNS if name in table}
    cells["price_unit"] = units[is_read]  # so that reading the legs again does not convert them twice
    return [Rows(np.delete(np.arange(len(table)), rows[is_read]), {}), Rows(rows[is_read], cells)]


def _factors(table: Table, history: History, vetted: bool) -> tuple[Array, np.ndarray]:
    """What to multiply each row's prices by, and the unit that they are then in; None if no other unit is named."""
    conventions, prices = history.layout.conventions, _first_prices(table)
    factors, units = np.ones(len(table)), np.full(len(table), None)
    cases = pd.DataFrame({"name": underlying_names(table, history.layout), "unit": typed_units(table)})
    cases["text"] = table.text("price_unit").mask(table.blank("price_unit"), "")
    seconds = underlying_names(table, history.layout, "underlying_2")
    cases["second"] = np.where(is_spread(table) & (seconds == ""), cases["name"], seconds)
    for (name, unit, text, second), rows in cases.groupby(list(cases)).indices.items():
        if not name:  # refused where the underlying is read
            continue
        own, is_pair = table.take(rows), conventions.is_pair(name)
        quoted = "oz" if is_pair else conventions.commodity(name).unit or ""
        # A spread's prices are converted to its `unit`, which is therefore that of its strike.
        wanted = (unit or larger_unit(quoted, conventions.commodity(second).unit or "")) if second else quoted
        money, per, fault = _read_price_unit(text, wanted, conventions.quote_currency(name), name)
        usual = unit.replace("kbbl", "bbl")  # what prices are quoted per
        if is_pair and name[:3] not in METALS:
            is_plain = re.sub(r"\s", "", text.upper()) in ("", name[3:], f"{name[3:]}/{name[:3]}")
            own.refuse(np.full(len(rows), not is_plain), "price_unit", f"a rate is in {name[3:]}; clear the cell")
        elif fault:
            own.refuse(np.ones(len(rows), bool), "price_unit", fault)
        elif per:
            is_weighted = ~own.blank("weight") | ~own.blank("weight_2")  # then they, and no unit, convert the prices
            sizes = np.where(is_weighted & bool(second and not unit), 1.0, units_in(per, wanted))
            factors[rows], units[rows] = money / sizes, wanted
        elif second and unit == "kbbl":  # a spread of less than a barrel's price is per barrel
            is_per_barrel = money * prices[rows] < usual_price(history, name) * units_in("bbl", quoted)
            factors[rows], units[rows] = money * np.where(is_per_barrel, 1000.0, 1.0), wanted
        elif (size := units_in(usual, wanted)) > 0 and size != 1:
            is_per_unit, is_unclear = _by_size(money * prices[rows] / usual_price(history, name), size, bool(text))
            factors[rows], units[rows] = money / np.where(is_per_unit, size, 1.0), wanted
            unclear = f"must say whether the row's prices are per {usual} or per {wanted}, and whether in cents"
            own.refuse(is_unclear & (not vetted), "price_unit", f"{unclear}, as their size does not show it")
        elif text:
            factors[rows], units[rows] = money, wanted
    return factors, units


def _first_prices(table: Table) -> Array:
    """The size of each row's strike, or else of its first other price; NaN if it has none."""
    first = np.full(len(table), np.nan)
    for name in reversed(PRICE_COLUMNS):
        sizes = np.abs(table.numbers(name))
        first = np.where(sizes > 0, sizes, first)
    return first


def _by_size(over_market: Array, size: float, names_money: bool) -> tuple[Mask, Mask]:
    """Which prices are per a unit of `size` market units, and which fit neither unit, or fit one better in cents."""
    if abs(np.log(size)) < np.log(LEAST_TELLING_RATIO):
        return ~np.isnan(over_market), np.zeros(len(over_market), bool)
    place = np.log(over_market) / np.log(size)  # 0 at the market's price, and 1 at that price per the other unit
    misfits = np.abs(np.log(over_market[:, None] / [1.0, size, 100.0, 100.0 * size]))
    fits_cents = (misfits.argmin(axis=1) > 1) & (not names_money)
    return place > 1 - MARGIN, ((place >= MARGIN) & (place <= 1 - MARGIN)) | fits_cents


def _read_price_unit(text: str, wanted: str, currency: str, underlying: str) -> tuple[float, str, str]:
    """Read a cell such as GJ, USD/GJ, USc/gal or cents: its money in `currency`, its unit, and what is wrong."""
    parts = [part.strip() for part in re.split(r"/|\bper\b", text.lower(), maxsplit=1)]
    money, per = parts if len(parts) == 2 else ("", parts[0]) if unit_named(text) else (parts[0], "")
    in_cents, unit, fault = money in CENTS and (currency == "USD" or not money.startswith("us")), unit_named(per), ""
    if not in_cents and money not in ("", currency.lower(), *(("$", "us$") if currency == "USD" else ())):
        fault = f"{text} is no known unit, and no price in {currency}; write it like {currency}/{wanted or 'bbl'}"
    elif per and not unit:
        fault = f"{per} is not a known unit; write one of {', '.join(UNITS)}"
    elif per and not wanted:
        fault = f"the unit to convert to is not known; set commodities.{underlying}.unit, or a spread's `unit`"
    elif per and np.isnan(units_in(unit, wanted)):
        fault = f"{unit} cannot be converted to {wanted}; give the prices per {wanted}"
    return 0.01 if in_cents else 1.0, unit, fault


def _refuse_unconverted(table: Table) -> None:
    """Refuse rows with amounts per unit that are not converted with the prices, such as a payout."""
    remedy = "give the row's notional and prices in the market's unit"
    known = {column for product in built_in().values() for column in product.columns}
    for column in (name for name in product_columns() if name in NOT_CONVERTED or name not in known):
        is_filled = ~table.blank(column) & ~table.text(column).str.fullmatch(r"[0.,]+").to_numpy(bool)
        table.refuse(is_filled, column, f"cannot be converted with the row's prices; {remedy}")
    pays_per_unit = of_products(product_numbers(table), lambda product: product.payoff in ("digital", "touch"), False)
    table.refuse(pays_per_unit, "product", f"has a payout that cannot be converted with the row's prices; {remedy}")
