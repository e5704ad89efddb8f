"""Trades that look wrong beside the rest of the book or beside the market.

Each check gives the `part` of the portfolio and the `position` there, and compares a trade with those of all parts.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from scipy import special

from risk.book import Book
from risk.codes import combined, members
from risk.controls.robust import MAD_TO_SIGMA
from risk.greeks.trades import TradeRisk
from risk.greeks.units import Marks
from risk.market.checks import REALISED_DAYS, realised_vol
from risk.market.dates import DAYS_A_YEAR, as_days, years_between
from risk.market.history import History
from risk.market.kinds import Kind
from risk.portfolio import Books, Portfolio, hashes_of, repeated
from risk.problems import InputError
from risk.products import has_trait
from risk.products.assembly import product_columns
from risk.products.expiry import SETTLING
from risk.spill import Kept
from risk.tables import Table
from risk.tables.names import name_key

REBOOKED_WITHIN = 4  # calendar days, which reach over a weekend
COUNTERPARTY_TAGS = "counterparty", "cpty", "client", "customer"
LEAST_PEERS = 8
BY_CHANCE = 0.05  # false alarms in a sound book of any size
OUTSIZED = 8.0  # times the large trades among its peers
OFF_MARKET = 4.0  # standard deviations
UNKNOWN_AGE = 0.5  # years, for a trade without a trade_date
CARRY_DOUBT = 0.01  # of spot: the standard deviation of a pair's carry over a year; a commodity's is five times that


def booked_twice(book: Books, tables: Sequence[Kept[Table] | Table]) -> pd.DataFrame:
    """Trades with the terms, side and size of another, dealt within days of it with the same counterparty.

    The other is `its_trade_id` in `its_book`. Equal cash balances are ordinary, and other tags prove nothing: a second
    booking often has its own.
    """
    portfolio = Portfolio.of(book)
    space = portfolio.space
    # One quick pass leaves few trades to compare in full.
    rough = list(portfolio.map(lambda part: space.keep(np.sort(_rough_hashes(part)[1]))))
    if not len(suspects := repeated(rough, len(portfolio), space)):
        return pd.DataFrame({"part": [], "position": []}, dtype=int)
    parts = list(portfolio.map(lambda part, table: space.keep(_full_hashes(part, table, suspects)), tables))
    return space.run(lambda: _repeated_tickets(_concatenated(parts)))


def _concatenated(parts: Sequence[Kept[pd.DataFrame]]) -> pd.DataFrame:
    return pd.concat([kept.get().assign(part=np.int32(part)) for part, kept in enumerate(parts)], ignore_index=True)


def _rough_hashes(book: Book) -> tuple[np.ndarray, np.ndarray]:
    """The priced trades but cash, and a hash of each one's slice, size and strike that is the same in every part."""
    rows = book.priced[~has_trait(book.trades["product"], "is_cash")[book.priced]]
    strikes = np.nan_to_num(book.trades["strike"].to_numpy()[rows], nan=np.inf)
    return rows, _combined_hashes(_slice_hashes(book, rows), book.quantity[rows], strikes)


def _slice_hashes(book: Book, rows: np.ndarray) -> np.ndarray:
    grid = book.grid
    subjects = hashes_of([str(tuple(map(str, wiring.subject))) for wiring in grid.wirings])  # type: ignore[attr-defined]
    return _combined_hashes(subjects[grid.subject], grid.years, grid.delivery_years)[book.slice_of[rows]]


def contract_hashes(book: Book, rows: np.ndarray) -> np.ndarray:
    """A hash of what each trade buys or sells, the same in every part. A forward's rate is a price, and is left out."""
    trades = book.trades
    strikes = np.where(has_trait(trades["product"], "is_linear"), 0.0, np.nan_to_num(trades["strike"]))[rows]
    hashes = _combined_hashes(_slice_hashes(book, rows), strikes, book.low_edge[rows], book.high_edge[rows])
    for name in trades.columns.intersection(["product", "call_put", "barrier_type"]):
        hashes += _cell_hashes(name, trades[name].take(rows).astype("str").fillna(""))
    return hashes


def _combined_hashes(hashes: np.ndarray, *numbers: np.ndarray) -> np.ndarray:
    for column in numbers:
        hashes = pd.util.hash_array(hashes ^ (column + 0.0).view(np.uint64))
    return hashes


