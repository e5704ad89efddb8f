"""The tables of values, Greeks, FX exposures, delta conventions and spot-vol ladders."""

import numpy as np
import pandas as pd

from risk.book import Book
from risk.greeks.tickets import TicketSums
from risk.greeks.trades import TradeRisk
from risk.greeks.units import GREEKS
from risk.kernel import threads
from risk.kernel.arrays import Array, Indices
from risk.market.kinds import Kind
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.products import has_trait
from risk.valuation.revaluation import revalue

LADDER_SPOTS = np.array([-0.10, -0.05, -0.02, -0.01, 0.0, 0.01, 0.02, 0.05, 0.10])
LADDER_VOLS = np.array([-0.25, 0.0, 0.25, 0.50])
LEADING_COLUMNS = ("trade_id", "book", "product", "underlying", "status", "model")


def valuations(risk: TradeRisk, market: Market) -> pd.DataFrame:
    """The table `valuations`.

    Every ticket that was read. A refused one has its reason and no figures; an expired one is worth zero.
    """
    return by_ticket(leg_valuations(risk, market), risk.book)


def by_ticket(legs: pd.DataFrame, book: Book) -> pd.DataFrame:
    """Add up `leg_valuations`. A ticket has its local value in the currency of its leading leg."""
    if book.ticket_of is None:
        return legs
    sums, tickets, described = TicketSums(book), book.tickets, book.ticket_rows
    names = [name for name in legs if name not in book.trades]
    figures = {name: sums.of(name, legs[name].to_numpy()) for name in names}
    figures |= {name: legs[name].to_numpy()[sums.lead] for name in ("spot", "forward", "fx_rate")}
    is_priced = book.slice_of >= 0
    figures["spot"][sums.is_mixed] = np.nan
    figures["forward"][tickets.differ(legs["forward"], sums.lead, is_priced & ~book.is_cash)] = np.nan
    figures["pv_local"], lead = sums.in_local_currency(
        *(legs[name].to_numpy() for name in ("pv", "pv_local", "fx_rate"))
    )
    described = described.assign(local_ccy=legs["local_ccy"].array.take(lead))
    return pd.DataFrame({**described[list(LEADING_COLUMNS)], **figures, **described}, copy=False)


def legs_table(legs: pd.DataFrame, book: Book) -> pd.DataFrame:
    """The table `legs`: the rows of `leg_valuations` for the tickets that have several."""
    table = legs[book.tickets.leg_count[book.tickets.of_leg] > 1].reset_index(drop=True)
    table.insert(1, "leg", table.pop("leg"))
    return table


def leg_valuations(risk: TradeRisk, market: Market) -> pd.DataFrame:
    """The value and Greeks of each leg, with its terms."""
    book, trades, marks = risk.book, risk.book.trades, risk.marks
    greeks, pv_local = risk.greeks, risk.pv_local.copy()
    is_cash = has_trait(trades["product"], "is_cash") & (book.slice_of >= 0)
    for currency in trades.loc[is_cash, "local_ccy"].unique():
        pv_local[is_cash & (trades["local_ccy"] == currency)] /= market.todays_rate(currency, market.layout.currency)
    figures = {
        "pv": risk.pv,
        "pv_local": pv_local,
        "std_error": risk.local_error * np.nan_to_num(marks.fx_rate),
        **{name: greeks[name] for name in GREEKS},
    }
    refused = (trades["status"] == "refused").to_numpy()
    columns = {name: trades[name] for name in LEADING_COLUMNS}
    columns |= {name: np.where(refused, np.nan, column) for name, column in figures.items()}
    columns |= {"spot": marks.spot, "forward": marks.forward, "fx_rate": marks.fx_rate}
    return pd.DataFrame({**columns, **trades}, copy=False)


def book_greeks(risk: TradeRisk) -> pd.DataFrame:
    """Greeks by book and underlying. Deltas in different currencies do not add up, but their money values do."""
    greeks = risk.greeks
    unit_value = risk.marks.spot * risk.marks.fx_rate
    figures = {"pv": risk.pv, "delta_value": greeks["delta"] * unit_value, "gamma_value": greeks["gamma"] * unit_value}
    figures |= {name: greeks[name] for name in GREEKS}
    # Cash counts in its pair's delta. In the reporting currency it has no pair.
    shown = {name[:3] if name == 2 * name[:3] else name: rows for name, rows in risk.book.by_underlying.items()}
    table = _by_node(risk.book, "underlying", {name: [(rows, figures)] for name, rows in shown.items()})
    return table.reindex(columns=["book", "underlying", *figures])


