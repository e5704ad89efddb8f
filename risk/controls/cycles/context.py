"""The flow of money as a Markov chain: its large-scale circulation, and the pairs that are unusual in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import linalg

from risk.controls.cycles.network import Network

RESTART = 0.02  # the chain's chance of starting afresh, which makes its stationary law unique
MODES, SMOOTHING_STEPS, BLURRING_STEPS = 24, 20, 6
LEAST_FIT = 0.6  # a cosine; a pair that fits worse strays from the context
GOOD_FIT = 0.85
MOST_STRAYS = 0.3  # with a larger share of strays, the flow has no large-scale pattern
TOP = 0.03  # of the pairs
HEADINGS = 8
LEAST_SPREAD = 0.2  # in log size
MOST_WALKS = 100_000
PAIRS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Rarity:
    """Empirical p-values for each pair: the share of pairs that are at least as unusual, or 1 for an ordinary one.

    `stray` is for its direction, `frequent` for its count of transfers, `heavy` for its total, and `unlike_payer` for
    its mean amount against the payer's other payments.
    """

    stray: np.ndarray
    frequent: np.ndarray
    heavy: np.ndarray
    unlike_payer: np.ndarray

    @classmethod
    def of(cls, network: Network) -> "Rarity":
        stray, heading = _large_scale(network)
        return cls(
            stray,
            _upper_tail_share(_excess(network, network.counts, heading), above=0.3),
            _unless_passed_on(network, _upper_tail_share(_excess(network, network.totals, heading), above=0.3)),
            _unless_passed_on(network, _upper_tail_share(_distance_from_payer_median(network), above=5.0)),
        )


def split_flow(network: Network, rarity: Rarity) -> dict[str, float]:
    """Shares of the chain's stationary flow: `reversible`, and circulation `in_context` and `out_of_context`.

    The chain follows the money along the pairs that lie on cycles. With transitions P and stationary law p, the flow
    F = diag(p) P is min(F, F') plus a circulation (Kalpazidou, Cycle Representations of Markov Processes).
    """
    payer, totals = network.ends[0], network.totals * network.on_cycle
    paid = np.bincount(payer, totals, network.parties)
    if not paid.any():
        return {"reversible": 0.0, "in_context": 0.0, "out_of_context": 0.0}
    step = totals / np.where(paid > 0, paid, 1.0)[payer]
    system = sparse.eye_array(network.parties) - (1 - RESTART) * network.matrix(step).T
    start = paid / paid.sum()
    stationary = linalg.gmres(system.tocsr(), RESTART * start, x0=start, rtol=1e-3, restart=20, maxiter=50)[0]
    flow = stationary.clip(0)[payer] * step
    flow /= flow.sum()
    circulation = (flow - np.append(flow, 0.0)[network.reverse]).clip(0)
    return {
        "reversible": float((flow - circulation).sum()),
        "in_context": float(circulation[rarity.stray == 1].sum()),
        "out_of_context": float(circulation[rarity.stray < 1].sum()),
    }


def return_probabilities(network: Network, longest: int) -> np.ndarray:
    """By length, the chance that a walk from a party first closes on that party, summed over the parties.

    The walk picks among payees evenly. The sum is about 1 in a random graph, which is taken as the least, and far more
    where short cycles are part of the design. It is estimated from seeded walks, whose last step is exact.
    """
    random, starts = np.random.default_rng(0), np.append(0, np.cumsum(network.payees))
    origins = np.unique(network.ends[0][network.on_cycle])
    walks = min(MOST_WALKS, 50 * len(origins))
    path, total = np.resize(random.permutation(origins), walks)[None], np.zeros(longest + 1)
    for length in range(2, longest + 1):
        pair = starts[path[-1]] + random.integers(network.payees[path[-1]])
        party = network.ends[1][pair]
        path = np.vstack([path, party])[:, network.on_cycle[pair] & (path != party).all(axis=0)]
        closes = network.pair_between(path[-1], path[0]) >= 0
        total[length] = (1 / network.payees[path[-1][closes]]).sum() * len(origins) / max(walks, 1)
    return np.maximum(total, 1.0)


def _large_scale(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's rarity as a stray, and its heading: a class from against the large-scale circulation to along it.

    A pair strays if its payee lies far from the payer's other payees, and its payer from the payee's other payers.
    """
    payer = network.ends[0]
    place, fit = _embedding_and_fit(network, np.ones(len(payer), np.float32))
    # Among parties with few partners, a ring pulls its members together. So each one's worst fit is set aside.
    doubtful = (fit < GOOD_FIT) & (fit == pd.Series(fit).groupby(payer).transform("min").to_numpy())
    if 0 < np.count_nonzero(fit < GOOD_FIT) < MOST_STRAYS * len(fit):
        place, fit = _embedding_and_fit(network, np.where(doubtful, 0.05, 1.0).astype(np.float32))
    strays = fit < LEAST_FIT
    if strays.mean() > MOST_STRAYS:
        return np.ones(len(payer)), np.zeros(len(payer), int)
    # A corner of the file may have no pattern, and there it is usual to stray. A ring accounts for one at each end.
    nearby = sum(np.bincount(end, strays)[end] - 2 for end in network.ends)
    others = sum(np.bincount(end)[end] - 1 for end in network.ends)
    rarity = np.where(strays, np.maximum(strays.mean(), nearby / np.maximum(others, 1)), 1.0)
    return rarity, np.where(strays, HEADINGS // 2, _headings(network, place, ~strays))


def _embedding_and_fit(network: Network, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parties' embedding, and each pair's mean `_fit` at its two ends; 1 where that is unknown."""
    (payer, payee), links = network.ends, network.matrix(weight)
    place, back = _spectral_embedding(links), links.T.tocsr()
    fits = np.array(
        [_fit(links, place, weight, payer, payee), _fit(back, _spectral_embedding(back), weight, payee, payer)]
    )
    known = np.isfinite(fits).sum(axis=0)
    return place, np.where(known > 0, np.nansum(fits, axis=0) / known.clip(1), 1.0)


def _spectral_embedding(links: sparse.csr_array) -> np.ndarray:
    """A unit vector for each party, by block power iteration. Parties that pay alike lie close together.

    Steps of the chain reduce random vectors to its slow modes, which are the large-scale circulation. Scaling each
    party to length 1 keeps a small closed ring, the slowest mode of all, from taking over.
    """
    place = np.random.default_rng(0).standard_normal((links.shape[0], MODES), np.float32)
    has_partners = (np.diff(links.indptr) > 0)[:, None]
    for _ in range(SMOOTHING_STEPS):
        place = links @ (place - place.mean(axis=0) * has_partners)
        place /= np.sqrt(_dot(place, place))[:, None] + 1e-20
    return place


def _fit(
    links: sparse.csr_array, place: np.ndarray, weight: np.ndarray, near: np.ndarray, far: np.ndarray
) -> np.ndarray:
    """The cosine between each pair's `far` party and the other partners of its `near` party; NaN if it has none."""
    around, fit = links @ place, np.empty(len(near))
    for some in _in_parts(len(near)):
        own = place[far[some]]
        others = around[near[some]] - weight[some, None] * own
        size = np.sqrt(_dot(others, others) * _dot(own, own))
        fit[some] = _dot(own, others) / np.where(size > 0.01, size, np.nan)
    return fit


def _headings(network: Network, place: np.ndarray, in_context: np.ndarray) -> np.ndarray:
    """Each pair's quantile class, from running against the local net flow to running with it."""
    payer, payee = network.ends
    flow = network.matrix((np.sqrt(network.totals) * in_context).astype(np.float32))
    net, links = flow - flow.T, ((flow + flow.T) > 0).astype(np.float32)
    partners = links.sum(axis=1).clip(1)[:, None]

    def smoothed(values: np.ndarray) -> np.ndarray:
        for _ in range(BLURRING_STEPS):
            values = (values + links @ values / partners) / 2
        return values

    place = smoothed(place)  # or the black and white squares of a grid would lie apart
    drift = smoothed(net @ place - net.sum(axis=1)[:, None] * place)  # a small ring's own flow cancels out
    along = np.empty(len(payer))
    for some in _in_parts(len(payer)):
        move, current = place[payee[some]] - place[payer[some]], drift[payee[some]] + drift[payer[some]]
        along[some] = _dot(move, current) / (np.sqrt(_dot(move, move) * _dot(current, current)) + 1e-20)
    return np.searchsorted(np.quantile(along, np.arange(1, HEADINGS) / HEADINGS), along)


def _excess(network: Network, size: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """A z-score of each pair's log size, against pairs of the same heading and its parties' other pairs."""
    logs, members = np.log(size), np.bincount(heading).clip(1)
    usual = (np.bincount(heading, logs) / members)[heading]
    by_payer, by_payee = (
        (np.bincount(end, logs - usual)[end] - (logs - usual)) / np.bincount(end)[end] for end in network.ends
    )
    paid, received = (np.bincount(end, size)[end] for end in network.ends)
    alike = usual + np.max([by_payer, by_payee, by_payer + by_payee, np.zeros(len(size))], axis=0)
    spread = np.sqrt(np.bincount(heading, (logs - usual) ** 2) / members)[heading]
    return (logs - np.maximum(alike, np.log(paid * received / size.sum()))) / (spread + LEAST_SPREAD)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)


def _in_parts(count: int) -> list[slice]:
    return [slice(start, start + PAIRS_AT_ONCE) for start in range(0, count, PAIRS_AT_ONCE)]


def _distance_from_payer_median(network: Network) -> np.ndarray:
    """How far each pair's mean log amount is from its payer's median, in that payer's MADs."""
    logs, payer = pd.Series(np.log(network.totals / network.counts)), network.ends[0]
    distance = (logs - logs.groupby(payer).transform("median")).abs()
    spread = distance.groupby(payer).transform("median").to_numpy()
    return np.where(distance > 0.01, distance.to_numpy().clip(max=0.1 + 100 * spread) / (spread + 1e-4), 0.0)


def _upper_tail_share(values: np.ndarray, *, above: float) -> np.ndarray:
    share, high = np.ones(len(values)), values > above
    rounded = values[high].round(9)
    share[high] = (len(rounded) - np.searchsorted(np.sort(rounded), rounded)) / len(values)
    return share


def _unless_passed_on(network: Network, share: np.ndarray) -> np.ndarray:
    """Raise the p-values `share` in a file where a large receipt is usually passed on as a large payment.

    How often that happens is measured without the most extreme pairs, among which any rings would be.
    """
    (payer, payee), high = network.ends, share < 1
    parties = payee[high & (share > TOP) & (network.payees[payee] > 0)]
    if len(parties) < 2 or high.all():
        return share
    ways = network.payees[parties]
    excess = np.bincount(payer, high, network.parties)[parties] / ways - high.mean()
    passed_on = (excess.mean() - 3 * excess.std() / np.sqrt(len(excess))) / (np.mean(1 / ways) * (1 - high.mean()))
    return np.maximum(share, min(passed_on, 1.0) / network.payees[payer])
