"""Swings: slow excursions from a series' long-run level, in which no single value is an outlier."""

from dataclasses import replace

import numpy as np
from scipy import special

from risk.controls.anomalies.results import NONE, SWING, Verdict
from risk.controls.anomalies.seasons import ROUNDING
from risk.controls.anomalies.thresholds import FALSE_ALARM, NEIGHBOURS, threshold_multiplier
from risk.controls.robust import robust_std, running_median, running_sum, runs

FEW_SWINGS = 3
LEAST_WINDOWS = 40  # fewer say too little about how far the series usually swings


def with_swings(result: Verdict, level: np.ndarray, plain: np.ndarray) -> Verdict:
    """`result` with the peak of each swing marked. `plain` is `level` without its seasons and steps."""
    slots = np.flatnonzero(np.isfinite(level))
    swings, usual = _find_swings(plain[slots], result.kind[slots] != NONE)
    at, expected, score, kind = slots[swings > 1], result.expected.copy(), result.score.copy(), result.kind.copy()
    expected[at], score[at], kind[at] = level[at] - plain[at] + usual[swings > 1], swings[swings > 1], SWING
    return replace(result, expected=expected, score=score, kind=kind)


def _find_swings(values: np.ndarray, flagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A score at the peak of each swing that holds nothing `flagged` already, and the long-run level.

    `values` have no gaps, seasons or steps.
    """
    n = len(values)
    usual = running_median(values, n // 8)
    lag = usual - usual[np.clip(np.arange(n), n // 8, n - 1 - n // 8)]  # near an end, a median lags a trend by this
    usual = usual + lag
    away, scores, taken = values - usual, np.zeros(n), flagged.copy()
    jitter, half = np.diff(away, prepend=away[0]) ** 2 / 2, 2
    while LEAST_WINDOWS * (2 * half + 1) <= n:
        mean = running_sum(away, half) / (2 * half + 1)
        mean -= np.median(mean)
        overall = max(robust_std(mean), ROUNDING * float(values.std())) or 1.0
        reach = NEIGHBOURS + 2 * half
        local = running_sum(jitter, reach) / running_sum(np.ones(n), reach)
        # In a noisy spell means stray further by chance, and near an end the level is less sure.
        scale = np.hypot(np.maximum(overall, np.sqrt(local / (2 * half + 1))), lag / 2)
        # About so many of the means are independent.
        windows = max(n * min(np.mean(np.diff(mean) ** 2) / (mean.var() or 1.0), 1.0), LEAST_WINDOWS)
        score = np.abs(mean) / scale / -special.stdtrit(windows, FALSE_ALARM / (8 * windows))
        starts, ends = runs(running_sum(score > 1, half) > 0)
        heights = np.array([score[start:end].max() for start, end in zip(starts, ends, strict=True)])
        bar = threshold_multiplier(heights, FEW_SWINGS, 0)
        for index in np.flatnonzero(heights > bar):
            span = slice(starts[index], ends[index])
            if not taken[max(span.start - half, 0) : span.stop + half].any():
                centre = span.start + int(score[span].argmax())
                low = max(centre - half, 0)
                peak = low + int(np.argmax(away[low : centre + half + 1] * np.sign(mean[centre])))
                scores[peak], taken[peak] = heights[index] / bar, True
        half *= 3
    return scores, usual
