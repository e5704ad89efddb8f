"""Each book's risk by factor: the size of its P&L in a standard move of that factor alone.

The moves are fixed, not fitted, so that a pegged or newly quoted price counts in full. All is read from a run's
tables, so nothing is priced again, and proposed trades are measured by adding their rows.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from risk.greeks.tables import LADDER_SPOTS
from risk.greeks.units import PERCENT
from risk.kernel.arrays import Array
from risk.market.factors import factor
from risk.market.kinds import ATM, Kind
from risk.market.layout import other_currency
from risk.market.market import Market, currency_rank, junior_currency
from scenarios.stress.by_factor import remembered
from scenarios.stress.holdings import anchor_currency, conversion_pair, usual_name
from scenarios.stress.shocks import live_factors

SOURCES = ("ladders", "sensitivities", "greeks")
COMMODITY_MOVE = 0.30  # a pair's is the width of the ladder, 10%
RATE_MOVE = 0.005
VOL_MOVES = {ATM: 0.30, "RR": 0.05, "BF": 0.02}  # as shares of the ATM vol


def risk_by_factor(tables: Mapping[str, pd.DataFrame], market: Market) -> pd.DataFrame:
    """The columns `book`, `factor` and `risk`. Spot risk stands under the pair that is traded, even a cross."""
    rungs = tables["ladders"][tables["ladders"]["vol_move"] == 0]
    ladders = rungs.groupby(["book", "underlying", "spot_move"])["pnl"].sum().unstack().reindex(columns=LADDER_SPOTS)
    slopes = tables["sensitivities"].groupby(["book", "factor"], as_index=False)["value"].sum()
    codes, names = pd.factorize(slopes["factor"])
    moves = np.array(_standard_moves(market, names.tolist()), float)[codes]
    parts = [
        slopes[["book", "factor"]].assign(risk=slopes["value"].abs() * moves),
        _pair_risks(ladders, tables["greeks"], market),
        *_commodity_gammas(ladders, slopes, market),
    ]
    table = pd.concat(parts).astype({"risk": float}).groupby(["book", "factor"], as_index=False)["risk"].sum()
    return table[table["risk"] > 0].reset_index(drop=True)


def _standard_move(market: Market, name: str) -> float:
    """A factor's standard move, in the units of its sensitivity. Zero for FX spots, which spot ladders measure."""
    quoted = factor(name)
    if quoted.is_vol:
        atm = market.numbers[market.layout.position[quoted.atm_vol]]
        if market.layout.conventions.has_normal_vols(quoted.subject):  # a point is 1% of the price, or of the vol
            prices = np.abs(market.levels_of(market.layout.named(Kind.COMMODITY, quoted.subject)))
            atm /= max(np.nanmean(prices), atm)
        return VOL_MOVES[quoted.quote.rstrip("0125")] * atm / PERCENT
    if quoted.is_fx_spot:
        return 0.0
    return (COMMODITY_MOVE if quoted.is_commodity else RATE_MOVE) / quoted.rules.sensitivity.size


_standard_moves = remembered(_standard_move)


