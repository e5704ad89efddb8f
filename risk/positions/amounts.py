"""FX deals that are given as a bought and a sold amount. Those give the pair, the side, the notional and the rate."""

import numpy as np

from risk.codes import for_each
from risk.market.history import History
from risk.positions.columns import AMOUNT_COLUMNS, BUY_SELL, underlying_names
from risk.products.assembly import of_products, product_numbers
from risk.tables import Table
from risk.tables.derived import FromColumn, Rows

# The market names a pair with the earlier of its currencies first. Any other comes after these, and the yen last.
BASE_ORDER = ("XAU", "XAG", "EUR", "GBP", "AUD", "NZD", "USD", "CAD", "CHF", "NOK", "SEK")
ROUNDING = 1e-4  # how far a stated rate or notional may be from what the amounts give


def with_amounts_read(table: Table, history: History) -> list[Rows]:
    """The table's rows with such deals rewritten in the usual columns; an empty list if there are none."""
    if not any(name in table for name in AMOUNT_COLUMNS):
        return []
    bought, sold = (np.abs(np.nan_to_num(table.numbers(name))) for name in ("bought_amount", "sold_amount"))
    rows = np.flatnonzero((bought + sold > 0) | ~table.blank("bought_ccy") | ~table.blank("sold_ccy"))
    if not len(rows):
        return []
    own, bought, sold = table.take(rows), bought[rows], sold[rows]
    is_outright = of_products(product_numbers(own), lambda product: product.kind == "forward", True)
    remedy = "give this trade by underlying, buy_sell, notional and strike, and clear the bought and sold cells"
    own.refuse(~is_outright, "product", f"only an exchange of two currencies has a bought and a sold amount; {remedy}")
    buys, sells = _currencies(own, "bought_ccy", history), _currencies(own, "sold_ccy", history)
    own.refuse(buys == sells, "sold_ccy", "is the bought currency too; correct one of them")
    named = underlying_names(own, history.layout)
    other = ~own.blank("underlying") & (named != buys + sells) & (named != sells + buys)
    own.refuse(other, "underlying", "is not the pair of the bought and sold currencies; correct it or clear it")
    lead = for_each(sells, _rank) - for_each(buys, _rank)
    comes_first = np.where(lead == 0, buys <= sells, lead > 0)  # currencies of one rank go by the alphabet
    buys_base = np.where((named != "") & ~other, named == buys + sells, comes_first)
    notional = np.abs(own.numbers("notional"))
    bought = np.where((bought == 0) & buys_base & own.blank("notional_ccy"), np.nan_to_num(notional), bought)
    for name, amounts in (("bought_amount", bought), ("sold_amount", sold)):
        own.refuse(amounts == 0, name, "is missing; give both amounts")
    bought, sold = (np.where(amounts > 0, amounts, np.nan) for amounts in (bought, sold))
    base, quote, side = np.where(buys_base, bought, sold), np.where(buys_base, sold, bought), 2.0 * buys_base - 1
    _refuse_contradictions(own, base, quote, side)
    cells = {name: "" for name in (*AMOUNT_COLUMNS, "buy_sell", "notional_ccy", "multiplier") if name in table}
    pair, whole = np.where(buys_base, buys + sells, sells + buys), np.isfinite(bought + sold)
    read = {"underlying": pair[whole], "notional": (side * base)[whole], "strike": (quote / base)[whole]}
    parts = [Rows(np.delete(np.arange(len(table)), rows), {}), Rows(rows[whole], cells | read)]
    # What follows from a missing amount is the same fault, and is reported once.
    for name, lacking in (("bought_amount", np.isnan(bought)), ("sold_amount", np.isnan(sold) & ~np.isnan(bought))):
        unknown = {"underlying": pair[lacking], "notional": FromColumn(name), "strike": FromColumn(name)}
        parts.append(Rows(rows[lacking], cells | unknown))
    return parts


def _currencies(table: Table, column: str, history: History) -> np.ndarray:
    conventions, (codes, texts) = history.layout.conventions, table.codes(column)
    names = np.array([text.upper() for text in texts], str)
    table.refuse(table.blank(column), column, "is missing; give both currencies")
    unknown = ~np.isin(names, list(conventions.currencies))
    table.refuse(unknown[codes], column, lambda row: conventions.unknown_currency(names[codes[row]]))
    return names[codes]


def _rank(currency: str) -> int:
    """A currency's place in the naming of pairs."""
    return BASE_ORDER.index(currency) if currency in BASE_ORDER else len(BASE_ORDER) + (currency == "JPY")


def _refuse_contradictions(table: Table, base: np.ndarray, quote: np.ndarray, side: np.ndarray) -> None:
    """Refuse a rate, notional or side that is given too, and says something else."""

    def is_off(given: np.ndarray, implied: np.ndarray) -> np.ndarray:
        return (given != 0) & (np.abs(given / implied - 1) > ROUNDING)

    remedy = "correct it or clear it"
    rate, strike = quote / base, table.numbers("strike")
    table.refuse(
        is_off(strike, rate) & is_off(strike, 1 / rate),
        "strike",
        lambda row: f"is not the rate of the two amounts, {rate[row]:.6g}; {remedy}",
    )
    units = np.abs(table.numbers("notional")) * np.nan_to_num(table.numbers("multiplier"), nan=1.0)
    table.refuse(is_off(units, base) & is_off(units, quote), "notional", f"is neither of the two amounts; {remedy}")
    opposite = table.choice("buy_sell", BUY_SELL, np.nan) == -side
    table.refuse(opposite, "buy_sell", f"refers to the base currency, and the amounts say the opposite; {remedy}")
