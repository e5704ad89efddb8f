"""Bad ticks and stale quotes in one series. `moves[i]` is the log change or difference from quote i to quote i + 1.

A "usual move" is the standard deviation of the moves nearby.
"""

from typing import NamedTuple

import numpy as np

from risk.controls.robust import MEAN_DEVIATION_TO_SIGMA, runs

SPIKE = 5.0  # usual moves, both out and back
JUMP = 10.0
LONGEST_SPIKE = 3  # quotes
AROUND = 20  # moves on each side that say what is usual
LEAST_PRECEDENTS = 3
LEAST_REPEATS = 3
STALE_CHANCE = 1e-5  # repeats less likely than this, given how often the series repeats, are stale


class Span(NamedTuple):
    """Quotes `first` to `last`, inclusive. `excuse` says why they may well be real."""

    first: int
    last: int
    size: float = np.nan  # in usual moves
    excuse: str = ""


def spikes(moves: np.ndarray) -> list[Span]:
    """Quotes that jump away and back to about where they were, with calm days before and after.

    A crisis is no spike: it does not come all the way back, or the days around it are volatile too.
    """
    found: list[Span] = []
    size, level = np.abs(moves), np.append(0.0, np.cumsum(moves))
    beside, least = np.concatenate([[0.0], size, [0.0]]), 3 * np.median(size) if len(size) else 0.0
    for length in range(1, min(LONGEST_SPIKE + 1, len(moves) - AROUND // 2)):
        leap = np.minimum(size[:-length], size[length:])
        left = np.abs(level[length + 1 :] - level[: -length - 1])
        calm = np.maximum(beside[: -length - 2], beside[length + 2 :]) < 0.6 * leap
        reverses = (moves[:-length] * moves[length:] < 0) & (left < 0.6 * leap)
        for out in np.flatnonzero(calm & reverses & (leap > least)).tolist():
            usual, net = _local_std(size, out, out + length), left[out] / np.sqrt(length + 1)
            is_new = not any(span.first - 1 <= out + length and out <= span.last for span in found)
            if is_new and leap[out] > (SPIKE + length - 1) * max(usual, net / 3):
                stays = net > 2.5 * usual and left[out] > 0.15 * leap[out]
                found.append(Span(out + 1, out + length, leap[out] / usual, "part of the move stayed" * bool(stays)))
    return sorted(found)


def last_jump(moves: np.ndarray) -> list[Span]:
    """The last quote, if it jumps. No later quote can show yet whether it comes back."""
    leap = abs(in_usual_moves(moves, len(moves) - 1))
    return [Span(len(moves), len(moves), leap)] if leap > JUMP else []


def in_usual_moves(moves: np.ndarray, at: int) -> float:
    """A move over the standard deviation of the weeks before it; 0 where they are too few or too still to say."""
    before = np.abs(moves[max(at - 3 * AROUND, 0) : at])
    if np.count_nonzero(before) < AROUND // 2:
        return 0.0
    return float(moves[at] / np.sqrt(max(np.mean(before[before > 0] ** 2), np.mean(before[-3:] ** 2))))


def has_precedents(moves: np.ndarray, leap: float) -> bool:
    """Whether this market has had such jumps, as gas has in cold snaps. Spikes may be faults, so do not count."""
    level = np.cumsum(moves) * np.sign(leap)
    rise = (moves * np.sign(leap))[:-LONGEST_SPIKE]
    large = np.flatnonzero(rise > max(abs(leap) / 5, 12 * np.median(np.abs(moves))))
    passed = [at for at in large if level[at] - level[at : at + LONGEST_SPIKE + 1].min() > rise[at] / 2]
    wild = np.setdiff1d(passed, [span.first - 1 for span in spikes(moves)])
    return bool(np.count_nonzero(np.diff(wild, prepend=-np.inf) > AROUND) >= LEAST_PRECEDENTS)


def _local_std(size: np.ndarray, out: int, back: int) -> float:
    """The standard deviation of moves other than these two: that of the weeks around, or of the days if it is more."""
    before, between, after = size[max(out - AROUND, 0) : out], size[out + 1 : back], size[back + 1 : back + 1 + AROUND]
    weeks = np.sort(np.concatenate([before, after]))[:-2]  # another spike nearby does not hide this one
    days = np.concatenate([before[-3:], between, after[:3]])
    tick = size[size > 0].min() if np.count_nonzero(size) > AROUND else 1e-9  # for quotes that seldom change
    return float(max(1.1 * MEAN_DEVIATION_TO_SIGMA * weeks.mean(), np.sqrt(np.mean(days**2)) / 1.2, tick))


def stale_runs(moves: np.ndarray) -> list[Span]:
    """Runs of one repeated quote that are too long for how often this series repeats. A peg repeats often."""
    still = moves == 0
    found = []
    for start, end in zip(*runs(still), strict=True):
        if end - start >= LEAST_REPEATS:
            sides = still[max(start - 3 * AROUND, 0) : start], still[end : end + 3 * AROUND]
            chance = max((repeat_probability(side) for side in sides if len(side) >= AROUND), default=1.0)
            if chance ** (end - start) < STALE_CHANCE:
                found.append(Span(start + 1, end))
    return found


def repeat_probability(still: np.ndarray) -> float:
    """The probability that a quote repeats the one before, smoothed so that it is never 0."""
    return float((still.sum() + 0.5) / (len(still) + 1))
