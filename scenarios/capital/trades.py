"""What a book's trades bring to capital: their sensitivities and their residual risk."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from risk.book import Book
from risk.kernel.arrays import Array, Mask
from risk.market.conventions import METALS
from risk.market.factors import factor
from risk.market.market import Market
from risk.problems import InputError
from risk.products import has_trait, registry
from risk.products.assembly import product_columns
from risk.products.residual_risk import (
    gross_notionals,
    is_presumed,
    may_have_fixings,
    residual_risk_of,
    still_exotic,
)
from risk.products.splitting import LEG
from risk.tables import Table
from risk.valuation.revaluation import todays_slices
from scenarios.capital.residual import COLUMNS, add_on_by_trade
from scenarios.capital.rules import CapitalRules
from scenarios.capital.sensitivities import trade_sensitivities
from scenarios.capital.standardised import Capital

MOST_NAMED = 6


@dataclass(frozen=True, eq=False)
class Holdings:
    """A book's inputs to capital, as tables by ticket. `tickets` lists them all, even those without risk."""

    tickets: pd.DataFrame
    sensitivities: pd.DataFrame
    residual: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, book: Book, table: Table, market: Market, rules: CapitalRules) -> "Holdings":
        """`table` is the one that the book was read from, with a row for each leg."""
        sensitivities, unmoved = trade_sensitivities(book, market, rules)
        residual, notes = _residual_risk(book, table.take(book.table_rows), market, rules)
        tickets = book.ticket_rows[["trade_id", "book", "product", "underlying", "status"]].astype("str")
        notes += _coverage_notes(book, market, unmoved)
        return cls(tickets, sensitivities, residual, notes)

    def capital(self, rules: CapitalRules, books: Iterable[str] = ()) -> Capital:
        return Capital.of(self.sensitivities, rules, self.residual, [*books, *self.tickets["book"].unique()])

    @property
    def ids_with_risk(self) -> pd.Index:
        """The tickets that have not expired, settled, been cancelled or been knocked out."""
        ids = [table["trade_id"].drop_duplicates().astype("str") for table in (self.sensitivities, self.residual)]
        return pd.Index(pd.concat(ids)).unique()

    def only(self, trade_ids: pd.Index) -> "Holdings":
        tables = self.tickets, self.sensitivities, self.residual
        tickets, sensitivities, residual = (table[table["trade_id"].isin(trade_ids)] for table in tables)
        return Holdings(tickets, sensitivities, residual)

    def trade_table(self, capital: Capital) -> pd.DataFrame:
        """The table `capital_trades`: each ticket's part of the firm's `capital`, the largest first."""
        ids = self.tickets["trade_id"]

        def summed(amounts: np.ndarray, owners: pd.Series) -> np.ndarray:
            return pd.Series(amounts).groupby(owners.array).sum().reindex(ids, fill_value=0.0).to_numpy()

        of_sensitivities = summed(capital.contributions(), self.sensitivities["trade_id"])
        add_on = summed(add_on_by_trade(self.residual), self.residual["trade_id"])
        table = self.tickets.assign(
            sensitivities=of_sensitivities, add_on=add_on, contribution=of_sensitivities + add_on
        )
        return table.sort_values("contribution", key=abs, ascending=False, kind="stable", ignore_index=True)


def listed_trades(table: Table, rules: CapitalRules) -> Mask:
    """The trades that the config's tag marks as listed or clearable."""
    if (tag := rules.settings.listed_tag) is None or tag not in table:
        return np.zeros(len(table), bool)
    known = len(table.problems)
    flags = table.flags(tag)
    if table.problems[known:]:
        raise InputError(table.problems[known:])
    return flags == 1


