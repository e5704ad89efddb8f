"""From a loss appetite to the largest position in each underlying, and a stress limit for each book."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from risk.book import TOTAL, book_spellings
from risk.market.factors import inverted
from risk.market.history import History
from scenarios.limits.settings import Limit
from scenarios.stress.correlations import FAMILY
from scenarios.stress.extremes import Extreme
from scenarios.var.settings import VarSettings

SMALLEST_WEIGHT = 0.05  # of the largest loss among a book's siblings, so that a flat book may still trade


def largest_positions(history: History, extremes: Sequence[Extreme], appetite: float) -> pd.DataFrame:
    """The long and the short position, in the reporting currency, that lose `appetite` in that move alone.

    In a pair with the reporting currency, the position is in the other currency. Otherwise it is a delta.
    """
    reporting, rows = history.layout.currency, dict[str, dict]()
    for extreme in extremes:
        name, is_pair = extreme.underlying, history.layout.conventions.is_pair(extreme.underlying)
        move = extreme.move if extreme.direction == "up" else -extreme.move
        change = math.expm1(move) if extreme.kind == "log" else move / abs(history.prices(name).iloc[-1])
        held = inverted(name) if is_pair and name[:3] == reporting else name
        change = change if held == name else -change / (1 + change)
        position = held[:3] if is_pair and held[3:] == reporting else name
        row = rows.setdefault(name, {"underlying": name, "position": position})
        side = "long" if change < 0 else "short"
        row |= {f"{side}_loses": abs(change), f"largest_{side}": appetite / abs(change)}
    table = pd.DataFrame(rows.values())[
        ["underlying", "position", "long_loses", "short_loses", "largest_long", "largest_short"]
    ]
    return table.assign(threshold=table[["largest_long", "largest_short"]].min(axis=1).map(rounded_down))


def stress_limits(stress: pd.DataFrame, nodes: Sequence[str], appetite: float) -> pd.DataFrame:
    """Each book's limit is shared among the books under it, in proportion to their own worst losses today.

    Nothing is granted for diversification: they add up to no more than their parent's.
    """
    worst = stress[stress["family"] == "evt"].groupby("book")["worst_pnl"].min()
    losses = 0.0 - worst.reindex(nodes, fill_value=0.0)
    books = losses.drop(TOTAL)
    parents = [book.rpartition("/")[0] or TOTAL for book in books.index]
    largest = books.groupby(parents).transform("max")
    weights = np.maximum(books, SMALLEST_WEIGHT * largest).where(largest > 0, 1.0)
    thresholds = {TOTAL: appetite}
    for (book, share), parent in zip(
        (weights / weights.groupby(parents).transform("sum")).items(), parents, strict=True
    ):
        thresholds[book] = rounded_down(share * thresholds[parent])
    table = pd.DataFrame({"loss": losses, "threshold": thresholds}).loc[losses.index].reset_index(names="book")
    return table.assign(utilisation=table["loss"] / table["threshold"])


def as_limits(
    positions: pd.DataFrame, books: pd.DataFrame | None, appetite: float, with_correlations: Collection[str] = ()
) -> list[Limit]:
    """The stress limits of the books `with_correlations` also read the stressed correlations."""
    thresholds = {TOTAL: appetite} if books is None else dict(zip(books["book"], books["threshold"], strict=True))
    limits = [
        Limit(
            book=book,
            measure="stress",
            scenarios=["evt"] + [FAMILY] * (book in with_correlations),
            threshold=threshold,
            may_be_empty=book != TOTAL,
        )
        for book, threshold in thresholds.items()
    ]
    for underlying, position, threshold in positions[["underlying", "position", "threshold"]].to_numpy():
        what = (
            {"measure": "delta", "underlying": underlying}
            if position == underlying
            else {"measure": "open_position", "currency": position}
        )
        limits.append(Limit(book=TOTAL, **what, threshold=threshold))
    return limits


def labels_as_in(current: Sequence[Limit], proposed: Sequence[Limit]) -> list[str]:
    """For each proposed limit, the label of the current one that measures the same thing, or else its own."""
    var = VarSettings()  # no VaR limit is proposed, so its defaults do not matter
    spelt = book_spellings({limit.book for limit in (*current, *proposed)})
    labels = {(spelt[limit.book], limit.definition(var)): limit.label for limit in reversed(current)}
    return [labels.get((spelt[limit.book], limit.definition(var)), limit.label) for limit in proposed]


def rounded_down(amount: float) -> float:
    """Round down to three significant digits."""
    unit = 10.0 ** (math.floor(math.log10(amount)) - 2)
    return math.floor(amount / unit + 1e-9) * unit
