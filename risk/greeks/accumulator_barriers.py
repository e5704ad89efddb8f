"""Accumulators' knock-out barriers, for the barrier watch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risk.book import Book, ModelGroup
from risk.greeks.redemption_watch import FAMILY_OF, with_routine
from risk.kernel.arrays import Array, Indices
from risk.market.market import Market
from risk.valuation.revaluation import revalue

BY_FIXING = ("fixing_times", "payment_times", "value_times", "strikes", "second_strikes")


def with_live_barrier(book: Book) -> list[ModelGroup]:
    """The accumulators that can still knock out."""
    groups = (
        group.take((group.terms["knock_out_low"] > 0) | np.isfinite(group.terms["knock_out_high"]))
        for group in book.model_groups
        if group.model in FAMILY_OF
    )
    return [group for group in groups if len(group.trades)]


def on_the_solver(groups: Sequence[ModelGroup]) -> list[ModelGroup]:
    """The groups priced by the PDE solver, as Monte Carlo is too noisy for a jump in delta."""
    return [replace(group, model=FAMILY_OF[group.model].value) for group in groups]


def with_barrier_columns(trades: pd.DataFrame, groups: Sequence[ModelGroup]) -> pd.DataFrame:
    """`trades` with these barriers in the columns that barrier options have."""
    table = trades.reindex(columns=["barrier_type", "barrier", "barrier_low", "barrier_high"])
    kinds, levels = table["barrier_type"].to_numpy(object, copy=True), table["barrier"].to_numpy(float, copy=True)
    for group in groups:
        low, high = group.terms["knock_out_low"], group.terms["knock_out_high"]
        kinds[group.trades], levels[group.trades] = (
            np.where(low > 0, "down_out", "up_out"),
            np.where(low > 0, low, high),
        )
    return trades.assign(**table.assign(barrier_type=pd.Categorical(kinds), barrier=levels))


def knock_out_probabilities(book: Book, groups: Sequence[ModelGroup], market: Market) -> tuple[Indices, Array]:
    """The groups' trades, and the chance that each knocks out by its last fixing."""
    rows = np.sort(np.concatenate([group.trades for group in groups]))
    units = replace(book.take(rows), quantity=np.ones(len(rows)))
    return rows, revalue(with_routine(units, market, "ends"), market, by="trade", local=True)[:, 0]


def knocked_out(terms: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The terms after a knock-out: only the guaranteed fixings. Without any, one fixing of zero units is kept."""
    count, guaranteed = len(terms["units"]), terms["guaranteed"].astype(int)
    kept = {
        name: np.fromiter((own[: max(most, 1)] for own, most in zip(terms[name], guaranteed, strict=True)), object)
        for name in BY_FIXING
    }
    no_barrier = {"knock_out_low": np.zeros(count), "knock_out_high": np.full(count, np.inf)}
    return {**terms, **kept, **no_barrier, "units": terms["units"] * (guaranteed > 0)}
