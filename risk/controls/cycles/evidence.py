"""How unlikely a cycle's amounts, dates and pairs are by chance, judged by the rest of the file.

Evidence is -ln(p-value) - ln(number of tests), which corrects for multiple testing (Desolneux, Moisan and Morel,
From Gestalt Theory to Image Analysis: the number of false alarms).
"""

import numpy as np
from scipy import special

from risk.controls.cycles.network import Network, SortedWithin

SAMPLE = 300_000
WIDEST = 0.25  # the largest change in log amount that counts as the same money
CENT = 0.01
GAP_SHARES = 0.5 ** np.arange(14)  # the gaps that are tried, as quantiles of those between a receipt and a payment
AMOUNT_TRIES, FEE_TRIES, GAP_TRIES, PAIR_TRIES = np.log([3.0, 10.0, 3.0, 6.0])
SLACK = 1e-9


class NullModel:
    """The empirical distribution of the change in amount, and of the wait, from a receipt to a payment."""

    def __init__(self, network: Network) -> None:
        self.network, self.logs = network, np.log(network.amount)
        receipt, payment = self._sample()
        change, gap = self.logs[payment] - self.logs[receipt], network.time[payment] - network.time[receipt]
        self.draws = max(len(change), 1)
        self.changes = np.sort(change)
        later = gap[gap >= 0]
        self.gaps = np.unique(
            np.append(np.quantile(later, GAP_SHARES[1:], method="lower") if len(later) else [], np.inf)
        )
        self.changes_within = [np.sort(change[(gap >= 0) & (gap <= most)]) for most in self.gaps]
        self.dated_draws = max(int(np.isfinite(gap).sum()), 1)
        # With few transfers, shrink towards a prior in which amounts spread over a factor of e.
        self.trust = network.passed_on / (network.passed_on + 50)
        self.density = 0.4 / max(float(change.std()) if len(change) else 0.0, 1.0)
        self.all_logs, self.all_times = np.sort(self.logs), np.sort(network.time[np.isfinite(network.time)])
        self.paid, self.received = SortedWithin(network.payer, self.logs), SortedWithin(network.payee, self.logs)
        self.on_pair = SortedWithin(network.pair, self.logs)
        self.paid_at, self.on_pair_at = (SortedWithin(by, network.time) for by in (network.payer, network.pair))
        self.payments, self.receipts = np.bincount(network.payer), np.bincount(network.payee)

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Receipts, each with a random payment by its payee. Payments straight back are left out."""
        network, random = self.network, np.random.default_rng(0)
        order = np.argsort(network.payer, kind="stable")
        starts = np.searchsorted(network.payer[order], np.arange(network.parties + 1))
        receipt = order[np.diff(starts)[network.payee[order]] > 0]
        receipt = np.resize(random.permutation(receipt), min(SAMPLE, 30 * len(receipt)))
        payment = order[random.integers(starts[network.payee[receipt]], starts[network.payee[receipt] + 1])]
        onward = network.payee[payment] != network.payer[receipt]
        return receipt[onward], payment[onward]

    def of_laps(self, laps: np.ndarray, *, dated: bool) -> tuple[np.ndarray, np.ndarray]:
        """The evidence in the amounts, and that in the dates, of laps of one length. Dated laps are in order."""
        hops = laps.shape[1] - 1
        change = np.diff(self.logs[laps], axis=1)
        least, most = change.min(axis=1), change.max(axis=1)
        rounding = CENT / np.maximum(self.network.amount[laps].min(axis=1), 1.0)
        in_dates, level = self._of_dates(laps) if dated else (np.zeros(len(laps)), None)
        in_amounts = np.zeros(len(laps))
        near = np.flatnonzero(np.maximum(-least, most) < WIDEST)
        laps, least, most, rounding = laps[near], least[near], most[near], rounding[near]
        level = None if level is None else level[near]
        # A fee only shrinks the amount. If one grows, the range must allow as much either way.
        reach = np.where(most > SLACK, np.maximum(most, -least), -least)
        loose = self._chance_of_changes(laps, -reach, reach * (most > SLACK), rounding, level)
        in_amounts[near] = -np.log(loose).sum(axis=1) - AMOUNT_TRIES
        if hops > 1:  # the first hop sets the fee, and the others repeat it
            margin = (most - least + rounding) / 2
            tight = self._chance_of_changes(laps, least - margin, most + margin, rounding, level)
            by_fee = -np.log(loose[:, 0]) - np.log(tight[:, 1:]).sum(axis=1) - FEE_TRIES
            in_amounts[near] = np.maximum(in_amounts[near], by_fee)
        return in_amounts.clip(0), in_dates

    def _of_dates(self, laps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The evidence in each lap's longest wait, and which of `gaps` holds that wait."""
        network, time, onward = self.network, self.network.time[laps], laps[:, 1:]
        wait = np.diff(time, axis=1).max(axis=1)
        level = np.searchsorted(self.gaps, wait)
        usual = (np.array([len(each) for each in self.changes_within]) + 1) / (self.dated_draws + 1)
        window = time[:, :-1], time[:, :-1] + wait[:, None]
        # With few transfers the lap itself dominates the sample, so shrink towards payments at random times.
        at_random = (_count(self.all_times, *window) / len(self.all_times)).max(axis=1)
        usual = self.trust * usual[level] + (1 - self.trust) * np.minimum(at_random, usual[level])
        # A party that is busy only for a while pays soon after everything.
        party, pair = network.payer[onward], network.pair[onward]
        also = self.paid_at.count(party, *window) - self.on_pair_at.count(pair, *window)
        own = (also - 1) / np.maximum(self.payments[party] - network.counts[pair], 1)
        return (-np.log(np.maximum(usual[:, None], own)).sum(axis=1) - GAP_TRIES).clip(0), level

    def _chance_of_changes(
        self, laps: np.ndarray, low: np.ndarray, high: np.ndarray, rounding: np.ndarray, level: np.ndarray | None
    ) -> np.ndarray:
        """Each hop's chance of a change in log amount from `low` to `high`: the highest of several estimates."""
        network, before, after = self.network, laps[:, :-1], laps[:, 1:]
        low, high = low - SLACK, high + SLACK
        usual = _count(self.changes, low, high) / self.draws
        if level is not None:  # where money is passed on at once, amount and date are not independent evidence
            for each, changes in enumerate(self.changes_within):
                here = level == each
                usual[here] = np.maximum(usual[here], (_count(changes, low[here], high[here]) - 2) / (len(changes) + 1))
        usual = np.maximum(self.trust * usual, self.density * (high - low + rounding))
        window = self.logs[before] + low[:, None], self.logs[before] + high[:, None]
        party, into, out = network.payer[after], network.pair[before], network.pair[after]
        came, went = self.on_pair.count(into, *window), self.on_pair.count(out, *window)
        popular = (_count(self.all_logs, *window) - laps.shape[1] * went) / len(network)  # such as a round sum
        tariff = np.minimum(  # the party both pays and receives such amounts anyway
            (self.paid.count(party, *window) - went) / (self.payments[party] - network.counts[out] + 1),
            (self.received.count(party, *window) - came) / (self.receipts[party] - network.counts[into] + 1),
        )
        return np.maximum(np.maximum(usual[:, None], popular), tariff).clip(max=1)


def of_pairs(rarity: np.ndarray, least_share: float) -> np.ndarray:
    """The evidence that each cycle's pairs, or at least this share of them, are odd. `rarity` has a row for each."""
    length = rarity.shape[1]
    odd = np.arange(max(2, int(np.ceil(least_share * length))), length + 1)
    evidence = -odd * np.log(np.sort(rarity, axis=1)[:, odd - 1]) - np.log(special.comb(length, odd))
    return ((evidence - np.log(2) * (odd < length)).max(axis=1) - PAIR_TRIES).clip(0)


def _count(ordered: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low)
