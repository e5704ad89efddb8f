"""Read a table of regulatory sensitivities, such as another system's, and find every problem in it at once."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.book import TOTAL, book_spellings
from risk.kernel.arrays import Array
from risk.market.conventions import METALS
from risk.problems import InputError, Problem
from risk.tables import ReadOptions, Table, read_table
from risk.tables.names import name_key
from scenarios.capital.rules import (
    BASIS_CURVES,
    COMMODITY,
    CURVATURE_DOWN,
    CURVATURE_UP,
    DELTA,
    FLAT_CURVES,
    FX,
    GIRR,
    INFLATION,
    MEASURES,
    RISK_CLASSES,
    VEGA,
    CapitalRules,
)
from scenarios.capital.standardised import FACTOR

REQUIRED = ("risk_class", "measure", "name", "amount")
KNOWN = ("book", *FACTOR, "amount", "currency")
CURRENCY_HEADERS = dict.fromkeys(("ccy", "amount_ccy", "amount_currency", "reporting_currency"), "currency")
FLAT_SPELLINGS = {name_key(curve): curve for curve in FLAT_CURVES} | {
    name_key(curve): BASIS_CURVES[0] for curve in ("basis", "xccy", "xccy basis", "cross currency basis")
}
ONLY_BOOK = "Unassigned"  # of a table that names no book


@dataclass(frozen=True, eq=False)
class SensitivityFile:
    """A table of sensitivities whose header has been checked."""

    table: Table

    @classmethod
    def open(cls, source: Path | str | pd.DataFrame, options: ReadOptions | None = None) -> "SensitivityFile":
        name = "the sensitivities" if isinstance(source, pd.DataFrame) else None
        table = read_table(source, options, expect=KNOWN, synonyms=CURRENCY_HEADERS, name=name)
        faults = [f"there is no column {column}; add it" for column in REQUIRED if column not in table]
        if faults or not len(table):
            faults = faults or ["holds no sensitivities; add rows under the header"]
            raise InputError([*table.problems, *(Problem(fault, table.name) for fault in faults)])
        return cls(table)

    @property
    def currency(self) -> str | None:
        """The currency that most rows state, if any does."""
        stated = self.table.text("currency").str.upper()
        return next(iter(stated[stated.str.fullmatch("[A-Z]{3}")].mode()), None)

    @property
    def notes(self) -> list[str]:
        unread = ", ".join(column for column in self.table.columns if column not in KNOWN)
        return [*self.table.notes, *[f"These columns were not read: {unread}"] * bool(unread)]

    def read(self, rules: CapitalRules) -> pd.DataFrame:
        """The rows as `Capital` takes them. Raises InputError with every bad row."""
        table = self.table
        risk_class, measure = _one_of(table, "risk_class", RISK_CLASSES), _one_of(table, "measure", MEASURES)
        amount, stated = table.numbers("amount"), table.text("currency").str.upper().to_numpy(object)
        table.refuse(np.isnan(amount), "amount", "is missing; fill it in, or delete the row")
        table.refuse(
            ~table.blank("currency") & (stated != rules.currency),
            "currency",
            lambda row: f"is {stated[row]}, and the reporting currency is {rules.currency}; convert every amount to it",
        )
        name = _names(table, risk_class, measure, rules)
        curve = _curves(table, risk_class, measure, rules)
        is_flat = (risk_class == GIRR) & np.isin(curve, FLAT_CURVES)
        columns = {
            "book": _books(table),
            "risk_class": risk_class,
            "measure": measure,
            "name": name,
            "bucket": _buckets(table, risk_class == COMMODITY, name, rules),
            "tenor": _tenors(table, np.where(is_flat, "", risk_class), measure, rules),
            "curve": curve,
            "underlying_tenor": _underlying_tenors(table, (risk_class == GIRR) & (measure == VEGA), rules),
            "amount": amount,
        }
        rows = pd.DataFrame(columns)
        _refuse_lone_sides(table, rows)
        table.raise_problems()
        return rows


def _one_of(table: Table, column: str, known: tuple[str, ...]) -> NDArray[Any]:
    chosen = table.choice(column, {word: word for word in known}, "")
    table.refuse(chosen == "", column, f"is missing; write one of {', '.join(known)}")
    return chosen


def _books(table: Table) -> pd.Series:
    books = table.text("book").map(book_spellings(table.codes("book")[1]))
    if books.isin(["", TOTAL]).all():
        return pd.Series(ONLY_BOOK, books.index)
    table.refuse((books == "").to_numpy(), "book", "is missing; fill it in")
    is_total = (books.str.partition("/")[0] == TOTAL).to_numpy()
    table.refuse(is_total, "book", f"{TOTAL} is the sum of the other books; delete the row, or name its own book")
    return books


def _names(table: Table, risk_class: NDArray[Any], measure: NDArray[Any], rules: CapitalRules) -> NDArray[Any]:
    typed = table.text("name").str.upper()
    codes = typed.str.replace(r"[\s/]", "", regex=True)
    is_pair = (risk_class == FX) & (measure == VEGA)
    is_currency = np.isin(risk_class, [FX, GIRR]) & (measure != "") & ~is_pair
    table.refuse((typed == "").to_numpy(), "name", "is missing; give the currency, pair or commodity")
    fits_pair = (codes.str.fullmatch("[A-Z]{6}") & (codes.str[:3] != codes.str[3:])).to_numpy()
    table.refuse(is_pair & ~fits_pair, "name", "FX vega is by currency pair; write one such as EURUSD")
    fits_currency = codes.str.fullmatch("[A-Z]{3}").to_numpy()
    table.refuse(is_currency & ~fits_currency, "name", "must be one currency, such as EUR; only FX vega is by pair")
    is_metal = (codes.str[:3].isin(METALS) | codes.str[3:].isin(METALS)).to_numpy()
    table.refuse((is_pair | is_currency) & is_metal, "name", "a metal is a commodity here; change its risk_class")
    names = np.select(
        [is_pair, is_currency],
        [codes.map(cache(rules.pair)), codes.map(rules.onshore)],
        typed.map(cache(rules.commodity)),
    )
    table.refuse(
        (risk_class == FX) & is_currency & (names == rules.onshore(rules.currency)),
        "name",
        f"{rules.currency} is the reporting currency, and has no FX risk; if the amounts are in another, "
        "name it with --currency",
    )
    return names


def _curves(table: Table, risk_class: NDArray[Any], measure: NDArray[Any], rules: CapitalRules) -> NDArray[Any]:
    """The curve or delivery place of each delta. Where it is blank, CNH and XAU stand apart from CNY and GOLD."""
    typed, names = table.text("curve").str.upper(), table.text("name").str.upper()
    is_alias = names.map(rules.onshore).map(cache(rules.commodity)) != names
    curves = typed.where((typed != "") | ~is_alias, names).to_numpy(object)
    flat = typed.map(cache(name_key)).map(FLAT_SPELLINGS).to_numpy(object)
    is_flat = (risk_class == GIRR) & pd.notna(flat)
    is_curvature = np.isin(measure, [CURVATURE_UP, CURVATURE_DOWN])
    table.refuse(is_flat & is_curvature, "curve", f"{INFLATION} and basis have no curvature; delete the row")
    table.refuse(is_flat & (measure == VEGA), "curve", f"vega of {INFLATION} or basis is out of scope; delete the row")
    return np.where((measure == DELTA) & (risk_class != FX), np.where(is_flat, flat, curves), "")


def _buckets(table: Table, is_commodity: NDArray[np.bool_], names: NDArray[Any], rules: CapitalRules) -> NDArray[Any]:
    typed = table.text("bucket").str.lower().str.replace(r"[.,]0+$", "", regex=True)
    buckets = np.where(
        is_commodity, np.where(table.blank("bucket"), pd.Series(names).map(cache(rules.bucket_of)), typed), ""
    )
    table.refuse(is_commodity & (buckets == ""), "bucket", f"is missing; write one of {rules.bucket_list}")
    is_known = np.isin(buckets, list(rules.buckets))
    table.refuse(is_commodity & ~is_known, "bucket", lambda row: rules.unknown_bucket(buckets[row]))
    first = pd.Series(buckets).where(is_known).groupby(names).transform("first").to_numpy()
    table.refuse(
        is_known & (buckets != first),
        "bucket",
        lambda row: f"an earlier row has {names[row]} in bucket {first[row]}; give a commodity one bucket",
    )
    return buckets


def _tenors(table: Table, risk_class: NDArray[Any], measure: NDArray[Any], rules: CapitalRules) -> Array:
    """Each row's tenor; NaN where its risk factor has none, so that rows which differ only there are netted."""
    tenors = np.full(len(table), np.nan)
    for its_class in RISK_CLASSES:
        for its_measure in (DELTA, VEGA):
            if grid := rules.tenors(its_class, its_measure):
                rows = np.flatnonzero((risk_class == its_class) & (measure == its_measure))
                tenors[rows] = _on_grid(table.take(rows), "tenor", grid, f"the tenors of {its_class} {its_measure}")
    return tenors


