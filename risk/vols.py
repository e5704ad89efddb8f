"""Read today's vol surface: the vol and strike at a delta, the vol at a strike, and the implied vol of a price.

Arguments may be single values or sequences of one length. Vols are decimals; strikes and prices are in the quote
currency per unit of the underlying. A commodity with futures is named with its contract, such as WTI.2026-03 or WTI.M2.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.dates import Days, as_days, years_between
from risk.market.deltas import bisect, strike_at_delta
from risk.market.factors import factor
from risk.market.grid import MarketGrid, Subject, Wiring
from risk.market.kinds import Kind
from risk.market.layout import Missing, Surface, tenor_of
from risk.market.market import Market
from risk.market.scenario_set import ScenarioSet
from risk.market.smile import option_value
from risk.pricing.slices import QUANTITIES, Linear, Slice, make_slice, smile_total_vol
from risk.problems import InputError

LOG_TOTAL_VOLS = -16.0, 3.0  # between which an implied vol is looked for


class _Smiles(NamedTuple):
    underlying: str
    surface: Surface
    dates: Days
    grid: MarketGrid
    slices: Slice

    def table(self, **columns: Array) -> pd.DataFrame:
        return pd.DataFrame({"expiry": self.dates, "forward": self.slices.forward, **columns})

    def vol(self, log_strike: Array) -> Array:
        return smile_total_vol(self.slices, log_strike) / np.sqrt(self.grid.years)


def vol_at_delta(market: Market, underlying: str, expiry: Any, delta: Any) -> pd.DataFrame:
    """The `strike` and `vol` of the option with this delta: 0.25 for a 25-delta call, -0.25 for the put.

    The delta is read as the underlying's quotes are: spot or forward, with or without the premium.
    """
    expiry, delta = _broadcast(expiry, delta)
    found, sizes = _todays_smiles(market, underlying, expiry), _numbers(delta, "delta")
    forward_deltas, log_forward = sizes / _delta_discounts(market, found), found.slices.log_forward
    is_adjusted = market.layout.conventions.smile(found.underlying).premium_adjusted
    strikes = strike_at_delta(lambda at: smile_total_vol(found.slices, log_forward + at), forward_deltas, is_adjusted)
    for at in np.flatnonzero(np.isnan(strikes) | (np.abs(sizes) >= 1))[:1]:
        remedy = "write it like 0.25 for a call or -0.25 for a put, or ask for a smaller one"
        raise InputError(f"no {found.underlying} option to {found.dates[at]} has a delta of {sizes[at]:g}; {remedy}")
    return found.table(delta=sizes, strike=np.exp(log_forward + strikes), vol=found.vol(log_forward + strikes))


def vol_at_strike(market: Market, underlying: str, expiry: Any, strike: Any) -> pd.DataFrame:
    """The `vol` at which a European option with this strike is priced."""
    expiry, strike = _broadcast(expiry, strike)
    found, strikes = _todays_smiles(market, underlying, expiry), _strikes(strike)
    return found.table(strike=strikes, vol=found.vol(np.log(strikes)))


def implied_vol(market: Market, underlying: str, expiry: Any, strike: Any, call_put: Any, price: Any) -> pd.DataFrame:
    """The `vol` at which Black's formula gives a European option this present value, on today's forward and rates."""
    expiry, strike, call_put, price = _broadcast(expiry, strike, call_put, price)
    found, strikes, prices = _todays_smiles(market, underlying, expiry), _strikes(strike), _numbers(price, "price")
    sides = np.char.lower(call_put.astype(str))
    for side in sides[~np.isin(sides, ["call", "put"])][:1]:
        raise InputError(f"call_put is {side}; write call or put")
    moneyness, signs = np.log(strikes) - found.slices.log_forward, np.where(sides == "call", 1.0, -1.0)

    def value(log_total_vol: Array) -> Array:
        return found.slices.discount * found.slices.forward * option_value(moneyness, np.exp(log_total_vol), signs)

    low, high = (np.full(len(prices), bound) for bound in LOG_TOTAL_VOLS)
    for at in np.flatnonzero((prices <= value(low)) | (prices >= value(high)))[:1]:
        bounds = f"between {value(low)[at]:.6g} and {value(high)[at]:.6g}"
        raise InputError(
            f"no vol gives the {sides[at]} at {strikes[at]:g} a price of {prices[at]:g}; it must lie {bounds}, "
            "in the quote currency per unit of the underlying"
        )
    total_vols = np.exp(bisect(lambda tried: value(tried) >= prices, low, high))
    return found.table(strike=strikes, call_put=sides, price=prices, vol=total_vols / np.sqrt(found.grid.years))


def _broadcast(*arguments: Any) -> list[np.ndarray]:
    try:
        return list(np.broadcast_arrays(*map(np.ravel, arguments)))
    except ValueError:
        raise InputError("the arguments differ in length; give single values, or sequences of one length") from None


def _numbers(given: np.ndarray, name: str) -> Array:
    numbers = np.asarray(pd.to_numeric(given, errors="coerce"), float)
    for wrong in given[~np.isfinite(numbers)][:1]:
        raise InputError(f"{name} is {wrong}; give a number")
    return numbers


def _strikes(given: np.ndarray) -> Array:
    if ((strikes := _numbers(given, "strike")) <= 0).any():
        raise InputError(f"strike is {strikes.min():g}; give a number above zero")
    return strikes


def _todays_smiles(market: Market, underlying: str, expiry: np.ndarray) -> _Smiles:
    """Today's slices, as a trade that expires on each of these dates reads them."""
    layout, dates = market.layout, as_days(pd.to_datetime(expiry, errors="coerce", format="ISO8601"))
    for wrong in expiry[~(dates > layout.as_of)][:1]:
        raise InputError(f"expiry is {wrong}; give a date after {layout.as_of}, written as that one is")
    try:
        wiring = Wiring(layout, subject := _subject(market, underlying), settles_later=True)
    except Missing as cause:
        raise InputError(str(cause)) from None
    assert wiring.surface
    years = (years_between(layout.as_of, days) for days in (dates, layout.calendars.spot(subject.underlying, dates)))
    grid = MarketGrid.of(layout, [wiring], np.zeros(len(dates), np.intp), *years)
    names = grid.factors(np.arange(len(dates)))
    for name in np.array(names)[np.isnan(market.levels_of(names))][:1]:
        raise InputError(f"{name} has no quote on {layout.as_of}; add it")
    state = market.state(ScenarioSet([], [], np.zeros((0, 1))), names)[:, 0]
    given = Linear(*(grid.matrix() @ state).reshape(-1, QUANTITIES).T)
    slices = make_slice(given, given.log_spot + given.carry, grid.atm_shift, False)
    return _Smiles(subject.underlying, wiring.surface, dates, grid, slices)


