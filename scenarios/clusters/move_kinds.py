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
from risk.problems import InputError, first_few

MoveKind = Literal["log", "absolute", "given"]

LEAST_PERSISTENCE = 0.5  # the autocorrelation of levels; returns have next to none
HIGHEST_RATE = 50.0  # percent: a series that goes higher, such as 3M copper, is a rate only on clear evidence
TAIL = 0.2  # the share of a series' days that count as its high levels, and as its low ones
WIDE_RANGE = 3.0  # high levels over low ones; in a narrower range, both kinds of move rank the days alike
RATE_ELASTICITY, PRICE_ELASTICITY = 0.5, 0.8  # the data are clear below the first and above the second
CLEAR_MAJORITY = 0.75  # of the series whose values are clear
LEAST_RATES = 1 / 3  # of the series with no telling name: with so many clear rates, those in a narrow range are too

VOL_WORDS = {"vol", "vols", "volatility", "atm"}
RATE_WORDS = {"yield", "yields", "yld", "interest", "spread", "percent", "pct", "%", "bp", "bps", "rr", "bf"}
RATE_WORDS |= {"libor", "euribor", "sofr", "sonia", "estr", "eonia", "ois", "repo", "dgs"}
PRICE_WORDS = {"price", "prices", "fx", "exchange"}
TENOR = re.compile(r"(?<!\d)\d{1,3} ?(d|w|wk|m|mo|month|y|yr|year)s?(?![a-z])")


def kinds_of_move(levels: pd.DataFrame, headers: Mapping[str, Sequence[str]]) -> pd.Series:
    """Each series' `MoveKind`: by its name and its other `headers` if they tell, and else by its values.

    Raises InputError if neither tells, and the choice would change the correlations.
    """
    highest, conventions = levels.max(), Conventions()
    named = [_by_name([name, *headers.get(name, ())], highest[name], conventions) for name in levels]
    kinds = pd.Series(named, levels.columns, object)
    kinds[levels.min() <= 0] = "absolute"
    kinds[_are_returns(levels)] = "given"
    is_unnamed = pd.isna(named) & (kinds != "given") & highest.notna()
    may_be_wide = highest > WIDE_RANGE * levels.min()
    is_wide, elasticity = _range_and_elasticity(levels.loc[:, kinds.isna() & may_be_wide])
    kinds[elasticity.index[is_wide & (elasticity < RATE_ELASTICITY)]] = "absolute"
    kinds[elasticity.index[is_wide & (elasticity > PRICE_ELASTICITY)]] = "log"
    kinds[kinds.isna() & (highest > HIGHEST_RATE)] = "log"

    # The rest follow the series whose values are clear. A price that was negative for a day says nothing of the others.
    is_briefly_negative = (levels.min() <= 0) & ((levels <= 0).sum() <= 1)
    votes = kinds[is_unnamed & ~is_briefly_negative].value_counts()
    usual = votes.idxmax() if len(votes) and votes.max() >= CLEAR_MAJORITY * votes.sum() else None
    if len(unclear := is_wide.index[is_wide & kinds[is_wide.index].isna()]):
        if usual is None:
            raise InputError(
                f"it is not clear whether {first_few(list(unclear))} should move by log changes or by differences, and "
                "that changes the clusters; give --moves log for prices or --moves absolute for interest rates. "
                "In a table of both, put `price` or `yield` in these series' names"
            )
        kinds[unclear] = usual
    are_rates = usual == "absolute" and votes.max() >= LEAST_RATES * is_unnamed.sum()
    return kinds.fillna("absolute" if are_rates else "log").astype("str")


def _by_name(texts: Sequence[str], highest: float, conventions: Conventions) -> str | None:
    """The default shock of a risk factor or a vendor's ticker, or the kind that a header's words or unit point to."""
    for text in texts:
        ticker = read_ticker(text, conventions)
        with suppress(ValueError):
            return factor(with_year(ticker.factor, 2000) if ticker else text).default_shock
    header = " ".join(texts).lower()
    words = set(re.findall(r"[a-z]+|%", header))
    if words & VOL_WORDS and not words & {"rr", "bf"}:
        return "log"
    if words & RATE_WORDS:
        return "absolute"
    if words & PRICE_WORDS or any(word[:3].upper() in CURRENCIES and word[3:].upper() in CURRENCIES for word in words):
        return "log"
    is_plain_rate = words & {"rate", "rates"} and not any(word.upper() in CURRENCIES for word in words)  # not CAD rate
    return "absolute" if (TENOR.search(header) or is_plain_rate) and highest <= HIGHEST_RATE else None


def _are_returns(levels: pd.DataFrame) -> pd.Series:
    """The series of both signs with little autocorrelation, such as returns or P&L."""
    centred = levels - levels.mean()
    persistence = (centred * centred.shift()).mean() / (centred**2).mean()
    return (levels.min() < 0) & (levels.max() > 0) & (persistence < LEAST_PERSISTENCE)


def _range_and_elasticity(levels: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Whether each positive series has a wide range, and the power of its level by which its changes grow.

    That power is near 1 for a price, and near 0 for an interest rate.
    """
    middle, size = (levels + levels.shift()) / 2, levels.diff().abs()
    # Only days with a change count, or a rate that rests on a floor would seem to move little at low levels.
    place = middle.where(size > 0).rank(pct=True, method="first")
    low, high = place <= TAIL, place > 1 - TAIL
    level_ratio = middle.where(high).mean() / middle.where(low).mean()
    size_ratio = size.where(high).mean() / size.where(low).mean()
    with np.errstate(divide="ignore"):
        return level_ratio > WIDE_RANGE, np.log(size_ratio) / np.log(level_ratio)
