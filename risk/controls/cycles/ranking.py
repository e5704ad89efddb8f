"""From the laps that the search finds to a short list of cycles, each with its score and its transfers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from risk.codes import combined, members
from risk.controls.cycles import context, evidence, search
from risk.controls.cycles.network import Network

FINDING = 2.0  # a surprise; chance gives a cycle this odd in about one file of a hundred
OUT_OF_ORDER = 0.4  # the share of its score that a cycle keeps if its dates are out of order
MOST, HALF = 0.82, 0.5  # the shares of a cycle's pairs that must be unusual in size, or that must stray
MOST_SCORED = 300  # of each length, beside those that are nearly findings
CROWD, MOST_SHIFT = 100, np.log(1e4)
ONE_WAY = 1.5  # times as much must go round a cycle as against it
FURTHER_LAP = np.log(20.0)  # what each further lap must show before it adds evidence
# These overlap, so only the strongest counts. Each is divided by its number here.
SIZE_SIGNS = {"frequent": 2.0, "heavy": 2.0, "unlike_payer": 20.0}

Order = Literal["in order", "out of order", "unknown"]


@dataclass(frozen=True, eq=False)
class Cycle:
    """A circular flow. `laps` has a row of transfers for each time round, the clearest first.

    `transfers` are all that take part, and `amount` went all the way round. `surprise` is -log10 of how many cycles as
    unusual chance would give in the whole file. `signs` has what each kind of evidence adds to it.
    """

    surprise: float
    amount: float
    laps: np.ndarray
    transfers: np.ndarray
    order: Order
    signs: dict[str, float]

    @property
    def is_finding(self) -> bool:
        return self.surprise >= FINDING and self.order != "out of order"

    def score(self, usual_amount: float) -> float:
        """From 0 to 100: how sure it is that the cycle is no accident, times how much its amount matters."""
        sure = special.expit(np.log(10) * (self.surprise - 1)) * (OUT_OF_ORDER if self.order == "out of order" else 1)
        return float(100 * sure * self.amount / (self.amount + usual_amount))


def find_cycles(
    network: Network, rarity: context.Rarity, lengths: range, *, most: int, insist_on_order: bool = True
) -> list[Cycle]:
    """Every cycle whose surprise reaches `FINDING`, and the next best up to `most` in all; the highest score first.

    Without `insist_on_order`, a cycle whose dates are out of order is listed too, if it would otherwise be a finding.
    """
    if not network.on_cycle.any():
        return []
    scorer, has_date = _Scorer(network, rarity, lengths), np.isfinite(network.time)
    # The first also finds the cycles that merely leave the money few other ways to go.
    circuits = [search.odd_circuits(network, rarity.stray, lengths, plain=0.9)]
    circuits += [search.odd_circuits(network, getattr(rarity, sign), lengths) for sign in SIZE_SIGNS]
    cycles = list(scorer.cycles(circuits, dated=bool(has_date.any())))
    if has_date.any() and not (insist_on_order and has_date.all()):
        in_order = {frozenset(network.pair[cycle.laps[0]]) for cycle in cycles if cycle.is_finding}
        for cycle in scorer.cycles(circuits, dated=False):
            if frozenset(network.pair[cycle.laps[0]]) in in_order:
                continue
            if not has_date[cycle.laps[0]].all():
                cycles.append(cycle)
            elif _is_in_order(network.time[cycle.laps[0]]):
                continue  # the search by date has judged it
            elif not insist_on_order and cycle.surprise >= FINDING + 1:
                cycles.append(replace(cycle, order="out of order"))
    return _distinct(network, cycles, most)


def _distinct(network: Network, cycles: list[Cycle], most: int) -> list[Cycle]:
    """Leave out the cycles that share hops with a better one.

    A chance path through two rings can score above either, so findings are taken in order of their evidence per hop.
    """

    def precedence(cycle: Cycle) -> tuple[bool, float]:
        stands_out = cycle.surprise >= FINDING
        return stands_out, sum(cycle.signs.values()) / cycle.laps.shape[1] if stands_out else cycle.surprise

    kept: list[Cycle] = []
    circuits: set[frozenset[int]] = set()
    pair_taken, transfer_taken = np.zeros(len(network.counts), bool), np.zeros(len(network), bool)
    for cycle in sorted(cycles, key=precedence, reverse=True):
        if cycle.surprise < FINDING and len(kept) >= most:
            break
        pairs = network.pair[cycle.laps[0]]
        by_laps = cycle.surprise - sum(cycle.signs[sign] for sign in ("stray", *SIZE_SIGNS))
        stands_alone = by_laps >= FINDING and not transfer_taken[cycle.laps[0]].any()
        if frozenset(pairs) not in circuits and (stands_alone or not pair_taken[pairs].any()):
            kept.append(cycle)
            circuits.add(frozenset(pairs))
            pair_taken[pairs] = transfer_taken[cycle.transfers] = True
    usual = float(np.median(network.amount))
    return sorted(kept, key=lambda cycle: -cycle.score(usual))


class _Scorer:
    """Scores cycles: the prior odds of a random walk taking that route, times the evidence in its pairs and laps."""

    def __init__(self, network: Network, rarity: context.Rarity, lengths: range) -> None:
        self.network, self.rarity, self.lengths = network, rarity, lengths
        self.null_model, self.return_probabilities = (
            evidence.NullModel(network),
            context.return_probabilities(network, lengths[-1]),
        )
        self.same_amount = combined([network.pair, pd.factorize(network.amount)[0]])

    def cycles(self, circuits: list[search.Laps], *, dated: bool) -> Iterator[Cycle]:
        network = self.network
        twin = combined([self.same_amount, pd.factorize(network.time)[0] + 1]) if dated else self.same_amount
        _, first, copies = np.unique(twin, return_index=True, return_counts=True)
        first = first[network.on_cycle[network.pair[first]] & (np.isfinite(network.time[first]) | (not dated))]
        found = search.matching_laps(network, first, copies[twin], self.lengths, dated=dated)
        for length in self.lengths:
            none = np.empty((0, length), int)
            odd = np.vstack([each.get(length, none) for each in circuits])
            odd = odd[np.unique(_circuit_codes(odd), return_index=True)[1]]
            odd = odd[_best(self._of_pairs(odd)[0], MOST_SCORED // 3)]
            chosen = [lap for pairs in odd for lap in _laps_along(network, pairs, dated=dated)[:1]]
            laps = np.vstack([found.get(length, none), *chosen])
            if len(laps):
                laps = laps[np.unique(combined(list(twin[laps].T)), return_index=True)[1]]
                yield from self._scored(laps, twin, copies, dated)

    def _of_pairs(self, pairs: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The log odds of cycles before their laps are looked at, and the evidence of each sign."""
        length = pairs.shape[1]
        by_size = np.array([evidence.of_pairs(getattr(self.rarity, sign)[pairs], MOST) for sign in SIZE_SIGNS])
        by_size = (by_size - np.log(list(SIZE_SIGNS.values()))[:, None]).clip(0)
        totals = np.append(self.network.totals, 0)
        # Parties that deal much with each other both ways are reversible flow, and no circulation.
        by_size *= totals[pairs].sum(axis=1) >= ONE_WAY * totals[self.network.reverse[pairs]].sum(axis=1)
        strongest = by_size * (np.arange(len(by_size))[:, None] == by_size.argmax(axis=0))
        signs = dict(zip(SIZE_SIGNS, strongest, strict=True)) | {
            "stray": evidence.of_pairs(self.rarity.stray[pairs], HALF)
        }
        # A cycle that strays is not compared with the many that follow the large-scale flow.
        rivals = np.where(signs["stray"] > 0, 1.0, max(self.return_probabilities[length] / length, 1.0))
        tries = 2 * (length - self.lengths[0] + 2)  # a multiple-testing correction that favours short cycles
        odds = -np.log(self.network.payees[self.network.ends[0][pairs]]).sum(axis=1) - np.log(rivals * tries)
        return odds + sum(signs.values()), signs

    def _scored(self, laps: np.ndarray, twin: np.ndarray, copies: np.ndarray, dated: bool) -> Iterator[Cycle]:
        network, pairs = self.network, self.network.pair[laps]
        in_amounts, in_dates = self.null_model.of_laps(laps, dated=dated)
        choices = np.log(network.counts[pairs] / copies[twin[laps]]).sum(axis=1) + np.log(laps.shape[1])
        in_lap = in_amounts + in_dates - choices
        circuit = _circuit_codes(pairs)
        order = np.lexsort((-in_lap, circuit))
        groups = np.flatnonzero(np.diff(circuit[order], prepend=-1))
        clearest, ends = order[groups], np.append(groups[1:], len(order))
        in_laps = np.logaddexp.reduceat(in_lap[order], groups).clip(0)
        odds, signs = self._of_pairs(pairs[clearest])
        share = in_amounts[clearest] / np.maximum(in_amounts[clearest] + in_dates[clearest], 1e-9)
        # Amounts that match are all large, or all unusual, as soon as one is.
        for sign in "heavy", "unlike_payer":
            counted_twice = np.minimum(signs[sign], share * in_laps)
            odds, signs[sign] = odds - counted_twice, signs[sign] - counted_twice
        odds -= _empirical_null_shift((odds + in_laps)[signs["stray"] == 0]) * (signs["stray"] == 0)
        for each in _best(odds + in_laps, MOST_SCORED):
            own, best = order[groups[each] : ends[each]], clearest[each]
            own = own[(in_amounts[own] + in_dates[own] >= 0.6 * (in_amounts[best] + in_dates[best]))]
            own = own[disjoint(twin[laps[own]].tolist())]
            # A standing order repeats its amount, so only a lap with new amounts is new evidence.
            fresh = own[disjoint(self.same_amount[laps[own]].tolist())][1:]
            further = (in_amounts[fresh] - choices[fresh] - FURTHER_LAP).clip(0).sum()
            parts = {"amounts": share[each] * in_laps[each] + further, "dates": (1 - share[each]) * in_laps[each]}
            parts |= {sign: values[each] for sign, values in signs.items()}
            rounds, transfers = self._taking_part(laps[own], twin, parts, dated)
            hop = np.unique(network.pair[transfers], return_inverse=True)[1]
            yield Cycle(
                float((odds[each] + in_laps[each] + further) / np.log(10)),
                float(np.bincount(hop, network.amount[transfers]).min()),
                rounds,
                transfers,
                "in order" if dated else "unknown",
                {sign: float(value / np.log(10)) for sign, value in parts.items()},
            )

    def _taking_part(
        self, laps: np.ndarray, twin: np.ndarray, parts: dict[str, float], dated: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A cycle's laps and transfers: those that match, or all on its pairs if it is the pairs that stand out."""
        network, pairs = self.network, self.network.pair[laps[0]]
        if (network.counts[pairs] == 1).all():
            return laps, laps[0]
        on_pairs = np.concatenate([network.transfers_of(pair) for pair in pairs])
        if parts["frequent"] + parts["heavy"] + parts["stray"] > 0 and parts["amounts"] < 1:
            return _laps_along(network, pairs, dated=dated), on_pairs
        turned = [np.roll(lap, -int(np.argmax(network.pair[lap] == pairs[0]))) for lap in laps]
        matching = on_pairs[np.isin(twin[on_pairs], twin[laps])]
        if len(matching) > laps.size:  # identical rows were searched as one
            alike = {int(twin[matching[rows[0]]]): matching[rows] for rows in members(pd.factorize(twin[matching])[0])}
            turned = [
                np.array(each) for lap in turned for each in zip(*(alike[one] for one in twin[lap]), strict=False)
            ]
        return np.array(turned), on_pairs if parts["frequent"] > 0 else matching


def _empirical_null_shift(log_odds: np.ndarray) -> float:
    """The log odds to take off all cycles of one length, if a hundred or more of them beat chance.

    They are then normal for this file: an empirical null (Efron, Large-Scale Inference). The shift is capped, so that
    clear rings are found however many there are.
    """
    if len(log_odds) < CROWD:
        return 0.0
    return float(np.clip(np.sort(log_odds)[-CROWD] + np.log(10 * CROWD), 0, MOST_SHIFT))


def _is_in_order(time: np.ndarray) -> bool:
    """Whether the dates run forwards from some hop of the lap."""
    return int(np.count_nonzero(np.roll(time, -1) < time)) <= 1


def _laps_along(network: Network, pairs: np.ndarray, *, dated: bool) -> np.ndarray:
    """Laps round these pairs that share no transfer, whatever their amounts. With dates, the quickest comes first."""
    along = [network.transfers_of(pair) for pair in pairs]
    if not dated:
        return np.column_stack([rows[: min(map(len, along))] for rows in along])
    along = [rows[np.isfinite(network.time[rows])] for rows in along]
    best = np.empty((0, len(pairs)), int)
    for turn in range(len(pairs)):
        laps = along[turn][:, None]
        for rows in along[turn + 1 :] + along[:turn]:
            following = np.searchsorted(network.time[rows], network.time[laps[:, -1]])
            order = np.arange(len(laps))
            following = np.maximum.accumulate(following - order) + order  # a transfer serves one lap
            laps = np.column_stack([laps[following < len(rows)], rows[following[following < len(rows)]]])
            if not len(laps):
                break
        best = laps if len(laps) > len(best) else best
    return best[np.argsort(np.ptp(network.time[best], axis=1), kind="stable")]


def disjoint(laps: list[list[int]]) -> list[int]:
    """Which laps share nothing with one that was kept before them."""
    seen: set[int] = set()
    kept = []
    for position, lap in enumerate(laps):
        if seen.isdisjoint(lap):
            seen.update(lap)
            kept.append(position)
    return kept


def _circuit_codes(pairs: np.ndarray) -> np.ndarray:
    """The same code for the same pairs, wherever the lap starts."""
    return combined(list(np.sort(pairs, axis=1).T))


def _best(log_odds: np.ndarray, most: int) -> np.ndarray:
    """The best `most`, and all that are nearly findings."""
    return np.argsort(-log_odds, kind="stable")[: max(most, np.count_nonzero(log_odds > (FINDING - 1) * np.log(10)))]
