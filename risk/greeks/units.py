"""Raw derivatives, and their conversion to Greeks in the units that desks quote."""

from typing import NamedTuple

import numpy as np

from risk.book import Book
from risk.kernel.arrays import Array
from risk.market.grid import Grid, MarketGrid
from risk.pricing.slices import Slice, smile_terms, vol_step_share
from risk.valuation.revaluation import todays_slices
from risk.valuation.tasks import MarketLike

GREEKS = ("delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "vanna", "volga", "charm")
PERCENT, BASIS_POINT = 0.01, 0.0001


class Derivatives(NamedTuple):
    """The derivatives of each trade's value in its quote currency.

    They are by log spot (by the price itself where vols are normal), and time is in days.
    """

    spot: Array
    spot_spot: Array
    vol: Array
    spot_vol: Array
    vol_vol: Array
    time: Array
    spot_time: Array
    domestic: Array
    foreign: Array
    spot_other_smile: Array  # under the smile dynamics that are not in use


class Marks(NamedTuple):
    """Today's market as each trade sees it; NaN for a trade that is not priced."""

    spot: Array
    forward: Array
    discount: Array
    total_vol: Array
    years: Array
    fx_rate: Array  # reporting currency per unit of the quote currency
    vol_scale: Array  # a vol point is 1% of this: 1, or for normal vols the price that makes them like lognormal ones
    vol_step_share: Array  # of the usual step in vol; less on a steep smile
    is_normal: Array

    @classmethod
    def of(cls, book: Book, market: MarketLike) -> "Marks":
        given, today = todays_slices(book, market)
        columns = today.spot, today.forward, today.discount, today.total_vol, book.grid.years, np.exp(given.log_fx)
        by_vol = _vol_scale(book.grid, today), vol_step_share(smile_terms(today))
        padded = [np.append(column, np.nan) for column in (*columns, *by_vol)]
        return cls._make([*padded, np.append(book.grid.is_normal, False)]).take(book.slice_of)

    def take(self, which: np.ndarray) -> "Marks":
        return Marks(*(column[which] for column in self))


def _vol_scale(grid: Grid, today: Slice) -> Array:
    """The change in a normal vol per change in the lognormal one, at the money: F exp(-vol^2 T / 8).

    Near a price of zero that would hide the risk, so the scale is at least the normal vol itself. The calculator's
    rows are never added, and keep the unit of their own vol.
    """
    if not isinstance(grid, MarketGrid):
        return np.ones(len(grid))
    vol = np.divide(today.total_vol, np.sqrt(grid.years), out=np.zeros(len(grid)), where=grid.years > 0)
    price = np.where(is_scaled := grid.is_normal & (vol > 0), np.maximum(np.abs(today.forward), vol), 1.0)
    return np.where(is_scaled, price * np.exp(-((today.total_vol / price) ** 2) / 8), 1.0)


def in_desk_units(raw: Derivatives, marks: Marks, *, is_bound: bool = False) -> dict[str, Array]:
    """The Greeks as docs/outputs.md defines them. With `is_bound`, `raw` holds tolerances, which only add up."""
    per_spot = 1 / np.where(marks.is_normal, 1.0, marks.spot)
    curvature = raw.spot_spot + (raw.spot if is_bound else -raw.spot)
    vol_point = PERCENT * marks.vol_scale
    return {
        "delta": raw.spot * per_spot,
        "gamma": PERCENT * np.where(marks.is_normal, raw.spot_spot * np.abs(marks.spot), curvature * per_spot),
        "vega": vol_point * raw.vol * marks.fx_rate,
        "theta": raw.time * marks.fx_rate,
        "rho_dom": BASIS_POINT * raw.domestic * marks.fx_rate,
        "rho_for": BASIS_POINT * raw.foreign * marks.fx_rate,
        "vanna": vol_point * raw.spot_vol * per_spot,
        "volga": vol_point * vol_point * raw.vol_vol * marks.fx_rate,
        "charm": raw.spot_time * per_spot,
        "delta_other_smile": raw.spot_other_smile * per_spot,
    }
