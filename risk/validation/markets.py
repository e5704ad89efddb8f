"""Each trade's market, built again on QuantLib's curves from today's pillars, and bumped for its Greeks.

Only the pillars' dates and levels are ours, and the shape of the smile, which `smiles.py` checks.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import QuantLib as ql

from risk.book import Book
from risk.kernel.arrays import Array, Indices, Mask
from risk.market.dates import DAYS_A_YEAR, quantlib_date
from risk.market.factors import factor
from risk.market.grid import MarketGrid, Wiring
from risk.market.kinds import Kind
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.pricing.slices import QUANTITIES, Linear, make_slice, smile_total_vol

# The bumps of each trade: none; spot, vol, the domestic and the foreign curve up and down; one and two ticks of time.
SPOT, VOL, DOMESTIC, FOREIGN = (np.eye(11)[n] - np.eye(11)[n + 1] for n in (1, 3, 5, 7))
TICKS = np.eye(11)[9] + 2 * np.eye(11)[10]
VOL_STEP, RATE_STEP, STRIKE_STEP = 1e-3, 2e-5, 1e-4  # as a share of the lowest vol; absolute; in total vols
# QuantLib has only whole days, about 109,000 of them. For a fine theta, one of them stands for a tick: part of a day.
MOST_TICKS, MOST_TICKS_A_DAY = 100_000, 256
FAR_DAYS = 36_500


class Inputs(NamedTuple):
    """The market to one trade's expiry and delivery. `total_vol` is vol x sqrt(years) at its strike."""

    spot: float
    forward: float
    discount: float
    total_vol: float
    skew: float  # the total vol's slope in the log strike
    to_spot_date: float  # the discount factor
    ticks_passed: float


class QuantLibMarket:
    """Today's zero curves and ATM vol curves as QuantLib objects."""

    def __init__(self, market: Market) -> None:
        self.market, self.layout, self.today = market, market.layout, quantlib_date(market.as_of)
        self.curve, self.vols = cache(self._curve), cache(self._vols)
        self._discount = cache(lambda currency, years: self.curve(currency).discount(years))  # pairs share dates

    def _dates(self, years: Sequence[float] | Array) -> list[ql.Date]:
        return [self.today + round(each * DAYS_A_YEAR) for each in years]

    def _curve(self, currency: str) -> ql.DiscountCurve:
        """A QuantLib zero curve: log-linear in discount factors, with a flat zero rate past the last pillar."""
        names, years = self.layout.curve(currency)
        rates, years = self.market.levels[[*names, names[-1]]].to_numpy(), np.append(years, FAR_DAYS / DAYS_A_YEAR)
        return ql.DiscountCurve(self._dates([0, *years]), [1.0, *np.exp(-rates * years)], ql.Actual365Fixed())

    def _vols(self, wiring: Wiring, shift: float) -> ql.BlackVarianceCurve:
        assert wiring.vols
        names, years = wiring.vols
        vols = [self._atm_vol(name, time) + shift for name, time in zip(names, years, strict=True)]
        curve = ql.BlackVarianceCurve(self.today, self._dates(years), vols, ql.Actual365Fixed(), False)
        curve.enableExtrapolation()
        return curve

    def _atm_vol(self, name: str, years: float) -> float:
        """The quote, unless a smile free of arbitrage had to move it. `smiles.py` reports such a move."""
        if name in self.layout.surface(factor(name).subject).wings and not (smile := self.market.smile(name)).is_usual:
            return float(smile.total_vol / math.sqrt(years))
        return float(self.market.levels[name])

    def discount(self, currency: str, years: float) -> float:
        return self._discount(currency, years) if years > 0 else 1.0

    def growth(self, pair: str, start: float, end: float) -> float:
        """The ratio of the pair's forward to `end` to its forward to `start`."""
        if pair[:3] == pair[3:]:
            return 1.0
        base, quote = (self.discount(code, end) / self.discount(code, start) for code in (pair[:3], pair[3:]))
        return base / quote

    def todays_rate(self, base: str, quote: str) -> float:
        legs = self.layout.route(base, quote).items()
        return math.prod(
            (self.market.levels[Kind.FX_SPOT.factor(leg)] / self.growth(leg, 0.0, self.layout.spot_years(leg))) ** power
            for leg, power in legs
        )

    def spot(self, wiring: Wiring) -> float:
        pair, contract = wiring.subject.underlying, wiring.subject.contract
        if contract:
            return float(self.market.levels[contract])
        return self.todays_rate(pair[:3], pair[3:]) * self.growth(pair, 0.0, self.layout.spot_years(pair))


