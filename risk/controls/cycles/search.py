"""A beam search for laps: chains of transfers that come back to their first payer.

At each hop, a chain's weight is multiplied by how closely the next transfer matches in amount and time, and divided by
the number of the party's payments. Chance chains fall below the least weight within a few hops, so the work is linear
in the number of transfers. The weights only guide the search; `evidence` does the scoring.
"""

import numpy as np

from risk.controls.cycles.network import Network
from risk.kernel import threads
from risk.kernel.compiling import kernel

BEAM = 12  # chains kept after the first hop; then fewer, as a ring soon outweighs its rivals
NEAREST = 12  # at a busy party, so many transfers are tried on each side of an amount, and twice as many after a time
LEAST_WEIGHT = 0.01  # a chain of less weight is given up
LEAST_LAP_WEIGHT = 1e-3
HOP_DISCOUNT = 0.5  # on each hop, or lucky matches would keep chance chains alive
MOST_CREDIT = 1.0  # caps the weight that good hops can save up to carry a chain over poor ones
CLOSE = 0.2  # a match counts once no more than this share of transfers would make it
STARTS_AT_ONCE = 20_000
AMOUNT, TIME, EARLIER, UP_TO, TIES, GAIN = range(6)

Laps = dict[int, np.ndarray]
"""By length, a matrix with a row of transfers for each lap."""


def matching_laps(network: Network, which: np.ndarray, copies: np.ndarray, lengths: range, *, dated: bool) -> Laps:
    """Laps of the transfers `which`, each standing for `copies`, whose amounts or times follow on from each other."""
    logs, time = np.log(network.amount[which]), network.time[which] if dated else np.zeros(len(which))
    gain = copies[which] / np.bincount(network.payer)[network.payer[which]]
    found = _laps(network.payer[which], network.payee[which], logs, time, gain, lengths)
    return {length: which[laps] for length, laps in found.items()}


def odd_circuits(network: Network, rarity: np.ndarray, lengths: range, *, plain: float = 0) -> Laps:
    """Cycles of pairs, rather than of transfers, that are rare. A pair that is not has the weight `plain`."""
    which = np.flatnonzero(network.on_cycle & ((rarity < 1) | (plain > 0)))
    payer, payee, level = network.ends[0][which], network.ends[1][which], np.zeros(len(which))
    gain = np.maximum(CLOSE / rarity[which], plain) / HOP_DISCOUNT / network.payees[payer]
    return {length: which[laps] for length, laps in _laps(payer, payee, level, level, gain, lengths).items()}


def _laps(
    payer: np.ndarray, payee: np.ndarray, logs: np.ndarray, time: np.ndarray, gain: np.ndarray, lengths: range
) -> Laps:
    if not len(payer):
        return {}
    payer, payee = payer.astype(np.int32), payee.astype(np.int32)
    order = np.lexsort((payee, -gain, time, logs, payer))
    payer, payee, logs, time, gain = payer[order], payee[order], logs[order], time[order], gain[order]
    (_, moment, at_once), (_, size, alike) = (
        np.unique(x, return_inverse=True, return_counts=True) for x in (time, logs)
    )
    up_to = np.cumsum(at_once)
    shares = np.array([(up_to - at_once)[moment], up_to[moment], alike[size]]) / len(payer)
    facts = np.column_stack([logs, time, *shares, gain])
    starts = np.searchsorted(payer, np.arange(max(payer.max(), payee.max()) + 2))
    by_time = np.lexsort((-gain, time, payer))
    interquartile_range = float(np.subtract(*np.percentile(logs, [75, 25])))
    density = 0.5 / max(interquartile_range, 0.05)  # of transfers, per unit of log amount

    def search(first: int) -> np.ndarray:
        last = min(first + STARTS_AT_ONCE, len(payer))
        found = np.full((2 * (last - first), lengths[-1]), -1, np.int32)
        count = _search(first, last, payer, payee, facts, starts, by_time, density, lengths[0], found)
        return found[:count].copy()

    padded = np.vstack(list(threads.in_order(search, range(0, len(payer), STARTS_AT_ONCE))))
    length = (padded >= 0).sum(axis=1)
    return {each: order[padded[length == each, :each]] for each in np.unique(length).tolist()}


