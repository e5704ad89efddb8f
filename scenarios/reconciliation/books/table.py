"""Reconcile the figures that a vendor gives by book: VaR, ES and P&L vectors (these also by trade)."""

import numpy as np
import pandas as pd

from risk import progress
from risk.book import Book
from risk.greeks.units import Marks
from risk.market.history import History
from risk.problems import InputError, Problem
from risk.tables.names import quoted, suggestion
from risk.valuation.revaluation import standard_errors
from scenarios.reconciliation.books.cases import FigureCase, VectorCase
from scenarios.reconciliation.books.recipes import MethodChoice, PnlVectors, method_choices
from scenarios.reconciliation.profile import VendorProfile
from scenarios.reconciliation.trades.table import Reconciled
from scenarios.var.settings import METHODS, PARAMETRIC, VarSettings
from scenarios.var.tables import headline


def reconcile_books(
    book: Book, history: History, settings: VarSettings, figures: pd.DataFrame, profile: VendorProfile, file: str
) -> Reconciled:
    """Reconcile a vendor's figures by book, as `Vendor.by_book` gives them.

    Where the vendor names no method, confidence or horizon, those of our headline figure are taken.
    """
    offered = {choice.key: choice for choice in method_choices(settings.window)}
    _check(figures, book, profile, offered, file)
    figures = figures.assign(
        method=figures["method"].replace("", settings.methods[0]),
        horizon=figures["horizon"].fillna(settings.horizon[0]).astype(int),
        confidence=figures["confidence"].fillna(figures["measure"].map(headline(settings))),
    )
    variance = (standard_errors(book, history.today) * np.nan_to_num(Marks.of(book, history.today).fx_rate)) ** 2
    listed = book.trades["trade_id"].isin(figures["trade_id"]).to_numpy()
    part = book.take(listed)
    ids = book.ticket_rows["trade_id"][book.tickets.any(listed)]
    in_books = book.tree.roll_up(np.bincount(book.leaf_of, variance, len(book.tree.leaves)))
    groupings = {
        False: ("book", book.tree.nodes, PnlVectors(book, history, settings), in_books),
        True: ("trade_id", ids, PnlVectors(book, history, settings, listed), part.tickets.sum(variance[listed])),
    }
    tables, systematic = [], []
    kinds = [figures["method"], figures["horizon"], figures["measure"] == "pnl", figures["trade_id"] != ""]
    with progress.task("Reconciling VaR and P&L vectors"):
        for (_, _, is_vector, by_trade), rows in figures.groupby(kinds, sort=False):
            column, names, vectors, variances = groupings[bool(by_trade)]
            rows = rows.assign(group=pd.Index(names).get_indexer(rows[column]))
            tables.append(rows[rows["group"] < 0].assign(status="missing_ours"))
            if len(known := rows[rows["group"] >= 0]):
                case = (VectorCase if is_vector else FigureCase)(vectors, known, profile, np.sqrt(variances), offered)
                tables.append(case.table())
                systematic += case.systematic
    return Reconciled(pd.concat(tables, ignore_index=True).drop(columns=["group", "rounding"]), systematic, [])


def _check(
    figures: pd.DataFrame, book: Book, profile: VendorProfile, offered: dict[str, MethodChoice], file: str
) -> None:
    problems = [
        Problem(f"var_conventions: {key!r} is not known for {measure}; {suggestion(key, offered)}", "the profile")
        for measure, keys in profile.var_conventions.items()
        for key in keys
        if key not in offered or measure not in offered[key].measures
    ]
    problems += [
        Problem(f"{quoted(method)} is not one of our methods; {suggestion(method, METHODS)}", file, column="method")
        for method in figures["method"].unique()
        if method not in ("", *METHODS)
    ]
    if (figures["method"].isin(PARAMETRIC) & (figures["measure"] == "pnl")).any():
        problems.append(Problem("a parametric method has no P&L vector; leave those rows out", file, column="method"))
    by_trade = figures["trade_id"] != ""
    if not (
        figures["trade_id"].isin(book.trades["trade_id"]) | ~by_trade & figures["book"].isin(book.tree.nodes)
    ).any():
        column, ours = ("trade_id", book.trades["trade_id"]) if by_trade.all() else ("book", book.tree.nodes)
        theirs, ours = (", ".join(map(quoted, names[:3])) for names in (figures[column].unique(), ours))
        remedy = "check the file" if by_trade.all() else "map its names to ours under `books` in a profile"
        message = f"has no {column.replace('_', ' ')} in common with the positions: it has {theirs}, and we have {ours}"
        problems.append(Problem(f"{message}; {remedy}", file, column=column))
    if problems:
        raise InputError(problems)