class BumpedInputs:
    """The `Inputs` of a book's priced trades, today and under each bump that their Greeks need."""

    def __init__(self, book: Book, market: Market, strikes: Array, with_smile: Mask, fineness: float) -> None:
        grid, theirs = book.grid, QuantLibMarket(market)
        assert isinstance(grid, MarketGrid)
        self.theirs, self.book, self.strikes, self.with_smile = theirs, book, strikes, with_smile
        days = np.round(grid.years * DAYS_A_YEAR)
        ticks_a_day = np.minimum(2 ** np.floor(np.log2(MOST_TICKS / np.maximum(days, 1))), MOST_TICKS_A_DAY * fineness)
        table, fx, vol_step = np.zeros((4, len(grid), len(TICKS))), np.ones(len(grid)), np.zeros(len(grid))
        spot = np.zeros(len(grid))
        used = np.unique(book.slice_of)
        for wiring, where in grid.by_subject(used):
            slices = used[where]
            spot[slices], fx[slices] = theirs.spot(wiring), theirs.todays_rate(wiring.quote, market.layout.currency)
            if wiring.surface:
                vol_step[slices] = VOL_STEP * market.levels[wiring.surface.atm.names].min()
            for at in slices.tolist():
                times = grid.years[at], grid.delivery_years[at], grid.spot_years[at]
                table[:, at] = self._of_slice(wiring, *times, 1 / (ticks_a_day[at] * DAYS_A_YEAR), vol_step[at])
        at = book.slice_of
        self.growth, self.discount, self.total_vol, self.to_spot_date = table[:, at]
        self.spot, self.fx, self.vol_step, self.ticks_a_day = spot[at], fx[at], vol_step[at], ticks_a_day[at]
        self.days, self.is_normal = days[at], grid.is_normal[at]
        self._shapes = self._smile_shapes(market, vol_step, ticks_a_day)

    def _of_slice(self, wiring: Wiring, years: float, delivery: float, lag: float, tick: float, step: float) -> Array:
        theirs, name, rolled = self.theirs, wiring.subject.underlying, TICKS.astype(int)
        deliveries = np.maximum(delivery - tick * np.arange(3), 0.0)
        discount = np.array([theirs.discount(wiring.quote, each) for each in deliveries])[rolled]
        discount *= np.exp(-RATE_STEP * DOMESTIC * delivery)
        growth, variance = np.ones(len(TICKS)), np.zeros(len(TICKS))
        if wiring.foreign:
            growth = np.array([theirs.growth(name, lag, each) for each in deliveries])[rolled]
            growth *= np.exp(RATE_STEP * (DOMESTIC - FOREIGN) * (delivery - lag))
        if wiring.surface and years > 0:
            variance[:] = theirs.vols(wiring, 0.0).blackVariance(years, 1.0)
            for bump in np.flatnonzero(VOL + TICKS):
                variance[bump] = theirs.vols(wiring, step * VOL[bump]).blackVariance(years - tick * TICKS[bump], 1.0)
        to_spot_date = theirs.discount(wiring.quote, lag) * np.exp(-RATE_STEP * DOMESTIC * lag)
        return np.array([growth, discount, np.sqrt(variance), to_spot_date])

    def _smile_shapes(self, market: Market, vol_step: Array, ticks_a_day: Array) -> Array:
        """Our slices' quantities under each bump: slices x quantities x bumps."""
        book, grid = self.book, self.book.grid
        state = market.state(ScenarioSet.unchanged(), book.factors)
        today, later = ((grid.matrix(roll) @ state).reshape(-1, QUANTITIES, 1) for roll in (0.0, 0.5))
        shapes = today + 2 * (later - today) * TICKS / ticks_a_day[:, None, None]
        for underlying, trades in book.by_underlying.items():
            if len(slices := np.unique(book.slice_of[trades[self.with_smile[trades]]])):
                state = market.state(market.bumps(underlying, vol=vol_step[slices[0]] * VOL[3:5]), book.factors)
                shapes[slices, :, 3:5] = (grid.matrix() @ state).reshape(-1, QUANTITIES, 2)[slices]
        return shapes

    def inputs(self, rows: Indices, spot_step: Array) -> Array:
        """Trades x bumps x the fields of `Inputs`. `spot_step` is in the units of spot."""
        spot = self.spot[rows, None] + spot_step[:, None] * SPOT
        forward, total_vol, skew = spot * self.growth[rows], self.total_vol[rows].copy(), np.zeros(spot.shape)
        if (k := self.with_smile[rows] & (total_vol[:, 0] > 0)).any():
            slices, strikes = self.book.slice_of[rows][k], np.log(self.strikes[rows][k, None])
            sticks = self.theirs.market.sticky_strike & (TICKS == 0)  # as time passes, the smile follows the forward
            centre = np.log(np.where(sticks, forward[k][:, :1], forward[k]))
            given = Linear(*self._shapes[slices].swapaxes(0, 1))
            ours = make_slice(given, centre, self.book.grid.atm_shift[slices, None], False)
            step = STRIKE_STEP * total_vol[k]
            low, middle, high = (smile_total_vol(ours, strikes + side * step) / ours.total_vol for side in (-1, 0, 1))
            skew[k], total_vol[k] = total_vol[k] * (high - low) / (2 * step), total_vol[k] * middle
        columns = spot, forward, self.discount[rows], total_vol, skew, self.to_spot_date[rows], TICKS
        return np.stack(np.broadcast_arrays(*columns), axis=-1)
