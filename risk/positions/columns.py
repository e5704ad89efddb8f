"""The columns that all positions share: ids, books, underlyings, amounts and dates."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.book import TOTAL, BookTree, book_spellings
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.contract_names import read_contract, split_underlying
from risk.market.dates import FIRST_DAY, LAST_DAY, Days
from risk.market.factor_wiring import underlying_of_factor
from risk.market.factors import factor
from risk.market.kinds import Kind
from risk.market.layout import Layout
from risk.market.units import unit_named
from risk.positions.mapping import PositionsSource, mapped, with_declared_tags
from risk.positions.units import unit_sizes
from risk.problems import InputError, Problem
from risk.products.assembly import of_products, product_columns, product_numbers
from risk.products.splitting import LEG, LEG_WEIGHT, TICKET_PRODUCT
from risk.tables import ReadOptions, Table, read_table
from risk.tables.names import name_key

REQUIRED = ("trade_id", "product", "underlying", "notional")
PREMIUM_COLUMNS = ("premium", "premium_ccy", "premium_date")
AMOUNT_COLUMNS = ("bought_ccy", "bought_amount", "sold_ccy", "sold_amount")
SHARED = (
    *(*REQUIRED, "book", "buy_sell", "notional_ccy", "multiplier", "unit", "price_unit", "status"),
    *("expiry", "delivery", "trade_date", "contract", "model", LEG, LEG_WEIGHT, TICKET_PRODUCT),
    *(*PREMIUM_COLUMNS, *AMOUNT_COLUMNS),
)
BUY_SELL = dict.fromkeys(("buy", "b", "long", "bought", "l"), 1.0) | dict.fromkeys(("sell", "s", "short", "sold"), -1.0)
# Only headers that can mean nothing else. A settlement date, say, might be the premium's.
SYNONYMS = {
    "currency pair": "underlying",
    "ccy pair": "underlying",
    "notional currency": "notional_ccy",
    **dict.fromkeys(("uom", "unit of measure"), "unit"),
    **dict.fromkeys(("strike unit", "price uom", "strike uom"), "price_unit"),
    "strike price": "strike",
    "put/call": "call_put",
    "expiry date": "expiry",
    "expiration date": "expiry",
    "delivery date": "delivery",
    "barrier level": "barrier",
    "premium amount": "premium",
    "premium currency": "premium_ccy",
    "bought currency": "bought_ccy",
    "sold currency": "sold_ccy",
    "far rate": "far_strike",
    **dict.fromkeys(("far date", "far value date"), "far_delivery"),
    **dict.fromkeys(("contract size", "lot size", "contract multiplier", "units per lot"), "multiplier"),
    **dict.fromkeys(("deal date", "dealt date", "transaction date", "trn date", "execution date"), "trade_date"),
    **dict.fromkeys(("side", "b/s", "long/short", "bought/sold"), "buy_sell"),
    **dict.fromkeys(("trade status", "deal status", "tran status", "transaction status"), "status"),
}
CURRENCY_SIGNS = {"$": "..D|MXN|BRL|CLP|COP|ARS", "€": "EUR", "£": "GBP", "¥": "JPY|CNY|CNH"}
NO_BOOK = "Unassigned"
ALL_SKIPPED = "holds no trades but those that positions.skip leaves out; check that setting"
LARGEST_NOTIONAL = 1e16


def open_positions(
    source: Path | pd.DataFrame,
    options: PositionsSource | None = None,
    name: str | None = None,
    *,
    tags: Sequence[str] = (),
    among_others: bool = False,
    day: datetime.date | None = None,
) -> Table:
    """Open a table of positions. `tags` names columns that change no trade, as `options.tags` does.

    A file `among_others` may be left with no row by `options.skip`. `day` is that of the positions, if it is known.
    """
    known, rename = [*SHARED, *product_columns()], options.columns if options else None
    tags = [*tags, *(options.tags if options else ())]
    table = read_table(source, options, expect=known, rename=rename, synonyms=_synonyms_but(tags), name=name)
    table, exported = with_declared_tags(table, tags, known), len(table)
    has_default = options is not None and name_key("accrued_date") in map(name_key, options.defaults)
    if day and "accrued" in table and not has_default:
        is_undated = ~table.blank("accrued") & table.blank("accrued_date")
        table = table.with_texts("accrued_date", np.where(is_undated, str(day), np.array(None)))
    table = mapped(table, options, known) if options else table
    required = REQUIRED[:2] if "sold_amount" in table else REQUIRED  # the amounts give the rest
    remedy = "add it, or map one of the file's headers to it under positions.columns in the config"
    problems = [
        Problem(f"there is no column {column}; {remedy}", table.name) for column in required if column not in table
    ]
    if not exported:
        problems.append(Problem("holds no trades; check that the export finished", table.name))
    elif not len(table) and not among_others:
        problems.append(Problem(ALL_SKIPPED, table.name))
    if problems:
        raise InputError([*table.problems, *problems])
    return table


def reopen_positions(frame: pd.DataFrame, options: ReadOptions | None = None, name: str | None = None) -> Table:
    """Open positions that already have our column names and codes, such as a stored day's. Tags stay tags."""
    return read_table(frame, options, expect=[*SHARED, *product_columns()], name=name)


