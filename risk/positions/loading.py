"""Read positions against a day's market, finding every problem at once."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from risk.book import Book
from risk.market.checks import implausible_quotes
from risk.market.history import History
from risk.market.kinds import Kind
from risk.positions.binding import Binding
from risk.positions.columns import SharedColumns, misspelt_columns, open_positions, read_shared, tag_columns
from risk.positions.exercises import exercises_booked_twice
from risk.positions.legs import split_into_legs
from risk.positions.status import WITHOUT_RISK, read_status, refuse_early_ends
from risk.positions.unread import refuse_unread
from risk.pricing.slices import Slice
from risk.problems import InputError, Problem
from risk.products import registry
from risk.products.assembly import MODEL_SPELLINGS, Assembly, model_names, of_products
from risk.products.contract import CALL_PUT, Dated
from risk.products.expiry import SETTLING
from risk.products.settings import PricingSettings
from risk.products.splitting import LEG, LEG_WEIGHT, TICKET_PRODUCT
from risk.statuses import KNOCKED_OUT
from risk.tables import Table
from risk.tables.names import name_key
from risk.tickets import Tickets, is_fixing_leg
from risk.valuation.revaluation import prepared, todays_slices

# A tag under one of these names would be taken for our figure, so it gets the prefix tag_.
RESERVED = (
    *("status", "reason", "local_ccy", "quantity", "row", "legs", "complete", "as_of"),
    *("pv", "pv_local", "pv_flat", "std_error"),
    *("spot", "forward", "fx_rate", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "vanna", "volga", "charm"),
)


@dataclass(frozen=True, eq=False)
class LoadedBook:
    """`trade_problems` stop only some trades, which `book` keeps with their reason; `problems` stop everything.

    `table` has a row for each trade of `book`, and so for each leg. `booked` is the table as it was given.
    """

    book: Book
    table: Table
    booked: Table
    problems: list[Problem]
    trade_problems: list[Problem]
    warnings: list[str]
    findings: list[str]
    tags: list[str]


def load_book(source: Path | str | pd.DataFrame, history: History, settings: PricingSettings | None = None) -> Book:
    """A book that is ready for `revalue`, or an InputError with every problem of the trades and their market."""
    loaded = read_book(open_positions(source if isinstance(source, pd.DataFrame) else Path(source)), history, settings)
    if problems := [*history.quotes.problems, *loaded.problems, *loaded.trade_problems]:
        raise InputError(problems)
    return prepared(loaded.book, history.today)


def read_book(
    table: Table,
    history: History,
    settings: PricingSettings | None = None,
    *,
    books: Iterable[str] = (),
    vetted: bool = False,
    joined: bool = False,
) -> LoadedBook:
    """Nothing is priced: pass the book through `prepared` before valuing it.

    Books are spelt as in `books`. Positions that a run has `vetted` before are not refused for what they leave unread.
    Nor are those `joined` from files that were each checked on their own.
    """
    given, (table, ticket_of) = table, split_into_legs(table, history, vetted=vetted)
    is_checked = vetted or joined  # so it may hold rows of several files, each with its own habits
    shared = read_shared(table, history.layout, books, signs_are_checked=is_checked)
    booked = read_status(table, refuse_unknown=not vetted)
    without_risk = np.isin(booked, WITHOUT_RISK)
    binding = Binding(table, shared, history, without_risk, booked == "exercised", extends_curves=vetted)
    if not is_checked:
        refuse_unread(binding)
    count, grid = len(table), binding.grid
    quantity = _quantities(table, shared, binding.live)
    edges = np.full(count, -np.inf), np.full(count, np.inf)
    book = Book(grid, shared.tree, [], binding.slice_of, shared.leaf_of, quantity, *edges, pd.DataFrame())
    problems = [*misspelt_columns(table), *implausible_quotes(history, book.factors)]
    try:
        today = todays_slices(book, history.today)[1]
    except InputError as error:
        problems = problems or error.problems
        today = Slice(*np.full((len(Slice._fields), len(grid)), np.nan))
    accepted = [one.trade for one in history.settings.accept if one.trade]
    assembly = Assembly(
        book=book,
        today=today,
        table=table,
        settings=settings or PricingSettings(),
        models=table.choice("model", MODEL_SPELLINGS, ""),
        status=np.full(count, "expired", dtype=object),
        accepted=table.text("trade_id").isin(accepted).to_numpy() if accepted else np.zeros(count, bool),
    )
    assembly.status[without_risk] = booked[without_risk]
    underlyings = np.array(shared.underlyings, dtype=str)
    contracts = np.array([Kind.COMMODITY.without_prefix(name) for name in binding.price_factors], dtype=str)
    for (number, product), has_expired in itertools.product(enumerate(registry().values()), (False, True)):
        if len(rows := np.flatnonzero(binding.live & (shared.product == number) & (binding.settling == has_expired))):
            underlying, contract = underlyings[shared.underlying_of[rows]], binding.price_factor_of[rows]
            dated = Dated(
                history=history,
                underlying=underlying,
                closes=np.where(contract > 0, contracts[contract], underlying),
                expiry=binding.expiry[rows],
                delivery=binding.delivery[rows],
                trade_date=shared.trade_date[rows],
                in_quote_currency=shared.in_quote_currency[rows],
                slices=binding.slice_of[rows],
                risk_factor=np.asarray(shared.contract[rows], str) if product.is_imported else None,
                is_bound=binding.slice_of[rows] >= 0,
                has_stopped_trading=binding.has_stopped_trading[rows],
                exercised=booked[rows] == "exercised",
                has_expired=has_expired,
            )
            assembly.add(product, rows, dated)
    if not vetted:
        runs_on = binding.live & ~binding.settling & (binding.end > binding.as_of)
        # An accumulator that has knocked out stays live for its guaranteed fixings.
        has_ended = pd.Series(assembly.extra.get("ended_on", [])).reindex(range(len(table))).notna().to_numpy()
        refuse_early_ends(
            table, booked, np.where(has_ended & (booked == KNOCKED_OUT), booked, assembly.status), runs_on
        )
    details = _details(table, shared, binding)
    refused = faulty = table.refused | binding.is_lacking
    if ticket_of is not None:  # no ticket is valued in part
        refused = Tickets(ticket_of).any(faulty)[ticket_of]
    assembly.status[refused] = "refused"
    book = assembly.finished(refused)
    models = model_names(book)
    reasons = pd.Series("", details.index, dtype="str")
    if faulty.any():
        reasons[faulty] = [
            " | ".join(filter(None, both))
            for both in zip(table.reasons()[faulty], binding.lacking[faulty], strict=True)
        ]
    details = details.assign(
        quantity=book.quantity, status=pd.Categorical(assembly.status), model=models, reason=reasons, **assembly.extra
    )
    if ticket_of is not None:
        details = details.assign(
            leg=table.text(LEG),
            leg_weight=np.nan_to_num(table.numbers(LEG_WEIGHT), nan=1.0),
            ticket_product=_ticket_products(table, details["product"].array),
        )
    kept = [name for name in table.columns if name == "status" or name in tag_columns(table)]
    tags = {f"tag_{name}" if name in (*RESERVED, *details) else name: table.text(name) for name in kept}
    placed = sorted((problem for problem in table.problems if problem.row), key=lambda problem: problem.row or 0)
    book = replace(book, details=details.assign(**tags), ticket_of=ticket_of)
    return LoadedBook(
        book=book,
        table=table,
        booked=given,
        problems=[*(problem for problem in table.problems if not problem.row), *problems, *assembly.bad_ticks],
        trade_problems=[*binding.problems, *placed],
        warnings=[*table.notes, *_tag_warnings(table), *_status_warnings(book, history.as_of)],
        findings=[*assembly.findings, *exercises_booked_twice(details)],
        tags=list(tags),
    )


def _quantities(table: Table, shared: SharedColumns, live: np.ndarray) -> np.ndarray:
    converted = np.flatnonzero(
        shared.in_quote_currency & of_products(shared.product, lambda p: p.converts_notional, False) & live
    )
    quantity, strike = shared.notional.copy(), table.take(converted).numbers("strike")
    table.take(converted).refuse(
        ~(strike > 0), "strike", "must be above zero to convert a notional in the quote currency"
    )
    quantity[converted] /= np.where(strike > 0, strike, np.nan)
    return quantity


def _details(table: Table, shared: SharedColumns, binding: Binding) -> pd.DataFrame:
    def labelled(names: list[str], numbers: np.ndarray) -> pd.Categorical:
        distinct, renumbered = np.unique([*names, ""], return_inverse=True)
        return pd.Categorical.from_codes(renumbered[numbers], distinct)

    names, conventions = shared.underlyings, binding.layout.conventions
    currencies = [name[:3] for name in names]
    with_cash = np.where((shared.kind == "cash") & (shared.underlying_of >= 0), len(names), 0) + shared.underlying_of
    factors, quotes = (
        [name * ("." in name) for name in shared.contract.categories],
        [*map(conventions.quote_currency, names), *currencies],
    )
    is_factor = (shared.kind == "factor") & (shared.underlying_of >= 0)
    named_as = np.where(is_factor, 2 * len(names) + shared.contract.codes.astype(np.intp), with_cash)
    is_option = np.flatnonzero(shared.kind == "option")
    signs = np.full(len(table), 2)
    signs[is_option] = table.take(is_option).choice(
        "call_put", {text: int(sign < 0) for text, sign in CALL_PUT.items()}, 2
    )
    return pd.DataFrame(
        {
            "trade_id": table.text("trade_id"),
            "book": pd.Categorical.from_codes(shared.leaf_of, shared.tree.leaves),
            "product": labelled(list(registry()), shared.product),
            "underlying": labelled([*names, *currencies, *factors], named_as),
            "contract": labelled(binding.price_factors, binding.price_factor_of),
            "notional": shared.notional,
            "strike": table.numbers("strike"),
            "call_put": pd.Categorical.from_codes(signs, ["call", "put", ""]),
            "trade_date": shared.trade_date,
            "expiry": binding.expiry,
            "delivery": binding.delivery,
            "local_ccy": labelled(quotes, with_cash),
            "row": table.rows,
        }
    )


def _ticket_products(table: Table, own: pd.Categorical) -> pd.Categorical:
    """The product that each leg was booked as."""
    codes, texts = table.codes(TICKET_PRODUCT)
    ours = {name_key(name): name for name in registry()}
    texts = np.array([ours.get(name_key(text), text) for text in texts], object)
    names = own.categories.union(texts).unique()
    return pd.Categorical.from_codes(
        np.where((texts == "")[codes], names.get_indexer(own.categories)[own.codes], names.get_indexer(texts)[codes]),
        names,
    )


def _tag_warnings(table: Table) -> list[str]:
    tags = tag_columns(table)
    return [f"These columns were taken as tags, and change no trade: {', '.join(tags)}"] if tags else []


def _status_warnings(book: Book, as_of: np.datetime64) -> list[str]:
    status, tickets = book.trades["status"], book.tickets

    def some_leg(has: pd.Series) -> np.ndarray:
        return tickets.any(has.to_numpy())

    is_settling = status == SETTLING
    if "open_fixings" in book.trades and "leg" in book.trades:
        is_settling &= ~is_fixing_leg(book.trades["leg"])
    counts = {
        "have expired or settled, and are valued at zero": ~some_leg(status != "expired"),
        "are cancelled or terminated, and are valued at zero": ~some_leg(~status.isin(WITHOUT_RISK)),
        "are expired options, valued as the forward or cash that they have yet to settle": some_leg(is_settling),
        "have a trade_date after the as-of date, and are valued all the same": some_leg(
            book.trades["trade_date"] > as_of
        ),
    }
    return [f"{which.sum():,} of the trades {text}" for text, which in counts.items() if which.any()]
