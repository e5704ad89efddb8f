"""Vols quoted by delta, such as VOL.EURUSD.1M.25C, turned into the risk reversals and butterflies that are factors."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from risk.market.factors import RiskFactor, factor
from risk.market.kinds import DELTA_VOLS

if TYPE_CHECKING:
    from risk.market.quotes import Quotes


class Spread(NamedTuple):
    """A risk reversal or a butterfly, and the name of the call's vol that it came from."""

    quoted: RiskFactor
    levels: pd.Series
    call: str


def is_delta_vol(name: str) -> bool:
    return factor(name).quote in DELTA_VOLS


def spreads(quotes: "Quotes", columns: Mapping[str, pd.Series]) -> Iterator[Spread]:
    """RR = call - put and BF = (call + put) / 2 - ATM, on the days that have all that they need.

    Such a butterfly is a smile strangle, so the pair's convention is set to that.
    """
    given = [factor(name) for name in columns if is_delta_vol(name)]
    for subject in dict.fromkeys(quoted.subject for quoted in given):
        _use_smile_strangles(quotes, subject, columns)
    for pillar, delta in dict.fromkeys((quoted._replace(quote=""), quoted.quote[:-1]) for quoted in given):
        call, put, atm = names = [f"{pillar}.{delta}C", f"{pillar}.{delta}P", pillar.atm_vol]
        at_fault = call if call in columns else put
        if lacking := [name for name in names if name not in columns]:
            quotes.refuse(at_fault, f"{at_fault} needs {' and '.join(lacking)}; add it")
            continue
        for name in (call, put):
            for day in columns[name].index[columns[name] <= 0][-1:]:
                remedy = "give the option's own vol, not its spread to ATM"
                quotes.refuse(name, f"{name} is not positive on {day:%Y-%m-%d}; {remedy}", day)
        reversal, butterfly = columns[call] - columns[put], (columns[call] + columns[put]) / 2 - columns[atm]
        if butterfly.isna().all():
            quotes.refuse(call, f"no day has all of {', '.join(names)}; check their dates")
            continue
        # Rounded, so that quotes that move together leave a spread that stands exactly still.
        yield Spread(pillar._replace(quote=f"RR{delta}"), reversal.dropna().round(14), call)
        yield Spread(pillar._replace(quote=f"BF{delta}"), butterfly.dropna().round(14), call)


def _use_smile_strangles(quotes: "Quotes", subject: str, columns: Mapping[str, pd.Series]) -> None:
    conventions = quotes.conventions
    if not conventions.smile(subject).market_strangle:
        return
    for name in [name for name in columns if factor(name).subject == subject and factor(name).quote[:2] == "BF"][:1]:
        message = (
            f"{name} is read as a market strangle, but {subject} also has call and put vols by delta. Quote all its "
            f"tenors one way; or, if that is a smile strangle, set `pairs: {{{subject}: {{strangle: smile}}}}`"
        )
        quotes.refuse(name, message)
    conventions.change_pair(subject, strangle="smile")