def positions_frame(table: Table) -> pd.DataFrame:
    """The positions as `reopen_positions` takes them. Each row then reads as it did, whichever rows stand beside it."""
    return table.to_frame(respell={*SHARED, *product_columns()} - {LEG})  # a leg's name is matched as typed


def _synonyms_but(tags: Iterable[str]) -> Mapping[str, str]:
    declared = set(map(name_key, tags))
    return {theirs: ours for theirs, ours in SYNONYMS.items() if name_key(theirs) not in declared}


def tag_columns(table: Table) -> list[str]:
    ours = {*SHARED, *product_columns()}
    return [column for column in table.columns if column not in ours]


def misspelt_columns(table: Table) -> list[Problem]:
    """Problems for tags that are one letter away from a column that the file lacks, and so are probably typos."""
    absent = [column for column in (*SHARED, *product_columns()) if column not in table]
    return [
        Problem(
            f"looks like {near[0]}; name it so or, if it is a tag, list it under positions.tags",
            table.name,
            column=column,
        )
        for column in tag_columns(table)
        if column not in table.harmless
        and (near := get_close_matches(column.lower(), absent, 1, 0.87))
        and abs(len(near[0]) - len(column)) <= 1
    ]


@dataclass(frozen=True)
class SharedColumns:
    """The columns that all products share, with one entry per row. A refused cell is blank: -1, NaN, NaT or ""."""

    product: Indices
    kind: NDArray[np.str_]
    tree: BookTree
    leaf_of: Indices
    underlyings: list[str]  # cash stands under its pair with the reporting currency
    underlying_of: Indices
    contract: pd.Categorical  # for a sensitivity, its risk factor
    notional: Array  # signed, and times the multiplier and the leg's weight
    in_quote_currency: Mask
    expiry: Days
    delivery: Days
    trade_date: Days


def read_shared(
    table: Table, layout: Layout, books: Iterable[str] = (), *, signs_are_checked: bool = False
) -> SharedColumns:
    """Read and check the shared columns. `books` gives the spelling of the books that are known already."""
    product = product_numbers(table)
    kind = of_products(product, lambda product: product.kind, "")
    underlyings, underlying_of, contract = _underlyings(table, layout, kind)
    expiry, delivery, trade_date = (_dates(table, column) for column in ("expiry", "delivery", "trade_date"))
    # A refused ticket has not been split, and only its legs would have had dates.
    is_unsplit = table.refused & of_products(product, lambda product: product.split is not None, False)
    is_listed = ~contract.isin(["", "SPOT"]) & ~of_products(product, lambda product: product.is_average, False)
    table.refuse(
        (kind == "option") & np.isnat(expiry) & ~is_listed & ~is_unsplit,
        "expiry",
        "is missing; give the option's expiry date",
    )
    for column, days in (("expiry", expiry), ("delivery", delivery)):
        table.refuse((kind == "factor") & ~np.isnat(days), column, "a sensitivity has no date; clear the cell")
    undated = (kind == "forward") & np.isnat(expiry) & np.isnat(delivery) & (contract == "")
    table.refuse(undated & ~is_unsplit, "delivery", "is missing; give the delivery date, or a commodity's contract")
    table.refuse(
        delivery < expiry, "delivery", lambda row: f"{delivery[row]} is before the expiry; correct one of them"
    )
    last = np.where(np.isnat(expiry), delivery, expiry)
    table.refuse(trade_date > last, "trade_date", lambda row: f"is after the trade ends on {last[row]}; correct it")
    in_quote = _in_quote_currency(table, layout, underlyings, underlying_of, kind)
    notional = _notionals(table, signs_are_checked)
    sizes = unit_sizes(table, layout, underlyings, underlying_of, kind)
    table.refuse(in_quote & (sizes != 1), "notional_ccy", "makes the notional money, beside a `unit`; clear one")
    notional *= sizes
    return SharedColumns(
        product, kind, *book_numbers(table, books), underlyings, underlying_of, contract, notional, in_quote,
        expiry, delivery, trade_date,
    )  # fmt: skip


