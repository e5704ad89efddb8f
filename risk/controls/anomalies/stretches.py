"""Odd stretches: runs of values whose residuals stay large."""

import numpy as np
from scipy import special

from risk.controls.anomalies import seasons
from risk.controls.anomalies.seasons import Season, SeasonalModel, noise
from risk.controls.anomalies.thresholds import FALSE_ALARM
from risk.controls.robust import robust_std, running_median, running_sum, runs

SHORTEST_STRETCH = 5


def fit_with_stretches(
    level: np.ndarray, residuals: np.ndarray, found: tuple[Season, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Residuals and stretch scores. An odd stretch pulls the fit towards itself, so it is fitted again without."""
    scores = stretch_scores(residuals, level, found)
    trials = [(scores > 1, 1.0)] if scores.max() > 1 else []
    if found:
        trials.append((worst_cycle(level, found), 1.25))  # a higher bar: a fit is poorer where it has no data
    best, outcome = 1.0, (residuals, scores)
    for suspects, bar in trials:
        again = seasons.fit(np.where(suspects, np.nan, level), found)[0].residuals(level, ignored=suspects)
        rescored = stretch_scores(again, level, found)
        if rescored.max() / bar > best:
            best, outcome = rescored.max() / bar, (again, rescored)
    return outcome


def worst_cycle(level: np.ndarray, found: tuple[Season, ...]) -> np.ndarray:
    """The span of one period whose level is farthest from a straight trend."""
    half = int(max(season.period for season in found) / 2)
    residuals = np.nan_to_num(SeasonalModel(found, len(level)).median_residuals(level))
    centre = np.argmax(np.abs(running_sum(residuals, half)))
    return np.abs(np.arange(len(level)) - centre) <= half


def stretch_scores(
    residuals: np.ndarray, level: np.ndarray, found: tuple[Season, ...], longest: float = 0.0
) -> np.ndarray:
    """Each point's score as part of a stretch: a rolling mean of absolute residuals over its threshold.

    Windows of several widths are tried, and each width's threshold comes from the series' other windows.
    """
    known = np.isfinite(residuals)
    size = np.abs(residuals[known]) / noise(residuals, level)
    n = len(size)
    scores = np.zeros(n)
    longest = max([longest, n / 16, *(season.period for season in found)])
    half = 3
    while 2 * half <= longest and 6 * half < n:
        width = 2 * half + 1
        # Capped at a multiple of the window's median, so that lone outliers do not make a stretch.
        capped = np.minimum(size, 3 * np.maximum(running_median(size, half), 0.67))
        mean = running_sum(capped, half) / running_sum(np.ones(n), half)
        logs = np.log(np.maximum(mean, 0.2))
        usual = _without_highest_peak(logs)
        centre = np.median(usual)
        scatter = max(robust_std(usual - centre), 0.75 / np.sqrt(width))
        limit = np.exp(max(centre, np.log(0.8)) + scatter * -special.ndtri(FALSE_ALARM / 4 * width / n))
        score = mean / max(limit, 1.6)
        scores = np.maximum(scores, _trimmed(score, size, half))
        half *= 2
    result = np.zeros(len(residuals))
    result[known] = scores
    return result


def _without_highest_peak(logs: np.ndarray) -> np.ndarray:
    """The scores without their highest hump, which would otherwise raise the threshold that it has to pass."""
    is_high = logs > np.quantile(logs, 0.65)
    hump = np.cumsum(~is_high)
    return logs[~is_high | (hump != hump[logs.argmax()])]


def _trimmed(score: np.ndarray, size: np.ndarray, half: int) -> np.ndarray:
    """Move the ends of each run of scores above 1 to where the large residuals begin and end."""
    trimmed = np.minimum(score, 1.0) * np.minimum(size / 3, 1.0)
    for start, end in zip(*runs(score > 1), strict=True):
        low = max(start - half, 0)
        part = size[low : end + half]
        height = 0.8 * np.quantile(size[start:end], 0.75, method="higher")
        edge = max(min(0.4 + height / 2, 2.5), 0.4 * height)
        gain = np.concatenate([[0.0], np.cumsum(np.minimum(part, 2.5 * edge) - edge)])
        last = int(np.argmax(gain - np.minimum.accumulate(gain)))
        first = int(np.argmin(gain[: last + 1]))
        if _is_sustained(part[first:last]):
            trimmed[low + first : low + last] = score[start:end].max()
    return trimmed


def _is_sustained(size: np.ndarray) -> bool:
    """Whether most of the residuals are large, unlike those of a few lone outliers that happen to lie close."""
    if len(size) < SHORTEST_STRETCH:
        return False
    lower, middle, upper = np.quantile(size, [0.3, 0.5, 0.75])
    return bool(middle > 1.2 + 4 / np.sqrt(len(size)) and lower > 0.2 * upper)