def _full_hashes(book: Book, table: Table, suspects: np.ndarray) -> pd.DataFrame:
    """The trades whose rough hash is among `suspects`, each with a `key` that hashes all its terms."""
    (rows, keys), trades = _rough_hashes(book), book.trades
    is_suspect = pd.Index(keys).isin(suspects)
    rows, keys = rows[is_suspect], keys[is_suspect]
    typed = table.take(rows)
    terms = [name for name in table.columns if name in product_columns() or name_key(name) in COUNTERPARTY_TAGS]
    party = next((name for name in terms if name_key(name) in COUNTERPARTY_TAGS), None)
    for name in ("product", *terms):
        texts = typed.text(name)
        # Only some products resolve a column such as `window_start`. For the others, it counts as it was typed.
        if name == "product" or (name in trades and name in product_columns()):
            read = trades[name].iloc[rows].astype("str").fillna("").reset_index(drop=True)
            texts = read.where(read != "", texts)
        keys += _cell_hashes("the party" if name == party else name, texts)  # which each file may head in its own way
    legs = book.tickets.sum(((book.slice_of >= 0) & ~book.is_cash).astype(float))
    named = trades[["trade_id", "book", "trade_date"]].iloc[rows].astype({"book": "str"})
    return named.assign(position=rows, key=keys, ticket=(own := book.tickets.of_leg[rows]), legs=legs[own])


def _cell_hashes(name: str, texts: pd.Series) -> np.ndarray:
    """Hashes of a column's cells that ignore spelling: 1.10 equals 1.1, and UP_OUT equals up_out. A blank's is zero."""
    codes, distinct = pd.factorize(texts)
    words = pd.Series(distinct, dtype="str").str.lower()
    numbers = pd.to_numeric(words, errors="coerce")
    meanings = words.where(numbers.isna(), numbers.astype(float).astype("str"))
    return (hashes_of(f"{name_key(name)}=" + meanings) * (words != "").to_numpy())[codes]


def _repeated_tickets(suspects: pd.DataFrame) -> pd.DataFrame:
    """The suspects that repeat an earlier ticket in every leg. Two swaps may well share just one."""
    dealt = as_days(suspects["trade_date"].to_numpy())
    order = np.lexsort((dealt, suspects["key"]))
    key, dealt = suspects["key"].to_numpy()[order], dealt[order]
    again = (key[1:] == key[:-1]) & ~(np.diff(dealt) > np.timedelta64(REBOOKED_WITHIN, "D"))
    tickets, legs = combined([suspects["part"].to_numpy(), suspects["ticket"].to_numpy()]), suspects["legs"].to_numpy()
    twin, original = order[1:][again], order[:-1][again]
    pair = combined([tickets[twin], tickets[original]])
    is_whole = (np.bincount(pair)[pair] == legs[twin]) & (legs[twin] == legs[original])
    is_whole &= tickets[twin] != tickets[original]
    first = suspects[["trade_id", "book"]].iloc[original[is_whole]].add_prefix("its_").reset_index(drop=True)
    found = suspects[["part", "position"]].iloc[twin[is_whole]].reset_index(drop=True).join(first)
    return found.sort_values(["part", "position"], ignore_index=True)


def sizes(book: Book, marks: Marks) -> np.ndarray:
    """Each trade's notional in the reporting currency; NaN if it is not priced, or is a ticket's premium."""
    size = np.abs(book.quantity * marks.spot * marks.fx_rate)
    if book.ticket_of is not None:
        size[book.is_cash & ~has_trait(book.trades["ticket_product"], "is_cash")] = np.nan
    return size


def outsized(portfolio: Portfolio, risks: Sequence[Kept[TradeRisk]]) -> pd.DataFrame:
    """Trades far larger than their peers: those on the same underlying or, where they are few, the whole book.

    A trade must be `times` the peers' 90th percentile, and beyond what their spread of sizes gives by chance.
    """
    space = portfolio.space

    def sized(risk: TradeRisk) -> Kept[pd.DataFrame]:
        rows = np.flatnonzero((size := sizes(risk.book, risk.marks)) > 0)
        columns = {"position": rows.astype(np.int32), "underlying": risk.book.trades["underlying"].array[rows]}
        return space.keep(pd.DataFrame({**columns, "log": np.log(size[rows])}, copy=False))

    parts = list(space.map(sized, risks))
    return space.run(lambda: _outsized(parts))


def _outsized(parts: Sequence[Kept[pd.DataFrame]]) -> pd.DataFrame:
    underlying = union_categoricals([kept.get()["underlying"] for kept in parts]).codes
    sized = _concatenated([Kept(kept.get()[["position", "log"]]) for kept in parts])
    logs, large, limit = sized["log"].to_numpy(), np.zeros(len(sized)), np.full(len(sized), np.inf)
    groups = [peers for peers in members(underlying) if len(peers) >= LEAST_PEERS]
    if len(sized) > max(sum(map(len, groups)), 3):
        groups.insert(0, np.arange(len(sized)))
    for peers in groups:
        median, top = np.quantile(own := logs[peers], [0.5, 0.9], method="lower")
        scatter = MAD_TO_SIGMA * np.median(own[own >= median] - median)
        chance = median - scatter * special.ndtri(BY_CHANCE / len(sized))
        large[peers], limit[peers] = top, np.clip(chance, top + np.log(OUTSIZED), top + 2 * np.log(OUTSIZED))
    found = logs > limit
    return sized[found].assign(times=np.exp(logs[found] - large[found]))