def exposures(risk: TradeRisk, market: Market) -> pd.DataFrame:
    """Each book's net open position in each currency: the amount that has the same first-order FX risk."""
    conventions, parts = market.layout.conventions, dict[str, list[tuple[Indices, dict[str, Array]]]]()
    in_base = risk.raw.spot * risk.marks.fx_rate
    whole, base, rest = {"value": risk.pv}, {"value": in_base}, {"value": risk.pv - in_base}
    for underlying, rows in risk.book.by_underlying.items():
        if conventions.is_pair(underlying):
            parts.setdefault(underlying[:3], []).append((rows, base))
        parts.setdefault(conventions.quote_currency(underlying), []).append(
            (rows, rest if conventions.is_pair(underlying) else whole)
        )
    table = _by_node(risk.book, "currency", dict(sorted(parts.items())))
    rates = {currency: market.todays_rate(currency, market.layout.currency) for currency in parts}
    table = table.reindex(columns=["book", "currency", "value"])
    return table.assign(amount=table["value"] / table["currency"].map(rates).astype(float))


def delta_conventions(risk: TradeRisk, market: Market) -> pd.DataFrame:
    """Each trade's hedge as the market quotes it, in base currency or units.

    `smile_` lets the smile move with spot (sticky delta), and `black_` holds each strike's vol. A spot delta is a trade
    for the spot date and a forward delta one for delivery; `_pa` takes off the premium, paid in base currency.
    """
    book, marks, greeks = risk.book, risk.marks, risk.greeks
    to_spot = np.ones(len(book))
    for underlying, rows in book.by_underlying.items():
        if years := market.layout.spot_years(underlying):
            to_spot[rows] = np.exp(-market.accrued(underlying[3:], np.array([years]))[0])
    chosen, other = greeks["delta"], greeks["delta_other_smile"]
    columns: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        discount = np.where(has_trait(book.trades["product"], "is_margined"), 1.0, marks.discount)  # settled daily
        to_delivery = discount * np.where(marks.is_normal, 1.0, marks.forward / marks.spot)
        premium = np.where(marks.is_normal, 0.0, risk.pv_local / marks.spot)
    for name, delta in (
        ("smile", other if market.sticky_strike else chosen),
        ("black", chosen if market.sticky_strike else other),
    ):
        columns |= {f"{name}_spot": delta / to_spot, f"{name}_spot_pa": (delta - premium) / to_spot}
        columns |= {f"{name}_forward": delta / to_delivery, f"{name}_forward_pa": (delta - premium) / to_delivery}
    table = book.trades.filter(["trade_id", "leg", "book", "underlying"]).assign(**columns)
    return table[(book.slice_of >= 0) & ~has_trait(book.trades["product"], "is_cash")].reset_index(drop=True)


def ladders(book: Book, market: Market) -> pd.DataFrame:
    """The P&L of each book's trades in each underlying as its spot and all its ATM vols change by these shares."""
    spot, vol = (grid.ravel() for grid in np.meshgrid(LADDER_SPOTS, LADDER_VOLS, indexing="ij"))

    def ladder(underlying: str) -> pd.DataFrame:
        part = parts[underlying]
        values = revalue(part, market, _ladder_scenarios(part, market, underlying, spot, vol))
        nodes = np.flatnonzero(book.tree.roll_up(np.bincount(part.leaf_of, minlength=len(book.tree.leaves))))
        columns = {"book": names.take(np.repeat(nodes, len(spot))), "underlying": underlying}
        moves = {"spot_move": np.tile(spot, len(nodes)), "vol_move": np.tile(vol, len(nodes))}
        pnl = values[nodes] - values[np.ix_(nodes, (spot == 0) & (vol == 0))]
        return pd.DataFrame({**columns, **moves, "pnl": pnl.ravel()})

    parts, names = book.parts, pd.array(book.tree.nodes, dtype="str")
    moving = list(filter(market.spot_shocks, parts))
    tables = list(threads.if_even(ladder, moving, [len(parts[name]) for name in moving]))
    return pd.concat(
        tables or [pd.DataFrame(columns=["book", "underlying", "spot_move", "vol_move", "pnl"])], ignore_index=True
    )


def _ladder_scenarios(book: Book, market: Market, underlying: str, spot: Array, vol: Array) -> ScenarioSet:
    """The ladder's scenarios. Risk reversals and butterflies scale with the ATM vol, so that a smile still fits."""
    vols = {name: np.log1p(vol) for name in book.factors if Kind.VOL.includes(name)}
    return market.with_spot_move(underlying, vols, np.log1p(spot), vol_kind="log")


def _by_node(book: Book, key: str, parts: dict[str, list[tuple[Indices, dict[str, Array]]]]) -> pd.DataFrame:
    """For each name, the sums of some trades' figures, in each node of the tree that holds any of those trades."""
    tables, leaves = [], len(book.tree.leaves)
    for name, pieces in parts.items():
        sums = sum(
            np.column_stack(
                [
                    np.bincount(book.leaf_of[rows], weights, leaves)
                    for weights in (None, *(f[rows] for f in figures.values()))
                ]
            )
            for rows, figures in pieces
        )
        by_node = book.tree.roll_up(np.asarray(sums))
        table = pd.DataFrame(by_node[:, 1:], columns=list(pieces[0][1]))
        table.insert(0, key, name)
        table.insert(0, "book", book.tree.nodes)
        tables.append(table[by_node[:, 0] > 0])
    return pd.concat(tables or [pd.DataFrame(columns=["book", key])]).sort_index(kind="stable").reset_index(drop=True)
