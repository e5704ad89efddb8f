"""The ways in which a vendor may state a measure differently: method, delta convention, currency, unit and sign."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from risk.greeks.tickets import IN_BASE_CURRENCY
from risk.greeks.units import BASIS_POINT, PERCENT
from risk.kernel.arrays import Array
from risk.market.dates import DAYS_A_YEAR
from risk.validation.figures import BUMPS, IN_REPORTING_CURRENCY, MEASURES, Figures, Moved
from scenarios.reconciliation.trades.causes import GROSS, SUBTLE, QuotingCause, Restated

RHOS = ("rho_dom", "rho_for")
MAJOR_CURRENCIES = ("USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD")
RATE_SUFFIXES = {"": "today", "_at_spot": "spot"}  # how a key ends, and the FX rate that it converts at
MOVED: dict[str, Moved] = {"delta": "spot", "gamma": "spot", "vega": "vol", "rho_dom": "domestic", "rho_for": "foreign"}


def _quoting(key: str, words: str, slots: str, measures: Sequence[str], restate: Any, **more: Any) -> QuotingCause:
    return QuotingCause(
        key=key, words=words, slots=tuple(slots.split()), measures=tuple(measures), restate=restate, **more
    )


def _scaled(key: str, words: str, slots: str, measures: Sequence[str], by: Any, burden: float = GROSS) -> QuotingCause:
    """A cause that multiplies our figure by `by`, which is a number or a function of the figures."""
    return _quoting(
        key, words, slots, measures, lambda f, _: Restated(times=by(f) if callable(by) else by), burden=burden
    )


def _replaced(key: str, words: str, measures: Sequence[str], value: Callable[..., Array], **more: Any) -> QuotingCause:
    """A cause under which the vendor works a Greek out in another way, as `value` does."""
    return _quoting(key, words, "method", measures, lambda f, name: Restated(add=value(f, name) - f[name]), **more)


def _for_pairs(figures: Figures, values: Array) -> Array:
    return np.where(figures.is_pair, values, np.nan)


def _per_normal_point(figures: Figures) -> Array:
    return np.where(figures.marks.vol_scale != 1, 1 / figures.marks.vol_scale, np.nan)


def _bumped(figures: Figures, measure: str, size: float, side: int) -> Array:
    """A Greek taken by bump and revalue. `side` is 0 for a central difference."""
    moved, marks = MOVED[measure], figures.marks
    up, down = figures.bumped(moved, size), figures.bumped(moved, -size)
    if measure == "gamma":
        return PERCENT * (up + down) / (size * size * marks.spot)
    slope = {1: up, -1: -down, 0: 0.5 * (up - down)}[side] / size
    if measure == "delta":
        return slope / marks.spot
    return slope * marks.fx_rate * (PERCENT * marks.vol_scale if moved == "vol" else BASIS_POINT)


def _bumps() -> Iterator[QuotingCause]:
    """Greeks by bump and revalue, in the usual sizes and directions."""
    sides = {0: ("central", "either way"), 1: ("up", "up"), -1: ("down", "down")}
    for name, measures, unit, per in (
        ("delta", ["delta"], "%", PERCENT),
        ("gamma", ["gamma"], "%", PERCENT),
        ("vega", ["vega"], " vol point", PERCENT),
        ("rho", RHOS, " bp", BASIS_POINT),
    ):
        for size in BUMPS[MOVED[measures[0]]]:
            for side, (key, words) in sides.items():
                if side == 0 or (name != "gamma" and (side > 0 or size == 0.01)):
                    yield _replaced(
                        f"{name}_bump_{size / per:g}_{key}",
                        f"bumped {name} ({size / per:g}{unit} {words})",
                        measures,
                        partial(_bumped, size=size, side=side),
                        is_costly=True,
                    )


def _rolled(figures: Figures, _: str, days: int) -> Array:
    return figures.rolled(days) * figures.marks.fx_rate


def _other_smile(figures: Figures, _: str, sticky_strike: bool) -> Array:
    other = figures["delta_other_smile"]
    return other if figures.market.sticky_strike != sticky_strike else other * np.nan


def _delta_convention(figures: Figures, _: str, forward: bool, adjusted: bool, settled: bool) -> Restated:
    """Delta in one of the conventions of `delta_conventions`. Unless `settled`, the spot lag is ignored."""
    marks = figures.marks
    discount = marks.discount * marks.forward / marks.spot if forward else figures.to_spot_date
    times = (1.0 if settled else figures.to_spot_date) / discount
    return Restated(_for_pairs(figures, -figures.local / marks.spot) if adjusted else 0.0, times)


def _delta_conventions() -> Iterator[QuotingCause]:
    for key, words, forward, adjusted in (
        ("premium_adjusted", "premium-adjusted delta", False, True),
        ("forward_delta", "forward delta", True, False),
        ("forward_premium_adjusted", "premium-adjusted forward delta", True, True),
        ("spot_delta", "spot delta (a hedge for the spot date)", False, False),
    ):
        for settled in (True, False) if forward or adjusted else (True,):
            restate = partial(_delta_convention, forward=forward, adjusted=adjusted, settled=settled)
            yield _quoting(key if settled else f"{key}_today", words, "convention", ["delta"], restate)


def _inverted_delta(figures: Figures, _: str) -> Restated:
    """Delta as seen from the inverse pair: the change of the value in base currency with the inverse rate."""
    return Restated(-figures.local / figures.marks.spot, _for_pairs(figures, -figures.marks.spot))


def _converted(figures: Figures, measure: str, currency: str | None, at: Any) -> Restated:
    if currency == figures.market.layout.currency:
        return Restated(times=np.nan)
    rate, marks = figures.conversion(currency, at), figures.marks
    if measure in IN_BASE_CURRENCY:
        return Restated(times=rate * marks.spot)
    return Restated(times=rate if measure == "pv_local" else rate / marks.fx_rate)


def _in_base_currency(figures: Figures, measure: str, at_spot: bool) -> Restated:
    rate = _for_pairs(figures, figures.marks.spot if at_spot else figures.todays_rate)
    return Restated(times=1 / (rate if measure == "pv_local" else rate * figures.marks.fx_rate))


def _currencies() -> Iterator[QuotingCause]:
    """Figures in another currency, or converted at another FX rate."""
    money, values = IN_REPORTING_CURRENCY, [*IN_REPORTING_CURRENCY, "pv_local"]
    yield _scaled("quote_currency", "in the quote currency", "currency", money, lambda f: 1 / f.marks.fx_rate)
    yield _scaled("quote_amount", "in the quote currency", "currency", IN_BASE_CURRENCY, lambda f: f.marks.spot)
    for suffix, at in RATE_SUFFIXES.items():
        restate, measures = partial(_converted, currency=None, at=at), [*IN_BASE_CURRENCY, "pv_local"]
        yield _quoting(f"reporting_currency{suffix}", "in the reporting currency", "currency", measures, restate)
        restate = partial(_in_base_currency, at_spot=at == "spot")
        yield _quoting(f"base_currency{suffix}", "in the base currency", "currency", values, restate)
    for key, words, at in (
        ("spot", "spot, not at today's rate", "spot"),
        ("yesterdays_rate", "yesterday's rate", "yesterday"),
    ):
        restate = partial(_converted, currency=None, at=at)
        yield _quoting(f"converted_at_{key}", f"currency converted at {words}", "currency", money, restate)
    words = "currency converted at the inverted rate (inverted pair)"
    yield _scaled("inverted_rate", words, "currency", money, lambda f: f.marks.fx_rate**-2.0, SUBTLE)
    for code, (suffix, at) in product(MAJOR_CURRENCIES, RATE_SUFFIXES.items()):
        restate, words = partial(_converted, currency=code, at=at), f"in another currency ({code})"
        yield _quoting(f"in_{code.lower()}{suffix}", words, "currency", money, restate, burden=SUBTLE + 1)


def _strike(figures: Figures) -> Array:
    return _for_pairs(figures, figures.strike)


QUOTINGS = [
    _scaled("sign", "opposite sign", "sign", MEASURES, -1.0),
    _scaled("thousands", "units of thousands", "size", MEASURES, 1e-3),
    _scaled("millions", "units of millions", "size", MEASURES, 1e-6),
    _scaled("times_thousand", "units: a thousand times ours", "size", MEASURES, 1e3),
    _scaled("per_unit", "per unit of notional", "size", MEASURES, lambda f: 1 / np.abs(f.book.quantity), SUBTLE),
    _scaled(
        "per_unit_bought",
        "per unit of notional, as if bought",
        "size sign",
        MEASURES,
        lambda f: 1 / f.book.quantity,
        SUBTLE,
    ),
    _scaled(
        "percent_of_notional",
        "in percent of notional",
        "size",
        MEASURES,
        lambda f: 100 / np.abs(f.book.quantity),
        SUBTLE,
    ),
    _scaled(
        "notional_in_quote",
        "notional read in the quote currency (inverted pair)",
        "size",
        MEASURES,
        lambda f: 1 / _strike(f),
        SUBTLE,
    ),
    _scaled(
        "notional_in_base", "notional read in the base currency (inverted pair)", "size", MEASURES, _strike, SUBTLE
    ),
    _scaled(
        "vega_per_1",
        "vega per 1.00 of vol, not per point",
        "unit",
        ["vega", "vanna"],
        lambda f: 100.0 / f.marks.vol_scale,
    ),
    _scaled("vega_per_normal_point", "vega per 0.01 of normal vol", "unit", ["vega", "vanna"], _per_normal_point),
    _scaled("vega_per_bp", "vega per basis point of vol", "unit", ["vega", "vanna"], 0.01),
    _scaled(
        "volga_per_1", "volga per 1.00 of vol, not per point", "unit", ["volga"], lambda f: 1e4 / f.marks.vol_scale**2
    ),
    _scaled("theta_per_year", "theta per year, not per day", "unit", ["theta", "charm"], DAYS_A_YEAR),
    _scaled("theta_per_360", "theta per year of 360 days", "unit", ["theta", "charm"], 360.0, SUBTLE),
    _scaled("theta_weekend", "theta over a weekend (three days)", "unit", ["theta", "charm"], 3.0),
    _scaled(
        "theta_per_trading_day",
        "theta per trading day (a year / 252)",
        "unit",
        ["theta", "charm"],
        DAYS_A_YEAR / 252,
        SUBTLE,
    ),
    _scaled("rho_per_percent", "rho per 1%, not per basis point", "unit", RHOS, 100.0),
    _scaled("rho_per_1", "rho per 1.00, not per basis point", "unit", RHOS, 1e4),
    _scaled(
        "gamma_per_unit", "gamma per 1.00 of spot, not per 1%", "unit", ["gamma"], lambda f: 100 / np.abs(f.marks.spot)
    ),
    _scaled("gamma_per_100", "gamma per 100% of spot, not per 1%", "unit", ["gamma"], 100.0),
    _scaled("delta_per_percent", "delta for a 1% move of spot", "unit", ["delta"], PERCENT),
    *_currencies(),
    *_delta_conventions(),
    _quoting("inverted_delta", "delta of the inverted pair", "convention currency", ["delta"], _inverted_delta),
    _scaled(
        "inverted_amount",
        "delta of the inverted pair (the hedge in quote currency)",
        "currency sign",
        ["delta"],
        lambda f: _for_pairs(f, -f.marks.spot),
    ),
    _replaced(
        "black_delta",
        "Black delta (sticky strike), not smile delta",
        ["delta"],
        partial(_other_smile, sticky_strike=True),
    ),
    _replaced(
        "smile_delta",
        "smile delta (sticky delta), not Black delta",
        ["delta"],
        partial(_other_smile, sticky_strike=False),
    ),
    _replaced("swapped_rhos", "swapped rates: rho_dom for rho_for", RHOS, lambda f, name: f[RHOS[name == "rho_dom"]]),
    _replaced("theta_bump_1", "bumped theta (one day's roll)", ["theta"], partial(_rolled, days=1), is_costly=True),
    _quoting(
        "theta_bump_3",
        "theta over a weekend (three days' roll)",
        "method unit",
        ["theta"],
        lambda f, name: Restated(_rolled(f, name, 3) - f[name]),
        is_costly=True,
    ),
    *_bumps(),
]