@kernel
def _search(
    first: int,
    last: int,
    payer: np.ndarray,
    payee: np.ndarray,
    facts: np.ndarray,
    starts: np.ndarray,
    by_time: np.ndarray,
    density: float,
    shortest: int,
    found: np.ndarray,
) -> int:
    """From each transfer, write down the heaviest lap and the heaviest for its length. Returns how many were written.

    Transfers are sorted by payer and amount. `by_time` sorts them by payer and time.
    """
    longest, count = found.shape[1], 0
    step = np.empty((longest, BEAM), np.int64)
    parent = np.zeros((longest, BEAM), np.int64)
    weight, credit = np.empty((longest, BEAM)), np.ones((longest, BEAM))
    tried = np.full(len(payer), -1, np.int32)
    begin, end, best = np.zeros(3, np.int64), np.zeros(3, np.int64), np.empty(2)
    closing = np.empty((2, 3), np.int64)
    turn = 0
    for start in range(first, last):
        step[0, 0], weight[0, 0], width = start, max(facts[start, GAIN], 1.0), 1
        best[0] = best[1] = -np.inf
        for depth in range(1, longest):
            filled, weakest, room = 0, 0, max(BEAM // depth, 2)
            for chain in range(width):
                now = step[depth - 1, chain]
                amount, time = facts[now, AMOUNT], facts[now, TIME]
                again = 2 * amount - facts[step[depth - 2, parent[depth - 1, chain]], AMOUNT] if depth > 1 else amount
                low, high = starts[payee[now]], starts[payee[now] + 1]
                begin[0], end[0], windows = low, high, 1
                if high - low > 4 * NEAREST:
                    windows = 3  # round the same amount, round the same fee again, and next in time
                    for window in range(3):
                        left, right = low, high
                        while left < right:
                            middle = (left + right) // 2
                            if window == 2:
                                is_before = facts[by_time[middle], TIME] < time
                            else:
                                miss = facts[middle, AMOUNT] - (again if window else amount)
                                is_before = miss < 0 or (miss == 0 and facts[middle, TIME] < time)
                            left, right = (middle + 1, right) if is_before else (left, middle)
                        begin[window] = left if window == 2 else max(left - NEAREST, low)
                        end[window] = min(begin[window] + 2 * NEAREST, high)
                turn += 1
                for window in range(windows):
                    for place in range(begin[window], end[window]):
                        then = by_time[place] if window == 2 else place
                        if facts[then, TIME] < time:
                            continue
                        if windows > 1:
                            if tried[then] == turn:
                                continue
                            tried[then] = turn
                        miss = abs(facts[then, AMOUNT] - amount)
                        if miss < 0.25:
                            miss = min(miss, 3 * abs(facts[then, AMOUNT] - again))
                        as_close = min(density * miss + facts[then, TIES], CLOSE)
                        as_soon = min(facts[then, UP_TO] - facts[now, EARLIER], CLOSE)
                        hop = facts[then, GAIN] * HOP_DISCOUNT * CLOSE**2 / (as_close * as_soon)
                        heavier, left_over = weight[depth - 1, chain] * hop, credit[depth - 1, chain] * hop
                        if payee[then] == payer[start]:
                            if depth + 1 >= shortest and heavier > LEAST_LAP_WEIGHT:
                                for kind in range(2):
                                    merit = np.log(heavier) / (depth + 1 if kind else 1)
                                    if merit > best[kind]:
                                        best[kind] = merit
                                        closing[kind, 0], closing[kind, 1], closing[kind, 2] = depth, chain, then
                            continue
                        if left_over < LEAST_WEIGHT or (filled == room and heavier <= weight[depth, weakest]):
                            continue
                        link, is_new = chain, True
                        for back in range(depth - 1, -1, -1):
                            is_new &= payee[step[back, link]] != payee[then]
                            link = parent[back, link]
                        if is_new:
                            slot = weakest if filled == room else filled
                            step[depth, slot], parent[depth, slot], weight[depth, slot] = then, chain, heavier
                            credit[depth, slot] = min(left_over, MOST_CREDIT)
                            filled = min(filled + 1, room)
                            if filled == room:
                                for slot in range(room):
                                    if weight[depth, slot] < weight[depth, weakest]:
                                        weakest = slot
            width = filled
            if not width:
                break
        for kind in range(2):
            if best[kind] > -np.inf and not (kind and closing[0, 0] == closing[1, 0]):
                depth, link = closing[kind, 0], closing[kind, 1]
                found[count, depth] = closing[kind, 2]
                for back in range(depth - 1, -1, -1):
                    found[count, back] = step[back, link]
                    link = parent[back, link]
                count += 1
    return count
