"""What options on several prices share: the legs that belong together, and their correlation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array, Indices, Mask
from risk.market.history import History
from risk.products.contract import Trades
from risk.products.splitting import LEG

ESTIMATION_DAYS, FEWEST_DAYS = 250, 60


@dataclass(frozen=True)
class BasketLegs:
    """For each leg, all the legs of its option, in order: trades x prices, padded with the last one.

    `count` is the number of those legs, and `place` the leg's own place among them.
    """

    legs: Indices
    count: Indices
    place: Indices

    @classmethod
    def of(cls, trades: Trades, among: Mask) -> "BasketLegs":
        """Group the legs under the mask. An option's legs share their ticket, and their name up to the last slash."""
        table, rows = trades.table, np.flatnonzero(among)
        names = table.text("trade_id") + "\n" + table.text(LEG).str.replace(r"[^/]*$", "", regex=True)
        option = pd.factorize(names.iloc[rows])[0]
        sizes, order = np.bincount(option), np.argsort(option, kind="stable")
        starts, width = np.cumsum(sizes) - sizes, sizes.max(initial=2)
        legs = np.repeat(np.arange(len(trades))[:, None], width, axis=1)
        legs[rows] = rows[order][starts[option, None] + np.minimum(np.arange(width), sizes[option, None] - 1)]
        count = np.ones(len(trades), np.intp)
        count[rows] = sizes[option]
        return cls(legs, count, np.argmax(legs == np.arange(len(trades))[:, None], axis=1))

    def terms(self, trades: Trades) -> dict[str, Indices]:
        assert trades.dated
        return {"reads": trades.dated.slices[self.legs], "count": self.count, "place": self.place}


def quoted_correlation(trades: Trades) -> Array:
    correlation = trades.table.numbers("correlation")
    trades.table.refuse(
        np.abs(correlation) > 1, "correlation", "must be from -1 to 1; write it as a decimal, such as 0.9"
    )
    return correlation


def estimated_correlation(history: History, first: str, second: str) -> tuple[float, int]:
    """The correlation of two price factors' recent daily moves, on the days when both are quoted; and how many."""
    days = np.intersect1d(history.scenario_days[-ESTIMATION_DAYS - 1 :], history.quoted_days([first, second]))
    if len(days) <= FEWEST_DAYS:
        return np.nan, max(len(days) - 1, 0)
    moves = history.steps(list(dict.fromkeys([first, second])), days).dropna()
    return float(moves[first].corr(moves[second], min_periods=FEWEST_DAYS)), len(moves)


def state_correlation(trades: Trades, which: Mask, correlation: Array, source: np.ndarray) -> None:
    """Put the correlation that prices these trades, and where it comes from, among the book's columns."""
    trades.extra |= {
        "correlation": np.where(which, correlation, np.nan),
        "correlation_source": pd.Series(source).where(which).to_numpy(object),
    }
