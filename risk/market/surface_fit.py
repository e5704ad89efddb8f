"""Fit one underlying's smiles, pillar after pillar, so that the surface through them is free of arbitrage.

Only the later of two pillars is ever adjusted. So a trade's value does not depend on the book's longest expiry.
"""

from collections.abc import Sequence

import numpy as np

from risk.kernel.arrays import Array, Indices
from risk.kernel.compiling import kernel
from risk.kernel.simd import LANES
from risk.market import smile
from risk.market.arbitrage import is_clear
from risk.market.nearest_smile.search import nearest
from risk.market.pillars import Pillars
from risk.market.smile import SMILE_DELTAS, SmileQuotes
from risk.pricing.slices import SMILE_TERMS, USUAL_TERMS


def fit_surface(pillars: Pillars, delta_discounts: Array, levels: Array, cases: Indices) -> Array:
    """Pillars x (ATM total vol, then the smile's coefficients) x cases, for these columns of `levels`.

    `levels` has a row for each of `pillars.quotes`. The last case is repeated to fill the lanes.
    """
    levels = levels.take(cases.take(np.arange(len(cases) + -len(cases) % LANES), mode="clip"), axis=1)
    smiles, deltas = (
        np.zeros((len(pillars.atm), 1 + SMILE_TERMS, levels.shape[1])),
        SMILE_DELTAS / delta_discounts[:, None],
    )
    smile.fit(levels, pillars.rows, pillars.roots, deltas, pillars.convention, smiles)
    if pillars.lenders:
        shapes, count = smiles.copy(), len(pillars.atm)
        alone = pillars._replace(earlier=np.full(count, -1), time_shares=np.zeros(count))
        _remove_arbitrage(alone, deltas, levels, shapes, sorted(set().union(*pillars.lenders.values())))
        for at, lenders in pillars.lenders.items():
            smiles[at, 1:] = sum(weight * shapes[lender, 1:] for lender, weight in lenders.items())
    _remove_arbitrage(pillars, deltas, levels, smiles, range(len(smiles)))
    return smiles


def _remove_arbitrage(pillars: Pillars, deltas: Array, levels: Array, smiles: Array, places: Sequence[int]) -> None:
    """Replace each smile of these pillars that is missing or near arbitrage."""
    how, earlier = pillars.convention, pillars.earlier
    in_doubt = ~is_clear(smiles, earlier, pillars.time_shares, how.atm_shift)
    changed = np.zeros(in_doubt.shape, bool)
    for at in pillars.lenders:  # they may have borrowed terms that the screen does not read
        changed[at] = smiles[at, 1 + USUAL_TERMS :].any(axis=0)
        in_doubt[at] |= changed[at]
    for at in places if in_doubt.any() else ():
        if len(cases := np.flatnonzero(in_doubt[at] | (changed[earlier[at]] & (earlier[at] >= 0)))):
            rows = pillars.rows[at]
            wanted, given = smiles[at][:, cases], levels[rows[rows >= 0]][:, cases] * pillars.roots[at]
            before = smiles[earlier[at]][:, cases] if earlier[at] >= 0 else np.zeros_like(wanted)
            # Bumps of one quote at a time leave most cases alike.
            keys = np.vstack([given, before, np.nan_to_num(wanted)])
            _, first, twin = np.unique(keys, axis=1, return_index=True, return_inverse=True)
            given, its_deltas = given[:, first], np.repeat(deltas[at, : len(given) // 2, None], len(first), axis=1)
            how_quoted = how.atm_shift, how.premium_adjusted, how.market_strangle
            quotes = SmileQuotes(given[0], given[1::2], given[2::2], its_deltas, *how_quoted)
            found = nearest(quotes, wanted[:, first], before[:, first], pillars.time_shares[at])[:, twin.ravel()]
            smiles[at][:, cases] = found
            changed[at, cases] |= (found != wanted).any(axis=0)


def write_smiles(state: Array, pillars: Pillars, smiles: Array, quoted_vols: Array, cases: Indices) -> None:
    """Write into these columns of the state each pillar's variance, and its coefficients times that.

    `smiles` has a column for each case, or one for all. `quoted_vols` is pillars x columns of the state.
    """
    _write(state, pillars.state_rows, pillars.roots, smiles, quoted_vols, cases)


@kernel
def _write(state: Array, rows: Indices, roots: Array, smiles: Array, quoted_vols: Array, cases: Indices) -> None:
    step = int(smiles.shape[2] > 1)
    for at in range(len(rows)):
        for place in range(len(cases)):
            quoted = quoted_vols[at, cases[place]]
            vol = quoted * (smiles[at, 0, place * step] / (quoted * roots[at]))  # exactly as quoted, unless raised
            state[rows[at], cases[place]] = vol * vol
        for term in range(1, 1 + SMILE_TERMS):
            for place in range(len(cases)):
                state[rows[at] + term, cases[place]] = state[rows[at], cases[place]] * smiles[at, term, place * step]
