"""Edits that book exotics under another model. Validation, model risk and reconciliation share them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from risk.book import Book, ModelGroup
from risk.kernel.arrays import Array
from risk.market.dates import as_days, years_between
from risk.market.history import History

CONTINUITY_CORRECTION = 0.5826  # Broadie, Glasserman and Kou (1997): -zeta(1/2) / sqrt(2 pi)
MONITORING_DATES_A_YEAR = {"daily": 252, "weekly": 52, "monthly": 12}
LEVELS = ("barrier", "barrier_low", "barrier_high")


def has_live_barrier(trades: pd.DataFrame) -> pd.Series | bool:
    return trades["barrier_type"].notna() & (trades["status"] == "live") if "barrier_type" in trades else False


def mixing_weights(book: Book) -> Array:
    """The mixing weight of each trade that the solver prices, and NaN for the others."""
    weights = np.full(len(book), np.nan)
    for group in (group for group in book.model_groups if group.model.name == "local_vol"):
        weights[group.trades] = group.terms["mixing"]
    return weights


def with_lognormal_averages(book: Book) -> Book:
    """The book with its Asians at the smile's vol for their strike."""

    def lognormal(group: ModelGroup) -> ModelGroup:
        return replace(group, terms={**group.terms, "heeds_local_vol": np.zeros(len(group.trades), bool)})

    return replace(
        book,
        model_groups=[lognormal(group) if "heeds_local_vol" in group.terms else group for group in book.model_groups],
    )


def _where(which: pd.Series | bool, edited: pd.DataFrame, typed: pd.DataFrame) -> pd.DataFrame:
    """The edit for these rows alone, as a ticket's other legs may not take it."""
    if np.all(which):
        return edited
    return edited.astype(object).where(pd.Series(which, typed.index), typed.reindex(columns=edited.columns), axis=0)


def under_local_vol(
    typed: pd.DataFrame, trades: pd.DataFrame, history: History, mixing: float | Mapping[str, float] = 0.0
) -> pd.DataFrame:
    """Book live barriers under the finite-difference solver, with one mixing weight or one for each underlying."""
    weights = trades["underlying"].astype("str").map(mixing) if isinstance(mixing, Mapping) else mixing
    return _where(has_live_barrier(trades), typed.assign(model="local_vol", mixing=weights), typed)


def under_vanna_volga(typed: pd.DataFrame, trades: pd.DataFrame, history: History) -> pd.DataFrame:
    """Book live barriers under the closed forms. Those with monitoring dates become shifted continuous ones."""
    is_live = has_live_barrier(trades)
    is_discrete = trades["monitoring"].isin(list(MONITORING_DATES_A_YEAR)) & (trades["model"] != "closed_form")
    if is_discrete.any():
        typed = _where(is_live & is_discrete, shifted_barriers(typed, trades, history, "daily"), typed)
    return _where(is_live, typed.assign(model="closed_form", mixing=np.nan), typed)


def shifted_barriers(typed: pd.DataFrame, trades: pd.DataFrame, history: History, frequency: str) -> pd.DataFrame:
    """Replace a barrier that has monitoring dates by a continuous one further out (Broadie, Glasserman and Kou)."""
    vol = trades["total_vol"] / np.sqrt(np.maximum(years_between(history.as_of, as_days(trades["expiry"])), 1e-9))
    dates_a_year = (
        trades["monitoring"].astype(object).map(MONITORING_DATES_A_YEAR).fillna(MONITORING_DATES_A_YEAR[frequency])
    )
    out = np.exp(CONTINUITY_CORRECTION * vol / np.sqrt(dates_a_year))
    side = np.where(trades["barrier_type"].astype(str).str.startswith("up"), 1, -1)
    levels = {name: trades[name] * out**power for name, power in zip(LEVELS, (side, -1, 1), strict=True)}
    # A past close between two monitoring dates was no touch, so the past is left out.
    opens = trades["window_start"].where(trades["window_start"] > history.as_of)
    return typed.assign(**levels, monitoring="continuous", model="", trade_date="", window_start=opens)
