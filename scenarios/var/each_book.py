"""Every book's own ES, split by trade, by underlying and by risk factor.

A book's part of the firm's ES says little about its own, as its worst days are other days. So each book is split over
its own tail scenarios, by Euler's rule as in `attribution`.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from risk.book import Book
from risk.greeks.differences import by_routine
from risk.greeks.trades import TradeRisk
from risk.kernel.arrays import Array, Indices
from risk.market.factors import factor
from risk.market.market import Market
from risk.market.scenario_set import Scenarios, ScenarioSet
from risk.portfolio import Portfolio, added_up
from risk.spill import Kept
from risk.valuation.revaluation import SCENARIOS_A_ROUND, weighted_pnl
from scenarios.var.distributions import Empirical
from scenarios.var.generators import with_shocks
from scenarios.var.methods import VarPlan
from scenarios.var.tail_scenarios import TailScenarios

MOST_CONTRIBUTORS, MOST_HEDGES = 10, 5
OTHERS, NON_LINEAR = "(all others)", "(gamma and cross effects)"
LARGE_BOOK = 2_000  # legs; smaller books are repriced together, as each call has a fixed cost
SHOCKS_AT_ONCE = 6_000_000
VALUES_AT_ONCE, FEWEST_SCENARIOS = 1_000_000, 15  # with the unchanged market, these fill whole SIMD lanes


class BookTails(NamedTuple):
    """The tail scenarios of all books. `weights` (books x scenarios) turn each book's P&L into its ES, `totals`."""

    scenarios: Scenarios
    weights: sparse.csr_array
    totals: Array
    are_the_plans: bool = True  # delta-normal has scenarios of its own

    @classmethod
    def of(cls, plan: VarPlan, pnl: Array, books: list[str], confidence: float) -> "BookTails":
        distribution = plan.distribution(pnl, books)
        totals = plan.multiplier * distribution.value("es", confidence)
        if not isinstance(distribution, Empirical):
            own = [TailScenarios.of(plan, column[:, None], [("es", confidence)]) for column in pnl.T]
            bumps = with_shocks(own[0].scenarios, np.hstack([one.scenarios.shocks for one in own]))
            return cls(bumps, sparse.csr_array(sparse.block_diag([one.weights for one in own])), totals, False)
        tail, columns = distribution.tail("es", confidence), np.arange(len(books))
        rows = distribution.losses.order[tail.places, columns] + [plan.rows(book).start or 0 for book in books]
        sizes, columns, rows = (a.ravel() for a in np.broadcast_arrays(-plan.multiplier * tail.weights, columns, rows))
        return cls(plan.scenarios, sparse.csr_array((sizes, (columns, rows)), (len(books), len(pnl))), totals)

    def in_blocks(self, books: Indices, size: int) -> Iterator[tuple[ScenarioSet, Array]]:
        """The scenarios that count for any of these books, a few at a time, with the books' weights on them."""
        weights = sparse.csc_array(self.weights[books])
        used = np.flatnonzero(np.diff(weights.indptr))
        for first in range(0, len(used), size):
            yield self.scenarios.take(used[first : first + size]), weights[:, used[first : first + size]].toarray()


class KnownComponents(NamedTuple):
    """What the run has worked out already for one part of the portfolio.

    `components` are those of each leg in some books' VaR and ES, with the multiplier of the ES's. `pnl` (scenarios x
    legs) is kept only for a small firm.
    """

    components: dict[str, tuple[Kept[Array], float]]
    pnl: Kept[Array | None]


class _Split(NamedTuple):
    """One part's components in each book's ES, as rows of `node`, `group` and `component_es`."""

    trades: pd.DataFrame  # only those that may be among a book's largest or its best hedges
    other_trades: Array  # the sum of the rest, by node
    underlyings: pd.DataFrame
    vol_scales: dict[str, float]


def _split(book: Book, risk: TradeRisk, known: KnownComponents, market: Market, tails: BookTails) -> _Split:
    nodes, tickets, marks = pd.Index(book.tree.nodes, dtype="str"), book.tickets, risk.marks
    legs = sparse.csr_array(book.tree.membership[:, book.leaf_of]).sorted_indices()
    if tails.are_the_plans and (pnl := known.pnl.get()) is not None:
        parts = _from_kept_pnl(tails, legs, pnl)
    else:
        found = {nodes.get_loc(name): scale * own.get()[1] for name, (own, scale) in known.components.items()}
        parts = _repriced(book, market, tails, legs, found)
    codes, names = pd.factorize(book.trades["underlying"])

    def by(group_of_leg: Indices, count: int) -> sparse.csr_array:
        sums = sparse.csr_array((parts.copy(), group_of_leg[legs.indices], legs.indptr.copy()), (len(nodes), count))
        sums.sum_duplicates()
        return sums

    trades, others = _shortlist(by(tickets.of_leg, len(tickets)))
    described = book.ticket_rows[["trade_id", "book", "product", "underlying"]].iloc[trades["place"]].astype("str")
    described = described.rename(columns={"trade_id": "group", "book": "trade_book"}).reset_index(drop=True)
    cells = by(codes, len(names)).tocoo()
    underlyings = {"node": cells.row, "group": pd.Index(names).astype("str")[cells.col], "component_es": cells.data}
    # A point of a normal vol is scaled by each option's forward, for which the underlying's largest stands in.
    scales = {
        name: marks.vol_scale[own].max() for name, own in book.by_underlying.items() if marks.is_normal[own].any()
    }
    return _Split(trades.drop(columns="place").join(described), others, pd.DataFrame(underlyings), scales)


