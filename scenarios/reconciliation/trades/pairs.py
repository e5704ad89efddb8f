"""Try two input causes together.

There are hundreds of pairs, so only those whose separate effects add up to a break are repriced.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from risk.kernel.arrays import Array, Indices
from scenarios.reconciliation.trades.causes import InputCause, together
from scenarios.reconciliation.trades.search import DRASTIC, Search, Trial

Pair = tuple[InputCause, InputCause]
PAIRS_A_TRADE = 3  # twice as many where a single measure has to rank them
SECOND_INPUT = 5.0  # the evidence that each input of a pair must add to the other's
EXACT_PAIR = 30.0  # evidence, with every figure closed, after which no other pair is tried


def try_pairs(search: Search, rows: Indices) -> None:
    """Reprice each trade under its few likeliest pairs of input causes, the commonest pair first."""
    if not (screened := list(_screened(search, rows))):
        return
    c, (pairs, trades, misfits) = search.comparison, zip(*screened, strict=True)
    pair = np.repeat(np.arange(len(pairs)), list(map(len, trades)))
    trade, misfit = np.concatenate(trades), np.concatenate(misfits)
    order = np.lexsort([misfit, trade])
    pair, trade = pair[order], trade[order]
    rank = np.arange(len(trade)) - np.searchsorted(trade, trade)
    kept = (rank < PAIRS_A_TRADE * (2 if len(c.measures) < 3 else 1)) | np.isinf(misfit[order])
    c.repricer.read_ahead(
        (together(search.standing + inputs), c.legs_of(trade[kept & (pair == n)])) for n, inputs in enumerate(pairs)
    )
    is_open = np.ones(len(c.trades), bool)
    for n in np.argsort(-np.bincount(pair[rank == 0], minlength=len(screened)), kind="stable"):
        these, inputs = trade[kept & (pair == n)], pairs[n]
        with search.fits.attempt(*inputs):
            if trial := search.tried(inputs, these[is_open[these]], True):
                search.note(_if_both_needed(search, trial))
                settled = (trial.closes | np.isnan(c.vendor[:, trial.rows])).all(axis=0)
                is_open[trial.rows[settled & (trial.evidence.sum(axis=0) > EXACT_PAIR) & trial.is_exact[0]]] = False


def _screened(search: Search, rows: Indices) -> Iterator[tuple[Pair, Indices, Array]]:
    """The pairs worth repricing: each with the trades whose figures it nearly matches, and the distance left."""
    c, at = search.comparison, search.place(rows)
    gap, tolerance, ours = (c.vendor - c.expected)[:, rows], c.tolerance[:, rows], c.expected[:, rows]
    size, counts = np.maximum(np.abs(ours), tolerance), ~np.isnan(gap) & ~search.quoted[:, rows]
    if search.value_measure is not None:
        counts &= ~search.costly[rows] | (np.arange(len(gap)) == search.value_measure)[:, None]
    effects = {cause: effect[:, at] for cause, effect in search.effects.items() if not cause.after}
    moving = {cause: (np.abs(effect) > tolerance).any(axis=0) for cause, effect in effects.items()}
    for pair in (pair for pair in combinations(effects, 2) if pair[0].goes_with(pair[1])):
        drastic = next((cause for cause in pair if DRASTIC & set(cause.slots)), None)
        both = c.applies(pair[0])[rows] & c.applies(pair[1])[rows]
        k = np.flatnonzero(both & (moving[drastic] if drastic else moving[pair[0]] & moving[pair[1]]))
        one, two, its_gap, least = effects[pair[0]][:, k], effects[pair[1]][:, k], gap[:, k], tolerance[:, k]
        small, large = np.minimum(np.abs(one), np.abs(two)), np.maximum(np.abs(one), np.abs(two))
        if drastic:  # the other's effect is not known, so all that come near are tried
            left, reach = np.abs(its_gap - effects[drastic][:, k]), 0.3 * np.abs(its_gap)
        else:
            product = one * two * np.sign(ours[:, k]) / size[:, k]
            left = np.minimum(np.abs(its_gap - one - two), np.abs(its_gap - one - two - product))
            reach = small * np.minimum(0.1 + 2 * large / size[:, k], 1.0) + 2 * least
        telling = counts[:, k] & (np.maximum(np.abs(its_gap), large) > least)
        near = 2 * ((left <= reach) & telling).sum(axis=0) > telling.sum(axis=0)
        misfit = np.where(counts[:, k[near]], np.log(np.fmax(left / least, 1.0)[:, near]), 0.0).sum(axis=0)
        yield pair, rows[k[near]], np.where(bool(drastic), -np.inf, misfit)


def _if_both_needed(search: Search, trial: Trial) -> Trial:
    """Keep a pair only if each cause is needed. Where one nearly closes the breaks, a second may just fit noise."""
    c, rows = search.comparison, trial.rows
    gap = c.vendor[:, rows] - c.expected[:, rows]
    for cause in trial.inputs:
        with np.errstate(all="ignore"):
            alone = np.log(np.abs(gap / (gap - search.effects[cause][:, search.place(rows)])))
            added = (np.fmax(trial.evidence - alone, 0.0) * trial.closes).sum(axis=0)
        trial.closes &= (added > SECOND_INPUT) | search.agrees[:, rows]
    return trial
