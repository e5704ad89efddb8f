"""Positions that go from a book through counterparties, and perhaps other books, back to where they began."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.book import Book
from risk.codes import combined
from risk.controls.cycles import search
from risk.controls.cycles.network import Network
from risk.controls.cycles.ranking import disjoint
from risk.controls.trades import contract_hashes
from risk.market.dates import as_days
from risk.products import has_trait
from risk.tables import Table

LENGTHS = range(2, 13)
SAME_SIZE = 0.03  # in log size, from one trade to the next
MOST_ALIKE = 50  # among more trades of about one size, only equal sizes match
LONGEST_WAIT = 7  # calendar days from one trade to the next
FEWEST_BY_CHANCE = 3  # with so many round trips by chance, they are a part of the business
FEWEST_TO_SHUFFLE = 40  # trades that are like another; shuffling fewer may only give the same trips back


@dataclass(frozen=True)
class RoundTrip:
    """`positions` in the table of legs, and the party that sells in each, in the order of the flow."""

    positions: np.ndarray
    parties: list[str]
    is_ordinary: bool


def legs_with_counterparty(book: Book, table: Table, tag: str) -> pd.DataFrame:
    """The columns that `round_trips` needs, indexed by position in the book. `tag` is the column of counterparties."""
    rows = book.priced[~(has_trait(book.trades["product"], "is_cash") | table.blank(tag))[book.priced]]
    rows = rows[book.quantity[rows] != 0]
    legs = book.trades[["trade_id", "book", "underlying", "trade_date", "row"]].take(rows).set_axis(rows)
    counterparties = table.take(rows).text(tag).array
    return legs.assign(counterparty=counterparties, contract=contract_hashes(book, rows), quantity=book.quantity[rows])


def round_trips(legs: pd.DataFrame, books: Sequence[str]) -> list[RoundTrip]:
    """Trades in one contract and size, within days of each other, that pass it round a cycle of parties.

    A counterparty that has the name of one of `books` is that book. Trips are ordinary if about as many of their
    length remain when the counterparties are shuffled among the trades.
    """
    codes, texts = pd.factorize(legs["counterparty"])
    names = np.array([*books, *texts], object)
    party = pd.factorize(pd.Series(names, dtype="str").str.lower())[0]
    names = names[np.unique(party, return_index=True)[1]]
    other = party[len(books) + codes]
    shuffled = np.random.default_rng(0).permutation(other)
    bucket = _size_buckets(legs)
    rows = np.flatnonzero(np.bincount(bucket)[bucket] > 1)
    bucket, own = bucket[rows], party[pd.Index(books).get_indexer(legs["book"].take(rows))]
    trips = _trips(legs, rows, bucket, own, other[rows])
    if not trips:
        return []
    by_chance, found = (
        np.bincount([len(lap) for lap, _ in each], minlength=LENGTHS.stop)
        for each in (_trips(legs, rows, bucket, own, shuffled[rows]), trips)
    )
    is_common = (by_chance >= FEWEST_BY_CHANCE) & (len(rows) >= FEWEST_TO_SHUFFLE)
    ordinary = is_common & (found <= by_chance + 4 * np.sqrt(2 * by_chance))
    return [RoundTrip(lap, names[sellers].tolist(), bool(ordinary[len(lap)])) for lap, sellers in trips]


def _size_buckets(legs: pd.DataFrame) -> np.ndarray:
    """A code for each contract and rough size."""
    contract = pd.factorize(legs["contract"])[0]
    bucket = np.arange(len(legs)) + len(legs)
    shared = np.flatnonzero(np.bincount(contract)[contract] > 1)
    size = np.log(np.abs(legs["quantity"].to_numpy()[shared]))
    order = np.lexsort((size, contract[shared]))
    step = np.where(np.diff(contract[shared][order], prepend=-1) != 0, np.inf, np.diff(size[order], prepend=0))
    rough = np.cumsum(step > SAME_SIZE)
    bucket[shared[order]] = np.cumsum(step > SAME_SIZE * (np.bincount(rough)[rough] <= MOST_ALIKE)) - 1
    return bucket


def _trips(
    legs: pd.DataFrame, rows: np.ndarray, bucket: np.ndarray, own: np.ndarray, other: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each trip's positions and sellers. No ticket is in two trips, and the shorter trip comes first."""
    rows, bucket, own, other = (each[own != other] for each in (rows, bucket, own, other))
    if not len(rows):
        return []
    quantity = legs["quantity"].to_numpy()[rows]
    seller, buyer = np.where(quantity > 0, [other, own], [own, other])
    dealt = as_days(legs["trade_date"].to_numpy()[rows])
    day = (dealt - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    nodes = combined([np.tile(bucket, 2), np.append(seller, buyer)]).reshape(2, -1)
    network = Network(nodes[0], nodes[1], np.abs(quantity), day)
    on_cycle = network.on_cycle[network.pair]
    has_undated = np.bincount(bucket, np.isnan(day))[bucket] > 0
    laps: list[np.ndarray] = []
    for dated in True, False:
        which = np.flatnonzero(on_cycle & (has_undated != dated))
        for found in search.matching_laps(network, which, np.ones(len(rows)), LENGTHS, dated=dated).values():
            waits = np.diff(np.sort(day[found], axis=1), axis=1)
            changes = np.abs(np.diff(np.log(network.amount[found]), axis=1))
            laps += list(found[~((waits > LONGEST_WAIT) | (changes > SAME_SIZE)).any(axis=1)])
    laps.sort(key=len)
    ticket_of = pd.factorize(legs["trade_id"].take(rows))[0]
    tickets = [ticket_of[lap].tolist() for lap in laps]
    laps = [laps[each] for each in disjoint(tickets) if len(set(tickets[each])) == len(tickets[each])]
    return [(rows[lap], seller[lap]) for lap in laps]
