"""Merge the columns of all files into one for each risk factor. Sources must agree on the days that they share."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.conventions import Conventions
from risk.market.dates import Days, as_days
from risk.market.factors import RiskFactor, Tenor, factor, inverted
from risk.market.kinds import Kind
from risk.market.settings import MarketSource
from risk.market.sources.files import Origin
from risk.problems import Problem

if TYPE_CHECKING:
    from risk.market.quotes import Quotes

SAME_QUOTE = 1e-6  # relative
SAME_QUOTE_INVERTED = 2e-4  # a reciprocal is rounded
OUTRIGHT_POINT = 0.01  # for a pair that has only outrights, whose points nobody quotes
_name_of = cache(RiskFactor.__str__)  # asked again for each snapshot


class MergedQuotes:
    """`columns` has each factor's quotes on `days`. Their origins and any faults go to `quotes`."""

    def __init__(self, quotes: "Quotes", days: Days) -> None:
        self.quotes, self.days = quotes, days
        self.columns: dict[str, Array] = {}

    def frame(self) -> pd.DataFrame:
        values = np.reshape(list(self.columns.values()), (len(self.columns), len(self.days)))
        return pd.DataFrame(values.T, pd.DatetimeIndex(self.days, name="date"), list(self.columns), copy=False)

    def add_all(self, origins: Sequence[Origin]) -> None:
        """Merge columns as they were read. Outrights come last, as they need the spots."""
        in_order = sorted(origins, key=lambda origin: origin.ticker.is_outright)
        for (_, are_outrights), run in groupby(in_order, lambda origin: (id(origin.series), origin.ticker.is_outright)):
            own = list(run)
            days = as_days(own[0].series.frame.index)
            kept = np.isin(days, self.days)
            slots, levels = np.searchsorted(self.days, days[kept]), np.array([one.numbers for one in own])[:, kept]
            levels /= np.array([[one.divisor] for one in own])
            for origin, its in zip(own, levels, strict=True):
                self.add(origin.quoted, slots, self._points(origin, slots, its) if are_outrights else its, origin)
        self.columns = {name: levels for name, levels in self.columns.items() if not np.isnan(levels).all()}

    def add(self, quoted: RiskFactor, slots: np.ndarray, levels: Array, origin: Origin) -> None:
        name, tolerance = _name_of(quoted), SAME_QUOTE
        if quoted.is_fx_spot and Kind.FX_SPOT.factor(inverted(quoted.subject)) in self.columns:
            with np.errstate(divide="ignore"):
                name, levels, tolerance = Kind.FX_SPOT.factor(inverted(quoted.subject)), 1 / levels, SAME_QUOTE_INVERTED
        if name not in self.columns:
            self.columns[name] = np.full(len(self.days), np.nan)
        before = self.columns[name][slots]
        if np.count_nonzero(is_new := np.isnan(before)) < len(before):
            if (differs := np.abs(before - levels) > tolerance * np.abs(levels)).any():
                self._refuse_difference(name, slots, levels, differs, origin)
            levels = np.where(is_new, levels, before)
        self.columns[name][slots] = levels
        self.quotes.origins.setdefault(name, []).append(origin)

    def _refuse_difference(
        self, name: str, slots: np.ndarray, levels: Array, differs: np.ndarray, origin: Origin
    ) -> None:
        at, own = np.flatnonzero(differs), self.columns[name]
        remedy = "Keep one source for each day: list a column under `skip`, or decide a day under `overrides`"
        for shift, late in ((-1, origin), (1, self.quotes.origins[name][0])):
            beside = own[np.clip(slots[at] + shift, 0, len(own) - 1)]
            if len(at) > 2 and np.isclose(beside, levels[at], rtol=SAME_QUOTE_INVERTED).mean() > 0.7:
                remedy = (
                    f"{late.series.name} runs a day behind the other; add `shift_days: -1` to its entry under `market`"
                )
        day = self.days[slots[at[-1]]]
        message = (
            f"{name} on {day} is {own[slots[at[-1]]]:.8g} here but {levels[at[-1]]:.8g} in {origin.series.name} "
            f"({origin.column}); they differ on {len(at):,} days. {remedy}"
        )
        self.quotes.refuse(name, message, day)

    def _point(self, quoted: RiskFactor) -> float:
        return self.quotes.conventions.point(quoted.subject) or 1.0  # if it is not known, the points are refused

    def _points(self, origin: Origin, slots: np.ndarray, outrights: Array) -> Array:
        """An outright forward less the same day's spot, in points."""
        pair = origin.quoted.subject
        spots = self._spot(pair)
        spots = (self._spot(f"{pair[:3]}USD") * self._spot(f"USD{pair[3:]}") if np.isnan(spots).all() else spots)[slots]
        if (lost := np.isnan(spots) & ~np.isnan(outrights)).any():
            note = f"{origin.series.name}: outrights of {pair} are left out on {lost.sum():,} days that lack its spot"
            self.quotes.warnings += [note] * (note not in self.quotes.warnings)
        return np.round((outrights - spots) / self._point(origin.quoted), 8)

    def _spot(self, pair: str) -> Array:
        if (name := Kind.FX_SPOT.factor(pair)) in self.columns:
            return self.columns[name]
        with np.errstate(divide="ignore"):
            return 1 / self.columns.get(Kind.FX_SPOT.factor(inverted(pair)), np.full(len(self.days), np.nan))


