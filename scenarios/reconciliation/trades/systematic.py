"""Find causes that hold for a whole group of trades. Each becomes a rule, and the search then starts again."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from risk.kernel.arrays import Indices, Mask
from scenarios.reconciliation.profile import Convention
from scenarios.reconciliation.trades.causes import InputCause, QuotingCause
from scenarios.reconciliation.trades.comparison import Comparison, Rule
from scenarios.reconciliation.trades.fits import CAUSES, CLEAR, NONE, PARTS, Fits
from scenarios.reconciliation.trades.verdict import BURDENS, IS_FREE, Verdicts

FEWEST = 4  # trades in the group
LEAST_SHARE, MOST_EXCEPTIONS = 0.7, 0.02  # of the figures that the cause would change
COLUMNS = ("underlying", "product", "book")
SCOPES: tuple[list[str], ...] = ([], ["underlying"], ["product"], ["book"], ["product", "underlying"])


def adopt_systematic(comparison: Comparison, verdicts: Verdicts, sample: Indices, fits: Fits) -> bool:
    """Adopt as rules the causes that hold across `sample`, the searched trades. True if any was adopted."""
    support, found = _support(verdicts), list[Rule]()
    sure = verdicts.explained[(verdicts.explained["strength"] > CLEAR) & verdicts.explained["is_exact"]]
    scopes = _Scopes(comparison, sample)
    totals = support.groupby("cause").agg(cells=("evidence", "size"), evidence=("evidence", "sum"))
    totals["evidence"] -= BURDENS[totals.index]
    causes, is_left = support["cause"].to_numpy(), np.ones(len(support), bool)
    for number in (
        totals[totals["evidence"] > CLEAR].sort_values(["cells", "evidence"], ascending=False, kind="stable").index
    ):
        rows = np.flatnonzero(is_left & (causes == number))
        is_left[rows] = False
        if (own := support.take(rows))["trade"].nunique() < FEWEST:
            continue
        cause = CAUSES[number]
        assert isinstance(cause, InputCause | QuotingCause)
        with fits.attempt(cause):
            for convention in scopes.conventions(cause, own):
                rule = Rule(cause, convention, comparison.scope(convention))
                if isinstance(cause, QuotingCause):  # what is well explained without it is left as it is
                    apart = sure[~sure["cell"].isin(own["cell"])]
                    rule.cells[apart["measure"], apart["trade"]] = False
                closed = own[own["alone"] & rule.cells[own["measure"], own["trade"]]]
                same = is_left & support["cell"].isin(closed["cell"]).to_numpy()
                others = support[same & support["alone"]].groupby("cause")["evidence"].agg(["size", "sum"])
                level = others.index[
                    (others["size"] >= len(closed)) & (others["sum"] >= closed["evidence"].sum() - CLEAR)
                ]
                rule.rivals = sorted({CAUSES[other].words for other in level} - {cause.words})
                found.append(rule)
                is_left &= ~same
    before = len(comparison.rules)
    for rule in sorted(found, key=lambda rule: isinstance(rule.cause, QuotingCause)):
        with fits.attempt(rule.cause):
            comparison.adopt(rule)
    return len(comparison.rules) > before


def _support(verdicts: Verdicts) -> pd.DataFrame:
    """For each cause, the figures whose verdict names it, and those that it closes alone, however weak the evidence."""
    fits, explained = verdicts.fits, verdicts.explained
    by_inputs = fits["cell"].isin(explained.loc[explained["input"] != NONE, "cell"])
    alone = fits[(fits["parts"] == 1) & (fits["clashes"] == 0) & ((fits["input"] != NONE) | ~by_inputs)]
    kept = ["cell", "trade", "measure", "evidence"]
    parts = [alone[kept].assign(cause=alone[PARTS].to_numpy().max(axis=1), alone=True)]
    parts += [explained[kept].assign(cause=explained[part], alone=False) for part in PARTS]
    support = pd.concat(parts).drop_duplicates(["cause", "cell"])
    return support[(support["cause"] != NONE) & ~IS_FREE[support["cause"]]].reset_index(drop=True)


class _Scopes:
    """The groups of trades for which a rule may hold, such as one underlying's. Masks are measures x sampled trades."""

    def __init__(self, comparison: Comparison, sample: Indices) -> None:
        self.comparison, self.sample, self.trades = comparison, sample, comparison.trades[list(COLUMNS)].iloc[sample]
        self.broken, self.agrees = comparison.broken[:, sample], comparison.agrees[:, sample]
        self.breaking = np.flatnonzero(self.broken.any(axis=0))
        self.groups = [self.trades.groupby(scope).ngroup().to_numpy() if scope else 0 * sample for scope in SCOPES]

    def _promising(self, backed: Mask, broken: Mask) -> Mask:
        """Whether a cause explains enough of the breaks to be worth repricing the trades that agree as well."""
        promising = np.zeros(len(self.sample), bool)
        for codes in self.groups:
            of_breaking = codes[self.breaking]
            for m in np.flatnonzero(backed.any(axis=1)):
                count, among = (np.bincount(of_breaking, mask[m]) for mask in (backed, broken))
                if ((count >= FEWEST) & (count >= 0.3 * among)).any():
                    promising |= np.isin(codes, np.flatnonzero(count), kind="table")
        return promising

    def conventions(self, cause: InputCause | QuotingCause, support: pd.DataFrame) -> Iterator[Convention]:
        """The scopes in which the cause holds, as conventions. `support` lists the breaks that it explains."""
        c, sample, k, is_input = self.comparison, self.sample, self.breaking, isinstance(cause, InputCause)
        everywhere, shown = Convention(cause=cause.key), np.zeros(self.broken.shape, bool)
        shown[support["measure"], np.searchsorted(sample, support["trade"])] = True

        def units(mask: Mask) -> Any:
            """What is counted as one case: a whole trade for an input cause, and one figure for a quoting cause."""
            return mask.any(axis=0, keepdims=True) if is_input else mask

        tried = c.scope(everywhere)
        tried[~(is_input | shown.any(axis=1))] = False
        broken = self.broken.take(k, axis=1) & tried.take(sample[k], axis=1)
        promising = self._promising(units(shown.take(k, axis=1)), units(broken))
        if not promising.any():
            return
        tried &= np.isin(np.arange(tried.shape[1]), sample[promising])
        expected, tolerance, _ = c.under(Rule(cause, everywhere, tried))[:, :, sample]
        backed, against = units(shown), units(self.agrees & (np.abs(expected - c.vendor[:, sample]) > tolerance))
        changed = units((np.abs(expected - c.expected[:, sample]) > tolerance) & self.broken) | against | backed
        scopes: dict[Any, list[str]] = {}
        for m in np.flatnonzero(backed.any(axis=1)):
            for where in self._widest(backed[m], against[m], changed[m], ~promising):
                scopes.setdefault(where, []).append(c.measures[m])
        for where, measures in scopes.items():
            yield Convention.model_validate(
                {"cause": cause.key, "measures": [] if is_input else measures, **dict(where)}
            )

    def _widest(self, *masks: Mask) -> list[tuple[Any, ...]]:
        """The groups in which a cause holds. The widest scope is taken, unless a narrower fits clearly better."""
        best, most = [], 0.0
        for scope, codes in zip(SCOPES, self.groups, strict=True):
            count, exceptions, among, untried = (np.bincount(codes, mask) for mask in masks)
            holds = (
                (count > 0) & (count >= LEAST_SHARE * among) & (exceptions <= MOST_EXCEPTIONS * among) & (untried == 0)
            )
            worth = (1.5 * count - 0.5 * among)[holds].sum()
            if (count[holds] >= FEWEST).any() and worth > 1.1 * most:
                best, most = _as_lists(self.trades.loc[holds[codes], scope]), worth
        return best


def _as_lists(members: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Describe exactly these rows by scopes, each of which gives a list of names for every column."""
    parts = [part for _, part in members.groupby("product")] if members.shape[1] > 1 else [members]
    return [tuple((name, tuple(sorted(part[name].unique()))) for name in part) for part in parts]