def _subject(market: Market, underlying: str) -> Subject:
    layout, (name, _, contract) = market.layout, underlying.upper().replace("/", "").partition(".")
    if layout.conventions.is_pair(name):
        return Subject(name, "", is_normal=False, needs_vol=True)
    if layout.conventions.has_normal_vols(name):
        raise Missing(f"{name} has normal vols, which have no smile; read its ATM vols from the market's levels")
    price = Kind.COMMODITY.factor(name, contract)
    if price not in layout.position and not (price := layout.contract_factors(name).get(contract, "")):
        known = [Kind.COMMODITY.without_prefix(other) for other in layout.named(Kind.COMMODITY, name)]
        raise Missing(f"the market has no price of {underlying}; name {known[0] if known else 'a pair or commodity'}")
    return Subject(name, price, is_normal=False, needs_vol=True)


def _delta_discounts(market: Market, found: _Smiles) -> Array:
    """The quoted delta over the forward delta: the base currency's discount factor where spot delta is quoted."""
    surface, days = found.surface, found.surface.convention.spot_delta_days
    if not days:
        return np.ones(len(found.dates))
    in_spot = [tenor_of(name).rough_days <= days for name in surface.atm.names if not factor(name).is_contract_vol]
    last = max([market.as_of + int(days), *surface.expiries[in_spot]])
    base, grid = found.underlying[:3], found.grid
    accrued = market.accrued(base, grid.delivery_years) - market.accrued(base, grid.spot_years)
    return np.where(found.dates <= last, np.exp(-accrued), 1.0)