def off_market(
    portfolio: Portfolio, tables: Sequence[Kept[Table]], risks: Sequence[Kept[TradeRisk]], history: History
) -> pd.DataFrame:
    """Strikes that lie many `deviations` from the `forward` of the trade date, or of today if that is not `known`.

    Undated trades are also scaled by the distances of the other undated ones, which show how old the book is.
    """
    space = portfolio.space

    def distances(risk: TradeRisk, table: Table) -> Kept[pd.DataFrame]:
        on_one_price = table.blank("underlying_2") & table.blank("contract_2")  # a spread's strike is no price
        return space.keep(pd.DataFrame(_distances(risk.book, risk.marks, history, on_one_price), copy=False))

    parts = list(space.map(distances, risks, tables))
    return space.run(lambda: _beyond_limit(_concatenated(parts)))


def _beyond_limit(found: pd.DataFrame) -> pd.DataFrame:
    deviations = found["deviations"].to_numpy(copy=True)
    for is_option, least in (False, 0.5), (True, 0.8):  # far strikes are ordinary in options
        undated = np.flatnonzero(~found["known"] & (found["is_option"] == is_option))
        if len(undated) >= LEAST_PEERS:
            deviations[undated] /= np.clip(np.nanquantile(deviations[undated], 0.8), least, 2.0)
    limit = max(OFF_MARKET, -special.ndtri(BY_CHANCE / (len(deviations) + 1)))
    far = np.flatnonzero((deviations > limit) & ~found["was_market"])
    return found.iloc[far].assign(deviations=deviations[far])


def _distances(book: Book, marks: Marks, history: History, among: np.ndarray) -> dict[str, np.ndarray]:
    """Each strike's log distance from the forward, in standard deviations.

    An option may be struck as far away as the price can move in its life, and a forward only by a few days' move.
    """
    among = among & (book.trades["strike"].notna() & (book.trades["status"] != SETTLING)).to_numpy()
    rows = book.priced[among[book.priced]]
    trades, mark = book.trades[["product", "underlying", "contract", "strike", "trade_date"]], marks
    if len(rows) < len(book):
        trades, mark = trades.take(rows), marks.take(rows)
    strike, dealt = trades["strike"].to_numpy(), as_days(trades["trade_date"].to_numpy())
    underlyings, contracts = trades["underlying"].array, trades["contract"].array
    then, lowest, highest, realised = np.full((4, len(rows)), np.nan)
    for these in members(underlyings.codes.astype(int) * len(contracts.categories) + contracts.codes):
        underlying, contract = underlyings[these[0]], contracts[these[0]]
        realised[these] = realised_vol(history, underlying)
        with suppress(InputError):
            closes = history.prices(Kind.COMMODITY.without_prefix(contract) or underlying)
            if not np.isnat(dealt[these]).all():
                then[these] = _close_on(closes, dealt[these])
            lowest[these], highest[these] = np.sort(closes.to_numpy()[-REALISED_DAYS:])[[0, -1]]
    known, is_pair = np.isfinite(then), book.grid.has_carry[book.slice_of[rows]]
    was_market = (lowest <= strike) & (strike <= highest)
    age = np.where(np.isnat(dealt), UNKNOWN_AGE, years_between(dealt, history.as_of).clip(0))
    life = mark.years + age
    growth = np.divide(mark.forward, mark.spot, out=np.ones(len(rows)), where=is_pair & known)
    growth **= life / np.maximum(mark.years, 7 / DAYS_A_YEAR)
    forward = np.where(known, then * growth, mark.forward)
    in_logs = (forward > 0) & (strike > 0)
    miss = np.log(np.where(in_logs, strike, 1.0) / np.where(in_logs, forward, 1.0))
    implied = mark.total_vol / np.sqrt(np.maximum(mark.years, 1e-9))
    implied /= np.where(mark.is_normal, np.maximum(np.abs(mark.forward), 1e-9), 1.0)
    vol = np.maximum(implied, realised)
    is_option = ~has_trait(trades["product"], "is_linear")
    years = np.where(known, is_option * life, age + is_option * mark.years) + 3 / DAYS_A_YEAR
    allowed = np.hypot(vol * np.sqrt(years), np.where(is_pair, 1, 5) * CARRY_DOUBT * np.maximum(life, 0.1))
    columns = {"position": rows, "forward": forward, "deviations": np.where(vol > 0, np.abs(miss) / allowed, 0.0)}
    return columns | {"known": known, "is_option": is_option, "was_market": was_market & ~known}


def _close_on(closes: pd.Series, days: np.ndarray) -> np.ndarray:
    """The close of each day, or of the days just before it; NaN where there is none."""
    within = pd.Timedelta(days=REBOOKED_WITHIN)
    codes, distinct = pd.factorize(days)
    return np.append(closes.reindex(pd.DatetimeIndex(distinct), method="ffill", tolerance=within), np.nan)[codes]