def book_numbers(table: Table, known: Iterable[str] = ()) -> tuple[BookTree, Indices]:
    """The tree of books, and each row's leaf in it."""
    codes, texts = table.codes("book")
    names = [text if text.replace("/", "").strip() else NO_BOOK for text in texts]
    paths = np.array(list(map(book_spellings(names, known).get, names)), object)
    reserved = np.array([path.split("/")[0] == TOTAL for path in paths], bool)
    table.refuse(reserved[codes], "book", f"{TOTAL} is the name of the total; give the book another name")
    paths[reserved] = NO_BOOK
    leaves, leaf_of = np.unique(paths, return_inverse=True)
    return BookTree(leaves.tolist()), leaf_of[codes]


def underlying_names(table: Table, layout: Layout, column: str = "underlying") -> NDArray[np.str_]:
    """Each row's pair or commodity as we spell it; "" if it is neither. Nothing is refused."""
    codes, texts = table.codes(column)
    read = (_underlying(text, False, layout) for text in texts)
    return np.array(["" if fault else name for name, _, fault in read], str)[codes]


def _underlyings(table: Table, layout: Layout, kind: NDArray[np.str_]) -> tuple[list[str], Indices, pd.Categorical]:
    codes, texts = table.codes("underlying")
    cases, case_of = np.unique(3 * codes + (kind == "cash") + 2 * (kind == "factor"), return_inverse=True)
    read = [
        _risk_factor(texts[case // 3], layout)
        if case % 3 == 2
        else _underlying(texts[case // 3], case % 3 == 1, layout)
        for case in cases
    ]
    faults = np.array([fault for _, _, fault in read], object)
    table.refuse((faults != "")[case_of] & (kind != ""), "underlying", lambda row: faults[case_of[row]])
    underlyings = sorted({name for name, _, fault in read if not fault})
    underlying_of = np.array([-1 if fault else underlyings.index(name) for name, _, fault in read])[case_of]

    def contract_of(case: int, typed: str) -> tuple[str, str]:
        name, in_name, fault = read[case]
        if cases[case] % 3 == 2:
            return in_name, "a sensitivity has no contract; name it in the risk factor" * bool(typed)
        return ("", "") if fault or layout.conventions.is_pair(name) else read_contract(name, in_name, typed, layout)

    typed_codes, typed = table.codes("contract")
    pair_of, pairs = pd.factorize(case_of * len(typed) + typed_codes)
    found = np.array([contract_of(pair // len(typed), typed[pair % len(typed)]) for pair in pairs], object)
    unreadable = (found[:, 1] != "")[pair_of]
    table.refuse(unreadable, "contract", lambda row: found[pair_of[row], 1])
    spelled, numbers = np.unique(["", *found[:, 0]], return_inverse=True)
    return (
        underlyings,
        np.where(unreadable, -1, underlying_of),
        pd.Categorical.from_codes(numbers[1:][pair_of], spelled),
    )


def _risk_factor(text: str, layout: Layout) -> tuple[str, str, str]:
    """The underlying that a risk factor belongs to, the factor's name, and what is wrong."""
    try:
        quoted = factor(text)
    except ValueError as error:
        return "", "", str(error) if text else "is missing; write a risk factor such as IR.USD.5Y"
    for unknown in (code for code in quoted.currencies if code not in layout.conventions.currencies):
        return "", "", layout.conventions.unknown_currency(unknown)
    return underlying_of_factor(quoted, layout), str(quoted), ""


def _underlying(text: str, is_cash: bool, layout: Layout) -> tuple[str, str, str]:
    """The underlying's name, the contract within the text, and what is wrong."""
    conventions, typed = layout.conventions, normalize("NFKC", text).upper()
    typed = Kind.COMMODITY.without_prefix(Kind.FX_SPOT.without_prefix(typed))
    letters = re.sub(r"[\s/_.:-]", "", typed)
    if not typed:
        return "", "", "is missing; write a pair such as EURUSD, a commodity, or for cash a currency"
    if is_cash:
        if letters in conventions.currencies:
            return letters + layout.currency, "", ""
        return (
            "",
            "",
            conventions.unknown_currency(text) if len(letters) == 3 else "cash needs one currency, such as EUR",
        )
    if conventions.is_pair(letters):
        return letters, "", "" if letters[:3] != letters[3:] else "names one currency twice; correct the pair"
    if (found := split_underlying(typed, layout))[0]:
        return *found, ""
    name = typed.partition(".")[0]
    if near := get_close_matches(name, layout.subjects(Kind.COMMODITY), 1):
        return "", "", f"the market has no CMD.{name}; did you mean {near[0]}? If not, add its prices"
    unknown = [half for half in (letters[:3], letters[3:]) if half not in conventions.currencies]
    if len(letters) == 6 and len(unknown) == 1:
        return "", "", f"the market has no CMD.{name}, and {conventions.unknown_currency(unknown[0])}"
    remedy = "correct it or add its prices"
    return "", "", f"{text} is no pair of known currencies, and the market has no CMD.{name}; {remedy}"


def _notionals(table: Table, signs_are_checked: bool) -> Array:
    notional, side = table.numbers("notional"), table.choice("buy_sell", BUY_SELL, np.nan)
    table.refuse(np.isnan(notional), "notional", "is missing; fill it in")
    multiplier = table.numbers("multiplier")
    table.refuse(multiplier <= 0, "multiplier", "must be above zero; give the units in one lot, or clear the cell")
    notional *= np.where(multiplier > 0, multiplier, 1.0)
    table.refuse(np.abs(notional) > LARGEST_NOTIONAL, "notional", f"is over {LARGEST_NOTIONAL:g}; check it")
    # Where every sale is negative, the sign only repeats the side. Otherwise it might be meant to reverse it.
    unsigned_sales = not signs_are_checked and ((side < 0) & (notional > 0)).any()
    table.refuse(
        (notional < 0) & ((side > 0) | (side < 0) & unsigned_sales),
        "notional",
        "is negative beside a buy_sell, so the direction is unclear; drop the sign or clear buy_sell",
    )
    signed = np.where(np.isnan(side), notional, side * np.abs(notional))
    return signed * np.nan_to_num(table.numbers(LEG_WEIGHT), nan=1.0) if LEG_WEIGHT in table else signed


def _in_quote_currency(table: Table, layout: Layout, names: list[str], name_of: Indices, kind: Any) -> Mask:
    """Which notionals are in the quote currency. A currency that is no part of the underlying is refused."""
    codes, texts = table.codes("notional_ccy")
    given = np.array([text.upper() for text in texts], dtype=str)[codes]
    notionals = table.text("notional")
    has_sign = notionals.str.contains(f"[{''.join(CURRENCY_SIGNS)}]").any()
    if not any(texts) and not has_sign:
        return np.zeros(len(table), bool)
    base = np.array([name[:3] if layout.conventions.is_pair(name) else name for name in names] + [""])[name_of]
    quote = np.array([*map(layout.conventions.quote_currency, names), ""])[name_of]
    base = np.where(kind == "factor", layout.currency, base)
    in_quote = (given == quote) & (given != base) & (kind != "cash") & (kind != "factor")
    is_unit = np.array([bool(unit_named(text)) for text in texts])[codes]
    foreign = ~table.blank("notional_ccy") & (given != base) & ~in_quote & ~is_unit & (name_of >= 0)
    table.refuse(foreign, "notional_ccy", lambda row: f"{given[row]} is not part of this underlying; write {base[row]}")
    currency = pd.Series(np.where(in_quote, quote, base), dtype="str")
    for sign, currencies in CURRENCY_SIGNS.items() if has_sign else ():
        table.refuse(
            (notionals.str.contains(sign, regex=False) & ~currency.str.fullmatch(currencies)).to_numpy()
            & (name_of >= 0),
            "notional",
            lambda row: f"{notionals[row]} would be read as {currency[row]}; drop the sign, or set notional_ccy",
        )
    return in_quote


def _dates(table: Table, column: str) -> Days:
    days = table.dates(column)
    outside = (days < FIRST_DAY) | (days > LAST_DAY - 30)
    table.refuse(outside, column, lambda row: f"{days[row]} is not between 1970 and 2099; check the year")
    return np.where(outside, np.datetime64("NaT", "D"), days)
