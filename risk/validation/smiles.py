"""Whether each of today's smiles gives back its quotes, under QuantLib's deltas and prices."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import QuantLib as ql

from risk.market.dates import years_between
from risk.market.factors import factor
from risk.market.layout import tenor_of
from risk.market.market import Market
from risk.market.smile import total_vol_at
from risk.market.surfaces import REPRICED
from risk.validation.markets import QuantLibMarket

TOLERANCE = 1e-7  # in vol, for a smile of the usual four terms
ROUNDS, SETTLED = 100, TOLERANCE / 1000


def smile_checks(market: Market, names: Sequence[str]) -> pd.DataFrame:
    """One row for each quote: the vol that was quoted, and the one that our smile implies."""
    theirs, rows = QuantLibMarket(market), []
    for atm in (name for name in names if factor(name).is_atm_vol):
        if atm in market.layout.surface(factor(atm).subject).wings:
            rows += [(name, market.levels[name], implied) for name, implied in _implied_quotes(theirs, atm)]
    table = pd.DataFrame(rows, columns=["quote", "quoted", "implied"]).astype(
        {"quote": "str", "quoted": float, "implied": float}
    )
    allowed = [TOLERANCE if market.smile(factor(name).atm_vol).is_usual else REPRICED for name in table["quote"]]
    return table.assign(passed=(table["implied"] - table["quoted"]).abs() <= np.array(allowed))


def _implied_quotes(theirs: QuantLibMarket, atm: str) -> Iterator[tuple[str, float]]:
    """The quotes that a smile implies. Strikes are multiples of the forward, and vols are total vols."""
    market, layout = theirs.market, theirs.layout
    surface = layout.surface(factor(atm).subject)
    how, pair, at = surface.convention, surface.subject, surface.atm.names.index(atm)
    root, discount = np.sqrt(surface.atm.years[at]), 1.0
    if in_spot := how.spot_delta_days > 0 and tenor_of(atm).rough_days <= how.spot_delta_days:
        delivery = float(years_between(layout.as_of, layout.calendars.spot(pair, surface.expiries[at])))
        discount = theirs.discount(pair[:3], delivery) / theirs.discount(pair[:3], layout.spot_years(pair))
    kind = getattr(ql.DeltaVolQuote, "Pa" * how.premium_adjusted + ("Spot" if in_spot else "Fwd"))
    fitted, centre = market.smile(atm), market.levels[atm] * root
    sides = (ql.Option.Call, ql.Option.Put)

    def ours(strike: float) -> float:
        return float(total_vol_at(np.log(strike), fitted.total_vol, how.atm_shift, fitted.coefficients))

    def calculator(side: int, total_vol: float) -> ql.BlackDeltaCalculator:
        return ql.BlackDeltaCalculator(side, kind, 1.0, discount, discount, total_vol)

    def at_delta(side: int, delta: float) -> float:
        total_vol = centre
        for _ in range(ROUNDS):
            # Half steps, as whole ones swing ever wider on a steep skew.
            miss = ours(calculator(side, total_vol).strikeFromDelta(side * delta)) - total_vol
            total_vol += 0.5 * miss
            if abs(miss) < SETTLED * root:
                break
        return total_vol

    neutral = ql.DeltaVolQuote.AtmDeltaNeutral if how.delta_neutral_atm else ql.DeltaVolQuote.AtmFwd
    yield atm, ours(calculator(sides[0], centre).atmStrike(neutral)) / root
    wings = surface.wings[atm]
    for delta, reversal, strangle in zip((0.25, 0.10), wings[::2], wings[1::2], strict=False):
        call, put = (at_delta(side, delta) for side in sides)
        yield reversal, (call - put) / root
        if not how.market_strangle:
            yield strangle, (0.5 * (call + put) - centre) / root
            continue
        one_vol = centre + market.levels[strangle] * root
        legs = [(side, calculator(side, one_vol).strikeFromDelta(side * delta)) for side in sides]
        miss = sum(ql.blackFormula(side, k, 1.0, ours(k)) - ql.blackFormula(side, k, 1.0, one_vol) for side, k in legs)
        vega = sum(ql.BlackCalculator(ql.PlainVanillaPayoff(side, k), 1.0, one_vol).vega(1.0) for side, k in legs)
        yield strangle, market.levels[strangle] + miss / vega / root