def _residual_risk(book: Book, table: Table, market: Market, rules: CapitalRules) -> tuple[pd.DataFrame, list[str]]:
    """A row for each leg that is charged the residual risk add-on, and notes for the report."""
    trades, settings, products = book.trades, rules.settings, registry()
    early = settings.americans_have_residual_risk
    kinds = {name: residual_risk_of(product, early_exercise=early) for name, product in products.items()}
    kind = trades["product"].map(kinds).to_numpy(object)
    bears_risk = (book.slice_of >= 0) & still_exotic(trades) & (kind != "none")
    is_exempt = bears_risk & listed_trades(table, rules) & ((kind == "other") | rules.choices["exempts_listed_exotics"])
    rows = np.flatnonzero(bears_risk & ~is_exempt)
    own, slices, (linear, today) = trades.iloc[rows], book.slice_of[rows], todays_slices(book, market)
    notional = gross_notionals(own, today.spot[slices]) * np.exp(linear.log_fx[slices])
    weight = pd.Series(kind[rows]).map(rules.parameters.residual_weights).to_numpy(float)
    side = np.where(own["quantity"] < 0, -1.0, 1.0)
    residual = own[["trade_id", "book"]].assign(
        product=own.get("ticket_product", own["product"]),
        gross_notional=notional,
        weight=weight,
        add_on=weight * notional,
        terms=_terms(own, table.take(rows), side, match=settings.back_to_back),
        side=side,
    )
    presumed = [name for name in own["product"].unique() if is_presumed(products[name])]
    notes = [f"{name} does not state its residual_risk, so it is charged the add-on of 0.1%" for name in presumed]
    if is_exempt.any():
        notes.append(f"Free of the add-on, as listed or clearable: {some(trades['trade_id'][is_exempt].unique())}")
    if settings.listed_tag and settings.listed_tag not in table:
        notes.append(f"{table.name} has no column {settings.listed_tag}, so no trade in it counts as listed")
    return residual[notional > 0].astype(COLUMNS).reset_index(drop=True), notes


def _terms(trades: pd.DataFrame, table: Table, side: Array, *, match: bool) -> np.ndarray:
    """A hash that two legs share only if their tickets differ in nothing but their side. Without `match`, none do."""
    terms = trades[["product", "underlying", "contract", "status", "expiry", "delivery"]].reset_index(drop=True)
    terms["start"] = trades["trade_date"].where(may_have_fixings(trades)).to_numpy()
    terms = terms.astype("str").assign(size=trades["quantity"].abs().to_numpy())
    for column in sorted({*product_columns(), "notional_ccy"} - {"accrued_date"}):  # that dates a row, and is no term
        codes, texts = table.codes(column)
        spelt = pd.Series(texts, dtype="str").str.lower()
        numbers = pd.to_numeric(spelt, errors="coerce").astype(float)  # so that 1.2 is 1.20
        hashes = hash_pandas_object(numbers.astype("str").fillna(spelt), index=False)
        terms[f"typed {column}"] = hashes.to_numpy()[codes]
    if not match:
        terms["id"] = (table.text("trade_id") + "\n" + table.text(LEG)).array
    ticket_of, ids = pd.factorize(trades["trade_id"])
    terms["side"] = side * pd.Series(side).groupby(ticket_of).transform("first")
    legs, tickets = hash_pandas_object(terms, index=False).to_numpy(), np.zeros(len(ids), np.uint64)
    np.add.at(tickets, ticket_of, legs)
    return hash_pandas_object(pd.DataFrame({"leg": legs, "ticket": tickets[ticket_of]}), index=False).to_numpy()


def _coverage_notes(book: Book, market: Market, unmoved: list[str]) -> list[str]:
    conventions = market.layout.conventions
    leases = [name for name in unmoved if factor(name).is_curve_pillar and METALS & {*factor(name).currencies}]
    subjects = {factor(name).subject for name in book.factors if factor(name).is_vol}
    imported = book.trades["trade_id"][has_trait(book.trades["product"], "is_imported") & (book.slice_of >= 0)]
    named = {
        "Imported sensitivities count in delta and vega, and bring no curvature or add-on": list(imported.unique()),
        "A metal's lease rates are part of its forward price, and have no charge of their own": leases,
        "No regulatory risk factor moves these, so they have no charge": [n for n in unmoved if n not in leases],
        "Vega is taken on normal vols, which is near the prescribed lognormal vega but not equal to it": sorted(
            filter(conventions.has_normal_vols, subjects)
        ),
    }
    return [f"{words}: {some(names)}" for words, names in named.items() if names]


def some(names: Iterable[str]) -> str:
    """The first few names, and a count of the rest."""
    listed = list(names)
    return ", ".join(listed[:MOST_NAMED]) + f" and {len(listed) - MOST_NAMED:,} more" * (len(listed) > MOST_NAMED)
