"""Two anomalies that leave small residuals in either method: a temporary level shift, and a stale value."""

from dataclasses import replace

import numpy as np

from risk.controls.anomalies.results import POINT, STRETCH, Verdict
from risk.controls.anomalies.steps import reversed_steps
from risk.controls.anomalies.thresholds import FALSE_ALARM
from risk.controls.robust import runs

LEAST_REPEATS = 6
TIMES_USUAL = 3  # a stuck value lasts so many times as long as the series' third longest run of equal values


def with_temporary_levels(result: Verdict, longest: float) -> Verdict:
    """Mark a step that is reversed within `longest` grid points as one stretch, not two steps."""
    expected, score, kind, change = (a.copy() for a in (result.expected, result.score, result.kind, result.change))
    for one, other in reversed_steps(list(result.steps), longest):
        if np.isnan(change[one.at]):  # it ended the stretch before
            continue
        inside = slice(one.at, other.at)
        expected[one.at + 1 : other.at] -= change[one.at]
        expected[other.at] += change[other.at]
        score[inside] = np.maximum(score[inside], one.score)
        kind[inside] = np.where(kind[inside] == POINT, POINT, STRETCH)
        score[other.at], kind[other.at], change[[one.at, other.at]] = 0.0, 0, np.nan
    return replace(result, expected=expected, score=score, kind=kind, change=change)


def stale_run(values: np.ndarray) -> tuple[int, int] | None:
    """The first and last place of a value that repeats far longer than the others make likely, as in a dead feed."""
    starts, ends = runs(np.diff(values) == 0)
    if not len(repeats := ends - starts):
        return None
    run = int(repeats.argmax())
    usual = max(LEAST_REPEATS, TIMES_USUAL * np.sort(np.append(repeats, [0, 0]))[-3])
    share = (repeats.sum() - repeats[run] + 1) / (len(values) - repeats[run] + 1)  # of the other values, the repeats
    is_stuck = repeats[run] >= usual and len(values) * share ** repeats[run] < FALSE_ALARM / 10
    return (int(starts[run]), int(ends[run])) if is_stuck and share < 0.5 else None
