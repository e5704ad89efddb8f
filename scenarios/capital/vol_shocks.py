"""The move of the vol quotes that raises every strike's implied vol in proportion.

FRTB's vega is dV/dvol times the option's own implied vol (MAR21.25), which is the slope of its value along that move.
Scaling the quotes themselves would not do: they are quoted by delta, so their strikes would move with them.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from risk.market.factors import factor
from risk.market.market import Market
from risk.market.smile import total_vol_at

STEP = 1e-5  # of the ATM vol, for the slopes of the smile in its quotes
# Where the move is exact, in ATM total vols from the forward: near the strikes of 50, 25 and 10 delta.
LOG_MONEYNESS = np.array([0.0, 0.67, -0.67, 1.28, -1.28])


def scaled_quotes(market: Market, quotes: Sequence[str]) -> dict[str, float]:
    """The change in each quote, per unit of relative rise in them all: its level."""
    return dict(zip(quotes, market.levels_of(quotes).tolist(), strict=True))


def proportional_move(market: Market, quotes: Sequence[str]) -> dict[str, float]:
    """The change in each of one surface's quotes, per unit of relative rise in the vols.

    A smile that was bent to remove arbitrage does not follow its quotes one for one, so those are simply scaled.
    """
    levels = scaled_quotes(market, quotes)
    surface, move = market.layout.surface(factor(quotes[0]).subject), dict(levels)
    pillars = [(atm, *wings) for atm, wings in surface.wings.items() if {atm, *wings} <= levels.keys()]
    markets = [market]
    for alike in zip_longest(*pillars):  # every ATM vol, then every 25-delta risk reversal, and so on
        markets.append(
            market.with_levels({name: levels[name] + STEP * levels[factor(name).atm_vol] for name in alike if name})
        )
    for names in pillars:
        smiles = [one.smile(names[0]) for one in markets[: len(names) + 1]]
        if all(smile.is_usual for smile in smiles):
            strikes, shift = LOG_MONEYNESS[: len(names)] * smiles[0].total_vol, surface.convention.atm_shift
            today, *raised = (total_vol_at(strikes, one.total_vol, shift, one.coefficients) for one in smiles)
            slopes = (np.array(raised) - today).T / (STEP * levels[names[0]])
            move.update(zip(names, np.linalg.solve(slopes, today).tolist(), strict=True))
    return move