def infer_point_sizes(conventions: Conventions, origins: Sequence[Origin]) -> None:
    """Where a pair's point has no usual size, take the one that all its tickers bring."""
    by_pair: dict[str, list[Origin]] = {}
    for origin in origins:
        if origin.quoted.is_forward_points and conventions.point(origin.quoted.subject) is None:
            by_pair.setdefault(origin.quoted.subject, []).append(origin)
    for pair, own in by_pair.items():
        sizes = {one.ticker.point for one in own if not one.ticker.is_outright}
        size = sizes.pop() if len(sizes) == 1 else None if sizes else own[0].ticker.point or OUTRIGHT_POINT
        if size:
            conventions.change_pair(pair, point=size)


def check_curve_quotes(quotes: "Quotes", names: Sequence[str]) -> None:
    """Refuse a rate that is given in two ways, and a curve that is only partly in par yields."""
    rates = [name for name in names if factor(name).is_rate]
    par = {
        factor(name).subject: one.source for name in rates for one in quotes.origins[name] if one.source.quotes == "par"
    }
    for name in rates:
        own, currency = quotes.origins[name], factor(name).subject
        if currency not in par:
            if len({one.source.quotes for one in own}) > 1:
                quotes.refuse(name, f"{name} is given as both zero and deposit rates; keep one")
            continue
        for one in own:
            if not _is_par_yield(one, par[currency], quotes.conventions.currencies[currency].day_count):
                message = f"{name} and other {currency} rates mix par yields with other rates; give the curve one way"
                quotes.problems.append(Problem(message, one.series.name, column=one.column))
        if own[0].source.quotes != "par":
            terms = par[currency].model_dump(include={"quotes", "coupons_per_year", "day_count"})
            own[0] = own[0]._replace(source=own[0].source.model_copy(update=terms))


def _is_par_yield(origin: Origin, par: MarketSource, usual_day_count: int) -> bool:
    """A deposit no longer than a coupon period is a par yield too, if its day count is the same."""
    source = origin.source
    if source.quotes == "deposit":
        is_single = Tenor.parse(origin.quoted.tenor).months * par.coupons_per_year <= 12
        return is_single and (source.day_count or usual_day_count) == (par.day_count or 365)
    return (source.quotes, source.coupons_per_year, source.day_count) == ("par", par.coupons_per_year, par.day_count)
