"""A premium that is still to be paid becomes a leg of cash."""

from typing import Any

import numpy as np

from risk.codes import for_each
from risk.kernel.arrays import Mask
from risk.market.dates import Days
from risk.market.history import History
from risk.positions.columns import BUY_SELL, PREMIUM_COLUMNS, underlying_names
from risk.positions.status import WITHOUT_RISK, read_status
from risk.products.assembly import of_products, product_columns, product_numbers
from risk.products.splitting import LEG, LEG_WEIGHT, TICKET_PRODUCT, within_leg
from risk.tables import Table
from risk.tables.derived import Rows

LARGEST_UNIT_PRICE, LEAST_UNITS = 20.0, 1000.0  # a smaller premium on more units than this is a price, not an amount
NOT_OF_A_PAYMENT = (
    *("status", "buy_sell", "notional_ccy", "multiplier", "unit", "price_unit"),
    *("expiry", "contract", "model", LEG_WEIGHT),
)


def with_premium_legs(table: Table, history: History, *, vetted: bool) -> list[Rows]:
    """The table's rows with a further row of cash for each unpaid premium; an empty list if there is none."""
    if "premium" not in table:
        return []
    rows = np.flatnonzero(np.nan_to_num(table.numbers("premium")) != 0)
    rows = rows[~np.isin(read_status(table.take(rows), refuse_unknown=False), WITHOUT_RISK)]
    due = _due_dates(table.take(rows), history, vetted)
    rows, due = rows[due >= history.as_of], due[due >= history.as_of]
    if not len(rows):
        return []
    own, cleared = table.take(rows), dict.fromkeys((name for name in PREMIUM_COLUMNS if name in table), "")
    side = own.choice("buy_sell", BUY_SELL, np.nan)
    side = np.where(np.isnan(side), np.where(own.numbers("notional") < 0, -1.0, 1.0), side)
    payment: dict[str, Any] = {name: "" for name in (*NOT_OF_A_PAYMENT, *product_columns()) if name in table}
    payment |= cleared | {"product": "cash", "underlying": _currencies(own, history), "delivery": due}
    payment |= {"notional": -side * _amounts(own, history), LEG: within_leg(own, "premium")}
    payment[TICKET_PRODUCT] = own.text("product").to_numpy(object)
    return [Rows(np.delete(np.arange(len(table)), rows), {}), Rows(rows, cleared), Rows(rows, payment)]


def _due_dates(table: Table, history: History, vetted: bool) -> Days:
    """`premium_date`, or else the spot date of the trade."""
    due = table.dates("premium_date")
    if len(rows := np.flatnonzero(np.isnat(due))):
        undated = table.take(rows)
        dealt, names = undated.dates("trade_date"), underlying_names(undated, history.layout)
        remedy = "give it, or the trade_date; if all premiums are paid, list premium under positions.tags"
        undated.refuse(
            np.isnat(dealt) & (not vetted), "premium_date", f"is missing, so the premium may be unpaid; {remedy}"
        )
        is_recent: Mask = (dealt > history.as_of - 30) & (dealt < history.as_of + 3650) & (names != "")
        for name in np.unique(names[is_recent]).tolist():
            these = is_recent & (names == name)
            due[rows[these]] = history.layout.calendars.spot(name, dealt[these])
    dealt = table.dates("trade_date")
    table.refuse(
        due < dealt, "premium_date", lambda row: f"is before the trade_date, {dealt[row]}; correct one of them"
    )
    return np.where(due < dealt, dealt, due)


def _currencies(table: Table, history: History) -> np.ndarray:
    """`premium_ccy`. It may be blank where the price is in dollars, or is a commodity's: no other is usual there."""
    conventions, (codes, texts) = history.layout.conventions, table.codes("premium_ccy")

    def usual(name: str) -> str:
        quote = conventions.quote_currency(name) if name else "USD"
        return quote if quote == "USD" or not conventions.is_pair(name) else ""

    given = np.array([text.upper() for text in texts], object)[codes]
    if_blank = for_each(underlying_names(table, history.layout), usual, object)
    currency = np.where(table.blank("premium_ccy"), if_blank, given)
    table.refuse(currency == "", "premium_ccy", "is missing; give the currency in which the premium is paid")
    unknown = ~np.isin(currency, list(conventions.currencies))
    table.refuse(unknown, "premium_ccy", lambda row: conventions.unknown_currency(currency[row]))
    return np.where(unknown, history.layout.currency, currency)


def _amounts(table: Table, history: History) -> np.ndarray:
    premium = table.numbers("premium")
    is_one_way = of_products(product_numbers(table), lambda p: p.is_option and p.payoff != "other", False)
    table.refuse(
        (premium < 0) & is_one_way, "premium", "is negative; give the amount that the buyer pays, without a sign"
    )
    units = np.abs(table.numbers("notional") * np.nan_to_num(table.numbers("multiplier"), nan=1.0))
    is_accepted = table.text("trade_id").isin([one.trade for one in history.settings.accept]).to_numpy()
    table.refuse(
        (np.abs(premium) < LARGEST_UNIT_PRICE) & (units >= LEAST_UNITS) & ~is_accepted,
        "premium",
        lambda row: (
            f"{premium[row]:g} looks like a price per unit; give the whole amount or, if it is right, "
            "name the trade under `accept` in the config"
        ),
    )
    return premium