def _shortlist(parts: sparse.csr_array) -> tuple[pd.DataFrame, Array]:
    """The entries at both ends of each row, which are more than `_largest` shows, and the sum of those between."""
    is_kept, others, end = np.ones(parts.nnz, bool), np.zeros(parts.shape[0]), MOST_CONTRIBUTORS
    for node in np.flatnonzero(np.diff(parts.indptr) > 2 * end + 1):
        first, sizes = parts.indptr[node], parts.data[parts.indptr[node] : parts.indptr[node + 1]]
        between = np.argpartition(sizes, [end, -end - 1])[end:-end]
        is_kept[first + between], others[node] = False, sizes[between].sum()
    kept = np.flatnonzero(is_kept)
    nodes = np.searchsorted(parts.indptr, kept, "right") - 1
    return pd.DataFrame({"node": nodes, "place": parts.indices[kept], "component_es": parts.data[kept]}), others


def _as_matrix(rows: pd.DataFrame, nodes: int) -> sparse.csr_array:
    """Nodes x rows, with each row's component under its node."""
    return sparse.csr_array((rows["component_es"], (rows["node"], np.arange(len(rows)))), (nodes, len(rows)))


def book_attribution(
    portfolio: Portfolio,
    market: Market,
    tails: BookTails,
    known: Sequence[KnownComponents],
    sensitivities: pd.DataFrame,
    risks: Sequence[Kept[TradeRisk]],
) -> pd.DataFrame:
    """The largest parts and hedges of each book's ES. With the row for all others, each split adds up to it."""
    nodes = pd.Index(portfolio.tree.nodes, dtype="str")
    parts = list(portfolio.map(partial(_split, market=market, tails=tails), risks, known))
    listed = pd.concat([part.trades for part in parts], ignore_index=True)
    others = np.sum([part.other_trades for part in parts], axis=0)
    trades = _largest(_as_matrix(listed, len(nodes)), listed["group"], others)
    described = listed[["trade_book", "product", "underlying"]].iloc[trades["place"]].reset_index(drop=True)
    described = described.where(trades["place"] >= 0)
    underlyings = added_up([part.underlyings for part in parts], ["node", "group"])
    scales = pd.DataFrame([part.vol_scales for part in parts]).max().to_dict()
    by_factor, names = _first_order(nodes, market, tails, sensitivities, scales)
    rest = {"node": np.arange(len(nodes)), "group": NON_LINEAR, "component_es": tails.totals - by_factor.sum(axis=1)}
    splits = {
        "trade": trades.join(described),
        "underlying": _largest(_as_matrix(underlyings, len(nodes)), underlyings["group"]),
        "factor": pd.concat([_largest(by_factor, pd.Series(names)), pd.DataFrame(rest)]),
    }
    table = pd.concat([split.assign(by=name) for name, split in splits.items()]).sort_values("node", kind="stable")
    totals = tails.totals[table["node"]]
    table = table.assign(book=nodes[table["node"]], share=table["component_es"] / np.where(totals, totals, np.nan))
    return table[["book", "by", "group", "component_es", "share", *described]].reset_index(drop=True)


def _from_kept_pnl(tails: BookTails, legs: sparse.csr_array, pnl: Array) -> Array:
    """The component of each entry of `legs` (books x legs) in that book's ES."""
    parts, weights = [], tails.weights
    for node in range(legs.shape[0]):
        tail, own = (slice(*rows.indptr[node : node + 2]) for rows in (weights, legs))
        parts.append(weights.data[tail] @ pnl[np.ix_(weights.indices[tail], legs.indices[own])])
    return np.concatenate(parts)