def _underlying_tenors(table: Table, is_rate_vega: NDArray[np.bool_], rules: CapitalRules) -> Array:
    tenors, rows = np.full(len(table), np.nan), np.flatnonzero(is_rate_vega)
    meaning = "the years that the underlying has left at the option's expiry"
    tenors[rows] = _on_grid(table.take(rows), "underlying_tenor", rules.tenors(GIRR, VEGA), meaning)
    return tenors


def _on_grid(table: Table, column: str, grid: list[float], meaning: str) -> Array:
    tenors, texts, listed = table.numbers(column), table.text(column), ", ".join(f"{tenor:g}" for tenor in grid)
    table.refuse(
        ~np.isin(tenors, grid),
        column,
        lambda row: (
            f"{f'{texts[row]} is not prescribed' if texts[row] else 'is missing'}; write one of {listed} "
            f"({meaning}), and share an amount between its neighbours"
        ),
    )
    return tenors


def _refuse_lone_sides(table: Table, rows: pd.DataFrame) -> None:
    """Refuse a curvature that has only its up or only its down side."""
    keys = [rows[column] for column in ("book", "risk_class", "name")]
    for side, other in ((CURVATURE_UP, CURVATURE_DOWN), (CURVATURE_DOWN, CURVATURE_UP)):
        has_other = (rows["measure"] == other).groupby(keys).transform("any")
        message = f"this book has {side} for the name, and no {other}; add that row, even if its amount is 0"
        table.refuse(((rows["measure"] == side) & ~has_other).to_numpy(), "measure", message)