def _pair_risks(ladders: pd.DataFrame, greeks: pd.DataFrame, market: Market) -> pd.DataFrame:
    """The largest P&L on each pair's ladder, net of trades the other way up and of the values that it converts."""
    layout, pairs = market.layout, dict[str, Array]()
    book_of, books = pd.factorize(ladders.index.get_level_values("book"))
    underlying_of, underlyings = pd.factorize(ladders.index.get_level_values("underlying"), sort=True)
    rungs = np.zeros((len(underlyings), len(books), len(LADDER_SPOTS)))
    rungs[underlying_of, book_of] = ladders.to_numpy(float)
    values = np.zeros((len(underlyings) + 1, len(books) + 1))  # the last row and column take what has no ladder
    np.add.at(
        values,
        (underlyings.get_indexer(greeks["underlying"]), books.get_indexer(greeks["book"])),
        greeks["pv"].to_numpy(float),
    )

    def add(pair: str, pnl: Array) -> None:
        usual = usual_name(pair, layout)
        pairs[usual] = pairs.get(usual, 0.0) + (pnl if usual == pair else _for_inverse_pair(pnl))

    for row, name in enumerate(underlyings):
        if layout.conventions.is_pair(name):
            add(name, rungs[row])
        if pair := conversion_pair(name, layout):
            add(pair, np.outer(values[row, :-1], LADDER_SPOTS))
    anchor, junior_of = anchor_currency(layout), cache(junior_currency)
    for junior in sorted({code for pair in pairs for code in (pair[:3], pair[3:])}, key=currency_rank, reverse=True):
        own = {pair: pnl for pair, pnl in pairs.items() if junior_of(pair) == junior}
        for pair, amount in zip(own, _offset_amounts(own, junior) if len(own) > 1 else (), strict=False):
            if (senior := other_currency(pair, junior)) != anchor:
                add(senior + anchor, np.outer(-amount, LADDER_SPOTS))
    names = pd.array([Kind.FX_SPOT.factor(pair) for pair in pairs], dtype="str")
    pair_at, book_at = np.indices((len(pairs), len(books))).reshape(2, -1)
    risks = np.ravel([np.abs(pnl).max(axis=1) for pnl in pairs.values()])
    return pd.DataFrame({"book": books[book_at], "factor": names[pair_at], "risk": risks})


def _offset_amounts(ladders: Mapping[str, Array], junior: str) -> Array:
    """Pairs x books: how much of a book's long position in the junior currency its other pairs offset.

    That much is a position between their senior currencies: long EURJPY and short USDJPY is long EURUSD.
    """
    down, up = np.searchsorted(LADDER_SPOTS, [-PERCENT, PERCENT])
    ways = [1.0 if pair[:3] == junior else -1.0 for pair in ladders]
    longs = np.array([way * (pnl[:, up] - pnl[:, down]) for way, pnl in zip(ways, ladders.values(), strict=True)])
    net = longs.sum(axis=0)
    same_way = np.where(longs * net > 0, longs, 0.0)
    kept = np.divide(net * same_way, same_way.sum(axis=0), out=np.zeros_like(longs), where=same_way != 0)
    return (longs - kept) / (2 * PERCENT)


def _for_inverse_pair(pnl: Array) -> Array:
    """Restate spot ladders for the same moves of the inverse pair, by linear interpolation."""
    moves = 1 / (1 + LADDER_SPOTS) - 1
    upper = np.searchsorted(LADDER_SPOTS, moves).clip(1, len(moves) - 1)
    along = (moves - LADDER_SPOTS[upper - 1]) / np.diff(LADDER_SPOTS)[upper - 1]
    return (1 - along) * pnl[:, upper - 1] + along * pnl[:, upper]


def _commodity_gammas(ladders: pd.DataFrame, slopes: pd.DataFrame, market: Market) -> list[pd.DataFrame]:
    """The P&L of each ladder beyond delta, scaled to the standard move and shared among the book's contracts."""
    parts = []
    for commodity in sorted(ladders.index.unique("underlying")):
        if prices := market.layout.named(Kind.COMMODITY, commodity):
            rows = ladders.xs(commodity, level="underlying", drop_level=False)
            books, own = rows.index.get_level_values("book"), slopes[slopes["factor"].isin(prices)]
            deltas = own.pivot(index="book", columns="factor", values="value").reindex(index=books, columns=prices)
            beyond_delta = np.abs(rows.to_numpy(float) - np.outer(deltas.sum(axis=1), LADDER_SPOTS / PERCENT)).max(
                axis=1
            )
            held = deltas.notna()
            held.loc[~held.any(axis=1)] = np.isin(prices, live_factors(market))  # no delta says which contract it is
            shares = held.mul(beyond_delta * COMMODITY_MOVE / LADDER_SPOTS.max() / held.sum(axis=1), axis=0)
            parts.append(shares.melt(value_name="risk", ignore_index=False).reset_index())
    return parts