def _repriced(book: Book, market: Market, tails: BookTails, legs: sparse.csr_array, known: dict[int, Array]) -> Array:
    """As `_from_kept_pnl`, by repricing each book in its tail."""
    parts, counts = np.zeros(legs.nnz), np.diff(legs.indptr)
    is_small = counts < LARGE_BOOK
    for node in {*np.flatnonzero(~is_small).tolist(), *known}:
        own, is_small[node] = slice(legs.indptr[node], legs.indptr[node + 1]), False
        if node in known:
            parts[own] = known[node]
            continue
        some = book.take(legs.indices[own])
        for scenarios, weights in tails.in_blocks(np.array([node]), _block_size(len(book.factors), 1)):
            parts[own] += weighted_pnl(some, market, scenarios, weights)[0]
    small, is_slow = np.flatnonzero(is_small), by_routine(book, "step", 0.0)[legs.indices] > 0
    depth = np.repeat([name.count("/") + (node > 0) for node, name in enumerate(book.tree.nodes)], counts)
    # Formulas cost less than setting up a block of scenarios, so they take large blocks, in which every book counts.
    for is_kind, most_values in ((~is_slow, np.inf), (is_slow, VALUES_AT_ONCE)):
        entries = np.flatnonzero(np.repeat(is_small, counts) & is_kind)
        owner = np.searchsorted(legs.indptr[small], entries, "right") - 1
        size = int(
            max(min(most_values / max(len(entries), 1), _block_size(len(book.factors), len(small))), FEWEST_SCENARIOS)
        )
        for scenarios, weights in tails.in_blocks(small, size) if len(entries) else ():
            is_counted = np.count_nonzero(weights, axis=1)[owner] > 0
            counted = entries[is_counted]
            priced, place = np.unique(legs.indices[counted], return_inverse=True)
            levels, level = np.unique(depth[counted], return_inverse=True)
            rows_of = np.zeros((len(levels), len(priced)), np.intp)
            rows_of[level, place] = owner[is_counted]
            parts[counted] += weighted_pnl(book.take(priced), market, scenarios, weights, rows_of)[level, place]
    return parts


def _block_size(factors: int, books: int) -> int:
    """The number of scenarios whose shocks, and these books' weights on them, may be held at once."""
    return min(SHOCKS_AT_ONCE // max(factors, books, 1), SCENARIOS_A_ROUND)


def _first_order(
    nodes: pd.Index, market: Market, tails: BookTails, sensitivities: pd.DataFrame, scales: Mapping[str, float]
) -> tuple[sparse.csr_array, pd.Index]:
    """Each book's sensitivities times the factors' mean moves in its tail, summed over each curve and surface."""
    columns, names = pd.factorize(sensitivities["factor"])
    rows, quoted = nodes.get_indexer(sensitivities["book"]), [*map(factor, names)]
    levels, moves = market.levels[names].to_numpy(), np.zeros((len(nodes), len(names)))
    for scenarios, weights in tails.in_blocks(np.arange(len(moves)), _block_size(len(names), len(moves))):
        changes = market.shocked(scenarios, list(names))
        changes -= levels[:, None]
        moves += weights @ changes.T
    units = [
        one.rules.sensitivity.size
        * (abs(level) if one.is_price else scales.get(one.subject, 1.0) if one.is_vol else 1.0)
        for one, level in zip(quoted, levels, strict=True)
    ]
    steps = np.divide(moves, units, out=np.zeros_like(moves), where=np.array(units) > 0)
    groups, labels = pd.factorize(pd.Index([f"{one.kind}.{one.subject}" for one in quoted], dtype="str"))
    parts = sensitivities["value"].to_numpy() * steps[rows, columns]
    return sparse.csr_array((parts, (rows, groups[columns])), (len(moves), len(labels))), labels


def _largest(parts: sparse.csr_array, names: pd.Series, left_out: Array | None = None) -> pd.DataFrame:
    """For each row of `parts` (books x groups): its largest, its best hedges, and the sum of the others at place -1.

    `left_out` has each row's sum over further groups.
    """
    found = []
    for node in range(parts.shape[0]):
        span = slice(parts.indptr[node], parts.indptr[node + 1])
        sizes, places = parts.data[span], parts.indices[span]
        kept = np.arange(len(sizes))
        if has_others := len(sizes) > MOST_CONTRIBUTORS + MOST_HEDGES + 1:
            order = np.argpartition(sizes, [MOST_HEDGES, -MOST_CONTRIBUTORS])
            hedges = order[:MOST_HEDGES]
            kept = np.append(order[-MOST_CONTRIBUTORS:], hedges[sizes[hedges] < 0])
        kept = kept[np.argsort(-sizes[kept], kind="stable")]
        found += [(node, place, size) for place, size in zip(places[kept], sizes[kept], strict=True)]
        if has_others:
            found.append((node, -1, sizes.sum() - sizes[kept].sum() + (0.0 if left_out is None else left_out[node])))
    table = pd.DataFrame(found, columns=["node", "place", "component_es"]).astype({"node": int, "place": int})
    return table.assign(
        group=names.iloc[table["place"]].astype("str").mask(table["place"].to_numpy() < 0, OTHERS).array
    )
