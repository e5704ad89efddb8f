"""Reports on today's vol surfaces: the fitted smiles, the quotes that they miss, and calendar arbitrage."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from risk.kernel.arrays import Array
from risk.market.deltas import strangle_miss, strike_at_delta
from risk.market.factors import factor
from risk.market.kinds import ATM
from risk.market.layout import Surface
from risk.market.market import Market
from risk.market.smile import SMILE_DELTAS, Smile, total_vol_at

REPRICED = 1e-4  # in vol: a quote is repriced if the smile comes this near, a hundredth of a point
TESTED_STRIKES = np.linspace(-3.0, 3.0, 121)  # in total vols from the forward
POINTS = {"10P": -SMILE_DELTAS[1], "25P": -SMILE_DELTAS[0], "25C": SMILE_DELTAS[0], "10C": SMILE_DELTAS[1]}


class _Smiles:
    """Some pillars of one surface side by side, with the strikes and total vols of their `POINTS` (rows)."""

    def __init__(self, market: Market, surface: Surface, pillars: Sequence[str], smiles: Sequence[Smile]) -> None:
        self.places = [surface.atm.names.index(atm) for atm in pillars]
        self.roots, how = np.sqrt(surface.atm.years[self.places]), surface.convention
        self.atm, shape = np.array([one.total_vol for one in smiles]), np.array([one.coefficients for one in smiles]).T
        self.total_vol_at = partial(total_vol_at, atm=self.atm, atm_shift=how.atm_shift, coefficients=shape)
        self.discounts = np.array([market.delta_discount(atm) if atm in surface.wings else 1.0 for atm in pillars])
        deltas = np.array(list(POINTS.values()))[:, None] / self.discounts
        self.strikes = strike_at_delta(self.total_vol_at, deltas, how.premium_adjusted)
        self.total_vols = self.total_vol_at(self.strikes)


def _by_surface(market: Market, names: Sequence[str]) -> Iterator[tuple[Surface, list[str]]]:
    """Each surface among these factors, with its ATM factors among them in order."""
    given = set(names)
    for subject in dict.fromkeys(factor(name).subject for name in names if factor(name).is_atm_vol):
        surface = market.layout.surface(subject)
        yield surface, [atm for atm in surface.atm.names if atm in given]


def smile_table(market: Market, names: Sequence[str]) -> pd.DataFrame:
    """Each quoted point of these factors' smiles, with its vol and its strike as a multiple of the forward."""
    rows = []
    for surface, pillars in _by_surface(market, names):
        if pillars := [atm for atm in pillars if atm in surface.wings]:
            found = _Smiles(market, surface, pillars, [market.smile(atm) for atm in pillars])
            for at, (atm, centre) in enumerate(zip(pillars, found.atm, strict=True)):
                points = list(zip(POINTS, found.strikes[:, at], found.total_vols[:, at], strict=True))
                points.insert(2, (ATM, surface.convention.atm_shift * centre * centre, centre))
                pillar = surface.subject, factor(atm).tenor, surface.expiries[found.places[at]]
                for point, strike, total_vol in points if len(surface.wings[atm]) > 2 else points[1:-1]:
                    rows.append((*pillar, point, np.exp(strike), total_vol / found.roots[at]))
    return pd.DataFrame(rows, columns=["underlying", "tenor", "expiry", "point", "moneyness", "vol"])


def quote_misses(market: Market, atm: str, smile: Smile) -> dict[str, float]:
    """The fitting error of each quote at this pillar, in vol; NaN where no strike has its delta."""
    surface = market.layout.surface(factor(atm).subject)
    found, how, wings = _Smiles(market, surface, [atm], [smile]), surface.convention, surface.wings.get(atm, [])
    vols: Array = found.total_vols[:, 0] / found.roots[0]
    misses = {atm: smile.total_vol / found.roots[0] - market.levels[atm]}
    for pair, (reversal, strangle) in enumerate(zip(wings[::2], wings[1::2], strict=True)):
        call, put, one_vol = vols[2 + pair], vols[1 - pair], market.levels[atm] + market.levels[strangle]
        misses[reversal], misses[strangle] = call - put - market.levels[reversal], (call + put) / 2 - one_vol
        if how.market_strangle and one_vol > 0:
            delta = SMILE_DELTAS[pair] / found.discounts
            miss = strangle_miss(found.total_vol_at, one_vol * found.roots, delta, how.premium_adjusted)
            misses[strangle] = miss[0] / found.roots[0]
    return misses


def missed_quotes(market: Market, names: Sequence[str]) -> list[str]:
    """A finding for each of these factors' pillars whose quotes no arbitrage-free smile reprices."""
    found = []
    for surface, pillars in _by_surface(market, names):
        for atm in (atm for atm in pillars if surface.wings and not market.smile(atm).is_usual):
            misses = quote_misses(market, atm, market.smile(atm))
            missed = [
                f"{factor(name).quote} {market.levels[name] + miss:.2%} for {market.levels[name]:.2%}"
                for name, miss in misses.items()
                if not abs(miss) <= REPRICED
            ]
            if missed:
                alone = quote_misses(market, atm, market.smile_alone(atm)) if atm in surface.wings else {}
                is_own = not all(abs(miss) <= REPRICED for miss in alone.values())
                cause = "butterfly arbitrage" if is_own else "arbitrage against the tenor before"
                found.append(
                    f"No smile that is free of {cause} reprices the {factor(atm).tenor} vols of {surface.subject}. "
                    f"The nearest is used, which has {', '.join(missed)}. Check those quotes"
                )
    return found


def arbitrage(market: Market, names: Sequence[str]) -> list[str]:
    """A warning for each tenor among these factors with less total variance than the one before, at one moneyness.

    The fit removes that from smiles on one price. It is left in ATM vols alone, and in vols on several futures.
    """
    found = []
    for surface, pillars in _by_surface(market, names):
        shift, smiles = surface.convention.atm_shift, {}
        for atm in (atm for atm in pillars if not factor(atm).is_contract_vol):  # two contracts are two underlyings
            flat = Smile(market.levels[atm] * np.sqrt(surface.atm.years[surface.atm.names.index(atm)]), np.zeros(1))
            smiles[atm] = market.smile(atm) if surface.wings else flat
        for names_of_two in pairwise(smiles):
            strikes = TESTED_STRIKES * smiles[names_of_two[0]].total_vol
            earlier, later = (total_vol_at(strikes, smiles[atm][0], shift, smiles[atm][1]) for atm in names_of_two)
            if (falls := later < earlier * (1 - 1e-9)).any():
                where = "at the money" if falls[len(falls) // 2] else "in a wing"
                found.append(f"calendar arbitrage: total variance falls from {' to '.join(names_of_two)}, {where}")
    return found
