"""Whether each series of a table moves by log changes, as a price does, or by differences, as an interest rate does."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

from risk.market.conventions import CURRENCIES, Conventions
from risk.market.factors import factor
from risk.market.sources.tickers import read_ticker, with_year

MoveKind = Literal["log", "absolute", "given"]

LEAST_PERSISTENCE = 0.5  # the autocorrelation of levels; returns have next to none
NEAR_ZERO = 1.0  # percent: values alone show a rate only if it dips so low, since a managed currency moves like one
HIGHEST_RATE = 50.0  # percent: a series that goes higher, such as 3M copper, is a rate only by its name
TAIL = 0.2  # the share of a series' days that count as its high levels, and as its low ones
WIDE_RANGE = 3.0  # high levels over low ones; in a narrower range, both kinds of move rank the days alike
RATE_ELASTICITY, PRICE_ELASTICITY = 0.5, 0.8  # between these, both kinds of move fit about as well
CLEAR_MAJORITY = 0.75  # of the series whose values are clear
LEAST_RATES = 1 / 3  # of the series with no telling name: with so many clear rates, the unclear ones are too

VOL_WORDS = {"vol", "vols", "volatility", "atm", "iv", "vix"}
RATE_WORDS = {"yield", "yields", "yld", "interest", "spread", "percent", "pct", "%", "bp", "bps", "rr", "bf"}
RATE_WORDS |= {"libor", "euribor", "sofr", "sonia", "estr", "eonia", "ois", "repo", "dgs", "policy", "deposit"}
FX_WORDS = {"fx", "exchange", "outright"}
NOT_A_UNIT = re.compile(r"(?<=\d)%|^BP\b")  # a grade or coupon, as in "Fuel oil 3.5%", and the oil company
TENOR = re.compile(r"(?<!\d)\d{1,3} ?(d|w|wk|m|mo|month|y|yr|year)s?(?![a-z])", re.IGNORECASE)


def kinds_of_move(levels: pd.DataFrame, headers: Mapping[str, Sequence[str]]) -> pd.Series:
    """Each series' `MoveKind`: by its name and its other `headers` if they tell, and else by its values."""
    lowest, highest, conventions = levels.min(), levels.max(), Conventions()
    texts = [[name, *headers.get(name, ())] for name in levels]
    named = pd.Series([_by_name(each, conventions) for each in texts], levels.columns, object)
    has_tenor = np.array([bool(TENOR.search(" ".join(each))) for each in texts])
    may_be_wide = named.isna() & (lowest > 0) & (highest > WIDE_RANGE * lowest)
    elasticity = _elasticity(levels.loc[:, may_be_wide]).reindex(levels.columns)
    kinds = pd.Series(None, levels.columns, object).case_when(
        [
            (_are_returns(levels), "given"),
            (lowest <= 0, "absolute"),
            (named.notna(), named),
            (highest > HIGHEST_RATE, "log"),
            ((lowest < NEAR_ZERO) & (has_tenor | (elasticity < RATE_ELASTICITY)), "absolute"),
            (elasticity > PRICE_ELASTICITY, "log"),
            (has_tenor, "absolute"),
        ]
    )
    # The rest follow the series whose values are clear. A price that was negative for a day says nothing of the others.
    is_unnamed = named.isna() & (kinds != "given") & highest.notna()
    votes = kinds[is_unnamed & ((levels <= 0).sum() != 1)].dropna()
    are_rates = (votes == "absolute").sum() >= max(CLEAR_MAJORITY * len(votes), LEAST_RATES * is_unnamed.sum(), 1)
    return kinds.fillna("absolute" if are_rates else "log").astype("str")


def _by_name(texts: Sequence[str], conventions: Conventions) -> str | None:
    """The default shock of a risk factor or a vendor's ticker, or the kind that a header's words or unit point to."""
    for text in texts:
        ticker = read_ticker(text, conventions)
        with suppress(ValueError):
            return factor(with_year(ticker.factor, 2000) if ticker else text).default_shock
    header = " ".join(NOT_A_UNIT.sub("", text) for text in texts).lower()
    words = set(re.findall(r"[a-z]+|%", header))
    if words & (VOL_WORDS | {"price", "prices"}) and not words & {"rr", "bf", "spread"}:
        return "log"
    if words & RATE_WORDS:
        return "absolute"
    pairs = re.findall(r"(?<![A-Z])([A-Z]{3})[/_-]?([A-Z]{3})(?![A-Z])", header.upper())
    return "log" if words & FX_WORDS or any(one in CURRENCIES and other in CURRENCIES for one, other in pairs) else None


def _are_returns(levels: pd.DataFrame) -> pd.Series:
    """The series of both signs with little autocorrelation, such as returns or P&L."""
    centred = levels - levels.mean()
    persistence = (centred * centred.shift()).mean() / (centred**2).mean()
    return (levels.min() < 0) & (levels.max() > 0) & (persistence < LEAST_PERSISTENCE)


def _elasticity(levels: pd.DataFrame) -> pd.Series:
    """The power of its level by which each positive series' changes grow; NaN if its range is too narrow to tell.

    That power is near 1 for a price, and near 0 for an interest rate.
    """
    middle, size = (levels + levels.shift()) / 2, levels.diff().abs()
    # Only days with a change count, or a rate that rests on a floor would seem to move little at low levels.
    place = middle.where(size > 0).rank(pct=True, method="first")
    low, high = place <= TAIL, place > 1 - TAIL
    level_ratio = middle.where(high).mean() / middle.where(low).mean()
    size_ratio = size.where(high).mean() / size.where(low).mean()
    with np.errstate(divide="ignore"):
        return (np.log(size_ratio) / np.log(level_ratio)).where(level_ratio > WIDE_RANGE)
